//! Everything that talks to the API. `enrolment` gets each credential, and `connection` gives it one session, whose
//! duties run as separate tasks.

mod calls;
mod connection;
mod enrolment;
mod events;
mod feed;
mod heartbeat;
mod labels;
mod node_status;
mod reports;

pub(crate) use self::calls::{CallServer, Destinations, Forwarder};
pub(crate) use self::connection::{Connection, take_leave};
pub(crate) use self::enrolment::{Enroller, enrolled_name};
pub(crate) use self::feed::FeedReader;
pub(crate) use self::labels::FlagLabels;
pub(crate) use self::node_status::NodeReporter;

//! The server's side of the console: it turns a cookie into a user, and gives the pages that user's way into the API.

mod browser;
mod cookies;
mod host;
mod serve;
mod sign_in;
mod sign_on;
mod state;

pub(crate) use self::cookies::SessionCookies;
pub(crate) use self::host::Api;
pub(crate) use self::serve::serve;
pub(crate) use self::sign_in::link;
pub(crate) use self::state::Console;

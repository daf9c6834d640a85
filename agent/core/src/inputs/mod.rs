//! What a task is given of the secrets, config maps and services that it reads, and when.
//!
//! An [`InputTracker`] decides that. It has an [`InputReader`] evaluate `envFrom` and the templates.

mod evaluation;
mod saved;
mod steady;
mod tracker;

pub use self::evaluation::{Blocker, InputReader, ObjectsRead};
pub use self::saved::{SavedInputs, Values};
pub use self::steady::SteadyInstances;
pub use self::tracker::{Comparison, InputChange, InputTracker, InputUpdate, Notice, StartInputs};

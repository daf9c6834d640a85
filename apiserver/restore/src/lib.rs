//! What a restore keeps, drops and rewrites. No I/O.
//!
//! A snapshot says what was wanted, and that is kept. What it says of the world is old news, and is dropped or put in
//! doubt until someone confirms it.

mod credentials;
mod grants;
mod objects;
mod restoration;
mod signing_keys;

pub use restoration::Restoration;

//! The web console's pages and forms. An API server signs the visitor in, and then hands each request to [`serve`].

mod actions;
mod assets;
mod census;
mod fields;
mod pages;
mod parts;
mod paths;
mod rehearsal;
mod routes;
mod visit;

pub use assets::{asset, harden};
pub use census::Census;
pub use fields::Fields;
pub use pages::sign_in::{sign_in_page, unavailable_page};
pub use paths::{ROOT, SIGN_IN, SIGN_OUT};
pub use routes::serve;
pub use visit::{Host, Visit};

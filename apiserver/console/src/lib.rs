//! The web console's pages and forms. An API server signs the user in, and then hands each request to [`serve`].

mod actions;
mod assets;
mod context;
mod dry_run;
mod fields;
mod load;
mod pages;
mod parts;
mod paths;
mod routes;
mod summaries;

pub use assets::{asset, harden};
pub use context::{Host, PageContext};
pub use fields::Fields;
pub use pages::sign_in::{sign_in_page, unavailable_page};
pub use paths::{CALLBACK, ROOT, SIGN_IN, SIGN_ON, SIGN_OUT};
pub use routes::serve;
pub use summaries::SummaryCache;

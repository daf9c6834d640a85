//! Keeps the manual true: its tutorial, its field reference and its links.

mod fields;
mod links;
mod markdown;
mod tutorial;

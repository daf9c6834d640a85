//! Seeded properties of the parsers.

mod quantities;
mod selectors;

//! Certificates by ACME, from Pebble.

mod kills;
mod pebble;
mod relay;
mod rights;
mod serving;
mod shop;
mod waits;

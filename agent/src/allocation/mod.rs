//! One allocation's life on this node. `restart`, `record` and `step` decide; `runner` does.

mod launch;
mod record;
mod restart;
mod runner;
mod step;
#[cfg(test)]
mod tests;

pub(crate) use record::Record;
pub(crate) use runner::Runner;

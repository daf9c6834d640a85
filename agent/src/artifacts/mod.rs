//! Downloads a task's artifacts into its folder.

mod checksum;
mod download;
mod encoding;
mod error;
mod fetch;
mod limits;
#[cfg(test)]
mod tests;
mod unpack;
mod urls;

pub(crate) use self::fetch::fetch_artifacts;

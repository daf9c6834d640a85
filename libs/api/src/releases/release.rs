//! The versions of orch.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::ids::{serde_as_text, string_schema};

/// A semantic version. Build metadata is dropped, as it has no order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(semver::Version);
string_schema!(Release, {"type": "string"});
serde_as_text!(Release);

/// The first release. What names no other came with it.
pub static V0_1: Release = Release::new(0, 1, 0);
pub static V0_2: Release = Release::new(0, 2, 0);

impl Release {
    const fn new(major: u64, minor: u64, patch: u64) -> Self {
        Self(semver::Version::new(major, minor, patch))
    }

    /// That of this build.
    pub fn current() -> Self {
        static CURRENT: LazyLock<Release> = LazyLock::new(|| crate::VERSION.parse().unwrap_or_default());
        CURRENT.clone()
    }

    /// That of a process which says that it is `text`. The first release said nothing in most places.
    pub fn claimed(text: &str) -> Self {
        text.parse().unwrap_or_else(|_| V0_1.clone())
    }
}

impl Default for Release {
    fn default() -> Self {
        Self::new(0, 0, 0)
    }
}

impl FromStr for Release {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = semver::Version::parse(text).map_err(|_| format!("{text:?} is not a version such as 1.2.3"))?;
        Ok(Self(semver::Version {
            build: semver::BuildMetadata::EMPTY,
            ..parsed
        }))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

//! Releases, and which of them each stored feature needs.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::ids::{serde_as_text, string_schema};

/// A semantic version. Build metadata is dropped, as it has no order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(semver::Version);
string_schema!(Release, {"type": "string"});
serde_as_text!(Release);

impl Release {
    const fn new(major: u64, minor: u64, patch: u64) -> Self {
        Self(semver::Version::new(major, minor, patch))
    }

    /// That of this build.
    pub fn current() -> Self {
        crate::VERSION.parse().unwrap_or_default()
    }

    pub fn has(&self, feature: Feature) -> bool {
        *self >= feature.since()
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
        Ok(Self(semver::Version { build: semver::BuildMetadata::EMPTY, ..parsed }))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// Something in the store that an older release could not read. None is written until the cluster's version has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// The Keyring, and the Secrets that it seals.
    Keyring,
}

impl Feature {
    pub const ALL: &[Self] = &[Self::Keyring];

    pub fn since(self) -> Release {
        match self {
            Self::Keyring => Release::new(0, 1, 0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_feature_needs_its_release_and_this_build_has_them_all() {
        for (version, has) in [("0.0.9", false), ("0.1.0-rc.1", false), ("0.1.0+7", true), ("0.10.0", true)] {
            assert_eq!(version.parse::<Release>().unwrap().has(Feature::Keyring), has, "{version}");
        }
        assert!(Feature::ALL.iter().all(|feature| Release::current().has(*feature)));
    }
}

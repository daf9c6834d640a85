//! The feature `specimens` adds this kind, two fields of a group and a `healthCheck`, so that tests have something of
//! each sort that the last release lacks. They can go once real ones stand in the upgrade drill and the simulator.

use crate::kinds::prelude::*;

object! {
    /// Stands for a kind that a release adds.
    pub struct Specimen {
        #[serde(skip_serializing_if = "is_default")]
        pub note: String,
    }
}

impl Definition for Specimen {
    fn cells(&self, _: Time) -> Vec<String> {
        Vec::new()
    }
}

/// Stands for a bug: panics the first three times that `name` is `panic-in-PART`.
pub fn trip(part: &str, name: &str) {
    static TRIPPED: std::sync::Mutex<Vec<String>> = std::sync::Mutex::new(Vec::new());
    if name.strip_prefix("panic-in-") == Some(part) {
        let mut tripped = TRIPPED.lock().expect("it is not held in a panic");
        tripped.push(part.into());
        let count = tripped.iter().filter(|earlier| *earlier == part).count();
        drop(tripped);
        assert!(count > 3, "a planted bug in the {part}");
    }
}

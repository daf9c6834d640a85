//! For code that works on any one kind.

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::definition::{Definition, KindStruct};
use crate::{Kind, KindInfo, Object, ObjectMeta, Problems, Release, Time};

/// The type of a kind. Every kind in the list has it.
pub trait Resource:
    KindStruct
    + Clone
    + PartialEq
    + Serialize
    + DeserializeOwned
    + JsonSchema
    + Into<Object>
    + TryFrom<Object>
    + Send
    + Sync
    + 'static
{
    const KIND: Kind = Self::OF_KIND;
    const INFO: &'static KindInfo = Self::OF_KIND.info();

    fn metadata(&self) -> &ObjectMeta {
        self.object_meta()
    }

    /// As `serde_json::from_slice`, which would compile the kind's decoder again in each crate that called it.
    fn from_json(json: &[u8]) -> serde_json::Result<Self> {
        Self::read_json(json)
    }

    /// One cell for each of `INFO.columns`.
    fn cells(&self, now: Time) -> Vec<String>;

    /// Checks all but the metadata.
    fn validate(&self, problems: &mut Problems);

    /// Without the fields and values that came after `release`.
    fn within(self, release: &Release) -> Self {
        if !Self::KIND.has_grown_since(release) {
            return self;
        }
        let mut json = json!(self);
        Self::KIND.withhold(&mut json, release);
        Self::from_json(json.to_string().as_bytes()).unwrap_or(self)
    }
}

impl<R> Resource for R
where
    R: KindStruct + Definition + Clone + PartialEq + Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static,
    R: Into<Object> + TryFrom<Object>,
{
    fn cells(&self, now: Time) -> Vec<String> {
        Definition::cells(self, now)
    }

    fn validate(&self, problems: &mut Problems) {
        Definition::validate(self, problems);
    }
}

use std::fmt;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Text;

/// Why an allocation was told to stop. It is stored as text, which an administrator or a later release may write too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub enum StopReason {
    /// It has not been told to, or no reason was given.
    #[default]
    #[serde(rename = "")]
    None,
    /// The allocation itself was deleted.
    Deleted,
    /// Its node was drained.
    Drained,
    /// It must leave its node.
    Evicted,
    /// Its node is known to be off.
    Fenced,
    JobDeleted,
    JobStopped,
    /// A system job no longer belongs on its node.
    NodeIneligible,
    /// Work of a higher priority needs its resources.
    Preempted,
    /// It had ended, and has a successor.
    Replaced,
    ScaledDown,
    /// Another allocation has its slot.
    Superseded,
    /// A rollout replaces it.
    Updated,
    /// Its volume was taken from its node.
    VolumeDetached,
    /// Its local volume has another home.
    VolumeMoved,
    /// No decision depends on this.
    #[serde(untagged)]
    Other(Box<str>),
}

impl Serialize for StopReason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

/// Only from text: what is derived would take `{"Fenced": null}` too.
impl<'de> Deserialize<'de> for StopReason {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::deserialize(Text::deserialize(deserializer)?.as_str().into_deserializer())
    }
}

impl fmt::Display for StopReason {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_read_and_written_back() {
        for (text, reason) in [
            ("", StopReason::None),
            ("Fenced", StopReason::Fenced),
            ("by hand", StopReason::Other("by hand".into())),
        ] {
            assert_eq!(serde_json::from_value::<StopReason>(text.into()).unwrap(), reason);
            assert_eq!(serde_json::to_value(&reason).unwrap(), text);
            assert_eq!(reason.to_string(), text);
        }
        assert!(serde_json::from_str::<StopReason>(r#"{"Fenced": null}"#).is_err());
    }
}

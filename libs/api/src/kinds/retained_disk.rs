use std::collections::BTreeMap;

use crate::Bytes;
use crate::kind::field;
use crate::kinds::prelude::*;

object! {
    /// The disk of a deleted Volume. A new Volume with that namespace, name and plugin gets it back.
    pub struct RetainedDisk {
        pub spec: RetainedDiskSpec,
    }
}

fields! {
    pub struct RetainedDiskSpec {
        /// As `NAMESPACE/NAME`.
        pub volume: String,
        /// A later namespace of that name gets the disk only with the right to adopt it.
        pub namespace_uid: Uid,
        pub plugin: String,
        /// The plugin's id for it.
        pub external_id: String,
        pub capacity: Option<Bytes>,
        /// The plugin's volume context.
        pub context: BTreeMap<String, String>,
        pub topology: Vec<BTreeMap<String, String>>,
    }
}

impl RetainedDisk {
    pub const VOLUME_FIELD: &str = field::RETAINED_DISK_VOLUME;
    pub const ID_FIELD: &str = field::RETAINED_DISK_ID;
}

impl Definition for RetainedDisk {
    fn cells(&self, _: Time) -> Vec<String> {
        let RetainedDiskSpec {
            volume,
            plugin,
            external_id,
            capacity,
            ..
        } = self.spec.clone();
        vec![
            volume,
            plugin,
            external_id,
            capacity.map(Bytes::approximate).unwrap_or_default(),
        ]
    }

    fn field_values(&self) -> Vec<Text> {
        vec![self.spec.volume.as_str().into(), self.spec.external_id.as_str().into()]
    }
}

use super::prelude::*;

object! {
    /// The cluster itself. There is one, and its uid is the cluster's id.
    pub struct Cluster {}
}

impl Cluster {
    pub const NAME: &str = "cluster";
}

impl Resource for Cluster {
    const KIND: Kind = Kind::Cluster;
    const INFO: KindInfo = KindInfo { columns: &[column("ID")], ..KindInfo::new("Cluster", "clusters") };

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn cells(&self, _: Time) -> Vec<String> {
        vec![self.metadata.uid.to_string()]
    }

    fn validate(&self, problems: &mut Problems) {
        problems.require(self.metadata.name == Self::NAME, "metadata.name", "must be \"cluster\"");
    }
}

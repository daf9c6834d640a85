use std::time::Duration;

use crate::kinds::prelude::*;
use crate::{HeldKeys, KeyNumbers, Release};

object! {
    /// A running API server or controller. It writes this record itself.
    pub struct Member {
        pub spec: MemberSpec,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct MemberSpec {
    /// `apiserver`, or the name of a controller.
    #[schemars(with = "String")]
    pub component: Text,
    pub version: Release,
    pub host: String,
    pub pid: u32,
    /// Where an API server can be reached.
    #[serde(skip_serializing_if = "is_default")]
    pub url: String,
    /// The heartbeat TTL that an API server gives nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heartbeat_ttl: Option<Span>,
    /// The wrapping keys in an API server's root key file, newest first.
    #[serde(skip_serializing_if = "is_default")]
    pub wrapping_keys: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub held_keys: HeldKeys,
    /// Why an API server could not start again with its root key file as that now is.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub root_key_problem: String,
    /// The token key and the CA that it uses.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub keys: KeyNumbers,
    /// It has shut down. Its version counts a little longer, in case it is only restarting.
    #[serde(skip_serializing_if = "is_default")]
    pub stopped: bool,
    /// Whether a controller holds its lease.
    #[serde(skip_serializing_if = "is_default")]
    pub leader: bool,
    /// Why it cannot do its job; empty when it can.
    #[serde(skip_serializing_if = "is_default")]
    pub failure: String,
    /// The first few stored records that hold something which it does not know. It leaves that as it is.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub unknown: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renewed_at: Option<Time>,
    /// Counts renewals, so that each is a change whatever the member's clock does.
    pub renewals: u64,
}

/// One run of a control-plane process.
#[derive(Clone, Debug)]
pub struct Process {
    pub host: String,
    pub pid: u32,
    /// The version that it advertises.
    pub version: Release,
    /// Fresh for each run, so that a restarted process is never taken for the leader that it was.
    pub run: Uid,
}

impl Member {
    pub const API_SERVER: &str = "apiserver";
    /// Every member renews its record well within this.
    pub const SILENT_AFTER: Duration = Duration::from_secs(15);

    /// How many entries `spec.unknown` gets.
    pub const MOST_UNKNOWN: usize = 10;

    /// The record of `component` in one run of a process, named `COMPONENT.HOST-RUN`.
    pub fn new(component: &str, process: &Process) -> Self {
        let Process {
            host,
            pid,
            version,
            run,
        } = process;
        let label = host
            .chars()
            .take_while(|c| *c != '.')
            .filter(|c| c.is_ascii_alphanumeric() || *c == '-');
        let label = label.take(40).collect::<String>().to_lowercase();
        Self {
            metadata: ObjectMeta::named(ObjectKey::global(&format!("{component}.{label}-{}", run.short()))),
            spec: MemberSpec {
                component: component.into(),
                version: version.clone(),
                host: host.clone(),
                pid: *pid,
                ..MemberSpec::default()
            },
            ..Self::default()
        }
    }

    /// False once it has shut down.
    pub fn is_api_server(&self) -> bool {
        self.spec.component == Self::API_SERVER && !self.spec.stopped
    }
}

impl Definition for Member {
    fn cells(&self, now: Time) -> Vec<String> {
        let spec = &self.spec;
        let status = if spec.stopped {
            "Stopped"
        } else if now.since(spec.renewed_at.unwrap_or_default()) > Self::SILENT_AFTER {
            "Silent"
        } else if !spec.failure.is_empty() {
            "Failing"
        } else if self.is_api_server() {
            "Ready"
        } else if spec.leader {
            "Leader"
        } else {
            "Standby"
        };
        let mut messages = [&spec.failure, &spec.root_key_problem].into_iter().chain(&spec.unknown);
        let message = messages.find(|message| !message.is_empty()).unwrap_or(&spec.failure);
        [
            &spec.component,
            status,
            &spec.version.to_string(),
            &spec.host,
            message,
            &spec.pid.to_string(),
            &spec.url,
        ]
        .map(String::from)
        .into()
    }

    fn field_values(&self) -> Vec<Text> {
        vec![self.spec.component.clone()]
    }

    fn validate_change(&self, old: &Self, problems: &mut Problems) {
        problems.require(self.spec.version == old.spec.version, "spec.version", "cannot change");
    }
}

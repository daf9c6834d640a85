//! Patches, applies and deletions, through admission as a server runs them.

#![cfg(test)]

mod apply;
mod arbitrary;
mod lifecycle;
mod mistakes;
mod omissions;
mod patches;

use orch_admission::{Context, admit_with, missing_built_ins};
use orch_api::wire::{Action, Write};
use orch_api::{Identity, Kind, ObjectKey, Reason, Status, Time, Uid};
use orch_field_management::{PatchFormat, WriteOptions};
use orch_state::{State, StoredChange};
use serde_json::{Value, json};

/// The objects that tests write are all called `x`.
#[derive(Clone)]
struct Server {
    state: State,
    now: Time,
    caller: Identity,
}

impl Server {
    fn new() -> Self {
        let mut server = Self {
            state: State::default(),
            now: Time::default(),
            caller: Identity::ApiServer,
        };
        for write in missing_built_ins(&server.state) {
            server.send(write, &WriteOptions::default()).unwrap();
        }
        Self {
            caller: Identity::Admin,
            ..server
        }
    }

    /// Whether anything was stored.
    fn send(&mut self, write: Write, options: &WriteOptions) -> Result<bool, Status> {
        self.now = self.now + std::time::Duration::from_secs(1);
        let mut new_uid = || Uid::from_random_bits(u128::from(self.state.version.0) << 96);
        let mut context = Context {
            caller: &self.caller,
            fence: None,
            now: self.now,
            new_uid: &mut new_uid,
        };
        let admitted = admit_with(&self.state, &mut context, &[write], options)?;
        for (key, value) in &admitted.operations {
            self.state.version.0 += 1;
            self.state
                .apply(StoredChange::decode(key, value.as_deref(), self.state.version).unwrap());
        }
        Ok(!admitted.operations.is_empty())
    }

    fn create(&mut self, kind: Kind, body: Value) {
        self.send(
            Write::new(Action::Create, kind, key(), &named(body)),
            &WriteOptions::default(),
        )
        .unwrap();
    }

    fn patch_as(&mut self, manager: &str, patch: PatchFormat, kind: Kind, body: &Value) -> Result<bool, Status> {
        let options = WriteOptions {
            manager: Some(manager.into()),
            patch,
            ..WriteOptions::default()
        };
        self.send(Write::new(Action::Patch, kind, key(), body), &options)
    }

    fn patch(&mut self, format: PatchFormat, kind: Kind, body: Value) -> Result<bool, Reason> {
        self.patch_as("patcher", format, kind, &body)
            .map_err(|status| status.reason)
    }

    fn apply(&mut self, manager: &str, kind: Kind, body: Value) -> Result<bool, Status> {
        self.patch_as(manager, PatchFormat::Apply { force: false }, kind, &named(body))
    }

    /// Null if it is gone.
    fn get(&self, kind: Kind) -> Value {
        self.state
            .get(kind, &key())
            .map_or(Value::Null, |entry| serde_json::from_slice(&entry.json).unwrap())
    }
}

fn key() -> ObjectKey {
    ObjectKey::new("default", "x")
}

fn named(mut body: Value) -> Value {
    body["metadata"]["name"] = "x".into();
    body
}

/// A job with one group, `g`, whose one task is `t`. The arguments are merged into those.
fn job(group: Value, task: Value) -> Value {
    let mut own_group = json!({"name": "g"});
    let mut own_task = json!({"name": "t", "command": ["run"]});
    json_patch::merge(&mut own_task, &task);
    own_group["tasks"] = json!([own_task]);
    json_patch::merge(&mut own_group, &group);
    json!({"spec": {"groups": [own_group]}})
}

fn plain_job() -> Value {
    job(json!({}), json!({}))
}

fn names(list: &Value) -> Vec<&str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["name"].as_str().unwrap())
        .collect()
}

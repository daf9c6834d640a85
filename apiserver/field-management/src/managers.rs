//! Who owns which fields of an object, and how an apply or an update changes that.

use orch_api::{Cause, FieldOperation, FieldTree, Kind, LAST_APPLIED, ManagedFields, Object, ThinList, Time};
use serde_json::{Value, json};

use crate::merge::overlay;
use crate::normalize::{normalize, normalize_json};
use crate::set::{Fields, display};
use crate::shape::Shape;

/// The manager that carries on from client-side apply without conflicts.
const KUBECTL: &str = "kubectl";
const CLIENT_SIDE: &str = "kubectl-client-side-apply";
const MOST_CONFLICTS_SHOWN: usize = 20;

struct Manager {
    name: String,
    operation: FieldOperation,
    time: Option<Time>,
    fields: Fields,
}

/// The owners of the fields of one object, for the length of one write.
pub(crate) struct Managers<'a> {
    kind: Kind,
    shape: &'static Shape,
    /// As stored; null if the write creates it.
    live: &'a Value,
    now: Time,
    all: Vec<Manager>,
}

impl<'a> Managers<'a> {
    pub(crate) fn new(kind: Kind, live: &'a Value, recorded: &[ManagedFields], now: Time) -> Self {
        let mut managers = Self {
            kind,
            shape: Shape::of(kind),
            live,
            now: now.whole_seconds(),
            all: Vec::new(),
        };
        for ManagedFields {
            manager,
            operation,
            time,
            fields_v1,
            ..
        } in recorded
        {
            let fields = Fields::decode(&fields_v1.parsed(), managers.shape);
            managers.all.push(Manager {
                name: manager.clone(),
                operation: *operation,
                time: *time,
                fields,
            });
        }
        managers
    }

    /// The object that applying `manifest` gives, before defaults. What the manager has stopped giving is removed.
    pub(crate) fn merge(&mut self, name: &str, manifest: &Value) -> Value {
        if self.all.is_empty() && !self.live.is_null() {
            self.adopt();
        }
        let mut merged = self.live.clone();
        overlay(&mut merged, manifest, self.shape);
        if let Some(own) = self.all.iter().find(|manager| manager.is(name, FieldOperation::Apply)) {
            let mut others = Fields::default();
            for other in self.others(name, FieldOperation::Apply) {
                others.add(&other.fields);
            }
            own.fields
                .remove_from(&mut merged, self.shape, &Fields::of(manifest, self.shape), &others);
        }
        merged
    }

    /// The fields of `manifest` that others own and that `new` changes. Both objects are spelled as the server
    /// spells them, so saying the same in another way is no conflict.
    pub(crate) fn conflicts(&self, name: &str, manifest: &Value, new: &Value) -> Vec<Cause> {
        let mut contested = self.changes(new).intersection(&Fields::of(manifest, self.shape));
        if name == KUBECTL {
            contested = contested.difference(&self.last_applied());
        }
        let mut causes = Vec::new();
        for other in self.others(name, FieldOperation::Apply) {
            contested.overlap(&other.fields, &mut Vec::new(), &mut |path| {
                if causes.len() < MOST_CONFLICTS_SHOWN {
                    causes.push(Cause {
                        field: display(path),
                        message: format!("conflict with {:?}", other.name),
                    });
                }
            });
        }
        causes
    }

    /// An applier owns exactly what it gave. An updater gains what it added or changed. Others lose what changed.
    pub(crate) fn record(mut self, name: &str, operation: FieldOperation, given: &Value, new: &Value) -> Self {
        let changes = self.changes(new);
        let mut fields = Fields::of(given, self.shape);
        if operation == FieldOperation::Update && !self.live.is_null() {
            let changed = fields.intersection(&changes);
            // To spell out a default changes nothing, and must not turn into a write.
            let added = fields.difference(&Fields::of(self.live, self.shape));
            fields = if changes.is_empty() { Fields::default() } else { added };
            fields.add(&changed);
        }
        for manager in &mut self.all {
            manager.fields = manager.fields.untouched_by(&changes);
        }
        let own = self.entry(name, operation);
        if operation == FieldOperation::Update {
            fields.add(&self.all[own].fields);
        }
        if !changes.is_empty() || fields != self.all[own].fields {
            self.all[own].fields = fields;
            self.all[own].time = Some(self.now);
        }
        self
    }

    pub(crate) fn into_list(self) -> ThinList<ManagedFields> {
        let entry = |manager: Manager| ManagedFields {
            manager: manager.name,
            operation: manager.operation,
            api_version: self.kind.info().api_version.into(),
            time: manager.time,
            fields_type: "FieldsV1".into(),
            fields_v1: FieldTree::new(manager.fields.encode()),
        };
        self.all
            .into_iter()
            .filter(|manager| !manager.fields.is_empty())
            .map(entry)
            .collect()
    }

    /// Keeps the record of client-side apply true, so that a user can go back to it.
    pub(crate) fn refresh_last_applied(name: &str, manifest: &Value, new: &mut Object) {
        let annotations = &mut new.metadata_mut().annotations;
        let is_given = manifest["metadata"]["annotations"].get(LAST_APPLIED).is_some();
        if name == KUBECTL && !is_given && annotations.get(LAST_APPLIED).is_some() {
            *annotations = annotations
                .iter()
                .chain([(LAST_APPLIED, format!("{manifest}\n").as_str())])
                .collect();
        }
    }

    fn changes(&self, new: &Value) -> Fields {
        Fields::changed(Some(self.live).filter(|live| !live.is_null()), Some(new), self.shape)
    }

    fn others(&self, name: &str, operation: FieldOperation) -> impl Iterator<Item = &Manager> {
        self.all.iter().filter(move |manager| !manager.is(name, operation))
    }

    fn entry(&mut self, name: &str, operation: FieldOperation) -> usize {
        self.all
            .iter()
            .position(|manager| manager.is(name, operation))
            .unwrap_or_else(|| {
                self.all.push(Manager {
                    name: name.into(),
                    operation,
                    time: Some(self.now),
                    fields: Fields::default(),
                });
                self.all.len() - 1
            })
    }

    /// Gives owners to an object that has none on record, under the names that kubectl knows. Defaults stay free.
    fn adopt(&mut self) {
        let mut client_side = self.last_applied();
        if !client_side.is_empty() {
            client_side.add(&Fields::of(
                &json!({"metadata": {"annotations": {LAST_APPLIED: ""}}}),
                self.shape,
            ));
        }
        let rest = Fields::changed(None, Some(self.live), self.shape).difference(&client_side);
        for (name, fields) in [(CLIENT_SIDE, client_side), ("before-first-apply", rest)] {
            let index = self.entry(name, FieldOperation::Update);
            self.all[index].fields = fields;
        }
    }

    /// The fields that client-side apply set, and that nobody has changed since.
    fn last_applied(&self) -> Fields {
        let read = || {
            let text = self.live["metadata"]["annotations"][LAST_APPLIED].as_str()?;
            let mut manifest = serde_json::from_str(text).ok()?;
            let mut object = self.kind.read(text.as_bytes()).ok()?.object;
            normalize_json(self.kind, &mut manifest);
            normalize(&mut object);
            let mut given = Fields::of(&manifest, self.shape);
            let mut object = json!(object);
            // A secret's annotation has no values to compare, so only the record tells who has set one since.
            if self.kind == Kind::Secret {
                object["data"] = self.live["data"].clone();
                let others = self
                    .all
                    .iter()
                    .filter(|manager| ![CLIENT_SIDE, KUBECTL].contains(&manager.name.as_str()));
                given = others.fold(given, |given, other| given.difference(&other.fields));
            }
            Some(given.untouched_by(&self.changes(&object)))
        };
        read().unwrap_or_default()
    }
}

impl Manager {
    fn is(&self, name: &str, operation: FieldOperation) -> bool {
        self.name == name && self.operation == operation
    }
}

//! A job's record of the names that are contested.

use std::collections::BTreeMap;

use orch_api::{Job, Object, ObjectMeta};

use crate::names::name::Name;

const ANNOTATION: &str = "orch.dev/contested-names";

/// Of the names that another namespace also asks for, whether the job's own has them. The server writes it into the
/// job with each change, so that nothing which the job goes through, such as a stop, passes a name on.
#[derive(Default, PartialEq)]
pub(crate) struct Record(pub(crate) BTreeMap<String, bool>);

impl Record {
    pub(crate) fn of(job: &Job) -> Self {
        let text = job.metadata.annotations.get(ANNOTATION);
        Self(
            text.and_then(|text| serde_json::from_str(text).ok())
                .unwrap_or_default(),
        )
    }

    pub(crate) fn has(&self, name: &Name) -> Option<bool> {
        self.0.get(&name.to_string()).copied()
    }
}

pub(crate) fn annotate(metadata: &mut ObjectMeta, record: Option<&str>) {
    if metadata.annotations.get(ANNOTATION) != record {
        let others = metadata.annotations.iter().filter(|(key, _)| *key != ANNOTATION);
        metadata.annotations = others.chain(record.map(|record| (ANNOTATION, record))).collect();
    }
}

/// No caller can set the record, or drop it.
pub fn keep_contested_names(old: Option<&Object>, new: &mut Object) {
    if let Object::Job(job) = new {
        annotate(
            &mut job.metadata,
            old.and_then(|old| old.metadata().annotations.get(ANNOTATION)),
        );
    }
}

//! The form in which a reader gets objects: whole, as metadata only or as rows, and perhaps as pods.

use std::sync::Arc;

use orch_api::{Column, JobVersion, Kind, Object, Status, Time};
use orch_state::Entry;
use serde_json::{Value, json};

use super::table;
use crate::cache::Cache;
use crate::pod::{self, Pod};
use crate::request::{Query, RequestContext, Target};
use crate::response::to_json;

const META_GROUP: &str = "meta.k8s.io/v1";

#[derive(Clone, Copy, PartialEq)]
enum Detail {
    Nothing,
    Metadata,
    Object,
}

pub(super) struct View {
    cache: Arc<Cache>,
    kind: Kind,
    as_pod: bool,
    is_table: bool,
    /// How much of each object is sent, beside its row if it has one.
    detail: Detail,
    /// That of the last pod, since neighbours in a list nearly always share it.
    job_version: JobVersion,
}

impl View {
    pub(super) fn wanted(
        cache: &Arc<Cache>,
        context: &RequestContext,
        &Target { kind, as_pod, .. }: &Target,
    ) -> Result<Self, Status> {
        let is_served = |range: &&str| !range.contains("protobuf") && !range.contains("v=v1beta1");
        let accepted = context.header("accept").split(',').find(is_served).unwrap_or_default();
        let is_table = accepted.contains("as=Table");
        let detail = match context.query.text("includeObject") {
            _ if accepted.contains("as=PartialObjectMetadata") => Detail::Metadata,
            _ if !is_table => Detail::Object,
            "None" => Detail::Nothing,
            "" | "Metadata" => Detail::Metadata,
            "Object" => Detail::Object,
            other => return Err(Query::bad("includeObject", other)),
        };
        Ok(Self {
            cache: cache.clone(),
            kind,
            as_pod,
            is_table,
            detail,
            job_version: JobVersion::default(),
        })
    }

    /// The `apiVersion` and `kind` of what [`Self::one`] writes.
    pub(super) fn type_names(&self) -> (&'static str, &'static str) {
        match (self.is_table, self.detail, self.as_pod) {
            (true, ..) => (META_GROUP, "Table"),
            (_, Detail::Metadata, _) => (META_GROUP, "PartialObjectMetadata"),
            (_, _, true) => ("v1", "Pod"),
            _ => (self.kind.info().api_version, self.kind.info().name),
        }
    }

    fn columns(&self) -> &'static [Column] {
        if self.as_pod {
            pod::COLUMNS
        } else {
            self.kind.info().columns
        }
    }

    /// All of a list before its first item; `]}` closes it.
    pub(super) fn opening(&self, metadata: &Value) -> Vec<u8> {
        let (api_version, kind) = self.type_names();
        let (suffix, rest) = if self.is_table {
            (
                "",
                format!(r#""columnDefinitions":{},"rows""#, table::definitions(self.columns())),
            )
        } else {
            ("List", r#""items""#.into())
        };
        format!(r#"{{"apiVersion":"{api_version}","kind":"{kind}{suffix}","metadata":{metadata},{rest}:["#).into()
    }

    /// An object by itself, as a get or a watch sends it.
    pub(super) fn one(&mut self, entry: &Entry, out: &mut Vec<u8>) {
        if self.is_table {
            out.extend(self.opening(&json!({"resourceVersion": entry.version})));
        }
        self.item(entry, out);
        if self.is_table {
            out.extend(b"]}");
        }
    }

    /// An object as an item of a list.
    pub(super) fn item(&mut self, entry: &Entry, out: &mut Vec<u8>) {
        let is_converted = self.is_table || self.as_pod || self.detail != Detail::Object;
        // The cache holds only what it has decoded once.
        let object = if is_converted { entry.object().ok() } else { None };
        let Some(object) = object else {
            return out.extend_from_slice(&entry.json);
        };
        let Self { detail, is_table, .. } = *self;
        let now = Time::now();
        let columns = self.columns();
        let pod = self.pod(&object);
        let included = match detail {
            Detail::Nothing => Value::Null,
            Detail::Metadata => {
                json!({"apiVersion": META_GROUP, "kind": "PartialObjectMetadata", "metadata": object.metadata()})
            }
            Detail::Object => pod.as_ref().map_or_else(|| json!(object), Pod::json),
        };
        out.extend(to_json(&if is_table {
            let own = pod.map_or_else(|| object.cells(now), |pod| pod.cells());
            json!({"cells": table::cells(columns, object.metadata(), own, now), "object": included})
        } else {
            included
        }));
    }

    fn pod<'a>(&'a mut self, object: &'a Object) -> Option<Pod<'a>> {
        let (Object::Allocation(allocation), true) = (object, self.as_pod) else {
            return None;
        };
        if self.job_version.metadata.key() != allocation.version_key() {
            self.job_version = self.cache.read().object(&allocation.version_key()).unwrap_or_default();
        }
        let group = self.job_version.spec.template.group(&allocation.spec.group);
        Some(Pod {
            allocation,
            tasks: group.map_or(&[], |group| &group.tasks),
            ports: group.map_or(&[], |group| &group.ports),
        })
    }
}

//! From a file to valid objects.

use std::collections::HashMap;

use orch_api::{Kind, MAX_OBJECT_BYTES, Object};
use orch_yaml::{Content, Dialect, Node};
use serde_json::Value;

use crate::{Problem, Problems, closest, convert, decode_text, limits, unknown};

/// One valid object, and where it came from.
#[derive(Clone, Debug)]
pub struct Manifest {
    /// With its defaults, and without a status or anything else that the server sets.
    pub object: Object,
    /// Only the fields that the file gives, as JSON.
    pub written: Value,
    file: String,
    tree: Node,
}

impl Manifest {
    /// A problem at the line of `field`, a path such as `spec.groups[0].count`.
    pub fn problem(&self, field: &str, message: impl Into<String>) -> Problem {
        Problem {
            file: self.file.clone(),
            ..Problem::new(self.tree.line_of(field), field, message)
        }
    }
}

/// Reads all the objects in a YAML or JSON file, or none. `file` is its name in messages.
pub fn read(file: &str, bytes: &[u8]) -> Result<Vec<Manifest>, Problems> {
    let mut manifests = Vec::new();
    let mut problems = Vec::new();
    match documents(bytes).and_then(without_lists) {
        Err(problem) => problems.push(problem),
        Ok(trees) => {
            for tree in trees {
                match decode(&tree) {
                    Ok((object, written)) => manifests.push(Manifest {
                        object,
                        written,
                        file: file.into(),
                        tree,
                    }),
                    Err(found) => problems.extend(found),
                }
                if problems.len() > Problems::MOST_SHOWN {
                    break;
                }
            }
        }
    }
    Problems::check(
        problems
            .into_iter()
            .map(|problem| Problem {
                file: file.into(),
                ..problem
            })
            .collect(),
    )?;
    Ok(manifests)
}

/// Reads one document that gives some of the fields of an object, as the body of a server-side apply does.
pub fn read_partial(kind: Kind, bytes: &[u8]) -> Result<Value, Vec<Problem>> {
    let trees = documents(bytes).map_err(|problem| vec![problem])?;
    let [tree] = trees.as_slice() else {
        return Err(vec![Problem::at(0, "must hold exactly one document")]);
    };
    let mut written = convert::to_json(kind, tree)?;
    // Here these two are conditions of the write, and not leftovers in a saved file.
    for field in ["uid", "resourceVersion"] {
        let given = tree
            .entry("metadata")
            .and_then(|it| it.value.entry(field))
            .filter(|it| !it.value.is_null());
        if let Some(text) = given.and_then(|entry| entry.value.text()) {
            written["metadata"][field] = text.into();
        }
    }
    Ok(written)
}

/// Refuses an object that is given twice. Fill in the namespaces first.
pub fn check_distinct(manifests: &[Manifest]) -> Result<(), Problems> {
    let mut seen = HashMap::new();
    let repeats = manifests.iter().filter_map(|manifest| {
        let kind = manifest.object.kind();
        let key = manifest.object.metadata().key();
        let earlier: &Manifest = seen.insert((kind, key.clone()), manifest)?;
        let place = format!("{}:{}", earlier.file, earlier.tree.line_of("metadata.name"));
        Some(manifest.problem(
            "metadata.name",
            format!("{} {key} is given twice, also at {place}", kind.info().name),
        ))
    });
    Problems::check(repeats.collect())
}

fn documents(bytes: &[u8]) -> Result<Vec<Node>, Problem> {
    orch_yaml::documents(&decode_text(bytes)?, Dialect::Manifest)
        .map_err(|error| Problem::new(error.line, &error.field, error.message))
}

/// Replaces each `kind: List`, `kind: JobList` or bare list with its items.
fn without_lists(mut documents: Vec<Node>) -> Result<Vec<Node>, Problem> {
    let mut objects = Vec::new();
    documents.reverse();
    while let Some(document) = documents.pop() {
        let listed = document
            .entry("kind")
            .and_then(|kind| kind.value.text()?.strip_suffix("List"));
        if listed.is_some_and(|name| name.is_empty() || kind_named(name).is_some()) {
            for entry in document.entries() {
                match (&*entry.key, &entry.value.content) {
                    ("items", Content::List(_)) => documents.push(entry.value.clone()),
                    ("items", _) if entry.value.is_null() => {}
                    ("items", _) => return Err(Problem::new(entry.line, "items", "must be a list")),
                    ("apiVersion" | "kind" | "metadata", _) => {}
                    (key, _) => return Err(Problem::new(entry.line, key, "unknown field; a List has only items")),
                }
            }
        } else if let Content::List(items) = &document.content {
            documents.extend(items.iter().rev().cloned());
        } else if objects.len() < limits::OBJECTS {
            objects.push(document);
        } else {
            let message = format!("has more than the limit of {} objects; split it", limits::OBJECTS);
            return Err(Problem::at(document.line, message));
        }
    }
    Ok(objects)
}

fn kind_named(name: &str) -> Option<Kind> {
    Kind::ALL.iter().copied().find(|kind| kind.info().name == name)
}

fn decode(tree: &Node) -> Result<(Object, Value), Vec<Problem>> {
    let at = |field: &str, message: String| Problem::new(tree.line_of(field), field, message);
    let kind = kind_of(tree).map_err(|problem| vec![problem])?;
    let written = convert::to_json(kind, tree)?;
    let json = written.to_string();
    if json.len() > MAX_OBJECT_BYTES {
        let size = json.len().div_ceil(1024);
        let limit = MAX_OBJECT_BYTES / 1024;
        return Err(vec![at(
            "",
            format!("the object takes {size} KiB as JSON, and the limit is {limit} KiB"),
        )]);
    }
    let mut object = kind
        .decode(json.as_bytes())
        .map_err(|error| vec![at(&error.field, error.message)])?;
    if let Err(causes) = object.validate(None) {
        return Err(causes
            .into_iter()
            .map(|cause| at(&cause.field, cause.message))
            .collect());
    }
    // Tools that stamp a namespace on everything do not know which kinds have none.
    if !kind.info().namespaced {
        object.metadata_mut().namespace.clear();
    }
    Ok((object, written))
}

fn kind_of(tree: &Node) -> Result<Kind, Problem> {
    if !matches!(tree.content, Content::Map(_)) {
        let message = format!(
            "expected an object with apiVersion, kind and metadata, not {}",
            tree.describe()
        );
        return Err(Problem::at(tree.line, message));
    }
    let (name, line) = required(tree, "kind", "Job")?;
    let kind = kind_named(name).ok_or_else(|| Problem::new(line, "kind", unknown::kind(name)))?;
    let wanted = kind.info().api_version;
    let message = match required(tree, "apiVersion", wanted)? {
        (version, _) if version == wanted => return Ok(kind),
        ("batch/v1", _) => format!("batch/v1 is a Kubernetes Job; orch has its own, {wanted}: see `orchctl init`"),
        (version, _) => format!("must be {wanted} for a {name}, not {version:?}"),
    };
    Err(Problem::new(tree.line_of("apiVersion"), "apiVersion", message))
}

fn required<'a>(tree: &'a Node, field: &str, example: &str) -> Result<(&'a str, usize), Problem> {
    let given = tree.entry(field).filter(|entry| !entry.value.is_null());
    given
        .and_then(|entry| Some((entry.value.text()?, entry.line)))
        .ok_or_else(|| {
            match tree
                .entries()
                .iter()
                .find(|entry| &*entry.key != field && closest(&entry.key, [field]).is_some())
            {
                Some(entry) => Problem::new(
                    entry.line,
                    &entry.key,
                    format!("unknown field; did you mean {field:?}?"),
                ),
                None => Problem::new(
                    tree.line_of(field),
                    field,
                    format!("is required, such as `{field}: {example}`"),
                ),
            }
        })
}

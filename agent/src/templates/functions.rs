//! One pass over a task's inputs: `envFrom`, and the functions through which templates read the cluster.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use orch_api::{Binary, ChangeAction, Input, Kind, ObjectKey, Template};
use orch_go_template::{ErrorKind, Host, Templates, Value};
use tokio::sync::watch;

use super::memory::Values;
use super::rendering::Obstacle;
use super::sources::{Content, Data, Reading, Source, SourceKind, Sources};
use super::{Subject, environment};
use crate::agent::Agent;
use crate::discovery::Instance;

const MOST_SOURCES: usize = 100;

pub(super) struct Pass<'a> {
    pub agent: &'a Arc<Agent>,
    pub subject: &'a Subject,
    pub held: &'a mut HashMap<Source, watch::Receiver<Reading>>,
    /// What this pass has read. Each is read once, so all templates see one version of it.
    pub read: HashMap<Source, Reading>,
    /// Objects for which no default may stand in.
    pub required: &'a BTreeSet<String>,
    pub found: BTreeSet<String>,
    pub holds_secrets: bool,
}

struct Functions<'a, 'b> {
    pass: &'a mut Pass<'b>,
    text: &'a str,
    inherited: &'a BTreeMap<String, String>,
    /// These stand in for what the cluster now has.
    kept: &'a Values,
    values: Values,
    is_steady: bool,
    obstacle: Option<Obstacle>,
}

impl Pass<'_> {
    pub(super) fn inherit(&mut self) -> Result<BTreeMap<String, String>, Obstacle> {
        let (mut variables, subject) = (BTreeMap::new(), self.subject);
        for source in &subject.task.env_from {
            let (kind, name) = if source.secret.is_empty() {
                (SourceKind::ConfigMap, &source.config_map)
            } else {
                (SourceKind::Secret, &source.secret)
            };
            for (key, value) in self.object(kind, name, false)?.iter().flat_map(|data| data.iter()) {
                let text = str::from_utf8(value).ok().filter(|text| !text.contains('\0'));
                let binary = || format!("the key {key:?} of the {} {name:?} is not text for envFrom", kind.noun());
                variables.insert(key.clone(), text.ok_or_else(|| Obstacle::Broken(binary()))?.to_owned());
            }
        }
        Ok(variables)
    }

    pub(super) fn render(
        &mut self,
        template: &Template,
        inherited: &BTreeMap<String, String>,
        kept: &Values,
    ) -> Result<(Binary, Values), Obstacle> {
        let (name, text, values) = (&template.destination, &template.data, Values::new());
        let is_steady = template.on_change.action() == ChangeAction::Restart;
        let mut functions = Functions { pass: self, text, inherited, kept, values, is_steady, obstacle: None };
        let outcome = Templates::for_task(name, &template.data, &template.delimiters)
            .and_then(|parsed| parsed.render(name, &Value::Nil, &mut functions));
        let result = outcome.map_err(|mut error| {
            if error.kind == ErrorKind::Raised && functions.pass.holds_secrets {
                error.message = "it failed itself, with a message that might hold a secret".into();
            }
            functions.obstacle.take().unwrap_or_else(|| Obstacle::Broken(format!("cannot render the template {error}")))
        })?;
        if template.env {
            environment::parse(&result).map_err(|cause| Obstacle::Broken(format!("the template {name}: {cause}")))?;
        }
        Ok((Binary(result), functions.values))
    }

    /// The secrets and config maps that it has read.
    pub(super) fn seen(&self) -> Vec<Input> {
        let seen = self.read.iter().filter_map(|(source, reading)| match (source.kind, reading) {
            (_, Reading::Known(Content::Data(_, input))) => Some(input.clone()),
            (SourceKind::Service, _) => None,
            (SourceKind::Secret, _) => Some(Input::absent(Kind::Secret, &source.key.name)),
            (SourceKind::ConfigMap, _) => Some(Input::absent(Kind::ConfigMap, &source.key.name)),
        });
        let mut seen = Vec::from_iter(seen);
        seen.sort_by(|one, other| one.name.cmp(&other.name));
        seen
    }

    /// Stops watching what this pass did not read.
    pub(super) fn release_the_rest(&mut self) {
        let read: HashSet<_> = self.read.keys().collect();
        self.held.retain(|source, _| read.contains(source));
    }

    fn content(&mut self, kind: SourceKind, name: &str, shown: &str) -> Result<Content, Obstacle> {
        let Subject { cluster_id, namespace, .. } = self.subject;
        let source = Source { cluster_id: *cluster_id, kind, key: ObjectKey::new(namespace, name) };
        if self.read.len() >= MOST_SOURCES && !self.read.contains_key(&source) {
            return Err(Obstacle::Broken(format!("a task may read {MOST_SOURCES} secrets, config maps and services")));
        }
        let reading = self.read.entry(source).or_insert_with_key(|source| {
            let readings = self.held.entry(source.clone()).or_insert_with(|| Sources::hold(self.agent, source));
            readings.borrow_and_update().clone()
        });
        let waiting = format!("waiting for the {} {shown}", kind.noun());
        match reading {
            Reading::Known(content) => Ok(content.clone()),
            Reading::Loading => Err(Obstacle::Loading(format!("{waiting}: the API has not answered yet"))),
            Reading::Failed(cause) => Err(Obstacle::Missing(format!("{waiting}: {cause}"))),
        }
    }

    fn object(&mut self, kind: SourceKind, name: &str, has_default: bool) -> Result<Option<Arc<Data>>, Obstacle> {
        let title = format!("{} {name:?}", kind.noun());
        match self.content(kind, name, &format!("{name:?}"))? {
            Content::Data(data, _) => {
                self.holds_secrets |= kind == SourceKind::Secret;
                self.found.insert(title);
                Ok(Some(data))
            }
            _ if has_default && !self.required.contains(&title) => Ok(None),
            _ => Err(Obstacle::Missing(format!("waiting for the {title}, which does not exist"))),
        }
    }
}

impl Host for Functions<'_, '_> {
    fn call(&mut self, function: &str, arguments: &[Value]) -> Result<Value, String> {
        let (has_default, usage) = match function {
            "env" => (false, "takes a name"),
            "service" => (false, "takes a name, and any tags that an instance must have"),
            "secret" | "configMap" => (false, "takes a name, and perhaps a key"),
            _ => (true, "takes a name, a key and a default"),
        };
        let (default, names) = match arguments.split_last() {
            Some((default, names)) if has_default => (Some(default), names),
            _ => (None, arguments),
        };
        let names: Vec<_> = names.iter().map(Value::text).collect::<Result<_, _>>()?;
        let kind = if function.starts_with("secret") { SourceKind::Secret } else { SourceKind::ConfigMap };
        let outcome = match (function, &names[..]) {
            ("env", [name]) => {
                let value = self.pass.subject.environment.get(*name).or_else(|| self.inherited.get(*name));
                Ok(value.map_or("", String::as_str).into())
            }
            ("service", [name, tags @ ..]) => self.service(name, tags),
            ("env" | "service", _) => return Err(usage.into()),
            // The API shows a node no others, and a computed name might itself be secret.
            (_, [name, ..]) if !self.is_written(name) => return Err("needs a name that is written in quotes".into()),
            (_, [name]) if !has_default => self.all(kind, name),
            (_, [name, key]) => self.value(kind, name, key, default),
            _ => return Err(usage.into()),
        };
        outcome.map_err(|obstacle| {
            self.obstacle = Some(obstacle);
            String::new()
        })
    }
}

impl Functions<'_, '_> {
    fn is_written(&self, name: &str) -> bool {
        !name.is_empty() && ['"', '`'].iter().any(|quote| self.text.contains(&format!("{quote}{name}{quote}")))
    }

    fn shown(&self, name: &str) -> String {
        if self.pass.holds_secrets && !self.is_written(name) {
            "with a computed name".into()
        } else {
            format!("{name:?}")
        }
    }

    fn all(&mut self, kind: SourceKind, name: &str) -> Result<Value, Obstacle> {
        let prefix = format!("{}/{name}/", kind.noun());
        let data: Vec<_> = if self.kept.contains_key(&prefix) {
            let own = self.kept.iter().filter_map(|(path, value)| path.strip_prefix(&prefix).zip(value.as_ref()));
            own.map(|(key, value)| (key.to_owned(), value.0.clone())).collect()
        } else {
            self.pass.object(kind, name, false)?.iter().flat_map(|data| Data::clone(data)).collect()
        };
        let all = Value::map(data.iter().map(|(key, value)| (key, Value::bytes(value))));
        self.values.extend(data.into_iter().map(|(key, value)| (format!("{prefix}{key}"), Some(Binary(value)))));
        self.values.insert(prefix, None);
        Ok(all)
    }

    fn value(&mut self, kind: SourceKind, name: &str, key: &str, default: Option<&Value>) -> Result<Value, Obstacle> {
        let path = format!("{}/{name}/{key}", kind.noun());
        let found = match self.kept.get(&path) {
            Some(kept) => kept.clone(),
            None => {
                self.pass.object(kind, name, default.is_some())?.and_then(|data| data.get(key).cloned().map(Binary))
            }
        };
        let value = found.as_ref().map(|value| Value::bytes(&value.0)).or(default.cloned());
        self.values.extend((!key.is_empty()).then_some((path, found)));
        let missing = || format!("waiting for the {} {name:?} to have the key {}", kind.noun(), self.shown(key));
        value.ok_or_else(|| Obstacle::MissingKey(missing()))
    }

    fn service(&mut self, name: &str, tags: &[&str]) -> Result<Value, Obstacle> {
        let shown = self.shown(name);
        if !orch_api::Endpoint::is_service_name(name) {
            return Err(Obstacle::Broken(format!("no service can have the name {shown}")));
        }
        let Content::Instances { healthy, steady } = self.pass.content(SourceKind::Service, name, &shown)? else {
            return Ok(Value::Nil);
        };
        let instances = if self.is_steady { steady } else { healthy };
        let is_tagged = |one: &&Instance| tags.iter().all(|tag| one.service.tags.iter().any(|own| own == tag));
        Ok(Value::list(instances.iter().filter(is_tagged).map(describe)))
    }
}

fn describe(Instance { node, service }: &Instance) -> Value {
    Value::map([
        ("Name", service.name.as_str().into()),
        ("Node", (**node).into()),
        ("Address", service.address.as_str().into()),
        ("Port", Value::Integer(service.port.into())),
        ("Tags", Value::list(service.tags.iter().map(|tag| tag.as_str().into()))),
        ("Meta", Value::map(service.meta.iter().map(|(key, value)| (key, value.as_str().into())))),
    ])
}

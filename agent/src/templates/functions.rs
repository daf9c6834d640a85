//! One evaluation of a task's inputs: `envFrom`, and the functions through which templates read the cluster.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use orch_agent_core::inputs::{Blocker, InputReader, ObjectsRead, Values};
use orch_agent_core::vault::Query;
use orch_api::{Binary, ChangeAction, Input, Kind, ObjectKey, Template};
use orch_go_template::{ErrorKind, Host, Templates, Value};
use tokio::sync::watch;

use super::environment;
use super::sources::{Content, Data, Reading, Source, SourceKind, Sources};
use super::subject::Subject;
use super::vault::{self, VaultReader};
use crate::discovery::Instance;

const MOST_SOURCES: usize = 100;

pub(super) struct Evaluation<'a> {
    pub sources: &'a Arc<Sources>,
    pub subject: &'a Subject,
    pub subscriptions: &'a mut HashMap<Source, watch::Receiver<Reading>>,
    /// What this evaluation has read. Each is read once, so all templates see one version of it.
    pub read: HashMap<Source, Reading>,
    /// Objects for which no default may stand in.
    pub required: &'a BTreeSet<String>,
    pub found: BTreeSet<String>,
    pub has_secrets: bool,
    /// None for a task without `vault`.
    pub vault: Option<VaultReader<'a>>,
}

struct Functions<'a, 'b> {
    evaluation: &'a mut Evaluation<'b>,
    text: &'a str,
    inherited: &'a BTreeMap<String, String>,
    /// These stand in for what the cluster now has.
    kept: &'a Values,
    values: Values,
    is_steady: bool,
    /// It has read a variable of `envFrom`.
    has_inherited: bool,
    blocker: Option<Blocker>,
}

impl InputReader for Evaluation<'_> {
    fn inherit(&mut self) -> Result<BTreeMap<String, String>, Blocker> {
        let mut variables = BTreeMap::new();
        let subject = self.subject;
        for source in &subject.task.env_from {
            let (kind, name) = if source.secret.is_empty() {
                (SourceKind::ConfigMap, &source.config_map)
            } else {
                (SourceKind::Secret, &source.secret)
            };
            for (key, value) in self.object(kind, name, false)?.iter().flat_map(|data| data.iter()) {
                let text = str::from_utf8(value).ok().filter(|text| !text.contains('\0'));
                let binary = || {
                    format!(
                        "the key {key:?} of the {} {name:?} is not text for envFrom",
                        kind.noun()
                    )
                };
                variables.insert(key.clone(), text.ok_or_else(|| Blocker::Broken(binary()))?.to_owned());
            }
        }
        Ok(variables)
    }

    fn render(
        &mut self,
        template: &Template,
        inherited: &BTreeMap<String, String>,
        kept: &Values,
    ) -> Result<(Binary, Values), Blocker> {
        let name = &template.destination;
        let is_steady = template.on_change.action() == ChangeAction::Restart;
        let mut functions = Functions {
            evaluation: self,
            text: &template.data,
            inherited,
            kept,
            values: Values::new(),
            is_steady,
            has_inherited: false,
            blocker: None,
        };
        let outcome = Templates::for_task(name, &template.data, &template.delimiters)
            .and_then(|parsed| parsed.render(name, &Value::Nil, &mut functions));
        let result = outcome.map_err(|mut error| {
            if error.kind == ErrorKind::Raised && functions.evaluation.has_secrets {
                error.message = "it failed itself, with a message that might hold a secret".into();
            }
            functions
                .blocker
                .take()
                .unwrap_or_else(|| Blocker::Broken(format!("cannot render the template {error}")))
        })?;
        if template.env {
            environment::parse(&result).map_err(|cause| Blocker::Broken(format!("the template {name}: {cause}")))?;
        }
        Ok((Binary(result), functions.values))
    }

    fn finish(self, is_whole: bool) -> ObjectsRead {
        let seen = self
            .read
            .iter()
            .filter_map(|(source, reading)| match (source.kind, reading) {
                (_, Reading::Known(Content::Data(_, input))) => Some(input.clone()),
                (SourceKind::Service, _) => None,
                (SourceKind::Secret, _) => Some(Input::absent(Kind::Secret, &source.key.name)),
                (SourceKind::ConfigMap, _) => Some(Input::absent(Kind::ConfigMap, &source.key.name)),
            });
        let mut seen = Vec::from_iter(seen);
        seen.sort_by(|one, other| one.name.cmp(&other.name));
        if is_whole {
            self.subscriptions.retain(|source, _| self.read.contains_key(source));
        }
        ObjectsRead {
            vault_trouble: self.vault.and_then(|vault| vault.finish(is_whole)),
            seen,
            found: self.found,
            has_secrets: self.has_secrets,
        }
    }
}

impl Evaluation<'_> {
    fn content(&mut self, kind: SourceKind, name: &str, shown: &str) -> Result<Content, Blocker> {
        let claimant = &self.subject.claimant;
        let source = Source {
            cluster_id: claimant.cluster_id,
            kind,
            key: ObjectKey::new(&claimant.key.namespace, name),
        };
        if self.read.len() >= MOST_SOURCES && !self.read.contains_key(&source) {
            return Err(Blocker::Broken(format!(
                "a task may read {MOST_SOURCES} secrets, config maps and services"
            )));
        }
        let reading = self.read.entry(source).or_insert_with_key(|source| {
            let readings = self
                .subscriptions
                .entry(source.clone())
                .or_insert_with(|| self.sources.subscribe(source));
            readings.borrow_and_update().clone()
        });
        let waiting = format!("waiting for the {} {shown}", kind.noun());
        match reading {
            Reading::Known(content) => Ok(content.clone()),
            Reading::Loading => Err(Blocker::Loading(format!("{waiting}: the API has not answered yet"))),
            Reading::Failed(cause) => Err(Blocker::Missing(format!("{waiting}: {cause}"))),
        }
    }

    fn object(&mut self, kind: SourceKind, name: &str, has_default: bool) -> Result<Option<Arc<Data>>, Blocker> {
        let title = format!("{} {name:?}", kind.noun());
        match self.content(kind, name, &format!("{name:?}"))? {
            Content::Data(data, _) => {
                self.has_secrets |= kind == SourceKind::Secret;
                self.found.insert(title);
                Ok(Some(data))
            }
            _ if has_default && !self.required.contains(&title) => Ok(None),
            _ => Err(Blocker::Missing(format!(
                "waiting for the {title}, which does not exist"
            ))),
        }
    }
}

impl Host for Functions<'_, '_> {
    fn call(&mut self, function: &str, arguments: &[Value]) -> Result<Value, String> {
        let (has_default, usage) = match function {
            "env" => (false, "takes a name"),
            "service" => (false, "takes a name, and any tags that an instance must have"),
            "secret" | "configMap" => (false, "takes a name, and perhaps a key"),
            "vault" => (false, "takes a path, and any NAME=value to write there"),
            "vaultToken" => (false, "takes nothing"),
            _ => (true, "takes a name, a key and a default"),
        };
        let (default, names) = match arguments.split_last() {
            Some((default, names)) if has_default => (Some(default), names),
            _ => (None, arguments),
        };
        let names: Vec<_> = names.iter().map(Value::text).collect::<Result<_, _>>()?;
        let kind = if function.starts_with("secret") {
            SourceKind::Secret
        } else {
            SourceKind::ConfigMap
        };
        let outcome = match (function, &names[..]) {
            ("env", [name]) => {
                let own = self.evaluation.subject.environment.get(*name);
                self.has_inherited |= own.is_none();
                let value = own.or_else(|| self.inherited.get(*name));
                Ok(value.map_or("", String::as_str).into())
            }
            ("service", [name, tags @ ..]) => self.service(name, tags),
            ("vault", [path, parameters @ ..]) => self.vault(Some(vault::query(path, parameters)?), &names),
            ("vaultToken", []) => self.vault(None, &[]),
            ("env" | "service" | "vault" | "vaultToken", _) => return Err(usage.into()),
            // The API shows a node no others, and a computed name might itself be secret.
            (_, [name, ..]) if !self.is_written(name) => return Err("needs a name that is written in quotes".into()),
            (_, [name]) if !has_default => self.all(kind, name),
            (_, [name, key]) => self.value(kind, name, key, default),
            _ => return Err(usage.into()),
        };
        outcome.map_err(|blocker| {
            self.blocker = Some(blocker);
            String::new()
        })
    }
}

impl Functions<'_, '_> {
    fn is_written(&self, name: &str) -> bool {
        !name.is_empty()
            && ['"', '`']
                .iter()
                .any(|quote| self.text.contains(&format!("{quote}{name}{quote}")))
    }

    fn shown(&self, name: &str) -> String {
        if self.evaluation.has_secrets && !self.is_written(name) {
            "with a computed name".into()
        } else {
            format!("{name:?}")
        }
    }

    fn all(&mut self, kind: SourceKind, name: &str) -> Result<Value, Blocker> {
        let prefix = format!("{}/{name}/", kind.noun());
        let data: Vec<_> = if self.kept.contains_key(&prefix) {
            let own = self
                .kept
                .iter()
                .filter_map(|(path, value)| path.strip_prefix(&prefix).zip(value.as_ref()));
            own.map(|(key, value)| (key.to_owned(), value.0.clone())).collect()
        } else {
            self.evaluation
                .object(kind, name, false)?
                .iter()
                .flat_map(|data| Data::clone(data))
                .collect()
        };
        let all = Value::map(data.iter().map(|(key, value)| (key, Value::bytes(value))));
        self.values.extend(
            data.into_iter()
                .map(|(key, value)| (format!("{prefix}{key}"), Some(Binary(value)))),
        );
        self.values.insert(prefix, None);
        Ok(all)
    }

    fn value(&mut self, kind: SourceKind, name: &str, key: &str, default: Option<&Value>) -> Result<Value, Blocker> {
        let path = format!("{}/{name}/{key}", kind.noun());
        let found = match self.kept.get(&path) {
            Some(kept) => kept.clone(),
            None => self
                .evaluation
                .object(kind, name, default.is_some())?
                .and_then(|data| data.get(key).cloned().map(Binary)),
        };
        let value = found.as_ref().map(|value| Value::bytes(&value.0)).or(default.cloned());
        self.values.extend((!key.is_empty()).then_some((path, found)));
        let missing = || {
            format!(
                "waiting for the {} {name:?} to have the key {}",
                kind.noun(),
                self.shown(key)
            )
        };
        value.ok_or_else(|| Blocker::MissingKey(missing()))
    }

    fn vault(&mut self, query: Option<Query>, words: &[&str]) -> Result<Value, Blocker> {
        // Until this template has read a value, it has no secret to compute with.
        let is_printable =
            (self.values.is_empty() && !self.has_inherited) || words.iter().all(|word| self.is_written(word));
        let Some(vault) = &mut self.evaluation.vault else {
            return Err(Blocker::Broken(
                "a template reads from Vault, and its task lacks `vault: {}`".into(),
            ));
        };
        self.evaluation.has_secrets = true;
        vault.read(query, is_printable, self.kept, &mut self.values)
    }

    fn service(&mut self, name: &str, tags: &[&str]) -> Result<Value, Blocker> {
        let shown = self.shown(name);
        if !orch_api::Endpoint::is_service_name(name) {
            return Err(Blocker::Broken(format!("no service can have the name {shown}")));
        }
        let Content::Instances { healthy, steady } = self.evaluation.content(SourceKind::Service, name, &shown)? else {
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
        (
            "Meta",
            Value::map(service.meta.iter().map(|(key, value)| (key, value.as_str().into()))),
        ),
    ])
}

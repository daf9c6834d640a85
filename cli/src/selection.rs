//! Which objects a command is about.

use orch_api::{FieldSelector, Kind, LabelSelector, Namespace, ObjectKey, Reason};
use orch_client::Request;
use serde_json::Value;

use crate::api::{Api, take_array};
use crate::kinds::Readable;
use crate::session::Session;
use crate::{CliError, kinds};

#[derive(clap::Args, Default)]
pub(crate) struct Targets {
    /// KIND[,KIND...] [NAME...], or KIND/NAME...
    #[arg(value_name = "TARGET")]
    pub(crate) words: Vec<String>,
    /// Only objects whose labels match, such as team=web,tier!=cache
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// Only objects whose fields match, such as status.phase=Running
    #[arg(long, value_name = "SELECTOR")]
    field_selector: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

/// One object, or those of one kind that match the selectors.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Selection {
    pub(crate) kind: Kind,
    /// It is about the services that the server makes of the Endpoints.
    pub(crate) is_of_services: bool,
    /// An empty name selects any, and so does an empty namespace.
    pub(crate) key: ObjectKey,
    pub(crate) labels: String,
    pub(crate) fields: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    Objects,
    Table,
}

impl Targets {
    pub(crate) fn resolve(&self, session: &Session) -> Result<Vec<Selection>, CliError> {
        let selections = self.resolve_with_services(session)?;
        if selections.iter().any(|one| one.is_of_services) {
            Err(kinds::only_for_reading())
        } else {
            Ok(selections)
        }
    }

    pub(crate) fn resolve_with_services(&self, session: &Session) -> Result<Vec<Selection>, CliError> {
        self.resolve_in(&session.namespace, session.namespace_is_explicit)
    }

    /// For commands that should not act on a whole kind by accident.
    pub(crate) fn resolve_narrowly(&self, session: &Session, all: bool) -> Result<Vec<Selection>, CliError> {
        let selections = self.resolve(session)?;
        match (selections.iter().any(Selection::is_everything), all) {
            (true, false) => Err(CliError::usage("say which: give names, a selector with -l, or --all")),
            (false, true) => Err(CliError::usage(
                "--all does nothing beside a name or a selector; leave one out",
            )),
            _ => Ok(selections),
        }
    }

    fn resolve_in(&self, namespace: &str, is_explicit: bool) -> Result<Vec<Selection>, CliError> {
        let key = |name| ObjectKey::new(if self.all_namespaces { "" } else { namespace }, name);
        let select = |(readable, name)| match readable {
            Readable::Kind(kind) => Selection::new(kind, key(name)),
            Readable::Services => Selection {
                is_of_services: true,
                ..Selection::new(Kind::Endpoint, key(name))
            },
        };
        let named: Vec<_> = self.kinds_and_names()?.into_iter().map(select).collect();
        let has_names = named.iter().any(Selection::is_named);
        let namespaced = named.iter().any(|one| one.kind.info().namespaced);
        if has_names && (self.selector.is_some() || self.field_selector.is_some()) {
            return Err(CliError::usage("give names or a selector, not both"));
        } else if self.all_namespaces && is_explicit {
            return Err(CliError::usage("give -n or -A, not both"));
        } else if self.all_namespaces && has_names && namespaced {
            return Err(CliError::usage(
                "a name needs one namespace: use -n, or -A --field-selector metadata.name=NAME",
            ));
        } else if is_explicit
            && !namespaced
            && let Some(Selection { kind, .. }) = named.first()
        {
            return Err(CliError::Usage(format!(
                "{} belong to no namespace; leave out -n",
                kind.info().plural
            )));
        }
        let labels = self.selector.as_deref().unwrap_or_default().trim();
        let fields = self
            .field_selector
            .as_deref()
            .unwrap_or_default()
            .trim()
            .trim_matches(',');
        let refused = |error: orch_api::SelectorError| CliError::Usage(error.to_string());
        labels.parse::<LabelSelector>().map_err(refused)?;
        let selections = named.into_iter().map(|selection| {
            FieldSelector::parse(fields, selection.kind).map_err(refused)?;
            Ok(Selection {
                labels: labels.into(),
                fields: fields.into(),
                ..selection
            })
        });
        selections.collect()
    }

    fn kinds_and_names(&self) -> Result<Vec<(Readable, &str)>, CliError> {
        let Some((first, names)) = self.words.split_first() else {
            return Err(CliError::usage(
                "say what: a kind such as jobs, allocations or nodes, or KIND/NAME",
            ));
        };
        // An empty shell variable must not widen a command from one object to all.
        if self.words.iter().any(|word| word.is_empty() || word.ends_with('/')) {
            return Err(CliError::usage("a kind or a name is empty"));
        }
        if self.words.iter().any(|word| word.contains('/')) {
            let mixed = || CliError::usage("write every object as KIND/NAME, or one KIND and then bare names");
            let pairs = self.words.iter().map(|word| word.split_once('/').ok_or_else(mixed));
            return pairs
                .map(|pair| pair.and_then(|(kind, name)| Ok((Readable::parse(kind)?, name))))
                .collect();
        }
        let names = if names.is_empty() {
            vec![""]
        } else {
            names.iter().map(String::as_str).collect()
        };
        Ok(kinds::parse_list(first)?
            .into_iter()
            .flat_map(|kind| names.iter().map(move |name| (kind, *name)))
            .collect())
    }
}

impl Selection {
    pub(crate) fn new(kind: Kind, mut key: ObjectKey) -> Self {
        if !kind.info().namespaced {
            key.namespace.clear();
        }
        Self {
            kind,
            is_of_services: false,
            key,
            labels: String::new(),
            fields: String::new(),
        }
    }

    /// Such as `job.orch.dev/hello`, for one of the objects that it finds.
    pub(crate) fn reference(&self, name: &str) -> String {
        if self.is_of_services {
            format!("service.orch.dev/{name}")
        } else {
            kinds::reference(self.kind, name)
        }
    }

    /// That of the collection, if `name` is empty.
    fn path(&self, name: &str) -> String {
        let path = |name| self.kind.path(&ObjectKey::new(&self.key.namespace, name));
        let whole = path(name);
        let collection = path("");
        match collection
            .strip_suffix(self.kind.info().plural)
            .zip(whole.strip_prefix(&collection))
        {
            Some((folder, name)) if self.is_of_services => format!("{folder}services{name}"),
            _ => whole,
        }
    }

    pub(crate) fn is_named(&self) -> bool {
        !self.key.name.is_empty()
    }

    pub(crate) fn spans_namespaces(&self) -> bool {
        self.kind.info().namespaced && self.key.namespace.is_empty()
    }

    fn is_everything(&self) -> bool {
        !self.is_named() && self.labels.is_empty() && self.fields.is_empty()
    }

    /// Lists even a named object, so that a watch can go on from the list's version.
    pub(crate) fn list_request(&self, form: Form) -> Request {
        let fields = if self.is_named() {
            &format!("{}={}", FieldSelector::NAME, self.key.name)
        } else {
            &self.fields
        };
        let request = Request::get(self.path(""));
        form.ask(
            request
                .query("labelSelector", &self.labels)
                .query("fieldSelector", fields),
        )
    }

    /// The server's answer: an object, a list or a table. A named object must exist.
    pub(crate) async fn fetch(&self, api: &Api, form: Form) -> Result<Value, CliError> {
        if !self.is_named() {
            return Ok(api.json(|| self.list_request(form)).await?);
        }
        match api.json(|| form.ask(Request::get(self.path(&self.key.name)))).await {
            // The server says it better: a service may be declared, and still have no healthy instance.
            Err(error) if error.reason() == Some(Reason::NotFound) && !self.is_of_services => Err(self.not_found()),
            outcome => Ok(outcome?),
        }
    }

    pub(crate) async fn objects(&self, api: &Api) -> Result<Vec<Value>, CliError> {
        let mut answer = self.fetch(api, Form::Objects).await?;
        Ok(if self.is_named() {
            vec![answer]
        } else {
            take_array(&mut answer, "items")
        })
    }

    pub(crate) fn not_found(&self) -> CliError {
        let info = self.kind.info();
        let ObjectKey { namespace, name } = &self.key;
        let what = match name.as_str() {
            "" => format!("matching {}", info.plural),
            name => format!("{} {name:?}", info.name.to_lowercase()),
        };
        let place = match namespace.as_str() {
            "" | Namespace::DEFAULT => String::new(),
            namespace => format!(" in namespace {namespace:?}"),
        };
        let list_command = format!(
            "orchctl get {}{}",
            info.plural,
            if info.namespaced { " -A" } else { "" }
        );
        CliError::NotFound {
            what: what + &place,
            list_command,
        }
    }
}

impl Form {
    pub(crate) fn ask(self, request: Request) -> Request {
        match self {
            Self::Objects => request,
            Self::Table => request.header("accept", "application/json;as=Table;v=v1;g=meta.k8s.io"),
        }
    }
}

/// Says on stderr that the selections matched nothing.
pub(crate) fn note_none_found(selections: &[Selection]) {
    match selections
        .iter()
        .map(|selection| &selection.key.namespace)
        .find(|namespace| !namespace.is_empty())
    {
        Some(namespace) => crate::text::note(format_args!("No resources found in {namespace} namespace.")),
        None => crate::text::note("No resources found."),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn targets(words: &str) -> Targets {
        Targets {
            words: words.split(' ').map(String::from).collect(),
            ..Targets::default()
        }
    }

    #[test]
    fn targets_are_read_as_kubectl_reads_them() {
        for (words, meant) in [
            ("jobs", "Job shop/"),
            ("job a b", "Job shop/a, Job shop/b"),
            ("job/a no/b", "Job shop/a, Node b"),
            ("jobs,nodes a", "Job shop/a, Node a"),
            ("all", "Job shop/, Allocation shop/"),
        ] {
            let selections = targets(words).resolve_in("shop", false).unwrap();
            let found: Vec<_> = selections
                .iter()
                .map(|one| format!("{:?} {}", one.kind, one.key))
                .collect();
            assert_eq!(found.join(", "), meant);
        }
    }

    #[test]
    fn unclear_targets_are_refused() {
        for words in ["job job/a", "job/a b", "job/", "job ", "hello"] {
            assert!(targets(words).resolve_in("shop", false).is_err(), "{words}");
        }
        assert!(targets("nodes").resolve_in("shop", true).is_err());
        assert!(
            Targets {
                selector: Some("a=b".into()),
                ..targets("job a")
            }
            .resolve_in("shop", false)
            .is_err()
        );
        assert!(
            Targets {
                all_namespaces: true,
                ..targets("job a")
            }
            .resolve_in("shop", false)
            .is_err()
        );
    }
}

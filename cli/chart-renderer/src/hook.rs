//! Objects that are made at a step of a release's life, and are not part of it.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{ChartError, Document, Json, Table, yaml};

const WEIGHT: &str = "helm.sh/hook-weight";
const DELETE_POLICY: &str = "helm.sh/hook-delete-policy";
const LOG_POLICY: &str = "helm.sh/hook-output-log-policy";
const TEST: &str = "test";
const EVENTS: [&str; 9] = [
    "pre-install",
    "post-install",
    "pre-upgrade",
    "post-upgrade",
    "pre-rollback",
    "post-rollback",
    "pre-delete",
    "post-delete",
    TEST,
];

/// As Helm records it.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Hook {
    #[serde(deserialize_with = "or_default")]
    pub name: String,
    #[serde(deserialize_with = "or_default")]
    kind: String,
    /// The template that made it.
    pub path: String,
    manifest: String,
    events: Vec<String>,
    last_run: Run,
    #[serde(skip_serializing_if = "is_zero", deserialize_with = "or_default")]
    pub weight: i64,
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    delete_policies: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    output_log_policies: Vec<String>,
    #[serde(flatten)]
    rest: Table,
}

/// The times are text, as Helm 3 wrote an empty one for none.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
struct Run {
    #[serde(skip_serializing_if = "Option::is_none")]
    started_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    completed_at: Option<String>,
    phase: String,
}

/// When a hook's object may be deleted.
#[derive(Clone, Copy)]
pub enum Deletion {
    BeforeCreation,
    Succeeded,
    Failed,
}

impl Deletion {
    fn name(self) -> &'static str {
        match self {
            Self::BeforeCreation => "before-hook-creation",
            Self::Succeeded => "hook-succeeded",
            Self::Failed => "hook-failed",
        }
    }
}

/// orch 0.1 recorded null for what a hook lacks.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

fn is_zero(weight: &i64) -> bool {
    *weight == 0
}

impl Hook {
    /// It makes an object a hook, and lists its events.
    pub const ANNOTATION: &str = "helm.sh/hook";

    /// None if the document is no hook. Helm passes over a mistyped event, weight or policy; this refuses it.
    pub(crate) fn of(Document { source, text, object }: &Document, template: &str) -> Result<Option<Self>, ChartError> {
        let annotation = |name: &str| match &object["metadata"]["annotations"][name] {
            Json::Null => None,
            Json::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        };
        let words = |name| {
            annotation(name).map_or(Vec::new(), |list| {
                list.split(',')
                    .map(|word| word.trim().to_lowercase())
                    .collect::<Vec<_>>()
            })
        };
        let events = words(Self::ANNOTATION)
            .into_iter()
            .map(|one| if one == "test-success" { TEST.into() } else { one });
        let weight = annotation(WEIGHT).map_or(Ok(0), |weight| weight.parse());
        let hook = Self {
            name: object["metadata"]["name"].as_str().unwrap_or_default().into(),
            kind: object["kind"].as_str().unwrap_or_default().into(),
            path: source.clone(),
            manifest: text.strip_suffix('\n').unwrap_or(text).into(),
            events: events.collect(),
            weight: weight.clone().unwrap_or_default(),
            delete_policies: words(DELETE_POLICY),
            output_log_policies: words(LOG_POLICY),
            ..Self::default()
        };
        if hook.is_for_tests() {
            return Ok(Some(hook).filter(|hook| !hook.events.is_empty()));
        }
        let refusal = |name, fault: String| ChartError::at(source, template, name, format!("{name}: {fault}"));
        let policies = [Deletion::BeforeCreation, Deletion::Succeeded, Deletion::Failed].map(Deletion::name);
        for (name, given, known) in [
            (Self::ANNOTATION, &hook.events, &EVENTS[..]),
            (DELETE_POLICY, &hook.delete_policies, &policies),
            (LOG_POLICY, &hook.output_log_policies, &policies[1..]),
        ] {
            if let Some(word) = given.iter().find(|word| !known.contains(&word.as_str())) {
                return Err(refusal(name, format!("{word:?} is none of {}", known.join(", "))));
            }
        }
        weight
            .map(|_| Some(hook))
            .map_err(|_| refusal(WEIGHT, "must be a whole number".into()))
    }

    /// As Helm prints them.
    pub fn print(hooks: &[Self]) -> String {
        hooks
            .iter()
            .map(|Self { path, manifest, .. }| format!("---\n# Source: {path}\n{manifest}\n"))
            .collect()
    }

    pub fn object(&self) -> Result<Json, ChartError> {
        let documents = yaml::read(&self.manifest).map_err(|error| ChartError::file(&self.path, error))?;
        Ok(documents.into_iter().next().unwrap_or_default())
    }

    /// `event` is such as `pre-install`.
    pub fn runs_at(&self, event: &str) -> bool {
        self.events.iter().any(|own| own == event)
    }

    /// Whether only `helm test` runs it.
    pub fn is_for_tests(&self) -> bool {
        self.events.iter().all(|event| event == TEST)
    }

    pub fn asks_for(&self, deletion: Deletion) -> bool {
        match &self.delete_policies[..] {
            [] => matches!(deletion, Deletion::BeforeCreation),
            policies => policies.iter().any(|policy| policy == deletion.name()),
        }
    }

    /// Whether its job's output is to be printed.
    pub fn shows_output(&self, has_succeeded: bool) -> bool {
        let outcome = if has_succeeded {
            Deletion::Succeeded
        } else {
            Deletion::Failed
        };
        self.output_log_policies.iter().any(|policy| policy == outcome.name())
    }

    pub fn note_start(&mut self, now: Timestamp) {
        if self.delete_policies.is_empty() {
            self.delete_policies.push(Deletion::BeforeCreation.name().into());
        }
        self.last_run = Run {
            started_at: Some(now.to_string()),
            completed_at: None,
            phase: "Running".into(),
        };
    }

    pub fn note_end(&mut self, has_succeeded: bool, now: Timestamp) {
        self.last_run.completed_at = Some(now.to_string());
        self.last_run.phase = if has_succeeded { "Succeeded" } else { "Failed" }.into();
    }
}

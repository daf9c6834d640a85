//! The objects in rendered text.

use crate::{ChartError, Json, yaml};

/// Helm's order of installation. Other kinds follow by name.
const ORDER: &str = "PriorityClass Namespace NetworkPolicy ResourceQuota LimitRange PodSecurityPolicy \
    PodDisruptionBudget ServiceAccount Secret SecretList ConfigMap StorageClass PersistentVolume PersistentVolumeClaim \
    CustomResourceDefinition ClusterRole ClusterRoleList ClusterRoleBinding ClusterRoleBindingList Role RoleList \
    RoleBinding RoleBindingList Service DaemonSet Pod ReplicationController ReplicaSet Deployment \
    HorizontalPodAutoscaler StatefulSet Job CronJob IngressClass Ingress APIService";
const SOURCE: &str = "# Source: ";

pub struct Document {
    /// The template that made it, such as `shop/templates/job.yaml`.
    pub source: String,
    pub(crate) text: String,
    /// Null if it has only comments.
    pub object: Json,
}

impl Document {
    /// Helm sorts by kind, and then by template.
    pub(crate) fn install_order(&self) -> impl Ord + use<> {
        let kind = self.object["kind"].as_str().unwrap_or_default();
        (
            ORDER.split(' ').position(|known| known == kind).unwrap_or(usize::MAX),
            kind.to_owned(),
            self.source.clone(),
        )
    }
}

/// The objects of a release's manifest, in order.
pub fn documents(manifest: &str) -> Result<Vec<Document>, ChartError> {
    let mut documents = parse(
        "the manifest",
        format!("\n{}", manifest.strip_suffix('\n').unwrap_or(manifest)).split("\n---"),
    )?;
    documents.retain(|document| !document.object.is_null());
    for document in &mut documents {
        if let Some(source) = document.text.lines().next().and_then(|line| line.strip_prefix(SOURCE)) {
            document.source = source.into();
        }
    }
    Ok(documents)
}

/// Helm trims every document but the last, which a block of text at its end can tell.
pub(crate) fn split(source: &str, text: &str) -> Result<Vec<Document>, ChartError> {
    let text = format!("\n{}", text.trim_start());
    let (others, last) = text.rsplit_once("\n---").unwrap_or(("", &text));
    parse(source, others.split("\n---").map(str::trim_end).chain([last]))
}

fn parse<'a>(source: &str, parts: impl Iterator<Item = &'a str>) -> Result<Vec<Document>, ChartError> {
    let mut documents = Vec::new();
    for part in parts.map(str::trim_start).filter(|part| !part.is_empty()) {
        let text = format!("{part}\n");
        let object = yaml::read(&text).map_err(|error| {
            let line = error.line.checked_sub(1).and_then(|index| text.lines().nth(index));
            let shown = line
                .map(|line| format!("\nthat line of the rendered object is: {line:.200}"))
                .unwrap_or_default();
            ChartError::file(source, format!("the result is not YAML: {error}{shown}"))
        })?;
        let object = object.into_iter().next().unwrap_or_default();
        if !object.is_object() && !object.is_null() {
            return Err(ChartError::file(
                source,
                "the result is not an object; the name of a file of helpers starts with _",
            ));
        }
        documents.push(Document {
            source: source.into(),
            text,
            object,
        });
    }
    Ok(documents)
}

pub(crate) fn join(documents: &[Document]) -> String {
    documents
        .iter()
        .map(|Document { source, text, .. }| format!("---\n{SOURCE}{source}\n{text}"))
        .collect()
}

//! Which objects a path names.

use orch_admission::Access;
use orch_api::{Kind, ObjectKey, Verb};

#[derive(Debug, PartialEq)]
pub(super) struct Target {
    pub(super) kind: Kind,
    /// The name is empty for a collection, and the namespace too for one that spans them all.
    pub(super) key: ObjectKey,
    pub(super) subresource: String,
    /// The path says `pods`, which are allocations in another shape.
    pub(super) as_pod: bool,
}

impl Target {
    pub(super) fn parse(path: &str) -> Option<Self> {
        let (api_version, rest) = match path.strip_prefix("/api/v1/") {
            Some(rest) => ("v1", rest),
            None => ("orch.dev/v1", path.strip_prefix("/apis/orch.dev/v1/")?),
        };
        let segments: Vec<_> = rest.split('/').collect();
        let (namespace, segments) = match segments.as_slice() {
            ["namespaces", namespace, rest @ ..] if !matches!(rest, [] | ["status"]) => (Some(*namespace), rest),
            all => (None, all),
        };
        let (plural, name, subresource) = match *segments {
            [plural] => (plural, "", ""),
            [plural, name] => (plural, name, ""),
            [plural, name, subresource] => (plural, name, subresource),
            _ => return None,
        };
        let as_pod = (api_version, plural) == ("v1", "pods");
        let named = Kind::from_plural(plural).filter(|kind| kind.info().api_version == api_version);
        let kind = named.or(as_pod.then_some(Kind::Allocation))?;
        // k9s watches every collection under its current namespace, also those that have none.
        let fits = name.is_empty() || namespace.is_some() == kind.info().namespaced;
        let key = ObjectKey::new(namespace.filter(|_| kind.info().namespaced).unwrap_or_default(), name);
        (fits && !rest.contains("//")).then(|| Self { kind, key, subresource: subresource.into(), as_pod })
    }

    pub(super) fn access(&self, verb: Verb) -> Access<'_> {
        Access { verb, kind: self.kind, subresource: &self.subresource, key: &self.key }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_path_that_a_client_builds_is_understood() {
        for &kind in Kind::ALL {
            let namespace = if kind.info().namespaced { "team" } else { "" };
            for (key, subresource) in
                [(("", ""), ""), ((namespace, ""), ""), ((namespace, "x"), ""), ((namespace, "x"), "status")]
            {
                let key = ObjectKey::new(key.0, key.1);
                let path = format!("{}/{subresource}", kind.path(&key));
                assert_eq!(
                    Target::parse(path.trim_end_matches('/')),
                    Some(Target { kind, key, subresource: subresource.into(), as_pod: false })
                );
            }
        }
        for path in [
            "/api/v1/jobs",
            "/apis/orch.dev/v1/jobs/x",
            "/apis/orch.dev/v1/nodes//status",
            "/apis/orch.dev/v1/nodes/a/b/c",
        ] {
            assert_eq!(Target::parse(path), None, "{path}");
        }
    }
}

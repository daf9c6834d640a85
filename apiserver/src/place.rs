//! Where routes are, and the paths that this comes to for axum's router.

use orch_api::{Kind, ObjectKey};

use crate::request::Target;

const NAMESPACE: &str = "{namespace}";
const NAME: &str = "{name}";

/// The URLs that a route serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// Exactly this path.
    Path(&'static str),
    /// The paths that describe the API, such as `/version`, `/apis` and `/openapi/v3`.
    Documents,
    /// The objects of any kind, in one namespace or all.
    Collection,
    /// A collection or an object, with `?watch=true`.
    Watched,
    /// One object of any kind.
    Object,
    /// The status of an object whose kind has one.
    StatusPart,
    /// A subresource of an object of one kind. Those of allocations are served under `pods` too.
    Part(Kind, &'static str),
    /// One service, or those of one namespace or all. They are a view of Endpoints.
    Services,
    /// `/ui`, and all below it.
    Console,
}

/// A path with parameters, in axum's syntax.
#[derive(Clone)]
pub(crate) struct Pattern {
    pub(crate) path: String,
    /// Its key is empty. None for a path that is not about objects.
    target: Option<Target>,
    pub(crate) is_read_only: bool,
}

/// A collection of the API.
struct Resource {
    /// Such as `/apis/orch.dev/v1`.
    root: String,
    plural: &'static str,
    kind: Kind,
    as_pod: bool,
}

impl Place {
    /// Empty for `Documents`, which are what a GET of any other path asks for.
    pub(crate) fn patterns(self) -> Vec<Pattern> {
        let resources = Resource::all();
        let fixed = |path: String| Pattern {
            path,
            target: None,
            is_read_only: false,
        };
        match self {
            Self::Path(path) => vec![fixed(path.into())],
            Self::Console => vec![
                fixed(orch_console::ROOT.into()),
                fixed(format!("{}/{{*page}}", orch_console::ROOT)),
            ],
            Self::Documents => Vec::new(),
            Self::Collection => resources.flat_map(|resource| resource.collections()).collect(),
            Self::Object => resources.map(|resource| resource.object("")).collect(),
            Self::Watched => [Self::Collection.patterns(), Self::Object.patterns()].concat(),
            Self::StatusPart => resources
                .filter(|resource| resource.kind.info().has_status)
                .map(|it| it.object("status"))
                .collect(),
            Self::Part(kind, name) => {
                // A pod cannot be written, but a command can be run in it.
                let part = |resource: Resource| Pattern {
                    is_read_only: false,
                    ..resource.object(name)
                };
                resources.filter(|resource| resource.kind == kind).map(part).collect()
            }
            Self::Services => {
                let services = Resource {
                    plural: "services",
                    ..Resource::of(Kind::Endpoint)
                };
                services
                    .collections()
                    .into_iter()
                    .chain([services.object("")])
                    .collect()
            }
        }
    }
}

/// The paths of any subresource of any object. Those that a route names come first.
pub(crate) fn any_subresource() -> impl Iterator<Item = String> {
    // What follows the name of a namespace is a collection within it.
    let resources = Resource::all().filter(|resource| resource.kind != Kind::Namespace);
    resources.map(|resource| resource.object("{subresource}").path)
}

impl Resource {
    fn all() -> impl Iterator<Item = Self> {
        let pods = Self {
            root: "/api/v1".into(),
            plural: "pods",
            kind: Kind::Allocation,
            as_pod: true,
        };
        Kind::ALL.iter().copied().map(Self::of).chain([pods])
    }

    fn of(kind: Kind) -> Self {
        let collection = kind.path(&ObjectKey::default());
        let (root, _) = collection.rsplit_once('/').unwrap_or_default();
        Self {
            root: root.into(),
            plural: kind.info().plural,
            kind,
            as_pod: false,
        }
    }

    /// k9s watches every collection under its current namespace, also those that have none.
    fn collections(&self) -> [Pattern; 2] {
        let Self { root, plural, .. } = self;
        [
            format!("{root}/{plural}"),
            format!("{root}/namespaces/{NAMESPACE}/{plural}"),
        ]
        .map(|path| self.pattern(path, ""))
    }

    fn object(&self, subresource: &'static str) -> Pattern {
        let [everywhere, in_namespace] = self.collections();
        let collection = if self.kind.info().namespaced {
            in_namespace
        } else {
            everywhere
        };
        let path = format!("{}/{NAME}/{subresource}", collection.path);
        self.pattern(path.trim_end_matches('/').into(), subresource)
    }

    fn pattern(&self, path: String, subresource: &'static str) -> Pattern {
        let target = Target {
            kind: self.kind,
            key: ObjectKey::default(),
            subresource,
            as_pod: self.as_pod,
        };
        Pattern {
            path,
            target: Some(target),
            is_read_only: self.as_pod,
        }
    }
}

impl Pattern {
    /// For a path that fits this. Names are taken as they were sent, where axum's `Path` would percent-decode them:
    /// none that is valid needs escaping, and no other must gain a slash.
    pub(crate) fn target(&self, path: &str) -> Option<Target> {
        let mut target = self.target.clone()?;
        for (parameter, segment) in self.path.split('/').zip(path.split('/')) {
            match parameter {
                NAMESPACE if target.kind.info().namespaced => target.key.namespace = segment.into(),
                NAME => target.key.name = segment.into(),
                _ => {}
            }
        }
        Some(target)
    }
}

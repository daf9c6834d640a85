//! The claims in `images.json`, and who may use an image by them and by its marks.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use bollard::models::ImageInspect;
use orch_api::{Task, V0_2};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::names::{came_from, full_name, marks, source_of};

const FORMAT: u32 = 1;
/// No namespace has a dot in its name.
const NOBODY: &str = "no.one";

/// A name under which a private image may have arrived without its tag.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(super) struct Claim {
    /// In full.
    pub name: String,
    /// The id of the image that had the name before.
    earlier: Option<String>,
    /// Who may use it.
    pub namespace: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-since" = V0_2))]
struct Saved {
    format: u32,
    claims: Vec<Claim>,
}

/// A claim that has another reference is that of a pull under way.
#[derive(Default)]
pub(super) struct Claims {
    file: PathBuf,
    list: Mutex<Vec<Arc<Claim>>>,
}

impl Claims {
    pub(super) fn open(file: PathBuf) -> io::Result<Self> {
        let claims = match std::fs::read(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            json => match serde_json::from_slice(&json?)? {
                Saved { format: FORMAT, claims } => claims,
                Saved { format, .. } => {
                    let message = format!(
                        "{} has format {format}, and this release reads {FORMAT}",
                        file.display()
                    );
                    return Err(io::Error::new(io::ErrorKind::InvalidData, message));
                }
            },
        };
        Ok(Self {
            file,
            list: Mutex::new(claims.into_iter().map(Arc::new).collect()),
        })
    }

    /// A release without the file has pulled images without tagging them. Those that a task named with a login become
    /// private to the namespaces that run them here.
    pub(super) fn inherit(&self, tasks: &[(&str, &Task)]) {
        if self.file.exists() {
            return;
        }
        let with_login = tasks.iter().filter(|(_, task)| !task.docker.pull_secret.is_empty());
        let private: BTreeSet<_> = with_login.map(|(_, task)| full_name(&task.image)).collect();
        let uses: BTreeSet<_> = tasks
            .iter()
            .map(|(namespace, task)| (full_name(&task.image), *namespace))
            .collect();
        let claims = uses.into_iter().filter(|(name, _)| private.contains(name));
        let claims = claims.map(|(name, namespace)| {
            Arc::new(Claim {
                name,
                earlier: None,
                namespace: namespace.into(),
            })
        });
        // If it cannot be stored, the next run does the same.
        let _ = self.change(|list| list.extend(claims));
    }

    /// Call it before a pull with a login, and keep the result until the image has its tag.
    pub(super) fn add(&self, name: &str, earlier: Option<String>) -> io::Result<Arc<Claim>> {
        let claim = Arc::new(Claim {
            name: full_name(name),
            earlier,
            namespace: NOBODY.into(),
        });
        self.change(|list| list.push(claim.clone())).map(|()| claim)
    }

    /// One that stays in the file is only settled again.
    pub(super) fn remove(&self, claim: &Arc<Claim>) {
        let _ = self.change(|list| list.retain(|other| !Arc::ptr_eq(other, claim)));
    }

    fn change(&self, change: impl FnOnce(&mut Vec<Arc<Claim>>)) -> io::Result<()> {
        let mut list = self.list.lock();
        change(&mut list);
        let saved = Saved {
            format: FORMAT,
            claims: list.iter().map(|claim| Claim::clone(claim)).collect(),
        };
        orch_files::write_private(&self.file, &serde_json::to_vec(&saved)?)
    }

    /// Whether the namespace may run the image, which it knows as `name`.
    pub(super) fn allow(&self, namespace: &str, name: &str, image: &ImageInspect) -> bool {
        let list = self.list.lock();
        let claims: Vec<_> = list.iter().filter(|claim| claim.covers(image)).collect();
        if claims.is_empty() && marks(image).next().is_none() {
            return true;
        }
        // Or a namespace could take a public image from the others, by pulling a copy from a registry of its own.
        let source = source_of(name);
        let is_also_public = came_from(image, name)
            && marks(image).all(|mark| mark.source != source)
            && claims.iter().all(|claim| source_of(&claim.name) != source);
        is_also_public
            || marks(image).any(|mark| mark.namespace == namespace)
            || claims.iter().any(|claim| claim.namespace == namespace)
    }

    pub(super) fn covering(&self, image: &ImageInspect) -> Vec<Arc<Claim>> {
        self.list
            .lock()
            .iter()
            .filter(|claim| claim.covers(image))
            .cloned()
            .collect()
    }

    /// Those of no pull that is under way.
    pub(super) fn idle(&self) -> Vec<Arc<Claim>> {
        self.list
            .lock()
            .iter()
            .filter(|claim| Arc::strong_count(claim) == 1)
            .cloned()
            .collect()
    }
}

impl Claim {
    pub(super) fn covers(&self, image: &ImageInspect) -> bool {
        let mut names = image.repo_tags.iter().chain(&image.repo_digests).flatten();
        image.id != self.earlier && came_from(image, &self.name) && names.any(|name| full_name(name) == self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::super::names::MARKS;
    use super::*;

    fn image(tags: &[&str], digests: &[&str]) -> ImageInspect {
        let list = |names: &[&str]| Some(names.iter().map(ToString::to_string).collect());
        ImageInspect {
            id: Some("sha256:ab".into()),
            repo_tags: list(tags),
            repo_digests: list(digests),
            ..Default::default()
        }
    }

    #[test]
    fn a_private_image_is_its_namespaces_under_every_name() {
        let mark = format!("{MARKS}shop:{}-0", source_of("team/app"));
        let own_digest = format!("{MARKS}shop@sha256:cd");
        let marked = image(
            &["team/app:1", "alias:1", &mark],
            &["team/app@sha256:cd", &own_digest, "redis@sha256:ef"],
        );
        let claims = Claims::default();
        for name in [
            "team/app:1",
            "index.docker.io/team/app:1",
            "team/app@sha256:cd",
            "sha256:ab",
            "ab",
            "alias:1",
            &mark,
        ] {
            assert!(
                claims.allow("shop", name, &marked) && !claims.allow("other", name, &marked),
                "{name}"
            );
        }
        assert!(
            claims.allow("other", "docker.io/library/redis", &marked),
            "it also came from a public repository"
        );
        assert!(claims.allow("other", "team/app:1", &image(&["team/app:1"], &["team/app@sha256:cd"])));
    }

    #[test]
    fn a_claim_outlasts_the_agent_and_covers_only_what_a_pull_brought() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Claims::open(folder.path().join("images.json")).unwrap();
        open().add("docker.io/app", None).unwrap();
        open().add("old:1", Some("sha256:ab".into())).unwrap();
        for (case, found, is_allowed) in [
            ("pulled", image(&["app:latest"], &["app@sha256:cd"]), false),
            ("built here", image(&["app:latest"], &[]), true),
            ("another tag", image(&["app:2"], &["app@sha256:cd"]), true),
            ("it was there before", image(&["old:1"], &["old@sha256:cd"]), true),
        ] {
            assert_eq!(open().allow("shop", "sha256:ab", &found), is_allowed, "{case}");
        }
    }

    #[test]
    fn what_an_earlier_release_pulled_stays_with_those_who_run_it() {
        let folder = tempfile::tempdir().unwrap();
        let claims = Claims::open(folder.path().join("images.json")).unwrap();
        let plain = Task {
            image: "app:1".into(),
            ..Task::default()
        };
        let mut with_login = plain.clone();
        with_login.docker.pull_secret = "login".into();
        claims.inherit(&[("shop", &with_login), ("guest", &plain)]);
        claims.inherit(&[("late", &with_login)]);
        let pulled = image(&["app:1"], &["app@sha256:cd"]);
        assert_eq!(
            ["shop", "guest", "late"].map(|name| claims.allow(name, "app:1", &pulled)),
            [true, true, false]
        );
    }

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default()
            .with::<Saved>("images")
            .assert_compatible("agent-images");
    }
}

//! Keeps an image that took a login to the namespaces that have shown one.
//!
//! The image itself says who they are, with a tag `orch.invalid/private/NAMESPACE:REPOSITORY-IMAGE` for each, of which
//! the last two are hashes. So it holds however the image is named, for every agent of the engine, and after the loss
//! of a data folder. Between a pull and its tag, a [`Claim`] in the agent's `images.json` stands in for the tag.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use bollard::models::ImageInspect;
use bollard::query_parameters::{RemoveImageOptions, TagImageOptions};
use orch_api::{Task, V0_2};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::DockerDriver;
use super::engine::{NOT_FOUND, status};
use crate::drivers::{DriverError, short_hash};

const FORMAT: u32 = 1;
pub(super) const MARKS: &str = "orch.invalid/private/";
/// No namespace has a dot in its name.
const NOBODY: &str = "no.one";

/// A name under which a private image may have arrived without its tag.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(super) struct Claim {
    /// In full.
    name: String,
    /// The id of the image that had the name before.
    earlier: Option<String>,
    /// Who may use it.
    namespace: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-since" = V0_2))]
struct Saved {
    format: u32,
    claims: Vec<Claim>,
}

/// A claim that something else holds too is that of a pull under way.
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
                    let message = format!("{} has format {format}, and this release reads {FORMAT}", file.display());
                    return Err(io::Error::new(io::ErrorKind::InvalidData, message));
                }
            },
        };
        Ok(Self { file, list: Mutex::new(claims.into_iter().map(Arc::new).collect()) })
    }

    /// A release without the file has pulled images without tagging them. Those that a task named with a login become
    /// private to the namespaces that run them here.
    pub(super) fn inherit<'a>(&self, tasks: impl Iterator<Item = (&'a str, &'a Task)>) {
        if self.file.exists() {
            return;
        }
        let tasks: Vec<_> = tasks.filter(|(_, task)| task.is_container()).collect();
        let with_login = tasks.iter().filter(|(_, task)| !task.docker.pull_secret.is_empty());
        let private: std::collections::BTreeSet<_> = with_login.map(|(_, task)| full_name(&task.image)).collect();
        let uses: std::collections::BTreeSet<_> =
            tasks.iter().map(|(namespace, task)| (full_name(&task.image), *namespace)).collect();
        let claims = uses.into_iter().filter(|(name, _)| private.contains(name));
        let claims =
            claims.map(|(name, namespace)| Arc::new(Claim { name, earlier: None, namespace: namespace.into() }));
        // If it cannot be stored, the next run does the same.
        let _ = self.change(|list| list.extend(claims));
    }

    /// Call it before a pull with a login, and hold the result until the image has its tag.
    pub(super) fn add(&self, name: &str, earlier: Option<String>) -> io::Result<Arc<Claim>> {
        let claim = Arc::new(Claim { name: full_name(name), earlier, namespace: NOBODY.into() });
        self.change(|list| list.push(claim.clone())).map(|()| claim)
    }

    /// One that stays in the file is only settled again.
    pub(super) fn remove(&self, claim: &Arc<Claim>) {
        let _ = self.change(|list| list.retain(|other| !Arc::ptr_eq(other, claim)));
    }

    fn change(&self, change: impl FnOnce(&mut Vec<Arc<Claim>>)) -> io::Result<()> {
        let mut list = self.list.lock();
        change(&mut list);
        let saved = Saved { format: FORMAT, claims: list.iter().map(|claim| Claim::clone(claim)).collect() };
        orch_files::write_private(&self.file, &serde_json::to_vec(&saved)?)
    }

    /// Whether the namespace may run the image, which it knows as `name`.
    pub(super) fn allow(&self, namespace: &str, name: &str, image: &ImageInspect) -> bool {
        let mut marks: Vec<_> =
            marks(image).map(|(_, holder, source)| (holder.to_owned(), source.to_owned())).collect();
        let list = self.list.lock();
        let claims = list.iter().filter(|claim| claim.covers(image));
        marks.extend(claims.map(|claim| (claim.namespace.clone(), source_of(&claim.name))));
        // Or a namespace could take a public image from the others, by pulling a copy from a registry of its own.
        let is_also_public = came_from(image, name) && marks.iter().all(|(_, source)| *source != source_of(name));
        marks.is_empty() || is_also_public || marks.iter().any(|(holder, _)| holder == namespace)
    }
}

impl Claim {
    fn covers(&self, image: &ImageInspect) -> bool {
        let mut names = image.repo_tags.iter().chain(&image.repo_digests).flatten();
        image.id != self.earlier && came_from(image, &self.name) && names.any(|name| full_name(name) == self.name)
    }
}

impl DockerDriver {
    pub(super) async fn image(&self, name: &str) -> Result<Option<ImageInspect>, DriverError> {
        match self.engine.client()?.inspect_image(name).await {
            Err(error) if status(&error) == Some(NOT_FOUND) => Ok(None),
            outcome => Ok(Some(outcome?)),
        }
    }

    pub(super) fn may_run(&self, namespace: &str, name: &str, image: &ImageInspect) -> bool {
        self.host.share_images || self.claims.allow(namespace, name, image)
    }

    pub(super) async fn mark_private(
        &self,
        namespace: &str,
        name: &str,
        image: &ImageInspect,
    ) -> Result<(), DriverError> {
        let id = image.id.as_deref().unwrap_or(name);
        let (repo, tag) = (format!("{MARKS}{namespace}"), format!("{}-{}", source_of(name), short_hash(id)));
        Ok(self.engine.client()?.tag_image(id, Some(TagImageOptions { repo: Some(repo), tag: Some(tag) })).await?)
    }

    /// For an image that the registry has given out without a login.
    pub(super) async fn mark_public(&self, name: &str, image: &ImageInspect) -> Result<(), DriverError> {
        for (tag, ..) in marks(image).filter(|(.., source)| *source == source_of(name)) {
            match self.engine.client()?.remove_image(tag, None::<RemoveImageOptions>, None).await {
                Err(error) if status(&error) != Some(NOT_FOUND) => return Err(error.into()),
                _ => {}
            }
        }
        let claims: Vec<_> = self.claims.list.lock().iter().filter(|claim| claim.covers(image)).cloned().collect();
        claims.iter().filter(|claim| claim.name == full_name(name)).for_each(|claim| self.claims.remove(claim));
        Ok(())
    }

    /// Turns the claims that no pull holds into tags.
    pub(super) async fn settle_claims(&self) -> Result<(), DriverError> {
        let idle: Vec<_> =
            self.claims.list.lock().iter().filter(|claim| Arc::strong_count(claim) == 1).cloned().collect();
        for claim in idle {
            let image = match self.image(&claim.name).await {
                // It is no name that an image could have.
                Err(error) if !error.is_transient() => None,
                found => found?,
            };
            if let Some(image) = image.filter(|image| claim.covers(image)) {
                self.mark_private(&claim.namespace, &claim.name, &image).await?;
            }
            self.claims.remove(&claim);
        }
        Ok(())
    }
}

/// Each tag of ours, with its namespace and the hash of its repository.
fn marks(image: &ImageInspect) -> impl Iterator<Item = (&str, &str, &str)> {
    image.repo_tags.iter().flatten().filter_map(|tag| {
        let (namespace, rest) = tag.strip_prefix(MARKS)?.split_once(':')?;
        Some((tag.as_str(), namespace, rest.split_once('-')?.0))
    })
}

/// Whether the image was pulled from the repository in `name`, and not merely built or tagged so.
fn came_from(image: &ImageInspect, name: &str) -> bool {
    digests(image, name).next().is_some()
}

/// Those that the image has in the repository in `name`.
pub(super) fn digests<'a>(image: &'a ImageInspect, name: &str) -> impl Iterator<Item = &'a str> {
    let repository = Some(split(name).0).filter(|repository| !repository.starts_with(MARKS));
    let own = image.repo_digests.iter().flatten().filter(move |one| Some(split(one).0) == repository);
    own.filter_map(|one| Some(one.rsplit_once('@')?.1))
}

fn source_of(name: &str) -> String {
    short_hash(&split(name).0)
}

fn full_name(name: &str) -> String {
    let (repository, version) = split(name);
    repository + &version
}

/// The repository with its registry, and the digest or else the tag with its separator, as Docker reads them.
fn split(name: &str) -> (String, String) {
    let (named, digest) = name.split_once('@').map_or((name, None), |(named, digest)| (named, Some(digest)));
    let (path, tag) = named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((named, "latest"));
    let is_host = |part: &str| part.contains(['.', ':']) || part == "localhost" || part != part.to_lowercase();
    let repository = match path.split_once('/').filter(|(first, _)| is_host(first)).unwrap_or(("docker.io", path)) {
        ("docker.io" | "index.docker.io", rest) if rest.contains('/') => format!("docker.io/{rest}"),
        ("docker.io" | "index.docker.io", rest) => format!("docker.io/library/{rest}"),
        _ => path.into(),
    };
    (repository, digest.map_or_else(|| format!(":{tag}"), |digest| format!("@{digest}")))
}

#[cfg(test)]
mod tests {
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
        let marked = image(&["team/app:1", "alias:1", &mark], &["team/app@sha256:cd", &own_digest, "redis@sha256:ef"]);
        let claims = Claims::default();
        for name in
            ["team/app:1", "index.docker.io/team/app:1", "team/app@sha256:cd", "sha256:ab", "ab", "alias:1", &mark]
        {
            assert!(claims.allow("shop", name, &marked) && !claims.allow("other", name, &marked), "{name}");
        }
        assert!(claims.allow("other", "docker.io/library/redis", &marked), "it also came from a public repository");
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
        let plain = Task { image: "app:1".into(), ..Task::default() };
        let mut with_login = plain.clone();
        with_login.docker.pull_secret = "login".into();
        claims.inherit([("shop", &with_login), ("guest", &plain)].into_iter());
        claims.inherit([("late", &with_login)].into_iter());
        let pulled = image(&["app:1"], &["app@sha256:cd"]);
        assert_eq!(["shop", "guest", "late"].map(|name| claims.allow(name, "app:1", &pulled)), [true, true, false]);
    }

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default().with::<Saved>("images").assert_compatible("agent-images");
    }
}

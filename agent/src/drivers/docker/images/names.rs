//! Reads the names of images as Docker does. No I/O.

use bollard::models::ImageInspect;

use crate::hash::short_hash;

/// How the tags begin that make an image private.
pub(super) const MARKS: &str = "orch.invalid/private/";

/// A tag that says that a namespace may use the image.
pub(super) struct Mark<'a> {
    pub tag: &'a str,
    pub namespace: &'a str,
    /// The hash of the repository that it came from.
    pub source: &'a str,
}

pub(super) fn marks(image: &ImageInspect) -> impl Iterator<Item = Mark<'_>> {
    image.repo_tags.iter().flatten().filter_map(|tag| {
        let (namespace, rest) = tag.strip_prefix(MARKS)?.split_once(':')?;
        Some(Mark {
            tag,
            namespace,
            source: rest.split_once('-')?.0,
        })
    })
}

/// Its tags, but for marks.
pub(super) fn own_tags(image: &ImageInspect) -> Vec<String> {
    image
        .repo_tags
        .iter()
        .flatten()
        .filter(|tag| !tag.starts_with(MARKS))
        .cloned()
        .collect()
}

/// Whether the image was pulled from the repository in `name`, and not merely built or tagged so.
pub(super) fn came_from(image: &ImageInspect, name: &str) -> bool {
    digests(image, name).next().is_some()
}

/// Those that the image has in the repository in `name`.
pub(super) fn digests<'a>(image: &'a ImageInspect, name: &str) -> impl Iterator<Item = &'a str> {
    let repository = Some(split(name).repository).filter(|repository| !repository.starts_with(MARKS));
    let own = image
        .repo_digests
        .iter()
        .flatten()
        .filter(move |one| Some(split(one).repository) == repository);
    own.filter_map(|one| Some(one.rsplit_once('@')?.1))
}

pub(super) fn source_of(name: &str) -> String {
    short_hash(&split(name).repository)
}

pub(super) fn full_name(name: &str) -> String {
    let Name { repository, version } = split(name);
    repository + &version
}

struct Name {
    /// With its registry.
    repository: String,
    /// The digest or else the tag, with its separator.
    version: String,
}

fn split(name: &str) -> Name {
    let (named, digest) = name
        .split_once('@')
        .map_or((name, None), |(named, digest)| (named, Some(digest)));
    let (path, tag) = named
        .rsplit_once(':')
        .filter(|(_, tag)| !tag.contains('/'))
        .unwrap_or((named, "latest"));
    let is_host = |part: &str| part.contains(['.', ':']) || part == "localhost" || part != part.to_lowercase();
    let repository = match path
        .split_once('/')
        .filter(|(first, _)| is_host(first))
        .unwrap_or(("docker.io", path))
    {
        ("docker.io" | "index.docker.io", rest) if rest.contains('/') => format!("docker.io/{rest}"),
        ("docker.io" | "index.docker.io", rest) => format!("docker.io/library/{rest}"),
        _ => path.into(),
    };
    Name {
        repository,
        version: digest.map_or_else(|| format!(":{tag}"), |digest| format!("@{digest}")),
    }
}

/// Without a tag Docker would pull every one. None for text that would mean something else within a URL.
pub(super) fn with_tag(image: &str) -> Option<String> {
    let is_plain = image
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c));
    let is_name = is_plain && image.split('/').all(|part| !part.is_empty() && !part.starts_with('.'));
    let has_tag = image.rsplit('/').next()?.contains(':');
    is_name.then(|| {
        if has_tag {
            image.into()
        } else {
            format!("{image}:latest")
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pull_names_one_image() {
        for (image, reference) in [
            ("redis", Some("redis:latest")),
            ("registry.example:5000/shop", Some("registry.example:5000/shop:latest")),
            ("shop:1.4", Some("shop:1.4")),
            ("shop@sha256:00ff", Some("shop@sha256:00ff")),
            ("../containers/x", None),
            ("shop?all=1", None),
            ("/shop", None),
        ] {
            assert_eq!(with_tag(image).as_deref(), reference, "{image}");
        }
    }
}

//! Manifests from files, folders and standard input.

mod nomad;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use orch_api::Namespace;
use orch_client::Client;
use orch_manifest_parser::{Manifest, Problems, limits};

pub(crate) use self::nomad::{Convert, NomadVariables, with_nomad_flags};
use crate::api::Api;
use crate::{CliError, apply, text};

const STANDARD_INPUT: &str = "-";

/// The objects of one input, all valid.
pub struct Manifests(Vec<Manifest>);

impl Manifests {
    /// Reads files, folders and `-`, which is standard input. No sources make no objects; sources that hold none are
    /// an error.
    pub fn read(sources: &[PathBuf]) -> Result<Manifests, CliError> {
        Self::read_with(sources, &NomadVariables::default(), false)
    }

    /// `may_differ` lets a Nomad job through that would behave differently than on Nomad.
    pub(crate) fn read_with(
        sources: &[PathBuf],
        variables: &NomadVariables,
        may_differ: bool,
    ) -> Result<Manifests, CliError> {
        let mut manifests = Vec::new();
        let mut problems = Vec::new();
        for source in sources {
            for file in files_of(source).map_err(|cause| CliError::Read {
                path: source.clone(),
                cause,
            })? {
                let (name, bytes) = read_source(&file)?;
                let found = if nomad::is_job(&bytes) {
                    variables.read(&file, &name, &bytes, may_differ)
                } else {
                    orch_manifest_parser::read(&name, &bytes).map_err(CliError::from)
                };
                match found {
                    Ok(found) => manifests.extend(found),
                    Err(CliError::Manifests(found)) => problems.extend(found.0),
                    Err(other) => return Err(other),
                }
            }
        }
        Problems::check(problems)?;
        if manifests.is_empty() && !sources.is_empty() {
            let names: Vec<_> = sources.iter().map(|source| source.display().to_string()).collect();
            return Err(CliError::NoObjects(names.join(", ")));
        }
        Ok(Self(manifests))
    }

    /// Creates or updates every object, as `orchctl apply` does. One that names no namespace goes to `default`.
    pub async fn apply(&self, client: &Client, out: &mut (dyn io::Write + Send)) -> Result<(), CliError> {
        apply::all(&Api::new(client.clone()), &self.placed(Namespace::DEFAULT, false)?, out).await
    }

    /// The manifests with their namespaces filled in. If the user gave `namespace`, none may name another.
    pub(crate) fn placed(&self, namespace: &str, is_explicit: bool) -> Result<Vec<Manifest>, CliError> {
        let mut manifests = self.0.clone();
        let mut problems = Vec::new();
        for manifest in manifests
            .iter_mut()
            .filter(|manifest| manifest.object.kind().info().namespaced)
        {
            let own = &mut manifest.object.metadata_mut().namespace;
            if own.is_empty() {
                *own = namespace.into();
            } else if is_explicit && own != namespace {
                let message = format!("is {own:?}, but -n says {namespace:?}; leave out one of them");
                problems.push(manifest.problem("metadata.namespace", message));
            }
        }
        Problems::check(problems)?;
        orch_manifest_parser::check_distinct(&manifests)?;
        Ok(manifests)
    }
}

/// The name to show for a file or for `-`, and its content.
fn read_source(file: &Path) -> Result<(String, Vec<u8>), CliError> {
    let (name, bytes) = if file.as_os_str() == STANDARD_INPUT {
        ("<stdin>".into(), read_bounded(io::stdin()))
    } else {
        (file.display().to_string(), File::open(file).and_then(read_bounded))
    };
    Ok((
        name,
        bytes.map_err(|cause| CliError::Read {
            path: file.into(),
            cause,
        })?,
    ))
}

/// The source itself, or the manifests directly within a folder, by name.
fn files_of(source: &Path) -> io::Result<Vec<PathBuf>> {
    if source.as_os_str() == STANDARD_INPUT || !source.is_dir() {
        return Ok(vec![source.into()]);
    }
    let mut files = Vec::new();
    for entry in source.read_dir()? {
        let entry = entry?;
        let path = entry.path();
        let name = entry.file_name().to_string_lossy().to_lowercase();
        // Editors and macOS leave hidden files with the same endings.
        if name.starts_with('.') {
            continue;
        } else if path.is_dir() {
            text::note(format_args!(
                "note: skipped the folder {}; name it with its own -f",
                path.display()
            ));
        } else if [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending))
            || nomad::ENDINGS.iter().any(|ending| name.ends_with(ending)) && nomad::holds_job(&path)?
        {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

/// Reads one byte past the limit, which is enough to be refused, even from an endless stream.
pub(crate) fn read_bounded(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limits::FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(metadata: &str) -> String {
        let spec = "{groups: [{name: g, tasks: [{name: t, command: [x]}]}]}";
        format!("apiVersion: orch.dev/v1\nkind: Job\nmetadata: {{{metadata}}}\nspec: {spec}\n")
    }

    fn read(files: &[(&str, &str)]) -> Result<Manifests, CliError> {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        Manifests::read(&[folder.path().into()])
    }

    #[test]
    fn a_folder_gives_its_manifests_by_name() {
        let first = job("name: a");
        let second = job("name: b, namespace: own");
        let manifests = read(&[
            ("b.YML", &second),
            ("a.yaml", &first),
            ("._a.yaml", "\0"),
            ("README.md", "["),
        ])
        .unwrap();
        let placed = manifests.placed("shop", false).unwrap();
        let keys: Vec<_> = placed
            .iter()
            .map(|manifest| manifest.object.metadata().key().to_string())
            .collect();
        assert_eq!(keys, ["shop/a", "own/b"]);
        assert!(
            manifests
                .placed("shop", true)
                .unwrap_err()
                .to_string()
                .contains("b.YML:3: metadata.namespace")
        );
        assert!(matches!(
            read(&[("empty.yaml", "# nothing")]),
            Err(CliError::NoObjects(_))
        ));
    }

    #[test]
    fn one_object_twice_is_refused_however_its_namespace_is_given() {
        let manifests = read(&[
            ("a.yaml", &job("name: a")),
            ("b.yaml", &job("name: a, namespace: default")),
        ])
        .unwrap();
        assert!(
            manifests
                .placed("default", false)
                .unwrap_err()
                .to_string()
                .contains("given twice")
        );
        assert!(manifests.placed("other", false).is_ok());
    }

    #[test]
    fn a_job_in_a_folder_is_refused_if_it_cannot_be_read() {
        let utf16: Vec<_> = "job \"a\" {}".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let long = format!("job \"a\" {{}}{}", " ".repeat(orch_nomad_importer::FILE_BYTES));
        for (name, bytes, cause) in [
            (
                "a.nomad",
                &b"job \"a\" {\n# caf\xe9\n}"[..],
                "a.nomad:2: is neither UTF-8",
            ),
            (
                "a.hcl",
                &utf16,
                "a.hcl:1: is neither UTF-8, nor UTF-16 with a byte-order mark",
            ),
            ("a.job", long.as_bytes(), "at most 1 MiB"),
        ] {
            let folder = tempfile::tempdir().unwrap();
            std::fs::write(folder.path().join(name), bytes).unwrap();
            std::fs::write(folder.path().join("b.yaml"), job("name: b")).unwrap();
            let error = Manifests::read(&[folder.path().into()]).err().unwrap().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_nomad_job_is_read_as_windows_saves_it() {
        let text =
            "\u{feff}job \"a\" {\r\ntask \"t\" {\r\ndriver = \"raw_exec\"\r\nconfig { command = \"x\" }\r\n}\r\n}";
        for bytes in [
            text.into(),
            Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)),
        ] {
            let folder = tempfile::tempdir().unwrap();
            std::fs::write(folder.path().join("a.hcl"), bytes).unwrap();
            assert_eq!(Manifests::read(&[folder.path().into()]).unwrap().0.len(), 1);
        }
    }

    #[test]
    fn the_examples_are_valid() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../manifests");
        assert!(
            Manifests::read(&[folder])
                .unwrap()
                .placed("default", false)
                .unwrap()
                .len()
                >= 3
        );
    }
}

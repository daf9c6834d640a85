//! Where the values of a new Secret or ConfigMap come from. No error shows a value.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use orch_api::Binary;
use orch_manifest_parser::{decode_text, limits};
use orch_text::env_file;

use crate::manifests::read_bounded;
use crate::{CliError, text};

#[derive(clap::Args, Default, PartialEq)]
pub(super) struct Sources {
    /// A value
    #[arg(long, value_name = "KEY=VALUE")]
    from_literal: Vec<String>,
    /// A file's exact bytes, under its own name or KEY; a folder gives each of its files, and KEY=- standard input
    #[arg(long, value_name = "[KEY=]PATH")]
    from_file: Vec<String>,
    /// A file of KEY=VALUE lines, or - for standard input
    #[arg(long, value_name = "FILE")]
    from_env_file: Vec<PathBuf>,
}

impl Sources {
    pub(super) fn read(&self) -> Result<BTreeMap<String, Binary>, CliError> {
        let mut entries = Vec::new();
        for literal in &self.from_literal {
            let (key, value) = literal
                .split_once('=')
                .ok_or_else(|| CliError::usage("--from-literal takes KEY=VALUE"))?;
            entries.push((key.into(), value.into()));
        }
        for source in &self.from_file {
            let keyed = if Path::new(source).exists() {
                None
            } else {
                source.split_once('=')
            };
            match keyed {
                Some((key, path)) => entries.push((key.into(), read_file(path.as_ref())?)),
                None if source == "-" => return Err(CliError::usage("standard input needs a key: --from-file KEY=-")),
                None => {
                    for path in files_of(source.as_ref()).map_err(|cause| CliError::Read {
                        path: source.into(),
                        cause,
                    })? {
                        entries.push((
                            path.file_name().unwrap_or_default().to_string_lossy().into(),
                            read_file(&path)?,
                        ));
                    }
                }
            }
        }
        for path in &self.from_env_file {
            let variables = read_env_file(path)?;
            entries.extend(variables.into_iter().map(|(key, value)| (key, value.into_bytes())));
        }
        let mut values = BTreeMap::<String, Binary>::new();
        for (key, value) in entries {
            if values.insert(key.clone(), Binary(value)).is_some() {
                return Err(CliError::Usage(format!("the key {key:?} is given twice")));
            }
        }
        Ok(values)
    }
}

fn read_env_file(path: &Path) -> Result<env_file::Variables, CliError> {
    let refusal = |line, cause: &str| match line {
        0 => CliError::Usage(format!("{}: {cause}", path.display())),
        _ => CliError::Usage(format!("{}:{line}: {cause}", path.display())),
    };
    let text = decode_text(&read_file(path)?).map_err(|problem| refusal(problem.line, &problem.message))?;
    env_file::parse_saved(&text, |name| std::env::var(name).ok()).map_err(|it| refusal(it.line, it.cause))
}

/// `-` is standard input.
pub(crate) fn read_file(path: &Path) -> Result<Vec<u8>, CliError> {
    let read = if path.as_os_str() == "-" {
        read_bounded(io::stdin())
    } else {
        File::open(path).and_then(read_bounded)
    };
    let too_large = || {
        io::Error::other(format!(
            "it is larger than the limit of {} MiB",
            limits::FILE_BYTES >> 20
        ))
    };
    let whole = read.and_then(|bytes| {
        if bytes.len() > limits::FILE_BYTES {
            Err(too_large())
        } else {
            Ok(bytes)
        }
    });
    whole.map_err(|cause| CliError::Read {
        path: path.into(),
        cause,
    })
}

fn files_of(source: &Path) -> io::Result<Vec<PathBuf>> {
    if !source.is_dir() {
        return Ok(vec![source.into()]);
    }
    let mut files = source
        .read_dir()?
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    files.retain(|path| {
        if !path.is_file() {
            text::note(format_args!("note: skipped {}, which is not a file", path.display()));
        }
        path.is_file()
    });
    Ok(files)
}

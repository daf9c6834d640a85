//! Nomad's job files: `orchctl convert`, and the commands that take them as they are.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use orch_manifest_parser::{Manifest, Problem, Problems};
use orch_nomad_importer::{Conversion, Options, Severity};

use super::{STANDARD_INPUT, read_bounded, read_source};
use crate::{CliError, Out, text};

/// Of the files in a folder, those with these endings are looked at.
pub(super) const ENDINGS: [&str; 3] = [".nomad", ".hcl", ".job"];

/// Turn Nomad job files into orch's YAML
///
/// What did not carry over is told on standard error, and as comments in the YAML.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl convert shop.nomad.hcl > shop.yaml
  orchctl convert jobs/ --var-file production.hcl --var version=1.4")]
pub(crate) struct Convert {
    /// A job in HCL or JSON, a folder with such jobs at any depth, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    sources: Vec<PathBuf>,
    #[command(flatten)]
    variables: NomadVariables,
}

#[derive(clap::Args, Default)]
pub(crate) struct NomadVariables {
    /// The value of a variable in a Nomad job file
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    var: Vec<(String, String)>,
    /// A file with values for the variables of Nomad job files
    #[arg(long, value_name = "FILE")]
    var_file: Vec<PathBuf>,
}

/// Lets `-var` and `-var-file` stand as Nomad spells them. The subcommand is the second word.
pub(crate) fn with_nomad_flags(mut words: Vec<OsString>, root: &clap::Command) -> Vec<OsString> {
    let command = words.get(1).and_then(|name| root.find_subcommand(name));
    if command.is_some_and(|command| command.get_arguments().any(|flag| flag.get_long() == Some("var-file"))) {
        for word in words.iter_mut().take_while(|word| *word != "--") {
            if let Some(flag) = word
                .to_str()
                .filter(|it| matches!(it.split('=').next(), Some("-var" | "-var-file")))
            {
                *word = format!("-{flag}").into();
            }
        }
    }
    words
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or("expected NAME=VALUE")
}

impl Convert {
    /// One bad file does not keep the others from being printed.
    pub(crate) fn run(self, out: Out<'_>) -> Result<(), CliError> {
        let mut files = Vec::new();
        let mut problems = Vec::new();
        let mut separator = "";
        for source in &self.sources {
            if source.as_os_str() != STANDARD_INPUT && source.is_dir() {
                find_jobs(source, &mut files).map_err(|cause| CliError::Read {
                    path: source.clone(),
                    cause,
                })?
            } else {
                files.push(source.clone())
            }
        }
        if files.is_empty() {
            return Err(CliError::Usage(
                "found no Nomad job in a .nomad, .hcl, .job or .json file".into(),
            ));
        }
        for file in files {
            let (name, bytes) = read_source(&file)?;
            match self.variables.convert(&file, &name, &bytes) {
                Ok(Conversion { yaml, is_valid, .. }) => {
                    write!(out, "{}{yaml}", std::mem::replace(&mut separator, "---\n"))?;
                    if !is_valid {
                        problems.push(format!("{name}: orch would refuse the result; see above"));
                    }
                }
                Err(CliError::Manifests(found)) => problems.push(found.to_string()),
                Err(other) => return Err(other),
            }
        }
        if problems.is_empty() {
            Ok(())
        } else {
            Err(CliError::Unmet(problems.join("\n")))
        }
    }
}

/// Follows no link to a folder, so it ends.
fn find_jobs(folder: &Path, found: &mut Vec<PathBuf>) -> io::Result<()> {
    let mut entries = folder.read_dir()?.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(std::fs::DirEntry::file_name);
    for entry in entries {
        let path = entry.path();
        let name = entry.file_name().to_string_lossy().to_lowercase();
        if name.starts_with('.') {
            continue;
        } else if entry.file_type()?.is_dir() {
            find_jobs(&path, found)?;
        } else if ENDINGS.iter().chain(&[".json"]).any(|ending| name.ends_with(ending)) && holds_job(&path)? {
            found.push(path);
        } else if name.ends_with(".nomad") || name.contains(".nomad.") {
            text::note(format_args!(
                "note: skipped {}, which is not a job in HCL or JSON",
                path.display()
            ));
        }
    }
    Ok(())
}

/// Variables, volumes and agents' settings have the same endings as jobs.
pub(super) fn holds_job(path: &Path) -> io::Result<bool> {
    Ok(path.is_file() && is_job(&File::open(path).and_then(read_bounded)?))
}

/// Even if it is too long or cannot be decoded, so that it is refused and not passed over.
pub(super) fn is_job(bytes: &[u8]) -> bool {
    let start = bytes
        .iter()
        .take(orch_nomad_importer::FILE_BYTES)
        .filter(|byte| (1..0x80).contains(*byte));
    orch_nomad_importer::is_job(&start.map(|byte| char::from(*byte)).collect::<String>())
}

fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let bytes = File::open(path).and_then(read_bounded)?;
    if bytes.len() > orch_nomad_importer::FILE_BYTES {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    Ok(bytes)
}

fn read_variables(path: &Path) -> io::Result<String> {
    Ok(orch_text::decode(&read_bytes(path)?)
        .map_err(io::Error::other)?
        .into_owned())
}

/// As in Nomad, `file()` gives a file's exact content, with any byte-order mark.
fn read_verbatim(path: &Path) -> io::Result<String> {
    String::from_utf8(read_bytes(path)?).map_err(io::Error::other)
}

fn refusal(name: &str, line: usize, message: &str) -> Problems {
    Problems(vec![Problem {
        file: name.into(),
        line,
        field: String::new(),
        message: message.into(),
    }])
}

impl NomadVariables {
    /// Also prints the notes.
    fn convert(&self, path: &Path, name: &str, bytes: &[u8]) -> Result<Conversion, CliError> {
        let named = |path: &PathBuf| match read_variables(path) {
            Ok(text) => Ok((path.display().to_string(), text)),
            Err(cause) => Err(CliError::Read {
                path: path.clone(),
                cause,
            }),
        };
        let variable = |(name, value): (OsString, OsString)| {
            Some((
                name.to_str()?.strip_prefix("NOMAD_VAR_")?.into(),
                value.into_string().ok()?,
            ))
        };
        let options = Options {
            variables: &self.var,
            variable_files: &self.var_file.iter().map(named).collect::<Result<Vec<_>, _>>()?,
            environment: &std::env::vars_os().filter_map(variable).collect::<Vec<_>>(),
            // Nomad looks only where it is run, but a whole folder of jobs is converted from elsewhere.
            read_file: &|wanted| {
                let places = [wanted.into(), path.with_file_name(wanted)];
                read_verbatim(
                    &places
                        .into_iter()
                        .find(|place| place.is_file())
                        .ok_or(io::ErrorKind::NotFound)?,
                )
            },
        };
        let text = orch_text::decode(bytes).map_err(|error| refusal(name, error.line, &error.to_string()))?;
        let conversion = orch_nomad_importer::convert(name, &text, &options).map_err(|it| Problems(vec![it]))?;
        for note in &conversion.notes {
            text::note(format_args!("{name}:{note}"));
        }
        Ok(conversion)
    }

    pub(super) fn read(
        &self,
        path: &Path,
        name: &str,
        bytes: &[u8],
        may_differ: bool,
    ) -> Result<Vec<Manifest>, CliError> {
        let Conversion { yaml, notes, .. } = self.convert(path, name, bytes)?;
        if !may_differ && notes.iter().any(|note| note.severity == Severity::Differs) {
            let advice = "go on with `orchctl apply --allow-differences`, or edit what `orchctl convert` prints";
            return Err(refusal(
                name,
                0,
                &format!("this would behave differently than on Nomad; {advice}"),
            )
            .into());
        }
        Ok(orch_manifest_parser::read(
            &format!("{name} (converted)"),
            yaml.as_bytes(),
        )?)
    }
}

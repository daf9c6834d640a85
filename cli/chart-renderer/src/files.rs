//! A chart's files, from a folder or from the archive that `helm package` makes.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use orch_go_template::Budget;

use crate::ChartError;
use crate::pattern::{Pattern, PatternError};

const LARGEST_CHART: u64 = 16 << 20;
const MOST_ENTRIES: usize = 10_000;

/// By path within the chart.
pub(crate) type Files = BTreeMap<String, Vec<u8>>;

#[derive(Default)]
struct Reader {
    files: Files,
    ignored: Vec<Rule>,
    bytes: u64,
    entries: usize,
    budget: Budget,
}

/// A line of `.helmignore`.
struct Rule {
    pattern: Pattern,
    matches_whole_path: bool,
    only_folders: bool,
}

pub(crate) fn read(path: &Path) -> Result<Files, ChartError> {
    let unreadable = |path: &Path, cause| ChartError::Read {
        path: path.into(),
        cause,
    };
    let mut reader = Reader::default();
    if path.is_dir() {
        let manifest = path.join("Chart.yaml");
        let ignore = path.join(".helmignore");
        fs::metadata(&manifest).map_err(|cause| unreadable(&manifest, cause))?;
        let lines = if ignore.is_file() {
            orch_files::read_text(&ignore)
        } else {
            Ok(String::new())
        };
        reader.ignored = rules(
            &(lines.map_err(|cause| unreadable(&ignore, cause))? + "\ntemplates/.?*"),
            &mut reader.budget,
        )?;
        reader.folder(path, "")
    } else {
        reader.archive(path)
    }
    .map_err(|cause| unreadable(path, cause))?;
    Ok(reader.files)
}

/// For the files that must be text.
pub(crate) fn text<'a>(file: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>, ChartError> {
    orch_text::decode(bytes).map_err(|error| ChartError::Line {
        file: file.into(),
        line: error.line,
        message: error.to_string(),
    })
}

impl Reader {
    fn folder(&mut self, folder: &Path, prefix: &str) -> io::Result<()> {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let path = entry.path();
            let base = entry.file_name().to_string_lossy().into_owned();
            let name = format!("{prefix}{base}");
            let is_folder = path.is_dir();
            let about = |error: io::Error| io::Error::other(format!("{name}: {error}"));
            if self
                .ignores(&name, &base, is_folder)
                .map_err(|fault| io::Error::other(format!(".helmignore: {fault}")))?
            {
                continue;
            }
            self.count()?;
            if is_folder {
                self.folder(&path, &format!("{name}/"))?;
            } else if fs::metadata(&path).map_err(about)?.is_file() {
                self.add(&name, File::open(&path).map_err(about)?)?;
            } else {
                return Err(io::Error::other(format!("{name} is not a regular file")));
            }
        }
        Ok(())
    }

    fn ignores(&mut self, name: &str, base: &str, is_folder: bool) -> Result<bool, String> {
        for rule in self.ignored.iter().filter(|rule| is_folder || !rule.only_folders) {
            if rule
                .pattern
                .is_match(if rule.matches_whole_path { name } else { base }, &mut self.budget)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn archive(&mut self, path: &Path) -> io::Result<()> {
        let unpacked = flate2::read::GzDecoder::new(File::open(path)?).take(2 * LARGEST_CHART);
        for entry in tar::Archive::new(unpacked).entries()? {
            let entry = entry.map_err(|error| io::Error::other(format!("it is no folder or .tgz archive: {error}")))?;
            self.count()?;
            let name = entry.path()?.to_string_lossy().into_owned();
            if entry.header().entry_type().is_file()
                && let Some((_, name)) = name.split_once('/')
            {
                self.add(name, entry)?;
            }
        }
        Ok(())
    }

    fn count(&mut self) -> io::Result<()> {
        self.entries += 1;
        if self.entries > MOST_ENTRIES {
            Err(io::Error::other(format!("it has over {MOST_ENTRIES} files")))
        } else {
            Ok(())
        }
    }

    fn add(&mut self, name: &str, source: impl Read) -> io::Result<()> {
        let mut data = Vec::new();
        self.bytes += source.take(LARGEST_CHART + 1).read_to_end(&mut data)? as u64;
        if self.bytes > LARGEST_CHART {
            return Err(io::Error::other(format!(
                "its files have more than {}Mi",
                LARGEST_CHART >> 20
            )));
        }
        self.files
            .insert(name.into(), orch_text::without_utf8_mark(&data).to_vec());
        Ok(())
    }
}

fn rules(text: &str, budget: &mut Budget) -> Result<Vec<Rule>, ChartError> {
    let lines = (1..)
        .zip(text.lines().map(str::trim))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let rules = lines.map(|(line, rule)| {
        let refuse = |message| ChartError::Line {
            file: ".helmignore".into(),
            line,
            message,
        };
        if rule.starts_with('!') || rule.contains("**") {
            return Err(refuse("patterns with ! or ** are not supported".into()));
        }
        let pattern = rule.trim_end_matches('/');
        Ok(Rule {
            pattern: glob(pattern.trim_start_matches('/'), budget).map_err(refuse)?,
            matches_whole_path: pattern.contains('/'),
            only_folders: rule.ends_with('/'),
        })
    });
    rules.collect()
}

/// Knows `*`, `**`, `?`, `[a-z]` and `{a,b}`.
pub(crate) fn glob(pattern: &str, budget: &mut Budget) -> Result<Pattern, String> {
    let mut regex = String::new();
    let mut rest = pattern.chars().peekable();
    let mut open = 0;
    while let Some(character) = rest.next() {
        match character {
            '*' if rest.next_if_eq(&'*').is_some() => regex += ".*",
            '*' => regex += "[^/]*",
            '?' => regex += "[^/]",
            '[' => {
                regex += if rest.next_if_eq(&'!').is_some() { "[^" } else { "[" };
                regex.extend(rest.by_ref().take_while(|next| *next != ']').chain([']']));
            }
            '{' => {
                regex += "(?:";
                open += 1;
            }
            '}' if open > 0 => {
                regex += ")";
                open -= 1;
            }
            ',' if open > 0 => regex += "|",
            '\\' => regex += &regex_lite::escape(&rest.next().unwrap_or('\\').to_string()),
            other => regex += &regex_lite::escape(&other.to_string()),
        }
    }
    Pattern::new(&format!("(?s)^{regex}$"), budget).map_err(|error| match error {
        PatternError::Malformed(_) => format!("the pattern {pattern:?} is malformed, or not supported"),
        PatternError::TooLarge(message) => message,
    })
}

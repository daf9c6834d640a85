//! Holds each format that orch stores or sends against what every release had. For tests only.
//!
//! A format is a list of facts, such as `Job.spec.type can be "batch"`. Each release has a folder beside this crate,
//! with a file of facts for each format. Those must all still hold, and any other must name a later release.

mod facts;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use schemars::generate::SchemaSettings;
pub use semver::Version;
use serde_json::Value;

const RECIPE: &str = "See \"Changing what is stored or sent\" in CONTRIBUTING.md.";

/// The facts of one format, each with the release that brought it. None stands for the first.
#[derive(Default)]
pub struct Format(BTreeMap<String, Option<Version>>);

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn current() -> Version {
    env!("CARGO_PKG_VERSION").parse().expect("cargo checks the version")
}

fn released() -> impl Iterator<Item = Version> {
    let folders = fs::read_dir(root()).expect("the crate's folder is readable").flatten();
    folders.filter_map(|folder| folder.file_name().to_str()?.parse().ok())
}

/// Those that are released, and the present one.
pub fn versions() -> BTreeSet<Version> {
    released().chain([current()]).collect()
}

impl Format {
    /// Adds a type, under a name that must stay the same when the type's does not.
    pub fn with<T: schemars::JsonSchema>(self, name: &str) -> Self {
        self.with_since::<T>(name, "")
    }

    /// Likewise, for a type that came with a later release than the first.
    pub fn with_since<T: schemars::JsonSchema>(mut self, name: &str, release: &str) -> Self {
        let generator = SchemaSettings::default()
            .with(|settings| settings.inline_subschemas = true)
            .into_generator();
        self.add_schema(
            name,
            generator.into_root_schema_for::<T>().as_value(),
            release.parse().ok().as_ref(),
        );
        self
    }

    /// `schema` has nothing behind a `$ref`.
    pub fn add_schema(&mut self, name: &str, schema: &Value, since: Option<&Version>) {
        facts::collect(self, name, schema, since);
    }

    /// Of several releases for one fact, the earliest counts.
    pub fn add(&mut self, fact: String, since: Option<&Version>) {
        let earliest = self.0.entry(fact).or_insert(since.cloned());
        *earliest = earliest.take().min(since.cloned());
    }

    /// Panics, and says what to do, if the format has strayed from a release. With `WRITE_SCHEMAS=1`, this first
    /// records it as that of the present version.
    pub fn assert_compatible(&self, name: &str) {
        let file = |release: &Version| root().join(format!("{release}/{name}.txt"));
        if std::env::var_os("WRITE_SCHEMAS").is_some() {
            self.record(&file(&current()))
                .expect("a release is recorded once, and never changed");
        }
        let record = |release: Version| match fs::read_to_string(file(&release)) {
            Ok(text) => (release, text.lines().map(String::from).collect()),
            // The format came later.
            Err(error) if error.kind() == ErrorKind::NotFound => (release, BTreeSet::new()),
            Err(error) => panic!("cannot read {}: {error}", file(&release).display()),
        };
        let complaints = self.complaints(&released().map(record).collect(), &current());
        assert!(
            complaints.is_empty(),
            "the format `{name}` is not safe to upgrade to:\n{complaints}\n{RECIPE}"
        );
    }

    fn record(&self, path: &Path) -> std::io::Result<()> {
        path.parent().map(fs::create_dir_all).transpose()?;
        let mut file = File::create_new(path)?;
        self.0.keys().try_for_each(|fact| writeln!(file, "{fact}"))
    }

    /// Empty if there are none.
    fn complaints(&self, released: &BTreeMap<Version, BTreeSet<String>>, current: &Version) -> String {
        let mut by_advice = BTreeMap::<String, BTreeSet<&str>>::new();
        let mut complain = |fact, advice: String| _ = by_advice.entry(advice).or_default().insert(fact);
        for (release, recorded) in released {
            let belongs = |fact: &str| self.0.get(fact).is_some_and(|since| since.as_ref() <= Some(release));
            for fact in recorded.iter().filter(|fact| !belongs(fact)) {
                let advice = "and that must never change or go. Put it back, and add a new field or value beside it";
                complain(fact, format!("{release} was released with this, {advice}"));
            }
            for fact in self.0.keys().filter(|fact| belongs(fact) && !recorded.contains(*fact)) {
                complain(
                    fact,
                    format!(
                        "{release} does not have this. {}",
                        advice_on_new(fact, release, current)
                    ),
                );
            }
        }
        for (fact, _) in self.0.iter().filter(|(_, since)| since.as_ref() > Some(current)) {
            complain(
                fact,
                format!("This names a release after {current}, the version in Cargo.toml"),
            );
        }
        let paragraph = |(advice, facts): (String, BTreeSet<&str>)| {
            format!("\n{advice}:\n    {}\n", Vec::from_iter(facts).join("\n    "))
        };
        by_advice.into_iter().map(paragraph).collect()
    }
}

fn advice_on_new(fact: &str, release: &Version, current: &Version) -> String {
    let constant = format!("V{}_{}", current.major, current.minor);
    if fact.contains(facts::REQUIRED) || fact.contains(facts::DEFAULT) {
        "A new field must be optional, and left out while it is empty: in `fields!` give it no `= DEFAULT`, and \
         elsewhere use `default` with `skip_serializing_if`"
            .into()
    } else if release >= current {
        "Raise the version in Cargo.toml, and mark it as coming with that".into()
    } else {
        format!(
            "Mark a field or value with #[schemars(extend(\"x-since\" = {constant}))], and give a kind or a right \
             `since: &{constant}`"
        )
    }
}

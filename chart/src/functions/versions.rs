//! Versions and their constraints. Helm's are looser than Cargo's, so only the ordering is the semver crate's.

use orch_template::Value;
use semver::Version;

use super::{Table, texts};

pub(super) const FUNCTIONS: Table = &[
    ("semverCompare", |arguments| {
        texts(arguments).and_then(|[wanted, version]| Ok(satisfies(&parse(version)?, wanted)?.into()))
    }),
    ("semver", |arguments| {
        let [text] = texts(arguments)?;
        let version = parse(text)?;
        let number = |number: u64| Value::Integer(number.try_into().unwrap_or(i64::MAX));
        let fields = [
            ("Major", number(version.major)),
            ("Minor", number(version.minor)),
            ("Patch", number(version.patch)),
            ("Prerelease", version.pre.as_str().into()),
            ("Metadata", version.build.as_str().into()),
            ("Original", text.into()),
            ("Version", version.to_string().into()),
        ];
        Ok(Value::object(fields, &["String"]))
    }),
];

pub(crate) fn parse(text: &str) -> Result<Version, String> {
    partial(text)
        .filter(|(_, given)| *given > 0)
        .map(|(version, _)| version)
        .ok_or(format!("{text:?} is not a version"))
}

/// With how many of its three numbers were given.
fn partial(text: &str) -> Option<(Version, usize)> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (core, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let numbers = core.split('.').take_while(|part| !matches!(*part, "x" | "X" | "*"));
    let numbers: Vec<u64> =
        numbers.map(|part| part.parse().ok()).collect::<Option<_>>().filter(|all: &Vec<_>| all.len() <= 3)?;
    let number = |index: usize| numbers.get(index).copied().unwrap_or(0);
    Some((format!("{}.{}.{}{suffix}", number(0), number(1), number(2)).parse().ok()?, numbers.len()))
}

pub(crate) fn satisfies(version: &Version, constraint: &str) -> Result<bool, String> {
    let malformed = || format!("{constraint:?} is not a constraint on versions");
    let mut fits_any = false;
    for choice in constraint.split("||") {
        let choice = choice.split_once(" - ").map_or(choice.into(), |(low, high)| format!(">={low} <={high}"));
        let (mut words, mut fits, mut takes_prereleases) =
            (choice.split([' ', ',']).filter(|word| !word.is_empty()), true, false);
        while let Some(word) = words.next() {
            let (operator, bound) = word.split_at(word.find(|next| !"<>=!~^".contains(next)).unwrap_or(word.len()));
            let bound = if bound.is_empty() { words.next() } else { Some(bound) };
            let (bound, given) = bound.and_then(partial).ok_or_else(malformed)?;
            fits &= compare(version, operator, &bound, given).ok_or_else(malformed)?;
            takes_prereleases |= !bound.pre.is_empty();
        }
        fits_any |= fits && (version.pre.is_empty() || takes_prereleases);
    }
    Ok(fits_any)
}

fn compare(version: &Version, operator: &str, bound: &Version, given: usize) -> Option<bool> {
    let numbers = |version: &Version| [version.major, version.minor, version.patch];
    let shares = |count: usize| numbers(version)[..count] == numbers(bound)[..count];
    let order = version.cmp_precedence(bound);
    let is_within = if given == 3 { order.is_eq() } else { shares(given) };
    Some(match operator {
        "" | "=" => is_within,
        "!=" => !is_within,
        ">" => order.is_gt() && !is_within,
        "<" => order.is_lt(),
        ">=" | "=>" => order.is_ge(),
        "<=" | "=<" => order.is_le() || is_within,
        "~" | "~>" => order.is_ge() && shares(given.min(2)),
        "^" => order.is_ge() && shares(numbers(bound).iter().position(|number| *number > 0).map_or(given, |at| at + 1)),
        _ => return None,
    })
}

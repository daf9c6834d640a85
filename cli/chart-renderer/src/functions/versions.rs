//! Versions and their constraints. Helm's are looser than Cargo's, so only the ordering is the semver crate's.

use std::cmp::Ordering;
use std::sync::LazyLock;

use orch_go_template::{Map, Type, Value};
use regex_lite::Regex;
use semver::Version;

use super::call::{ITEM, Table, exactly, texts};

const VERSION: Type = Type {
    methods: &["String", "Compare", "Equal", "LessThan", "GreaterThan"],
    ..Type::new("*semver.Version", "ptr")
};
const OPERATOR: &str = r"(?:!=|>=|=>|<=|=<|~>|[=<>~^])?";
const BOUND: &str = r"v?[0-9xX*]+(?:\.[0-9xX*]+){0,2}(?:-[0-9A-Za-z.-]+)?(?:\+[0-9A-Za-z.-]+)?";
/// Helm's limits, in bytes and in alternatives.
const LONGEST_VERSION: usize = 256;
const LONGEST_CONSTRAINT: usize = 512;
const MOST_CHOICES: usize = 32;

pub(super) const FUNCTIONS: Table = &[
    ("semverCompare", |arguments, budget| {
        let [wanted, version] = texts(arguments)?;
        budget.spend(wanted.len() * ITEM)?;
        Ok(satisfies(&parse(version)?, wanted)?.into())
    }),
    ("semver", |arguments, _| {
        let [text] = texts(arguments)?;
        let version = parse(text)?;
        let fields = [
            ("Major", Value::Uint64(version.major)),
            ("Minor", Value::Uint64(version.minor)),
            ("Patch", Value::Uint64(version.patch)),
            ("Prerelease", version.pre.as_str().into()),
            ("Metadata", version.build.as_str().into()),
            ("Original", text.into()),
            (Map::TEXT, version.to_string().into()),
        ];
        Ok(Value::map(fields).typed(&VERSION))
    }),
];

pub(super) const METHODS: Table = &[
    ("Compare", |arguments, _| Ok(Value::Integer(order(arguments)? as i64))),
    ("Equal", |arguments, _| Ok(order(arguments)?.is_eq().into())),
    ("LessThan", |arguments, _| Ok(order(arguments)?.is_lt().into())),
    ("GreaterThan", |arguments, _| Ok(order(arguments)?.is_gt().into())),
];

fn order(arguments: &[Value]) -> Result<Ordering, String> {
    let version = |value: &Value| match value {
        Value::Map(fields) if *fields.go_type() == VERSION => parse(fields.get(Map::TEXT).text()?),
        _ => Err(format!(
            "anything but what `semver` makes is not supported, and this is {}",
            value.kind()
        )),
    };
    let [left, right] = exactly(arguments)?;
    Ok(version(left)?.cmp_precedence(&version(right)?))
}

pub(crate) fn parse(text: &str) -> Result<Version, String> {
    let whole = if text.len() <= LONGEST_VERSION {
        Bound::parse(text, false)
    } else {
        None
    };
    whole
        .map(|bound| bound.version)
        .ok_or_else(|| format!("{text:?} is not a version"))
}

pub(crate) fn satisfies(version: &Version, constraint: &str) -> Result<bool, String> {
    static SYNTAX: LazyLock<Option<[Regex; 3]>> = LazyLock::new(|| {
        let range = format!(r"\s*({BOUND})\s+-\s+({BOUND})\s*");
        let term = format!(r"({OPERATOR})\s*({BOUND})");
        let choice = format!(r"^\s*{term}\s*(?:(?:\s+|,\s*){term}\s*)*$");
        Some([
            Regex::new(&range).ok()?,
            Regex::new(&choice).ok()?,
            Regex::new(&term).ok()?,
        ])
    });
    let malformed = || format!("{constraint:?} is not a constraint on versions");
    if constraint.len() > LONGEST_CONSTRAINT || constraint.split("||").count() > MOST_CHOICES {
        return Err(malformed());
    }
    let [range, whole_choice, term] = SYNTAX.as_ref().ok_or_else(malformed)?;
    let mut fits_any = false;
    for choice in range.replace_all(constraint, ">= $1, <= $2 ").split("||") {
        if !whole_choice.is_match(choice) {
            return Err(malformed());
        }
        let mut fits = true;
        let mut takes_prereleases = false;
        for (_, [operator, bound]) in term.captures_iter(choice).map(|found| found.extract()) {
            let bound = Bound::parse(bound, true).ok_or_else(malformed)?;
            fits &= bound.admits(operator, version);
            takes_prereleases |= !bound.version.pre.is_empty();
        }
        fits_any |= fits && (version.pre.is_empty() || takes_prereleases);
    }
    Ok(fits_any)
}

struct Bound {
    version: Version,
    /// How many of its three numbers were given. The others are 0.
    given: usize,
}

impl Bound {
    fn parse(text: &str, has_wildcards: bool) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text);
        let (core, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
        let numbers = core
            .split('.')
            .take_while(|part| !(has_wildcards && matches!(*part, "x" | "X" | "*")));
        let numbers: Vec<u64> = numbers.map(|part| part.parse().ok()).collect::<Option<_>>()?;
        let [major, minor, patch] = [0, 1, 2].map(|index| numbers.get(index).unwrap_or(&0));
        let version = format!("{major}.{minor}.{patch}{suffix}").parse().ok()?;
        (numbers.len() <= 3).then_some(Self {
            version,
            given: numbers.len(),
        })
    }

    /// A bound that is all wildcard mostly acts as 0.0.0, as it does in Helm.
    fn admits(&self, operator: &str, version: &Version) -> bool {
        let bound = &self.version;
        let given = self.given;
        let numbers = |version: &Version| [version.major, version.minor, version.patch];
        let first = |count: usize| numbers(version)[..count].cmp(&numbers(bound)[..count]);
        let order = version.cmp_precedence(bound);
        let is_partial = matches!(given, 1 | 2);
        match operator {
            "" | "=" if given == 3 => order.is_eq(),
            "!=" if is_partial => first(given).is_ne() || (given == 2 && version.pre != bound.pre),
            "!=" => order.is_ne(),
            ">" if is_partial => first(given).is_gt(),
            ">" => order.is_gt(),
            "<" => order.is_lt(),
            ">=" | "=>" => order.is_ge(),
            "<=" | "=<" if given == 3 => order.is_le(),
            "<=" | "=<" => first(if given == 1 { 1 } else { 2 }).is_le(),
            _ if order.is_lt() => false,
            "^" if given == 0 => first(3).is_eq(),
            "^" => first(
                numbers(bound)
                    .iter()
                    .position(|number| *number > 0)
                    .map_or(given, |at| at + 1),
            )
            .is_eq(),
            _ => (!is_partial && numbers(bound) == [0; 3]) || first(given.min(2)).is_eq(),
        }
    }
}

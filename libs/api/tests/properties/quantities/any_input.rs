//! What holds for any text as CPU, bytes or a duration: it is read as a model with unbounded numbers reads it, and
//! prints as text that reads the same. The fuzz target shares it.

use std::fmt::{Debug, Display};
use std::str::FromStr;
use std::sync::LazyLock;

use num_bigint::BigUint;
use orch_api::{Bytes, Cpu, Span};
use regex_lite::Regex;

/// A number with more digits may be refused, but never misread.
const SURE_DIGITS: usize = 22;
const MILLISECOND: u64 = 1_000_000;
const SECOND: u64 = 1000 * MILLISECOND;

/// The names of a unit, and its size.
type Units = [(&'static str, u64)];

pub(crate) const CPU_UNITS: &Units = &[("", 1000), ("m", 1)];
pub(crate) const BYTE_UNITS: &Units = &[
    ("", 1),
    ("k", 1000),
    ("M", 1000_u64.pow(2)),
    ("G", 1000_u64.pow(3)),
    ("T", 1000_u64.pow(4)),
    ("P", 1000_u64.pow(5)),
    ("Ki", 1024),
    ("Mi", 1024_u64.pow(2)),
    ("Gi", 1024_u64.pow(3)),
    ("Ti", 1024_u64.pow(4)),
    ("Pi", 1024_u64.pow(5)),
];
pub(crate) const TIME_UNITS: &Units = &[
    ("ns nsec nanos", 1),
    ("us µs usec", 1000),
    ("ms msec millis", MILLISECOND),
    ("s sec secs second seconds", SECOND),
    ("m min mins minute minutes", 60 * SECOND),
    ("h hr hrs hour hours", 3600 * SECOND),
    ("d day days", 86_400 * SECOND),
    ("w wk wks week weeks", 604_800 * SECOND),
    ("month months", 2_630_016 * SECOND),
    ("y yr yrs year years", 31_557_600 * SECOND),
];

static TERM: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"([0-9]*)\.?([0-9]*) *([a-zA-Zµ]*) *").expect("the pattern is valid"));

/// Returns whether the text is any of the three.
pub(crate) fn check(text: &str) -> bool {
    let spaced = text.trim().replace(char::is_whitespace, " ");
    let terms = terms(&spaced).unwrap_or_default();
    let is_sure = terms.iter().all(|term| term.digits.len() <= SURE_DIGITS);
    let single = |units| match &terms[..] {
        [only] => only.amount(units)?.try_into().ok(),
        _ => None,
    };
    let span = if spaced == "0" {
        Some(Span::default())
    } else {
        span(&terms)
    };
    agrees(text, single(CPU_UNITS).map(Cpu), is_sure)
        | agrees(text, single(BYTE_UNITS).map(Bytes), is_sure)
        | agrees(text, span, is_sure)
}

fn agrees<T: FromStr + Display + Debug + PartialEq>(text: &str, expected: Option<T>, is_sure: bool) -> bool {
    let found = text.parse::<T>().ok();
    if is_sure || found.is_some() {
        assert_eq!(found, expected);
    }
    if let Some(found) = &found {
        assert_eq!(found.to_string().parse::<T>().ok().as_ref(), Some(found));
    }
    found.is_some()
}

struct Term<'a> {
    digits: String,
    decimals: u32,
    unit: &'a str,
}

impl Term<'_> {
    /// Rounded up.
    fn amount(&self, units: &Units) -> Option<BigUint> {
        let (_, size) = units
            .iter()
            .find(|(names, _)| names.split(' ').any(|name| name == self.unit))?;
        let scale = BigUint::from(10_u8).pow(self.decimals);
        Some((self.digits.parse::<BigUint>().ok()? * *size + &scale - 1_u8) / scale)
    }
}

/// None unless they make up the whole text.
fn terms(text: &str) -> Option<Vec<Term<'_>>> {
    let mut terms = Vec::new();
    let mut covered = 0;
    for found in TERM.captures_iter(text) {
        let (all, [whole, fraction, unit]) = found.extract();
        covered += all.len();
        terms.push(Term {
            digits: [whole, fraction].concat(),
            decimals: fraction.len() as u32,
            unit,
        });
    }
    (covered == text.len()).then_some(terms)
}

fn span(terms: &[Term]) -> Option<Span> {
    let total: BigUint = terms.iter().map(|term| term.amount(TIME_UNITS)).sum::<Option<_>>()?;
    let total = u64::try_from(total).ok()?;
    let is_allowed = !terms.is_empty() && total <= 3650 * 86_400 * SECOND && total.is_multiple_of(MILLISECOND);
    is_allowed.then(|| Span(std::time::Duration::from_nanos(total)))
}

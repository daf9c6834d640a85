//! Numbers out of text, as Go reads them.

/// Of `1.00`, but also of `1.0.`.
pub(crate) fn without_zero_fraction(text: &str) -> &str {
    let rest = text.trim_end_matches('.');
    rest.strip_suffix('0')
        .and_then(|rest| rest.trim_end_matches('0').strip_suffix('.'))
        .unwrap_or(text)
}

/// In lower case. None if an underscore lacks a digit on either side, where the prefix of a base counts as one.
fn without_underscores(unsigned: &str) -> Option<String> {
    let lower = unsigned.to_ascii_lowercase();
    let bytes = lower.as_bytes();
    let radix = if lower.starts_with("0x") { 16 } else { 10 };
    let has_prefix = ["0x", "0o", "0b"].iter().any(|prefix| lower.starts_with(prefix));
    let is_digit = |at: usize| bytes.get(at).is_some_and(|byte| char::from(*byte).is_digit(radix));
    let is_between = |at: usize| at > 0 && (is_digit(at - 1) || (at == 2 && has_prefix)) && is_digit(at + 1);
    lower
        .match_indices('_')
        .all(|(at, _)| is_between(at))
        .then(|| lower.replace('_', ""))
}

fn split_sign(written: &str) -> (&str, &str) {
    written.split_at(usize::from(written.starts_with(['+', '-'])))
}

/// With `0x`, `0o`, `0b` or a leading zero for another base.
pub(crate) fn parse_integer(written: &str) -> Option<i64> {
    let (sign, unsigned) = split_sign(written);
    let plain = without_underscores(unsigned)?;
    let (radix, digits) = match plain.split_at_checked(2) {
        Some(("0x", rest)) => (16, rest),
        Some(("0o", rest)) => (8, rest),
        Some(("0b", rest)) => (2, rest),
        _ => (if plain.starts_with('0') { 8 } else { 10 }, &*plain),
    };
    if digits.starts_with(['+', '-']) {
        return None;
    }
    i64::from_str_radix(&format!("{sign}{digits}"), radix).ok()
}

/// None also if it is too large.
pub(crate) fn parse_float(written: &str) -> Option<f64> {
    let (sign, unsigned) = split_sign(written);
    let size = match &*without_underscores(unsigned)? {
        "inf" | "infinity" => f64::INFINITY,
        "nan" if sign.is_empty() => f64::NAN,
        plain if plain.starts_with(['+', '-']) => return None,
        plain => plain
            .strip_prefix("0x")
            .map_or(plain.parse().ok(), hexadecimal)
            .filter(|size| size.is_finite())?,
    };
    Some(if sign == "-" { -size } else { size })
}

/// The likes of `1.8p3`.
fn hexadecimal(written: &str) -> Option<f64> {
    let (mantissa, exponent) = written.split_once('p')?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    if mantissa.contains('+') {
        return None;
    }
    let digits = u128::from_str_radix(&[whole, fraction].concat(), 16).ok()?;
    let exponent = exponent
        .parse::<i32>()
        .ok()?
        .saturating_sub(i32::try_from(fraction.len() * 4).ok()?);
    // In two steps, as the power alone may be out of range.
    Some(digits as f64 * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2))
}

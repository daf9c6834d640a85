//! The verbs for numbers.

use super::Verb;
use super::strings::quote_with;
use crate::letters::is_printable;

/// As a template prints it.
pub fn float_text(number: f64) -> String {
    String::from_utf8_lossy(
        &Verb {
            letter: 'v',
            ..Verb::default()
        }
        .float(number)
        .unwrap_or_default(),
    )
    .into()
}

/// The fewest digits that read back the same, with an exponent as Rust writes it or with none.
pub fn shortest(number: f64, has_exponent: bool) -> String {
    let rusts = if has_exponent {
        format!("{number:e}")
    } else {
        number.to_string()
    };
    let Some((_, fraction)) = split_exponent(&rusts).0.split_once('.') else {
        return rusts;
    };
    // Of two that are equally near Go takes the even one, as Rust does only when given a precision.
    let even = if has_exponent {
        format!("{number:.0$e}", fraction.len())
    } else {
        format!("{number:.0$}", fraction.len())
    };
    if even.parse() == Ok(number) { even } else { rusts }
}

impl Verb {
    pub(super) fn integer(self, number: i128, is_unsigned: bool) -> Option<Vec<u8>> {
        let size = number.unsigned_abs();
        let sign = self.sign(number < 0);
        let valid = u32::try_from(number).ok().and_then(char::from_u32);
        let character = valid.unwrap_or(char::REPLACEMENT_CHARACTER).to_string();
        let (prefix, digits) = match self.letter {
            'v' if self.is_source && is_unsigned => ("0x", format!("{size:x}")),
            'v' | 'd' => ("", size.to_string()),
            'x' => (if self.sharp { "0x" } else { "" }, format!("{size:x}")),
            'X' => (if self.sharp { "0X" } else { "" }, format!("{size:X}")),
            'b' => (if self.sharp { "0b" } else { "" }, format!("{size:b}")),
            'o' => ("", format!("{size:o}")),
            'O' => ("0o", format!("{size:o}")),
            'c' => return Some(self.pad(character.as_bytes())),
            'q' => return Some(self.pad(quote_with('\'', character.as_bytes(), self.plus).as_bytes())),
            'U' => {
                let shown = valid
                    .filter(|valid| self.sharp && is_printable(*valid))
                    .map(|valid| format!(" '{valid}'"));
                let code = format!("{:01$X}", number as u64, self.precision.unwrap_or(0).max(4));
                return Some(self.pad_with_spaces(&format!("U+{code}{}", shown.unwrap_or_default())));
            }
            _ => return None,
        };
        let least = match self.precision {
            Some(0) if number == 0 => return Some(self.pad_with_spaces("")),
            Some(precision) => precision,
            None if self.zero && !self.minus => self.width.saturating_sub(sign.len()),
            None => 0,
        };
        let digits = format!("{digits:0>least$}");
        let octal = if self.sharp && matches!(self.letter, 'o' | 'O') && !digits.starts_with('0') {
            "0"
        } else {
            ""
        };
        Some(self.pad_with_spaces(&[sign, prefix, octal, &digits].concat()))
    }

    pub(super) fn float(self, number: f64) -> Option<Vec<u8>> {
        let size = number.abs();
        let places = self.precision.unwrap_or(6);
        let sign = self.sign(number.is_sign_negative());
        let mut digits = match self.letter {
            letter if !"vbeEfFgGxX".contains(letter) => return None,
            _ if number.is_nan() => return Some(self.pad_with_spaces(&[self.sign(false), "NaN"].concat())),
            _ if number.is_infinite() => {
                return Some(self.pad_with_spaces(&[if sign.is_empty() { "+" } else { sign }, "Inf"].concat()));
            }
            'f' | 'F' => format!("{size:.places$}"),
            'e' | 'E' => scientific(&format!("{size:.places$e}")),
            'b' => format!("{}p{:+}", binary(size).0, binary(size).1),
            'x' | 'X' => hexadecimal(size, self.precision),
            _ => general(size, self.precision),
        };
        if self.sharp && self.letter != 'b' {
            digits = with_point(&digits, if "vgGx".contains(self.letter) { places } else { 0 });
        }
        if self.letter.is_uppercase() {
            digits.make_ascii_uppercase();
        }
        let least = if self.zero && !self.minus {
            self.width.saturating_sub(sign.len())
        } else {
            0
        };
        Some(self.pad_with_spaces(&format!("{sign}{digits:0>least$}")))
    }

    fn sign(self, is_negative: bool) -> &'static str {
        match () {
            () if is_negative => "-",
            () if self.plus => "+",
            () if self.space => " ",
            () => "",
        }
    }
}

fn split_exponent(rusts: &str) -> (&str, i32) {
    rusts.split_once('e').map_or((rusts, 0), |(mantissa, exponent)| {
        (mantissa, exponent.parse().unwrap_or(0))
    })
}

/// Go gives an exponent a sign and two digits.
fn scientific(rusts: &str) -> String {
    let (mantissa, exponent) = split_exponent(rusts);
    format!("{mantissa}e{exponent:+03}")
}

/// With an exponent only if it is large or small. Without a precision, it is the shortest that reads back the same.
fn general(size: f64, precision: Option<usize>) -> String {
    let precision = precision.map(|digits| digits.max(1));
    let rounded = precision.map_or_else(|| shortest(size, true), |digits| format!("{size:.0$e}", digits - 1));
    let (mantissa, exponent) = split_exponent(&rounded);
    let trim = |text: &str| {
        if text.contains('.') {
            text.trim_end_matches('0').trim_end_matches('.').to_owned()
        } else {
            text.to_owned()
        }
    };
    match precision {
        _ if !(-4..precision.unwrap_or(6) as i32).contains(&exponent) => format!("{}e{exponent:+03}", trim(mantissa)),
        Some(digits) => trim(&format!("{size:.0$}", (digits as i32 - 1 - exponent) as usize)),
        None => shortest(size, false),
    }
}

/// The flag `#` keeps the point, and fills up with zeros to `least` digits.
fn with_point(printed: &str, least: usize) -> String {
    let mark = if printed.starts_with("0x") { 'p' } else { 'e' };
    let (mantissa, exponent) = printed.split_at(printed.find(mark).unwrap_or(printed.len()));
    let present = if mantissa == "0" {
        1
    } else {
        mantissa.replace('.', "").trim_start_matches('0').len()
    };
    let point = if mantissa.contains('.') { "" } else { "." };
    [mantissa, point, &"0".repeat(least.saturating_sub(present)), exponent].concat()
}

/// A whole number, and the power of two to multiply it by.
fn binary(size: f64) -> (u64, i32) {
    let fraction = size.to_bits() & ((1 << 52) - 1);
    let exponent = (size.to_bits() >> 52) as i32;
    if exponent == 0 {
        (fraction, -1074)
    } else {
        (fraction | 1 << 52, exponent - 1075)
    }
}

fn hexadecimal(size: f64, precision: Option<usize>) -> String {
    let (whole, power) = binary(size);
    let shift = whole.leading_zeros() - 11;
    let places = precision.unwrap_or(13).min(13);
    let mut exponent = if whole == 0 { 0 } else { power + 52 - shift as i32 };
    let mut kept = ((whole << shift) as f64 / 16_f64.powi(13 - places as i32)).round_ties_even() as u64;
    if kept >> (4 * places) > 1 {
        kept /= 2;
        exponent += 1;
    }
    let digits = format!("{kept:x}");
    let fraction = format!("{:0<1$}", digits[1..].trim_end_matches('0'), precision.unwrap_or(0));
    format!(
        "0x{}{}{fraction}p{exponent:+03}",
        &digits[..1],
        if fraction.is_empty() { "" } else { "." }
    )
}

//! The order in which Helm writes a map's keys: signs, then numbers by their size, then letters.

/// A merge sort, since the order has cycles (`a2`, `a12`, `a1b`), at which the library's sort may panic.
pub(super) fn sorted<T>(mut entries: Vec<(&str, T)>) -> Vec<(&str, T)> {
    if entries.len() < 2 {
        return entries;
    }
    let mut later = sorted(entries.split_off(entries.len() / 2)).into_iter().peekable();
    let mut merged = Vec::new();
    for entry in sorted(entries) {
        merged.extend(std::iter::from_fn(|| later.next_if(|other| precedes(other.0, entry.0))));
        merged.push(entry);
    }
    merged.extend(later);
    merged
}

fn precedes(left: &str, right: &str) -> bool {
    let Some(((at, one), other)) = left
        .char_indices()
        .zip(right.chars())
        .find(|((_, one), other)| one != other)
    else {
        return left.len() < right.len();
    };
    if one.is_alphabetic() || other.is_alphabetic() {
        return (one.is_alphabetic(), one) < (other.is_alphabetic(), other);
    }
    // Zeros count once another digit has come before them.
    let is_within_number = left[..at]
        .bytes()
        .rev()
        .take_while(u8::is_ascii_digit)
        .any(|digit| digit != b'0');
    let start = i64::from(is_within_number && (one == '0' || other == '0'));
    let number = |key: &str| {
        let digits = key[at..]
            .bytes()
            .take_while(u8::is_ascii_digit)
            .map(|digit| i64::from(digit - b'0'));
        digits.fold((start, 0), |(size, length), digit| {
            (size.wrapping_mul(10).wrapping_add(digit), length + 1)
        })
    };
    (number(left), one) < (number(right), other)
}

//! The forms of names, labels and paths.

/// Names end up in paths, URLs and DNS, so their alphabet is small.
pub(crate) fn is_name(name: &str, longest: usize, punctuation: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= longest
        && name.starts_with(plain)
        && name.ends_with(plain)
        && name.chars().all(|c| plain(c) || punctuation.contains(c))
}

pub(crate) fn climbs(path: &str) -> bool {
    path.contains('\0') || path.split('/').any(|part| part == "..")
}

fn is_word(text: &str, longest: usize) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    text.len() <= longest
        && text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || matches!(c, '-' | '_' | '.'))
}

pub(crate) fn is_label_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => is_word(prefix, 253) && is_word(name, 63),
        None => is_word(key, 63),
    }
}

pub(crate) fn is_label_value(value: &str) -> bool {
    value.is_empty() || is_word(value, 63)
}

/// Verifiers compare it byte for byte, and append a path to it.
pub(crate) fn is_issuer_address(url: &str) -> bool {
    let Some(rest) = url.strip_prefix("https://") else {
        return false;
    };
    let mut parts = rest.split('/');
    let authority = parts.next().unwrap_or_default();
    let host = match authority.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() && !port.starts_with(['+', '0']) => host,
        _ => authority,
    };
    let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    let is_host = bracketed.map_or(is_word(host, 253), |address| {
        address.parse::<std::net::Ipv6Addr>().is_ok()
    });
    url.len() <= 255 && is_host && parts.all(|part| is_word(part, 255))
}

#[cfg(test)]
mod issuer_tests {
    #[test]
    fn an_issuer_address_has_one_spelling() {
        for url in [
            "https://id.example",
            "https://10.0.0.1:7443",
            "https://[::1]:8443/a/B_1",
            "https://[::1]",
        ] {
            assert!(super::is_issuer_address(url), "{url}");
        }
        for rest in [
            "", "a/", "a//b", "a/..", "a?b", "a#b", "me@a", "a:", "a:0", "a:65536", "a b", "::1", "\u{e4}",
        ] {
            assert!(!super::is_issuer_address(&format!("https://{rest}")), "{rest}");
        }
        assert!(!super::is_issuer_address("http://id.example") && !super::is_issuer_address("id.example"));
    }
}

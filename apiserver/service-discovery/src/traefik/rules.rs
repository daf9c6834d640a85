//! Reads a router's rule far enough to say which hosts and paths it can take, and writes rules that leave some out.

use std::collections::BTreeSet;

use regex_lite::Regex;

use crate::names::name::{Name, pattern_matches};

const DEEPEST: usize = 32;
pub(crate) const ANY_PATH: &str = "/";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Site {
    Host(String),
    Pattern(String),
    Any,
}

/// Whatever a rule matches is for one of these sites, and its path starts with one of these.
#[derive(Debug, PartialEq)]
pub(crate) struct Reach {
    pub(crate) sites: BTreeSet<Site>,
    pub(crate) paths: BTreeSet<String>,
}

impl Reach {
    pub(crate) fn everything() -> Self {
        Self {
            sites: [Site::Any].into(),
            paths: [ANY_PATH.into()].into(),
        }
    }

    /// None unless the whole rule is understood, which also means that brackets around it hold it.
    pub(crate) fn of(rule: &str) -> Option<Self> {
        let mut reader = Reader(rule);
        let reach = reader.alternatives(0)?;
        reader.0.trim().is_empty().then_some(reach)
    }

    fn matcher(name: &str, arguments: Vec<&str>) -> Self {
        let mut reach = Self::everything();
        let arguments = arguments.into_iter();
        match name.to_ascii_lowercase().as_str() {
            "host" | "hostheader" | "hostsni" => reach.sites = arguments.map(host).collect(),
            "hostregexp" | "hostsniregexp" => reach.sites = arguments.map(|text| pattern(text.into())).collect(),
            // The older syntax has `{name:pattern}` in paths.
            "path" | "pathprefix" => {
                let fixed = arguments.map(|path| path.split(['{', '$']).next().filter(|path| path.starts_with('/')));
                reach.paths = fixed.map(|path| path.unwrap_or(ANY_PATH).into()).collect();
            }
            _ => {}
        }
        reach
    }

    /// Either side bounds the two together, so the narrower is taken.
    fn and(self, other: Self) -> Self {
        let sites = if other.sites.last() < self.sites.last() && !self.names_only_hosts() {
            other.sites
        } else {
            self.sites
        };
        Self {
            sites,
            paths: if self.paths.contains(ANY_PATH) {
                other.paths
            } else {
                self.paths
            },
        }
    }

    fn names_only_hosts(&self) -> bool {
        matches!(self.sites.last(), Some(Site::Host(_)))
    }
}

/// A wildcard makes it a pattern, and so does a variable that only the node can fill in.
fn host(text: &str) -> Site {
    let text = with_variables_as(text, "*").to_ascii_lowercase();
    let text = text.trim_end_matches('.');
    if !text.contains('*') {
        return Site::Host(text.into());
    }
    let literals = Vec::from_iter(text.replace("**", "*").split('*').map(regex_lite::escape));
    pattern(format!("^{}$", literals.join(".+")))
}

/// One that takes names which nobody has is a catch-all.
fn pattern(text: String) -> Site {
    if pattern_matches(&text, "nobody.invalid") {
        Site::Any
    } else {
        Site::Pattern(text)
    }
}

pub(crate) fn with_variables_as(text: &str, stand_in: &str) -> String {
    let mut pieces = text.split("${");
    let first = pieces.next().unwrap_or_default();
    pieces.fold(first.into(), |text, piece| {
        text + stand_in + piece.split_once('}').map_or(piece, |(_, rest)| rest)
    })
}

/// The rest of a rule, which is an expression of Go.
struct Reader<'a>(&'a str);

impl<'a> Reader<'a> {
    fn takes(&mut self, token: &str) -> bool {
        self.0
            .trim_start()
            .strip_prefix(token)
            .map(|rest| self.0 = rest)
            .is_some()
    }

    fn alternatives(&mut self, depth: usize) -> Option<Reach> {
        let mut reach = self.conditions(depth)?;
        while self.takes("||") {
            let Reach { sites, paths } = self.conditions(depth)?;
            reach.sites.extend(sites);
            reach.paths.extend(paths);
        }
        Some(reach)
    }

    fn conditions(&mut self, depth: usize) -> Option<Reach> {
        let mut reach = self.term(depth)?;
        while self.takes("&&") {
            reach = reach.and(self.term(depth)?);
        }
        Some(reach)
    }

    fn term(&mut self, depth: usize) -> Option<Reach> {
        if depth > DEEPEST {
            return None;
        } else if self.takes("!") {
            return self.term(depth + 1).map(|_| Reach::everything());
        } else if self.takes("(") {
            let reach = self.alternatives(depth + 1)?;
            return self.takes(")").then_some(reach);
        }
        let (name, rest) = self.0.trim_start().split_once('(')?;
        let name = name.trim_end();
        let mut arguments = Vec::new();
        self.0 = rest;
        while arguments.is_empty() || (self.takes(",") && !self.0.trim_start().starts_with(')')) {
            arguments.push(self.text()?);
        }
        let is_call = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphabetic()) && self.takes(")");
        is_call.then(|| Reach::matcher(name, arguments.iter().map(String::as_str).collect()))
    }

    /// Of Go's escapes, only those that JSON has too are read.
    fn text(&mut self) -> Option<String> {
        if self.takes("`") {
            let (text, rest): (&'a str, _) = self.0.split_once('`')?;
            self.0 = rest;
            return Some(text.into());
        }
        let mut texts = serde_json::Deserializer::from_str(self.0).into_iter::<String>();
        let text = texts.next()?.ok()?;
        self.0 = self.0.get(texts.byte_offset()..)?;
        Some(text)
    }
}

/// The rule, without what belongs to others. A negated `Host` would have Traefik ask for that host's certificate.
pub(crate) fn except<'a>(
    rule: &str,
    is_http: bool,
    is_older_syntax: bool,
    held: impl Iterator<Item = &'a Name>,
) -> String {
    let is_plain = |text: &str, more: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c));
    let mut hosts = Vec::new();
    let mut patterns = Vec::new();
    let mut rule = format!("({rule})");
    // Another's text must not be able to spoil this rule, so what is out of the ordinary is passed over.
    for name in held {
        match name {
            Name::Host(host) if is_plain(host, "-_.") => hosts.push(host.replace('.', "\\.")),
            Name::Pattern(pattern) if is_portable(pattern) && !is_older_syntax => patterns.push(pattern.clone()),
            Name::Path(path) if is_plain(path, "-_.~/") => rule += &format!(" && !PathPrefix(`{path}`)"),
            _ => {}
        }
    }
    if !hosts.is_empty() {
        let any = format!("(?i:{})\\.?", hosts.join("|"));
        patterns.push(if is_older_syntax {
            format!("{{host:{any}}}")
        } else {
            format!("^{any}$")
        });
    }
    let matcher = if is_http { "HostRegexp" } else { "HostSNIRegexp" };
    patterns
        .iter()
        .fold(rule, |rule, pattern| format!("{rule} && !{matcher}(`{pattern}`)"))
}

/// Whether Go is sure to accept the regular expression.
fn is_portable(pattern: &str) -> bool {
    let rest = pattern
        .trim_start_matches("(?i)")
        .replace("\\.", "x")
        .replace("\\-", "x");
    let is_repeat = |byte: &u8| b"*+?(".contains(byte);
    rest.chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_.^$*+?()[]|".contains(c))
        && !rest
            .as_bytes()
            .windows(2)
            .any(|pair| is_repeat(&pair[0]) && b"*+?".contains(&pair[1]))
        && Regex::new(pattern).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_reaches_no_further_than_it_is_said_to() {
        for (rule, expected) in [
            ("Host(`Shop.Example.`)", "shop.example; /"),
            (r#"host( "sh\u006fp" ) && PathPrefix(`/api`)"#, "shop; /api"),
            ("Host(`a`, `b`,) || HostSNI(`c`)", "a b c; /"),
            (
                "Method(`GET`) && (Host(`a`) || Host(`b`)) && Path(`/x/{id}`)",
                "a b; /x/",
            ),
            ("Host(`a`) || Path(`/x`) && Header(`Host(`, `b`)", "a *; / /x"),
            ("HostRegexp(`^a`) && Host(`a`)", "a; /"),
            ("!Host(`a`)", "*; /"),
            ("HostRegexp(`.+`) || HostSNI(`*`)", "*; /"),
            ("Host(`*.a`) || Host(`${node.name}.b`)", r"~^.+\.a$ ~^.+\.b$; /"),
            ("Host(`a`)) || (Host(`b`)", ""),
            ("Host(`a`) // || Host(`b`)", ""),
            (r#"Host("\x61")"#, ""),
            ("Host()", ""),
            (&"(".repeat(100_000), ""),
        ] {
            let site = |site| match site {
                Site::Host(host) => host,
                Site::Pattern(pattern) => format!("~{pattern}"),
                Site::Any => "*".into(),
            };
            let said = Reach::of(rule).map(|Reach { sites, paths }| {
                format!(
                    "{}; {}",
                    Vec::from_iter(sites.into_iter().map(site)).join(" "),
                    Vec::from_iter(paths).join(" ")
                )
            });
            assert_eq!(said.unwrap_or_default(), expected, "{rule:.80}");
        }
    }

    #[test]
    fn what_another_namespace_wrote_cannot_spoil_a_rule() {
        let held = [
            Name::Host("a.b".into()),
            Name::Host("`) || (".into()),
            Name::Pattern(r"^.+\.c$".into()),
            Name::Pattern("d**".into()),
            Name::Path("/e".into()),
            Name::Path("/`".into()),
        ];
        let expected = r"(R) && !PathPrefix(`/e`) && !HostRegexp(`^.+\.c$`) && !HostRegexp(`^(?i:a\.b)\.?$`)";
        assert_eq!(except("R", true, false, held.iter()), expected);
    }
}

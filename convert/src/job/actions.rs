//! The actions of a template: Consul's keys become ConfigMaps, and Vault's secrets and Nomad's variables Secrets.
//! Words are replaced where they stand, so the text keeps its layout.

use std::collections::{BTreeMap, BTreeSet};

use orch_template::Templates;

use super::names;
use super::scope::Scope;

const KEYWORDS: &str = "if else end range with define template block break continue nil true false";

/// Functions that differ only in name.
const RENAMED: &str = "split:splitList contains:has multiply:mul minimum:min maximum:max parseInt:atoi parseUint:atoi \
    parseFloat:float64 toTitle:title toJSONPretty:toPrettyJson mustEnv:env loop:until";

pub(super) struct Rewriter<'a> {
    scope: &'a Scope<'a>,
    env: &'a mut BTreeMap<String, String>,
    line: usize,
    pub reads_secrets: bool,
    reads_variables: bool,
    /// The Secret that was named last, whose keys the fields that follow are taken for.
    secret: String,
    /// By kind and name: its line, where it came from, and its keys.
    objects: BTreeMap<(&'static str, String), (usize, String, BTreeSet<String>)>,
}

impl<'a> Rewriter<'a> {
    pub(super) fn new(scope: &'a Scope<'a>, env: &'a mut BTreeMap<String, String>, line: usize) -> Self {
        let (secret, objects) = Default::default();
        Self { scope, env, line, reads_secrets: false, reads_variables: false, secret, objects }
    }

    pub(super) fn rewrite(&mut self, text: &str, [left, right]: &[String; 2]) -> String {
        let (mut result, mut rest) = (String::new(), text);
        // A heredoc's text starts on the line after its `<<`.
        self.line += usize::from(text.ends_with('\n'));
        while let Some((before, after)) = rest.split_once(left.as_str()) {
            self.line += before.matches('\n').count();
            let (words, after) = words(after, right);
            result.extend([before, left, &self.action(&words)]);
            self.line += words.iter().map(|word| word.matches('\n').count()).sum::<usize>();
            rest = after;
        }
        for ((kind, name), (line, origin, keys)) in std::mem::take(&mut self.objects) {
            let keys = if keys.is_empty() { "its keys".into() } else { Vec::from_iter(keys).join(", ") };
            self.scope.report.needs(line, format!("the {kind} {name}, with {keys} from {origin}"));
        }
        result + rest
    }

    fn action(&mut self, words: &[&str]) -> String {
        let (mut result, mut index) = (String::new(), 0);
        while let Some(word) = words.get(index) {
            index += 1;
            if word.starts_with(['.', '$']) {
                result += &self.fields(word);
            } else if word.starts_with(char::is_alphabetic) && !KEYWORDS.split(' ').any(|keyword| keyword == *word) {
                // Its arguments, as far as they are plain text.
                let pairs = words[index..].chunks_exact(2).take_while(|pair| pair[0].trim().is_empty());
                let texts: Vec<_> = pairs.map_while(|pair| unquoted(pair[1])).collect();
                let (call, used) = self.call(word, &texts);
                result += &call;
                index += 2 * used;
            } else {
                result += word;
            }
        }
        result
    }

    /// Gives the new call, and how many of the texts it includes.
    fn call(&mut self, function: &str, texts: &[String]) -> (String, usize) {
        let (report, line) = (self.scope.report, self.line);
        let call = match (function, texts) {
            ("key" | "keyOrDefault" | "keyExists", [path, ..]) => {
                let (folder, key) =
                    path.trim_matches('/').rsplit_once('/').unwrap_or(("consul", path.trim_matches('/')));
                let key = key.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "_");
                let name = self.object("ConfigMap", folder, "Consul's");
                self.key("ConfigMap", &name, &key);
                match function {
                    "key" => format!("configMap {name:?} {key:?}"),
                    "keyOrDefault" => format!("configMapOrDefault {name:?} {key:?}"),
                    _ => format!("(ne (configMapOrDefault {name:?} {key:?} \"\") \"\")"),
                }
            }
            ("secret" | "nomadVar", [path, ..]) => {
                let is_vault = function == "secret";
                if is_vault && (texts.len() > 1 || ["/creds/", "/issue/", "/sts/"].iter().any(|it| path.contains(it))) {
                    report.differs(
                        line,
                        format!("Vault issues {path} on lease, and orch renews nothing; store a lasting one"),
                    );
                }
                self.secret = self.object("Secret", path, if is_vault { "Vault's" } else { "Nomad's variable" });
                (self.reads_secrets, self.reads_variables) = (self.reads_secrets || is_vault, !is_vault);
                return (format!("secret {:?}", self.secret), texts.len());
            }
            ("service" | "nomadService", [query, filters @ ..]) => {
                let plain = query.split(['@', '|', '~', '?']).next().unwrap_or_default();
                if !filters.is_empty() || plain != query {
                    report.differs(line, format!("of {query:?} only the healthy instances in this cluster are listed"));
                }
                let (tag, name) = plain.rsplit_once('.').map_or((None, plain), |(tag, name)| (Some(tag), name));
                let tag = tag.map(|tag| format!(" {tag:?}")).unwrap_or_default();
                return (format!("service {:?}{tag}", names::plain(name, "-")), texts.len());
            }
            ("env" | "mustEnv", [name, ..]) => format!("env {:?}", self.variable(name)),
            ("envOrDefault", [name, default, ..]) => {
                return (format!("(or (env {:?}) {default:?})", self.variable(name)), 2);
            }
            ("key" | "keyOrDefault" | "secret" | "nomadVar" | "nomadService", _) => {
                return (self.refuse(function, "needs its name in quotes, and nothing before it"), 0);
            }
            _ => {
                let renamed = RENAMED.split(' ').find_map(|pair| pair.strip_prefix(function)?.strip_prefix(':'));
                let name = renamed.or(function.strip_prefix("sprig_")).unwrap_or(function);
                let is_known = Templates::for_task("", &format!("{{{{ {name} }}}}"), &[]).is_ok();
                return (if is_known { name.into() } else { self.refuse(function, "is not a function of orch") }, 0);
            }
        };
        (call, 1)
    }

    fn refuse(&self, function: &str, why: &str) -> String {
        self.scope
            .report
            .differs(self.line, format!("{function} {why}; the task fails until you rewrite this template"));
        format!("fail \"rewrite {function}\"")
    }

    /// Templates read the node's attributes through the task's environment.
    fn variable(&mut self, name: &str) -> String {
        let is_given = self.env.contains_key(name) || !(name.contains('.') || name.starts_with("NOMAD_META_"));
        let clean = name.replace(['.', '-'], "_");
        match (!is_given).then(|| self.scope.value_of(name, self.line)).flatten() {
            Some(value) if self.scope.report.affords(self.line, value.len()) => {
                self.env.insert(clean.clone(), value);
                clean
            }
            _ if name.starts_with("NOMAD_") => clean,
            _ => name.into(),
        }
    }

    fn object(&mut self, kind: &'static str, path: &str, owner: &str) -> String {
        let name = names::plain(&path.replacen("/data/", "/", usize::from(owner == "Vault's")), "-");
        let origin = format!("{owner} {path}");
        let known = self.objects.entry((kind, name.clone())).or_insert((self.line, origin.clone(), BTreeSet::new()));
        if known.1 != origin {
            self.scope.report.differs(self.line, format!("{origin} and another path both become {name}; rename one"));
        }
        name
    }

    fn key(&mut self, kind: &'static str, name: &str, key: &str) {
        if let Some((_, _, keys)) = self.objects.get_mut(&(kind, name.into())) {
            keys.insert(key.into());
        }
    }

    /// A Secret is a plain map, without Vault's `.Data.data` around it or Nomad's `.Value` within.
    fn fields(&mut self, word: &str) -> String {
        let mut parts: Vec<_> = word.split('.').collect();
        let of_service = ["Address", "Port", "Name", "Node", "Tags", "Meta", "NodeAddress", "ServiceMeta"];
        if self.reads_secrets && parts.get(1) == Some(&"Data") {
            parts.drain(1..if parts.get(2) == Some(&"data") { 3 } else { 2 });
        } else if self.reads_variables && parts.get(1).is_some_and(|field| !of_service.contains(field)) {
            parts.pop_if(|last| *last == "Value");
        } else {
            if let Some(field) =
                parts.get(1).filter(|it| ["ID", "Datacenter", "Status", "NodeMeta", "NodeID"].contains(it))
            {
                self.scope
                    .report
                    .differs(self.line, format!("an instance of a service has no .{field}; use .Node or .Meta"));
            }
            return word.replace(".NodeAddress", ".Address").replace(".ServiceMeta", ".Meta");
        }
        match parts[1..] {
            [field @ ("Tuples" | "Keys" | "Values" | "Metadata" | "Parent"), ..] => {
                self.scope
                    .report
                    .differs(self.line, format!("a Secret has no .{field}; use `range $key, $value := .`"));
            }
            [key, ..] if !key.is_empty() => self.key("Secret", &self.secret.clone(), key),
            _ => {}
        }
        if parts == [""] { ".".into() } else { parts.join(".") }
    }
}

fn unquoted(word: &str) -> Option<String> {
    let raw = word.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
    raw.map(String::from).or_else(|| serde_json::from_str(word).ok())
}

/// Splits an action, with its closing delimiter, into words, strings, spaces and signs. Also gives what follows it.
fn words<'t>(mut rest: &'t str, right: &str) -> (Vec<&'t str>, &'t str) {
    let is_word = |c: char| c.is_alphanumeric() || matches!(c, '_' | '.' | '$');
    let mut words = Vec::new();
    while let Some(first) = rest.chars().next() {
        let (is_end, mut is_escaped) = (rest.starts_with(right), true);
        let length = match first {
            _ if is_end => Some(right.len()),
            '"' | '`' | '\'' => rest
                .find(|c| {
                    let was_escaped = std::mem::replace(&mut is_escaped, false);
                    is_escaped = !was_escaped && c == '\\' && first != '`';
                    !was_escaped && c == first
                })
                .map(|end| end + 1),
            '/' if rest.starts_with("/*") => rest.find("*/").map(|end| end + 2),
            _ if is_word(first) => rest.find(|c| !is_word(c)),
            _ if first.is_whitespace() => rest.find(|c: char| !c.is_whitespace()),
            _ => Some(first.len_utf8()),
        };
        let (word, after) = rest.split_at(length.unwrap_or(rest.len()));
        words.push(word);
        rest = after;
        if is_end {
            break;
        }
    }
    (words, rest)
}

//! Nomad's template functions, as orch's.

use std::collections::BTreeSet;

use orch_go_template::Templates;

use super::Rewriter;
use super::shapes::{Shape, Term};
use crate::job::names;

/// Functions that differ only in name.
const RENAMED: &str = "split:splitList trim:trimAll multiply:mul minimum:min maximum:max parseInt:atoi parseUint:atoi \
    parseFloat:float64 toTitle:title toJSONPretty:toPrettyJson";

/// Functions whose arguments change too.
const REWRITTEN: &str = "key keyOrDefault keyExists secret nomadVar service nomadService env mustEnv envOrDefault \
    index loop in contains";

const LISTS: [&str; 8] = [
    "splitList",
    "list",
    "keys",
    "values",
    "sortAlpha",
    "compact",
    "concat",
    "append",
];
const ARITHMETIC: [&str; 7] = ["add", "subtract", "multiply", "divide", "modulo", "minimum", "maximum"];

fn is_function(term: &Term) -> bool {
    term.text.starts_with(char::is_alphabetic) && !["nil", "true", "false"].contains(&term.text.as_str())
}

fn joined(function: &str, arguments: &[Term]) -> String {
    arguments
        .iter()
        .fold(function.into(), |text, argument| text + " " + &argument.text)
}

impl Rewriter<'_> {
    pub(super) fn command(&mut self, mut terms: Vec<Term>, piped: Option<Term>) -> Term {
        if terms.is_empty() {
            return Term::plain(piped.map(|piped| piped.text + " |").unwrap_or_default());
        }
        for term in terms.iter_mut().skip(1).filter(|term| is_function(term)) {
            let call = self.command(vec![std::mem::take(term)], None);
            *term = Term::plain(format!("({})", call.text));
        }
        let first = terms.remove(0);
        if REWRITTEN.split(' ').any(|name| name == first.text) {
            terms.extend(piped.map(|piped| Term {
                text: format!("({})", piped.text),
                ..piped
            }));
            return self.rewritten(&first.text, &terms);
        }
        let Term { text, shape } = if is_function(&first) {
            self.renamed(&first.text, &terms.iter().chain(&piped).collect::<Vec<_>>())
        } else {
            first
        };
        Term {
            text: piped.map(|piped| piped.text + " | ").unwrap_or_default() + &joined(&text, &terms),
            shape,
        }
    }

    /// Gives the function's name, and the shape of its result.
    fn renamed(&mut self, function: &str, arguments: &[&Term]) -> Term {
        let renamed = RENAMED
            .split(' ')
            .find_map(|pair| pair.strip_prefix(function)?.strip_prefix(':'));
        let name = renamed.or(function.strip_prefix("sprig_")).unwrap_or(function);
        if name != "template" && Templates::for_task("", &format!("{{{{ {name} }}}}"), &[]).is_err() {
            return self.refuse(function, "is not a function of orch");
        }
        let mut shapes = arguments.iter().map(|argument| argument.shape.clone());
        if ARITHMETIC.contains(&function) && shapes.clone().any(|shape| shape == Shape::Fraction) {
            self.differs(format!("{function} drops fractions in orch; count in a smaller unit"));
        } else if function == "split" {
            self.scope.report.note(
                self.line,
                "split becomes splitList, which keeps outer spaces, and an empty text",
            );
        } else if function == "indent" {
            self.scope
                .report
                .note(self.line, "indent also puts spaces on empty lines");
        }
        let shape = match name {
            "print" | "printf" => printed(name, arguments).map(Shape::text),
            "float64" | "parseJSON" | "fromJson" => Some(Shape::Fraction),
            "len" | "not" | "empty" | "eq" | "ne" => Some(Shape::Plain),
            "and" | "or" | "default" | "coalesce" | "slice" | "rest" | "reverse" => {
                shapes.find(|shape| !matches!(shape, Shape::Plain | Shape::Text(_)))
            }
            "first" | "last" => shapes.next().map(|shape| self.member(shape)),
            _ => None,
        };
        if shape.is_none() {
            for argument in arguments {
                self.hand_over(&argument.shape, name);
            }
        }
        let otherwise = if LISTS.contains(&name) {
            Shape::List
        } else {
            Shape::Plain
        };
        Term {
            text: name.into(),
            shape: shape.unwrap_or(otherwise),
        }
    }

    fn rewritten(&mut self, function: &str, arguments: &[Term]) -> Term {
        let name = arguments.first().and_then(Term::known);
        let rest = arguments.get(1..).unwrap_or_default();
        // The arguments stay, for whoever rewrites it.
        let refuse = |this: &Self, why| Term::plain(joined(&this.refuse(function, why).text, arguments));
        match (function, name, arguments) {
            ("index", _, [whole, keys @ ..]) => self.index(whole.clone(), keys),
            ("in", _, [whole, part]) | ("contains", _, [part, whole]) => {
                let name = if matches!(whole.shape, Shape::List | Shape::Fraction) {
                    "has"
                } else {
                    "contains"
                };
                Term::plain(format!("{name} {} {}", part.text, whole.text))
            }
            ("loop", _, [end]) => Term::plain(format!("until (max 0 {})", end.text)),
            ("loop", _, [start, end]) if start.text.parse::<u32>().is_ok() => {
                Term::plain(format!("slice (until (max {0} {1})) {0}", start.text, end.text))
            }
            ("index" | "in" | "contains" | "loop", ..) => refuse(self, "does not take these arguments in orch"),
            ("service" | "nomadService", ..) => self.service(function, arguments),
            ("env" | "mustEnv" | "envOrDefault", _, [written, ..]) => {
                let Term { text, shape } = name.map(|name| self.variable(name)).unwrap_or_else(|| {
                    self.differs("env with a computed name finds no attribute of the node; put the name in quotes");
                    Term::plain(format!("env {}", written.text))
                });
                match function {
                    _ if function == "env" || shape != Shape::Plain => Term { text, shape },
                    "mustEnv" => Term::plain(format!("required \"a variable is not set\" ({text})")),
                    _ => {
                        self.scope
                            .report
                            .note(self.line, "envOrDefault also gives the default for an empty value");
                        Term::plain(joined(&format!("or ({text})"), rest))
                    }
                }
            }
            ("key" | "keyOrDefault" | "keyExists", Some(path), _) => {
                let path = path.trim_matches('/');
                let (folder, key) = path.rsplit_once('/').unwrap_or(("consul", path));
                let name = self.object("ConfigMap", folder, "Consul's");
                let place = format!("{name:?} {:?}", self.key("ConfigMap", &name, key));
                Term::plain(match function {
                    "key" => format!("configMap {place}"),
                    // An empty key gives the default too.
                    "keyOrDefault" => joined(&format!("or (configMapOrDefault {place} \"\")"), rest),
                    _ => format!("ne (configMapOrDefault {place} \"<absent>\") \"<absent>\""),
                })
            }
            ("nomadVar", Some(path), _) => {
                let name = self.object("Secret", path, "Nomad's variable");
                Term {
                    text: format!("secret {name:?}"),
                    shape: Shape::Variable(name),
                }
            }
            ("secret", Some(path), _) => {
                if !rest.is_empty() || ["/creds/", "/issue/", "/sts/"].iter().any(|part| path.contains(part)) {
                    self.differs(format!(
                        "Vault issues {path} on lease, and orch renews nothing; store a lasting one"
                    ));
                }
                let name = self.object("Secret", path, "Vault's");
                self.reads_secrets = true;
                Term {
                    text: format!("secret {name:?}"),
                    shape: Shape::Answer {
                        secret: name,
                        has_versions: path.contains("/data/"),
                    },
                }
            }
            _ => refuse(self, "needs a name that is known before the task runs"),
        }
    }

    fn index(&mut self, mut term: Term, mut keys: &[Term]) -> Term {
        while let (Shape::Data { .. } | Shape::Entries(_) | Shape::Variable(_), Some(key)) = (
            &term.shape,
            keys.first().and_then(Term::known).filter(|key| !key.is_empty()),
        ) {
            term = self.lookup(term, key);
            keys = &keys[1..];
        }
        let shape = keys.iter().fold(term.shape, |shape, _| self.member(shape));
        let bare = term
            .text
            .strip_prefix("(index ")
            .and_then(|rest| rest.strip_suffix(')'));
        let text = match bare {
            None if keys.is_empty() => term.text,
            _ => joined(&format!("index {}", bare.unwrap_or(&term.text)), keys),
        };
        Term { text, shape }
    }

    fn service(&mut self, function: &str, arguments: &[Term]) -> Term {
        // Nomad's own may have a count and a key before the name, and Consul's a filter after it.
        let query = if function == "service" {
            arguments.first()
        } else {
            arguments.last()
        };
        let Some(query) = query.and_then(Term::known) else {
            self.differs("a computed name must be orch's for the service, in lower case and with no tag; check it");
            let text = format!("service {}", query.map_or("\"\"", |query| &query.text));
            return Term {
                text,
                shape: Shape::Instances,
            };
        };
        let query = query.strip_suffix("|passing").unwrap_or(query);
        let plain = query.split(['@', '|', '~', '?']).next().unwrap_or_default();
        if arguments.len() > 1 || plain != query {
            self.differs(format!(
                "of {query:?} all the healthy instances in this cluster are listed, and no others"
            ));
        } else if function == "nomadService" {
            self.scope.report.note(
                self.line,
                format!("an instance of {query:?} is listed only while it is healthy"),
            );
        }
        let (tag, name) = plain
            .rsplit_once('.')
            .map_or((None, plain), |(tag, name)| (Some(tag), name));
        let tag = tag.map(|tag| format!(" {tag:?}")).unwrap_or_default();
        Term {
            text: format!("service {:?}{tag}", names::plain(name, "-")),
            shape: Shape::Instances,
        }
    }

    fn refuse(&self, function: &str, why: &str) -> Term {
        self.differs(format!(
            "{function} {why}; the task fails until you rewrite this template"
        ));
        Term::plain(format!("fail \"rewrite {function}\""))
    }

    /// Templates read the node's attributes through the task's environment.
    fn variable(&mut self, name: &str) -> Term {
        let is_given = self.env.contains_key(name);
        let is_nomads = name.starts_with("NOMAD_");
        let is_dotted = !is_given && name.contains('.');
        let clean = if is_dotted || is_nomads && !is_given {
            name.replace(['.', '-'], "_")
        } else {
            name.into()
        };
        // The agent sets the rest of Nomad's.
        let is_own = ["NOMAD_JOB_ID", "NOMAD_GROUP_NAME", "NOMAD_TASK_NAME"].contains(&name);
        let is_added = is_dotted || is_nomads && !is_given && !is_own && self.scope.known.contains_key(name);
        let is_asked = is_given || is_dotted || is_nomads && name != "NOMAD_DC";
        let value = is_asked.then(|| self.scope.value_of(name, self.line));
        match &value {
            Some(Some(value)) if !self.scope.report.affords(self.line, value.len()) => {}
            Some(Some(value)) if is_added => drop(self.env.insert(clean.clone(), value.clone())),
            Some(None) if is_nomads && !is_given && !name.starts_with("NOMAD_META_") => {
                self.differs(format!("orch does not set {name}; set it in `env`"));
            }
            _ => {}
        }
        let known = value.flatten().filter(|value| !value.contains("${"));
        Term {
            text: format!("env {clean:?}"),
            shape: known.map(Shape::text).unwrap_or_default(),
        }
    }

    fn object(&mut self, kind: &'static str, path: &str, owner: &str) -> String {
        let name = names::plain(&path.replacen("/data/", "/", usize::from(owner == "Vault's")), "-");
        let origin = format!("{owner} {path}");
        let known = self
            .objects
            .entry((kind, name.clone()))
            .or_insert((self.line, origin.clone(), BTreeSet::new()));
        if known.1 != origin {
            self.differs(format!("{origin} and another path both become {name}; rename one"));
        }
        name
    }
}

/// What `print` or `printf` gives, if that is known already.
fn printed(function: &str, arguments: &[&Term]) -> Option<String> {
    let mut texts = arguments.iter().map(|argument| argument.known());
    if function == "print" {
        return if arguments.len() <= 100 { texts.collect() } else { None };
    }
    let mut pieces = texts.next()??.split('%');
    let start = pieces.next()?.to_owned();
    pieces.try_fold(start, |text, piece| {
        Some(text + texts.next()?? + piece.strip_prefix(['s', 'v'])?)
    })
}

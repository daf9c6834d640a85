//! What Nomad's functions give, and how its fields are read from what orch's give.

use super::Rewriter;

/// Of a text that may be a name or a path.
const LONGEST_NAME: usize = 512;

/// What a value is on Nomad. A string in one of these is the name of the Secret, which in orch is a plain map.
#[derive(Clone, Default, PartialEq)]
pub(super) enum Shape {
    #[default]
    Plain,
    /// Known before the task runs.
    Text(String),
    /// A number with a point, or JSON, whose numbers all have one.
    Fraction,
    List,
    /// Vault's answer.
    Answer {
        secret: String,
        has_versions: bool,
    },
    Data {
        secret: String,
        has_versions: bool,
    },
    /// The keys and values within that data.
    Entries(String),
    Entry,
    Variable(String),
    Tuples(String),
    /// One of a variable's items or tuples, with an expression for its key.
    Item(String),
    Instances,
    Instance,
}

impl Shape {
    pub(super) fn text(text: String) -> Self {
        if text.len() > LONGEST_NAME {
            Self::Plain
        } else {
            Self::Text(text)
        }
    }
}

/// An expression as orch writes it.
#[derive(Clone, Default)]
pub(super) struct Term {
    pub text: String,
    pub shape: Shape,
}

impl Term {
    pub(super) fn plain(text: String) -> Self {
        Self {
            text,
            shape: Shape::Plain,
        }
    }

    pub(super) fn known(&self) -> Option<&str> {
        if let Shape::Text(text) = &self.shape {
            Some(text)
        } else {
            None
        }
    }

    fn select(mut self, key: &str, shape: Shape) -> Self {
        if key.starts_with(char::is_numeric) || !key.chars().all(|c| c.is_alphanumeric() || c == '_') {
            self.text = format!("(index {} {key:?})", self.text);
        } else {
            self.text.extend([if self.text == "." { "" } else { "." }, key]);
        }
        Self { shape, ..self }
    }
}

impl Rewriter<'_> {
    pub(super) fn field(&mut self, term: Term, field: &str) -> Term {
        let lack = match (term.shape.clone(), field) {
            (Shape::Answer { secret, has_versions }, "Data") => {
                return Term {
                    shape: Shape::Data { secret, has_versions },
                    ..term
                };
            }
            (Shape::Variable(secret), "Tuples") => {
                return Term {
                    shape: Shape::Tuples(secret),
                    ..term
                };
            }
            (Shape::Variable(secret), "ItemsMap") => {
                return Term {
                    shape: Shape::Entries(secret),
                    ..term
                };
            }
            (Shape::Variable(secret), "Keys" | "Values") => {
                self.key("Secret", &secret, "");
                return Term {
                    text: format!("({} {})", field.to_lowercase(), term.text),
                    shape: Shape::List,
                };
            }
            (Shape::Item(_), "Value" | "String" | "V") => return Term::plain(term.text),
            (Shape::Item(key), "Key" | "K") if !key.is_empty() => return Term::plain(key),
            (Shape::Instance, "Address" | "NodeAddress") => return term.select("Address", Shape::Plain),
            (Shape::Instance, "ServiceMeta") => return term.select("Meta", Shape::Plain),
            (Shape::Instance, "Tags") => return term.select(field, Shape::List),
            (Shape::Instance, "Node") => {
                self.scope.report.note(
                    self.line,
                    ".Node is the node's name, as in Consul, and not Nomad's id for it",
                );
                return term.select(field, Shape::Plain);
            }
            (Shape::Instance, "Port" | "Name" | "Meta") => return term.select(field, Shape::Plain),
            (Shape::Instance | Shape::Instances, _) => "an instance of a service has no",
            (Shape::Answer { .. } | Shape::Item(_) | Shape::Tuples(_), _)
            | (Shape::Variable(_), "Metadata" | "Parent") => "a Secret has only keys and values, and no",
            _ => return self.lookup(term, field),
        };
        self.differs(format!("{lack} .{field}; rewrite this template"));
        term.select(field, Shape::Plain)
    }

    /// By a field or by `index`.
    pub(super) fn lookup(&mut self, term: Term, key: &str) -> Term {
        match (term.shape.clone(), key) {
            (Shape::Data { secret, .. }, "data") => Term {
                shape: Shape::Entries(secret),
                ..term
            },
            (Shape::Data { .. }, "metadata") => {
                self.differs("a Secret has only keys and values, and no .metadata; rewrite this template");
                term.select(key, Shape::Plain)
            }
            (Shape::Data { secret, .. } | Shape::Entries(secret), _) => {
                term.select(&self.key("Secret", &secret, key), Shape::Entry)
            }
            (Shape::Variable(secret), _) => {
                term.select(&self.key("Secret", &secret, key), Shape::Item(format!("{key:?}")))
            }
            (shape, _) => term.select(key, self.member(shape)),
        }
    }

    /// The shape of whatever is within this one.
    pub(super) fn member(&mut self, shape: Shape) -> Shape {
        self.hand_over(&shape, "index");
        match shape {
            Shape::Instances => Shape::Instance,
            Shape::Fraction => Shape::Fraction,
            Shape::Data { .. } | Shape::Entries(_) => Shape::Entry,
            Shape::Variable(_) => Shape::Item(String::new()),
            Shape::Entry => {
                self.differs("a Secret's value is text; store this one as JSON, and read it with parseJSON");
                Shape::Plain
            }
            _ => Shape::Plain,
        }
    }

    /// What a `range` gives. Adds to its variables one for the key, if an item may be asked for that.
    pub(super) fn element(&mut self, shape: Shape, names: &mut Vec<String>) -> Shape {
        let secret = match &shape {
            Shape::Tuples(secret) if names.len() < 2 => secret,
            Shape::Variable(secret) if self.reads_keys => secret,
            _ => return self.member(shape),
        };
        self.key("Secret", secret, "");
        while names.len() < 2 {
            let role = if names.is_empty() { "Value" } else { "Key" };
            names.insert(0, format!("$item{role}{}", self.frames.len()));
        }
        Shape::Item(names[0].chars().take(LONGEST_NAME).collect())
    }

    /// For a value that goes to a function as a whole, and is not followed from there.
    pub(super) fn hand_over(&mut self, shape: &Shape, function: &str) {
        let is_kept = ["list", "dict", "append", "set", "template", "block"].contains(&function);
        let what = match shape {
            Shape::Instances if function == "index" => return,
            Shape::Instances | Shape::Instance => "an instance of a service",
            Shape::Answer { .. } | Shape::Data { has_versions: true, .. } => "Vault's answer",
            Shape::Tuples(_) => "a variable's .Tuples",
            Shape::Variable(_) | Shape::Item(_) if is_kept => "a variable",
            Shape::Data { secret, .. } | Shape::Entries(secret) | Shape::Variable(secret) => {
                return drop(self.key("Secret", secret, ""));
            }
            _ => return,
        };
        self.differs(format!(
            "{what} is used as a whole, and has other fields in orch; name those that you need"
        ));
    }

    /// Notes that the object needs the key, and gives orch's name for it.
    pub(super) fn key(&mut self, kind: &'static str, name: &str, key: &str) -> String {
        let key = key.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "_");
        if let Some((_, _, keys)) = self.objects.get_mut(&(kind, name.into())) {
            keys.insert(key.clone());
        }
        key
    }
}

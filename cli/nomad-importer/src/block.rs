//! A job as Nomad has it. Reading a setting takes it out, and what is left when a block is dropped is reported, so
//! nothing can go missing silently.

use serde_json::Value;

use crate::report::{ConvertError, Report};
use crate::value;

#[derive(Clone, Default)]
pub(crate) struct Node {
    pub label: String,
    pub line: usize,
    pub values: Vec<Attribute>,
    pub children: Vec<Child>,
}

/// `name = value`.
#[derive(Clone)]
pub(crate) struct Attribute<V = Value> {
    pub name: String,
    pub line: usize,
    pub value: V,
}

/// A block within another.
#[derive(Clone)]
pub(crate) struct Child {
    pub kind: String,
    pub node: Node,
}

impl Node {
    /// `a = {...}` and `a = [{...}]` mean the same as `a {...}`.
    pub(crate) fn add(&mut self, name: &str, line: usize, value: Value) {
        match value {
            Value::Null => {}
            Value::Object(map) => {
                let mut child = Self {
                    line,
                    ..Self::default()
                };
                for (name, value) in map {
                    child.add(&name, line, value);
                }
                self.nest(name, child);
            }
            Value::Array(items) if name.len() < 64 && items.iter().all(Value::is_object) => {
                for item in items {
                    self.add(name, line, item);
                }
            }
            value => self.values.push(Attribute {
                name: name.into(),
                line,
                value,
            }),
        }
    }

    pub(crate) fn nest(&mut self, name: &str, child: Self) {
        self.children.push(Child {
            kind: name.into(),
            node: child,
        });
    }

    /// Its blocks of this kind, which stay in it.
    pub(crate) fn peek_all(&self, kind: &str) -> impl Iterator<Item = &Self> {
        self.children
            .iter()
            .filter(move |child| child.kind == kind)
            .map(|child| &child.node)
    }

    /// A setting, which stays in it.
    pub(crate) fn peek(&self, name: &str) -> Option<String> {
        value::text(&self.values.iter().rfind(|attribute| attribute.name == name)?.value).ok()
    }

    pub(crate) fn weight(&self) -> usize {
        let values = self
            .values
            .iter()
            .map(|Attribute { name, value, .. }| name.len().saturating_add(value::weight(value, 0)));
        let children = self
            .children
            .iter()
            .map(|child| child.kind.len().saturating_add(child.node.weight()));
        values
            .chain(children)
            .fold(128 + self.label.len(), usize::saturating_add)
    }
}

pub(crate) struct Block<'r> {
    kind: &'static str,
    pub node: Node,
    pub report: &'r Report,
}

impl<'r> Block<'r> {
    pub(crate) fn new(kind: &'static str, node: Node, report: &'r Report) -> Self {
        Self { kind, node, report }
    }

    /// Of the setting, or else of the block.
    pub(crate) fn line_of(&self, name: &str) -> usize {
        let value = self
            .node
            .values
            .iter()
            .find(|attribute| attribute.name == name)
            .map(|attribute| attribute.line);
        let child = || {
            self.node
                .children
                .iter()
                .find(|child| child.kind == name)
                .map(|child| child.node.line)
        };
        value.or_else(child).unwrap_or(self.node.line)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.node.values.iter().any(|attribute| attribute.name == name)
            || self.node.children.iter().any(|child| child.kind == name)
    }

    /// The last one counts, which is how a block overrides what it inherits.
    fn take<T>(&mut self, name: &str, convert: impl Fn(&Value) -> Result<T, String>) -> Option<T> {
        let Attribute { line, value, .. } = self
            .node
            .values
            .extract_if(.., |attribute| attribute.name == name)
            .last()?;
        convert(&value)
            .map_err(|message| self.report.fail(ConvertError::at(line, format!("{name}: {message}"))))
            .ok()
    }

    pub(crate) fn text(&mut self, name: &str) -> Option<String> {
        self.take(name, value::text).filter(|text| !text.is_empty())
    }

    pub(crate) fn number(&mut self, name: &str) -> Option<i64> {
        self.take(name, value::number).map(|number| number as i64)
    }

    pub(crate) fn flag(&mut self, name: &str) -> Option<bool> {
        self.take(name, value::flag)
    }

    pub(crate) fn is(&mut self, name: &str) -> bool {
        self.flag(name) == Some(true)
    }

    pub(crate) fn texts(&mut self, name: &str) -> Vec<String> {
        let items = |value: &Value| {
            value::list(value)
                .unwrap_or(std::slice::from_ref(value))
                .iter()
                .map(value::text)
                .collect()
        };
        self.take(name, items).unwrap_or_default()
    }

    /// Go's notation, or nanoseconds as in JSON.
    pub(crate) fn duration(&mut self, name: &str) -> Option<orch_api::Span> {
        self.take(name, |value| {
            let written = value::text(value)?;
            let mut rest = written.as_str();
            let mut nanoseconds = 0.0;
            while !rest.is_empty() {
                let (digits, after) = rest.split_at(rest.find(char::is_alphabetic).unwrap_or(rest.len()));
                let (unit, after) = after.split_at(after.find(|c: char| !c.is_alphabetic()).unwrap_or(after.len()));
                let units = [
                    ("", 1.0),
                    ("ns", 1.0),
                    ("us", 1e3),
                    ("ms", 1e6),
                    ("s", 1e9),
                    ("m", 6e10),
                    ("h", 3.6e12),
                ];
                let found = digits
                    .parse::<f64>()
                    .ok()
                    .zip(units.iter().find(|known| known.0 == unit));
                let (count, (_, each)) = found.ok_or_else(|| format!("{written:?} is not a duration such as 30s"))?;
                rest = after;
                nanoseconds += count * each;
            }
            Ok(orch_api::Span(std::time::Duration::from_millis(
                (nanoseconds / 1e6).round().min(1e15) as u64,
            )))
        })
    }

    pub(crate) fn blocks(&mut self, kind: &'static str) -> Vec<Block<'r>> {
        let children = self.node.children.extract_if(.., |child| child.kind == kind);
        children
            .map(|child| Block::new(kind, child.node, self.report))
            .collect()
    }

    /// All of this kind as one, which is empty if there is none.
    pub(crate) fn block(&mut self, kind: &'static str) -> Block<'r> {
        let mut merged = Node {
            line: self.line_of(kind),
            ..Node::default()
        };
        for Child { node, .. } in self.node.children.extract_if(.., |child| child.kind == kind) {
            merged.values.extend(node.values);
            merged.children.extend(node.children);
        }
        Block::new(kind, merged, self.report)
    }

    /// A block of free keys, such as `env`: each with its line and its text.
    pub(crate) fn pairs(&mut self, kind: &'static str) -> Vec<Attribute<String>> {
        let values = std::mem::take(&mut self.block(kind).node.values);
        let pair = |Attribute { name, line, value }| {
            let text =
                value::text(&value).map_err(|it| self.report.fail(ConvertError::at(line, format!("{name}: {it}"))));
            Some(Attribute {
                name,
                line,
                value: text.ok()?,
            })
        };
        values.into_iter().filter_map(pair).collect()
    }

    /// Gives each of the `inner` blocks a copy of these blocks, ahead of its own.
    pub(crate) fn hand_down(&mut self, kinds: &[&str], inner: &mut [Block]) {
        let children = self
            .node
            .children
            .extract_if(.., |child| kinds.contains(&child.kind.as_str()))
            .collect();
        let inherited = Node {
            children,
            ..Node::default()
        };
        if self
            .report
            .affords(self.node.line, inherited.weight().saturating_mul(inner.len()))
        {
            for block in inner.iter_mut() {
                block.node.children.splice(..0, inherited.children.iter().cloned());
            }
        }
    }

    /// Takes a setting out unread, and gives its line.
    pub(crate) fn discard(&mut self, name: &str) -> Option<usize> {
        let line = self.has(name).then(|| self.line_of(name));
        self.node.values.retain(|attribute| attribute.name != name);
        self.node.children.retain(|child| child.kind != name);
        line
    }

    /// Takes a setting out if it says what orch does anyway.
    pub(crate) fn discard_default(&mut self, name: &str, default: &str) {
        self.node
            .values
            .retain(|attribute| attribute.name != name || attribute.value != default);
    }

    /// For a block that has been reported as a whole.
    pub(crate) fn abandon(&mut self) {
        self.node.values.clear();
        self.node.children.clear();
    }

    pub(crate) fn differs(&self, message: impl AsRef<str>) {
        self.report.differs(self.node.line, message);
    }
}

impl Drop for Block<'_> {
    fn drop(&mut self) {
        let values = self
            .node
            .values
            .iter()
            .map(|attribute| (&attribute.name, attribute.line));
        for (name, line) in values.chain(self.node.children.iter().map(|child| (&child.kind, child.node.line))) {
            let advice = crate::advice::on(self.kind, name);
            self.report.add(
                line,
                advice.severity,
                format!("{}.{name} is left out: {}", self.kind, advice.text),
            );
        }
    }
}

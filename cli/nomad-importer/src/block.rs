//! A job as Nomad has it. Reading a setting takes it out, and what is left when a block is dropped is reported, so
//! nothing can go missing silently.

use serde_json::Value;

use crate::report::{Fault, Report};
use crate::value;

#[derive(Clone, Default)]
pub(crate) struct Node {
    pub label: String,
    pub line: usize,
    pub values: Vec<(String, usize, Value)>,
    pub children: Vec<(String, Node)>,
}

impl Node {
    /// `a = {...}` and `a = [{...}]` mean the same as `a {...}`.
    pub(crate) fn add(&mut self, name: &str, line: usize, value: Value) {
        match value {
            Value::Null => {}
            Value::Object(map) => {
                let mut child = Self { line, ..Self::default() };
                map.into_iter().for_each(|(name, value)| child.add(&name, line, value));
                self.nest(name, child);
            }
            Value::Array(items) if name.len() < 64 && items.iter().all(Value::is_object) => {
                items.into_iter().for_each(|item| self.add(name, line, item));
            }
            value => self.values.push((name.into(), line, value)),
        }
    }

    pub(crate) fn nest(&mut self, name: &str, child: Self) {
        self.children.push((name.into(), child));
    }

    /// Its blocks of this kind, which stay in it.
    pub(crate) fn peek_all(&self, kind: &str) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(move |child| child.0 == kind).map(|child| &child.1)
    }

    /// A setting, which stays in it.
    pub(crate) fn peek(&self, name: &str) -> Option<String> {
        value::text(&self.values.iter().rfind(|value| value.0 == name)?.2).ok()
    }

    pub(crate) fn weight(&self) -> usize {
        let values = self.values.iter().map(|(name, _, value)| name.len().saturating_add(value::weight(value, 0)));
        let children = self.children.iter().map(|(name, child)| name.len().saturating_add(child.weight()));
        values.chain(children).fold(128 + self.label.len(), usize::saturating_add)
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
        let value = self.node.values.iter().find(|value| value.0 == name).map(|value| value.1);
        let child = || self.node.children.iter().find(|child| child.0 == name).map(|child| child.1.line);
        value.or_else(child).unwrap_or(self.node.line)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.node.values.iter().any(|value| value.0 == name) || self.node.children.iter().any(|child| child.0 == name)
    }

    /// The last one counts, which is how a block overrides what it inherits.
    fn take<T>(&mut self, name: &str, convert: impl Fn(&Value) -> Result<T, String>) -> Option<T> {
        let (_, line, value) = self.node.values.extract_if(.., |value| value.0 == name).last()?;
        convert(&value).map_err(|message| self.report.fail(Fault::at(line, format!("{name}: {message}")))).ok()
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
        let items =
            |value: &Value| value::list(value).unwrap_or(std::slice::from_ref(value)).iter().map(value::text).collect();
        self.take(name, items).unwrap_or_default()
    }

    /// Go's notation, or nanoseconds as in JSON.
    pub(crate) fn duration(&mut self, name: &str) -> Option<orch_api::Span> {
        self.take(name, |value| {
            let written = value::text(value)?;
            let (mut rest, mut nanoseconds) = (written.as_str(), 0.0);
            while !rest.is_empty() {
                let (digits, after) = rest.split_at(rest.find(char::is_alphabetic).unwrap_or(rest.len()));
                let (unit, after) = after.split_at(after.find(|c: char| !c.is_alphabetic()).unwrap_or(after.len()));
                let units = [("", 1.0), ("ns", 1.0), ("us", 1e3), ("ms", 1e6), ("s", 1e9), ("m", 6e10), ("h", 3.6e12)];
                let found = digits.parse::<f64>().ok().zip(units.iter().find(|known| known.0 == unit));
                let (count, (_, each)) = found.ok_or_else(|| format!("{written:?} is not a duration such as 30s"))?;
                (rest, nanoseconds) = (after, nanoseconds + count * each);
            }
            Ok(orch_api::Span(std::time::Duration::from_millis((nanoseconds / 1e6).round().min(1e15) as u64)))
        })
    }

    pub(crate) fn blocks(&mut self, kind: &'static str) -> Vec<Block<'r>> {
        let children = self.node.children.extract_if(.., |child| child.0 == kind);
        children.map(|(_, node)| Block::new(kind, node, self.report)).collect()
    }

    /// All of this kind as one, which is empty if there is none.
    pub(crate) fn block(&mut self, kind: &'static str) -> Block<'r> {
        let mut merged = Node { line: self.line_of(kind), ..Node::default() };
        for (_, node) in self.node.children.extract_if(.., |child| child.0 == kind) {
            merged.values.extend(node.values);
            merged.children.extend(node.children);
        }
        Block::new(kind, merged, self.report)
    }

    /// A block of free keys, such as `env`: each with its line and its text.
    pub(crate) fn pairs(&mut self, kind: &'static str) -> Vec<(String, usize, String)> {
        let values = std::mem::take(&mut self.block(kind).node.values);
        let pair = |(name, line, value): (String, usize, Value)| {
            let text = value::text(&value).map_err(|it| self.report.fail(Fault::at(line, format!("{name}: {it}"))));
            Some((name, line, text.ok()?))
        };
        values.into_iter().filter_map(pair).collect()
    }

    /// Gives each heir a copy of these blocks, ahead of its own.
    pub(crate) fn hand_down(&mut self, kinds: &[&str], heirs: &mut [Block]) {
        let children = self.node.children.extract_if(.., |child| kinds.contains(&child.0.as_str())).collect();
        let estate = Node { children, ..Node::default() };
        if self.report.affords(self.node.line, estate.weight().saturating_mul(heirs.len())) {
            heirs.iter_mut().for_each(|heir| drop(heir.node.children.splice(..0, estate.children.iter().cloned())));
        }
    }

    /// Takes a setting out unread, and gives its line.
    pub(crate) fn discard(&mut self, name: &str) -> Option<usize> {
        let line = self.has(name).then(|| self.line_of(name));
        self.node.values.retain(|value| value.0 != name);
        self.node.children.retain(|child| child.0 != name);
        line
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
        let values = self.node.values.iter().map(|(name, line, _)| (name, *line));
        for (name, line) in values.chain(self.node.children.iter().map(|(name, child)| (name, child.line))) {
            let (severity, advice) = crate::advice::on(self.kind, name);
            self.report.add(line, severity, format!("{}.{name} is left out: {advice}", self.kind));
        }
    }
}

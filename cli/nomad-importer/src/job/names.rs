//! Names that orch accepts.

use std::collections::BTreeMap;

use crate::block::Block;
use crate::report::Report;

/// Lower case, with `-` for whatever is not a letter, a digit or among `punctuation`.
pub(super) fn plain(name: &str, punctuation: &str) -> String {
    let is_kept = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    let words: Vec<_> = name.split(|c| !is_kept(c)).filter(|word| !word.is_empty()).collect();
    let mut name = words.join("-").to_ascii_lowercase();
    name.truncate(63);
    let name = name.trim_matches(|c: char| !c.is_ascii_alphanumeric());
    if name.is_empty() { "unnamed" } else { name }.into()
}

pub(super) fn mapped(name: &str, punctuation: &str, what: &str, line: usize, report: &Report) -> String {
    let new = plain(name, punctuation);
    if new != name {
        report.note(line, format!("the {what} {name:?} is named {new}"));
    }
    new
}

/// Like [`mapped`], but the variables that a node fills in stay.
pub(super) fn of_service(name: &str, line: usize, report: &Report) -> String {
    if !name.contains("${") {
        return mapped(name, "-", "service", line, report);
    }
    let mut new = String::new();
    for part in name.split_inclusive('}') {
        let start = part
            .find("${")
            .filter(|start| orch_api::is_orch_variable(&part[start + 2..]));
        let (fixed, variable) = part.split_at(start.unwrap_or(part.len()));
        new.extend([
            &fixed
                .replace(|c: char| !c.is_ascii_alphanumeric(), "-")
                .to_ascii_lowercase(),
            variable,
        ]);
    }
    let new = new.trim_matches('-');
    if new != name {
        report.note(line, format!("the service {name:?} is named {new}"));
    }
    new.into()
}

/// Hands out each name once.
#[derive(Default)]
pub(super) struct Names(BTreeMap<String, usize>);

impl Names {
    pub(super) fn fresh(&mut self, wish: &str) -> String {
        let wish = plain(wish, "-");
        let mut name = wish.clone();
        while self.0.contains_key(&name) {
            let count = self.0.entry(wish.clone()).or_default();
            *count += 1;
            name = format!("{wish:.55}-{count}");
        }
        self.0.insert(name.clone(), 1);
        name
    }

    pub(super) fn of(&mut self, block: &Block, what: &str) -> String {
        let name = self.fresh(&block.node.label);
        if name != block.node.label {
            block.report.note(
                block.node.line,
                format!("the {what} {:?} is named {name}", block.node.label),
            );
        }
        name
    }
}

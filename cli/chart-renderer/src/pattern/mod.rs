//! Regular expressions as Go has them, paid for step by step.
//!
//! The regex crates would not do. Their syntax differs, and they cannot stop a search part way or say what it cost,
//! while finding all matches may take the square of the text's length. Only their Unicode tables are used.

mod classes;
mod parse;
mod program;
mod replacement;
mod respell;
mod search;

pub(crate) use classes::Class;
use orch_go_template::Budget;
pub(crate) use replacement::Replacement;
pub(crate) use search::{Match, Matches};

pub(crate) struct Pattern {
    program: program::Program,
    /// Of each group in turn, where the whole match is the first. Empty if it has none.
    names: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum PatternError {
    /// Go refuses it too.
    #[error("the pattern has {0}")]
    Malformed(&'static str),
    #[error("{0}")]
    TooLarge(String),
}

impl From<PatternError> for String {
    fn from(error: PatternError) -> Self {
        error.to_string()
    }
}

/// The same pattern, for a library that only asks whether it matches.
pub(crate) fn for_regex_crate(text: &str, budget: &mut Budget) -> Result<String, String> {
    let respelled = respell::respell(&parse::parse(text, budget)?.0);
    budget.spend(respelled.len())?;
    Ok(respelled)
}

impl Pattern {
    pub(crate) fn new(text: &str, budget: &mut Budget) -> Result<Self, PatternError> {
        let (tree, names) = parse::parse(text, budget)?;
        Ok(Self {
            program: program::compile(&tree, budget).map_err(PatternError::TooLarge)?,
            names,
        })
    }

    pub(crate) fn is_match(&self, text: &str, budget: &mut Budget) -> Result<bool, String> {
        Ok(Matches::new(&self.program, text, 0, budget)?.next(budget)?.is_some())
    }

    /// Groups are followed only if asked for, as that costs more.
    pub(crate) fn matches<'a>(
        &'a self,
        text: &'a str,
        with_groups: bool,
        budget: &mut Budget,
    ) -> Result<Matches<'a>, String> {
        Matches::new(
            &self.program,
            text,
            if with_groups { self.names.len() } else { 1 },
            budget,
        )
    }
}

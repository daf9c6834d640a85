//! What takes the place of each match: text with `$1`, `${1}`, `$name`, `${name}` and `$$`.

use orch_go_template::Budget;

use super::{Match, Pattern};

/// What a piece or a group costs to keep, or to look at.
const PIECE: usize = 16;

pub(crate) struct Replacement<'a>(Vec<Piece<'a>>);

enum Piece<'a> {
    Text(&'a str),
    /// Groups may share a name. The first that took part counts, and without one nothing is put in.
    Groups(Vec<usize>),
}

impl<'a> Replacement<'a> {
    pub(crate) fn literal(text: &'a str) -> Self {
        Self(vec![Piece::Text(text)])
    }

    pub(crate) fn parse(mut rest: &'a str, pattern: &Pattern, budget: &mut Budget) -> Result<Self, String> {
        let mut pieces = Vec::new();
        while let Some((text, after)) = rest.split_once('$') {
            budget.spend(PIECE * (4 + pattern.names.len()))?;
            let piece;
            (piece, rest) = match reference(after) {
                Some((name, rest)) => (Piece::Groups(groups(name, pattern)), rest),
                None => (Piece::Text("$"), after.strip_prefix('$').unwrap_or(after)),
            };
            pieces.extend([Piece::Text(text), piece]);
        }
        pieces.push(Piece::Text(rest));
        Ok(Self(pieces))
    }

    pub(crate) fn apply(&self, pattern: &Pattern, text: &str, budget: &mut Budget) -> Result<String, String> {
        let mut matches = pattern.matches(text, self.0.len() > 1, budget)?;
        let mut output = String::new();
        let mut copied = 0;
        while let Some(found) = matches.next(budget)? {
            output += &text[copied..found.whole().start];
            copied = found.whole().end;
            for piece in &self.0 {
                output += piece.fill(&found, text, budget)?;
            }
        }
        Ok(output + &text[copied..])
    }
}

impl Piece<'_> {
    fn fill<'a>(&'a self, found: &Match, text: &'a str, budget: &mut Budget) -> Result<&'a str, String> {
        let (part, looks) = match self {
            Self::Text(text) => (*text, 1),
            Self::Groups(all) => (
                all.iter()
                    .find_map(|index| found.group(*index))
                    .map_or("", |at| &text[at]),
                all.len(),
            ),
        };
        budget.spend(PIECE * looks + part.len()).map(|()| part)
    }
}

/// The name after a `$`, and what follows it. It is as long as can be, so `$1x` names the group `1x`.
fn reference(text: &str) -> Option<(&str, &str)> {
    let inner = text.strip_prefix('{').unwrap_or(text);
    let (name, rest) = inner.split_at(
        inner
            .find(|c: char| !c.is_alphanumeric() && c != '_')
            .unwrap_or(inner.len()),
    );
    let rest = if text.starts_with('{') {
        rest.strip_prefix('}')?
    } else {
        rest
    };
    (!name.is_empty()).then_some((name, rest))
}

fn groups(name: &str, pattern: &Pattern) -> Vec<usize> {
    match name.parse::<u32>() {
        Ok(index) if name == "0" || !name.starts_with('0') => vec![index as usize],
        _ => (0..pattern.names.len())
            .filter(|index| pattern.names[*index] == name)
            .collect(),
    }
}

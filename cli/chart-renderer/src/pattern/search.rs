//! Finds matches by following every way through a program at once, in the order of preference.

use std::ops::Range;
use std::rc::Rc;

use orch_go_template::Budget;

use super::program::{Place, Program, Step};

/// What it costs to take one step at one position.
const STEP_COST: usize = 4;
const UNSET: usize = usize::MAX;

/// The start and the end of each group.
#[derive(Clone)]
pub(crate) struct Match(Rc<[usize]>);

/// A step that is to be taken, and what was matched on the way there.
type Way = (usize, Match);

pub(crate) struct Matches<'a> {
    program: &'a Program,
    text: &'a str,
    blank: Match,
    /// Where the next search starts.
    position: usize,
    last_end: Option<usize>,
    /// The round in which each step was last taken. A round is one position of one search.
    taken: Vec<u64>,
    round: u64,
}

impl Match {
    /// None if the group took no part. Group 0 is the whole match.
    pub(crate) fn group(&self, index: usize) -> Option<Range<usize>> {
        let &[start, end] = self.0.get(2 * index..2 * index + 2)? else {
            return None;
        };
        (start <= end && end != UNSET).then_some(start..end)
    }

    pub(crate) fn whole(&self) -> Range<usize> {
        self.group(0).unwrap_or_default()
    }
}

impl<'a> Matches<'a> {
    /// With no `groups`, it stops as soon as anything matches.
    pub(super) fn new(program: &'a Program, text: &'a str, groups: usize, budget: &mut Budget) -> Result<Self, String> {
        budget.spend(program.steps.len())?;
        let blank = Match(vec![UNSET; 2 * groups].into());
        let taken = vec![0; program.steps.len()];
        Ok(Self {
            program,
            text,
            blank,
            position: 0,
            last_end: None,
            taken,
            round: 0,
        })
    }

    /// An empty match right after another does not count.
    pub(crate) fn next(&mut self, budget: &mut Budget) -> Result<Option<Match>, String> {
        while let Some(rest) = self.text.get(self.position..) {
            let Some(found) = self.search(budget)? else { break };
            let end = found.whole().end;
            self.position = if end > self.position {
                end
            } else {
                end + rest.chars().next().map_or(1, char::len_utf8)
            };
            if self.last_end.replace(end) != Some(end) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    fn search(&mut self, budget: &mut Budget) -> Result<Option<Match>, String> {
        let mut at = self.position;
        let mut best = None;
        let (mut open, mut onward): (Vec<Way>, Vec<Way>) = Default::default();
        loop {
            // A match that starts here is the last resort.
            if best.is_none() {
                open.push((self.program.start, self.blank.clone()));
            }
            open.extend(onward.drain(..).rev());
            let character = self.text[at..].chars().next();
            self.round += 1;
            while let Some((index, mut matched)) = open.pop() {
                budget.spend(STEP_COST)?;
                if std::mem::replace(&mut self.taken[index], self.round) == self.round {
                    continue;
                }
                match self.program.steps[index] {
                    Step::Take(ref class, next) if character.is_some_and(|character| class.contains(character)) => {
                        onward.push((next, matched))
                    }
                    Step::Check(place, next) if self.is_at(place, at) => open.push((next, matched)),
                    Step::Take(..) | Step::Check(..) => {}
                    Step::Fork(first, second) => open.extend([(second, matched.clone()), (first, matched)]),
                    Step::Mark(register, next) => {
                        if register < matched.0.len() {
                            budget.spend(size_of_val(&*matched.0) / 2)?;
                            Rc::make_mut(&mut matched.0)[register] = at;
                        }
                        open.push((next, matched));
                    }
                    Step::Done if matched.0.is_empty() => return Ok(Some(matched)),
                    Step::Done => {
                        best = Some(matched);
                        open.clear();
                    }
                }
            }
            match character {
                Some(character) if best.is_none() || !onward.is_empty() => at += character.len_utf8(),
                _ => return Ok(best),
            }
        }
    }

    fn is_at(&self, place: Place, at: usize) -> bool {
        let before = self.text.as_bytes()[..at].last();
        let after = self.text.as_bytes().get(at);
        let is_word = |byte: Option<&u8>| byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
        match place {
            Place::Start => before.is_none(),
            Place::End => after.is_none(),
            Place::LineStart => before.is_none_or(|byte| *byte == b'\n'),
            Place::LineEnd => after.is_none_or(|byte| *byte == b'\n'),
            Place::WordEdge => is_word(before) != is_word(after),
            Place::NoWordEdge => is_word(before) == is_word(after),
        }
    }
}

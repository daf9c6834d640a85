//! A pattern as a tree, and the steps that it is compiled to.

use std::rc::Rc;

use orch_go_template::Budget;

use super::classes::Class;

/// What a step costs to make and keep.
const STEP: usize = 32;

pub(super) struct Tree {
    pub node: Node,
    may_be_empty: bool,
    /// How often counted repetitions write out its innermost part.
    pub copies: usize,
    /// How many lie within one another.
    pub repetitions: usize,
}

pub(super) enum Node {
    Class(Rc<Class>),
    Place(Place),
    Group(usize, Box<Tree>),
    Sequence(Vec<Tree>),
    Choice(Vec<Tree>),
    Repeat {
        least: usize,
        most: Option<usize>,
        is_lazy: bool,
        body: Box<Tree>,
    },
}

#[derive(Clone, Copy)]
pub(super) enum Place {
    Start,
    End,
    LineStart,
    LineEnd,
    WordEdge,
    NoWordEdge,
}

/// The last number of each is the step that follows.
pub(super) enum Step {
    Take(Rc<Class>, usize),
    Check(Place, usize),
    /// Notes the position in a register. Each group has one for its start, and one for its end.
    Mark(usize, usize),
    /// The first way is preferred.
    Fork(usize, usize),
    Done,
}

pub(super) struct Program {
    pub steps: Vec<Step>,
    pub start: usize,
}

impl Tree {
    pub(super) fn new(node: Node) -> Self {
        let parts = match &node {
            Node::Class(_) | Node::Place(_) => &[],
            Node::Group(_, body) | Node::Repeat { body, .. } => std::slice::from_ref(&**body),
            Node::Sequence(parts) | Node::Choice(parts) => &parts[..],
        };
        let mut copies = parts.iter().map(|part| part.copies).max().unwrap_or(1);
        let mut repetitions = parts.iter().map(|part| part.repetitions).max().unwrap_or(0);
        let may_be_empty = match &node {
            Node::Class(_) => false,
            Node::Choice(_) => parts.iter().any(|part| part.may_be_empty),
            Node::Repeat { least, most, body, .. } => {
                copies = copies.saturating_mul(most.unwrap_or(*least.max(&1))).max(1);
                repetitions += 1;
                *least == 0 || body.may_be_empty
            }
            _ => parts.iter().all(|part| part.may_be_empty),
        };
        Self {
            node,
            may_be_empty,
            copies,
            repetitions,
        }
    }
}

pub(super) fn compile(tree: &Tree, budget: &mut Budget) -> Result<Program, String> {
    let mut compiler = Compiler {
        steps: vec![Step::Done],
        budget,
    };
    let start = compiler.tree(tree, 0)?;
    Ok(Program {
        steps: compiler.steps,
        start,
    })
}

/// Works from the end: each method is told what follows, and gives the step to start at.
struct Compiler<'a> {
    steps: Vec<Step>,
    budget: &'a mut Budget,
}

impl Compiler<'_> {
    fn add(&mut self, step: Step) -> Result<usize, String> {
        self.budget.spend(STEP)?;
        self.steps.push(step);
        Ok(self.steps.len() - 1)
    }

    fn tree(&mut self, tree: &Tree, next: usize) -> Result<usize, String> {
        // An empty part adds no step, but may be visited a thousand times.
        self.budget.spend(STEP / 4)?;
        match &tree.node {
            Node::Class(class) => self.add(Step::Take(class.clone(), next)),
            Node::Place(place) => self.add(Step::Check(*place, next)),
            Node::Group(index, body) => {
                let end = self.add(Step::Mark(2 * index + 1, next))?;
                self.tree(body, end)
                    .and_then(|body| self.add(Step::Mark(2 * index, body)))
            }
            Node::Sequence(parts) => parts.iter().rev().try_fold(next, |next, part| self.tree(part, next)),
            Node::Choice(parts) => {
                let mut others = None;
                for part in parts.iter().rev() {
                    let start = self.tree(part, next)?;
                    others = Some(others.map_or(Ok(start), |others| self.add(Step::Fork(start, others)))?);
                }
                Ok(others.unwrap_or(next))
            }
            Node::Repeat {
                least,
                most,
                is_lazy,
                body,
            } => self.repeat(body, *least, *most, *is_lazy, next),
        }
    }

    fn repeat(
        &mut self,
        body: &Tree,
        least: usize,
        most: Option<usize>,
        is_lazy: bool,
        next: usize,
    ) -> Result<usize, String> {
        let fork = |more| {
            if is_lazy {
                Step::Fork(next, more)
            } else {
                Step::Fork(more, next)
            }
        };
        let (start, required) = if let Some(most) = most {
            let optional = |later, _| self.tree(body, later).and_then(|more| self.add(fork(more)));
            ((least..most).try_fold(next, optional)?, least)
        } else {
            let again = self.add(Step::Done)?;
            let once = self.tree(body, again)?;
            self.steps[again] = fork(once);
            match least {
                // As `(x+)?`, or a round that takes nothing would not count as a match of `x`.
                0 if body.may_be_empty => (self.add(fork(once))?, 0),
                0 => (again, 0),
                _ => (once, least - 1),
            }
        };
        (0..required).try_fold(start, |next, _| self.tree(body, next))
    }
}

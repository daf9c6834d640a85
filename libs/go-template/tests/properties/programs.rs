//! Well-formed templates as trees, which can be written out, and run without the crate under test.

use orch_seeded::{Rng, jumble, pick};

/// Every program starts by declaring them as 0.
const VARIABLES: [&str; 2] = ["$a", "$é_1"];

#[derive(Debug)]
enum Number {
    Constant(i64),
    Dot,
    Variable(usize),
    Call(&'static str, Box<[Number; 2]>),
}

#[derive(Debug)]
enum Step {
    Text(String),
    Print(Number),
    Declare(usize, Number),
    Assign(usize, Number),
    /// `if`, `with` or `range`.
    Block {
        word: &'static str,
        subject: Number,
        body: Vec<Step>,
        otherwise: Vec<Step>,
    },
    /// `break` or `continue`.
    Leave(&'static str),
}

#[derive(Debug)]
pub(crate) struct Program {
    pub text: String,
    pub output: String,
}

pub(crate) fn program(random: &mut Rng, delimiters: [&str; 2]) -> Program {
    let mut all: Vec<_> = (0..VARIABLES.len())
        .map(|it| Step::Declare(it, Number::Constant(0)))
        .collect();
    all.extend(steps(random, 3, false));
    let mut machine = Machine::default();
    machine.run(&all, 0);
    let mut writer = Writer {
        random,
        delimiters,
        text: String::new(),
    };
    writer.steps(&all);
    Program {
        text: writer.text,
        output: machine.output,
    }
}

fn number(random: &mut Rng, depth: u8) -> Number {
    match random.u8(..if depth == 0 { 3 } else { 5 }) {
        0 => Number::Constant(random.i64(-2..20)),
        1 => Number::Dot,
        2 => Number::Variable(random.usize(..VARIABLES.len())),
        _ => {
            let operands = [(); 2].map(|()| number(random, depth - 1));
            Number::Call(pick(random, &["add", "sub", "mul", "and", "or"]), operands.into())
        }
    }
}

fn steps(random: &mut Rng, depth: u8, is_in_loop: bool) -> Vec<Step> {
    let step = |random: &mut Rng| match random.u8(..if depth == 0 { 6 } else { 10 }) {
        // No space at either end, where a trim marker would take it.
        0 => Step::Text(format!(
            "<{}>",
            jumble(random, &["a", " ", "\n", "}", "-", "\"", "é", "*/"], 4)
        )),
        1 => Step::Declare(random.usize(..VARIABLES.len()), number(random, 2)),
        2 => Step::Assign(random.usize(..VARIABLES.len()), number(random, 2)),
        3 if is_in_loop => Step::Leave(pick(random, &["break", "continue"])),
        3..6 => Step::Print(number(random, 2)),
        _ => {
            let word = pick(random, &["if", "with", "range"]);
            Step::Block {
                word,
                subject: if word == "range" {
                    Number::Constant(random.i64(0..4))
                } else {
                    number(random, 1)
                },
                body: steps(random, depth - 1, is_in_loop || word == "range"),
                // What a break means in the else of a range is left out.
                otherwise: steps(random, depth - 1, is_in_loop && word != "range"),
            }
        }
    };
    (0..random.usize(..5)).map(|_| step(random)).collect()
}

#[derive(Default)]
struct Machine {
    /// Innermost last.
    variables: Vec<(usize, i64)>,
    output: String,
}

impl Machine {
    fn variable(&mut self, wanted: usize) -> &mut i64 {
        let found = self.variables.iter_mut().rfind(|(name, _)| *name == wanted);
        &mut found.expect("it was declared at the start").1
    }

    fn value(&mut self, number: &Number, dot: i64) -> i64 {
        match number {
            Number::Constant(value) => *value,
            Number::Dot => dot,
            Number::Variable(name) => *self.variable(*name),
            Number::Call(function, operands) => match (*function, operands.each_ref().map(|it| self.value(it, dot))) {
                ("add", [left, right]) => left.wrapping_add(right),
                ("sub", [left, right]) => left.wrapping_sub(right),
                ("mul", [left, right]) => left.wrapping_mul(right),
                ("and", [0, _]) => 0,
                ("and", [_, right]) | ("or", [0, right]) => right,
                (_, [left, _]) => left,
            },
        }
    }

    /// Returns the word that left it early, if any did.
    fn run(&mut self, steps: &[Step], dot: i64) -> Option<&'static str> {
        let outer = self.variables.len();
        let left_by = steps.iter().find_map(|step| self.step(step, dot));
        self.variables.truncate(outer);
        left_by
    }

    fn step(&mut self, step: &Step, dot: i64) -> Option<&'static str> {
        match step {
            Step::Text(text) => self.output += text,
            Step::Print(number) => {
                let value = self.value(number, dot);
                self.output += &value.to_string();
            }
            Step::Declare(name, number) => {
                let value = self.value(number, dot);
                self.variables.push((*name, value));
            }
            Step::Assign(name, number) => *self.variable(*name) = self.value(number, dot),
            Step::Leave(word) => return Some(word),
            Step::Block {
                word,
                subject,
                body,
                otherwise,
            } => match (*word, self.value(subject, dot)) {
                (_, 0) => return self.run(otherwise, dot),
                ("if", _) => return self.run(body, dot),
                ("with", value) => return self.run(body, value),
                (_, count) => {
                    for index in 0..count {
                        if self.run(body, index) == Some("break") {
                            break;
                        }
                    }
                }
            },
        }
        None
    }
}

/// Chooses among the ways to write the same thing.
struct Writer<'a> {
    random: &'a mut Rng,
    delimiters: [&'a str; 2],
    text: String,
}

impl Writer<'_> {
    fn action(&mut self, inside: &str) {
        let [left, right] = self.delimiters;
        if self.random.u8(..10) == 0 {
            self.text += &format!("{left}/* \"{right}\n */{right}");
        }
        let (before, opening) = pick(self.random, &[("", ""), ("", " "), ("", "\n"), (" \r\n\t", "- ")]);
        let (closing, after) = pick(self.random, &[("", ""), (" ", ""), (" -", "\n ")]);
        self.text.extend([before, left, opening, inside, closing, right, after]);
    }

    fn number(&mut self, number: &Number) -> String {
        match number {
            Number::Constant(value) => match self.random.u8(..4) {
                0 if *value >= 0 => format!("{value:#x}"),
                1 if *value >= 0 => format!("0{value:o}"),
                _ => value.to_string(),
            },
            Number::Dot => ".".into(),
            Number::Variable(name) => VARIABLES[*name].into(),
            Number::Call(function, operands) => {
                let [left, right] = operands.each_ref().map(|operand| self.number(operand));
                if self.random.bool() {
                    format!("({function} {left} {right})")
                } else {
                    format!("( {right}|{function}\n{left} )")
                }
            }
        }
    }

    fn steps(&mut self, steps: &[Step]) {
        for step in steps {
            let inside = match step {
                Step::Text(text) => {
                    self.text += text;
                    continue;
                }
                Step::Print(number) => self.number(number),
                Step::Declare(name, number) => format!("{} := {}", VARIABLES[*name], self.number(number)),
                Step::Assign(name, number) => format!("{}={}", VARIABLES[*name], self.number(number)),
                Step::Leave(word) => (*word).into(),
                Step::Block {
                    word,
                    subject,
                    body,
                    otherwise,
                } => {
                    let subject = self.number(subject);
                    self.action(&format!("{word} {subject}"));
                    self.steps(body);
                    if !otherwise.is_empty() {
                        self.action("else");
                        self.steps(otherwise);
                    }
                    "end".into()
                }
            };
            self.action(&inside);
        }
    }
}

//! Well-formed expressions, each made together with its value.

use orch_seeded::{Rng, awkward_text, pick};
use serde_json::{Map, Value, json};

/// From the loosest to the tightest.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Binding {
    Choice,
    Or,
    And,
    Equality,
    Order,
    Sum,
    Product,
    Term,
}

#[derive(Debug)]
pub(crate) struct Written<T> {
    /// May span lines, so it must stand within brackets.
    pub text: String,
    pub value: T,
    binding: Binding,
}

impl<T> Written<T> {
    fn term(text: String, value: T) -> Self {
        Self {
            text,
            value,
            binding: Binding::Term,
        }
    }

    /// With parentheses only if it needs them, so that precedence is put to the test.
    fn text_if(&self, is_tight_enough: bool) -> String {
        if is_tight_enough {
            self.text.clone()
        } else {
            format!("({})", self.text)
        }
    }

    fn into_json(self) -> Written<Value>
    where
        T: Into<Value>,
    {
        Written {
            text: self.text,
            value: self.value.into(),
            binding: self.binding,
        }
    }
}

fn gap(random: &mut Rng) -> &'static str {
    pick(
        random,
        &[" ", " ", " ", "\t", "\r\n", " # \"${\n", " // */\n", " /* ]\n# */ "],
    )
}

fn binary<T, U>(
    random: &mut Rng,
    [left, right]: [Written<T>; 2],
    operator: &str,
    binding: Binding,
    value: U,
) -> Written<U> {
    let left = left.text_if(left.binding >= binding);
    let right = right.text_if(right.binding > binding);
    let text = [&left, gap(random), operator, gap(random), &right].concat();
    Written { text, value, binding }
}

fn choice<T>(random: &mut Rng, depth: u8, generate: fn(&mut Rng, u8) -> Written<T>) -> Written<T> {
    let condition = flag(random, depth);
    let then = generate(random, depth);
    let otherwise = generate(random, depth);
    let test = condition.text_if(condition.binding > Binding::Choice);
    Written {
        text: format!("{test} ?{}{} : {}", gap(random), then.text, otherwise.text),
        value: if condition.value { then.value } else { otherwise.value },
        binding: Binding::Choice,
    }
}

fn number(random: &mut Rng, depth: u8) -> Written<i64> {
    if depth == 0 || random.u8(..4) == 0 {
        let value = random.i64(-9..10);
        let suffix = pick(random, &["", "", ".0", "e0", "0e-1", ".00E+0"]);
        return Written::term(format!("{value}{suffix}"), value);
    }
    let operands = [(); 2].map(|()| number(random, depth - 1));
    let [left, right] = operands.each_ref().map(|operand| operand.value);
    match random.u8(..7) {
        0 => choice(random, depth - 1, number),
        1 => Written::term(
            format!("-{}", operands[0].text_if(operands[0].binding == Binding::Term)),
            -left,
        ),
        2 => binary(random, operands, "*", Binding::Product, left * right),
        3 if right != 0 => binary(random, operands, "%", Binding::Product, left % right),
        4 if right != 0 && left % right == 0 => binary(random, operands, "/", Binding::Product, left / right),
        5 => binary(random, operands, "+", Binding::Sum, left + right),
        _ => binary(random, operands, "-", Binding::Sum, left - right),
    }
}

fn flag(random: &mut Rng, depth: u8) -> Written<bool> {
    if depth == 0 {
        let value = random.bool();
        return Written::term(value.to_string(), value);
    }
    let flags = [(); 2].map(|()| flag(random, depth - 1));
    let numbers = [(); 2].map(|()| number(random, depth - 1));
    let [one, other] = flags.each_ref().map(|operand| operand.value);
    let [left, right] = numbers.each_ref().map(|operand| operand.value);
    match random.u8(..8) {
        0 => Written::term(
            format!("!{}", flags[0].text_if(flags[0].binding == Binding::Term)),
            !one,
        ),
        1 => Written::term(format!("!\"{one}\""), !one),
        2 => binary(random, flags, "||", Binding::Or, one || other),
        3 => binary(random, flags, "&&", Binding::And, one && other),
        4 => binary(random, flags, "!=", Binding::Equality, one != other),
        5 => binary(random, numbers, "==", Binding::Equality, left == right),
        6 => binary(random, numbers, "<", Binding::Order, left < right),
        _ => binary(random, numbers, ">=", Binding::Order, left >= right),
    }
}

fn escaped(text: &str) -> String {
    let escape = |character| match character {
        '"' | '\\' => format!("\\{character}"),
        '\n' => "\\n".into(),
        '$' | '%' => format!("\\u{:04x}", u32::from(character)),
        '\u{10000}'.. => format!("\\U{:08X}", u32::from(character)),
        _ => character.to_string(),
    };
    text.chars().map(escape).collect()
}

/// What stands between the quotes of a string. It starts with text, since `"${1}"` alone would be a number.
fn template(random: &mut Rng, depth: u8) -> Written<String> {
    let mut whole = Written::term("<".into(), "<".to_owned());
    for _ in 0..random.u8(..4) {
        let (text, value) = match random.u8(..if depth == 0 { 2 } else { 5 }) {
            0 => {
                let value = awkward_text(random);
                (escaped(&value), value)
            }
            1 => ("$${a}%%{if}".into(), "${a}%{if}".into()),
            2 => {
                let Written { text, value, .. } = number(random, depth - 1);
                (format!("| ${{~ {text} ~}} |"), format!("|{value}|"))
            }
            3 => {
                let condition = flag(random, depth - 1);
                let [then, otherwise] = [(); 2].map(|()| template(random, depth - 1));
                let text = format!(
                    "%{{if {}}}{}%{{else}}{}%{{endif}}",
                    condition.text, then.text, otherwise.text
                );
                (text, if condition.value { then.value } else { otherwise.value })
            }
            _ => {
                let body = template(random, depth - 1);
                let text = format!("%{{ for i in [7, 8] }}${{i}}{}%{{ endfor }}", body.text);
                (text, format!("7{0}8{0}", body.value))
            }
        };
        whole.text += &text;
        whole.value += &value;
    }
    whole
}

fn heredoc(random: &mut Rng) -> Written<String> {
    let (opening, indent) = pick(random, &[("<<EOF", ""), ("<<-EOF", "    ")]);
    let mut lines = vec!["first"];
    lines.extend((0..random.u8(..4)).map(|_| pick(random, &["  deeper", "\"a\\n\" # b", "EOF2", "$ % {", "<<EOF"])));
    let body: String = lines.iter().map(|line| format!("{indent}{line}\n")).collect();
    Written::term(format!("{opening}\n{body}{indent}EOF\n"), lines.join("\n") + "\n")
}

fn list(random: &mut Rng, depth: u8) -> Written<Value> {
    let items: Vec<_> = (0..random.u8(1..4)).map(|_| expression(random, depth)).collect();
    let inside: String = items
        .iter()
        .map(|item| format!("{},{}", item.text, gap(random)))
        .collect();
    let mut values: Vec<_> = items.into_iter().map(|item| item.value).collect();
    let index = random.usize(..values.len());
    match random.u8(..3) {
        0 => Written::term(format!("[{inside}]"), values.into()),
        1 => Written::term(format!("[{inside}][{index}]"), values.remove(index)),
        _ => {
            values.remove(index);
            Written::term(
                format!("[for i, item in [{inside}] : item if i != {index}]"),
                values.into(),
            )
        }
    }
}

fn object(random: &mut Rng, depth: u8) -> Written<Value> {
    let mut inside = String::new();
    let mut map = Map::new();
    for _ in 0..random.u8(..4) {
        let awkward = awkward_text(random);
        let quoted = format!("\"{}\"", escaped(&awkward));
        let (written, key) = pick(random, &[("a-b", "a-b"), ("format", "format"), (&quoted, &awkward)]);
        let Written { text, value, .. } = expression(random, depth);
        inside += &format!(
            "{written} {} ({text}){}",
            pick(random, &["=", ":"]),
            pick(random, &[",", "\n"])
        );
        map.insert(key.into(), value);
    }
    Written::term(format!("{{{inside}}}"), map.into())
}

pub(crate) fn expression(random: &mut Rng, depth: u8) -> Written<Value> {
    match random.u8(..if depth == 0 { 5 } else { 8 }) {
        0 => Written::term("null".into(), json!(null)),
        1 => number(random, depth).into_json(),
        2 => flag(random, depth).into_json(),
        3 => heredoc(random).into_json(),
        4 => {
            let Written { text, value, .. } = template(random, depth);
            Written::term(format!("\"{text}\""), value.into())
        }
        5 => choice(random, depth - 1, expression),
        6 => list(random, depth - 1),
        _ => object(random, depth - 1),
    }
}

//! Splits a text into tokens, and applies its trim markers.

use crate::cast::{parse_float, parse_integer};
use crate::{Error, ErrorKind, Value};

const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];

#[derive(Clone, PartialEq)]
pub(crate) enum Token<'a> {
    Text(&'a str),
    Open,
    Close,
    Word(&'a str),
    /// With its `$`.
    Variable(&'a str),
    /// Without its dot.
    Field(&'a str),
    Constant(Value),
    /// One of `.`, `(`, `)`, `|`, `,`, `=` and `:=`.
    Sign(&'static str),
    End,
}

pub(crate) struct Located<'a> {
    pub token: Token<'a>,
    pub line: usize,
    pub follows_space: bool,
}

struct Lexer<'a> {
    rest: &'a str,
    line: usize,
    tokens: Vec<Located<'a>>,
}

pub(crate) fn tokens<'a>(name: &str, text: &'a str, delimiters: (&str, &str)) -> Result<Vec<Located<'a>>, Error> {
    let mut lexer = Lexer {
        rest: text,
        line: 1,
        tokens: Vec::new(),
    };
    lexer
        .run(delimiters)
        .map_err(|message| Error::new(ErrorKind::Syntax, name, lexer.line, message))?;
    Ok(lexer.tokens)
}

impl<'a> Lexer<'a> {
    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at_checked(length).unwrap_or((self.rest, ""));
        self.line += taken.matches('\n').count();
        self.rest = rest;
        taken
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()))
    }

    fn skip_space(&mut self) -> bool {
        !self.take_while(|c| SPACE.contains(&c)).is_empty()
    }

    fn push(&mut self, token: Token<'a>, follows_space: bool) {
        self.tokens.push(Located {
            token,
            line: self.line,
            follows_space,
        });
    }

    fn run(&mut self, (left, right): (&str, &str)) -> Result<(), String> {
        loop {
            let mut text = self.take(self.rest.find(left).unwrap_or(self.rest.len()));
            let is_last = self.take(left.len()).is_empty();
            if self.rest.strip_prefix('-').is_some_and(|rest| rest.starts_with(SPACE)) {
                text = text.trim_end_matches(SPACE);
                self.take(2);
            }
            if !text.is_empty() {
                self.push(Token::Text(text), false);
            }
            if is_last {
                self.push(Token::End, false);
                return Ok(());
            }
            if let Some(comment) = self.rest.strip_prefix("/*") {
                self.take(comment.find("*/").ok_or("a comment is not closed")? + 4);
                let is_spaced = self.skip_space();
                if !self.close(right, is_spaced) {
                    return Err("a comment must end at the closing delimiter".into());
                }
            } else {
                self.action(right)?;
            }
        }
    }

    fn close(&mut self, right: &str, follows_space: bool) -> bool {
        let trims = follows_space && self.rest.strip_prefix('-').is_some_and(|rest| rest.starts_with(right));
        if trims {
            self.take(1 + right.len());
            self.skip_space();
        }
        trims || (self.rest.starts_with(right) && !self.take(right.len()).is_empty())
    }

    fn action(&mut self, right: &str) -> Result<(), String> {
        self.push(Token::Open, false);
        let opened_at = self.line;
        loop {
            let follows_space = self.skip_space();
            let line = self.line;
            if self.close(right, follows_space) {
                self.tokens.push(Located {
                    token: Token::Close,
                    line,
                    follows_space,
                });
                return Ok(());
            }
            let Some(first) = self.rest.chars().next() else {
                self.line = opened_at;
                return Err("an action is not closed".into());
            };
            let token = self.token(first)?;
            self.push(token, follows_space);
        }
    }

    fn token(&mut self, first: char) -> Result<Token<'a>, String> {
        let is_word = |c: char| c == '_' || c.is_alphanumeric();
        let second = self.rest.chars().nth(1).unwrap_or(' ');
        Ok(match first {
            '"' => Token::Constant(Value::bytes(&self.quoted('"')?)),
            '\'' => {
                let bytes = self.quoted('\'')?;
                let mut characters = str::from_utf8(&bytes).unwrap_or_default().chars();
                let (Some(only), None) = (characters.next(), characters.next()) else {
                    return Err("a character constant is malformed".into());
                };
                Token::Constant(Value::Integer(u32::from(only).into()))
            }
            '`' => {
                self.take(1);
                let text = self.take(self.rest.find('`').ok_or("a raw string is not closed")?);
                self.take(1);
                Token::Constant(text.replace('\r', "").into())
            }
            '$' => {
                let length = self.rest[1..]
                    .find(|c| !is_word(c))
                    .map_or(self.rest.len(), |length| length + 1);
                Token::Variable(self.take(length))
            }
            '0'..='9' | '+' | '-' => self.number()?,
            '.' if second.is_ascii_digit() => self.number()?,
            '.' if is_word(second) => {
                self.take(1);
                Token::Field(self.take_while(is_word))
            }
            _ if is_word(first) => Token::Word(self.take_while(is_word)),
            _ => {
                let sign = [".", "(", ")", "|", ",", "=", ":="]
                    .into_iter()
                    .find(|sign| self.rest.starts_with(sign));
                let sign = sign.ok_or_else(|| format!("unexpected {first:?}"))?;
                self.take(sign.len());
                Token::Sign(sign)
            }
        })
    }

    fn number(&mut self) -> Result<Token<'a>, String> {
        let mut previous = 'e';
        let end = self.rest.find(|c: char| {
            let before = std::mem::replace(&mut previous, c);
            !(c.is_ascii_alphanumeric() || matches!((before, c), (_, '.' | '_') | ('e' | 'E' | 'p' | 'P', '+' | '-')))
        });
        let written = self.take(end.unwrap_or(self.rest.len()));
        let is_float = written.contains(['.', 'e', 'E', 'p', 'P']);
        let float = || parse_float(written).filter(|number| is_float && number.is_finite());
        let value = parse_integer(written)
            .map(Value::Integer)
            .or_else(|| float().map(Value::Float));
        value
            .map(Token::Constant)
            .ok_or_else(|| format!("{written} is not a number"))
    }

    fn quoted(&mut self, quote: char) -> Result<Vec<u8>, String> {
        self.take(1);
        let mut bytes = Vec::new();
        loop {
            bytes.extend(self.take_while(|c| c != quote && c != '\\' && c != '\n').bytes());
            if self.rest.is_empty() || self.rest.starts_with('\n') {
                return Err("a string is not closed".into());
            }
            if self.take(1) != "\\" {
                return Ok(bytes);
            }
            self.escape(quote, &mut bytes).ok_or("a string has an unknown escape")?;
        }
    }

    fn escape(&mut self, quote: char, bytes: &mut Vec<u8>) -> Option<()> {
        let letter = self.rest.chars().next()?;
        let (skipped, digits, radix) = match letter {
            'x' => (1, 2, 16),
            'u' => (1, 4, 16),
            'U' => (1, 8, 16),
            '0'..='7' => (0, 3, 8),
            _ => {
                let known = "abfnrtv\\".find(letter).map(|index| b"\x07\x08\x0c\n\r\t\x0b\\"[index]);
                bytes.push(known.or((letter == quote).then_some(quote as u8))?);
                self.take(1);
                return Some(());
            }
        };
        let mut written = self.rest.get(skipped..skipped + digits)?.chars();
        let number = written.try_fold(0, |number, digit| Some(number * radix + digit.to_digit(radix)?))?;
        self.take(skipped + digits);
        if digits < 4 {
            bytes.push(number.try_into().ok()?);
        } else {
            bytes.extend(char::from_u32(number)?.encode_utf8(&mut [0; 4]).bytes());
        }
        Some(())
    }
}

//! Runs the parser over a text, and explains its errors.

use std::borrow::Cow;

use granit_parser::{ErrorKind, Event, Parser, ScanError};

use super::builder::Builder;
use super::dialect::Dialect;
use super::error::Error;
use super::tree::Node;
use super::{hints, libyaml};
use crate::escape;

/// Each costs another pass over the text.
const MOST_REPAIRS: usize = 100;

#[derive(Clone, Copy, PartialEq)]
enum Extent {
    Whole,
    FirstDocument,
}

enum Failure {
    Syntax(ScanError),
    Content(Error),
}

/// The documents that are not empty.
pub fn documents(text: &str, dialect: Dialect) -> Result<Vec<Node>, Error> {
    let mut documents = match dialect {
        Dialect::Manifest => manifests(text)?,
        Dialect::Config | Dialect::Helm => like_libyaml(text, dialect, Extent::Whole)?,
    };
    documents.retain(|document| !document.is_null());
    Ok(documents)
}

/// The only document, which is null if the text has none.
pub fn document(text: &str, dialect: Dialect) -> Result<Node, Error> {
    let mut all = documents(text, dialect)?.into_iter();
    let first = all.next().unwrap_or_else(Node::null);
    match all.next() {
        Some(second) => Err(Error::at(
            second.line,
            "a second document starts here, and there may be only one",
        )),
        None => Ok(first),
    }
}

/// The first document in the dialect of Helm, even if it is empty. What follows it is not read.
pub fn first_document(text: &str) -> Result<Node, Error> {
    Ok(like_libyaml(text, Dialect::Helm, Extent::FirstDocument)?
        .pop()
        .unwrap_or_else(Node::null))
}

fn manifests(text: &str) -> Result<Vec<Node>, Error> {
    let mut builder = Builder::new(Dialect::Manifest);
    let mut lines_before = 0;
    for piece in json_stream(text).unwrap_or_else(|| vec![text.into()]) {
        match build(&mut builder, &piece, lines_before, Extent::Whole) {
            Ok(()) => lines_before += piece.matches('\n').count(),
            Err(Failure::Syntax(error)) => return Err(syntax_error(&error, text, lines_before, Dialect::Manifest)),
            Err(Failure::Content(error)) => return Err(error),
        }
    }
    Ok(builder.documents)
}

fn like_libyaml(text: &str, dialect: Dialect, extent: Extent) -> Result<Vec<Node>, Error> {
    let mut text = Cow::Borrowed(text);
    let mut repairs = 0;
    loop {
        let mut builder = Builder::new(dialect);
        match build(&mut builder, &text, 0, extent) {
            Ok(()) => return Ok(builder.documents),
            Err(Failure::Content(error)) => return Err(error),
            Err(Failure::Syntax(error)) => match libyaml::to_standard(&text, &error) {
                Some(standard) if repairs < MOST_REPAIRS => text = standard.into(),
                _ => return Err(syntax_error(&error, &text, 0, dialect)),
            },
        }
        repairs += 1;
    }
}

fn build(builder: &mut Builder, text: &str, lines_before: usize, extent: Extent) -> Result<(), Failure> {
    for event in Parser::new_from_str_with_options(text, builder.dialect.parser_options()) {
        let (event, span) = event.map_err(Failure::Syntax)?;
        if extent == Extent::FirstDocument && matches!(event, Event::DocumentEnd { .. }) {
            break;
        }
        builder
            .take(event, lines_before + span.start.line())
            .map_err(Failure::Content)?;
    }
    Ok(())
}

/// Splits JSON objects that follow one another, as `jq` prints them. YAML would want `---` between them.
fn json_stream(text: &str) -> Option<Vec<String>> {
    text.trim_start().strip_prefix(['{', '['])?;
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    let mut pieces = Vec::new();
    let mut start = 0;
    while let Some(value) = stream.next() {
        value.ok()?;
        pieces.push(escape::within_json(text.get(start..stream.byte_offset())?));
        start = stream.byte_offset();
    }
    Some(pieces)
}

fn syntax_error(error: &ScanError, text: &str, lines_before: usize, dialect: Dialect) -> Error {
    let line = lines_before + error.marker().line();
    let advice = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return Error::too_deep(line, dialect.deepest()),
        ErrorKind::UnknownAnchor => "; define it earlier in the same document, or quote a value that starts with *",
        ErrorKind::MappingValueNotAllowed | ErrorKind::InvalidColonPlacement => {
            "; check the indentation, and quote a value that holds \": \""
        }
        ErrorKind::ExpectedBlockMappingKey | ErrorKind::ExpectedBlockSequenceEntry => "; check the indentation",
        ErrorKind::SimpleKeyExpected => "; a key needs a colon and a space after it",
        ErrorKind::ExpectedFlowSequenceSeparator | ErrorKind::ExpectedFlowMappingSeparator => {
            "; within brackets, quote a value that holds any of , [ ] { }"
        }
        ErrorKind::UnknownQuotedScalarEscape => "; write \\\\ for a backslash, or use single quotes",
        _ => "",
    };
    hints::near_syntax_error(text, line).unwrap_or_else(|| {
        Error::at(
            line,
            format!(
                "bad YAML at column {}: {}{advice}",
                error.marker().col() + 1,
                error.info()
            ),
        )
    })
}

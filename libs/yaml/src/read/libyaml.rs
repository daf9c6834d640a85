//! Forms that libyaml takes, and so helm and kubectl. The standard does not, and the parser has no option for them.

use granit_parser::{ErrorKind, Parser, ScanError};

/// The text with the place of `error` in its standard form. None if libyaml would refuse it too.
pub(super) fn to_standard(text: &str, error: &ScanError) -> Option<String> {
    let (before, after) = text.split_at_checked(error.marker().byte_offset()?)?;
    match error.kind() {
        // `[cat, -]`
        ErrorKind::PlainScalarStartsWithDashFlowIndicator => Some(format!("{before}'-'{}", after.strip_prefix('-')?)),
        // `"a"# note`
        ErrorKind::CommentNotSeparated => Some(format!("{before} #{}", after.strip_prefix('#')?)),
        // A `|` right below its key, as `toYaml` of a text gives with too small an `indent`.
        ErrorKind::SimpleKeyExpected if after.starts_with(['|', '>']) && before.trim_end().ends_with([':', '-']) => {
            Some(format!("{before} {after}"))
        }
        // JSON that is indented with tabs.
        ErrorKind::TabInBlockIndentation if ends_within_brackets(before) => {
            let line_start = before.rfind('\n')? + 1;
            Some(text[..line_start].to_string() + &without_leading_tabs(&text[line_start..]))
        }
        _ => None,
    }
}

fn ends_within_brackets(text: &str) -> bool {
    let error = Parser::new_from_str(text).find_map(Result::err);
    error.is_some_and(|error| matches!(error.kind(), ErrorKind::UnclosedFlowCollection { .. }))
}

/// Up to the first line that has none.
fn without_leading_tabs(text: &str) -> String {
    let mut spaced = String::new();
    for line in text.split_inclusive('\n') {
        let content = line.trim_start_matches([' ', '\t']);
        let indentation = &line[..line.len() - content.len()];
        if !indentation.contains('\t') {
            break;
        }
        spaced += &" ".repeat(indentation.len());
        spaced += content;
    }
    let rest = &text[spaced.len()..];
    spaced + rest
}

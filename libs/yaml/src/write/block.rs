//! Text of several lines, after a `|`.

/// `indicators` follow the `|`. An empty line is not indented.
pub(super) fn write(out: &mut String, indicators: &str, text: &str, indent: usize) {
    out.extend(["|", indicators, "\n"]);
    for line in text.split_inclusive('\n') {
        if line != "\n" {
            out.extend(std::iter::repeat_n(' ', indent));
        }
        out.push_str(line);
    }
}

/// The indicator that gives the text back the line breaks at its end.
pub(super) fn chomping(text: &str) -> &'static str {
    match text.strip_suffix('\n') {
        None => "-",
        Some(rest) if rest.is_empty() || rest.ends_with('\n') => "+",
        Some(_) => "",
    }
}

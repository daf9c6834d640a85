//! As much of Markdown as the tests of the manual need.

pub(super) const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub(super) struct CodeBlock {
    pub(super) language: String,
    pub(super) lines: Vec<String>,
}

pub(super) struct Page {
    /// The lines outside the code blocks.
    pub(super) prose: Vec<String>,
    pub(super) blocks: Vec<CodeBlock>,
}

impl Page {
    pub(super) fn parse(text: &str) -> Self {
        let mut page = Self {
            prose: Vec::new(),
            blocks: Vec::new(),
        };
        let mut lines = text.lines();
        while let Some(line) = lines.next() {
            if let Some(language) = line.trim_start().strip_prefix("```") {
                let code = lines.by_ref().take_while(|line| line.trim() != "```");
                page.blocks.push(CodeBlock {
                    language: language.into(),
                    lines: code.map(String::from).collect(),
                });
            } else {
                page.prose.push(line.into());
            }
        }
        page
    }
}

/// The anchor that GitHub gives a heading.
pub(super) fn anchor(heading: &str) -> String {
    let kept = heading
        .trim()
        .chars()
        .filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

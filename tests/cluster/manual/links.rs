//! Relative links in the repository's Markdown files.

use std::path::{Path, PathBuf};

use super::markdown::{Page, ROOT, anchor};

fn read(path: &Path) -> Page {
    Page::parse(&std::fs::read_to_string(path).unwrap())
}

fn markdown_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder).unwrap() {
        let entry = entry.unwrap();
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with('.') || name == "target" || name == "node_modules" {
            continue;
        }
        if entry.file_type().unwrap().is_dir() {
            files.extend(markdown_files(&entry.path()));
        } else if name.ends_with(".md") {
            files.push(entry.path());
        }
    }
    files
}

/// The targets of `[text](TARGET)` and `<img src="TARGET">` that lie in the repository.
fn relative_links(page: &Page) -> Vec<&str> {
    let mut targets = Vec::new();
    for line in &page.prose {
        for (opening, closing) in [("](", ')'), ("src=\"", '"')] {
            targets.extend(
                line.split(opening)
                    .skip(1)
                    .filter_map(|rest| rest.split(closing).next()),
            );
        }
    }
    targets.retain(|target| !target.contains("://"));
    targets
}

fn has_anchor(page: &Page, wanted: &str) -> bool {
    let headings = page.prose.iter().filter(|line| line.starts_with('#'));
    headings
        .map(|line| anchor(line.trim_start_matches('#')))
        .any(|anchor| anchor == wanted)
}

fn resolves(file: &Path, link: &str) -> bool {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if path.is_empty() {
        file.to_owned()
    } else {
        file.parent().unwrap().join(path)
    };
    target.exists() && (anchor.is_empty() || has_anchor(&read(&target), anchor))
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let mut broken = Vec::new();
    for file in markdown_files(Path::new(ROOT)) {
        for link in relative_links(&read(&file)) {
            if !resolves(&file, link) {
                broken.push(format!("{}: {link}", file.strip_prefix(ROOT).unwrap().display()));
            }
        }
    }
    assert!(broken.is_empty(), "these links lead nowhere:\n{}", broken.join("\n"));
}

#[test]
fn a_missing_file_or_heading_is_noticed() {
    let page = Page::parse("[a](a.md#b), [c](https://example.com)\n```sh\n# [d](d.md)\n```\n<img src=\"e.png\">");
    assert_eq!(relative_links(&page), ["a.md#b", "e.png"]);

    let readme = Path::new(ROOT).join("README.md");
    assert!(resolves(&readme, "#orch") && resolves(&readme, "docs/glossary.md#glossary"));
    assert!(!resolves(&readme, "docs/no-such-page.md") && !resolves(&readme, "docs/glossary.md#no-such-heading"));
}

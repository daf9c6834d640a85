//! Fails if many files of a crate depend on each other in a circle. Takes the folder to search, by default this one.

mod modules;

use std::fmt::Write;
use std::path::Path;

use anyhow::ensure;
use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;
use walkdir::WalkDir;

use crate::modules::Modules;

/// As many as a reader can keep open at once.
const MOST_FILES: usize = 5;

fn main() -> anyhow::Result<()> {
    check(&std::env::args().nth(1).unwrap_or_else(|| ".".into()))
}

fn check(folder: &str) -> anyhow::Result<()> {
    let mut report = String::new();
    let mut crates = 0;
    for entry in WalkDir::new(folder)
        .into_iter()
        .filter_entry(|entry| entry.file_name() != "target")
    {
        let path = entry?.into_path();
        if path.ends_with("src/lib.rs") || path.ends_with("src/main.rs") {
            report += &circles(&path, MOST_FILES)?;
            crates += 1;
        }
    }
    ensure!(crates > 0, "there is no crate in {folder}");
    ensure!(
        report.is_empty(),
        "a circle of imports may span at most {MOST_FILES} files:\n{report}"
    );
    Ok(())
}

/// Describes each circle of more than `most` files, with what each file uses of the others.
fn circles(root: &Path, most: usize) -> anyhow::Result<String> {
    let modules = Modules::read(root)?;
    let graph = DiGraphMap::<_, ()>::from_edges(modules.dependencies());
    let source = root.parent().unwrap_or(root);
    let name = |file: &Path| file.strip_prefix(source).unwrap_or(file).display().to_string();
    let mut report = String::new();
    for mut circle in tarjan_scc(&graph).into_iter().filter(|circle| circle.len() > most) {
        circle.sort();
        writeln!(report, "{} files in {}", circle.len(), source.display())?;
        for &file in &circle {
            let used = graph
                .neighbors(file)
                .filter(|other| *other != file && circle.contains(other));
            writeln!(
                report,
                "    {} -> {}",
                name(file),
                used.map(name).collect::<Vec<_>>().join(" ")
            )?;
        }
    }
    Ok(report)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_crate_of_the_workspace_is_in_layers() -> anyhow::Result<()> {
        check(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
    }

    #[test]
    fn a_circle_is_found_however_its_files_name_each_other() {
        const ROOT: &str = "mod a; mod b; pub use a::A; pub use b::*;";
        const BACK: &str = "use crate::a::A; pub struct B(A);";
        for (case, a, b, is_circle) in [
            ("imports", "use crate::b::B; pub struct A(B);", BACK, true),
            ("a path in the code", "pub struct A(super::b::B);", BACK, true),
            ("a re-export", "use crate::B; pub struct A(B);", BACK, true),
            ("a glob", "use super::*; pub struct A(B);", BACK, true),
            ("a macro", "fields! { pub struct A { b: crate::B } }", BACK, true),
            ("methods", "pub struct A;", "impl crate::A { fn b() {} }", true),
            ("one way", "pub struct A;", BACK, false),
            ("another crate's type", "use other::B; pub struct A(B);", BACK, false),
            (
                "tests",
                "pub struct A; #[cfg(test)] mod tests { use crate::B; }",
                BACK,
                false,
            ),
        ] {
            let folder = tempfile::tempdir().unwrap();
            for (file, text) in [("lib.rs", ROOT), ("a.rs", a), ("b.rs", b)] {
                std::fs::write(folder.path().join(file), text).unwrap();
            }
            let report = circles(&folder.path().join("lib.rs"), 1).unwrap();
            assert_eq!(report.contains("a.rs -> b.rs"), is_circle, "{case}: {report}");
        }
    }
}

//! Downloads.

use super::scope::Scope;
use crate::block::Block;
use crate::fields::{Yaml, map};

/// Also gives the path of its file, unless it brings files that are not known.
pub(super) fn translate(mut block: Block, scope: &Scope, is_process: bool) -> (Yaml, Option<String>) {
    let line = block.node.line;
    let source = scope.fill(&block.text("source").unwrap_or_default(), line);
    let (address, query) = source.split_once('?').unwrap_or((&source, ""));
    if !(address.starts_with("http://") || address.starts_with("https://")) || address.ends_with(".git") {
        block
            .differs("this artifact is left out: orch fetches only over HTTP; name an archive, or use a prestart task");
        block.abandon();
        return (Yaml::Absent, None);
    }
    // Options may stand in the URL too.
    let mut options = block.block("options");
    let mut kept = Vec::new();
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        match parameter.split_once('=') {
            Some((name @ ("checksum" | "archive"), value)) => options.node.add(name, line, value.into()),
            _ => kept.push(parameter),
        }
    }
    let mut checksum = options.text("checksum").map(|checksum| scope.fill(&checksum, line));
    if checksum
        .take_if(|it| !it.starts_with("sha256:") && !it.starts_with("sha512:") || it.contains("${"))
        .is_some()
    {
        block.differs("the checksum is left out: give it as sha256:HEX or sha512:HEX");
    }
    let format = options
        .text("archive")
        .map_or(address.into(), |format| format!(".{format}"));
    let unpacks = [".tar", ".tar.gz", ".tgz", ".zip"]
        .iter()
        .any(|ending| format.ends_with(ending));
    if !unpacks
        && [".gz", ".bz2", ".xz", ".zst", ".tbz2", ".txz"]
            .iter()
            .any(|ending| format.ends_with(ending))
    {
        block.differs("this is not unpacked: orch unpacks tar, tar.gz and zip; use a prestart task");
    }
    let is_file = block.text("mode").as_deref() == Some("file");
    if is_file && unpacks {
        block.differs("the archive is unpacked into a folder at the destination, not to a file; adjust paths to it");
    }
    let destination = scope.own_path(&block.text("destination").unwrap_or("local".into()), line);
    let destination = if is_file || unpacks {
        destination
    } else {
        format!("{destination}/")
    };
    let name = if is_file {
        ""
    } else {
        address.rsplit('/').next().unwrap_or_default()
    };
    let file = (!unpacks).then(|| format!("{destination}{name}"));
    let artifact = map! {
        "url": if kept.is_empty() { address.into() } else { format!("{address}?{}", kept.join("&")) },
        "checksum": checksum,
        "destination": Some(destination).filter(|path| !matches!(path.as_str(), "local" | "local/" | "/")),
        "unpack": unpacks,
        // Nomad makes a task's command executable.
        "mode": (is_process && !unpacks).then_some("0755"),
    };
    (artifact, file)
}

//! A group's volumes, and the mounts of its tasks.

use std::collections::BTreeMap;

use super::names::{self, Names};
use super::scope::{FOLDERS, Scope};
use crate::block::Block;
use crate::fields::{Yaml, map};

#[derive(Default)]
pub(super) struct Volumes {
    names: Names,
    volumes: Vec<Yaml>,
    /// By Nomad's name: orch's, and whether it is a writable folder of the node.
    declared: BTreeMap<String, Declared>,
    /// Their names, by where they come from.
    by_source: BTreeMap<(&'static str, String), String>,
    pub writes_to_host: bool,
}

struct Declared {
    /// As orch has it.
    name: String,
    writes_to_host: bool,
}

impl Volumes {
    pub(super) fn read(group: &mut Block, scope: &Scope) -> Self {
        let mut volumes = Self::default();
        for mut block in group.blocks("volume") {
            let report = block.report;
            let line = block.node.line;
            let name = volumes.names.of(&block, "volume");
            let source = scope.fill(&block.text("source").unwrap_or_default(), line);
            let is_csi = block.text("type").as_deref() == Some("csi");
            let is_read_only = block.is("read_only");
            let origin = if is_csi {
                let source = names::plain(&source, "-.");
                let is_each = block.is("per_alloc");
                let what = if is_each {
                    format!("the Volumes {source}-0, {source}-1 and so on")
                } else {
                    format!("the Volume {source}")
                };
                let mode = block
                    .text("access_mode")
                    .map(|mode| format!(", for {mode}"))
                    .unwrap_or_default();
                block.discard_default("attachment_mode", "file-system");
                report.needs(line, format!("{what}{mode}; `externalId` adopts one that exists"));
                map! {"source": source, "perAllocation": is_each}
            } else {
                report.needs(line, format!("an agent with --host-volume {source}=FOLDER"));
                map! {"hostVolume": source}
            };
            volumes
                .volumes
                .push(map! {"name": &*name}.and(origin).and(map! {"readOnly": is_read_only}));
            volumes.declared.insert(
                block.node.label.clone(),
                Declared {
                    name,
                    writes_to_host: !is_csi && !is_read_only,
                },
            );
        }
        volumes
    }

    /// A `volume_mount`.
    pub(super) fn mount(&mut self, mut block: Block, scope: &Scope) -> Yaml {
        let volume = block.text("volume").unwrap_or_default();
        let is_read_only = block.is("read_only");
        let path = scope.fill(&block.text("destination").unwrap_or_default(), block.node.line);
        block.discard_default("propagation_mode", "private");
        let Some(Declared { name, writes_to_host }) = self.declared.get(&volume) else {
            block.differs(format!("this mount is left out: the group has no volume {volume:?}"));
            return Yaml::Absent;
        };
        self.writes_to_host |= *writes_to_host && !is_read_only;
        map! {"volume": name.as_str(), "path": path, "readOnly": is_read_only}
    }

    /// Docker's bind mount of a path on the node or in the task's folder, or else its named volume.
    pub(super) fn bind(
        &mut self,
        [source, target]: [&str; 2],
        is_named: bool,
        is_read_only: bool,
        line: usize,
        scope: &Scope,
    ) -> Yaml {
        let report = scope.report;
        let filled = scope.fill(source, line);
        let place = map! {"path": scope.fill(target, line), "readOnly": is_read_only};
        let is_own = FOLDERS.iter().any(|(folder, _)| filled.starts_with(folder)) || !filled.starts_with(['/', '$']);
        let (field, origin) = if is_named {
            let name = names::plain(&filled, "-");
            report.differs(
                line,
                format!("Docker's volume {filled} becomes a host volume: use --host-volume {name}=FOLDER"),
            );
            ("hostVolume", name)
        } else if is_own {
            let file = scope.own_path(source, line);
            if file.is_empty() || file.split('/').any(|part| part == "..") {
                report.differs(
                    line,
                    format!("the mount of {source:?} is left out: name a path within the task's folder"),
                );
                return Yaml::Absent;
            }
            return map! {"file": file}.and(place);
        } else {
            report.needs(line, format!("an agent with --allow-host-path {filled}"));
            (
                "hostPath",
                if filled.starts_with('/') {
                    filled
                } else {
                    format!("/{filled}")
                },
            )
        };
        self.writes_to_host |= !is_read_only;
        let name = self.by_source.entry((field, origin.clone())).or_insert_with(|| {
            let name = self
                .names
                .fresh(origin.rsplit('/').find(|part| !part.is_empty()).unwrap_or("root"));
            self.volumes.push(Yaml::of([
                ("name".to_owned(), name.clone()),
                (field.to_owned(), origin),
            ]));
            name
        });
        map! {"volume": name.as_str()}.and(place)
    }

    pub(super) fn write(self) -> Yaml {
        map! {"volumes": self.volumes}
    }
}

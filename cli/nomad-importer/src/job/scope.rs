//! Nomad's `${...}`, as orch's.

use std::collections::{BTreeMap, BTreeSet};

use super::shell::{self, Quotes};
use crate::block::Attribute;
use crate::block::Node;
use crate::report::Report;

const VARIABLES: &[(&str, &str)] = &[
    ("NOMAD_ALLOC_DIR", "${ORCH_ALLOC_DIR}"),
    ("NOMAD_TASK_DIR", "${ORCH_LOCAL_DIR}"),
    ("NOMAD_SECRETS_DIR", "${ORCH_SECRETS_DIR}"),
    ("NOMAD_ALLOC_ID", "${ORCH_ALLOCATION}"),
    ("NOMAD_SHORT_ALLOC_ID", "${ORCH_ALLOCATION}"),
    ("NOMAD_ALLOC_NAME", "${ORCH_JOB}.${ORCH_GROUP}[${ORCH_INDEX}]"),
    ("NOMAD_ALLOC_INDEX", "${ORCH_INDEX}"),
    ("NOMAD_NAMESPACE", "${ORCH_NAMESPACE}"),
    ("NOMAD_REGION", "global"),
    // The agent gives this one Nomad's spelling, such as amd64.
    ("attr.cpu.arch", "${NOMAD_CPU_ARCH}"),
];

/// `@` stands for the port's name.
const PORT_VARIABLES: &[(&str, &str)] = &[
    ("NOMAD_PORT_", "${ORCH_PORT_@}"),
    ("NOMAD_ALLOC_PORT_", "${ORCH_PORT_@}"),
    ("NOMAD_HOST_PORT_", "${ORCH_HOST_PORT_@}"),
    ("NOMAD_IP_", "${ORCH_HOST_IP_@}"),
    ("NOMAD_HOST_IP_", "${ORCH_HOST_IP_@}"),
    ("NOMAD_ADDR_", "${ORCH_HOST_IP_@}:${ORCH_HOST_PORT_@}"),
    ("NOMAD_HOST_ADDR_", "${ORCH_HOST_IP_@}:${ORCH_HOST_PORT_@}"),
];

#[derive(Clone)]
pub(super) struct Scope<'r> {
    pub report: &'r Report,
    /// What is the same on every node: names, `meta` and `env`.
    pub known: BTreeMap<String, String>,
    /// Those of them that a template may set anew.
    pub overridden: BTreeSet<String>,
    /// Nomad reads a driver's `config` once more on the node, and only there is `$${` an escape.
    pub is_config: bool,
    /// As variables spell them, once they have been read.
    pub ports: Option<BTreeSet<String>>,
}

impl<'r> Scope<'r> {
    pub(super) fn new(report: &'r Report) -> Self {
        Self {
            report,
            known: BTreeMap::new(),
            overridden: BTreeSet::new(),
            is_config: false,
            ports: None,
        }
    }

    pub(super) fn learn(&mut self, names: &[&str], value: &str) {
        self.known
            .extend(names.iter().map(|name| ((*name).into(), value.into())));
    }

    /// Returns the variables that a task gets for it.
    pub(super) fn learn_meta(&mut self, meta: Vec<Attribute<String>>) -> BTreeMap<String, String> {
        let mut variables = BTreeMap::new();
        for Attribute { name: key, line, value } in meta {
            let name = format!("NOMAD_META_{}", key.replace('-', "_"));
            let value = self.fill(&value, line);
            self.learn(&[&name, &name.to_uppercase(), &format!("NOMAD_META_{key}")], &value);
            variables.insert(name, value);
        }
        variables
    }

    /// The other tasks know it by both names.
    pub(super) fn learn_task_port(&mut self, task: &str, port: &Node) {
        for (old, new) in [("PORT", "HOST_PORT"), ("IP", "IP"), ("ADDR", "ADDR")] {
            if self
                .report
                .affords(port.line, 256 + 2 * (task.len() + port.label.len()))
            {
                let name = format!("NOMAD_{old}_{task}_{}", port.label);
                let value = self
                    .value_of(&format!("NOMAD_{new}_{}", port.label), port.line)
                    .unwrap_or_default();
                self.learn(&[&name, &name.replace('-', "_")], &value);
            }
        }
    }

    pub(super) fn fill(&self, text: &str, line: usize) -> String {
        self.fill_for(text, line, false)
    }

    pub(super) fn fill_all(&self, texts: Vec<String>, line: usize) -> Vec<String> {
        texts.iter().map(|text| self.fill(text, line)).collect()
    }

    pub(super) fn fill_command(&self, words: Vec<String>, line: usize) -> Vec<String> {
        let script = shell::script(&words);
        words
            .iter()
            .enumerate()
            .map(|(index, word)| self.fill_for(word, line, script == Some(index)))
            .collect()
    }

    fn fill_for(&self, text: &str, line: usize, is_script: bool) -> String {
        let text = if self.is_config {
            &text.replace("%%{", "%{")
        } else {
            text
        };
        let mut pieces = text.split("${");
        let mut quotes = Quotes::default();
        let mut before = pieces.next().unwrap_or_default();
        let mut filled = before.to_owned();
        for piece in pieces {
            let is_for_shell = is_script && quotes.pass(before);
            let is_escaped = self.is_config && before.ends_with('$');
            before = piece;
            let (name, rest) = piece.split_once('}').unwrap_or_default();
            if is_escaped {
                filled.pop();
                if !is_for_shell && name.starts_with("NOMAD_") {
                    self.report.differs(
                        line,
                        format!("orch has no escape for this, and may fill in $${{{name}}}; rename it"),
                    );
                }
            }
            let replacement = if is_escaped || name.is_empty() {
                None
            } else {
                self.replacement(name, line, is_for_shell)
            };
            match replacement {
                Some(value) if self.report.affords(line, value.len()) => filled.extend([&value, rest]),
                Some(_) => break,
                None => filled.extend([if orch_api::is_orch_variable(piece) { "$${" } else { "${" }, piece]),
            }
        }
        filled
    }

    fn replacement(&self, name: &str, line: usize, is_for_shell: bool) -> Option<String> {
        let is_variable = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if self.overridden.contains(name) {
            if is_for_shell && is_variable {
                return None;
            }
            let advice = "to get the template's, read it through a shell";
            self.report.differs(
                line,
                format!("${{{name}}} gets its value from `env`, though a template may set it; {advice}"),
            );
        }
        let value = self.value_of(&name.replace("[\"", ".").replace("\"]", ""), line);
        if value.is_none() && !is_for_shell && (is_variable || self.is_config) {
            let advice = "if a template or the node sets it, read it through a shell";
            self.report
                .differs(line, format!("${{{name}}} stays as it is written; {advice}"));
        }
        value
    }

    pub(super) fn value_of(&self, name: &str, line: usize) -> Option<String> {
        let name = name.strip_prefix("env.").unwrap_or(name);
        if name == "node.unique.id" {
            self.report
                .note(line, "${node.unique.id} gives the node's name, which is unique too");
        }
        let fixed = || {
            VARIABLES
                .iter()
                .find(|(old, _)| *old == name)
                .map(|(_, new)| (*new).into())
        };
        let port = |(old, new): &(&str, &str)| {
            let port = port_name(name.strip_prefix(old)?).replace('-', "_");
            self.ports
                .as_ref()
                .is_none_or(|ports| ports.contains(&port))
                .then(|| new.replace('@', &port))
        };
        let own = matches!(name, "NOMAD_CPU_LIMIT" | "NOMAD_MEMORY_LIMIT").then(|| format!("${{{name}}}"));
        let of_node = || {
            let attribute = attribute(name, line, self.report)?;
            // Nomad's nodes always have these.
            let default = match name {
                "node.datacenter" | "NOMAD_DC" => ":-dc1",
                "node.pool" => ":-default",
                "node.class" => ":-",
                _ => "",
            };
            Some(format!(
                "${{node.{}{default}}}",
                attribute.strip_prefix("node.").unwrap_or(&attribute)
            ))
        };
        self.known
            .get(name)
            .cloned()
            .or_else(fixed)
            .or_else(|| PORT_VARIABLES.iter().find_map(port))
            .or(own)
            .or_else(of_node)
    }

    /// A path within the task's folder, however it is written.
    pub(super) fn own_path(&self, path: &str, line: usize) -> String {
        let mut path = self.fill(path, line);
        for (old, new) in FOLDERS.iter().chain(&[("../alloc", "alloc")]) {
            path = path.replace(old, new);
        }
        let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        parts.join("/")
    }
}

pub(super) const FOLDERS: [(&str, &str); 3] = [
    ("${ORCH_LOCAL_DIR}", "local"),
    ("${ORCH_SECRETS_DIR}", "secrets"),
    ("${ORCH_ALLOC_DIR}", "alloc"),
];

pub(super) fn port_name(label: &str) -> String {
    label
        .chars()
        .take(63)
        .map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' })
        .collect()
}

/// The attribute of a node that stands for Nomad's. What orch does not find out by itself is a label.
pub(super) fn attribute(name: &str, line: usize, report: &Report) -> Option<String> {
    let label = match name {
        "node.unique.name" | "node.unique.id" | "attr.unique.hostname" => return Some("node.name".into()),
        "attr.unique.network.ip-address" => return Some("node.address".into()),
        "attr.cpu.arch" | "attr.kernel.arch" => return Some("cpu.arch".into()),
        "attr.cpu.numcores" => return Some("cpu.cores".into()),
        "attr.cpu.reservablecores" => return Some("cpu.reservableCores".into()),
        "attr.memory.totalbytes" => return Some("memory.bytes".into()),
        "attr.kernel.name" => return Some("os.name".into()),
        "node.datacenter" | "NOMAD_DC" => "datacenter",
        _ => ["meta.", "node.meta.", "attr.", "node."]
            .iter()
            .find_map(|prefix| name.strip_prefix(prefix))?,
    };
    let label = label.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "_");
    report.needs(
        line,
        format!("a label on nodes for ${{{name}}}: orchctl label node NODE {label}=VALUE"),
    );
    Some(format!("labels.{label}"))
}

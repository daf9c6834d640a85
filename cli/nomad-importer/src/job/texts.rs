//! What may stand in any text of a job.

use serde_json::Value;

use crate::block::Node;
use crate::report::Report;

pub(super) fn inspect(node: &Node, report: &Report) {
    for attribute in &node.values {
        inspect_value(&attribute.name, attribute.line, &attribute.value, report);
    }
    for child in &node.children {
        inspect(&child.node, report);
    }
}

fn inspect_value(name: &str, line: usize, value: &Value, report: &Report) {
    for item in value.as_array().into_iter().flatten() {
        inspect_value(name, line, item, report);
    }
    let text = value.as_str().unwrap_or_default();
    if text.contains("\r\n") {
        report.note(
            line,
            format!("{name:.60} keeps its carriage returns, as on Nomad; a script fails on them"),
        );
    }
    for (offset, row) in text.lines().enumerate().filter(|(_, row)| row.contains(".consul")) {
        let hosts = row.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c));
        for host in hosts.map(|host| host.trim_matches('.')).filter(|host| is_consuls(host)) {
            let advice = "orch's are SERVICE.NAMESPACE.orch.internal, from an agent with --dns-listen";
            report.differs(
                report.line_within(line, offset),
                format!("only Consul answers to {host}; {advice}"),
            );
        }
    }
}

/// A datacenter may stand before the `consul`.
fn is_consuls(host: &str) -> bool {
    let mut labels = host.rsplit('.');
    labels.next() == Some("consul")
        && labels
            .take(2)
            .any(|label| ["service", "node", "query", "connect", "virtual", "ingress"].contains(&label))
}

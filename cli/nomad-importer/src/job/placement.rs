//! Datacenters, constraints, affinities and spread.

use super::context::Job;
use super::scope::attribute;
use crate::block::{Block, Node};
use crate::fields::{Yaml, map};

/// As Nomad and orch spell them.
const ARCHITECTURES: [(&str, &str); 7] = [
    ("amd64", "x86_64"),
    ("arm64", "aarch64"),
    ("arm", "arm"),
    ("386", "x86"),
    ("ppc64le", "powerpc64"),
    ("riscv64", "riscv64"),
    ("s390x", "s390x"),
];

/// Whether the constraint is a `distinct_hosts` that is switched on.
pub(super) fn separates(constraint: &Node) -> bool {
    let is_operator = constraint
        .peek("operator")
        .is_some_and(|operator| operator == "distinct_hosts");
    let value = is_operator.then(|| constraint.peek("value").unwrap_or_default());
    constraint
        .peek("distinct_hosts")
        .or(value)
        .is_some_and(|value| value != "false")
}

pub(super) fn of_job(job: &mut Block) -> Vec<Yaml> {
    let report = job.report;
    let line = job.line_of("datacenters");
    let mut constraints = Vec::new();
    let datacenters = job.texts("datacenters");
    // A Nomad node is in dc1 unless it says otherwise, so that name alone tells nothing.
    if !datacenters.iter().any(|name| name == "*") && datacenters.iter().any(|name| name != "dc1") {
        report.needs(
            line,
            format!(
                "nodes in the datacenter: orchctl label node NODE datacenter={}",
                datacenters[0]
            ),
        );
        let test = match &datacenters[..] {
            names if names.iter().any(|name| name.contains('*')) => {
                let patterns: Vec<_> = names
                    .iter()
                    .map(|name| regex_lite::escape(name).replace("\\*", ".*"))
                    .collect();
                map! {"operator": "regexp", "value": format!("^({})$", patterns.join("|"))}
            }
            [only] => map! {"value": only.as_str()},
            _ => map! {"operator": "in", "values": datacenters},
        };
        constraints.push(map! {"attribute": "labels.datacenter"}.and(test));
    }
    let line = job.line_of("node_pool");
    if let Some(pool) = job.text("node_pool").filter(|pool| pool != "default" && pool != "all") {
        report.needs(line, format!("nodes in the pool: orchctl label node NODE pool={pool}"));
        constraints.push(map! {"attribute": "labels.pool", "value": pool});
    }
    constraints
}

/// Tasks run together, so what one asks of its node holds for the group.
pub(super) fn of_group<'r>(group: &mut Block<'r>, tasks: &mut [Block<'r>], job: &Job) -> Yaml {
    let mut all = |kind| {
        tasks
            .iter_mut()
            .chain([&mut *group])
            .flat_map(|it| it.blocks(kind))
            .collect::<Vec<_>>()
    };
    let mut constraints = job.constraints.clone();
    let mut affinities = vec![];
    let mut spread = vec![];
    let mut is_distinct = false;
    for mut block in all("constraint") {
        match operation(&mut block) {
            (operator, value) if operator == "distinct_hosts" => {
                // Nomad ignores it too.
                block.discard("attribute");
                is_distinct |= value != "false";
            }
            (operator, value) if operator == "distinct_property" => {
                block.differs("distinct_property becomes a spread, which prefers distinct values but does not insist");
                let written = block.text("attribute").unwrap_or(value);
                spread.push(map! {"attribute": subject(&written, &block)});
            }
            (operator, value) => constraints.extend(conditions(&mut block, &operator, value)),
        }
    }
    for mut block in all("affinity") {
        let (operator, value) = operation(&mut block);
        let weight = block.number("weight").filter(|it| *it != 50);
        let found = conditions(&mut block, &operator, value).into_iter();
        affinities.extend(found.map(|condition| condition.and(map! {"weight": weight})));
    }
    for mut block in all("spread") {
        let written = block.text("attribute").unwrap_or_default();
        spread.push(map! {"attribute": subject(&written, &block)});
    }
    constraints.dedup();
    if job.is_per_node {
        if !affinities.is_empty() || !spread.is_empty() {
            group.report.note(
                group.node.line,
                "affinities and spread are left out: the job runs on every node",
            );
        }
        return map! {"constraints": constraints};
    }
    map! {"constraints": constraints, "affinities": affinities, "spread": spread, "distinctNodes": is_distinct}
}

/// The operator and the value, which may be written as `OPERATOR = VALUE`.
fn operation(block: &mut Block) -> (String, String) {
    let mut found = (
        block.text("operator").unwrap_or("=".into()),
        block.text("value").unwrap_or_default(),
    );
    for operator in "distinct_hosts distinct_property regexp version semver set_contains set_contains_any".split(' ') {
        if let Some(value) = block.text(operator) {
            found = (operator.into(), value);
        }
    }
    found
}

fn subject(written: &str, block: &Block) -> Option<String> {
    let name = written.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    let found = name.and_then(|name| attribute(name, block.node.line, block.report));
    if found.is_none() {
        block.differs(format!(
            "this is left out: {written:?} is not an attribute of a node; use a label"
        ));
    }
    found
}

fn conditions(block: &mut Block, operator: &str, mut value: String) -> Vec<Yaml> {
    let mut written = block.text("attribute").unwrap_or_default();
    if matches!(operator, "=" | "==" | "!=") && !written.contains("${") && value.contains("${") {
        std::mem::swap(&mut written, &mut value);
    }
    if [
        "${attr.driver.",
        "${attr.vault.",
        "${attr.consul.version",
        "${attr.nomad.",
    ]
    .iter()
    .any(|it| written.starts_with(it))
    {
        block.report.note(
            block.node.line,
            format!("the condition on {written} is left out: orch finds a node that can run the tasks"),
        );
        return Vec::new();
    }
    let Some(attribute) = subject(&written, block) else {
        return Vec::new();
    };
    let is_architecture = written == "${attr.cpu.arch}";
    if is_architecture && operator != "regexp" {
        let spelled = |name| {
            ARCHITECTURES
                .iter()
                .find(|known| known.0 == name)
                .map_or(name, |known| known.1)
        };
        value = value
            .split(',')
            .map(|name| spelled(name.trim()))
            .collect::<Vec<_>>()
            .join(",");
    } else if written == "${node.unique.id}" && !value.is_empty() {
        block.differs("a node has no id, so this is compared with its name; write that instead");
    } else if attribute == "node.name" && value.contains(char::is_uppercase) && !value.contains("${") {
        block
            .report
            .note(block.node.line, "the names of nodes are in lower case");
        value = if operator == "regexp" {
            format!("(?i){value}")
        } else {
            value.to_lowercase()
        };
    }
    let condition = |operator: &str, test: Yaml| {
        map! {"attribute": attribute.as_str(), "operator": (operator != "=").then_some(operator)}.and(test)
    };
    let members = || value.split(',').map(str::trim);
    match operator {
        _ if value.contains("${") || value.len() > 4096 => {}
        "is_set" => return vec![condition("exists", Yaml::Absent)],
        "is_not_set" => return vec![condition("absent", Yaml::Absent)],
        "!=" | "not" if value.is_empty() => return vec![condition("exists", Yaml::Absent)],
        _ if value.is_empty() => {}
        "=" | "==" | "is" => return vec![condition("=", map! {"value": value})],
        "!=" | "not" => return vec![condition("!=", map! {"value": value})],
        "regexp" if is_architecture => {
            let pattern = regex_lite::RegexBuilder::new(&value).size_limit(16 << 10).build();
            let matching = ARCHITECTURES
                .iter()
                .filter(|known| pattern.as_ref().is_ok_and(|it| it.is_match(known.0)));
            let names: Vec<_> = matching.map(|known| known.1).collect();
            if !names.is_empty() && block.report.affords(block.node.line, 16 << 10) {
                return vec![condition("in", map! {"values": names})];
            }
        }
        "<" | "<=" | ">" | ">=" | "regexp" => return vec![condition(operator, map! {"value": value})],
        "version" | "semver" => {
            return vec![condition(
                "version",
                map! {"value": members().map(range).collect::<Vec<_>>().join(", ")},
            )];
        }
        "set_contains_any" => return vec![condition("containsAny", map! {"values": members().collect::<Vec<_>>()})],
        "set_contains" | "set_contains_all" => {
            return members()
                .map(|member| condition("containsAny", map! {"values": vec![member]}))
                .collect();
        }
        _ => {}
    }
    block.differs(format!(
        "the condition {written} {operator} {value:?} is left out: orch cannot test that; use a label"
    ));
    Vec::new()
}

/// `~> 1.2` lets the last number grow, and a bare version is exact.
fn range(written: &str) -> String {
    match written.strip_prefix("~>").map(str::trim) {
        Some(version) if version.matches('.').count() > 1 => format!("~{version}"),
        Some(version) => format!(">={version}, ={}", version.split('.').next().unwrap_or_default()),
        None if written.starts_with(|c: char| c.is_ascii_digit()) => format!("={written}"),
        None => written.into(),
    }
}

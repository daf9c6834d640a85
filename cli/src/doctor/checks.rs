//! What is wrong with a cluster, given what was seen of it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use orch_api::{ControllerName, Node, NodePhase, Release};

use super::observe::Observed;
use super::report::Level::{Problem, Warning};
use super::report::Report;

pub(super) const MEND_STORE: &str =
    "Read the server's log. Check that its disk has room, and that etcd has a quorum: `etcdctl endpoint health`.";
/// Well above the time that a renewal takes to be stored, which looks like a clock that is behind.
const MOST_SKEW_SECONDS: f64 = 5.0;
const MOST_NAMED: usize = 10;

pub(super) fn judge(observed: &Observed, report: &mut Report) {
    if observed.servers().next().is_none() {
        let advice = "It may be full. Read the server's log, and check its disk or, on etcd, `etcdctl alarm list`.";
        // Every leader would seem dead, too.
        return report.add(
            Problem,
            "store",
            "it can be read, but no server has written to it",
            advice,
        );
    }
    report.pass("store", "it is read and written");
    for check in [servers, versions, leaders, clocks, nodes] {
        check(observed, report);
    }
}

/// None if there are none.
pub(super) fn listed(items: impl IntoIterator<Item = impl Display>) -> Option<String> {
    let mut items = items.into_iter();
    let named: Vec<_> = items.by_ref().take(MOST_NAMED).map(|item| item.to_string()).collect();
    match items.count() {
        _ if named.is_empty() => None,
        0 => Some(named.join(", ")),
        more => Some(format!("{} and {more} more", named.join(", "))),
    }
}

fn servers(observed: &Observed, report: &mut Report) {
    // One that was killed and has started again leaves its old record for a while.
    let is_served = |url: &str| observed.servers().any(|live| live.spec.url == url);
    let silent = observed
        .members
        .iter()
        .filter(|member| member.is_api_server() && !is_served(&member.spec.url));
    if let Some(names) = listed(silent.map(|member| &member.metadata.name)) {
        let advice = "Start it, or mend its way to etcd. If it is gone for good, its record goes within two minutes.";
        report.add(Problem, "servers", format!("silent: {names}"), advice);
    }
    for (url, error) in &observed.unready {
        let advice = "Check its --advertise, and any firewall. Clients here cannot fail over to it.";
        report.add(
            Warning,
            "servers",
            format!("{url} is alive, but does not serve this machine: {error}"),
            advice,
        );
    }
    for server in observed
        .servers()
        .filter(|server| !server.spec.root_key_problem.is_empty())
    {
        let text = format!("at {}, {}", server.spec.url, server.spec.root_key_problem);
        let advice = "Put the current file back before that server restarts. It would not start with this one.";
        report.add(Problem, "servers", text, advice);
    }
    report.pass("servers", format!("{} ready", observed.servers().count()));
}

fn versions(observed: &Observed, report: &mut Report) {
    let Some(version) = &observed.cluster.status.version else {
        let advice = "The keyring controller gives it one. Run `orch controller keyring`, or `orch server`.";
        return report.add(
            Problem,
            "versions",
            "the cluster has no version, so it cannot store secrets",
            advice,
        );
    };
    let running = observed.members.iter().filter(|member| !member.spec.stopped);
    let releases: BTreeSet<_> = running.clone().map(|member| &member.spec.version).collect();
    if releases.len() > 1 {
        let text = format!("members run {}", listed(&releases).unwrap_or_default());
        report.add(
            Warning,
            "versions",
            text,
            "Finish the upgrade; `orchctl cluster status` shows who runs what.",
        );
    }
    if observed.cluster.spec.hold {
        let advice = "Once there is no need to roll back, run `orchctl cluster release`.";
        report.add(Warning, "versions", format!("the cluster is held at {version}"), advice);
    }
    let own = Release::current();
    if !releases.contains(&own) {
        let text = format!("no member runs {own}, the version of this orchctl");
        report.add(Warning, "versions", text, "Use the orchctl of the servers' release.");
    }
    let is_newer = |node: &&Node| {
        let release = node
            .status
            .agent
            .as_ref()
            .and_then(|agent| agent.version.parse::<Release>().ok());
        release.as_ref() > observed.servers().map(|server| &server.spec.version).min()
    };
    if let Some(names) = listed(observed.nodes.iter().filter(is_newer).map(|node| &node.metadata.name)) {
        report.add(
            Warning,
            "versions",
            format!("agents newer than a server: {names}"),
            "Upgrade the servers first.",
        );
    }
    if let Some(names) = listed(
        observed
            .nodes
            .iter()
            .filter(|node| !node.knows(version.min(&own)))
            .map(|node| &node.metadata.name),
    ) {
        let advice = "Upgrade them. Until then they get no work that uses anything newer.";
        report.add(
            Warning,
            "versions",
            format!("agents older than the cluster: {names}"),
            advice,
        );
    }
    let unknown: BTreeSet<_> = running.flat_map(|member| &member.spec.unknown).collect();
    if let Some(records) = listed(unknown) {
        let advice = "A later build wrote that, and it is left as it is. Run that build, or a later release.";
        report.add(
            Problem,
            "versions",
            format!("members do not know all that is stored: {records}"),
            advice,
        );
    }
    report.pass(
        "versions",
        format!("the cluster is at {version}, and its members and orchctl run {own}"),
    );
}

fn leaders(observed: &Observed, report: &mut Report) {
    let controllers = ControllerName::known_to(observed.cluster.status.version.as_ref());
    if let Some(names) = listed(
        controllers
            .iter()
            .filter(|name| !observed.renewed.contains_key(name.as_str())),
    ) {
        let advice = "Run `orch server`, or `orch controller NAME`. If one runs, read its log.";
        report.add(Problem, "leaders", format!("no leader for {names}"), advice);
    }
    for member in observed
        .members
        .iter()
        .filter(|member| !member.spec.stopped && !member.spec.failure.is_empty())
    {
        let (check, advice) = if member.is_api_server() {
            (
                "store",
                "Read its log, and see `--etcd-compaction` in `orch server --help`.",
            )
        } else {
            (
                "leaders",
                "Read its log. If it is refused, mend its role; `orchctl get roles` lists them.",
            )
        };
        report.add(
            Problem,
            check,
            format!("{} fails: {}", member.metadata.name, member.spec.failure),
            advice,
        );
    }
    report.pass(
        "leaders",
        format!("each of the {} controllers has one", controllers.len()),
    );
}

fn clocks(observed: &Observed, report: &mut Report) {
    let mut hosts = BTreeMap::new();
    for (name, &ahead) in &observed.renewed {
        let lease = observed.leases.iter().find(|lease| lease.metadata.name == *name);
        let writer = lease.map_or(name, |lease| &lease.spec.holder);
        if let Some(member) = observed.members.iter().find(|member| member.metadata.name == *writer) {
            // A slow write only ever makes a clock look earlier.
            let latest = hosts.entry(&member.spec.host).or_insert(ahead);
            *latest = ahead.max(*latest);
        }
    }
    let skewed = hosts
        .iter()
        .filter(|(_, ahead)| ahead.abs() > MOST_SKEW_SECONDS)
        .map(|(host, ahead)| {
            format!(
                "{host} is {:.0} s {}",
                ahead.abs(),
                if *ahead > 0.0 { "ahead" } else { "behind" }
            )
        });
    if let Some(skews) = listed(skewed) {
        let advice = "Run NTP there and here. Tokens and periodic jobs go by these clocks.";
        report.add(Problem, "clocks", format!("against this machine, {skews}"), advice);
    }
    let skewed = observed
        .nodes
        .iter()
        .filter(|node| node.status.clock_ahead_seconds != 0 && !is_away(node));
    let skewed = skewed.map(|Node { metadata, status, .. }| {
        let ahead = status.clock_ahead_seconds;
        format!(
            "{} is {} s {}",
            metadata.name,
            ahead.unsigned_abs(),
            if ahead > 0 { "ahead" } else { "behind" }
        )
    });
    if let Some(skews) = listed(skewed) {
        let advice = "Run NTP there. Certificates, and the times of logs and events, go by a node's clock.";
        report.add(
            Problem,
            "clocks",
            format!("against the servers, the node {skews}"),
            advice,
        );
    }
    report.pass(
        "clocks",
        format!("those of servers, leaders and nodes agree within {MOST_SKEW_SECONDS} s"),
    );
}

fn is_away(node: &Node) -> bool {
    node.status.phase != NodePhase::Ready || node.status.agent_stopped
}

fn nodes(Observed { nodes, .. }: &Observed, report: &mut Report) {
    if nodes.is_empty() {
        report.add(
            Warning,
            "nodes",
            "there are none",
            "Run `orch agent` on a machine, with a server's join-token.",
        );
    }
    let sick = nodes
        .iter()
        .filter_map(|node| Some(format!("{} ({})", node.metadata.name, node.current_problem()?.message)));
    if let Some(names) = listed(sick) {
        let advice = "It takes work again by itself once that is mended. `orchctl describe node NAME` says more.";
        report.add(Problem, "nodes", format!("sick: {names}"), advice);
    }
    if let Some(names) = listed(
        nodes
            .iter()
            .filter(|node| is_away(node))
            .map(|node| &node.metadata.name),
    ) {
        let advice = "Check the machine and its agent's log. If it is gone for good, `orchctl delete node NAME`.";
        report.add(Warning, "nodes", format!("not ready: {names}"), advice);
    }
    let with_docker = nodes
        .iter()
        .filter(|node| node.status.drivers.iter().any(|name| name == "docker"))
        .count();
    report.pass("nodes", format!("{} ready, {with_docker} with Docker", nodes.len()));
}

#[cfg(test)]
mod tests {
    use orch_api::{AgentInfo, Member};

    use super::super::report::Level;
    use super::*;

    /// Two servers on the hosts `a` and `b`, and a node.
    fn healthy() -> Observed {
        let mut observed = Observed {
            nodes: vec![Node::default()],
            ..Observed::default()
        };
        observed.cluster.status.version = Some(Release::current());
        observed.nodes[0].status.phase = NodePhase::Ready;
        for host in ["a", "b"] {
            let mut member = Member::default();
            member.metadata.name = host.into();
            member.spec.host = host.into();
            member.spec.url = host.into();
            member.spec.component = Member::API_SERVER.into();
            member.spec.version = Release::current();
            observed.members.push(member);
        }
        let names = ControllerName::ALL.iter().map(|name| name.as_str()).chain(["a", "b"]);
        observed.renewed = names.map(|name| (name.into(), 0.0)).collect();
        observed
    }

    #[test]
    fn each_fault_is_one_finding_with_advice() {
        type Harm = fn(&mut Observed);
        let cases: [(Harm, &str); 18] = [
            (|_| {}, ""),
            (|it| it.renewed.clear(), "problem store it can be read"),
            (
                |it| it.renewed.retain(|name, _| name != "b"),
                "problem servers silent: b",
            ),
            (
                |it| {
                    it.members[1].spec.url = "a".into();
                    it.renewed.remove("b");
                },
                "",
            ),
            (
                |it| it.renewed.retain(|name, _| name != "drain"),
                "problem leaders no leader for drain",
            ),
            (
                |it| it.members[0].spec.failure = "refused".into(),
                "problem store a fails: refused",
            ),
            (
                |it| (it.members[0].spec.failure, it.members[0].spec.component) = ("refused".into(), "drain".into()),
                "problem leaders a fails: refused",
            ),
            (|it| it.renewed.extend([("b".into(), -5.0)]), ""),
            (
                |it| it.renewed.extend([("b".into(), -6.0)]),
                "problem clocks against this machine, b is 6 s behind",
            ),
            (|it| it.cluster.spec.hold = true, "warning versions the cluster is held"),
            (
                |it| it.cluster.status.version = None,
                "problem versions the cluster has no version",
            ),
            (
                |it| it.members[0].spec.version = "99.0.0".parse().unwrap(),
                "warning versions members run",
            ),
            (
                |it| {
                    it.nodes[0].status.agent = Some(AgentInfo {
                        version: "99.0.0".into(),
                        ..AgentInfo::default()
                    })
                },
                "warning versions agents newer",
            ),
            (
                |it| it.nodes[0].status.agent = Some(AgentInfo::default()),
                "warning versions agents older",
            ),
            (
                |it| it.members[0].spec.unknown = vec!["widgets/a".into()],
                "problem versions members do not know",
            ),
            (
                |it| it.nodes[0].status.phase = NodePhase::Down,
                "warning nodes not ready",
            ),
            (
                |it| it.nodes[0].status.problems = vec![Default::default()],
                "problem nodes sick",
            ),
            (
                |it| it.nodes[0].status.clock_ahead_seconds = -90,
                "problem clocks against the servers",
            ),
        ];
        for (harm, expected) in cases {
            let mut observed = healthy();
            let mut report = Report::default();
            harm(&mut observed);
            judge(&observed, &mut report);
            report.0.retain(|finding| finding.level != Level::Ok);
            let text = report.to_string();
            assert_eq!(text.lines().count(), if expected.is_empty() { 0 } else { 2 }, "{text}");
            assert!(
                text.split_whitespace()
                    .collect::<Vec<_>>()
                    .join(" ")
                    .starts_with(expected),
                "{text}"
            );
        }
    }
}

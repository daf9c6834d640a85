//! Nodes that are alive, and cannot run all that they are given.

use super::harness::*;

#[test]
fn a_problem_keeps_off_only_the_work_that_it_concerns() {
    for (driver, namespace, placed) in [
        ("", "", "0@n1"),
        ("process", "", "0@n1"),
        ("docker", "", "0@n0"),
        ("", "default", "0@n1"),
        ("", "other", "0@n0"),
    ] {
        let mut harness = Harness::new(&[2, 8], 1);
        let problem = NodeProblem {
            namespace: namespace.into(),
            ..NodeProblem::new(orch_api::ProblemReason::StartsFailing, "").of_driver(driver)
        };
        harness.edit_node(0, |node| {
            node.status.phase = NodePhase::Ready;
            node.status.problems = vec![problem];
            node.status
                .conditions
                .set(ConditionType::Ready, false, "Sick", "", Time::default());
        });
        assert_eq!(harness.settle(), placed, "{driver} {namespace}");
    }
}

#[test]
fn what_runs_on_a_sick_node_stays_and_what_is_stranded_there_moves() {
    let mut harness = Harness::new(&[4], 2).running();
    harness.edit_node(0, |node| node.status.problems = vec![NodeProblem::default()]);
    harness.change(1, |one| {
        one.status.ready = false;
        one.status.stranded = true;
    });
    assert_eq!(
        harness.settle(),
        "",
        "it has nowhere to go, and may yet start where it is"
    );
    harness.edit_node(1, |_| {});
    assert_eq!(
        harness.settle(),
        "1@n1 stop#1",
        "it serves nobody, so there is no reason to wait for its successor"
    );
}

#[test]
fn a_replacement_tries_every_other_node_and_then_the_one_that_failed_longest_ago() {
    let mut harness = Harness::new(&[2, 3, 4, 5], 1);
    harness.settle();
    for position in 0..7 {
        harness.report(position, Phase::Failed, DUE);
    }
    let nodes = Vec::from_iter(harness.allocations.iter().map(|one| &*one.spec.node_name.0));
    assert_eq!(nodes.join(" "), "n0 n1 n2 n3 n0 n1 n2 n3");
}

#[test]
fn a_plugin_is_not_preempted() {
    for (plugin, steps) in [(None, "preempt#0"), (Some(CsiPlugin::default()), "")] {
        let mut harness = Harness::new(&[1], 1).with(|group| group.tasks[0].csi_plugin = plugin);
        let agent = AgentInfo {
            version: orch_api::VERSION.into(),
            features: vec!["privileged".into()],
            ..AgentInfo::default()
        };
        harness.edit_node(0, |node| node.status.agent = Some(agent));
        harness.run();
        assert_eq!(harness.commands(), "v1");
        let mut urgent = job("urgent", 1);
        urgent.spec.priority = 90;
        harness.apply(urgent);
        assert_eq!(harness.settle(), steps);
    }
}

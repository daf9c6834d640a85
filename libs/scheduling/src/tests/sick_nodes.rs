//! Nodes that are alive, and cannot run all that they are given.

use super::bench::*;

#[test]
fn a_problem_keeps_off_only_the_work_that_it_concerns() {
    for (driver, namespace, placed) in [
        ("", "", "0@n1"),
        ("process", "", "0@n1"),
        ("docker", "", "0@n0"),
        ("", "default", "0@n1"),
        ("", "other", "0@n0"),
    ] {
        let mut bench = Bench::new(&[2, 8], 1);
        let problem = NodeProblem { namespace: namespace.into(), ..NodeProblem::new("Sick", "").of_driver(driver) };
        bench.edit_node(0, |node| {
            (node.status.phase, node.status.problems) = (NodePhase::Ready, vec![problem]);
            node.status.conditions.set(ConditionType::Ready, false, "Sick", "", Time::default());
        });
        assert_eq!(bench.settle(), placed, "{driver} {namespace}");
    }
}

#[test]
fn what_runs_on_a_sick_node_stays_and_what_is_stranded_there_moves() {
    let mut bench = Bench::new(&[4], 2).running();
    bench.edit_node(0, |node| node.status.problems = vec![NodeProblem::default()]);
    bench.change(1, |one| (one.status.ready, one.status.stranded) = (false, true));
    assert_eq!(bench.settle(), "", "it has nowhere to go, and may yet start where it is");
    bench.edit_node(1, |_| {});
    assert_eq!(bench.settle(), "1@n1 stop#1", "it serves nobody, so there is no reason to wait for its successor");
}

#[test]
fn a_replacement_tries_every_other_node_and_then_the_one_that_failed_longest_ago() {
    let mut bench = Bench::new(&[2, 3, 4, 5], 1);
    bench.settle();
    (0..7).for_each(|position| drop(bench.report(position, Phase::Failed, DUE)));
    let nodes = Vec::from_iter(bench.allocations.iter().map(|one| &*one.spec.node_name.0));
    assert_eq!(nodes.join(" "), "n0 n1 n2 n3 n0 n1 n2 n3");
}

#[test]
fn a_plugin_is_not_preempted() {
    for (plugin, steps) in [(None, "preempt#0"), (Some(CsiPlugin::default()), "")] {
        let mut bench = Bench::new(&[1], 1).with(|group| group.tasks[0].csi_plugin = plugin);
        let agent = AgentInfo {
            version: orch_api::VERSION.into(),
            features: vec!["privileged".into()],
            ..AgentInfo::default()
        };
        bench.edit_node(0, |node| node.status.agent = Some(agent));
        bench.run();
        assert_eq!(bench.commands(), "v1");
        let mut urgent = job("urgent", 1);
        urgent.spec.priority = 90;
        bench.apply(urgent);
        assert_eq!(bench.settle(), steps);
    }
}

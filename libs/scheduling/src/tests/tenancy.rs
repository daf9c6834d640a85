//! A node that serves one namespace gets no work of another.

use super::harness::*;

/// The job `j` of `default`, and `k` of `staging`, on nodes whose agents have these features.
fn two_namespaces(features: &[&[&str]]) -> Harness {
    let mut harness = Harness::new(&vec![4; features.len()], 1);
    for (index, features) in features.iter().enumerate() {
        let features = features.iter().map(ToString::to_string).collect();
        let agent = AgentInfo {
            version: VERSION.into(),
            features,
            ..AgentInfo::default()
        };
        harness.edit_node(index, |node| node.status.agent = Some(agent));
    }
    let mut other = job("k", 1);
    other.metadata.namespace = "staging".into();
    harness.apply(other);
    harness
}

#[test]
fn work_goes_to_a_node_that_serves_its_namespace() {
    let undecided: &[&str] = &[AgentInfo::ONE_NAMESPACE];
    for (features, placed) in [
        (&[undecided][..], "0@n0"),
        (&[undecided, undecided], "0@n0 0@n1"),
        (&[&["namespace:staging"], &["namespace:default"]], "0@n1 0@n0"),
        (&[&["namespace:default", "namespace:staging"]], "0@n0 0@n0"),
        (&[&[]], "0@n0 0@n0"),
    ] {
        assert_eq!(two_namespaces(features).settle(), placed, "{features:?}");
    }
}

#[test]
fn work_that_no_node_serves_says_so() {
    for feature in [AgentInfo::ONE_NAMESPACE, "namespace:default"] {
        let mut harness = two_namespaces(&[&[feature]]);
        assert_eq!(harness.settle(), "0@n0");
        let why = &harness.ready("k").message;
        assert!(why.contains("1 node serves only another namespace"), "{why}");
    }
}

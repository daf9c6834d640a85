//! Nodes and jobs for tests.

use orch_api::*;

pub(super) fn cores(count: u64) -> Resources {
    Resources {
        cpu: Cpu(count * 1000),
        memory: Bytes(count << 30),
    }
}

pub(super) fn node(index: usize, size: u64) -> Node {
    let mut node = Node {
        metadata: ObjectMeta::named(ObjectKey::global(&format!("n{index}"))),
        ..Node::default()
    };
    node.metadata.uid = Uid::from_random_bits(index as u128 + 1);
    node.status.capacity = cores(size);
    node.status.drivers = vec!["process".into()];
    node.status
        .conditions
        .set(ConditionType::Ready, true, "", "", Time::default());
    node.set_liveness(Liveness::Heard, "", Time::default());
    node
}

/// Each instance needs one core and 1Gi, and runs `v1`.
pub(super) fn job(name: &str, count: u32) -> Job {
    let resources = TaskResources {
        cpu: cores(1).cpu,
        memory: cores(1).memory,
        memory_max: None,
    };
    let task = Task {
        command: vec!["v1".into()],
        resources,
        ..Task::default()
    };
    let mut job = Job {
        metadata: ObjectMeta::named(ObjectKey::new("default", name)),
        ..Job::default()
    };
    job.spec.groups = vec![Group {
        name: "g".into(),
        count,
        tasks: vec![task],
        ..Group::default()
    }];
    job
}

pub(super) fn constraint(attribute: &str, operator: Operator, value: &str) -> Constraint {
    Constraint {
        attribute: attribute.into(),
        operator,
        value: value.into(),
        values: Vec::new(),
    }
}

pub(super) fn port(name: &str, number: Option<u16>) -> Port {
    Port {
        name: name.into(),
        r#static: number,
        ..Port::default()
    }
}

pub(super) fn is_live(allocation: &Allocation) -> bool {
    allocation.is_wanted() && matches!(allocation.status.phase, Phase::Pending | Phase::Running)
}

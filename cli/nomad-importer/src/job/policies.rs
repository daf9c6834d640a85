//! Updates, restarts, rescheduling and disconnects. What a job does not say is left to orch's defaults.

use orch_api::Span;

use super::context::Job;
use super::settings::span;
use crate::block::Block;
use crate::fields::{Yaml, map};

pub(super) fn translate(group: &mut Block, job: &Job, writes_to_host: bool, restart: Yaml) -> Yaml {
    let pace = if job.is_batch {
        for line in ["update", "migrate"]
            .map(|name| group.discard(name))
            .into_iter()
            .flatten()
        {
            group.report.note(
                line,
                "this is left out: batch work is replaced at once, and may finish on a draining node",
            );
        }
        Yaml::Absent
    } else {
        let most = group
            .block("migrate")
            .number("max_parallel")
            .filter(|most| *most > 1 && !job.is_per_node);
        update(group.block("update"), job, writes_to_host).and(map! {"drain": map! {"maxParallel": most}})
    };
    pace.and(
        map! {"restart": restart, "reschedule": reschedule(group.block("reschedule")), "disconnect": disconnect(group)},
    )
}

fn update(mut block: Block, job: &Job, writes_to_host: bool) -> Yaml {
    let mut canaries = block.number("canary").filter(|canaries| *canaries > 0);
    if job.is_per_node && canaries.take().is_some() {
        block.differs("canary is left out: a job on every node is updated node by node, without promotion");
    }
    let health = block.text("health_check");
    if health.as_deref() == Some("manual") {
        block.differs("health_check = \"manual\" is left out: checks decide; to decide yourself, use canaries");
    }
    let update = map! {
        // To Nomad, 0 is all at once.
        "maxParallel": block.number("max_parallel").filter(|most| *most != 1).map(|most| if most == 0 { 100_000 } else { most }),
        "canaries": canaries,
        "autoPromote": block.is("auto_promote") && canaries.is_some(),
        "autoRevert": block.is("auto_revert"),
        "healthCheck": (health.as_deref() == Some("task_states")).then_some("running"),
        "minHealthyTime": span(&mut block, "min_healthy_time", 1),
        "healthyDeadline": span(&mut block, "healthy_deadline", 300),
        "progressDeadline": span(&mut block, "progress_deadline", 600).filter(|deadline| !deadline.0.is_zero()),
    };
    map! {"exclusive": Yaml::false_if(canaries.is_some() && writes_to_host), "update": update}
}

/// orch has one policy for a group, which is that of its first main task.
pub(super) fn restart(group: &mut Block, tasks: &mut [Block]) -> Yaml {
    group.hand_down(&["restart"], tasks);
    let first_main = tasks.iter().position(|task| !task.has("lifecycle")).unwrap_or(0);
    let of_task = |task: &mut Block| {
        let mut block = task.block("restart");
        map! {
            "attempts": block.number("attempts").filter(|attempts| *attempts != 2),
            "interval": span(&mut block, "interval", 1800),
            "delay": span(&mut block, "delay", 1),
            "onExhausted": (block.text("mode").as_deref() == Some("delay")).then_some("wait"),
        }
    };
    let policies: Vec<_> = tasks.iter_mut().map(of_task).collect();
    let chosen = policies.get(first_main).cloned().unwrap_or_default();
    for (task, _) in tasks.iter().zip(policies).filter(|(_, policy)| *policy != chosen) {
        task.differs("this task restarts by the policy of the group's first main task; a group has only one");
    }
    chosen
}

fn reschedule(mut block: Block) -> Yaml {
    let attempts = block.number("attempts");
    let delay = span(&mut block, "delay", 5);
    let longest = block
        .duration("max_delay")
        .filter(|longest| *longest >= delay.unwrap_or(Span::seconds(5)));
    let attempts = if attempts.is_some() && block.is("unlimited") {
        None
    } else {
        attempts
    };
    block.discard("unlimited");
    map! {"attempts": attempts, "delay": delay.filter(|delay| !delay.0.is_zero()), "maxDelay": longest}
}

fn disconnect(group: &mut Block) -> Yaml {
    let mut block = group.block("disconnect");
    let lost_after = span(&mut block, "lost_after", 0).or(span(group, "max_client_disconnect", 0));
    let stays = group.is("prevent_reschedule_on_lost") | (block.flag("replace") == Some(false));
    map! {"lostAfter": lost_after, "replace": Yaml::false_if(stays)}
}

//! An upgrade amid the faults: held or not, with servers that go back, agents that lag, and users who cannot wait.

use std::time::Duration;

use orch_api::wire::{Action, Write};
use orch_api::{Cluster, Job, JobVersion, Kind, Member, Object, ObjectKey, Release, V0_1};
use orch_client::Change;
use orch_state::State;
use serde_json::json;

use crate::agent::Agent;
use crate::environment::{Scenario, version_until};
use crate::store::Commit;
use crate::violation::{Violation, require};
use crate::world::World;

/// In the name of all that is new. The checks go by this, and not by the marks that the rules go by.
const NEW: &str = "specimen";

pub(crate) fn hold(is_held: bool) -> Write {
    Write::new(
        Action::Patch,
        Kind::Cluster,
        Cluster::key(),
        &json!({"spec": {"hold": is_held}}),
    )
}

/// For one seed in three. Every process is upgraded by `calm_at`.
pub(crate) fn plan_upgrade(world: &mut World, calm_at: Duration) {
    let World {
        environment,
        servers,
        agents,
        planned,
        ..
    } = world;
    if environment.random.u8(..3) > 0 {
        return;
    }
    for agent in agents.iter_mut() {
        agent.upgrade_at = Some(environment.within(calm_at * 2).min(calm_at));
    }
    // In half of them only the agents are left, as the version is slow to advance after crashes.
    if environment.random.bool() {
        return;
    }
    for server in servers.iter_mut() {
        server.upgrade_at = Some(environment.within(calm_at / 4));
    }
    if environment.random.bool() {
        planned.extend([
            (Duration::ZERO, hold(true)),
            (environment.within(calm_at / 2), hold(false)),
        ]);
    }
}

/// An old server is upgraded when its time comes, or when the cluster has left it behind and it would exit.
pub(crate) fn upgrade(world: &mut World, calm_at: Duration) {
    let World {
        environment,
        servers,
        agents,
        store,
        ..
    } = world;
    let now = environment.now;
    let may_go_back = *store.state.cluster_version() == V0_1;
    for server in servers {
        server.upgrade_at = match server.upgrade_at {
            Some(due_at) if now >= due_at || !may_go_back => None,
            None if may_go_back && now < calm_at / 2 && environment.random.u32(..1000) == 0 => {
                Some(environment.within(Duration::from_secs(20)))
            }
            _ => continue,
        };
        environment.trace(format_args!(
            "{} moves to {}",
            server.member.metadata.name,
            version_until(server.upgrade_at)
        ));
        server.crash(server.faults.down.max(now + Duration::from_millis(500)), environment);
    }
    for agent in agents {
        if agent.upgrade_at.take_if(|due_at| now >= *due_at).is_some() {
            environment.trace(format_args!("{} is upgraded", agent.name));
        }
    }
}

/// Tries a new kind, field or value, whether or not the cluster is ready for it.
pub(crate) fn use_something_new(world: &mut World) -> Option<Write> {
    let random = &mut world.environment.random;
    let job = random.choice(world.store.state.objects::<Job>())?;
    let key = job.metadata.key();
    let mut body = json!(job);
    let group = &mut body["spec"]["groups"][0];
    // What an agent must know may move an instance.
    match random.u8(..if world.scenario == Scenario::Undisturbed { 2 } else { 6 }) {
        0 => {
            let key = ObjectKey::new("default", &format!("new{}", random.u8(..)));
            return Some(Write::new(
                Action::Create,
                Kind::from_plural("specimens")?,
                key.clone(),
                &json!({"metadata": key}),
            ));
        }
        1 => group["specimenNote"] = "x".into(),
        2 => group["update"]["healthCheck"] = NEW.into(),
        3 => {
            (group[NEW], group["tasks"][0]["command"]) =
                ("x".into(), json!([format!("new-{}", job.metadata.generation)]))
        }
        _ => group[NEW] = "x".into(),
    }
    Some(Write::new(Action::Update, Kind::Job, key, &body))
}

pub(crate) fn check_commit(state: &State, commit: &Commit, agents: &[Agent]) -> Result<(), Violation> {
    for change in &commit.changes {
        let Change::Put(object) = change else { continue };
        let name = &object.metadata().name;
        match object {
            Object::Member(member) if member.spec.renewals <= 1 => check_members(state)?,
            Object::Cluster(_) => check_members(state)?,
            Object::Allocation(allocation) if allocation.is_wanted() => {
                let is_old = agents
                    .iter()
                    .any(|it| it.name == allocation.spec.node_name && it.upgrade_at.is_some());
                let version = is_old
                    .then(|| state.object::<JobVersion>(&allocation.version_key()))
                    .flatten();
                let is_too_new = version.is_some_and(|it| json!(it).to_string().contains(&format!("\"{NEW}\"")));
                require(!is_too_new, || {
                    format!("{name} was given to an agent that does not understand it")
                })?;
            }
            _ => {}
        }
        let is_early = *state.cluster_version() == V0_1 && json!(object).to_string().to_lowercase().contains(NEW);
        require(!is_early, || {
            format!("{name} holds something new before the cluster's version does")
        })?;
    }
    Ok(())
}

fn check_members(state: &State) -> Result<(), Violation> {
    let older = state
        .objects::<Member>()
        .into_iter()
        .find(|member| member.spec.version < *state.cluster_version());
    older.map_or(Ok(()), |member| {
        Err(format!("{} is older than the cluster", member.metadata.name))
    })
}

pub(crate) fn check_settled(state: &State) -> Result<(), Violation> {
    require(*state.cluster_version() == Release::current(), || {
        "the cluster's version never advanced".into()
    })
}

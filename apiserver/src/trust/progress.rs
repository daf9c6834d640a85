//! When the cluster moves to a new token key or CA, and who has yet to follow.

use orch_api::wire::credentials::{Report, Straggler};
use orch_api::{CredentialsStatus, HeldKey, HeldKeys, KeyRotation, Member, Node, NodePhase, Time, V0_2};
use orch_state::{State, version_obstacle};

/// One that is merely restarting counts too.
fn servers(state: &State) -> Vec<Member> {
    let mut members = state.objects::<Member>();
    members.retain(|member| member.spec.component == Member::API_SERVER);
    members
}

/// What the cluster should record, given the keys that its servers have.
pub(crate) fn next_status(state: &State) -> CredentialsStatus {
    let servers = servers(state);
    let held = |of: fn(&HeldKeys) -> &[HeldKey]| Vec::from_iter(servers.iter().map(|it| of(&it.spec.held_keys)));
    let status = &state.credentials;
    CredentialsStatus {
        token_key: advance(&status.token_key, &held(|it| &it.token_keys)),
        authority: advance(&status.authority, &held(|it| &it.authorities)),
        ..status.clone()
    }
}

fn advance(rotation: &KeyRotation, servers: &[&[HeldKey]]) -> KeyRotation {
    let mut next = rotation.clone();
    let is_shared = |key: &&HeldKey| servers.iter().all(|held| held.contains(key));
    let Some(shared) = servers.first().and_then(|held| held.iter().rfind(is_shared)) else {
        return next;
    };
    if shared.number > next.active {
        next.active = shared.number;
        next.id.clone_from(&shared.id);
    }
    // A cluster that was started with a pruned file learns from it what is retired.
    let oldest = servers.iter().filter_map(|held| Some(held.first()?.number)).min();
    next.oldest = next.oldest.max(oldest.unwrap_or_default());
    next
}

/// `own` are this server's keys, which its Member does not show before version 0.2.0.
pub(crate) fn report(state: &State, own: &HeldKeys, now: Time) -> Report {
    let active = state.credentials.active();
    let members = state.objects::<Member>().into_iter();
    let members = members.filter(|member| !member.spec.stopped && member.spec.keys.is_behind(active));
    let nodes = state.objects::<Node>().into_iter();
    let nodes = nodes.filter(|node| !node.spec.enrolment.is_empty() && node.status.keys.is_behind(active));
    let members = members.map(|member| lagging_member(&member, now));
    Report {
        credentials: state.credentials.clone(),
        obstacles: obstacles(state, own),
        behind: members.chain(nodes.map(|node| lagging_node(&node))).collect(),
    }
}

fn obstacles(state: &State, own: &HeldKeys) -> Vec<String> {
    if let Some(obstacle) = version_obstacle(state, &V0_2).filter(|_| *own != HeldKeys::default()) {
        return vec![format!("the new keys need {obstacle}")];
    }
    let servers = servers(state);
    let mut obstacles = Vec::new();
    let mut note = |what: &str, rotation: &KeyRotation, of: fn(&HeldKeys) -> &[HeldKey]| {
        let newest = servers.iter().filter_map(|server| of(&server.spec.held_keys).last());
        let Some(next) = newest
            .max_by_key(|key| key.number)
            .filter(|key| key.number > rotation.active)
        else {
            return;
        };
        for server in servers.iter().filter(|it| !of(&it.spec.held_keys).contains(next)) {
            obstacles.push(format!(
                "the {what} {} ({}) waits for the root key file of {}, at {}{}",
                next.number,
                next.id,
                server.metadata.name,
                server.spec.url,
                if server.spec.stopped { ", which is stopped" } else { "" },
            ));
        }
    };
    note("token key", &state.credentials.token_key, |held| &held.token_keys);
    note("CA", &state.credentials.authority, |held| &held.authorities);
    let troubled = servers
        .iter()
        .filter(|it| !it.spec.stopped && !it.spec.root_key_problem.is_empty());
    obstacles.extend(troubled.map(|it| format!("at {}, {}", it.spec.url, it.spec.root_key_problem)));
    obstacles
}

fn lagging_member(member: &Member, now: Time) -> Straggler {
    let is_live = now.since(member.spec.renewed_at.unwrap_or_default()) <= Member::SILENT_AFTER;
    let advice = if !is_live {
        "is silent"
    } else if member.spec.component == Member::API_SERVER {
        "moves by itself"
    } else {
        "moves with its kubeconfig; if that is a copy, copy it again from a server"
    };
    Straggler {
        name: format!("member/{}", member.metadata.name),
        keys: member.spec.keys,
        is_live,
        advice: advice.into(),
    }
}

fn lagging_node(node: &Node) -> Straggler {
    let is_live = node.status.phase == NodePhase::Ready && !node.status.agent_stopped;
    let advice = if !node.knows(&V0_2) {
        "has an agent of 0.1.0, which keeps trusting the old CA and changes its token only once refused; upgrade it"
    } else if is_live {
        "moves by itself"
    } else {
        "is away, and moves by itself when it returns"
    };
    Straggler {
        name: format!("node/{}", node.metadata.name),
        keys: node.status.keys,
        is_live,
        advice: advice.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cluster_moves_to_the_newest_key_that_every_server_has_and_never_back() {
        let key = |word: &str| HeldKey {
            number: word[..1].parse().unwrap(),
            id: word.into(),
        };
        for (case, (oldest, active), servers, expected) in [
            ("one server lacks it", (0, 0), &["0a 1b", ""][..], (0, 0)),
            ("all have it", (0, 0), &["0a 1b", "0a 1b 2c"], (0, 1)),
            ("each file was rotated by itself", (0, 0), &["0a 1b", "0a 1c"], (0, 0)),
            ("a new cluster with a pruned file", (0, 0), &["2c", "2c"], (2, 2)),
            ("only one file is pruned", (0, 1), &["1b", "0a 1b"], (0, 1)),
            ("an old file is back", (2, 2), &["0a 1b 2c"], (2, 2)),
            ("no server", (0, 0), &[], (0, 0)),
        ] {
            let held = Vec::from_iter(servers.iter().map(|it| Vec::from_iter(it.split_whitespace().map(key))));
            let rotation = KeyRotation {
                active,
                oldest,
                id: String::new(),
            };
            let next = advance(&rotation, &Vec::from_iter(held.iter().map(Vec::as_slice)));
            assert_eq!((next.oldest, next.active), expected, "{case}");
        }
    }
}

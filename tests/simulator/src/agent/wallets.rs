//! Runs the real wallets of an agent's tasks against the model of Vault.

use std::collections::BTreeMap;
use std::time::Duration;

use orch_agent_core::Workload;
use orch_agent_core::vault::{Errand, Failure, Fault, Offer, Query, Step, Wallet};
use orch_api::{Allocation, ObjectKey, Uid};
use orch_authorization::end_of_identity;

use super::services::Surroundings;
use crate::clock::NEVER;
use crate::control_plane::ControlPlane;
use crate::host::Host;

/// By allocation and task. The wallets themselves are the host's, since they outlast the agent.
#[derive(Default)]
pub(super) struct Renewers {
    each: BTreeMap<(Uid, usize), Renewer>,
    /// When the API was last there to give an identity.
    pub(super) api_answered_at: Duration,
}

#[derive(Default)]
struct Renewer {
    offer: Offer,
    /// None until its task has asked for something.
    allocation: Option<ObjectKey>,
    due_at: Duration,
}

pub(super) fn query() -> Query {
    Query {
        path: "creds".into(),
        parameters: Vec::new(),
    }
}

impl Renewers {
    /// Each wallet goes through its stored form.
    pub(super) fn resume(host: &mut Host) -> Self {
        for wallet in host.wallets.values_mut() {
            let stored = serde_json::to_vec(wallet).and_then(|json| serde_json::from_slice(&json));
            *wallet = stored.expect("a wallet reads as it was written");
        }
        Self {
            each: host.wallets.keys().map(|key| (*key, Renewer::default())).collect(),
            ..Self::default()
        }
    }

    /// Asking begins a login.
    pub(super) fn offer(&mut self, workload: &Workload, task: usize) -> &Offer {
        let renewer = self.each.entry((workload.uid(), task)).or_default();
        if renewer.allocation.replace(workload.assignment.key.clone()).is_none() {
            renewer.due_at = Duration::ZERO;
        }
        &renewer.offer
    }
}

/// Returns whether an offer has changed.
pub(super) fn step(plane: &ControlPlane, around: &mut Surroundings) -> bool {
    let Surroundings {
        services,
        host,
        environment,
    } = around;
    let now = environment.now;
    let has_api = services.renewers.api_answered_at == now;
    let mut has_news = false;
    for (key @ (uid, _), renewer) in &mut services.renewers.each {
        let wallet: &mut Wallet = host.wallets.entry(*key).or_default();
        if services.table.has_finished(*uid) && !wallet.is_closed() {
            wallet.close();
        } else if now < renewer.due_at {
            continue;
        } else if renewer.allocation.is_some() {
            wallet.want([query()].into(), true);
        }
        let allocation = renewer.allocation.clone().unwrap_or_default();
        let stored = plane.store.get::<Allocation>(&allocation);
        let has_identity = has_api && stored.is_some_and(|one| end_of_identity(&plane.store.state, one).is_none());
        renewer.due_at = match wallet.next(now) {
            Step::Done | Step::Wait(None) => NEVER,
            Step::Wait(Some(time)) => time,
            Step::Do(errand) => {
                let outcome = if errand == Errand::LogIn && !has_identity {
                    Err(Failure::new(Fault::Away, "the API gives it no identity"))
                } else {
                    environment.vault.answer(&errand, wallet, &allocation.namespace, now)
                };
                wallet.done(errand, outcome, now, now, environment.random.u64(..));
                now
            }
        };
        if let Some(offer) = wallet.offer(now).filter(|offer| *offer != renewer.offer) {
            renewer.offer = offer;
            has_news = true;
        }
    }
    services.sources.changes += u64::from(has_news);
    has_news
}

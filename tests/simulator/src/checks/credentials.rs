//! What a task has from Vault keeps working.

use std::time::Duration;

use orch_agent_core::with_token_file;
use orch_api::ChangeAction;

use super::facts::{Check, Scene};
use crate::clock::{NEVER, seconds};
use crate::host::Instance;
use crate::situation::{Coverage, Situation};
use crate::vault::TTL;
use crate::violation::{Invariant, Verdict};

/// For a renewal to show that it is dead, for the longest wait between two tries, and for a stop.
const TIME_TO_REPLACE: Duration = seconds(55);

#[derive(Default)]
pub(super) struct Credentials {
    pub(super) coverage: Coverage,
    /// By machine, how long its agent has been down in all.
    neglect: Vec<Duration>,
    looked_at: Duration,
}

impl Check for Credentials {
    fn look(&mut self, instances: &[Instance], scene: &Scene) -> Verdict {
        let (world, now) = (scene.world, scene.now);
        let vault = &world.environment.vault;
        let gap = now - std::mem::replace(&mut self.looked_at, now);
        self.neglect.resize(world.machines.len(), Duration::ZERO);
        for (neglect, machine) in self.neglect.iter_mut().zip(&world.machines) {
            if now < machine.host.faults.agent_down {
                *neglect += gap;
            }
        }
        for process in instances
            .iter()
            .map(|one| one.main)
            .filter(|process| process.run.spec().vault.is_some())
        {
            let run = &process.run;
            let task = with_token_file(run.spec(), false);
            let follows = !run.workload.job_type().is_batch()
                && task
                    .templates
                    .iter()
                    .all(|one| one.on_change.action() != ChangeAction::None);
            // With a lost record or a twin, a task's wallet may be gone or closed.
            let is_looked_after = !world.causes.forgetful.contains(&run.node);
            for value in &process.values {
                let Some((ends, latest_end)) = vault.ends_of(value) else {
                    continue;
                };
                let is_lease = vault.issued[value].token.is_some();
                if latest_end != NEVER {
                    self.coverage.reach(Situation::CredentialNearsItsEnd);
                } else if now < vault.away_until {
                    self.coverage.reach(Situation::TaskOutlastsSealedVault);
                }
                let is_excused = ends == latest_end || vault.away_for + self.neglect[run.machine] > TTL * 3 / 5;
                let is_replaceable = is_lease && follows && !world.causes.harmed.contains(&run.node);
                let is_overdue = now > ends.max(world.causes.faults_end) + TIME_TO_REPLACE;
                if is_looked_after && now >= ends && (!is_excused || (is_replaceable && is_overdue)) {
                    return Invariant::CredentialsKeepWorking
                        .broken(format!("{run} has a credential that ended at {ends:?}"));
                }
            }
        }
        Ok(())
    }
}

//! What `why` says of running tasks that Vault does not serve.

use orch_api::{Allocation, Job, Phase};

use crate::why::{DETAIL, qualify};

const MOST_SHOWN: usize = 3;

/// The first few, each with its allocation's name.
pub fn troubles<'a>(allocations: impl IntoIterator<Item = &'a Allocation>) -> Vec<String> {
    let is_troubled = |one: &&Allocation| one.status.phase == Phase::Running && !one.status.vault_trouble.is_empty();
    let mut troubled = allocations.into_iter().filter(is_troubled);
    let describe = |one: &Allocation| format!("{}, {}", one.metadata.key(), one.status.vault_trouble);
    let mut lines = Vec::from_iter(troubled.by_ref().take(MOST_SHOWN).map(describe));
    lines.extend(
        Some(troubled.count())
            .filter(|more| *more > 0)
            .map(|more| format!("and {more} more")),
    );
    lines
}

/// `lines` are what [`crate::why::explain`] says. A job whose credentials may run out is not called ready.
pub fn added_to(mut lines: Vec<String>, job: &Job, troubles: Vec<String>) -> Vec<String> {
    if !troubles.is_empty() {
        qualify(&mut lines, job, "has trouble with Vault");
        lines.push("Its tasks keep what they have from Vault, which may run out:".into());
        lines.extend(troubles.into_iter().map(|trouble| format!("{DETAIL}{trouble}")));
    }
    lines
}

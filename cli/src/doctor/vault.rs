//! Whether Vault serves the tasks that run.

use orch_api::{Allocation, V0_2, Vault};
use orch_client::{Client, ClientError};
use orch_diagnosis::vault::troubles;

use super::observe::Observed;
use super::report::Level::{Problem, Warning};
use super::report::Report;

const CHECK: &str = "vault";

/// Says nothing of a cluster that has none.
pub(super) async fn check(client: &Client, observed: &Observed, report: &mut Report) {
    if observed.cluster.status.version.as_ref() >= Some(&V0_2)
        && let Err(error) = ask(client, report).await
    {
        report.add(
            Warning,
            CHECK,
            format!("cannot ask: {error}"),
            "It needs `list` on vaults and allocations.",
        );
    }
}

async fn ask(client: &Client, report: &mut Report) -> Result<(), ClientError> {
    let vaults: Vec<Vault> = client.list("", "", "").await?;
    let Some(vault) = Vault::in_use(&vaults) else {
        return Ok(());
    };
    let running: Vec<Allocation> = client.list("", "", "status.phase=Running").await?;
    if let found @ [_, ..] = &troubles(&running)[..] {
        let advice = "Mend Vault or the secret before the tasks' leases run out. See `orchctl why JOB`.";
        report.add(Problem, CHECK, found.join("; "), advice);
    }
    report.pass(
        CHECK,
        format!("no running task has trouble with {}", vault.spec.address),
    );
    Ok(())
}

//! Whether the servers can use each identity provider.

use orch_api::{IdentityProvider, Reason, V0_2};
use orch_client::Client;

use super::checks::listed;
use super::observe::Observed;
use super::report::Level::{Problem, Skipped, Warning};
use super::report::Report;

const CHECK: &str = "sign-on";

/// Says nothing of a cluster that has none.
pub(super) async fn check(client: &Client, observed: &Observed, report: &mut Report) {
    let version = observed.cluster.status.version.as_ref();
    if version.is_none_or(|version| *version < V0_2) {
        return;
    }
    let providers = match client.list::<IdentityProvider>("", "", "").await {
        Ok(providers) => providers,
        Err(error) if error.reason() == Some(Reason::Forbidden) => {
            return report.add(
                Skipped,
                CHECK,
                error,
                "It needs `list` on identityproviders, which viewer has.",
            );
        }
        Err(error) => return report.add(Warning, CHECK, format!("cannot ask: {error}"), "Run this again."),
    };
    for provider in &providers {
        if let Some(problem) = provider.problem() {
            let text = format!("the IdentityProvider {}: {problem}", provider.metadata.name);
            let advice = "Mend the provider or its spec. Tokens that are signed with known keys still work.";
            report.add(Problem, CHECK, text, advice);
        }
    }
    if let Some(names) = listed(providers.iter().map(|provider| &provider.metadata.name)) {
        report.pass(CHECK, format!("the servers reach {names}"));
    }
}

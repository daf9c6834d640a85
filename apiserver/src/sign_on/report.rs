//! Has each provider's status say what this server finds, and keep its keys.

use std::collections::BTreeMap;
use std::time::Duration;

use orch_api::wire::{Action, Write};
use orch_api::{IdentityProvider, IdentityProviderStatus, Kind, Member, Uid};
use orch_state::{Filter, State};
use tokio::time::{Instant, sleep};

use super::provider::{Known, Provider};
use super::providers::Providers;
use crate::cache::{Bookmarks, Start};
use crate::reader::Reader;
use crate::writer::Writer;

/// For what nothing announces: a Secret that comes or goes, a server that has left, and a write that failed.
const INTERVAL: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(100);

/// What one server has to say of a provider.
struct Finding<'a> {
    server: &'a str,
    problem: Option<String>,
    /// Only once for each time that they are fetched, so that two servers which disagree do not write in turn for ever.
    keys: Option<String>,
}

pub(crate) async fn keep_reporting(providers: &Providers, reader: &Reader, writer: &Writer, own_url: &str) {
    let mut reported = BTreeMap::new();
    loop {
        let all = vec![Filter::all(Kind::IdentityProvider)];
        let watcher = reader.cache.watch(all, Start::Now, Bookmarks::Never).ok();
        let current = providers.current();
        let before: BTreeMap<Uid, Instant> = std::mem::take(&mut reported);
        for provider in &current {
            let known = provider.known();
            let Some(asked_at) = known.asked_at else { continue };
            let uid = provider.object.metadata.uid;
            let is_news = before.get(&uid) != Some(&asked_at);
            let write = status_write(&reader.state(), provider, &known, own_url, is_news);
            if let Some(write) = write
                && let Err(status) = writer.as_server().one(write).await
            {
                tracing::debug!(%status, provider = provider.name(), "cannot store an identity provider's status");
                continue;
            }
            reported.insert(uid, asked_at);
        }
        let is_idle = current.is_empty();
        drop(current);
        if let Some(watcher) = watcher {
            tokio::select! {
                _ = watcher.next() => {}
                () = providers.learned.notified() => {}
                () = sleep(INTERVAL), if !is_idle => {}
            }
        }
        sleep(PAUSE).await;
    }
}

fn status_write(state: &State, provider: &Provider, known: &Known, server: &str, is_news: bool) -> Option<Write> {
    let own = &provider.object.metadata;
    let stored: IdentityProvider = state.object(&own.key())?;
    if (stored.metadata.uid, stored.metadata.generation) != (own.uid, own.generation) {
        return None;
    }
    let lacks_secret = || provider.client_secret(state).err().map(|status| status.message);
    let finding = Finding {
        server,
        problem: known.failure.clone().or_else(lacks_secret),
        keys: (is_news && known.failure.is_none()).then(|| serde_json::json!(known.keys).to_string()),
    };
    let members = state.objects::<Member>();
    let is_server = |url: &str| members.iter().any(|it| it.is_api_server() && it.spec.url == url);
    let status = decide(&stored, finding, is_server);
    let new = IdentityProvider {
        status,
        ..stored.clone()
    };
    (new != stored).then(|| Write::new(Action::UpdateStatus, Kind::IdentityProvider, own.key(), &new))
}

fn decide(stored: &IdentityProvider, finding: Finding, is_server: impl Fn(&str) -> bool) -> IdentityProviderStatus {
    let mut status = stored.status.clone();
    let is_current = status.observed_generation == stored.metadata.generation;
    status.observed_generation = stored.metadata.generation;
    let is_of_another = |server: &str| server != finding.server && is_server(server);
    status.problems.retain(|server, _| is_current && is_of_another(server));
    // Others would only take it out again.
    let problem = finding.problem.filter(|_| is_server(finding.server));
    status
        .problems
        .extend(problem.map(|problem| (finding.server.into(), problem)));
    if let Some(keys) = finding.keys {
        status.keys = keys;
        status.keys_from = stored.spec.issuer.clone();
    }
    status
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_server_speaks_only_for_itself_and_for_those_that_are_gone() {
        for (generation, problem, expected) in [
            (1, None, json!({"b": "old"})),
            (1, Some("new"), json!({"a": "new", "b": "old"})),
            (2, None, json!({})),
        ] {
            let status =
                json!({"observedGeneration": 1, "keys": "kept", "problems": {"a": "old", "b": "old", "gone": "old"}});
            let stored =
                serde_json::from_value(json!({"metadata": {"generation": generation}, "status": status})).unwrap();
            let finding = Finding {
                server: "a",
                problem: problem.map(String::from),
                keys: None,
            };
            let status = decide(&stored, finding, |server| server != "gone");
            assert_eq!((json!(status.problems), status.keys.as_str()), (expected, "kept"));
        }
    }
}

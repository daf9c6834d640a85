//! The cluster's API servers: this one's address, and the way to the others.

use std::collections::BTreeSet;
use std::sync::Arc;

use http::HeaderValue;
use orch_api::Member;
use orch_client::{Client, ClientError, Config, ServerUrl};
use orch_state::State;
use parking_lot::Mutex;

use crate::trust::Authorities;

/// Marks a request from another API server, which gets the agent's answer as it is, and is not passed on again.
pub(crate) const FORWARDED_HEADER: &str = "orch-forwarded";

pub(crate) struct Peers {
    pub(crate) own_url: ServerUrl,
    authorities: Arc<Authorities>,
    header: Mutex<Option<HeaderValue>>,
}

impl Peers {
    pub(crate) fn new(own_url: ServerUrl, authorities: Arc<Authorities>) -> Self {
        Self {
            own_url,
            authorities,
            header: Mutex::default(),
        }
    }

    /// The value of the header that tells clients about all the servers.
    pub(crate) fn header(&self) -> Option<HeaderValue> {
        self.header.lock().clone()
    }

    pub(crate) fn refresh_header(&self, state: &State) {
        let urls: BTreeSet<_> = member_urls(state).chain([self.own_url.to_string()]).collect();
        *self.header.lock() = Vec::from_iter(urls).join(",").try_into().ok();
    }

    pub(crate) fn others(&self, state: &State) -> BTreeSet<ServerUrl> {
        let own = self.own_url.to_string();
        member_urls(state)
            .filter(|url| *url != own)
            .filter_map(|url| url.parse().ok())
            .collect()
    }

    /// For a client that starts at this server.
    pub(crate) fn config(&self, url: ServerUrl) -> Config {
        Config::new(vec![url], self.authorities.oldest_accepted().key.der.clone())
    }

    /// A client that stays with this server.
    pub(crate) fn client(&self, url: ServerUrl, token: &str) -> Result<Client, ClientError> {
        Client::new(
            Config {
                learn_servers: false,
                ..self.config(url)
            },
            token,
        )
    }
}

fn member_urls(state: &State) -> impl Iterator<Item = String> + use<> {
    state
        .objects::<Member>()
        .into_iter()
        .filter(Member::is_api_server)
        .map(|member| member.spec.url)
}

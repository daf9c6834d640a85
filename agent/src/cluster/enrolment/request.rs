//! One request for a credential, and what is kept of its answer.

use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use orch_api::wire::{Enrolment, FormerEnrolment, NodeCredential, Provenance};
use orch_api::{JoinToken, Kind, MalformedJoinToken, ObjectKey, Reason, Time, Uid};
use orch_client::{Client, ClientError, Config, Request, ServerUrl};

use super::credential::{CREDENTIAL_SETTING, Credential};
use super::enroller::{Enroller, IDENTITY_SETTING, LONGEST_SLEEP};
use crate::session::{REQUEST_TIMEOUT, Session};

const COPY_TOKEN: &str = "copy join-token from a server's data folder to --token-file";

#[derive(Debug, thiserror::Error)]
pub(super) enum EnrolError {
    #[error("cannot read the token file {}: {cause}; {COPY_TOKEN}", path.display())]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("cannot use the token file {}: {cause}; {COPY_TOKEN}", path.display())]
    Malformed { path: PathBuf, cause: MalformedJoinToken },
    #[error("{0}; {COPY_TOKEN}")]
    Rejected(ClientError),
    #[error("{0}; check that --server names a running server, and that the token file is from its cluster")]
    Unreachable(ClientError),
    #[error("{0}")]
    NameTaken(ClientError),
    #[error("{0}")]
    Deposed(ClientError),
    #[error("{found} is of another cluster, and {awaited} may still be of this node's own, {own}")]
    OtherCluster {
        found: ServerUrl,
        awaited: ServerUrl,
        own: Uid,
    },
    #[error(transparent)]
    Api(#[from] ClientError),
}

impl Enroller {
    /// Read anew each time, as it may have been replaced.
    async fn join_token(&self) -> Result<JoinToken, EnrolError> {
        let path = || self.token_file.clone();
        let text = tokio::fs::read_to_string(&self.token_file).await;
        let text = text.map_err(|cause| EnrolError::Unreadable { path: path(), cause })?;
        text.parse()
            .map_err(|cause| EnrolError::Malformed { path: path(), cause })
    }

    /// A token file from before a rotation is no order to move, and no reason to trust the old CA again.
    fn authority_for(&self, token: &JoinToken) -> String {
        let pinned = STANDARD.encode(&token.authority_der);
        match &self.credential {
            Some(credential) if credential.succeeds(&pinned) => credential.authority.clone(),
            _ => pinned,
        }
    }

    /// A server with another CA looks like no server at all, but then the token file has another CA too.
    pub(super) async fn has_token_for_other_than(&self, authority: &str) -> bool {
        self.join_token()
            .await
            .is_ok_and(|token| self.authority_for(&token) != authority)
    }

    /// A client with the join token.
    pub(super) async fn join_client(&self) -> Result<Client, EnrolError> {
        let token = self.join_token().await?;
        Ok(self.client(&self.authority_for(&token), &token.bearer)?)
    }

    pub(super) fn client(&self, authority: &str, token: &str) -> Result<Client, ClientError> {
        let config = Config::new(self.servers.clone(), STANDARD.decode(authority).unwrap_or_default());
        let client = Client::new(
            Config {
                memory_file: Some(self.servers_file.clone()),
                ..config
            },
            token,
        )?;
        Ok(match &self.location {
            Some(location) => client.with_agent_location(&location.id),
            None => client,
        })
    }

    pub(super) fn enrolment(&self, former: Option<&Credential>, provenance: Provenance) -> Enrolment {
        let former = former.map(|it| FormerEnrolment {
            cluster_id: it.issued.cluster_id,
            node_uid: it.issued.node_uid,
        });
        Enrolment {
            secret: self.secret.clone(),
            agent_location: self.location.clone(),
            provenance,
            former,
            stay: false,
        }
    }

    /// Stores what was issued, and begins a session on the connection of `client`.
    pub(super) fn accept(&mut self, client: &Client, issued: NodeCredential) -> Result<Session, EnrolError> {
        tracing::debug!("enrolled in the cluster {}", issued.cluster_id);
        let now = Time::now();
        // By a clock that is far ahead of the server's, the credential has no life left at all.
        let half_life = Some(issued.expires_at.since(now) / 2)
            .filter(|half| !half.is_zero())
            .unwrap_or(LONGEST_SLEEP);
        if let Some(succession) = &issued.succession {
            client.trust(&succession.authority.0)?;
        }
        let authority = STANDARD.encode(client.authority_der());
        let credential = Credential {
            name: self.node.clone(),
            authority,
            renew_at: now + half_life,
            issued,
        };
        let session = self.session(client.with_token(&credential.issued.token)?, &credential);
        self.identity.admitted();
        // Not awaited: if they are lost, the secret gets another.
        self.state.set(CREDENTIAL_SETTING, &credential);
        self.state.set(IDENTITY_SETTING, &self.identity);
        self.use_credential(credential);
        Ok(session)
    }
}

pub(super) async fn request(node: &str, client: &Client, enrolment: &Enrolment) -> Result<NodeCredential, EnrolError> {
    let request = Request::post(Kind::Node.path(&ObjectKey::global(node)) + "/enrol");
    match client
        .send(request.json(enrolment).repeatable().timeout(REQUEST_TIMEOUT))
        .await
    {
        Ok(answer) => Ok(answer.json().await?),
        Err(error @ ClientError::Unreachable(_)) => Err(EnrolError::Unreachable(error)),
        Err(error) => Err(match error.reason() {
            Some(Reason::Conflict) => EnrolError::NameTaken(error),
            Some(Reason::Deposed) => EnrolError::Deposed(error),
            Some(Reason::Unauthorized) => EnrolError::Rejected(error),
            _ => error.into(),
        }),
    }
}

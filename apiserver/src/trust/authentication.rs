//! Finds out whose a bearer token is.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use orch_api::wire::Enrolment;
use orch_api::{Cluster, Identity, Node, ObjectKey, Reason, Status, Time, Token};
use orch_authorization::check_credential;
use orch_jwt::Jwt;

use super::tokens::{Claims, Tokens};
use super::workloads;
use crate::limits::{Limit, Quota};
use crate::reader::Reader;
use crate::sign_on::Providers;

/// For the body of a caller that is not known yet.
const ENROLMENT_TIMEOUT: Duration = Duration::from_secs(3);

fn unauthorized(message: impl Into<String>) -> Status {
    Status::new(Reason::Unauthorized, message)
}

pub(crate) struct Authenticator {
    tokens: Arc<Tokens>,
    reader: Arc<Reader>,
    providers: Arc<Providers>,
    /// Requests that wait to learn whether their token exists, by address.
    lookups: Quota,
    /// Enrolments with a retired token, likewise.
    returns: Quota,
}

impl Authenticator {
    pub(crate) fn new(tokens: Arc<Tokens>, reader: Arc<Reader>, providers: Arc<Providers>) -> Self {
        Self {
            tokens,
            reader,
            providers,
            lookups: Quota::new(Limit { each: 64, all: 512 }),
            returns: Quota::new(Limit { each: 64, all: 512 }),
        }
    }

    pub(crate) async fn authenticate(&self, bearer: &str, from: IpAddr) -> Result<Claims, Status> {
        if let Some(outcome) = workloads::authenticate(&self.reader, &self.lookups, bearer, from).await {
            return outcome;
        }
        if let Ok(jwt) = Jwt::parse(bearer) {
            // Boxed, or it would be part of every request's future.
            let person = Box::pin(self.providers.authenticate(&jwt, from)).await?;
            return Ok(Claims {
                expires_at: Some(person.expires_at),
                ..Claims::lasting(Identity::Person(person.into()))
            });
        }
        let Some(name) = Token::name_in(bearer) else {
            return self.authenticate_signed(bearer).await;
        };
        // The token may be moments old, so only a current cache can refuse it.
        if let Ok(claims) = self.look_up(name, bearer) {
            return Ok(claims);
        }
        let busy = || Status::new(Reason::TooManyRequests, "too many unknown tokens are being looked up");
        let _counted = self.lookups.take(&from.to_string(), 1).ok_or_else(busy)?;
        self.reader.catch_up().await?;
        self.look_up(name, bearer)
    }

    pub(crate) fn is_of_retired_key(&self, bearer: &str) -> bool {
        self.tokens.names_retired_key(bearer)
    }

    /// For an agent that was away while its token's key was retired. That token counts for nothing, so only the secret
    /// of a Node that still exists lets it enrol again. None if it has no such secret.
    pub(crate) async fn authenticate_by_secret(
        &self,
        node: &ObjectKey,
        enrolment: impl Future<Output = Option<Enrolment>>,
        from: IpAddr,
    ) -> Result<Option<Claims>, Status> {
        let busy = || Status::new(Reason::TooManyRequests, "too many agents are returning at once");
        let _counted = self.returns.take(&from.to_string(), 1).ok_or_else(busy)?;
        let Ok(Some(enrolment)) = tokio::time::timeout(ENROLMENT_TIMEOUT, enrolment).await else {
            return Ok(None);
        };
        self.reader.catch_up().await?;
        let node = self.reader.state().object::<Node>(node);
        let node = node.filter(|node| node.spec.enrolment == Tokens::hash_of(&enrolment.secret));
        // One that was deleted, and that a restore has brought back, needs the join token as a deleted one does.
        let node = node.filter(|node| node.credentials_revoked_at().is_none() || !node.is_unaccounted_for());
        Ok(node.map(|node| Claims {
            dated: node.credentials_revoked_at(),
            ..Claims::lasting(Identity::Node {
                name: node.name(),
                uid: node.metadata.uid,
            })
        }))
    }

    fn look_up(&self, name: &str, bearer: &str) -> Result<Claims, Status> {
        let state = self.reader.state();
        // Timing could reveal only the hash, from which the token cannot be found.
        let token = state
            .object::<Token>(&ObjectKey::global(name))
            .filter(|it| it.hash == Tokens::hash_of(bearer));
        let token = token.ok_or_else(|| unauthorized("the token was revoked, or was not issued by this cluster"))?;
        if token.expires_at <= Time::now() {
            return Err(unauthorized(format!("the token expired at {}", token.expires_at)));
        }
        let identity = Identity::User {
            name: token.metadata.name,
            uid: token.metadata.uid,
        };
        check_credential(&state, &identity)?;
        Ok(Claims {
            expires_at: Some(token.expires_at),
            ..Claims::lasting(identity)
        })
    }

    async fn authenticate_signed(&self, bearer: &str) -> Result<Claims, Status> {
        let claims = self.tokens.verify(bearer, Time::now())?;
        claims.vintage().check(&self.reader.state(), &claims.identity)?;
        if claims.identity == Identity::Joiner {
            self.reader.catch_up().await?;
            let cluster: Cluster = self.reader.state().object(&Cluster::key()).unwrap_or_default();
            if claims.dated < cluster.status.join_token_rotated_at {
                return Err(unauthorized(
                    "the join token has been replaced; `orchctl token join` prints the new one",
                ));
            }
        }
        Ok(claims)
    }
}

//! Signs people in: the authorization code flow, with PKCE. A server keeps nothing from one step to the next.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use orch_api::wire::sign_on::{Attempt, Invitation, IssuedTokens};
use orch_api::{IdentityProviderSpec, Person, Reason, Status, Time};
use orch_jwt::Jwt;
use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};

use super::provider::Provider;
use super::providers::{Providers, unauthorized};
use super::remote::{Granted, Remote, RemoteError, describe_refusal, parse};
use crate::limits::Reservation;
use crate::reader::Reader;

const OFFLINE_ACCESS: &str = "offline_access";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Program {
    /// It has no use for a refresh token.
    Console,
    CommandLine,
}

pub(crate) struct SignedIn {
    pub(crate) person: Person,
    pub(crate) tokens: IssuedTokens,
    /// What the provider's object says.
    pub(crate) console_session: Option<Duration>,
}

pub(crate) struct Flow {
    pub(crate) providers: Arc<Providers>,
    pub(crate) reader: Arc<Reader>,
}

/// A provider that has answered, while one caller deals with it.
struct Dealing {
    provider: Arc<Provider>,
    remote: Arc<Remote>,
    client_secret: Option<String>,
    from: IpAddr,
    _counted: Reservation,
}

/// Not `ServiceUnavailable`, which says that this server is the one at fault.
fn broken(provider: &str, cause: impl std::fmt::Display) -> Status {
    Status::new(
        Reason::Conflict,
        format!("the identity provider {provider} does not work: {cause}"),
    )
}

impl Flow {
    /// The providers that people can sign in through, as far as the cache knows.
    pub(crate) fn offered(&self) -> Vec<String> {
        let offered = self
            .providers
            .current()
            .into_iter()
            .filter(|provider| provider.takes_sign_ins());
        offered.map(|provider| provider.name().into()).collect()
    }

    /// Also those that were made through another server just now.
    pub(crate) async fn offered_afresh(&self, from: IpAddr) -> Result<Vec<String>, Status> {
        let _counted = self.providers.let_wait(from)?;
        self.reader.catch_up().await?;
        Ok(self.offered())
    }

    async fn deal_with(&self, name: &str, from: IpAddr) -> Result<Dealing, Status> {
        let counted = self.providers.let_wait(from)?;
        self.reader.catch_up().await?;
        let not_offered = || {
            Status::new(
                Reason::NotFound,
                format!("nobody can sign in through {:?}", format!("{name:.63}")),
            )
        };
        let provider = self.providers.current().into_iter().find(|it| it.name() == name);
        let provider = provider.filter(|it| it.takes_sign_ins()).ok_or_else(not_offered)?;
        let mut remote = provider.known().remote;
        if remote.is_none() {
            let known = provider.ask_until(|known| known.remote.is_some()).await;
            remote = known.map_err(|cause| broken(name, cause))?.remote;
        }
        let client_secret = provider.client_secret(&self.reader.state());
        Ok(Dealing {
            remote: remote.filter(|_| provider.takes_sign_ins()).ok_or_else(not_offered)?,
            client_secret: client_secret.map_err(|cause| broken(name, cause))?,
            provider,
            from,
            _counted: counted,
        })
    }

    pub(crate) async fn begin(
        &self,
        provider: &str,
        redirect_uri: String,
        program: Program,
        from: IpAddr,
    ) -> Result<Invitation, Status> {
        let dealing = self.deal_with(provider, from).await?;
        let spec = &dealing.provider.object.spec;
        let discovery = &dealing.remote.discovery;
        let attempt = Attempt {
            provider: provider.into(),
            redirect_uri,
            state: random_text()?,
            nonce: random_text()?,
            verifier: random_text()?,
        };
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, attempt.verifier.as_bytes()));
        let query = form_urlencoded::Serializer::new(String::new())
            .append_pair("response_type", "code")
            .append_pair("client_id", &spec.client_id)
            .append_pair("redirect_uri", &attempt.redirect_uri)
            .append_pair("scope", &scope(spec, discovery.scopes_supported.as_deref(), program))
            .append_pair("state", &attempt.state)
            .append_pair("nonce", &attempt.nonce)
            .append_pair("code_challenge", &challenge)
            .append_pair("code_challenge_method", "S256")
            .finish();
        let page = discovery.authorization_endpoint.as_deref().unwrap_or_default();
        let joint = if page.contains('?') { '&' } else { '?' };
        Ok(Invitation {
            url: format!("{page}{joint}{query}"),
            attempt,
        })
    }

    /// `answer` is the query that the browser came back with.
    pub(crate) async fn finish(&self, attempt: &Attempt, answer: &str, from: IpAddr) -> Result<SignedIn, Status> {
        let answer: BTreeMap<_, _> = form_urlencoded::parse(answer.as_bytes()).collect();
        let field = |name: &str| answer.get(name).map_or("", |value| value.as_ref());
        if field("state") != attempt.state {
            return Err(unauthorized(
                "the provider's answer is for another sign-in; start again",
            ));
        }
        let dealing = self.deal_with(&attempt.provider, from).await?;
        if !field("error").is_empty() {
            return Err(dealing.refusal(&describe_refusal(field("error"), field("error_description"))));
        }
        // One provider's code must not be handed to another (RFC 9207).
        if !field("iss").is_empty() && field("iss") != dealing.provider.object.spec.issuer {
            return Err(unauthorized("the answer is from another provider"));
        }
        let form = [
            ("grant_type", "authorization_code"),
            ("code", field("code")),
            ("redirect_uri", &attempt.redirect_uri),
            ("code_verifier", &attempt.verifier),
        ];
        let signed_in = self.obtain(&dealing, &form, Some(&attempt.nonce)).await?;
        let Person { provider, name, .. } = &signed_in.person;
        tracing::info!(%provider, user = name, address = %from, "someone signed in");
        Ok(signed_in)
    }

    pub(crate) async fn refresh(&self, provider: &str, refresh_token: &str, from: IpAddr) -> Result<SignedIn, Status> {
        let form = [("grant_type", "refresh_token"), ("refresh_token", refresh_token)];
        self.obtain(&self.deal_with(provider, from).await?, &form, None).await
    }

    /// False if the provider has no way to.
    pub(crate) async fn revoke(&self, provider: &str, refresh_token: &str, from: IpAddr) -> Result<bool, Status> {
        let dealing = self.deal_with(provider, from).await?;
        let Some(url) = &dealing.remote.discovery.revocation_endpoint else {
            return Ok(false);
        };
        let form = [("token", refresh_token), ("token_type_hint", "refresh_token")];
        dealing.post(url, &form).await.map(|_| true)
    }

    async fn obtain(&self, dealing: &Dealing, form: &[(&str, &str)], nonce: Option<&str>) -> Result<SignedIn, Status> {
        let Dealing { provider, remote, .. } = dealing;
        let url = remote.discovery.token_endpoint.as_deref().unwrap_or_default();
        let granted = parse::<Granted>(url, &dealing.post(url, form).await?);
        let granted = granted.map_err(|error| broken(provider.name(), error))?;
        let missing = || unauthorized(format!("{} gave no ID token", provider.name()));
        let id_token = granted.id_token.ok_or_else(missing)?;
        let jwt = Jwt::parse(&id_token).map_err(unauthorized)?;
        let person = self.providers.verify(provider, &jwt, dealing.from).await?;
        if nonce.is_some() && jwt.text("nonce") != nonce {
            return Err(unauthorized("the token is for another sign-in: its nonce is wrong"));
        }
        Ok(SignedIn {
            tokens: IssuedTokens {
                id_token,
                lifetime_seconds: person.expires_at.since(Time::now()).as_secs(),
                refresh_token: granted.refresh_token,
            },
            person,
            console_session: provider.object.spec.console_session.map(|span| span.0),
        })
    }
}

impl Dealing {
    async fn post(&self, url: &str, form: &[(&str, &str)]) -> Result<bytes::Bytes, Status> {
        let outcome = self.remote.post(url, self.client_secret.as_deref(), form).await;
        outcome.map_err(|error| match error {
            RemoteError::Refused(words) => self.refusal(&words),
            error => broken(self.provider.name(), error),
        })
    }

    fn refusal(&self, words: &str) -> Status {
        unauthorized(format!("{} refused: {words}", self.provider.name()))
    }
}

fn random_text() -> Result<String, Status> {
    let mut bytes = [0; 32];
    let filled = SystemRandom::new().fill(&mut bytes);
    filled.map_err(|_| Status::new(Reason::InternalError, orch_credentials::NoRandomness.to_string()))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

/// Many providers refuse a scope that they do not know.
fn scope(spec: &IdentityProviderSpec, offered: Option<&[String]>, program: Program) -> String {
    let is_offered = |scope: &&str| match offered {
        Some(offered) => offered.iter().any(|it| it == scope),
        None => matches!(*scope, "email" | "profile"),
    };
    let usual = ["email", "profile", "groups", &spec.groups_claim, OFFLINE_ACCESS];
    let usual = usual.into_iter().filter(|_| spec.scopes.is_empty()).filter(is_offered);
    let mut scopes = vec!["openid"];
    for scope in spec.scopes.iter().map(String::as_str).chain(usual) {
        if !scopes.contains(&scope) && (scope != OFFLINE_ACCESS || program == Program::CommandLine) {
            scopes.push(scope);
        }
    }
    scopes.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_scopes_that_are_named_or_offered_are_asked_for() {
        let words = |text: &str| Vec::from_iter(text.split_whitespace().map(String::from));
        for (named, offered, program, expected) in [
            ("", None, Program::CommandLine, "openid email profile"),
            (
                "",
                Some("openid phone teams offline_access"),
                Program::CommandLine,
                "openid teams offline_access",
            ),
            ("", Some("email offline_access"), Program::Console, "openid email"),
            ("openid own", Some("email"), Program::Console, "openid own"),
        ] {
            let spec = IdentityProviderSpec {
                scopes: words(named),
                groups_claim: "teams".into(),
                ..IdentityProviderSpec::default()
            };
            assert_eq!(scope(&spec, offered.map(words).as_deref(), program), expected);
        }
    }
}

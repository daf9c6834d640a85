//! The requests of one order.

use instant_acme::{
    AuthorizationStatus, CertificateIdentifier, ChallengeStatus, ChallengeType, Error, Identifier, NewOrder, Order,
    OrderStatus,
};
use orch_api::wire::ingress::KeyPair;
use orch_api::{Binary, Certificate, Reason, Secret};
use orch_client::Client;

use super::failure::words_of;
use super::keys;
use super::session::Session;
use crate::errand::acme::{Failure, Fault, Leaf, NEXT_KEY, Progress, Step};

const LONGEST_KEY_AUTHORIZATION: usize = 512;

/// Returns its URL.
pub(super) async fn begin(
    session: &Session,
    host: String,
    profile: &str,
    replaces: Option<&str>,
) -> Result<String, Failure> {
    let identifiers = [Identifier::Dns(host)];
    let plain = || match profile {
        "" => NewOrder::new(&identifiers),
        profile => NewOrder::new(&identifiers).profile(profile),
    };
    let request = match replaces.and_then(|id| id.split_once('.')) {
        Some((issuer, serial)) => plain().replaces(CertificateIdentifier {
            authority_key_identifier: issuer.into(),
            serial: serial.into(),
        }),
        None => plain(),
    };
    let order = match session.account.new_order(&request).await {
        // The library has sent nothing.
        Err(Error::Unsupported(_)) => session.account.new_order(&plain()).await,
        outcome => outcome,
    };
    Ok(order.map_err(|error| session.explain(error))?.url().into())
}

pub(super) async fn advance(
    client: &Client,
    session: &Session,
    host: &str,
    url: String,
    step: Step,
) -> Result<Progress, Failure> {
    let explain = |error| session.explain(error);
    let mut order = session.account.order(url).await.map_err(explain)?;
    match order.state().status {
        OrderStatus::Pending => authorize(session, &mut order, step).await,
        OrderStatus::Ready if step == Step::Finalize => {
            let request = keys::signing_request(host, &next_key(client, host).await?)?;
            order.finalize_csr(&request).await.map_err(explain)?;
            Ok(busy(session))
        }
        OrderStatus::Ready => Ok(Progress::Ready),
        OrderStatus::Processing => Ok(busy(session)),
        OrderStatus::Valid => match order.certificate().await.map_err(explain)? {
            Some(chain) => issued(session, host, chain, next_key(client, host).await?),
            None => Ok(busy(session)),
        },
        OrderStatus::Invalid => Err(why_invalid(&mut order).await),
    }
}

fn busy(session: &Session) -> Progress {
    Progress::Busy(session.transport.last().retry_after)
}

/// An order for one host has one authorization.
async fn authorize(session: &Session, order: &mut Order, step: Step) -> Result<Progress, Failure> {
    let mut authorizations = order.authorizations();
    let found = authorizations.next().await.transpose();
    let found = found.map_err(|error| session.explain(error))?;
    let Some(mut authorization) = found.filter(|it| it.status == AuthorizationStatus::Pending) else {
        return Ok(busy(session));
    };
    let Some(mut challenge) = authorization.challenge(ChallengeType::Http01) else {
        return Err(Failure::new(
            Fault::Lasting,
            "the authority offers no HTTP-01 challenge",
        ));
    };
    if challenge.status != ChallengeStatus::Pending {
        return Ok(busy(session));
    }
    if step == Step::Validate {
        challenge.set_ready().await.map_err(|error| session.explain(error))?;
        return Ok(busy(session));
    }
    let answer = challenge.key_authorization().as_str().to_owned();
    let is_token = challenge
        .token
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if challenge.token.is_empty() || !is_token || answer.len() > LONGEST_KEY_AUTHORIZATION {
        return Err(Failure::new(
            Fault::Lasting,
            "the authority's challenge has no valid token",
        ));
    }
    Ok(Progress::Challenged(answer))
}

fn issued(session: &Session, host: &str, chain: String, key: Binary) -> Result<Progress, Failure> {
    let pair = KeyPair {
        chain: Binary(chain.into_bytes()),
        key,
    };
    let leaf = keys::examine(host, &pair).ok_or_else(|| {
        Failure::new(
            Fault::Lasting,
            "the authority's certificate is not for this host and key",
        )
    })?;
    let directory = session.directory.clone();
    Ok(Progress::Issued(pair, Leaf { directory, ..leaf }))
}

/// The challenge's error says more than the order's.
async fn why_invalid(order: &mut Order) -> Failure {
    let of_order = order.state().error.as_ref().map(words_of);
    let mut authorizations = order.authorizations();
    let of_challenge = authorizations.next().await.and_then(Result::ok).and_then(|found| {
        let mut errors = found.challenges.iter().filter_map(|challenge| challenge.error.as_ref());
        errors.next().map(words_of)
    });
    let message = match (of_challenge, of_order) {
        (Some(cause), _) => {
            format!("the authority's check failed; the host's port 80 must lead to the ingress. It says: {cause}")
        }
        (None, Some(cause)) => format!("the authority says: {cause}"),
        (None, None) => "the authority has given the order up".into(),
    };
    Failure::new(Fault::Lasting, message)
}

async fn next_key(client: &Client, host: &str) -> Result<Binary, Failure> {
    let key = match client.get::<Secret>(&Certificate::secret_of(host)).await {
        Err(error) if error.reason() == Some(Reason::NotFound) => None,
        found => found?.data.remove(NEXT_KEY),
    };
    key.ok_or_else(|| Failure::new(Fault::Lasting, "the order's private key was deleted"))
}

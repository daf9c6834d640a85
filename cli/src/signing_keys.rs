//! The keys that sign workload identities, as `orchctl keyring` lists and changes them.

use std::time::Duration;

use orch_api::wire::SigningChange;
use orch_api::{Keyring, Kind, SigningKeys, SigningState, Span, Time, age};
use orch_client::Request;

use crate::api::Api;
use crate::text::Columns;
use crate::{CliError, Out};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// With the time of the server, whose clock says which key signs.
pub(crate) async fn read(api: &Api) -> Result<(SigningKeys, Time), CliError> {
    let response = api
        .client
        .send(Request::get(Kind::Keyring.path(&Keyring::key())))
        .await?;
    let now = Time::now();
    // The server's is only to the second.
    let now = response
        .date
        .map_or(now, |date| now.clamp(date, date + Duration::from_secs(1)));
    Ok((response.object::<Keyring>().await?.status.signing, now))
}

async fn change(api: &Api, change: &SigningChange) -> Result<SigningKeys, CliError> {
    let path = Kind::Keyring.path(&Keyring::key()) + "/signing";
    let keyring: Keyring = api.json(|| Request::post(&path).json(change).repeatable()).await?;
    Ok(keyring.status.signing)
}

/// `wait` is for how long to wait until the new key signs.
pub(crate) async fn rotate(
    api: &Api,
    before: &SigningKeys,
    signs_after: Span,
    wait: Option<Span>,
    out: Out<'_>,
) -> Result<(), CliError> {
    let follows = before.keys.last().map(|key| key.id.clone()).unwrap_or_default();
    let key = change(api, &SigningChange::Rotate { follows, signs_after })
        .await?
        .keys
        .pop()
        .unwrap_or_default();
    let plan = format!(
        "the key {} is published, and signs from {}",
        key.id,
        key.signs_from.whole_seconds()
    );
    let Some(wait) = wait else {
        return Ok(writeln!(out, "{plan}")?);
    };
    let late = |_| CliError::Unmet(format!("{plan}, which is more than {wait} away"));
    tokio::time::timeout(wait.0, signs(api, &key.id))
        .await
        .map_err(late)??;
    Ok(writeln!(
        out,
        "the key {} now signs; an older one stays published until its last token has expired",
        key.id
    )?)
}

async fn signs(api: &Api, id: &str) -> Result<(), CliError> {
    loop {
        match read(api).await {
            Ok((keys, _)) if keys.is_withdrawn(id) => {
                return Err(CliError::Unmet(format!("the key {id} was withdrawn meanwhile")));
            }
            Ok((keys, now)) if keys.waiting(now).is_none_or(|waiting| waiting.id != id) => return Ok(()),
            Err(CliError::Api(error)) if error.is_transient() => {}
            outcome => drop(outcome?),
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

pub(crate) async fn withdraw(api: &Api, id: &str, out: Out<'_>) -> Result<(), CliError> {
    change(api, &SigningChange::Withdraw { id: id.into() }).await?;
    Ok(writeln!(
        out,
        "the key {id} is withdrawn. A task that has one of its tokens gets another at its next renewal, \
         or at once with `orchctl rollout restart`"
    )?)
}

pub(crate) fn list(keys: &SigningKeys, now: Time, out: Out) -> std::io::Result<()> {
    if keys.keys.is_empty() {
        return Ok(());
    }
    let mut rows = vec![["SIGNING KEY", "STATE", "WRAPPED BY", "AGE"].map(String::from).into()];
    for (key, state) in keys.published(now) {
        let state = match state {
            SigningState::Waiting => format!("Published, signs from {}", key.signs_from.whole_seconds()),
            SigningState::Active => "Active".into(),
            SigningState::Retiring { until } => format!("Retiring, published until {}", until.whole_seconds()),
        };
        rows.push(vec![
            key.id.clone(),
            state,
            key.wrapped_by.clone(),
            age(Some(key.created_at), now),
        ]);
    }
    writeln!(out)?;
    Columns::default().write(out, "", &rows)
}

//! What is done with a root key file from outside a server.

use std::path::Path;
use std::time::Duration;

use orch_api::wire::credentials::{CREDENTIALS_PATH, Change, RENEWAL_PATH, Renewal, Report};
use orch_api::{Identity, KeyNumbers, Keyring, Reason};
use orch_client::{Client, ClientError, Config, Request, ServerUrl};
use orch_encryption::Key;
use tokio::time::{Instant, sleep};

use crate::trust::{Claims, RootKey, RootKeyError, new_key, token_of};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Which keys to add.
#[derive(Clone, Copy)]
pub struct NewKeys {
    pub wrapping_key: bool,
    pub token_key: bool,
    pub authority: bool,
}

/// How many keys of each kind went.
pub struct Pruned {
    pub wrapping_keys: usize,
    pub token_keys: u32,
    pub authorities: u32,
}

/// Makes the identity of a new cluster. Fails if the file exists.
pub fn create_root_key(path: &Path) -> Result<(), RootKeyError> {
    if path.symlink_metadata().is_ok() {
        return Err(RootKeyError::Exists(path.into()));
    }
    RootKey::generate(path).map(drop)
}

/// The cluster moves to each once every server has it. Returns their names.
pub fn add_keys(path: &Path, wanted: NewKeys) -> Result<Vec<String>, RootKeyError> {
    let root_key = RootKey::open(path)?;
    let authority = root_key.authorities.newest().clone();
    let token_key = root_key.token_keys.newest().number;
    root_key.edit(|stored| {
        let mut added = Vec::new();
        if wanted.wrapping_key {
            let key = new_key()?;
            stored.add_wrapping_key(&key);
            added.push(format!("the wrapping key {}", key.id()));
        }
        if wanted.token_key {
            stored.add_token_key(&new_key()?);
            added.push(format!("the token key {}", token_key + 1));
        }
        if wanted.authority {
            stored.add_authority(&authority)?;
            added.push(format!("the CA {}", authority.number + 1));
        }
        Ok(added)
    })
}

/// Has the cluster retire all keys but the file's newest, and then removes them. Members and nodes get `patience` to
/// move, and with `force` are not waited for.
pub async fn prune_keys(path: &Path, client: &Client, force: bool, patience: Duration) -> Result<Pruned, RootKeyError> {
    let deadline = Instant::now() + patience;
    let root_key = RootKey::open(path)?;
    let held = root_key.held_keys();
    let has_older = held.token_keys.len() > 1 || held.authorities.len() > 1;
    loop {
        let outcome = async {
            let keyring: Keyring = client.get(&Keyring::key()).await?;
            let in_use = keyring.status.wrapping_key;
            if root_key.wrapping_keys.first().map(Key::id).as_ref() != Some(&in_use) {
                return Err(RootKeyError::StillInUse(in_use));
            }
            if has_older {
                retire(&root_key, client, force).await?;
            }
            Ok(())
        };
        match outcome.await {
            Err(error) if has_older && may_pass(&error) && Instant::now() < deadline => sleep(POLL_INTERVAL).await,
            outcome => break outcome?,
        }
    }
    let current = RootKey::open(path)?;
    if current.held_keys() != held || current.wrapping_keys.len() != root_key.wrapping_keys.len() {
        return Err(RootKeyError::Changed);
    }
    current.edit(|stored| {
        let retired = stored.retire_older_keys();
        Ok(Pruned {
            wrapping_keys: stored.keep_newest_wrapping_key(),
            token_keys: retired.token_key,
            authorities: retired.authority,
        })
    })
}

fn may_pass(error: &RootKeyError) -> bool {
    match error {
        RootKeyError::StillInUse(_) | RootKeyError::NotMoved(_) => true,
        RootKeyError::Api(error) => error.is_transient() || error.reason() == Some(Reason::Conflict),
        _ => false,
    }
}

async fn retire(root_key: &RootKey, client: &Client, force: bool) -> Result<(), RootKeyError> {
    let report: Report = match client.send(Request::get(CREDENTIALS_PATH)).await {
        Err(error) if error.reason() == Some(Reason::NotFound) => {
            return Err(RootKeyError::NotMoved("that needs version 0.2.0".into()));
        }
        answer => answer?.json().await?,
    };
    if let Some(lacking) = report.credentials.lacking_in(&root_key.held_keys()) {
        return Err(RootKeyError::Stale(lacking));
    }
    let before = KeyNumbers {
        token_key: root_key.token_keys.newest().number,
        authority: root_key.authorities.newest().number,
    };
    if report.credentials.active() != before {
        return Err(RootKeyError::NotMoved(if report.obstacles.is_empty() {
            "copy the file to every server".into()
        } else {
            report.obstacles.join("; ")
        }));
    }
    let request = Request::post(CREDENTIALS_PATH).json(&Change::Retire { before, force });
    client.send(request.repeatable()).await?;
    Ok(())
}

/// A working kubeconfig for the administrator. Only the cluster knows what it has revoked, so this asks a server for
/// the token, with a proof that bears no time and is never stored.
pub async fn admin_kubeconfig(path: &Path, server: ServerUrl) -> Result<String, RootKeyError> {
    let root_key = RootKey::open(path)?;
    let (authorities, token_keys) = (&root_key.authorities, &root_key.token_keys);
    let mut refusal = None;
    let mut failure = ClientError::Unreachable(server.to_string());
    for authority in authorities.iter().rev() {
        let mut config = Config::new(vec![server.clone()], authority.key.der.clone());
        config.learn_servers = false;
        // An older CA may have leaked, and whoever has it must not get a proof that outlasts the rotation.
        let is_newest = authority.number == authorities.newest().number;
        let count = if is_newest { usize::MAX } else { 1 };
        for key in token_keys.iter().take(count) {
            let token = |identity| token_of(key, Claims::lasting(identity));
            let client = Client::new(config.clone(), &token(Identity::ApiServer))?;
            let token = match client.send(Request::get(RENEWAL_PATH)).await {
                Ok(answer) => {
                    let renewal: Renewal = answer.json().await?;
                    config.authority_der = renewal.authority.0;
                    let missing = || ClientError::Malformed("it holds no token".into());
                    renewal.token.ok_or_else(missing)?
                }
                // The first release revokes nothing.
                Err(error) if error.reason() == Some(Reason::NotFound) => token(Identity::Admin),
                Err(error) if error.reason().is_some() => {
                    refusal = Some(error);
                    continue;
                }
                Err(error) => {
                    failure = error;
                    break;
                }
            };
            return Ok(config.kubeconfig(&Identity::Admin.to_string(), &token, ""));
        }
    }
    Err(refusal.unwrap_or(failure).into())
}

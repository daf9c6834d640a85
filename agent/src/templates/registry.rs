//! The credentials that `docker.pullSecret` names.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use orch_api::{ObjectKey, Uid};
use serde_json::Value;

use super::InputError;
use super::sources::{Content, Data, Reading, Source, SourceKind, Sources};
use crate::agent::Agent;

const DOCKER_HUB: &str = "docker.io";

#[derive(Clone)]
pub(crate) struct RegistryCredentials {
    pub username: String,
    pub password: String,
}

/// Waits for as long as the Secret cannot be read, and tells `waiting` why. So that a task can restart while the API is
/// away, call this only when the image has to be pulled. Cancel-safe.
pub(crate) async fn registry_credentials(
    agent: &Arc<Agent>,
    cluster_id: Uid,
    secret: ObjectKey,
    image: &str,
    mut waiting: impl FnMut(String),
) -> Result<RegistryCredentials, InputError> {
    let name = secret.name.clone();
    let mut readings = Sources::hold(agent, &Source { cluster_id, kind: SourceKind::Secret, key: secret });
    loop {
        let reading = readings.borrow_and_update().clone();
        match reading {
            Reading::Known(Content::Data(data, _)) => {
                let unusable = |cause| InputError::Unusable(format!("the pull secret {name:?} {cause}"));
                return read(&data, registry_of(image)).map_err(unusable);
            }
            Reading::Known(_) => waiting(format!("waiting for the pull secret {name:?}, which does not exist")),
            Reading::Failed(cause) => waiting(format!("waiting for the pull secret {name:?}: {cause}")),
            Reading::Loading => {}
        }
        readings.changed().await.map_err(|_| InputError::Interrupted)?;
    }
}

fn read(data: &Data, registry: &str) -> Result<RegistryCredentials, String> {
    let text = |key: &str| data.get(key).and_then(|bytes| str::from_utf8(bytes).ok());
    if let Some((username, password)) = text("username").zip(text("password")) {
        return Ok(RegistryCredentials { username: username.into(), password: password.into() });
    }
    let config = text(".dockerconfigjson").ok_or("has neither username and password, nor .dockerconfigjson")?;
    let config: Value = serde_json::from_str(config).map_err(|_| "has a .dockerconfigjson that is not JSON")?;
    let mut entries = config["auths"].as_object().into_iter().flatten();
    let entry = entries.find(|(server, _)| host_of(server) == registry).map(|(_, entry)| entry);
    entry.and_then(login).ok_or_else(|| format!("has no login for {registry}"))
}

fn login(entry: &Value) -> Option<RegistryCredentials> {
    if let Some((username, password)) = entry["username"].as_str().zip(entry["password"].as_str()) {
        return Some(RegistryCredentials { username: username.into(), password: password.into() });
    }
    let pair = String::from_utf8(STANDARD.decode(entry["auth"].as_str()?).ok()?).ok()?;
    let (username, password) = pair.split_once(':')?;
    Some(RegistryCredentials { username: username.into(), password: password.into() })
}

fn registry_of(image: &str) -> &str {
    match image.split_once('/') {
        Some((first, _)) if first.contains(['.', ':']) || first == "localhost" => host_of(first),
        _ => DOCKER_HUB,
    }
}

fn host_of(server: &str) -> &str {
    let address = server.split_once("://").map_or(server, |(_, rest)| rest);
    match address.split_once('/').map_or(address, |(host, _)| host) {
        "index.docker.io" | "registry-1.docker.io" => DOCKER_HUB,
        host => host,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_gets_only_the_login_of_its_own_registry() {
        let config = r#"{"auths": {"https://index.docker.io/v1/": {"auth": "aHViOmE6Yg=="},
            "registry.example:5000": {"username": "own", "password": "c"}}}"#;
        let data = Data::from([(".dockerconfigjson".into(), config.into())]);
        for (image, expected) in [
            ("busybox:1", Some("hub a:b")),
            ("team/shop", Some("hub a:b")),
            ("registry.example:5000/shop", Some("own c")),
            ("registry.example/shop", None),
        ] {
            let found = read(&data, registry_of(image)).ok().map(|one| format!("{} {}", one.username, one.password));
            assert_eq!(found.as_deref(), expected, "{image}");
        }
    }
}

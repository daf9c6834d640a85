//! The credentials that `docker.pullSecret` names.

use std::sync::Arc;

use orch_api::{ObjectKey, Uid};

use super::sources::{Content, Data, Reading, Source, SourceKind, Sources};
use super::subject::InputError;
use crate::drivers::Credentials;
use crate::logins::{helper_for, parse_config, registry_of, written_login};

/// Waits for as long as the Secret cannot be read, and tells `waiting` why. So that a task can restart while the API is
/// away, call this only when the image has to be pulled. Cancel-safe.
pub(crate) async fn registry_credentials(
    sources: &Arc<Sources>,
    cluster_id: Uid,
    secret: ObjectKey,
    image: &str,
    mut waiting: impl FnMut(String),
) -> Result<Credentials, InputError> {
    let name = secret.name.clone();
    let mut readings = sources.subscribe(&Source {
        cluster_id,
        kind: SourceKind::Secret,
        key: secret,
    });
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

fn read(data: &Data, registry: &str) -> Result<Credentials, String> {
    let text = |key: &str| data.get(key).and_then(|bytes| str::from_utf8(bytes).ok());
    if let Some((username, password)) = text("username").zip(text("password")) {
        return Ok(Credentials::Password {
            username: username.into(),
            password: password.into(),
        });
    }
    let config = text(".dockerconfigjson").ok_or("has neither username and password, nor .dockerconfigjson")?;
    let config = parse_config(config).map_err(|_| "has a .dockerconfigjson that is not JSON")?;
    // A helper runs on the node and with its rights, so only the node's own file can name one.
    written_login(&config, registry).ok_or_else(|| match helper_for(&config, registry) {
        Some(helper) => {
            format!("leaves its login for {registry} to {helper:.80}, which takes the agent's --docker-config")
        }
        None => format!("has no login for {registry}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_gets_only_the_login_of_its_own_registry() {
        let config = r#"{"auths": {"https://index.docker.io/v1/": {"auth": "aHViOmE6Yg=="},
            "registry.example:5000": {"username": "own", "password": "c"},
            "oauth.example": {"auth": "MDAwOg==", "identitytoken": "t"}, "kept.example": {}}, "credsStore": "pass"}"#;
        let data = Data::from([(".dockerconfigjson".into(), config.into())]);
        for (image, expected) in [
            ("busybox:1", Some("hub a:b")),
            ("team/shop", Some("hub a:b")),
            ("registry.example:5000/shop", Some("own c")),
            ("registry.example/shop", None),
            ("oauth.example/shop", Some("t")),
            ("kept.example/shop", None),
        ] {
            let found = read(&data, registry_of(image)).ok().map(|one| match one {
                Credentials::Password { username, password } => format!("{username} {password}"),
                Credentials::IdentityToken(token) => token,
            });
            assert_eq!(found.as_deref(), expected, "{image}");
        }
    }
}

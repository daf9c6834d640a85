//! Finds the login for an image's registry in a Docker `config.json`: a Secret's, or the node's own.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use tokio::io::AsyncWriteExt;

use crate::drivers::Credentials;

const DOCKER_HUB: &str = "docker.io";
/// The name under which Docker stores a login for it.
const DOCKER_HUB_SERVER: &str = "https://index.docker.io/v1/";
const HELPER_PATIENCE: Duration = Duration::from_secs(30);

pub(crate) fn parse_config(json: &str) -> Result<Value, serde_json::Error> {
    serde_json::from_str(&orch_text::decode(json.as_bytes()).map_err(serde::de::Error::custom)?)
}

pub(crate) fn read_config(path: &Path) -> Result<Value, String> {
    let config = orch_files::read_text(path).and_then(|json| Ok(parse_config(&json)?));
    let config = config.and_then(|config| {
        if config.is_object() {
            Ok(config)
        } else {
            Err(std::io::Error::other("it is no JSON object"))
        }
    });
    config.map_err(|error| format!("cannot read --docker-config {}: {error}", path.display()))
}

fn entry_for<'a>(entries: &'a Value, registry: &str) -> Option<&'a Value> {
    entries
        .as_object()?
        .iter()
        .find(|(server, _)| host_of(server) == registry)
        .map(|(_, entry)| entry)
}

/// The one that is written in `auths`.
pub(crate) fn written_login(config: &Value, registry: &str) -> Option<Credentials> {
    let entry = entry_for(&config["auths"], registry)?;
    if let Some(token) = entry["identitytoken"].as_str().filter(|token| !token.is_empty()) {
        return Some(Credentials::IdentityToken(token.into()));
    }
    if let Some((username, password)) = entry["username"].as_str().zip(entry["password"].as_str()) {
        return Some(Credentials::Password {
            username: username.into(),
            password: password.into(),
        });
    }
    let pair = String::from_utf8(STANDARD.decode(entry["auth"].as_str()?).ok()?).ok()?;
    let (username, password) = pair.split_once(':')?;
    Some(Credentials::Password {
        username: username.into(),
        password: password.into(),
    })
}

/// The program that has the login, if one does.
pub(crate) fn helper_for(config: &Value, registry: &str) -> Option<String> {
    let name = entry_for(&config["credHelpers"], registry)
        .unwrap_or(&config["credsStore"])
        .as_str()?;
    (!name.is_empty()).then(|| format!("docker-credential-{name}"))
}

/// The file is read each time, as the logins in it may be renewed.
pub(crate) async fn node_login(path: &Path, image: &str) -> Result<Option<Credentials>, String> {
    let config = read_config(path)?;
    let registry = registry_of(image);
    let Some(program) = helper_for(&config, registry) else {
        return Ok(written_login(&config, registry));
    };
    let asking = tokio::time::timeout(HELPER_PATIENCE, ask_helper(&program, registry));
    let answer = asking.await.unwrap_or_else(|elapsed| Err(elapsed.into()));
    answer.map_err(|error| format!("{program} gives no login for {registry}: {error}"))
}

async fn ask_helper(program: &str, registry: &str) -> std::io::Result<Option<Credentials>> {
    let mut command = tokio::process::Command::new(program);
    command
        .arg("get")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut helper = command.kill_on_drop(true).spawn()?;
    if let Some(mut input) = helper.stdin.take() {
        // One that does not read it has its answer all the same.
        let _ = input
            .write_all(
                if registry == DOCKER_HUB {
                    DOCKER_HUB_SERVER
                } else {
                    registry
                }
                .as_bytes(),
            )
            .await;
    }
    let output = helper.wait_with_output().await?;
    if !output.status.success() {
        // The protocol has errors on stdout, and names this one by its text. Tasks' owners read what is returned.
        let said = String::from_utf8_lossy(&output.stdout);
        if said.trim() == "credentials not found in native keychain" {
            return Ok(None);
        }
        tracing::warn!(
            "{program} failed: {:?}",
            format!("{said:.300} {:.300}", String::from_utf8_lossy(&output.stderr))
        );
        return Err(std::io::Error::other(format!(
            "it ended with {}, and the agent's log has its words",
            output.status
        )));
    }
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    match (answer["Username"].as_str(), answer["Secret"].as_str()) {
        (Some("<token>"), Some(token)) => Ok(Some(Credentials::IdentityToken(token.into()))),
        (Some(name), Some(secret)) => Ok(Some(Credentials::Password {
            username: name.into(),
            password: secret.into(),
        })),
        _ => Err(std::io::Error::other("its answer lacks Username or Secret")),
    }
}

pub(crate) fn registry_of(image: &str) -> &str {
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

//! Where a client's token comes from: it is given, or is read from a file or a program whenever it may have changed.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use orch_api::Time;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use crate::ClientError;

/// Whoever renews the file does so long before its token expires.
const FILE_LIFETIME: Duration = Duration::from_secs(1);
/// Another maker's plugin may wait for someone to sign in.
const PLUGIN_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const LARGEST_OUTPUT: u64 = 1 << 20;

/// A kubeconfig's `exec`: a program that prints a token, as it does for kubectl.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Plugin {
    api_version: String,
    pub(crate) command: PathBuf,
    args: Option<Vec<String>>,
    env: Option<Vec<Variable>>,
    #[serde(default)]
    provide_cluster_info: bool,
}

#[derive(Clone, Deserialize)]
struct Variable {
    name: String,
    value: String,
}

#[derive(Deserialize)]
struct ExecCredential {
    status: Issued,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Issued {
    token: String,
    expiration_timestamp: Option<Time>,
}

pub(crate) enum Source {
    File(PathBuf),
    Plugin { plugin: Plugin, cluster: Value },
}

#[derive(Clone)]
pub(crate) enum Credential {
    Fixed(HeaderValue),
    Renewed(Arc<Renewed>),
}

pub(crate) struct Renewed {
    source: Source,
    latest: Mutex<Latest>,
    /// Requests that find the token old at the same time run the plugin once.
    renewing: tokio::sync::Mutex<()>,
}

struct Latest {
    header: HeaderValue,
    /// None if it lasts until it is refused.
    until: Option<Time>,
}

impl Credential {
    pub(crate) fn fixed(token: &str) -> Result<Self, ClientError> {
        bearer(token).map(Self::Fixed)
    }

    pub(crate) fn renewed_from(source: Source) -> Self {
        let latest = Latest {
            header: HeaderValue::from_static(""),
            until: Some(Time::default()),
        };
        Self::Renewed(Arc::new(Renewed {
            source,
            latest: latest.into(),
            renewing: tokio::sync::Mutex::default(),
        }))
    }

    pub(crate) async fn renew_if_due(&self) -> Result<(), ClientError> {
        let Self::Renewed(renewed) = self else { return Ok(()) };
        let _alone = renewed.renewing.lock().await;
        if renewed.latest.lock().until.is_none_or(|until| Time::now() < until) {
            return Ok(());
        }
        let issued = match &renewed.source {
            Source::File(path) => read(path),
            // Boxed, or it would be part of every request's future.
            Source::Plugin { plugin, cluster } => Box::pin(plugin.run(cluster)).await,
        };
        let issued = issued.map_err(ClientError::Configuration)?;
        *renewed.latest.lock() = Latest {
            header: bearer(issued.token.trim())?,
            until: issued.expiration_timestamp,
        };
        Ok(())
    }

    pub(crate) fn header(&self) -> HeaderValue {
        match self {
            Self::Fixed(header) => header.clone(),
            Self::Renewed(renewed) => renewed.latest.lock().header.clone(),
        }
    }

    /// Has the next request ask for the token again.
    pub(crate) fn note_refusal(&self) {
        if let Self::Renewed(renewed) = self {
            renewed.latest.lock().until = Some(Time::default());
        }
    }
}

fn read(path: &Path) -> Result<Issued, String> {
    let token = orch_files::read_text(path);
    Ok(Issued {
        token: token.map_err(|cause| format!("cannot read the tokenFile {}: {cause}", path.display()))?,
        expiration_timestamp: Some(Time::now() + FILE_LIFETIME),
    })
}

impl Plugin {
    /// What it says on standard error is for the user.
    async fn run(&self, cluster: &Value) -> Result<Issued, String> {
        let mut spec = json!({"interactive": false});
        if self.provide_cluster_info {
            spec["cluster"] = cluster.clone();
        }
        let question = json!({"apiVersion": self.api_version, "kind": "ExecCredential", "spec": spec});
        let mut command = tokio::process::Command::new(&self.command);
        command
            .args(self.args.iter().flatten())
            .envs(self.env.iter().flatten().map(|it| (&it.name, &it.value)))
            .env("KUBERNETES_EXEC_INFO", question.to_string())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .kill_on_drop(true);
        let running = async {
            let mut child = command.spawn()?;
            let mut output = Vec::new();
            if let Some(stdout) = child.stdout.take() {
                stdout.take(LARGEST_OUTPUT).read_to_end(&mut output).await?;
            }
            Ok::<_, std::io::Error>((child.wait().await?, output))
        };
        let failure = match tokio::time::timeout(PLUGIN_TIMEOUT, running).await {
            Err(_) => "did not end in time".into(),
            Ok(Err(cause)) => format!("cannot be run: {cause}"),
            Ok(Ok((status, _))) if !status.success() => format!("failed ({status})"),
            Ok(Ok((_, output))) => match serde_json::from_slice::<ExecCredential>(&output) {
                Ok(answer) => return Ok(answer.status),
                Err(_) => "printed no ExecCredential with a token".into(),
            },
        };
        Err(format!(
            "the kubeconfig's credential plugin {} {failure}",
            self.command.display()
        ))
    }
}

fn bearer(token: &str) -> Result<HeaderValue, ClientError> {
    let value = HeaderValue::try_from(format!("Bearer {token}"));
    let mut value =
        value.map_err(|_| ClientError::Configuration("the token holds characters that no token has".into()))?;
    value.set_sensitive(true);
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn current(credential: &Credential) -> Result<HeaderValue, String> {
        credential.renew_if_due().await.map_err(|error| error.to_string())?;
        Ok(credential.header())
    }

    #[tokio::test]
    async fn a_file_is_read_again_after_a_refusal() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let credential = Credential::renewed_from(Source::File(file.path().into()));
        for (text, header) in [("one\n", "Bearer one"), ("\u{feff}two\r\n", "Bearer two")] {
            std::fs::write(&file, text).unwrap();
            assert_eq!(current(&credential).await.unwrap(), header);
            credential.note_refusal();
        }
    }

    #[tokio::test]
    async fn a_plugin_runs_again_only_once_its_token_has_expired() {
        let of_script = |script: &str| {
            let plugin = json!({"apiVersion": "v1", "command": "sh", "args": ["-c", script], "env": null});
            Credential::renewed_from(Source::Plugin {
                plugin: serde_json::from_value(plugin).unwrap(),
                cluster: Value::Null,
            })
        };
        for (year, is_kept) in [(2999, true), (2000, false)] {
            let status = json!({"token": "'$$'", "expirationTimestamp": format!("{year}-01-01T00:00:00Z")});
            let credential = of_script(&format!("echo '{}'", json!({"status": status})));
            let first = current(&credential).await.unwrap();
            assert_eq!(current(&credential).await.unwrap() == first, is_kept, "{year}");
        }
        for (script, cause) in [("exit 3", "failed (exit status: 3)"), ("echo secret", "with a token")] {
            assert!(
                current(&of_script(script)).await.unwrap_err().ends_with(cause),
                "{script}"
            );
        }
    }
}

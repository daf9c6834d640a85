//! Which context of the kubeconfig a login goes to. No other credential is ever overwritten.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use orch_client::{Config, Kubeconfig, ServerUrl};
use serde_json::{Value, json};

use super::saved::LoginFile;
use crate::CliError;
use crate::context::KubeconfigFile;

pub(super) const EXEC_VERSION: &str = "client.authentication.k8s.io/v1";
const PLUGIN_ARGUMENTS: [&str; 2] = ["credential", "--login-file"];

/// None unless this user of a kubeconfig is a login.
pub(crate) fn login_file_of(user: &Value) -> Option<LoginFile> {
    match user["exec"]["args"].as_array()?.as_slice() {
        [command, flag, path] if [command, flag] == PLUGIN_ARGUMENTS => {
            // It is deleted at a logout, whoever wrote the kubeconfig.
            let path = path.as_str().filter(|path| path.ends_with(".login"))?;
            Some(LoginFile(path.into()))
        }
        _ => None,
    }
}

/// A kubeconfig for this cluster that holds no credential.
pub(super) fn without_user(cluster: &Value, namespace: Option<&str>) -> Value {
    let mut context = json!({"cluster": "orch"});
    if let Some(namespace) = namespace {
        context["namespace"] = namespace.into();
    }
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "orch", "cluster": cluster}],
        "contexts": [{"name": "orch", "context": context}],
        "current-context": "orch",
    })
}

/// `source` is what errors name.
pub(super) fn config_of(cluster: &Value, source: &Path) -> Result<Config, CliError> {
    let kubeconfig = Kubeconfig::parse(source, &without_user(cluster, None).to_string())?;
    Ok(Config {
        memory_file: None,
        ..kubeconfig.config()?
    })
}

pub(super) struct Place {
    context: String,
    /// A cluster that the kubeconfig does not have yet.
    new_cluster: Option<Value>,
    pub(super) config: Config,
}

impl Place {
    pub(super) fn in_kubeconfig(file: &KubeconfigFile, context: Option<&str>) -> Result<Self, CliError> {
        let context = context.unwrap_or(file.current());
        if context.is_empty() {
            return Err(CliError::usage(
                "no cluster is configured; give its address and --ca-file, or a kubeconfig from its administrator",
            ));
        }
        Ok(Self {
            context: context.into(),
            new_cluster: None,
            config: Kubeconfig::load(&file.path)?.with_context(context).config()?,
        })
    }

    pub(super) fn at(server: &ServerUrl, ca_file: &Path, context: Option<&str>) -> Result<Self, CliError> {
        let pem = orch_files::read_text(ca_file).map_err(|cause| CliError::Read {
            path: ca_file.into(),
            cause,
        })?;
        let server = server.to_string();
        let cluster = json!({"server": server, "certificate-authority-data": BASE64_STANDARD.encode(pem)});
        let no_certificate = |_| CliError::Usage(format!("{} holds no PEM certificate", ca_file.display()));
        Ok(Self {
            context: context.unwrap_or(server.trim_start_matches("https://")).into(),
            config: config_of(&cluster, ca_file).map_err(no_certificate)?,
            new_cluster: Some(cluster),
        })
    }

    pub(super) fn earlier_login(&self, file: &KubeconfigFile) -> Option<LoginFile> {
        login_file_of(file.user_of(&self.context)?)
    }

    /// The context's own name, unless that has another credential.
    pub(super) fn name_for(&self, file: &KubeconfigFile, provider: &str) -> Result<String, CliError> {
        let has_other = |user: &Value| {
            let has_any = user
                .as_object()
                .is_some_and(|fields| fields.values().any(|it| it != "" && !it.is_null()));
            has_any && login_file_of(user).is_none()
        };
        let names = [self.context.clone(), format!("{}-{provider}", self.context)];
        let free = names
            .into_iter()
            .find(|name| !file.user_of(name).is_some_and(has_other));
        free.ok_or_else(|| {
            let context = &self.context;
            CliError::Usage(format!(
                "the contexts {context} and {context}-{provider} have other credentials; remove one"
            ))
        })
    }

    /// Makes the context `name` the current one, with this login.
    pub(super) fn settle(
        &self,
        file: &mut KubeconfigFile,
        name: &str,
        login: &LoginFile,
        namespace: Option<&str>,
    ) -> Result<(), CliError> {
        let earlier = file
            .entry("context", name)
            .or_else(|_| file.entry("context", &self.context));
        let mut context = json!({});
        if let Some(namespace) = namespace
            .map(Value::from)
            .or(earlier.ok().and_then(|it| it.get("namespace").cloned()))
        {
            context["namespace"] = namespace;
        }
        if self.new_cluster.is_none() {
            context["cluster"] = file.entry("context", &self.context)?["cluster"].clone();
        }
        file.set("context", name, None);
        if let Some(cluster) = &self.new_cluster {
            context["cluster"] = file.set_unused("cluster", name, cluster.clone()).into();
        }
        let program = std::env::current_exe().map_err(CliError::Runtime)?;
        let [command, flag] = PLUGIN_ARGUMENTS;
        let exec = json!({
            "apiVersion": EXEC_VERSION,
            "command": program.to_string_lossy(),
            "args": [command, flag, login.0.to_string_lossy()],
            "interactiveMode": "Never",
            "provideClusterInfo": true,
        });
        context["user"] = file.set_unused("user", name, json!({"exec": exec})).into();
        file.set("context", name, Some(context));
        file.document["current-context"] = name.into();
        Ok(())
    }
}

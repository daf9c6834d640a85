//! The kubeconfig files that servers write and clients read.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::credential::{Credential, Plugin, Source};
use crate::{Client, Config, ServerUrl};

#[derive(Debug, thiserror::Error)]
pub enum KubeconfigError {
    #[error("cannot read the kubeconfig {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("the kubeconfig {} is unusable: {cause}", path.display())]
    Unusable { path: PathBuf, cause: String },
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Kubeconfig {
    #[serde(skip)]
    path: PathBuf,
    clusters: Vec<Named<Cluster>>,
    users: Option<Vec<Named<User>>>,
    contexts: Vec<Named<Context>>,
    #[serde(default)]
    current_context: String,
}

#[derive(Deserialize)]
struct Named<T> {
    name: String,
    #[serde(alias = "cluster", alias = "user", alias = "context")]
    value: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Cluster {
    server: String,
    certificate_authority_data: Option<String>,
    certificate_authority: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct User {
    token: Option<String>,
    token_file: Option<PathBuf>,
    exec: Option<Plugin>,
}

#[derive(Deserialize)]
struct Context {
    cluster: String,
    #[serde(default)]
    user: String,
    namespace: Option<String>,
}

impl Kubeconfig {
    /// The text of a kubeconfig with a context for each `(name, token)`. The first is the current one.
    pub fn render(server: &ServerUrl, authority_pem: &str, users: &[(&str, &str)]) -> String {
        let cluster =
            json!({"server": server.to_string(), "certificate-authority-data": STANDARD.encode(authority_pem)});
        let context = |(name, _): &(&str, &str)| json!({"name": name, "context": {"cluster": "orch", "user": name}});
        let document = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "orch", "cluster": cluster}],
            "users": users.iter().map(|(name, token)| json!({"name": name, "user": {"token": token}})).collect::<Vec<_>>(),
            "contexts": users.iter().map(context).collect::<Vec<_>>(),
            "current-context": users.first().map(|(name, _)| name),
        });
        // As kubectl would write it, which is what scripts that pick a token out of it expect.
        orch_yaml::write(&(&document).into(), orch_yaml::Style::Helm)
    }

    pub fn load(path: &Path) -> Result<Self, KubeconfigError> {
        let text = orch_files::read_text(path).map_err(|cause| KubeconfigError::Unreadable {
            path: path.into(),
            cause,
        })?;
        Self::parse(path, &text)
    }

    /// `path` is what errors name, and what the files that it names are relative to.
    pub fn parse(path: &Path, text: &str) -> Result<Self, KubeconfigError> {
        let parsed = orch_yaml::from_str(text).map_err(|error| KubeconfigError::Unusable {
            path: path.into(),
            cause: error.to_string(),
        })?;
        Ok(Self {
            path: path.into(),
            ..parsed
        })
    }

    /// Makes another context the current one, in memory.
    pub fn with_context(self, name: &str) -> Self {
        Self {
            current_context: name.into(),
            ..self
        }
    }

    /// Where the other servers of a kubeconfig's cluster are remembered.
    pub fn memory_file(path: &Path, cluster: &str) -> PathBuf {
        let escaped: String = form_urlencoded::byte_serialize(cluster.as_bytes()).collect();
        path.with_added_extension(if cluster == "orch" {
            "servers".into()
        } else {
            format!("{escaped}.servers")
        })
    }

    /// The cluster of the current context. Its other servers are remembered in a file beside the kubeconfig.
    pub fn config(&self) -> Result<Config, KubeconfigError> {
        let name = &self.current()?.cluster;
        let cluster = self.find("cluster", &self.clusters, name)?;
        let server = cluster.server.parse().map_err(|cause| self.unusable(cause))?;
        let pem = self.authority_pem(cluster)?;
        let authority = pem.and_then(|pem| CertificateDer::from_pem_slice(&pem).ok());
        let authority =
            authority.ok_or_else(|| self.unusable("certificate-authority-data holds no certificate".into()))?;
        let memory_file = Some(Self::memory_file(&self.path, name));
        Ok(Config {
            memory_file,
            ..Config::new(vec![server], authority.to_vec())
        })
    }

    fn authority_pem(&self, cluster: &Cluster) -> Result<Option<Vec<u8>>, KubeconfigError> {
        let (None, Some(file)) = (&cluster.certificate_authority_data, &cluster.certificate_authority) else {
            return Ok(cluster
                .certificate_authority_data
                .as_ref()
                .and_then(|data| STANDARD.decode(data).ok()));
        };
        let pem = orch_files::read_text(&self.nearby(file));
        let pem = pem.map_err(|cause| self.unusable(format!("cannot read {}: {cause}", file.display())))?;
        Ok(Some(pem.into()))
    }

    /// The address and the CA of the current context's cluster, as a kubeconfig's entry.
    pub fn cluster(&self) -> Result<Value, KubeconfigError> {
        let cluster = self.find("cluster", &self.clusters, &self.current()?.cluster)?;
        let authority = STANDARD.encode(self.authority_pem(cluster)?.unwrap_or_default());
        Ok(json!({"server": cluster.server, "certificate-authority-data": authority}))
    }

    /// For the current context, whether that has a `token`, a `tokenFile` or an `exec` plugin. Those two are first used
    /// by the first request.
    pub fn client(&self, config: Config) -> Result<Client, KubeconfigError> {
        let no_credential = || self.unusable("its context has no credential; run `orchctl login`".into());
        let name = &self.current()?.user;
        if name.is_empty() {
            return Err(no_credential());
        }
        let user = self.user(name)?;
        let credential = match (&user.token_file, &user.token, &user.exec) {
            (Some(file), ..) => Ok(Credential::renewed_from(Source::File(self.nearby(file)))),
            (_, Some(token), _) if !token.is_empty() => Credential::fixed(token),
            (.., Some(plugin)) => {
                let mut plugin = plugin.clone();
                // A bare name is looked up in $PATH.
                if plugin.command.components().count() > 1 {
                    plugin.command = self.nearby(&plugin.command);
                }
                let cluster = self.cluster()?;
                Ok(Credential::renewed_from(Source::Plugin { plugin, cluster }))
            }
            _ => return Err(no_credential()),
        };
        let client = credential.and_then(|credential| Client::with_credential(config, credential));
        client.map_err(|error| self.unusable(error.to_string()))
    }

    /// Whether [`Self::client`] takes the token from a file or a plugin.
    pub(crate) fn gets_token_elsewhere(&self) -> bool {
        let user = self.current().and_then(|context| self.user(&context.user));
        user.is_ok_and(|user| {
            user.token_file.is_some() || (user.exec.is_some() && user.token.as_deref().is_none_or(str::is_empty))
        })
    }

    fn nearby(&self, file: &Path) -> PathBuf {
        self.path.with_file_name("").join(file)
    }

    fn user(&self, name: &str) -> Result<&User, KubeconfigError> {
        self.find("user", self.users.as_deref().unwrap_or_default(), name)
    }

    /// The token of the current context.
    pub fn token(&self) -> Result<&str, KubeconfigError> {
        self.token_of(&self.current_context)
    }

    pub fn token_of(&self, context: &str) -> Result<&str, KubeconfigError> {
        let user = &self.find("context", &self.contexts, context)?.user;
        let token = self.user(user)?.token.as_deref();
        token.ok_or_else(|| self.unusable(format!("user {user:?} has no token")))
    }

    /// The namespace of the current context, if it names one.
    pub fn namespace(&self) -> Option<&str> {
        self.current().ok()?.namespace.as_deref()
    }

    fn current(&self) -> Result<&Context, KubeconfigError> {
        if self.current_context.is_empty() {
            return Err(self.unusable("it has no current context; choose one with `orchctl context use`".into()));
        }
        self.find("context", &self.contexts, &self.current_context)
    }

    fn find<'a, T>(&self, what: &str, entries: &'a [Named<T>], name: &str) -> Result<&'a T, KubeconfigError> {
        let entry = entries.iter().find(|entry| entry.name == name);
        entry
            .map(|entry| &entry.value)
            .ok_or_else(|| self.unusable(format!("it has no {what} {name:?}")))
    }

    fn unusable(&self, cause: String) -> KubeconfigError {
        KubeconfigError::Unusable {
            path: self.path.clone(),
            cause,
        }
    }
}

impl Config {
    pub fn authority_pem(&self) -> String {
        // 48 bytes make a line of 64 characters.
        let lines: Vec<_> = self
            .authority_der
            .chunks(48)
            .map(|line| STANDARD.encode(line))
            .collect();
        format!(
            "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
            lines.join("\n")
        )
    }

    /// The CA, as a kubeconfig's `certificate-authority-data` has it.
    pub fn authority_data(&self) -> String {
        STANDARD.encode(self.authority_pem())
    }

    /// The text of a kubeconfig for one user of this cluster.
    pub fn kubeconfig(&self, user: &str, token: &str, namespace: &str) -> String {
        self.kubeconfig_with(user, json!({"token": token}), namespace)
    }

    /// The same, for a user whose credential is given as a kubeconfig has it.
    pub fn kubeconfig_with(&self, user: &str, credential: serde_json::Value, namespace: &str) -> String {
        let server = self.servers.first().map(ToString::to_string);
        // In JSON, which is YAML too, since kubectl would read a bare name such as `no` as a boolean.
        let document = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "orch", "cluster": {"server": server, "certificate-authority-data": self.authority_data()}}],
            "users": [{"name": user, "user": credential}],
            "contexts": [{"name": user, "context": {"cluster": "orch", "user": user, "namespace": namespace}}],
            "current-context": user,
        });
        format!("{document:#}\n")
    }
}

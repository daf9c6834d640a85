//! `orchctl create`.

mod sources;

use orch_api::{Binary, Kind, MAX_OBJECT_BYTES, ObjectKey, Reason, Status};
use orch_client::{ClientError, Request};
use serde_json::{Value, json};

use self::sources::Sources;
pub(crate) use self::sources::read_file;
use crate::api::{Api, Attempts};
use crate::session::Globals;
use crate::{CliError, Out, kinds};

/// Create a namespace, a secret or a config map
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl create namespace staging
  orchctl create secret generic database --from-literal user=shop --from-file password=-
  orchctl create secret docker-registry pull --docker-server registry.example \\
    --docker-username ci --docker-password-stdin
  orchctl create configmap settings --from-env-file .env --dry-run -o yaml")]
pub(crate) struct Create {
    #[command(subcommand)]
    what: What,
    /// Store nothing. With `server`, the cluster checks the object
    #[arg(long, global = true, value_name = "WHERE")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    dry_run: Option<DryRun>,
    /// Print the object, or only its name
    #[arg(short, long, global = true, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(clap::Subcommand)]
enum What {
    /// A namespace
    #[command(visible_alias = "ns")]
    Namespace { name: String },
    /// A secret of values, or of a registry's credentials
    Secret {
        /// [generic|docker-registry] NAME
        #[arg(required = true, num_args = 1..=2, value_name = "NAME")]
        words: Vec<String>,
        /// The secret's type [default: Opaque]
        #[arg(long, conflicts_with = "Registry")]
        r#type: Option<String>,
        #[command(flatten)]
        sources: Sources,
        #[command(flatten)]
        registry: Registry,
    },
    /// A config map
    #[command(name = "configmap", visible_alias = "cm")]
    ConfigMap {
        name: String,
        #[command(flatten)]
        sources: Sources,
    },
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "For docker-registry")]
struct Registry {
    /// The registry's host, and its port if it has one
    #[arg(long, value_name = "HOST")]
    docker_server: Option<String>,
    #[arg(long, value_name = "NAME")]
    docker_username: Option<String>,
    #[arg(long, value_name = "PASSWORD", allow_hyphen_values = true)]
    docker_password: Option<String>,
    /// Read the password from standard input, which keeps it out of the shell's history
    #[arg(long, conflicts_with = "docker_password")]
    docker_password_stdin: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum DryRun {
    Client,
    Server,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
    Name,
}

impl Create {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        let Contents {
            kind,
            name,
            fields: mut object,
        } = self.what.contents()?;
        let info = kind.info();
        json_patch::merge(&mut object, &json!({"apiVersion": info.api_version, "kind": info.name}));
        object["metadata"] = json!({"name": name});
        match &globals.namespace {
            Some(_) if !info.namespaced => return Err(CliError::usage("a namespace lies in no other; leave out -n")),
            Some(namespace) => object["metadata"]["namespace"] = namespace.as_str().into(),
            None => {}
        }
        check(kind, &name, &object)?;
        if self.dry_run != Some(DryRun::Client) {
            let session = globals.connect()?;
            let key = ObjectKey::new(if info.namespaced { &session.namespace } else { "" }, &name);
            object = send(&session.api, kind, &key, &object, self.dry_run.is_some()).await?;
        }
        let reference = kinds::reference(kind, &name);
        let note = if self.dry_run.is_some() { " (dry run)" } else { "" };
        let printed = match self.output {
            None => format!("{reference} created{note}\n"),
            Some(Format::Name) => format!("{reference}\n"),
            Some(Format::Yaml) => orch_yaml::to_yaml(&object),
            Some(Format::Json) => orch_yaml::to_json(&object),
        };
        Ok(out.write_all(printed.as_bytes())?)
    }
}

struct Contents {
    kind: Kind,
    name: String,
    /// Besides the metadata.
    fields: Value,
}

impl What {
    fn contents(self) -> Result<Contents, CliError> {
        match self {
            Self::Namespace { name } => Ok(Contents {
                kind: Kind::Namespace,
                name,
                fields: json!({}),
            }),
            Self::ConfigMap { name, sources } => {
                let mut fields = json!({});
                for (key, value) in sources.read()? {
                    match String::from_utf8(value.0) {
                        Ok(text) => fields["data"][key] = text.into(),
                        Err(other) => fields["binaryData"][key] = json!(Binary(other.into_bytes())),
                    }
                }
                Ok(Contents {
                    kind: Kind::ConfigMap,
                    name,
                    fields,
                })
            }
            Self::Secret {
                words,
                r#type,
                sources,
                registry,
            } => {
                let words: Vec<_> = words.iter().map(String::as_str).collect();
                let (name, fields) = match words[..] {
                    ["generic" | "docker-registry"] => return Err(CliError::usage("give the secret a name")),
                    ["docker-registry", name] if sources == Sources::default() => (name, registry.contents()?),
                    ["docker-registry", _] => return Err(CliError::usage("--from flags are for a generic secret")),
                    ["generic", name] | [name] if registry == Registry::default() => (
                        name,
                        json!({"type": r#type.as_deref().unwrap_or("Opaque"), "data": sources.read()?}),
                    ),
                    ["generic", _] | [_] => return Err(CliError::usage("--docker flags are for docker-registry")),
                    _ => {
                        return Err(CliError::usage(
                            "a secret is generic or docker-registry, and then has one name",
                        ));
                    }
                };
                Ok(Contents {
                    kind: Kind::Secret,
                    name: name.into(),
                    fields,
                })
            }
        }
    }
}

impl Registry {
    fn contents(self) -> Result<Value, CliError> {
        let password = if self.docker_password_stdin {
            String::from_utf8(read_file("-".as_ref())?)
                .map(|text| Some(text.trim_end_matches(['\r', '\n']).to_owned()))
                .map_err(|_| CliError::usage("the password is not UTF-8"))?
        } else {
            self.docker_password
        };
        let given = [self.docker_server, self.docker_username, password].map(|one| one.filter(|one| !one.is_empty()));
        let [Some(server), Some(username), Some(password)] = given else {
            return Err(CliError::usage(
                "give --docker-server, --docker-username and a password",
            ));
        };
        let auth = Binary(format!("{username}:{password}").into_bytes());
        let file = json!({"auths": {server: {"username": username, "password": password, "auth": auth}}});
        let file = Binary(file.to_string().into_bytes());
        Ok(json!({"type": "kubernetes.io/dockerconfigjson", "data": {".dockerconfigjson": file}}))
    }
}

fn check(kind: Kind, name: &str, object: &Value) -> Result<(), CliError> {
    let encoded = object.to_string();
    if encoded.len() > MAX_OBJECT_BYTES {
        let size = encoded.len().div_ceil(1024);
        let limit = MAX_OBJECT_BYTES / 1024;
        return Err(CliError::Usage(format!(
            "the object takes {size} KiB as JSON, and the limit is {limit} KiB"
        )));
    }
    let decoded = kind
        .decode(encoded.as_bytes())
        .map_err(|error| CliError::Usage(error.to_string()))?;
    decoded
        .validate(None)
        .map_err(|causes| CliError::Usage(Status::invalid(kind, name, causes).message))
}

async fn send(api: &Api, kind: Kind, key: &ObjectKey, object: &Value, is_dry_run: bool) -> Result<Value, ClientError> {
    let collection = kind.path(&ObjectKey::new(&key.namespace, ""));
    let request = || {
        Request::post(&collection)
            .query("dryRun", if is_dry_run { "All" } else { "" })
            .json(object)
    };
    match api.attempt::<Value>(request).await {
        // It may be our own, from an attempt whose answer was lost.
        Attempts {
            outcome: Err(error),
            in_doubt: true,
        } if error.reason() == Some(Reason::AlreadyExists) => {
            let is_same = |live: &Value| ["data", "binaryData"].iter().all(|field| live[field] == object[field]);
            api.find(kind, key).await?.filter(is_same).ok_or(error)
        }
        Attempts { outcome, .. } => outcome,
    }
}

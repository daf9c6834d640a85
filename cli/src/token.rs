//! `orchctl token`.

use std::path::PathBuf;

use http::Method;
use orch_api::{Cluster, JoinTokenReply, Kind, ObjectKey, ObjectMeta, Reason, Span, Time, Token};
use orch_client::{ClientError, Request};
use orch_credentials::new_bearer;
use orch_files::write_private;
use serde_json::Value;

use crate::api::{key_of, take_array};
use crate::get::print_table;
use crate::session::{Globals, Session};
use crate::{CliError, Out, text};

/// Give and take away access to the cluster
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl token create alice --role developer -n shop --output-file alice.kubeconfig
  orchctl token create prometheus --role metrics -A --ttl 365d --bare
  orchctl token list
  orchctl token revoke alice
  orchctl token join --rotate")]
pub(crate) struct Tokens {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    Create(Create),
    /// List the tokens
    List,
    /// Revoke tokens, which also takes them out of their bindings and ends their open watches, logs and commands
    Revoke {
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
    },
    /// Print the token that agents enrol with
    Join {
        /// Replace it first. Nodes that have enrolled are not affected
        #[arg(long)]
        rotate: bool,
    },
}

/// Make a token, and print a kubeconfig that holds it. It cannot be shown again
#[derive(clap::Args)]
struct Create {
    /// The user, as role bindings and the audit log name it
    name: String,
    /// viewer, developer, admin, metrics, discovery or a Role of your own, in the namespace [default: only what bindings give]
    #[arg(long)]
    role: Option<String>,
    /// The role holds in the whole cluster
    #[arg(short = 'A', long, requires = "role")]
    all_namespaces: bool,
    /// How long it lasts
    #[arg(long, value_name = "DURATION", default_value = "30d")]
    ttl: Span,
    /// Only the bearer token, and no kubeconfig
    #[arg(long)]
    bare: bool,
    /// Write to this file, which only you can read, and not to standard output
    #[arg(long, value_name = "FILE")]
    output_file: Option<PathBuf>,
}

impl Tokens {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        let session = globals.connect()?;
        match self.action {
            Action::Create(create) => create.run(&session, out).await,
            Action::List => print_table(&session.api.client, Kind::Token, out).await,
            Action::Revoke { names } => {
                let mut failures = Vec::new();
                for name in names {
                    match revoke(&session, &name).await {
                        Ok(()) => writeln!(out, "token {name:?} revoked")?,
                        Err(error) => failures.push(error.into()),
                    }
                }
                CliError::check(failures)
            }
            Action::Join { rotate } => {
                let method = if rotate { Method::POST } else { Method::GET };
                let request = || Request::new(method.clone(), Kind::Cluster.path(&Cluster::key()) + "/join-token");
                Ok(writeln!(
                    out,
                    "{}",
                    session.api.json::<JoinTokenReply>(request).await?.token
                )?)
            }
        }
    }
}

async fn revoke(session: &Session, name: &str) -> Result<(), ClientError> {
    let path = Kind::Token.path(&ObjectKey::global(name));
    let attempts = session
        .api
        .attempt::<Value>(|| Request::new(Method::DELETE, &path))
        .await;
    match attempts.outcome {
        Err(error) if attempts.in_doubt && error.reason() == Some(Reason::NotFound) => Ok(()),
        outcome => outcome.map(drop),
    }
}

impl Create {
    async fn run(self, session: &Session, out: Out<'_>) -> Result<(), CliError> {
        if self.all_namespaces && session.namespace_is_explicit {
            return Err(CliError::usage("give either --namespace or --all-namespaces"));
        }
        if self.ttl < Span::seconds(1) {
            return Err(CliError::usage("--ttl must be at least 1s"));
        }
        self.check_names(session).await?;
        let (bearer, hash) = new_bearer(&self.name)?;
        let place = if self.all_namespaces {
            Token::EVERYWHERE
        } else {
            &session.namespace
        };
        let token = Token {
            metadata: ObjectMeta::named(ObjectKey::global(&self.name)),
            hash,
            expires_at: (Time::now() + self.ttl.0).whole_seconds(),
            namespaces: self.role.iter().map(|_| place.into()).collect(),
            role: self.role.clone().unwrap_or_default(),
            ..Token::default()
        };
        let text = if self.bare {
            format!("{bearer}\n")
        } else {
            let config = crate::credentials::current_config(&session.api).await?;
            config.kubeconfig(&self.name, &bearer, &session.namespace)
        };
        store(session, &token).await?;
        let delivered = match &self.output_file {
            Some(path) => write_private(path, text.as_bytes()).map_err(|cause| CliError::about(path.display(), cause)),
            None => out
                .write_all(text.as_bytes())
                .and_then(|()| out.flush())
                .map_err(Into::into),
        };
        if delivered.is_err() {
            // Nobody has it, and it would keep its name from a second try.
            drop(revoke(session, &self.name).await);
        }
        delivered?;
        text::note(format_args!(
            "token {:?} created; it expires at {}",
            self.name, token.expires_at
        ));
        note_bindings(session, &self.name).await;
        Ok(())
    }

    /// The server takes a role or a namespace that does not exist yet, but here it is most likely a slip.
    async fn check_names(&self, session: &Session) -> Result<(), CliError> {
        let Some(role) = &self.role else { return Ok(()) };
        let namespace = (!self.all_namespaces).then_some((Kind::Namespace, &session.namespace));
        for (kind, name) in [(Kind::Role, role)].into_iter().chain(namespace) {
            if let Ok(None) = session.api.find(kind, &ObjectKey::global(name)).await {
                let what = format!("{} {name:?}", kind.info().name.to_lowercase());
                return Err(CliError::NotFound {
                    what,
                    list_command: format!("orchctl get {}", kind.info().plural),
                });
            }
        }
        Ok(())
    }
}

/// A binding may be made ahead of its token, so whoever makes the token is told what comes with it.
async fn note_bindings(session: &Session, user: &str) {
    for kind in [Kind::ClusterRoleBinding, Kind::RoleBinding] {
        let mut list = session
            .api
            .json(|| Request::get(kind.path(&ObjectKey::default())))
            .await
            .unwrap_or_default();
        for binding in take_array(&mut list, "items") {
            if binding["users"]
                .as_array()
                .is_some_and(|users| users.iter().any(|name| name == user))
            {
                let role = &binding["role"];
                let kind = kind.info().name;
                let key = key_of(&binding);
                text::note(format_args!("it also has the role {role}, through the {kind} {key}"));
            }
        }
    }
}

async fn store(session: &Session, token: &Token) -> Result<(), CliError> {
    let request = || Request::post(Kind::Token.path(&ObjectKey::default())).json(token);
    match session.api.json::<Value>(request).await {
        Err(error) if error.reason() == Some(Reason::AlreadyExists) => {
            // It may be this one, stored by an attempt whose answer was lost.
            let stored = session
                .api
                .find(Kind::Token, &token.metadata.key())
                .await
                .ok()
                .flatten();
            let is_this = stored.is_some_and(|stored| stored["hash"] == token.hash);
            is_this
                .then_some(())
                .ok_or_else(|| CliError::usage(format!("{error}; revoke it, or choose another name")))
        }
        outcome => Ok(outcome.map(drop)?),
    }
}

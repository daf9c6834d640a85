//! `orchctl context`: several clusters in one kubeconfig, in the form that kubectl reads.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use orch_client::{Kubeconfig, KubeconfigError};
use orch_files::write_private;
use serde_json::{Value, json};

use crate::login::{LoginFile, login_file_of};
use crate::session::Globals;
use crate::text::{self, Columns};
use crate::{CliError, Out};

/// Keep several clusters in one kubeconfig, and choose among them
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl context add production ./admin.kubeconfig
  orchctl context list
  orchctl context use production -n shop
  orchctl context remove production
  orchctl get jobs --context staging")]
pub(crate) struct Context {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the contexts
    List,
    /// Make a context the current one; with -n, also set its namespace
    Use { name: String },
    /// Copy the current context of another kubeconfig, or the one that --context names; -n sets its namespace
    Add {
        #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
        name: String,
        file: PathBuf,
        /// Replace a context of that name
        #[arg(long)]
        overwrite: bool,
    },
    /// Forget a context and its credentials
    Remove { name: String },
}

impl Context {
    pub(crate) fn run(self, globals: &Globals, out: Out) -> Result<(), CliError> {
        let is_add = matches!(self.action, Action::Add { .. });
        if globals.context.is_some() && !is_add {
            return Err(CliError::usage("--context does nothing here"));
        } else if globals.namespace.is_some() && matches!(self.action, Action::List | Action::Remove { .. }) {
            return Err(CliError::usage("-n does nothing here"));
        }
        let mut kubeconfig = KubeconfigFile::open(globals.kubeconfig_path()?)?;
        let (name, verb) = match &self.action {
            Action::List => return kubeconfig.list(out),
            Action::Use { name } => {
                kubeconfig.entry("context", name)?;
                kubeconfig.document["current-context"] = name.as_str().into();
                (name, "is now the current one")
            }
            Action::Add { name, file, overwrite } => {
                kubeconfig.add(name, file, globals.context.as_deref(), *overwrite)?;
                (name, "added")
            }
            Action::Remove { name } => {
                kubeconfig.remove(name)?;
                (name, "removed")
            }
        };
        if let Some(namespace) = &globals.namespace {
            let mut context = kubeconfig.entry("context", name)?.clone();
            json_patch::merge(&mut context, &json!({"namespace": namespace}));
            kubeconfig.set("context", name, Some(context));
        }
        kubeconfig.save()?;
        Ok(writeln!(out, "context {name:?} {verb}")?)
    }
}

/// Replaces the CA of the context in use, and its token if one is given. Returns whether that changed anything.
pub(crate) fn renew(globals: &Globals, authority_data: &str, token: Option<&str>) -> Result<bool, CliError> {
    let mut kubeconfig = KubeconfigFile::open(globals.kubeconfig_path()?)?;
    let name = globals.context.as_deref().unwrap_or(kubeconfig.current());
    let context = kubeconfig.entry("context", name)?.clone();
    let cluster = json!({"certificate-authority-data": authority_data, "certificate-authority": null});
    let user = token.map(|token| ("user", json!({"token": token})));
    let mut is_changed = false;
    for (what, patch) in [("cluster", cluster)].into_iter().chain(user) {
        let name = context[what].as_str().unwrap_or_default();
        let old = kubeconfig.entry(what, name)?;
        let mut new = old.clone();
        json_patch::merge(&mut new, &patch);
        if new != *old {
            kubeconfig.set(what, name, Some(new));
            is_changed = true;
        }
    }
    if is_changed {
        kubeconfig.save()?;
    }
    Ok(is_changed)
}

/// A kubeconfig as plain data, so that what other tools keep in it survives.
pub(crate) struct KubeconfigFile {
    pub(crate) path: PathBuf,
    pub(crate) document: Value,
}

impl KubeconfigFile {
    pub(crate) fn open(path: PathBuf) -> Result<Self, KubeconfigError> {
        let text = match orch_files::read_text(&path) {
            Ok(text) => text,
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            Err(cause) => return Err(KubeconfigError::Unreadable { path, cause }),
        };
        match orch_yaml::from_str(&text) {
            Ok(Value::Null) => Ok(Self {
                path,
                document: json!({"apiVersion": "v1", "kind": "Config"}),
            }),
            Ok(document @ Value::Object(_)) => Ok(Self { path, document }),
            Ok(_) => Err(KubeconfigError::Unusable {
                path,
                cause: "it is not a map".into(),
            }),
            Err(error) => Err(KubeconfigError::Unusable {
                path,
                cause: error.to_string(),
            }),
        }
    }

    pub(crate) fn save(&self) -> Result<(), CliError> {
        // Replacing a link would part it from its file.
        let path = self.path.canonicalize().unwrap_or_else(|_| self.path.clone());
        let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        let written = folder.and_then(|()| write_private(&path, orch_yaml::to_yaml(&self.document).as_bytes()));
        written.map_err(|cause| CliError::Usage(format!("cannot write {}: {cause}", path.display())))
    }

    /// `what` is `context`, `cluster` or `user`.
    fn entries(&self, what: &str) -> impl Iterator<Item = &Value> + use<'_> {
        self.document[format!("{what}s")].as_array().into_iter().flatten()
    }

    pub(crate) fn entry(&self, what: &str, name: &str) -> Result<&Value, CliError> {
        let found = self.entries(what).find(|entry| entry["name"] == name);
        found.map(|entry| &entry[what]).ok_or_else(|| CliError::NotFound {
            what: format!("{what} {name:?} in {}", self.path.display()),
            list_command: "orchctl context list".into(),
        })
    }

    pub(crate) fn set(&mut self, what: &str, name: &str, value: Option<Value>) {
        let others = self.entries(what).filter(|entry| entry["name"] != name).cloned();
        let entries = others
            .chain(value.map(|value| json!({"name": name, what: value})))
            .collect();
        self.document[format!("{what}s")] = entries;
    }

    /// Returns the name that it got, as another context may have a cluster or a user of this one.
    pub(crate) fn set_unused(&mut self, what: &str, name: &str, value: Value) -> String {
        let mut own_name = name.to_owned();
        while self.is_in_use(what, &own_name) {
            own_name.push('_');
        }
        self.set(what, &own_name, Some(value));
        own_name
    }

    pub(crate) fn user_of(&self, context: &str) -> Option<&Value> {
        self.entry("user", self.entry("context", context).ok()?["user"].as_str()?)
            .ok()
    }

    fn is_in_use(&self, what: &str, name: &str) -> bool {
        self.entries("context").any(|entry| entry["context"][what] == name)
    }

    pub(crate) fn current(&self) -> &str {
        self.document["current-context"].as_str().unwrap_or_default()
    }

    fn list(&self, out: Out) -> Result<(), CliError> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let row = |entry: &Value| {
            let name = text(&entry["name"]);
            let context = &entry["context"];
            let server = self
                .entry("cluster", &text(&context["cluster"]))
                .map(|cluster| text(&cluster["server"]));
            let mark = if name == self.current() { "*" } else { "" };
            vec![
                mark.into(),
                name,
                server.unwrap_or_default(),
                text(&context["namespace"]),
            ]
        };
        let mut rows: Vec<_> = self.entries("context").map(row).collect();
        if rows.is_empty() {
            text::note(format_args!(
                "No contexts in {}; `orchctl context add` adds one.",
                self.path.display()
            ));
            return Ok(());
        }
        rows.sort_by(|one, other| one[1].cmp(&other[1]));
        rows.insert(0, ["CURRENT", "NAME", "SERVER", "NAMESPACE"].map(String::from).into());
        Ok(Columns::default().write(out, "", &rows)?)
    }

    fn add(&mut self, name: &str, file: &Path, wanted: Option<&str>, overwrite: bool) -> Result<(), CliError> {
        let usable = Kubeconfig::load(file)?;
        let source = Self::open(file.into())?;
        let wanted = wanted.unwrap_or(source.current());
        let usable = usable.with_context(wanted);
        // One without a credential is for `orchctl login`.
        usable.config()?;
        let mut cluster = source
            .entry(
                "cluster",
                source.entry("context", wanted)?["cluster"].as_str().unwrap_or_default(),
            )?
            .clone();
        json_patch::merge(&mut cluster, &json!({"certificate-authority": null}));
        json_patch::merge(&mut cluster, &usable.cluster()?);

        let is_current = self.current() == name || self.entries("context").next().is_none();
        match self.entry("context", name) {
            Ok(_) if overwrite => self.remove(name)?,
            Ok(_) => {
                return Err(CliError::Usage(format!(
                    "there is a context {name:?}; --overwrite replaces it"
                )));
            }
            Err(_) => {}
        }
        let mut context = source.entry("context", wanted)?.clone();
        context["cluster"] = self.set_unused("cluster", name, cluster).into();
        if let Some(mut user) = source.user_of(wanted).cloned() {
            if let Some(Value::String(relative)) = user.get_mut("tokenFile") {
                let path = file.with_file_name("").join(&relative);
                *relative = std::path::absolute(&path).unwrap_or(path).display().to_string();
            }
            context["user"] = self.set_unused("user", name, user).into();
        } else {
            json_patch::merge(&mut context, &json!({"user": null}));
        }
        self.set("context", name, Some(context));
        if is_current {
            self.document["current-context"] = name.into();
        }
        Ok(())
    }

    fn remove(&mut self, name: &str) -> Result<(), CliError> {
        let context = self.entry("context", name)?.clone();
        self.set("context", name, None);
        for what in ["cluster", "user"] {
            let Some(unused) = context[what].as_str().filter(|used| !self.is_in_use(what, used)) else {
                continue;
            };
            let login = self.entry(what, unused).ok().and_then(login_file_of);
            // One that came with `context add` is still another kubeconfig's.
            if let Some(login) = login.filter(|login| *login == LoginFile::beside(&self.path, name)) {
                login.remove()?;
            }
            self.set(what, unused, None);
            if what == "cluster" {
                // Most clusters have none.
                let _ = std::fs::remove_file(Kubeconfig::memory_file(&self.path, unused));
            }
        }
        // Falling back on another context would aim the next command at a cluster that nobody chose.
        if self.current() == name {
            self.document["current-context"] = "".into();
        }
        Ok(())
    }
}

//! `orch server`, `orch apiserver` and `orch controller`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use orch_api::{ControllerName, Identity};
use orch_apiserver::Running;
use orch_client::{Client, ClientError, CurrentCredential, Kubeconfig};
use orch_controllers::{Credentials, Health};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::command::{ControllerOptions, ServerOptions};

/// An API server, with or without the controllers.
pub(crate) struct ControlPlane {
    pub(crate) api: Running,
    controllers: JoinSet<Result<(), ClientError>>,
    stop_controllers: CancellationToken,
}

impl ControlPlane {
    pub(crate) async fn start(
        options: &ServerOptions,
        data_dir: &Path,
        with_controllers: bool,
    ) -> anyhow::Result<Self> {
        let process = options.member.process();
        let mut registry = Registry::default();
        let health = Health::new(&mut registry);
        let api = orch_apiserver::start(&options.api, data_dir, &process, registry).await?;
        let mut controllers = JoinSet::new();
        let stop_controllers = CancellationToken::new();
        if with_controllers {
            let cache = api.client_of(&Client::new(api.local_config(), "")?, Identity::ControllerCache)?;
            let own = |name: &ControllerName| Ok((*name, api.client_of(&cache, Identity::Controller(*name))?));
            let all = ControllerName::ALL
                .iter()
                .map(own)
                .collect::<Result<_, ClientError>>()?;
            let credentials = Credentials {
                controllers: all,
                cache,
            };
            controllers.spawn(orch_controllers::run(
                credentials,
                process,
                health,
                false,
                stop_controllers.clone(),
            ));
        }
        Ok(Self {
            api,
            controllers,
            stop_controllers,
        })
    }

    /// Resolves if the API has panicked, or the controllers are too old. The process should then exit, so that it is restarted or a standby takes over.
    pub(crate) async fn broken(&mut self) -> anyhow::Error {
        tokio::select! {
            () = self.api.broken() => anyhow!("the API server stopped unexpectedly"),
            Some(ended) = self.controllers.join_next() => match ended {
                Ok(Err(refusal)) => refusal.into(),
                _ => anyhow!("a controller stopped unexpectedly"),
            },
        }
    }

    /// The controllers go first, since they need the API to hand over their leases.
    pub(crate) async fn stop(mut self) {
        self.stop_controllers.cancel();
        self.controllers.join_next().await;
        self.api.stop().await;
    }
}

pub(crate) fn data_dir(options: &ServerOptions, command: &str) -> anyhow::Result<PathBuf> {
    let state_home = std::env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    let default = state_home
        .or_else(|| Some(std::env::home_dir()?.join(".local/state")))
        .map(|home| home.join("orch").join(command));
    let chosen = options
        .api
        .data_dir
        .clone()
        .or(default)
        .context("there is no home folder; name one with --data-dir")?;
    std::path::absolute(&chosen).with_context(|| format!("cannot use the data folder {}", chosen.display()))
}

pub(crate) async fn server(
    options: ServerOptions,
    with_controllers: bool,
    shutdown: CancellationToken,
) -> anyhow::Result<()> {
    crate::allow_many_connections();
    let data_dir = data_dir(&options, "server")?;
    let Some(started) = shutdown
        .run_until_cancelled(ControlPlane::start(&options, &data_dir, with_controllers))
        .await
    else {
        return Ok(());
    };
    let mut control_plane = started?;
    tracing::info!(folder = %data_dir.display(), "admin.kubeconfig and join-token are ready");
    let broken = shutdown.run_until_cancelled(control_plane.broken()).await;
    control_plane.stop().await;
    broken.map_or(Ok(()), Err)
}

/// They follow the file, which a server rewrites after a revocation or a rotation.
fn credentials(path: &Path, names: &[ControllerName]) -> anyhow::Result<Credentials> {
    let kubeconfig = Kubeconfig::load(path)?;
    let cache = Client::new(kubeconfig.config()?, kubeconfig.token()?)?;
    let cache = cache.following(CurrentCredential::in_file(path.into(), None))?;
    let own = |name: &ControllerName| {
        let context = Identity::Controller(*name).to_string();
        let client = cache
            .following(CurrentCredential::in_file(path.into(), Some(context)))
            .with_context(|| format!("{name} needs controllers/{name}.kubeconfig or controllers/all.kubeconfig"))?;
        anyhow::Ok((*name, client))
    };
    Ok(Credentials {
        controllers: names.iter().map(own).collect::<Result<_, _>>()?,
        cache,
    })
}

pub(crate) async fn controllers(options: ControllerOptions, shutdown: CancellationToken) -> anyhow::Result<()> {
    let mut names = Vec::new();
    for name in &options.names {
        match name.trim() {
            "all" => names.extend(ControllerName::ALL),
            name => names.push(name.parse::<ControllerName>().map_err(anyhow::Error::msg)?),
        }
    }
    names.sort();
    names.dedup();
    if options.trial && !names.contains(&ControllerName::Scheduler) {
        bail!("--trial is for the scheduler, which this process would not run");
    }
    let credentials = credentials(&options.kubeconfig, &names)?;
    let mut registry = Registry::default();
    let health = Health::new(&mut registry);
    if let Some(address) = options.listen {
        let listener = match TcpListener::bind(address).await {
            Ok(listener) => listener,
            Err(error) => bail!("cannot listen on {address}: {error}; choose another address with --listen"),
        };
        tokio::spawn(axum::serve(listener, probes(names, health.clone(), Arc::new(registry))).into_future());
    }
    Ok(orch_controllers::run(credentials, options.member.process(), health, options.trial, shutdown).await?)
}

fn probes(names: Vec<ControllerName>, health: Health, registry: Arc<Registry>) -> Router {
    let ready = move || async move {
        match health.obstacles(&names) {
            obstacles if obstacles.is_empty() => (StatusCode::OK, "ok\n".into()),
            obstacles => (StatusCode::SERVICE_UNAVAILABLE, obstacles),
        }
    };
    let metrics = move || async move {
        let mut text = String::new();
        let encoded = prometheus_client::encoding::text::encode(&mut text, &registry);
        encoded.map(|()| text).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
}

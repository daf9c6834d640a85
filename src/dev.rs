//! `orch dev`: the production parts, all in one process.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow};
use orch_agent::{HostOptions, Lifetime};
use orch_api::PortRange;
use orch_cli::Manifests;
use orch_client::{Client, Config, CurrentCredential, Kubeconfig};
use orch_files::write_private;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::command::DevOptions;
use crate::control_plane::{ControlPlane, data_dir};
use crate::dev_ingress::DevIngress;
use crate::dev_output;

const MARKER: &str = "# Written by `orch dev`, which replaces this file unless this line is removed.\n";

pub(crate) async fn run(mut options: DevOptions, shutdown: CancellationToken) -> anyhow::Result<()> {
    options.server.api.plain_console = true;
    let manifests = (!options.filename.is_empty())
        .then(|| Manifests::read(&options.filename))
        .transpose()?;
    let data_dir = data_dir(&options.server, "dev")?;
    let mut ingress = DevIngress::new(options.ingress, data_dir.join("ingress"))?;
    let Some(started) = shutdown
        .run_until_cancelled(ControlPlane::start(&options.server, &data_dir, true))
        .await
    else {
        return Ok(());
    };
    let mut control_plane = started?;
    let config = control_plane.api.local_config();
    let url = control_plane.api.url().clone();
    let names: Vec<_> = (1..=options.nodes).map(|number| format!("dev-{number}")).collect();
    let mut agents = JoinSet::new();
    let stop_agents = CancellationToken::new();
    for (index, name) in names.iter().enumerate() {
        let host = HostOptions {
            no_service_network: options.no_service_network,
            ..host_options(index, names.len())
        };
        agents.spawn(orch_agent::run(
            agent_options(name, host, &data_dir, &config),
            Lifetime::TiedToAgent,
            stop_agents.clone(),
        ));
    }
    let show = async {
        let admin = data_dir.join("admin.kubeconfig");
        let client = Client::new(config, Kubeconfig::load(&admin)?.token()?)?;
        let client = client.following(CurrentCredential::in_file(admin.clone(), None))?;
        let command = next_command(&admin);
        dev_output::say(format_args!(
            "orch is running at {url}, with its state in {}\n",
            data_dir.display()
        ));
        let (news, routes) = tokio::sync::mpsc::unbounded_channel();
        tokio::try_join!(
            ingress.follow(&client, news),
            keep_sharing(&admin),
            dev_output::show(&client, &names, manifests.as_ref(), routes, &command)
        )
    };
    let outcome = tokio::select! {
        () = shutdown.cancelled() => Ok(()),
        error = control_plane.broken() => Err(error),
        Err(error) = show => Err(error),
        Some(ended) = agents.join_next() => match ended {
            Ok(Err(error)) => Err(error.into()),
            _ => Err(anyhow!("an agent stopped unexpectedly")),
        },
    };
    stop_agents.cancel();
    while agents.join_next().await.is_some() {}
    drop(ingress);
    control_plane.stop().await;
    outcome
}

/// Allows everything. The nodes share one machine, so each gets a part of the port range.
fn host_options(index: usize, nodes: usize) -> HostOptions {
    let PortRange { first, last } = PortRange::default();
    let boundary = |index| first + (usize::from(last - first + 1) * index / nodes) as u16;
    HostOptions {
        allow_privileged: true,
        allow_host_path: vec!["/".into()],
        port_range: Some(PortRange {
            first: boundary(index),
            last: boundary(index + 1) - 1,
        }),
        share_user: true,
        ..HostOptions::default()
    }
}

fn agent_options(name: &str, host: HostOptions, data_dir: &Path, config: &Config) -> orch_agent::Options {
    orch_agent::Options {
        server: config.servers.clone(),
        token_file: data_dir.join("join-token"),
        data_dir: data_dir.join("nodes").join(name),
        name: Some(name.into()),
        label: Vec::new(),
        taint: Vec::new(),
        advertise: None,
        cpu: None,
        memory: None,
        reserve: None,
        host,
        dns: Default::default(),
    }
}

/// Points orchctl's own kubeconfig at this cluster, unless the user has put one of their own there.
fn share_kubeconfig(admin: &Path) -> anyhow::Result<()> {
    let path = orch_cli::default_kubeconfig_path().context("there is no home folder")?;
    if std::fs::read(&path).is_ok_and(|existing| !existing.starts_with(MARKER.as_bytes())) {
        anyhow::bail!("{} is for another cluster", path.display());
    }
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    Ok(write_private(
        &path,
        [MARKER, &std::fs::read_to_string(admin)?].concat().as_bytes(),
    )?)
}

/// A revocation or a rotation rewrites `admin`, and the copy that is still this cluster's follows. Never returns.
async fn keep_sharing(admin: &Path) -> anyhow::Result<()> {
    let read = |path: &Path| std::fs::read_to_string(path).unwrap_or_default();
    let mut shared = read(admin);
    loop {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let current = read(admin);
        if current != shared && !current.is_empty() {
            let copy = orch_cli::default_kubeconfig_path().map(|path| read(&path));
            if copy == Some(format!("{MARKER}{shared}"))
                && let Err(error) = share_kubeconfig(admin)
            {
                tracing::warn!(%error, "orchctl's kubeconfig is out of date");
            }
            shared = current;
        }
    }
}

/// A command that works as printed, from the folder that this was started in.
fn next_command(admin: &Path) -> String {
    let sibling = std::env::current_exe().unwrap_or_default().with_file_name("orchctl");
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let on_path = std::env::split_paths(&search_path)
        .map(|folder| folder.join("orchctl"))
        .find(|path| path.is_file());
    let program = match on_path.as_deref().map(Path::canonicalize) {
        Some(Ok(found)) if found == sibling => "orchctl".into(),
        _ if sibling.is_file() => quoted(&sibling),
        // `cargo run` builds only the program that it runs.
        _ if std::env::var_os("CARGO").is_some() => {
            format!(
                "cargo run -q {}--bin orchctl",
                if cfg!(debug_assertions) { "" } else { "--release " }
            )
        }
        _ => "orchctl".into(),
    };
    let shared = share_kubeconfig(admin).inspect_err(|error| tracing::info!(%error, "orchctl needs --kubeconfig"));
    let overridden = std::env::var_os("ORCH_KUBECONFIG").is_some_and(|path| path != admin);
    let flag = if shared.is_ok() && !overridden {
        String::new()
    } else {
        format!(" --kubeconfig {}", quoted(admin))
    };
    format!("{program} get nodes{flag}")
}

fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c));
    if is_plain {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

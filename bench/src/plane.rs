//! The processes of the control plane: `orch server`, and perhaps an etcd.

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use orch_api::{JoinToken, Span};
use orch_client::{Client, Config, Kubeconfig, Request};

use crate::options::Options;
use crate::progress;

pub(crate) struct Plane {
    server: Process,
    etcd: Option<Process>,
    data: PathBuf,
    patience: Span,
    pub(crate) store_file: PathBuf,
}

impl Plane {
    pub(crate) fn start(options: &Options, folder: &Path, heartbeat_ttl: Option<Span>) -> anyhow::Result<Self> {
        let orch = match &options.orch {
            Some(orch) => orch.clone(),
            None => std::env::current_exe()?.with_file_name("orch"),
        };
        ensure!(
            orch.is_file(),
            "there is no {}; build it, or name another with --orch",
            orch.display()
        );
        let data = folder.join("server");
        let [api, clients, peers] = free_addresses()?;
        let mut server = Command::new(std::path::absolute(orch)?);
        server
            .args(["server", "--listen", &api.to_string(), "--data-dir"])
            .arg(&data);
        server.args(heartbeat_ttl.map(|ttl| format!("--heartbeat-ttl={ttl}")));
        let mut etcd = None;
        let mut store_file = data.join("store.redb");
        if options.etcd {
            let clients = format!("http://{clients}");
            let peers = format!("http://{peers}");
            let mut command = Command::new("etcd");
            command.arg("--data-dir").arg(folder.join("etcd"));
            command.args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients]);
            command.args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers]);
            command.args(["--initial-cluster", &format!("default={peers}")]);
            server.args(["--etcd", &clients]);
            (etcd, store_file) = (
                Some(Process::spawn("etcd", command, folder)?),
                folder.join("etcd/member/snap/db"),
            );
        }
        let server = Process::spawn("server", server, folder)?;
        Ok(Self {
            server,
            etcd,
            data,
            patience: options.patience,
            store_file,
        })
    }

    /// An administrator on a connection of its own, once the server is ready.
    pub(crate) async fn connect(&mut self) -> anyhow::Result<Client> {
        let began = Instant::now();
        loop {
            self.check_alive()?;
            match self.try_to_connect().await {
                Err(_) if began.elapsed() < self.patience.0 => tokio::time::sleep(Duration::from_millis(10)).await,
                outcome => return outcome.context("the server did not become ready"),
            }
        }
    }

    async fn try_to_connect(&self) -> anyhow::Result<Client> {
        let kubeconfig = Kubeconfig::load(&self.data.join("admin.kubeconfig"))?;
        let client = Client::new(
            Config {
                memory_file: None,
                ..kubeconfig.config()?
            },
            kubeconfig.token()?,
        )?;
        client.send(Request::get("/readyz")).await?;
        self.join_token()?;
        Ok(client)
    }

    pub(crate) fn join_token(&self) -> anyhow::Result<JoinToken> {
        Ok(std::fs::read_to_string(self.data.join("join-token"))
            .context("cannot read the join token")?
            .parse()?)
    }

    pub(crate) fn check_alive(&mut self) -> anyhow::Result<()> {
        self.etcd
            .iter_mut()
            .chain([&mut self.server])
            .try_for_each(Process::check_alive)
    }

    /// The server's comes first.
    pub(crate) fn process_ids(&self) -> Vec<u32> {
        [&self.server]
            .into_iter()
            .chain(&self.etcd)
            .map(|process| process.child.id())
            .collect()
    }

    /// Kills the server with no warning, and starts it again.
    pub(crate) fn restart_server(&mut self) -> anyhow::Result<()> {
        self.server.kill();
        self.server.child = launch(self.server.name, &mut self.server.command)?;
        Ok(())
    }
}

/// On a loopback address that no connection comes from, so that none can take a port while it is not listened on.
fn free_addresses() -> anyhow::Result<[SocketAddr; 3]> {
    let host = Ipv4Addr::new(127, fastrand::u8(1..255), fastrand::u8(..), fastrand::u8(1..255));
    let bind = || TcpListener::bind((host, 0)).with_context(|| format!("cannot listen on {host}"));
    let first = bind()?;
    let second = bind()?;
    let third = bind()?;
    Ok([first.local_addr()?, second.local_addr()?, third.local_addr()?])
}

struct Process {
    name: &'static str,
    command: Command,
    log: PathBuf,
    child: Child,
}

impl Process {
    fn spawn(name: &'static str, mut command: Command, folder: &Path) -> anyhow::Result<Self> {
        let log = folder.join(format!("{name}.log"));
        let file = File::create(&log).with_context(|| format!("cannot write {}", log.display()))?;
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        // The user's own settings would change what is measured, and could point at a real cluster.
        for (variable, _) in std::env::vars_os() {
            if variable
                .to_str()
                .is_some_and(|name| name.starts_with("ORCH_") || name.starts_with("ETCD_"))
            {
                command.env_remove(variable);
            }
        }
        Ok(Self {
            name,
            child: launch(name, &mut command)?,
            command,
            log,
        })
    }

    fn check_alive(&mut self) -> anyhow::Result<()> {
        let Some(status) = self.child.try_wait()? else {
            return Ok(());
        };
        let log = std::fs::read_to_string(&self.log).unwrap_or_default();
        let last_words = log
            .lines()
            .rfind(|line| line.starts_with("error"))
            .or(log.lines().next_back());
        bail!(
            "the {} ended with {status}: {}",
            self.name,
            last_words.unwrap_or("its log is empty")
        )
    }

    fn kill(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}

fn launch(name: &str, command: &mut Command) -> anyhow::Result<Child> {
    let child = command
        .spawn()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    progress(format_args!("the {name} is process {}", child.id()));
    Ok(child)
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

//! The command line.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use orch_api::{ControllerName, Process, Release, Uid};

/// A workload orchestrator whose control plane never harms a running workload
#[derive(Parser)]
#[command(name = "orch", version, after_help = "Example:\n  orch dev -f manifests/hello.yaml")]
pub(crate) struct Orch {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// A YAML file that maps flags to values; flags and variables win over it
    #[arg(long, global = true, value_name = "FILE", display_order = 100)]
    pub(crate) config: Option<PathBuf>,
    /// error, warn, info or debug [default: info, and warn for dev]
    #[arg(long, global = true, value_name = "LEVEL", display_order = 100)]
    pub(crate) log_level: Option<tracing::Level>,
    /// How log lines are written to standard error
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        default_value = "text",
        display_order = 100
    )]
    pub(crate) log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run a whole cluster in one process; its tasks end with it
    #[command(after_help = "Example:\n  orch dev --nodes 3 -f manifests/hello.yaml")]
    Dev(DevOptions),
    /// Run an API server and every controller
    #[command(after_help = "Example:\n  orch server --data-dir /var/lib/orch --listen 0.0.0.0:7443")]
    Server(ServerOptions),
    /// Run an API server alone
    #[command(after_help = "Example:\n  orch apiserver --data-dir /var/lib/orch --etcd http://10.0.0.1:2379")]
    Apiserver(ServerOptions),
    /// Run controllers; of several processes that run one, one leads and the rest stand by
    #[command(
        after_help = "Example:\n  orch controller scheduler --kubeconfig /var/lib/orch/controllers/scheduler.kubeconfig"
    )]
    Controller(ControllerOptions),
    /// Run a node; its tasks outlive the agent
    #[command(
        after_help = "Example:\n  orch agent --server 10.0.0.1 --token-file join-token --data-dir /var/lib/orch-agent"
    )]
    Agent(orch_agent::Options),
    /// Run a proxy that takes requests from outside to the services that have routes
    #[command(
        after_help = "Example:\n  orch ingress --kubeconfig ingress.kubeconfig --data-dir /var/lib/orch-ingress --http [::]:80 --https [::]:443"
    )]
    Ingress(orch_ingress::Options),
    /// Serve CSI volumes that are folders; run it as a task with `csiPlugin`
    #[command(after_help = "Example:\n  orch csi-plugin --storage /var/lib/orch-volumes --node-id ${ORCH_NODE}")]
    CsiPlugin(orch_csi::folders::Options),
    /// Make a root key, rotate the keys in it, or make an administrator's kubeconfig from it
    #[command(subcommand, after_help = "Example:\n  orch root-key rotate /var/lib/orch/root.key")]
    RootKey(crate::root_key::RootKeyCommand),
    /// Start the supervisors of agents, so that their tasks have a systemd unit of their own
    #[command(after_help = "Example:\n  orch launcher /run/orch-tasks/launcher")]
    Launcher {
        /// Where to listen; give the agent the same path as --launcher
        socket: PathBuf,
    },
    /// `orch agent ps` and `orch agent logs`, which need none of the agent's flags.
    #[command(skip)]
    Inspect(orch_agent::Inspection),
    /// Started by an agent, as the parent of its tasks
    #[command(hide = true)]
    Supervisor { directory: PathBuf },
    /// Started by an agent, to keep its part of the service network going
    #[command(hide = true)]
    NetworkKeeper { directory: PathBuf },
}

#[derive(Args)]
pub(crate) struct DevOptions {
    /// How many nodes to run
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(..=100))]
    pub(crate) nodes: u16,
    /// A manifest to apply: a file, a folder, or - for standard input
    #[arg(short, long, value_name = "FILE")]
    pub(crate) filename: Vec<PathBuf>,
    /// Where to serve routes, once there is one [default: 127.0.0.1:8080, or a free port]
    #[arg(long, value_name = "ADDR")]
    pub(crate) ingress: Option<SocketAddr>,
    /// Leave the machine's routes and firewall alone, even as root
    #[arg(long)]
    pub(crate) no_service_network: bool,
    #[command(flatten)]
    pub(crate) server: ServerOptions,
}

#[derive(Args)]
pub(crate) struct ServerOptions {
    #[command(flatten)]
    pub(crate) api: orch_apiserver::Options,
    #[command(flatten)]
    pub(crate) member: MemberOptions,
}

fn names_help() -> String {
    let names = Vec::from_iter(ControllerName::ALL.iter().map(|name| name.as_str()));
    format!("`all`, or any of: {}", names.join(", "))
}

#[derive(Args)]
pub(crate) struct ControllerOptions {
    #[arg(value_name = "NAME", required = true, value_delimiter = ',', help = names_help())]
    pub(crate) names: Vec<String>,
    /// From a server's folder `controllers`: NAME.kubeconfig for one controller, all.kubeconfig for several
    #[arg(long, value_name = "FILE")]
    pub(crate) kubeconfig: PathBuf,
    /// Serve /healthz, /readyz and /metrics here, over plain HTTP
    #[arg(long, value_name = "ADDR")]
    pub(crate) listen: Option<SocketAddr>,
    /// Have the scheduler take the lead at once, and be ready only when it has planned every job and written
    #[arg(long)]
    pub(crate) trial: bool,
    #[command(flatten)]
    pub(crate) member: MemberOptions,
}

#[derive(Args)]
pub(crate) struct MemberOptions {
    /// Act as this version, without the features of later ones
    #[arg(long, value_name = "SEMVER")]
    emulate_version: Option<Release>,
}

impl MemberOptions {
    pub(crate) fn process(&self) -> Process {
        Process {
            host: rustix::system::uname().nodename().to_string_lossy().into(),
            pid: std::process::id(),
            version: self.emulate_version.clone().unwrap_or_else(Release::current),
            run: Uid::random(),
        }
    }
}

//! Every command of orchctl, under the heading that `--help` gives it.

use crate::session::Globals;
use crate::{
    CliError, Out, about, apply, chart, cluster, completion, context, create, credentials, debug, delete, describe,
    doctor, edit, events, exec, explain, fence, get, init, jobs, keyring, login, logs, manifests, nodes, port_forward,
    raw, snapshot, task_control, token, top, ui, vault, volume, wait,
};

pub(super) struct Group {
    pub(super) heading: &'static str,
    /// As their variants are named.
    pub(super) commands: &'static [&'static str],
}

macro_rules! commands {
    ($($heading:literal { $($variant:ident($arguments:ty),)* })*) => {
        #[derive(clap::Subcommand)]
        pub(super) enum Command {
            $($($variant($arguments),)*)*
        }

        pub(super) const GROUPS: &[Group] = &[$(Group { heading: $heading, commands: &[$(stringify!($variant)),*] }),*];
    };
}

commands! {
    "Jobs" {
        Init(init::Init),
        Plan(apply::Plan),
        Rollout(jobs::RolloutCommand),
        Scale(edit::Scale),
        Stop(jobs::Stop),
        Start(jobs::Start),
        Run(jobs::Run),
        Convert(manifests::Convert),
    }
    "Objects" {
        Apply(apply::Apply),
        Diff(apply::Diff),
        Get(get::Get),
        Describe(describe::Describe),
        Create(create::Create),
        Label(edit::Label),
        Annotate(edit::Annotate),
        Delete(delete::Delete),
        Wait(wait::Wait),
    }
    "Troubleshooting" {
        Why(jobs::Why),
        Logs(logs::Logs),
        Events(events::Events),
        Top(top::Top),
        Exec(exec::Exec),
        PortForward(port_forward::PortForward),
        Restart(task_control::Restart),
        Signal(task_control::SendSignal),
        Evict(jobs::Evict),
        Ui(ui::Ui),
    }
    "Nodes and volumes" {
        Cordon(nodes::Cordon),
        Uncordon(nodes::Uncordon),
        Drain(nodes::Drain),
        Taint(edit::Taint),
        Node(fence::NodeCommand),
        Volume(volume::VolumeCommand),
    }
    "Charts" {
        Chart(chart::ChartCommand),
    }
    "Cluster administration" {
        Doctor(doctor::Doctor),
        Debug(debug::Debug),
        Cluster(cluster::ClusterCommand),
        Token(token::Tokens),
        Credentials(credentials::CredentialsCommand),
        Keyring(keyring::KeyringCommand),
        Vault(vault::VaultCommand),
        Snapshot(snapshot::Snapshot),
        Api(raw::Raw),
    }
    "Settings and reference" {
        Login(login::Login),
        Logout(login::Logout),
        Credential(login::Credential),
        Context(context::Context),
        Completion(completion::Completion),
        Explain(explain::Explain),
        Schema(about::Schema),
        Version(about::Version),
    }
}

impl Command {
    /// `root` gives the whole command line, which a shell's completion is made of.
    pub(super) async fn run(
        self,
        globals: &Globals,
        root: fn() -> clap::Command,
        out: Out<'_>,
    ) -> Result<(), CliError> {
        match self {
            Self::Init(command) => command.run(globals, out),
            Self::Plan(command) => command.run(globals, out).await,
            Self::Rollout(command) => command.run(globals, out).await,
            Self::Scale(command) => command.run(globals, out).await,
            Self::Stop(command) => command.run(globals, out).await,
            Self::Start(command) => command.run(globals, out).await,
            Self::Run(command) => command.run(globals, out).await,
            Self::Convert(command) => command.run(out),
            Self::Apply(command) => command.run(globals, out).await,
            Self::Diff(command) => command.run(globals, out).await,
            Self::Get(command) => command.run(globals, out).await,
            Self::Describe(command) => command.run(globals, out).await,
            Self::Create(command) => command.run(globals, out).await,
            Self::Label(command) => command.run(globals, out).await,
            Self::Annotate(command) => command.run(globals, out).await,
            Self::Delete(command) => command.run(globals, out).await,
            Self::Wait(command) => command.run(globals, out).await,
            Self::Why(command) => command.run(globals, out).await,
            Self::Logs(command) => command.run(globals, out).await,
            Self::Events(command) => command.run(globals, out).await,
            Self::Top(command) => command.run(globals, out).await,
            Self::Exec(command) => command.run(globals).await,
            Self::PortForward(command) => command.run(globals, out).await,
            Self::Restart(command) => command.run(globals, out).await,
            Self::Signal(command) => command.run(globals, out).await,
            Self::Evict(command) => command.run(globals, out).await,
            Self::Ui(command) => command.run(globals, out).await,
            Self::Cordon(command) => command.run(globals, out).await,
            Self::Uncordon(command) => command.run(globals, out).await,
            Self::Drain(command) => command.run(globals, out).await,
            Self::Taint(command) => command.run(globals, out).await,
            Self::Node(command) => command.run(globals, out).await,
            Self::Volume(command) => command.run(globals, out).await,
            Self::Chart(command) => command.run(globals, out).await,
            Self::Doctor(command) => command.run(globals, out).await,
            Self::Debug(command) => command.run(globals, out).await,
            Self::Cluster(command) => command.run(globals, out).await,
            Self::Token(command) => command.run(globals, out).await,
            Self::Credentials(command) => command.run(globals, out).await,
            Self::Keyring(command) => command.run(globals, out).await,
            Self::Vault(command) => command.run(globals, out).await,
            Self::Snapshot(command) => command.run(globals, out).await,
            Self::Api(command) => command.run(globals, out).await,
            Self::Login(command) => command.run(globals, out).await,
            Self::Logout(command) => command.run(globals, out).await,
            Self::Credential(command) => command.run(out).await,
            Self::Context(command) => command.run(globals, out),
            Self::Completion(command) => command.run(root(), out),
            Self::Explain(command) => command.run(out),
            Self::Schema(command) => command.run(out),
            Self::Version(command) => command.run(globals, out).await,
        }
    }
}

//! `orchctl cluster`.

use orch_api::{Cluster, Kind, Member, Release, Time};
use orch_client::{List, Request};
use serde_json::json;

use crate::api::Api;
use crate::issuer::IssuerCommand;
use crate::network::NetworkCommand;
use crate::session::Globals;
use crate::text::Columns;
use crate::{CliError, Out};

/// Show or hold the cluster's version, or set up its service network or its issuer
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl cluster hold      # before an upgrade
  orchctl cluster status
  orchctl cluster release   # once there is no need to go back")]
pub(crate) struct ClusterCommand {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the version, what keeps it there, and the members
    Status,
    /// Keep the version where it is
    Hold,
    /// Let the version advance to that of the oldest member; it never goes back
    Release,
    Network(NetworkCommand),
    Issuer(IssuerCommand),
}

impl ClusterCommand {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        let api = globals.connect()?.api;
        let path = Kind::Cluster.path(&Cluster::key());
        let hold = match self.action {
            Action::Network(command) => return command.run(&api, out).await,
            Action::Issuer(command) => return command.run(&api, out).await,
            Action::Status => None,
            Action::Hold => Some(true),
            Action::Release => Some(false),
        };
        let request = || match hold {
            None => Request::get(&path),
            Some(hold) => Request::new(http::Method::PATCH, &path).merge_patch(&json!({"spec": {"hold": hold}})),
        };
        let cluster = api.json(request).await?;
        let members = members(&api).await?;
        writeln!(out, "{}", summary(&cluster, &members))?;
        if hold.is_none() {
            let row = |member: &Member| {
                let status = orch_api::Resource::cells(member, Time::now()).swap_remove(1);
                vec![
                    member.metadata.name.to_string(),
                    member.spec.version.to_string(),
                    status,
                ]
            };
            let header = ["MEMBER", "VERSION", "STATUS"].map(String::from).into();
            writeln!(out)?;
            Columns::default().write(out, "", &[vec![header], members.iter().map(row).collect()].concat())?;
        }
        Ok(())
    }
}

pub(crate) async fn members(api: &Api) -> Result<Vec<Member>, CliError> {
    Ok(api
        .json::<List<Member>>(|| Request::get(Kind::Member.path(&Default::default())))
        .await?
        .items)
}

fn summary(cluster: &Cluster, members: &[Member]) -> String {
    let Some(version) = &cluster.status.version else {
        return "The cluster has no version yet; the keyring controller gives it one.".into();
    };
    let versions = || members.iter().map(|member| &member.spec.version);
    let newer = |other: &&Release| *other > version;
    let outlook = match (
        cluster.spec.hold,
        versions().min().filter(newer),
        versions().max().filter(newer),
    ) {
        (true, ..) => format!("It is held, so members can go back to {version}."),
        (false, Some(lowest), _) => format!("It is about to advance to {lowest}."),
        (false, None, Some(_)) => format!("It advances once no member runs {version}."),
        (false, None, None) => "It is not held.".into(),
    };
    format!("The cluster's version is {version}. {outlook}")
}

//! What `orchctl doctor` asks the cluster.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use orch_api::{Cluster, ControllerName, Kind, Lease, Member, Node, Reason, Text, Time};
use orch_client::{Client, ClientError, List, Request, ServerUrl};
use tokio::time::{Instant, sleep};

use super::checks::MEND_STORE;
use super::report::Level::{Problem, Skipped};
use super::report::Report;
use crate::CliError;
use crate::api::typed;
use crate::session::Globals;

/// Servers and leaders renew their records about every second, and a standby takes over within four.
const RENEWAL_PATIENCE: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Observed {
    pub(super) cluster: Cluster,
    pub(super) members: Vec<Member>,
    pub(super) leases: Vec<Lease>,
    pub(super) nodes: Vec<Node>,
    /// The Members of API servers, and the Leases, that were seen to be renewed, by name. With each, by how many
    /// seconds its writer's clock is ahead of ours. So being alive is judged without trusting any clock.
    pub(super) renewed: BTreeMap<Text, f64>,
    /// The API servers that did not answer this machine as ready.
    pub(super) unready: Vec<(ServerUrl, ClientError)>,
}

/// The latest of a Member or a Lease.
struct Renewal<'a> {
    name: &'a Text,
    count: u64,
    at: Option<Time>,
}

/// None if the cluster cannot be looked into. The report then says why.
pub(super) async fn cluster(globals: &Globals, report: &mut Report) -> Option<Observed> {
    let mut check = "connection";
    let asking = async {
        let api = globals.connect()?.api;
        api.client.send(Request::get("/healthz").timeout(PROBE_TIMEOUT)).await?;
        let server = api.client.server().await?;
        report.pass(
            check,
            format!("{server} answers, with a certificate from this cluster's CA"),
        );
        check = "store";
        api.client.send(Request::get("/readyz").timeout(PROBE_TIMEOUT)).await?;
        check = "credentials";
        report.pass(check, format!("you are {}", api.user().await?));
        check = "store";
        Ok::<_, CliError>(look(&api.client, &server).await?)
    };
    let error = match asking.await {
        Ok(observed) => return Some(observed),
        Err(error) => error,
    };
    let reason = if let CliError::Api(error) = &error {
        error.reason()
    } else {
        None
    };
    match reason {
        Some(Reason::Forbidden) => {
            report.add(
                Skipped,
                check,
                error,
                "The other checks need the role viewer in the whole cluster.",
            );
        }
        Some(Reason::ServiceUnavailable) => report.add(Problem, check, error, MEND_STORE),
        _ => report.add(
            Problem,
            check,
            &error,
            error.advice().unwrap_or("Read the server's log."),
        ),
    }
    None
}

async fn look(client: &Client, reached: &ServerUrl) -> Result<Observed, ClientError> {
    let mut observed = Observed {
        cluster: client.get(&Cluster::key()).await?,
        ..Observed::default()
    };
    let deadline = Instant::now() + RENEWAL_PATIENCE;
    let mut before = BTreeMap::new();
    loop {
        let asked_at = Time::now();
        (observed.members, observed.leases) = tokio::try_join!(client.list("", "", ""), client.list("", "", ""))?;
        let servers = observed.members.iter().filter(|member| member.is_api_server());
        let leases = observed.leases.iter().filter(|lease| !lease.spec.holder.is_empty());
        let of_servers = servers.clone().map(|it| Renewal {
            name: &it.metadata.name,
            count: it.spec.renewals,
            at: it.spec.renewed_at,
        });
        let of_leases = leases.map(|it| Renewal {
            name: &it.metadata.name,
            count: it.spec.renewals,
            at: it.spec.renewed_at,
        });
        let records: Vec<_> = of_servers.chain(of_leases).collect();
        for &Renewal {
            name,
            count: renewals,
            at: stamp,
        } in &records
        {
            if let (Some((earlier, since)), Some(stamp)) = (before.insert(name.clone(), (renewals, asked_at)), stamp)
                && earlier != renewals
            {
                // It was stored between the last look and now.
                let ahead = stamp.since(Time::now()).as_secs_f64() - since.since(stamp).as_secs_f64();
                observed.renewed.insert(name.clone(), ahead);
            }
        }
        let controllers = ControllerName::known_to(observed.cluster.status.version.as_ref());
        let is_whole = records.len() >= servers.count() + controllers.len();
        if (is_whole && records.iter().all(|record| observed.renewed.contains_key(record.name)))
            || Instant::now() > deadline
        {
            break;
        }
        sleep(POLL_INTERVAL).await;
    }
    let nodes = client
        .send(Request::get(Kind::Node.path(&Default::default())))
        .await?
        .json()
        .await?;
    observed.nodes = typed::<List<Node>>(&nodes)?.items;
    let urls = observed
        .servers()
        .filter_map(|member| member.spec.url.parse::<ServerUrl>().ok());
    // Another host's loopback address means nothing here.
    let probes = urls
        .filter(|url| !url.is_loopback() || reached.is_loopback())
        .map(async |url| {
            let asking = async {
                client
                    .only_to(url.clone())?
                    .send(Request::get("/readyz").timeout(PROBE_TIMEOUT))
                    .await
            };
            asking.await.err().map(|error| (url, error))
        });
    observed.unready = join_all(probes).await.into_iter().flatten().collect();
    Ok(observed)
}

impl Observed {
    /// Those that are alive.
    pub(super) fn servers(&self) -> impl Iterator<Item = &Member> {
        self.members
            .iter()
            .filter(|member| member.is_api_server() && self.renewed.contains_key(&member.metadata.name))
    }
}

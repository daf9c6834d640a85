//! What `orch dev` prints: the nodes, the jobs and their routes, what to try next, and then the tasks' output.

use std::collections::HashSet;
use std::fmt::Arguments;
use std::io::{Write, stdout};
use std::time::Duration;

use orch_api::{Allocation, ConditionType, Job, Kind, Node, Object, ObjectKey, Phase};
use orch_cli::{Manifests, print_table, sign_in_link};
use orch_client::{Change, Client, ClientError, Feed, Request};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

/// After this, things are shown as they are.
const PATIENCE: Duration = Duration::from_secs(10);
const MOST_FOLLOWED_TASKS: usize = 20;

pub(crate) fn say(line: Arguments) {
    // A closed pipe is no reason to stop a cluster.
    drop(writeln!(stdout(), "{line}"));
}

pub(crate) async fn show(
    client: &Client,
    nodes: &[String],
    manifests: Option<&Manifests>,
    mut routes: UnboundedReceiver<String>,
    command: &str,
) -> anyhow::Result<()> {
    let is_ready = |node: &Node| node.status.phase == orch_api::NodePhase::Ready && !node.status.awaiting_report;
    wait_until(async || {
        let listed: Vec<Node> = client.list("", "", "").await?;
        Ok(nodes
            .iter()
            .all(|name| listed.iter().any(|node| node.metadata.name == name && is_ready(node))))
    })
    .await;
    let mut text = Vec::new();
    print_table(client, Kind::Node, &mut text).await?;
    if let Some(manifests) = manifests {
        text.push(b'\n');
        manifests.apply(client, &mut text).await?;
        say(format_args!("{}", String::from_utf8_lossy(&std::mem::take(&mut text))));
        let is_settled = |job: &Job| {
            let ready = job.status.conditions.get(ConditionType::Ready);
            job.status.observed_generation == job.metadata.generation
                && ready.is_some_and(|ready| ready.reason != "Starting")
        };
        wait_until(async || Ok(client.list::<Job>("", "", "").await?.iter().all(is_settled))).await;
        print_table(client, Kind::Job, &mut text).await?;
    }
    let link = sign_in_link(client).await?;
    say(format_args!("{}", String::from_utf8_lossy(&text)));
    let known = String::from_iter(std::iter::from_fn(|| Some(routes.try_recv().ok()? + "\n")));
    if !known.is_empty() {
        say(format_args!("{known}"));
    }
    say(format_args!(
        "Open the console within five minutes, or later with `orchctl ui`:\n  {link}"
    ));
    say(format_args!(
        "In another terminal, try:\n  {command}\nCtrl-C stops the cluster and its tasks.\n"
    ));
    let later_routes = async {
        while let Some(line) = routes.recv().await {
            say(format_args!("{line}"));
        }
    };
    let tasks = async {
        if manifests.is_some() {
            follow_tasks(client).await;
        }
    };
    tokio::join!(later_routes, tasks);
    Ok(())
}

async fn wait_until(holds: impl AsyncFn() -> Result<bool, ClientError>) {
    let _ = timeout(PATIENCE, async {
        while !holds().await.unwrap_or(false) {
            sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

async fn follow_tasks(client: &Client) {
    let mut feed = Feed::new(client.clone(), &[Kind::Allocation]);
    let mut followed = HashSet::new();
    let mut followers = JoinSet::new();
    loop {
        for change in feed.next().await.map(|update| update.changes).unwrap_or_default() {
            while followers.try_join_next().is_some() {}
            match change {
                Change::Put(Object::Allocation(allocation))
                    if has_output(&allocation) && followed.insert(allocation.metadata.uid) =>
                {
                    for task in allocation
                        .status
                        .tasks
                        .iter()
                        .take(MOST_FOLLOWED_TASKS - followers.len())
                    {
                        followers.spawn(print_output(
                            client.clone(),
                            allocation.metadata.key(),
                            task.name.to_string(),
                        ));
                    }
                }
                Change::Deleted(object) => drop(followed.remove(&object.metadata().uid)),
                _ => {}
            }
        }
    }
}

fn has_output(allocation: &Allocation) -> bool {
    allocation.is_wanted()
        && matches!(
            allocation.status.phase,
            Phase::Running | Phase::Succeeded | Phase::Failed
        )
}

async fn print_output(client: Client, allocation: ObjectKey, task: String) -> Result<(), ClientError> {
    let request = Request::get(Kind::Allocation.path(&allocation) + "/log").query("task", &task);
    let mut response = client
        .send(request.query("follow", true).query("tailLines", 10))
        .await?;
    while let Some(line) = response.line().await? {
        say(format_args!(
            "{}/{task} | {}",
            allocation.name,
            String::from_utf8_lossy(&line).trim_end()
        ));
    }
    Ok(())
}

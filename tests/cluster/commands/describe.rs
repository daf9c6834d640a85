//! `orchctl describe`.

use orch_api::{Allocation, Event, Job, Resource, Time, Uid};

use super::*;

const JOB: &str = "{apiVersion: orch.dev/v1, kind: Job, metadata: {name: NAME},
    spec: {groups: [{name: main, count: 2, tasks: [{name: main, command: [sleep, '600']}]}]}}";

async fn report(cluster: &Cluster, object: &impl Resource, message: String, at: Time) {
    cluster
        .admin
        .create(&Event::warning(object, "Planted", message, "test", at, Uid::random()))
        .await
        .unwrap();
}

/// The object and the message of each event that `report` made, from top to bottom.
fn reported(description: &str) -> Vec<String> {
    let rows = description
        .lines()
        .filter(|line| line.contains("Planted"))
        .map(|line| Vec::from_iter(line.split_whitespace()));
    rows.map(|cells| format!("{} {}", cells[3], cells[5])).collect()
}

#[tokio::test]
async fn a_job_is_described_with_the_latest_events_of_its_allocations() {
    let cluster = Cluster::with_agents(1).await;
    let jobs = ["web", "web-other"]
        .map(|name| JOB.replace("NAME", name))
        .join("\n---\n");
    let applied = feed(&cluster, "apply --wait -f -", &jobs).await;
    assert_eq!(applied.code, 0, "{}", applied.errors);
    let job = cluster.all::<Job>("metadata.name=web").await.remove(0);
    let own = cluster.all::<Allocation>("spec.job=web").await;
    let subjects = Vec::from_iter(own.iter().map(|one| format!("allocation/{}", one.metadata.name)));
    until("the agent's events show", async || {
        let description = say(&cluster, "describe job web").await;
        let is_shown = |subject: &String| {
            description
                .lines()
                .any(|line| line.contains(subject) && line.contains("agent/"))
        };
        subjects.iter().all(is_shown)
    })
    .await;

    // They are written in another order than that of their times.
    let now = Time::now();
    report(&cluster, &own[0], "third".into(), now + seconds(30)).await;
    report(&cluster, &own[1], "first".into(), now + seconds(10)).await;
    report(&cluster, &job, "second".into(), now + seconds(20)).await;
    report(
        &cluster,
        &cluster.all::<Allocation>("spec.job=web-other").await[0],
        "foreign".into(),
        now,
    )
    .await;
    let expected = [
        format!("{} first", subjects[1]),
        "job/web second".into(),
        format!("{} third", subjects[0]),
    ];
    assert_eq!(reported(&say(&cluster, "describe job web").await), expected);

    let mut expected = vec!["job/web second".to_owned()];
    for number in 0..50 {
        let index = number as usize % 2;
        report(
            &cluster,
            &own[index],
            format!("later-{number}"),
            now + seconds(40 + number),
        )
        .await;
        expected.push(format!("{} later-{number}", subjects[index]));
    }
    let description = say(&cluster, "describe job web").await;
    assert_eq!(reported(&description), expected);
    assert_has(&description, &["older ones of its allocations"]);
}

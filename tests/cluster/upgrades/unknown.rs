//! The store holds what only a later build knows. The gate keeps that from happening, so it is put there by hand.

use orch_api::{ConditionType, Event, Member, Node, Reason};
use orch_store::{Condition, Connection, EtcdOptions, Location, Operation, Store, Transaction};

use super::*;

async fn open_store(cluster: &Cluster) -> Store {
    let options = EtcdOptions {
        endpoints: cluster.etcd.urls.clone(),
        ..EtcdOptions::default()
    };
    let connection = Connection::open(Location::Etcd(options), "default").await.unwrap();
    let fingerprint = connection.pinned_fingerprint().await.unwrap().unwrap();
    connection.claim(&fingerprint).await.unwrap()
}

async fn stored(store: &Store, key: &str) -> (Value, Option<orch_store::Version>) {
    let page = store
        .scan(key)
        .await
        .unwrap()
        .next_page()
        .await
        .unwrap()
        .unwrap_or_default();
    let record = page.into_iter().find(|record| record.key == key);
    record.map_or((Value::Null, None), |record| {
        (serde_json::from_slice(&record.value).unwrap(), Some(record.version))
    })
}

/// Returns what is then stored.
async fn edit(store: &Store, key: &str, change: impl Fn(&mut Value)) -> Value {
    eventually(&format!("{key} is edited"), async || {
        let (mut json, version) = stored(store, key).await;
        change(&mut json);
        let operations = vec![Operation::Put {
            key: key.into(),
            value: json.to_string().into(),
        }];
        let transaction = Transaction {
            conditions: vec![Condition {
                key: key.into(),
                version,
            }],
            operations,
        };
        store.commit(vec![transaction]).await.remove(0).ok().map(|_| json)
    })
    .await
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn members_stay_ready_and_leave_what_they_do_not_know_as_it_is() {
    let mut cluster = Cluster::start(Plan::on_etcd(&["server"], 1)).await;
    cluster.add_agent().await;
    let jobs = ["field", "value", "instance"];
    for job in jobs {
        cluster.launch(&cluster.sleeper(job, 1)).await;
        cluster.job_turns(job, ConditionType::Ready).await;
    }
    let store = open_store(&cluster).await;
    let tasks = jobs.map(|job| cluster.processes(job));
    let allocation = format!(
        "allocations/{}",
        cluster.allocations("instance").await[0].metadata.key()
    );
    let mut untouched = Vec::new();
    for (key, pointer, value) in [
        ("widgets/default/one", "", json!({"kind": "Widget"})),
        ("jobs/default/value", "/spec/type", json!("later")),
        (&allocation, "/spec/desired", json!("Pause")),
    ] {
        untouched.push((
            key,
            edit(&store, key, |json| *json.pointer_mut(pointer).unwrap() = value.clone()).await,
        ));
    }
    edit(&store, "jobs/default/field", |job| {
        job["spec"]["groups"][0]["colour"] = "green".into()
    })
    .await;
    let condition =
        json!({"type": "Sunny", "status": "True", "reason": "", "lastTransitionTime": "2030-01-01T00:00:00Z"});
    edit(&store, "nodes/node-0", |node| {
        node["status"]["weather"] = "fine".into();
        node["status"]["conditions"]
            .as_array_mut()
            .unwrap()
            .push(condition.clone());
    })
    .await;

    // It says so once, and a restart or a restore could take that away before it is seen.
    until("the agent reports it", async || {
        !cluster.all::<Event>("reason=Unreadable").await.is_empty()
    })
    .await;

    for (count, stage) in [(2, "as they run"), (3, "after a restart"), (4, "after a restore")] {
        match count {
            3 => {
                cluster.move_server(0, ORCH).await;
                cluster.move_agent(0, ORCH, orch_api::VERSION).await;
            }
            4 => cluster.restore_snapshot(&cluster.save_snapshot("backup").await).await,
            _ => {}
        }
        cluster.tell(&format!("scale job/field {count}")).await;
        assert!(cluster.running("field", count).await.is_superset(&tasks[0]), "{stage}");
        assert_eq!(
            [cluster.processes("value"), cluster.processes("instance")],
            tasks[1..],
            "{stage}"
        );
        assert_eq!(cluster.starts("value") + cluster.starts("instance"), 2, "{stage}");
        for (key, json) in &untouched {
            assert_eq!(stored(&store, key).await.0, *json, "{stage}");
        }
        let job: Job = cluster.admin.get(&key("field")).await.unwrap();
        let version = stored(&store, &format!("jobversions/default/{}", job.version_name()))
            .await
            .0;
        assert_eq!(version["spec"]["template"]["groups"][0]["colour"], "green", "{stage}");
        assert_eq!(
            stored(&store, "jobs/default/field").await.0["spec"]["groups"][0]["colour"],
            "green",
            "{stage}"
        );
        let node = stored(&store, "nodes/node-0").await.0;
        assert!(
            node["status"]["weather"] == "fine"
                && node["status"]["conditions"].as_array().unwrap().contains(&condition)
        );
        assert!(
            cluster
                .all::<Member>("")
                .await
                .iter()
                .all(|member| member.spec.failure.is_empty()),
            "{stage}"
        );
        assert!(cluster.all::<Node>("").await[0].status.strays.is_empty(), "{stage}");
    }

    let deletion = cluster.admin.delete::<Job>(&key("value")).await.unwrap_err();
    assert!(
        deletion.reason() == Some(Reason::Conflict) && deletion.to_string().contains("\"later\""),
        "{deletion}"
    );
    for (line, wanted) in [
        ("get job value", "Unreadable"),
        ("why value", "value is stuck: orch 0.2.0 leaves it alone"),
        ("describe job value", "spec.type has the unknown value"),
        ("why instance", "has an unknown value"),
    ] {
        let printed = cluster.tell(line).await;
        assert!(printed.contains(wanted), "{line}: {printed}");
    }
    assert!(cluster.tell("logs instance").await.contains("started"));
    let reporter = async |component: &str, wanted: &str| {
        let members = cluster.all::<Member>(&format!("spec.component={component}")).await;
        members
            .iter()
            .flat_map(|member| &member.spec.unknown)
            .any(|record| record.contains(wanted))
    };
    until("the server reports it", async || {
        reporter("apiserver", "widgets/default/one: its kind is unknown").await
    })
    .await;
    until("the scheduler reports it", async || {
        reporter("scheduler", "spec.type has the unknown value").await
    })
    .await;
    assert!(cluster.ask("doctor").await.is_err());
    let metrics = cluster
        .admin
        .send(Request::get("/metrics"))
        .await
        .unwrap()
        .bytes()
        .await
        .unwrap();
    // Three versions of the job `field` have its colour too.
    assert!(String::from_utf8_lossy(&metrics).contains("orch_store_unknown_records 8\n"));

    // Once it can be read again, what was put off is done.
    edit(&store, "jobs/default/value", |job| {
        job["spec"]["type"] = "service".into();
        job["spec"]["stopped"] = true.into();
    })
    .await;
    edit(&store, &allocation, |allocation| {
        allocation["spec"]["desired"] = "Run".into()
    })
    .await;
    cluster.job_turns("instance", ConditionType::Ready).await;
    until("the job stops", async || cluster.processes("value").is_empty()).await;
}

//! A Secret's values show nowhere but in the Secret.

use orch_api::{Binary, Job, Secret};
use serde_json::{Value, json};

use super::*;

fn manifest(values: &str) -> String {
    format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: vault}}\nstringData: {values}\n")
}

#[track_caller]
fn assert_hidden(text: &str) {
    for value in ["hunter2", "swordfish"] {
        let encoded = json!(Binary(value.into()));
        assert!(
            !text.contains(value) && !text.contains(encoded.as_str().unwrap()),
            "{text}"
        );
    }
}

async fn values(cluster: &Cluster, name: &str) -> Vec<String> {
    let secret: Secret = cluster.admin.get(&key(name)).await.unwrap();
    secret
        .data
        .into_iter()
        .map(|(key, value)| format!("{key}={}", String::from_utf8(value.0).unwrap()))
        .collect()
}

#[tokio::test]
async fn values_stay_out_of_diffs_errors_records_and_descriptions() {
    let cluster = Cluster::with_agents(0).await;
    let first = manifest("{a: hunter2, b: hunter2, c: hunter2}");
    let second = manifest("{a: swordfish, b: hunter2}");
    assert_hidden(&feed(&cluster, "diff -f -", &first).await.out);
    assert_eq!(feed(&cluster, "apply -f -", &first).await.out, "secret/vault created\n");
    let stored: Secret = cluster.admin.get(&key("vault")).await.unwrap();
    assert_hidden(&json!(stored.metadata).to_string());
    assert_eq!(
        feed(&cluster, "apply -f -", &first).await.out,
        "secret/vault unchanged\n"
    );
    assert_eq!(cluster.admin.get::<Secret>(&key("vault")).await.unwrap(), stored);

    let difference = feed(&cluster, "diff -f -", &second).await.out;
    assert_has(&difference, &["(before)", "(after)", "-  c:"]);
    assert_hidden(&difference);
    assert_eq!(
        feed(&cluster, "apply -f -", &second).await.out,
        "secret/vault configured\n"
    );
    assert_eq!(values(&cluster, "vault").await, ["a=swordfish", "b=hunter2"]);
    let description = say(&cluster, "describe secret vault").await;
    assert_has(&description, &["9 bytes"]);
    assert_hidden(&(description + &say(&cluster, "get secrets -o wide").await));

    let not_base64 = manifest("{}") + "data: {a: hunter2}";
    let mistakes = [
        "hunter2",
        "\n  a: !hunter2",
        "{a: [hunter2]}",
        "{a:hunter2}",
        "{a=hunter2}",
    ]
    .map(manifest);
    for bad in mistakes.into_iter().chain([not_base64]) {
        let refused = feed(&cluster, "apply -f -", &bad).await;
        assert_eq!(refused.code, 1, "{bad}");
        assert_hidden(&refused.errors);
    }
    assert_hidden(&complaint(&cluster, "create secret generic bad --from-literal hunter2").await);

    feed(
        &cluster,
        "create secret plain --from-literal a=b --from-file key=-",
        "line\n",
    )
    .await;
    assert_eq!(values(&cluster, "plain").await, ["a=b", "key=line\n"]);
    let line =
        "create secret docker-registry pull --docker-server r.example --docker-username ci --docker-password-stdin";
    assert_eq!(feed(&cluster, line, "hunter2\n").await.out, "secret/pull created\n");
    let file = values(&cluster, "pull").await.remove(0);
    let file: Value = serde_json::from_str(file.strip_prefix(".dockerconfigjson=").unwrap()).unwrap();
    assert_eq!(
        file["auths"]["r.example"],
        json!({"username": "ci", "password": "hunter2", "auth": "Y2k6aHVudGVyMg=="})
    );
}

#[tokio::test]
#[ignore = "needs kubectl"]
async fn orchctl_and_kubectl_take_turns_applying() {
    let cluster = Cluster::with_agents(0).await;
    let apply = async |program: &str, text: &str| {
        let mut command = client_of(&cluster, &cluster.servers[0], program);
        command.args(["apply", "-f", "-"]);
        let Outcome { code, out, errors, .. } = outcome(command, text.as_bytes()).await;
        assert_eq!((code, &*errors), (0, ""), "{program}");
        out
    };
    let job = |label: &str| {
        let spec = "{groups: [{name: g, tasks: [{name: t, command: [x]}]}]}";
        format!("apiVersion: orch.dev/v1\nkind: Job\nmetadata: {{name: turns, labels: {{{label}: x}}}}\nspec: {spec}")
    };
    // Each removes what the other had applied, and neither makes a new version.
    for (program, label) in [
        (ORCHCTL, "first"),
        ("kubectl", "second"),
        (ORCHCTL, "third"),
        ("kubectl", "fourth"),
    ] {
        apply(program, &job(label)).await;
        let Job { metadata, .. } = cluster.admin.get(&key("turns")).await.unwrap();
        assert_eq!(
            (metadata.labels.iter().collect::<Vec<_>>(), metadata.generation),
            (vec![(label, "x")], 1)
        );
    }
    assert_eq!(apply(ORCHCTL, &job("fourth")).await, "job.orch.dev/turns unchanged\n");

    apply("kubectl", &manifest("{a: hunter2, b: hunter2}")).await;
    apply(ORCHCTL, &manifest("{a: hunter2}")).await;
    assert_eq!(values(&cluster, "vault").await, ["a=hunter2"]);
    assert_hidden(&json!(cluster.admin.get::<Secret>(&key("vault")).await.unwrap().metadata).to_string());
    apply("kubectl", &manifest("{a: swordfish}")).await;
    assert_eq!(values(&cluster, "vault").await, ["a=swordfish"]);
    assert_eq!(
        apply(ORCHCTL, &manifest("{a: swordfish}")).await,
        "secret/vault unchanged\n"
    );
}

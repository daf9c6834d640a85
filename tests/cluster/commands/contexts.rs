//! Several clusters in one kubeconfig.

use std::os::unix::fs::PermissionsExt;

use super::*;

#[tokio::test]
async fn contexts_choose_the_cluster_and_the_namespace() {
    let one = Cluster::with_agents(0).await;
    let other = Cluster::with_agents(0).await;
    say(&other, "create namespace only-there").await;
    let orchctl = async |line: &str| {
        let mut command = one.sandbox.command(ORCHCTL);
        command.args(words(line));
        run(command).await
    };
    let add =
        |name: &str, cluster: &Cluster| format!("context add {name} {}", cluster.servers[0].file("admin.kubeconfig"));
    orchctl(&add("one", &one)).await.unwrap();
    orchctl(&add("other", &other)).await.unwrap();
    assert_has(&orchctl(&add("one", &other)).await.unwrap_err(), &["--overwrite"]);
    let file = one.sandbox.path("config/orch/kubeconfig");
    assert_eq!(std::fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);

    assert!(orchctl("get namespace only-there").await.is_err());
    orchctl("get namespace only-there --context other").await.unwrap();
    assert_has(
        &orchctl("get jobs --context absent").await.unwrap_err(),
        &["no context \"absent\""],
    );

    orchctl("context use other -n only-there").await.unwrap();
    orchctl("create configmap here").await.unwrap();
    say(&other, "get configmap here -n only-there").await;
    let listed = orchctl("context list").await.unwrap();
    let current: Vec<_> = listed
        .lines()
        .find(|line| line.starts_with('*'))
        .unwrap()
        .split_whitespace()
        .collect();
    assert_eq!(
        current,
        ["*", "other", &other.servers[0].url().to_string(), "only-there"]
    );

    orchctl("context remove other").await.unwrap();
    assert_has(&orchctl("get jobs").await.unwrap_err(), &["no current context"]);
    assert!(
        !std::fs::read_to_string(&file)
            .unwrap()
            .contains(other.servers[0].kubeconfig("admin").token().unwrap())
    );
    orchctl("get jobs --context one").await.unwrap();
}

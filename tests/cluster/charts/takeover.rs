//! helm and orchctl take turns on one release.

use super::*;

#[tokio::test]
#[ignore = "needs helm"]
async fn either_tool_takes_over_from_the_other() {
    let cluster = Cluster::with_agents(0).await;
    let shell = Shell::new(&cluster);
    let state = async || {
        let group = cluster.admin.get::<Job>(&key("web")).await.unwrap().spec.groups[0].clone();
        (
            group.count,
            group.tasks[0].env.contains_key("COLOUR"),
            cluster.admin.get::<Secret>(&key("web")).await.is_ok(),
        )
    };
    for (first, second) in [("helm", "chart"), ("chart", "helm")] {
        shell
            .run(&format!(
                "{first} install web EXAMPLE --set count=1,env.COLOUR=red,login.password=a"
            ))
            .await;
        assert_eq!(state().await, (1, true, true));
        // A field changes without a conflict, and a field and an object go.
        shell.run(&format!("{second} upgrade web EXAMPLE --set count=3")).await;
        assert_eq!(state().await, (3, false, false));
        shell
            .run(&format!(
                "{first} upgrade web EXAMPLE --reuse-values --set env.COLOUR=blue"
            ))
            .await;
        assert_eq!(state().await, (3, true, false));
        shell.run(&format!("{second} rollback web 1")).await;
        assert_eq!(state().await, (1, true, true));
        shell.run(&format!("{first} rollback web 2")).await;
        assert_eq!(state().await, (3, false, false));

        assert_eq!(
            shell.statuses().await,
            ["superseded", "superseded", "superseded", "superseded", "deployed"]
        );
        let descriptions = [
            "Install complete",
            "Upgrade complete",
            "Rollback to 1",
            "Rollback to 2",
            "example-0.1.0",
        ];
        shows(&shell.run("helm history web").await, &descriptions);
        shows(&shell.run("helm list").await, &["web", "deployed"]);
        for number in [1, 2] {
            let all = shell.run(&format!("helm get all web --revision {number}")).await;
            shows(&all, &["minHealthyTime: 2s", "kind: Job", "Find the site's address"]);
        }
        shell.run(&format!("{second} uninstall web")).await;
        assert!(cluster.all::<Job>("").await.is_empty() && cluster.all::<ConfigMap>("").await.is_empty());
        assert_eq!(cluster.all::<Secret>("").await, []);
    }

    shell.run("helm install web EXAMPLE --server-side=false").await;
    shell
        .refuses("chart upgrade web EXAMPLE", &["--server-side=true"])
        .await;
    shell.run("helm upgrade web EXAMPLE --server-side=true").await;
    shell.run("chart upgrade web EXAMPLE --set count=4").await;
    assert_eq!(state().await, (4, false, false));
}

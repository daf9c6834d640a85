//! Containers on the service network.

use super::engine::boxed;
use super::*;

#[tokio::test]
#[ignore = "needs root, nftables, dockerd and busybox-static"]
async fn containers_have_addresses_by_default_and_keep_them_through_their_engines_restart() {
    let mut lab = Lab::with_engines(Sandbox::new(), 1, "").await;
    lab.cluster.orchctl(&["create", "namespace", "staging"]).await;
    let checked = json!({
        "ports": [{"name": "http", "containerPort": 8080}], "checks": [{"name": "up", "port": "http", "http": {"path": "/"}}],
    });
    // A container and a process at one address.
    let mut mixed = boxed(apart(with(web("mixed"), checked.clone())));
    let tasks = mixed["spec"]["groups"][0]["tasks"].as_array_mut().unwrap();
    tasks[0]["name"] = "server".into();
    tasks.push(idler("")["spec"]["groups"][0]["tasks"][0].clone());
    let on_host = with(boxed(idler("on-host")), json!({"network": {"mode": "host"}}));
    let before = lab.traces_on(0).await;
    lab.apply(&[
        boxed(with(web("shop"), checked)),
        mixed,
        on_host,
        boxed(idler("staging/client")),
    ])
    .await;

    let shop = lab.instance("shop").await;
    let address = shop.status.address.unwrap().to_string();
    let published = format!("10.0.0.2:{}", shop.spec.ports[0].port);
    assert_eq!(
        lab.exec("shop", "hostname; hostname -i").await.unwrap(),
        format!("{}\n{address}", shop.metadata.name)
    );
    let all_is_well = async |lab: &Lab| {
        for (client, url) in [
            ("mixed", "shop:8080"),
            ("on-host", "shop:8080"),
            ("staging/client", &published),
        ] {
            assert_eq!(lab.reaches(client, url).await, shop.metadata.name);
        }
        for (client, url) in [("mixed", "127.0.0.1:8080"), ("shop", "mixed:8080")] {
            assert_eq!(
                lab.reaches(client, url).await,
                lab.instance("mixed").await.metadata.name
            );
        }
        assert!(lab.fetch("staging/client", &format!("{address}:8080")).await.is_err());
    };
    all_is_well(&lab).await;

    // Docker's own containers are as closed to it as they are to another of Docker's networks.
    let run = "docker run -d --name own lab.invalid/lab:1 /bin/sh -c 'echo own > index.html; httpd -f' >/dev/null; \
        docker inspect -f '{{.NetworkSettings.IPAddress}}' own";
    let own = lab.on_host(0, run).await.trim().to_owned();
    lab.reaches("on-host", &own).await;
    assert!(lab.fetch("shop", &own).await.is_err());
    lab.on_host(0, "docker rm --force own").await;

    lab.engines[0].daemon.terminate().await;
    lab.engines[0].daemon.start();
    lab.await_engine(0).await;
    all_is_well(&lab).await;
    assert_eq!(lab.instance("shop").await.status.address, shop.status.address);

    lab.cluster
        .orchctl(&["delete", "job", "shop", "mixed", "on-host"])
        .await;
    lab.cluster.orchctl(&["delete", "namespace", "staging"]).await;
    let of_orch =
        |traces: String| Vec::from_iter(traces.lines().filter(|line| line.contains("orch")).map(String::from));
    let before = of_orch(before);
    until("nothing is left", async || {
        of_orch(lab.traces_on(0).await) == before && lab.on_host(0, "docker ps --all --quiet").await.is_empty()
    })
    .await;
}

#[tokio::test]
#[ignore = "needs root, nftables, dockerd and busybox-static"]
async fn orch_dev_without_root_gives_containers_their_names() {
    let lab = Lab::with_only_engines(Sandbox::new(), 1, "").await;
    let sandbox = &lab.cluster.sandbox;
    let home = sandbox.path("user");
    let client = "until wget -qO- shop:8080 && wget -qO- main-0.shop.default.orch.internal:8080; do sleep 0.1; done; \
        echo both answer; exec sleep 900";
    let jobs = [
        with(web("shop"), json!({"ports": [{"name": "http", "containerPort": 8080}]})),
        job("client", client, json!({})),
    ];
    let file = sandbox.path("dev.yaml");
    std::fs::write(&file, jobs.map(|job| boxed(job).to_string()).join("\n---\n")).unwrap();
    // The user may not be allowed into the folder where the program was built.
    let prepare = format!("install -d -o 65534 {home}; cp {ORCH} {home}/orch; chmod 666 /var/run/docker.sock");
    lab.on_host(0, &prepare).await;
    let networks = async || lab.on_host(0, "docker network ls --quiet").await;
    let before = networks().await;

    let site = lab.hosts[0].site();
    let mut command = site.command(sandbox, "setpriv");
    command.args(["--reuid=65534", "--regid=65534", "--clear-groups"]);
    command.args([&format!("{home}/orch"), "dev", "-f", &file]);
    command.env("HOME", &home).env_remove("XDG_CONFIG_HOME");
    let mut dev = Process::spawn(sandbox, site, "dev", command);
    dev.prints("both answer").await;
    dev.terminate().await;
    assert_eq!(networks().await, before);
}

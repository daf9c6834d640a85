//! A cluster of the last release follows docs/operators/upgrades.md.

use http::Method;
use orch_api::{ControllerName, Kind, Member, Reason, Role, Specimen, Text, VERSION};

use super::*;
use crate::ingress::proxy::{HOST, Proxy, routed};
use crate::vault::VaultServer;

const RELEASED: &str = "0.1.0";
/// Each runs throughout.
const JOBS: [&str; 4] = ["web", "reader", "db", "tuned"];

/// One use of each kind, field and value that the last release lacks, and the words that name it in a refusal.
fn additions(cluster: &Cluster) -> Vec<(Value, &'static str)> {
    let job = |name, fields| with(cluster.sleeper(name, 1), fields);
    let role = json!({"rules": [{"resources": ["specimens"], "verbs": ["get"]}]});
    let object = |kind: &str, mut body: Value| {
        body["apiVersion"] = "orch.dev/v1".into();
        body["kind"] = kind.into();
        body["metadata"] = json!({"name": "new"});
        body
    };
    vec![
        (object("Specimen", json!({"note": "hello"})), "kind: Specimen needs"),
        (object("Role", role), "rules[0].resources: Specimen needs"),
        (
            object("Vault", json!({"spec": {"address": "https://127.0.0.1:1"}})),
            "kind: Vault needs",
        ),
        (
            job(
                "known",
                json!({"tasks": [{"name": "a", "command": ["sleep", "900"], "identity": {}}]}),
            ),
            "tasks[0].identity: needs",
        ),
        (
            job(
                "trusted",
                json!({"tasks": [{"name": "a", "command": ["sleep", "900"], "vault": {}}]}),
            ),
            "tasks[0].vault: needs",
        ),
        (object("RetainedDisk", json!({})), "kind: RetainedDisk needs"),
        (
            object("Role", json!({"rules": [{"resources": ["taints"], "verbs": ["use"]}]})),
            "verbs[0]: use needs",
        ),
        (
            job("kept", json!({"volumes": [{"name": "data", "local": {}}]})),
            "volumes[0].local: needs",
        ),
        (
            job("hasty", json!({"disconnect": {"replaceExclusive": true}})),
            "disconnect.replaceExclusive: needs",
        ),
        (
            job(
                "escaped",
                json!({"checks": [{"name": "a", "command": ["true", "$${ORCH_X}"]}]}),
            ),
            "command: $${...} needs",
        ),
        (
            job("patient", json!({"update": {"probation": "5m"}})),
            "update.probation: needs",
        ),
        (
            job(
                "once",
                json!({"tasks": [{"name": "a", "command": ["true"], "lifecycle": "prestart", "once": true}, {"name": "b", "command": ["sleep", "900"]}]}),
            ),
            "tasks[0].once: needs",
        ),
        (
            job("shared", json!({"network": {"mode": "cluster"}})),
            "network.mode: cluster needs",
        ),
        (
            job(
                "open",
                json!({"ports": [{"name": "a"}], "services": [{"name": "a", "port": "a", "allow": [{"namespace": "*"}]}]}),
            ),
            "services[0].allow: needs",
        ),
        (
            job(
                "numbered",
                json!({"ports": [{"name": "a"}], "services": [{"name": "a", "port": "a", "clusterPort": 81}]}),
            ),
            "services[0].clusterPort: needs",
        ),
        (
            job(
                "held",
                json!({"ports": [{"name": "a", "static": 8080, "socket": true}]}),
            ),
            "ports[0].socket: needs",
        ),
        (
            job(
                "routed",
                json!({
                    "ports": [{"name": "a"}], "services": [{"name": "a", "port": "a", "routes": [{"host": "a.example"}]}],
                    "update": {"canaries": 1, "canaryShare": 10},
                }),
            ),
            "services[0].routes: needs",
        ),
        (
            object(
                "IdentityProvider",
                json!({"spec": {"issuer": cluster.servers[0].url().to_string(), "clientId": "orch"}}),
            ),
            "kind: IdentityProvider needs",
        ),
        (
            object("RoleBinding", json!({"role": "viewer", "groups": ["corp:shop"]})),
            "groups: needs",
        ),
        (object("Certificate", json!({})), "kind: Certificate needs"),
        (job("field", json!({"specimen": "x"})), "spec.groups[0].specimen: needs"),
        (
            job("value", json!({"update": {"healthCheck": "specimen"}})),
            "update.healthCheck: specimen needs",
        ),
        (
            job("note", json!({"specimenNote": "x"})),
            "spec.groups[0].specimenNote: needs",
        ),
    ]
}

/// Two API servers on etcd, a process for each controller, and two agents.
struct Drill {
    /// First, so that they end before their folder goes.
    controllers: Vec<Process>,
    cluster: Cluster,
    writer: Writer,
    /// A developer's, made by the last release.
    kubeconfig: String,
    objects: Objects,
    tasks: Vec<Snapshot>,
    stages: usize,
}

impl Drill {
    async fn begin() -> Self {
        let mut cluster = Cluster::start_in(Sandbox::of_last_release(), Plan::on_etcd(&["apiserver"], 2)).await;
        let spawn = |name: &ControllerName| cluster.spawn_controller(*name, name.as_str(), &[]);
        let controllers = ControllerName::known_to(Some(&V0_1)).iter().map(spawn).collect();
        cluster.add_privileged_agents(2).await;
        cluster.start_plugins("monolith", "").await;
        cluster.create_volume("data", json!({})).await;
        cluster
            .tell("create secret generic login --from-literal PASSWORD=swordfish")
            .await;
        cluster
            .tell("create configmap settings --from-literal COLOUR=green")
            .await;
        let kubeconfig = cluster.sandbox.path("developer.kubeconfig");
        cluster
            .tell(&format!(
                "token create developer --role developer --ttl 1h --output-file {kubeconfig}"
            ))
            .await;

        let offered = json!({"ports": [{"name": "http"}], "services": [{"name": "web", "port": "http"}]});
        let mut reader = json!(cluster.sleeper("reader", 2));
        reader["spec"]["groups"][0]["tasks"][0]["envFrom"] = json!([{"secret": "login"}, {"configMap": "settings"}]);
        let db = cluster.volume_user(
            "db",
            1,
            "data",
            json!({"constraints": crate::volumes::only_on("node-0")}),
        );
        for job in [
            with(cluster.sleeper("web", 2), offered),
            reader,
            json!(db),
            with(cluster.sleeper("tuned", 2), json!({"distinctNodes": true})),
        ] {
            cluster
                .tell(&format!("apply --wait -f {}", cluster.manifest(&job)))
                .await;
        }
        cluster.tell("wait jobs --all --for=condition=Ready").await;
        cluster.volume_has_visited("data", &["node-0"]).await;
        let writer = Writer::start_apart(cluster.servers[0].roaming_client(), "writer").await;
        let objects = lasting_objects(&cluster.admin).await;
        let tasks = snapshots(&cluster).await;
        Self {
            controllers,
            cluster,
            writer,
            kubeconfig,
            objects,
            tasks,
            stages: 0,
        }
    }

    /// Restarts one of the servers and half of the controllers, each once the last is back.
    async fn move_half(&mut self, half: usize, program: &str) {
        self.cluster.move_server(half, program).await;
        for (name, process) in ControllerName::known_to(Some(&V0_1))
            .iter()
            .zip(&mut self.controllers)
            .skip(half)
            .step_by(2)
        {
            process.restart_on(&self.cluster.sandbox, program).await;
            let leads = async || self.cluster.leader_of(*name).await.spec.pid == process.pid();
            until(&format!("{name} leads again"), leads).await;
        }
    }

    /// Nothing was harmed, and everyday work goes on, with both orchctls.
    async fn check(&mut self, stage: &str) {
        println!("checking the cluster: {stage}");
        let Self {
            cluster,
            writer,
            kubeconfig,
            ..
        } = &*self;
        writer.progresses().await;
        writer.assert_none_failed();
        assert_eq!(snapshots(cluster).await, self.tasks, "{stage}");
        assert_whole(&self.objects, &lasting_objects(&cluster.admin).await);
        cluster.volume_has_visited("data", &["node-0"]).await;

        let name = format!("stage-{}", self.stages);
        let mut job = cluster.job(&name, 1, "echo $PASSWORD");
        job.spec.r#type = orch_api::JobType::Batch;
        job.spec.groups[0].tasks[0].env_from = serde_json::from_value(json!([{"secret": name}])).unwrap();
        let developer = format!("--kubeconfig {kubeconfig}");
        cluster
            .ask(&format!(
                "create secret generic {name} --from-literal PASSWORD={name}-word"
            ))
            .await
            .unwrap();
        cluster
            .tell(&format!(
                "{developer} apply --wait -f {}",
                cluster.manifest(&json!(job))
            ))
            .await;
        for (line, wanted) in [
            (format!("{developer} logs {name}"), "-word"),
            (format!("{developer} exec db -- cat data/log"), "node-0"),
            (format!("{developer} why web"), "web is"),
            ("get jobs,allocations,nodes,volumes,members".into(), "node-1"),
            ("describe job web".into(), "Ready"),
        ] {
            for printed in [cluster.tell(&line).await, cluster.ask(&line).await.unwrap()] {
                assert!(printed.contains(wanted), "{stage}: {line}: {printed}");
            }
        }
        // What this stage wrote must last through the next ones too.
        self.objects = lasting_objects(&cluster.admin).await;
        self.stages += 1;
    }

    /// A patch that changes nothing has the server read the stored object strictly.
    async fn check_that_release_knows_all(&self, server: usize) {
        let client = self.cluster.servers[server].client();
        for path in every_object(&client).await.keys() {
            let patch = Request::new(Method::PATCH, path)
                .query("dryRun", "All")
                .merge_patch(&json!({}));
            if let Err(error) = client.send(patch).await {
                assert!(
                    matches!(error.reason(), Some(Reason::NotFound | Reason::Forbidden)),
                    "{path}: {error}"
                );
            }
        }
    }

    async fn check_that_additions_are_refused(&self, server: usize, causes: &[&str]) {
        for (object, named) in additions(&self.cluster) {
            let kind = Kind::ALL
                .iter()
                .find(|kind| object["kind"] == kind.info().name)
                .unwrap();
            let request = Request::post(kind.path(&if kind.info().namespaced {
                key("")
            } else {
                ObjectKey::default()
            }))
            .json(&object);
            let Err(refusal) = self.cluster.servers[server].client().send(request).await else {
                panic!("{object} got in")
            };
            assert_eq!(refusal.reason(), Some(Reason::Invalid), "{refusal}");
            for wanted in [named, &format!("version {VERSION}")].iter().chain(causes) {
                assert!(refusal.to_string().contains(wanted), "no {wanted:?} in: {refusal}");
            }
        }
    }

    async fn says_why(&self, job: &str, wanted: &str) {
        until(&format!("`why {job}` says {wanted:?}"), async || {
            self.cluster.tell(&format!("why {job}")).await.contains(wanted)
        })
        .await;
    }
}

async fn snapshots(cluster: &Cluster) -> Vec<Snapshot> {
    let mut snapshots = Vec::new();
    for job in JOBS.into_iter().chain(["monolith"]) {
        snapshots.push(cluster.snapshot(job).await);
    }
    snapshots
}

#[tokio::test]
#[ignore = "needs root, etcd, python3, vault and the last release"]
async fn a_released_cluster_is_upgraded_rolled_back_and_upgraded_again() {
    let mut drill = Drill::begin().await;
    let released = drill.cluster.sandbox.orch.clone();
    let nodes = drill.cluster.node_states().await;
    drill.cluster.tell("cluster hold").await;
    drill.cluster.save_snapshot("before-upgrade.snapshot").await;
    drill.check("held").await;

    drill.move_half(0, ORCH).await;
    drill.check("half upgraded").await;
    drill.check_that_release_knows_all(1).await;
    let old_server = drill.cluster.all::<Member>("spec.component=apiserver").await;
    let old_server = old_server
        .iter()
        .find(|it| it.spec.pid == drill.cluster.servers[1].process.pid())
        .unwrap();
    let old_server = format!("{} ({RELEASED})", old_server.metadata.name);
    drill
        .check_that_additions_are_refused(0, &["held at 0.1.0", &old_server])
        .await;
    drill.cluster.tell("cluster release").await;
    drill
        .check_that_additions_are_refused(0, &["the cluster is at 0.1.0", &old_server])
        .await;
    drill.cluster.tell("cluster hold").await;

    drill.move_half(1, ORCH).await;
    let is_old = |member: &Member| member.spec.version == V0_1;
    until("only the hold is left", async || {
        !drill.cluster.all::<Member>("").await.iter().any(is_old)
    })
    .await;
    drill.check("wholly upgraded").await;
    drill
        .check_that_additions_are_refused(1, &["held at 0.1.0 until `orchctl cluster release`"])
        .await;

    for half in [1, 0] {
        drill.move_half(half, &released).await;
    }
    drill.check("rolled back").await;
    drill.check_that_release_knows_all(0).await;

    for half in [1, 0] {
        drill.move_half(half, ORCH).await;
    }
    drill.check("upgraded again").await;

    drill.cluster.tell("cluster release").await;
    drill.cluster.version_turns(VERSION).await;
    let released_controllers = ControllerName::known_to(Some(&V0_1));
    drill.cluster.sandbox.orch = ORCH.into();
    for name in ControllerName::ALL
        .iter()
        .filter(|name| !released_controllers.contains(name))
    {
        let process = drill.cluster.spawn_controller(*name, name.as_str(), &[]);
        drill.controllers.push(process);
    }
    drill.cluster.sandbox.orch = released;
    let viewer: Role = drill.cluster.admin.get(&ObjectKey::global("viewer")).await.unwrap();
    assert!(
        viewer
            .rules
            .iter()
            .any(|rule| rule.covers(orch_api::Verb::Get, "specimens"))
    );
    drill.objects.retain(|path, _| !is_of(path, &[Kind::Role]));
    drill.check("released").await;
    let mut late = drill.cluster.spawn_controller(ControllerName::Scheduler, "late", &[]);
    assert!(
        !late.exit().await.success() && late.output().contains("never goes back"),
        "{}",
        late.output()
    );

    use_additions_beside_old_agents(&mut drill).await;
    change_in_turns(&mut drill, "beside-old-agents").await;
    let proxy = route_beside_old_agents(&drill.cluster).await;
    let vault = set_up_vault(&drill.cluster).await;
    // It has gained a signing key.
    drill.objects.retain(|path, _| !is_of(path, &[Kind::Keyring]));

    // Each instance of `tuned` then takes its new setting as it runs, since it can move nowhere.
    for index in 0..2 {
        drill.cluster.move_agent(index, ORCH, VERSION).await;
    }
    drill
        .cluster
        .tell("wait jobs field value tuned --for=condition=Ready")
        .await;
    drill
        .cluster
        .tell("wait jobs known trusted --for=condition=Ready")
        .await;
    assert_eq!(vault.tokens().await, 1);
    let tuned: Job = drill.cluster.admin.get(&key("tuned")).await.unwrap();
    let versions = drill
        .cluster
        .allocations("tuned")
        .await
        .into_iter()
        .map(|one| one.spec.job_version);
    assert_eq!(
        Vec::<Text>::from_iter(versions),
        [tuned.version_name(), tuned.version_name()]
    );
    // Each has its agent's version, and the time since which that agent has seen its plugin.
    drill.objects.retain(|path, _| !is_of(path, &[Kind::Node]));
    drill.check("with new agents").await;
    change_in_turns(&mut drill, "with-new-agents").await;
    proxy.answers(HOST, "/", "200").await;
    assert_eq!(drill.cluster.starts("shop"), 1);
    assert_eq!(drill.cluster.node_states().await, nodes);
    // Its issuer is no provider, which `doctor` would say.
    let provider = ObjectKey::global("new");
    drill
        .cluster
        .admin
        .delete::<orch_api::IdentityProvider>(&provider)
        .await
        .unwrap();
    drill.cluster.ask("doctor").await.unwrap();
    println!(
        "longest pause in writes: {:.2?}",
        drill.writer.finish(&drill.cluster.admin).await
    );
}

/// An old agent would stop an instance with no regard for the proxy, and so gets none.
async fn route_beside_old_agents(cluster: &Cluster) -> Proxy {
    // It listens on nothing, which `doctor` would hold against its route.
    cluster.ask("delete job routed").await.unwrap();
    let server = cluster.job(
        "shop",
        1,
        "cd $ORCH_LOCAL_DIR; exec python3 -m http.server $ORCH_PORT_http",
    );
    let manifest = cluster.manifest(&routed(server, json!({"name": "http"}), json!([{"host": HOST}])));
    cluster.ask(&format!("apply -f {manifest}")).await.unwrap();
    let proxy = cluster.start_proxy("proxy", &[]).await;
    proxy.answers(HOST, "/", "503").await;
    until("it waits for an agent", async || {
        cluster
            .ask("why shop")
            .await
            .unwrap()
            .contains("an agent older than 0.2.0")
    })
    .await;
    proxy
}

/// A job that the last release started takes a check and a changed config map. A bad check is reverted.
async fn change_in_turns(drill: &mut Drill, word: &str) {
    let cluster = &drill.cluster;
    let starts = drill.cluster.starts("reader");
    let check = async |command: &str, deadline: &str| {
        let mut job = json!(cluster.admin.get::<Job>(&key("reader")).await.unwrap());
        let group = &mut job["spec"]["groups"][0];
        group["checks"] = json!([{"name": word, "command": [command], "interval": "100ms", "timeout": "1m"}]);
        group["update"] = json!({"autoRevert": true, "healthyDeadline": deadline});
        cluster
            .ask(&format!("apply --wait -f {}", cluster.manifest(&job)))
            .await
    };
    assert!(check("false", "2s").await.unwrap_err().contains("is reverted"));
    check("true", "5m").await.unwrap();
    assert_eq!(cluster.starts("reader"), starts);
    cluster
        .admin
        .patch::<orch_api::ConfigMap>(&key("settings"), &json!({"data": {"COLOUR": word}}))
        .await
        .unwrap();
    until("both have restarted", async || cluster.starts("reader") == starts + 2).await;
    cluster.ask("rollout status reader").await.unwrap();
    drill.tasks[1] = cluster.snapshot("reader").await;
    drill
        .objects
        .retain(|path, _| !path.contains("reader") && !path.contains("settings"));
}

async fn set_up_vault(cluster: &Cluster) -> VaultServer {
    let vault = VaultServer::start(&cluster.sandbox).await;
    let mut command = vault.administering(cluster.sandbox.command(ORCHCTL));
    command.env("ORCH_KUBECONFIG", cluster.servers[0].file("admin.kubeconfig"));
    command.args([
        "vault",
        "setup",
        "--apply",
        "--address",
        &vault.address,
        "--ca-file",
        &vault.authority,
    ]);
    run(command).await.unwrap();
    vault
}

async fn use_additions_beside_old_agents(drill: &mut Drill) {
    let cluster = &drill.cluster;
    let tuned = with(
        cluster.sleeper("tuned", 2),
        json!({"distinctNodes": true, "update": {"healthCheck": "specimen"}}),
    );
    for object in additions(cluster).into_iter().map(|(object, _)| object).chain([tuned]) {
        cluster
            .ask(&format!("apply -f {}", cluster.manifest(&object)))
            .await
            .unwrap();
    }
    assert_eq!(cluster.admin.get::<Specimen>(&key("new")).await.unwrap().note, "hello");
    cluster.running("note", 1).await;
    drill.says_why("note", "note is").await;

    // The released orchctl cannot read a job with a value that it does not know, and so explains the others.
    drill
        .says_why(
            "field",
            "2 nodes have an agent older than 0.2.0, which `specimen` needs",
        )
        .await;
    for (job, wanted) in [
        ("kept", "which `volumes[0].local` needs"),
        ("trusted", "which `tasks[0].vault` needs"),
        ("value", "which `update.healthCheck: specimen` needs"),
        ("tuned", "2 of 2 cannot be replaced yet: 2 nodes have an agent older"),
    ] {
        until(wanted, async || {
            cluster.ask(&format!("why {job}")).await.unwrap().contains(wanted)
        })
        .await;
    }
    assert_eq!(cluster.starts("field") + cluster.starts("value"), 0);
    let allocation = cluster.allocations("note").await.remove(0).metadata.name;
    let refusal = cluster
        .ask(&format!("port-forward allocation/{allocation} 0:80"))
        .await
        .unwrap_err();
    assert!(refusal.contains("until its agent is upgraded to 0.2.0"), "{refusal}");

    // An old agent runs the group that it understands, of a job that it could not read whole.
    let mut mixed = json!(cluster.sleeper("mixed", 1));
    let mut later = with(
        cluster.sleeper("mixed", 1),
        json!({"name": "later", "update": {"healthCheck": "specimen"}}),
    );
    mixed["spec"]["groups"]
        .as_array_mut()
        .unwrap()
        .push(later["spec"]["groups"][0].take());
    cluster
        .ask(&format!("apply -f {}", cluster.manifest(&mixed)))
        .await
        .unwrap();
    cluster.running("mixed", 1).await;
    cluster.ask("delete job mixed").await.unwrap();

    // The collector began before the new kind did, and now needs both to see it and the right to delete it.
    cluster.tell("create namespace doomed").await;
    let metadata = orch_api::ObjectMeta::named(ObjectKey::new("doomed", "new"));
    cluster
        .admin
        .create(&Specimen {
            metadata,
            ..Specimen::default()
        })
        .await
        .unwrap();
    cluster.tell("delete namespace doomed").await;
    until("the namespace is empty", async || {
        cluster.all::<Specimen>("").await.len() == 1
    })
    .await;
    drill.objects.retain(|path, _| !path.contains("tuned"));
}

//! The chart for Kubernetes: a real kube-apiserver accepts it, and the pods that it stores form a cluster.

use std::fs;

use rcgen::KeyPair;
use serde_json::{Value, json};

use super::image::Image;
use super::kubelet::Kubelet;
use super::*;

/// An API server with no nodes or controllers.
struct Kubernetes<'a> {
    sandbox: &'a Sandbox,
    _processes: [Process; 2],
}

impl<'a> Kubernetes<'a> {
    fn spawn(sandbox: &'a Sandbox) -> Self {
        let [client, peer] = [ETCD_CLIENT_PORT, ETCD_PEER_PORT].map(|port| Site::Loopback.listen_address(port));
        let port = Site::Loopback.listen_address(API_PORT).port();
        let spawn = |program: &str, line: String| {
            let mut command = sandbox.command(program);
            command.args(line.split_whitespace()).current_dir(sandbox.path(""));
            Process::spawn(sandbox, Site::Loopback, program, command)
        };
        let kubeconfig = json!({
            "clusters": [{"name": "k", "cluster": {"server": format!("https://127.0.0.1:{port}"), "insecure-skip-tls-verify": true}}],
            "users": [{"name": "k", "user": {"token": "token"}}],
            "contexts": [{"name": "k", "context": {"cluster": "k", "user": "k"}}],
            "current-context": "k",
        });
        fs::write(sandbox.path("kubeconfig"), kubeconfig.to_string()).unwrap();
        fs::write(sandbox.path("tokens.csv"), "token,admin,admin,system:masters\n").unwrap();
        let key = KeyPair::generate().unwrap();
        fs::write(sandbox.path("accounts.key"), key.serialize_pem()).unwrap();
        fs::write(sandbox.path("accounts.pub"), key.public_key_pem()).unwrap();
        let etcd = format!(
            "--listen-client-urls http://{client} --advertise-client-urls http://{client} --listen-peer-urls http://{peer}"
        );
        let server = format!(
            "--etcd-servers http://{client} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port {port}
            --cert-dir certificates --token-auth-file tokens.csv --service-cluster-ip-range 10.96.0.0/24
            --service-account-issuer test --service-account-signing-key-file accounts.key
            --service-account-key-file accounts.pub --endpoint-reconciler-type none
            --disable-admission-plugins ServiceAccount"
        );
        Self {
            sandbox,
            _processes: [spawn("etcd", etcd), spawn("kube-apiserver", server)],
        }
    }

    /// `ROOT` stands for the checkout.
    fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace().map(|word| word.replace("ROOT", ROOT));
        let mut command = self.sandbox.command(&words.next().unwrap());
        command
            .args(words)
            .env("KUBECONFIG", self.sandbox.path("kubeconfig"))
            .current_dir(self.sandbox.path(""));
        command
    }

    /// Installs the release `orch` with a file from `ci/`, in a namespace of that name, and reads its objects back.
    async fn install(&self, name: &str, image: &Image<'_>) -> Vec<Value> {
        let succeeds = async |line: String| finish_in_time(self.command(&line)).await;
        succeeds(format!("kubectl create namespace {name}-values")).await;
        succeeds(format!(
            "kubectl label namespace {name}-values pod-security.kubernetes.io/enforce=restricted"
        ))
        .await;
        let chart = "ROOT/charts/orch-kubernetes";
        let tag = self.sandbox.image_tag();
        let images = format!(
            "image.repository={},image.tag={tag},etcd.image={}",
            Image::REPOSITORY,
            image.name
        );
        succeeds(format!(
            "helm install orch {chart} -n {name}-values -f {chart}/ci/{name}-values.yaml --set {images}"
        ))
        .await;
        let list = succeeds(format!(
            "kubectl get deployments,statefulsets,services -n {name}-values -o json"
        ))
        .await;
        let objects = serde_json::from_str::<Value>(&list).unwrap()["items"]
            .as_array()
            .unwrap()
            .clone();
        // The security standard, and much of validation, applies only to a pod itself.
        for workload in objects.iter().filter(|object| object["kind"] != "Service") {
            let mut spec = workload["spec"]["template"]["spec"].clone();
            if let Some(claim) = workload["spec"]["volumeClaimTemplates"].get(0) {
                spec["volumes"] =
                    json!([{"name": claim["metadata"]["name"], "persistentVolumeClaim": {"claimName": "a"}}]);
            }
            let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec});
            fs::write(self.sandbox.path("pod.json"), pod.to_string()).unwrap();
            succeeds(format!("kubectl create -f pod.json -n {name}-values --dry-run=server")).await;
        }
        objects
    }
}

/// The etcd that `ci/external-values.yaml` names. It shares the Secret with its clients.
fn start_external_etcd(image: &Image, secret: &str) {
    write_certificates(secret, "etcd.example.com");
    let line = format!(
        "run --detach --name {0}-external --network {0} --network-alias etcd.example.com --volume {secret}:/tls
        --user 0 --entrypoint etcd {1} --data-dir /tmp/etcd --listen-client-urls https://0.0.0.0:2379
        --advertise-client-urls https://etcd.example.com:2379 --cert-file /tls/tls.crt --key-file /tls/tls.key
        --client-cert-auth --trusted-ca-file /tls/ca.crt",
        image.prefix, image.name
    );
    finish(image.sandbox.command("docker").args(line.split_whitespace()));
}

#[tokio::test]
#[ignore = "needs root, Docker, etcd, busybox-static, curl, kube-apiserver, kubectl and helm"]
async fn kubernetes_accepts_the_chart_and_its_pods_form_a_cluster() {
    let sandbox = Sandbox::new();
    let kubernetes = Kubernetes::spawn(&sandbox);
    let image = Image::build(&sandbox);
    until("kube-apiserver is ready", async || {
        run(kubernetes.command("kubectl get --raw /readyz")).await.is_ok()
    })
    .await;
    let cases = [
        ("default", 3, "orch-root-key"),
        ("split", 1, "orch-root-key"),
        ("external", 2, "identity"),
    ];
    assert_eq!(
        fs::read_dir(format!("{ROOT}/charts/orch-kubernetes/ci"))
            .unwrap()
            .count(),
        cases.len()
    );
    for (name, servers, secret) in cases {
        let kubelet = Kubelet {
            objects: kubernetes.install(name, &image).await,
            image: &image,
            folder: sandbox.path(name),
        };
        let secret = format!("{}/secrets/{secret}", kubelet.folder);
        fs::create_dir_all(&secret).unwrap();
        finish(
            sandbox
                .command(ORCH)
                .args(["root-key", "create", "root.key"])
                .current_dir(secret),
        );
        sandbox.docker(&["network", "create", &image.prefix]).unwrap();
        if name == "external" {
            start_external_etcd(&image, &format!("{}/secrets/etcd-client", kubelet.folder));
        }
        kubelet.start().await;

        // As NOTES.txt has it. The agent comes in by the Service's name.
        let server = kubelet.container("orch-0");
        let token = format!("{}/join-token", kubelet.folder);
        fs::write(
            &token,
            sandbox
                .docker(&["exec", &server, "cat", "/var/lib/orch/join-token"])
                .unwrap(),
        )
        .unwrap();
        let agent = format!(
            "run --detach --name {0}-agent --network {0} --volume {token}:/token {1}
            agent --server orch.{name}-values.svc --token-file /token --data-dir /var/lib/orch --docker off",
            image.prefix, image.name
        );
        finish(sandbox.command("docker").args(agent.split_whitespace()));
        let orchctl = |arguments: &[&str]| {
            let mut command = sandbox.command("docker");
            command.args(["exec", "-i", &server, "orchctl"]).args(arguments);
            command
        };
        forms(orchctl, servers, 1).await;
        runs_a_job(orchctl).await;
        image.clear();
    }
}

#[tokio::test]
async fn values_that_cannot_work_are_refused() {
    let sandbox = Sandbox::new();
    for (release, value, complaint) in [
        ("orch", "etcd.members=2", "members"),
        ("orch", "server.replica=2", "replica"),
        ("orch", "externalEtcd.endpoints={etcd:2379}", "endpoints"),
        ("orch", "externalEtcd.tlsSecret=a", "needs externalEtcd.endpoints"),
        (
            "orch",
            "externalEtcd.clientCertificate=true",
            "needs externalEtcd.tlsSecret",
        ),
        ("1.a", "server.replicas=1", "starting with a letter"),
    ] {
        let mut command = sandbox.command(ORCHCTL);
        command.args([
            "chart",
            "template",
            release,
            &format!("{ROOT}/charts/orch-kubernetes"),
            "--set",
            value,
        ]);
        let error = run(command).await.expect_err(value);
        assert!(error.contains(complaint), "{error}");
    }
}

#[tokio::test]
async fn making_a_root_key_never_replaces_one() {
    let sandbox = Sandbox::new();
    let path = sandbox.path("root.key");
    let mut create = sandbox.command(ORCH);
    finish(create.args(["root-key", "create", &path]));
    let before = fs::read(&path).unwrap();
    assert!(run(create).await.unwrap_err().contains("exists"));
    assert_eq!(fs::read(&path).unwrap(), before);
}

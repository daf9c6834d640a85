//! Runs a release's pods as Docker containers, with their commands, variables, users, mounts, names and probes.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};

use serde_json::Value;

use super::image::Image;
use super::*;

pub(super) struct Kubelet<'a> {
    pub(super) image: &'a Image<'a>,
    /// Holds each Secret as a folder `secrets/NAME`, and the pods' volumes.
    pub(super) folder: String,
    /// The release's objects, as the API server has them.
    pub(super) objects: Vec<Value>,
}

struct Pod<'a> {
    name: String,
    workload: &'a Value,
    spec: &'a Value,
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

impl Kubelet<'_> {
    fn of_kind(&self, kind: &'static str) -> impl Iterator<Item = &Value> {
        self.objects.iter().filter(move |object| object["kind"] == kind)
    }

    /// Returns when every probe has passed.
    pub(super) async fn start(&self) {
        let mut pods = Vec::new();
        for workload in self.of_kind("StatefulSet").chain(self.of_kind("Deployment")) {
            for index in 0..workload["spec"]["replicas"].as_u64().unwrap() {
                let name = format!("{}-{index}", text(&workload["metadata"]["name"]));
                pods.push(Pod {
                    name,
                    workload,
                    spec: &workload["spec"]["template"]["spec"],
                });
            }
        }
        for pod in &pods {
            for (index, container) in pod.containers().enumerate() {
                self.run(pod, container, index == 0);
                if container["restartPolicy"] == "Always" {
                    self.passes(pod, &container["startupProbe"]).await;
                }
            }
        }
        for pod in &pods {
            for container in pod.containers() {
                for probe in ["startupProbe", "readinessProbe", "livenessProbe"] {
                    self.passes(pod, &container[probe]).await;
                }
            }
        }
    }

    /// The name of a pod's first container, whose network the others share.
    pub(super) fn container(&self, pod: &str) -> String {
        format!("{}-{pod}", self.image.prefix)
    }

    fn run(&self, pod: &Pod, container: &Value, is_first: bool) {
        let mut command = self.image.sandbox.command("docker");
        let first = self.container(&pod.name);
        command.args(["run", "--detach", "--pull=never"]);
        if is_first {
            command.args([
                "--name",
                &first,
                "--hostname",
                &pod.name,
                "--network",
                &self.image.prefix,
            ]);
            command.args(self.names(pod).iter().map(|name| format!("--network-alias={name}")));
        } else {
            command
                .arg(format!("--name={first}-{}", text(&container["name"])))
                .arg(format!("--network=container:{first}"));
        }
        let user = &pod.spec["securityContext"];
        let limits = &container["securityContext"];
        command.arg(format!("--user={}:{}", user["runAsUser"], user["runAsGroup"]));
        command.arg(format!("--read-only={}", limits["readOnlyRootFilesystem"]));
        command.args(each(&limits["capabilities"]["drop"]).map(|name| format!("--cap-drop={}", text(name))));
        for mount in each(&container["volumeMounts"]) {
            let source = self.volume(pod, &mount["name"]) + "/" + mount["subPath"].as_str().unwrap_or_default();
            let target = text(&mount["mountPath"]);
            let read_only = mount["readOnly"] == true;
            command.arg(format!(
                "--mount=type=bind,source={source},target={target},readonly={read_only}"
            ));
        }
        let mut words: Vec<String> = each(&container["command"])
            .chain(each(&container["args"]))
            .map(|word| text(word).into())
            .collect();
        for variable in each(&container["env"]) {
            let is_pod_name = variable["valueFrom"]["fieldRef"]["fieldPath"] == "metadata.name";
            let name = text(&variable["name"]);
            let value = if is_pod_name {
                &pod.name
            } else {
                text(&variable["value"])
            };
            command.arg(format!("--env={name}={value}"));
            for word in &mut words {
                *word = word.replace(&format!("$({name})"), value);
            }
        }
        finish(
            command
                .args(["--entrypoint", &words[0], text(&container["image"])])
                .args(&words[1..]),
        );
    }

    /// Those that the Services which select the pod give it.
    fn names(&self, pod: &Pod) -> Vec<String> {
        let labels = &pod.workload["spec"]["template"]["metadata"]["labels"];
        let selects = |service: &&Value| {
            service["spec"]["selector"]
                .as_object()
                .unwrap()
                .iter()
                .all(|(key, value)| labels[key] == *value)
        };
        let name = |service: &Value| {
            let metadata = &service["metadata"];
            let domain = format!("{}.{}.svc", text(&metadata["name"]), text(&metadata["namespace"]));
            if pod.workload["spec"]["serviceName"] == metadata["name"] {
                format!("{}.{domain}", pod.name)
            } else {
                domain
            }
        };
        self.of_kind("Service").filter(selects).map(name).collect()
    }

    /// The folder of a volume, which belongs to root and the pod's `fsGroup`.
    fn volume(&self, pod: &Pod, name: &Value) -> String {
        let mut volumes = each(&pod.spec["volumes"]).chain(each(&pod.workload["spec"]["volumeClaimTemplates"]));
        let volume = volumes
            .find(|volume| volume["name"] == *name || volume["metadata"]["name"] == *name)
            .unwrap();
        let grant = |path: &std::path::Path, mode| {
            chown(
                path,
                None,
                pod.spec["securityContext"]["fsGroup"]
                    .as_u64()
                    .map(|group| group as u32),
            )
            .unwrap();
            fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
        };
        if let Some(secret) = volume["secret"]["secretName"].as_str() {
            let folder = format!("{}/secrets/{secret}", self.folder);
            for file in fs::read_dir(&folder).unwrap() {
                grant(
                    &file.unwrap().path(),
                    volume["secret"]["defaultMode"].as_u64().unwrap() as u32,
                );
            }
            return folder;
        }
        let folder = format!("{}/{}-{}", self.folder, pod.name, text(name));
        fs::create_dir_all(&folder).unwrap();
        grant(folder.as_ref(), 0o2775);
        folder
    }

    async fn passes(&self, pod: &Pod<'_>, probe: &Value) {
        let Some(get) = probe.get("httpGet") else { return };
        let format = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}";
        let address = self
            .image
            .sandbox
            .docker(&["inspect", "--format", format, &self.container(&pod.name)])
            .unwrap();
        assert!(!address.is_empty(), "{} has exited", pod.name);
        let url = format!(
            "{}://{address}:{}{}",
            text(&get["scheme"]),
            get["port"],
            text(&get["path"])
        );
        until(&format!("{} answers at {url}", pod.name), async || {
            let mut curl = self.image.sandbox.command("curl");
            curl.args(["--fail", "--insecure", "--max-time", "2", &url]);
            run(curl).await.is_ok()
        })
        .await;
    }
}

impl Pod<'_> {
    fn containers(&self) -> impl Iterator<Item = &Value> {
        each(&self.spec["initContainers"]).chain(each(&self.spec["containers"]))
    }
}

//! An image that needs no registry, and jobs that run it. They need Docker and Debian's `busybox-static`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use orch_api::{Job, Task};

use super::{Cluster, Sandbox};

/// The folder of the image's files. That it exists also says that there may be containers to remove.
const ROOT: &str = "image";

impl Sandbox {
    /// What `docker` prints, or its complaint.
    pub(crate) fn docker(&self, arguments: &[&str]) -> Result<String, String> {
        let output = self
            .command("docker")
            .args(arguments)
            .output()
            .map_err(|error| error.to_string())?;
        let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() {
            Ok(text(&output.stdout))
        } else {
            Err(text(&output.stderr))
        }
    }

    /// Ends the name of each image that goes with the sandbox.
    pub(crate) fn image_tag(&self) -> String {
        Path::new(&self.path("")).file_name().unwrap().display().to_string()
    }

    /// The name of an image with all of BusyBox in `/bin`. It is built at the first call.
    pub(crate) fn busybox(&self) -> String {
        let name = format!("busybox.invalid/busybox:{}", self.image_tag());
        let root = self.path(ROOT);
        if fs::create_dir(&root).is_ok() {
            let script = "mkdir bin && mkdir -m 1777 tmp && cp /bin/busybox bin/ && \
                for name in $(bin/busybox --list); do [ -e bin/$name ] || ln -s busybox bin/$name; done && \
                tar -c . | docker import --change 'CMD [\"sleep\", \"900\"]' - \"$0\"";
            let output = self
                .command("sh")
                .args(["-c", script, &name])
                .current_dir(root)
                .output()
                .unwrap();
            assert!(
                output.status.success(),
                "cannot build an image: {}",
                String::from_utf8_lossy(&output.stderr)
            );
        }
        name
    }

    /// Where to listen so that containers on Docker's bridge can connect.
    pub(crate) fn bridge_address(&self, usual_port: u16) -> std::net::SocketAddr {
        let subnet = self.docker(&[
            "network",
            "inspect",
            "bridge",
            "-f",
            "{{(index .IPAM.Config 0).Subnet}}",
        ]);
        let subnet: std::net::Ipv4Addr = subnet.unwrap().split('/').next().unwrap().parse().unwrap();
        (
            std::net::Ipv4Addr::from_bits(subnet.to_bits() + 1),
            super::Site::Loopback.listen_address(usual_port).port(),
        )
            .into()
    }

    /// The ids of the containers of the agents in here, whether they run or not.
    pub(crate) fn containers(&self) -> BTreeSet<String> {
        let format = r#"{{.ID}} {{.Label "orch.dev/data-dir"}}"#;
        let list = self
            .docker(&["ps", "--all", "--no-trunc", "--format", format])
            .unwrap_or_default();
        let pairs = list.lines().filter_map(|line| line.split_once(' '));
        pairs
            .filter(|(_, folder)| folder.starts_with(&self.path("")))
            .map(|(id, _)| id.into())
            .collect()
    }

    pub(super) fn remove_containers(&self) {
        if !Path::new(&self.path(ROOT)).exists() {
            return;
        }
        let containers = self.containers();
        let removal = ["rm", "--force", "--volumes"]
            .into_iter()
            .chain(containers.iter().map(String::as_str));
        let _ = self.docker(&removal.collect::<Vec<_>>());
        // By id, since a private image also has the agent's tags.
        let images = self
            .docker(&["images", "--format", "{{.ID}} {{.Tag}}"])
            .unwrap_or_default();
        for (id, _) in images
            .lines()
            .filter_map(|line| line.split_once(' '))
            .filter(|(_, tag)| *tag == self.image_tag())
        {
            let _ = self.docker(&["rmi", "--force", id]);
        }
    }
}

impl Cluster {
    /// A service with one container, which runs a shell script and ends at SIGTERM.
    pub(crate) fn container_job(&self, name: &str, count: u32, script: &str) -> Job {
        let mut job = self.job(name, count, "");
        // The first process of a container ignores the signals that it does not catch.
        let command = vec![
            "/bin/sh".into(),
            "-c".into(),
            format!("trap 'exit 143' TERM; ({script}) & wait $!"),
        ];
        let task = Task {
            name: "main".into(),
            image: self.sandbox.busybox(),
            command,
            ..Task::default()
        };
        job.spec.groups[0].tasks = vec![task];
        job
    }
}

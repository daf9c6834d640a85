//! A real image registry on loopback. It needs Debian's `docker-registry`.

use std::fs;

use serde_json::json;

use super::{Process, Sandbox, Site};

pub(crate) struct Registry {
    pub(crate) process: Process,
    pub(crate) address: String,
}

impl Registry {
    /// A private one takes the user `shop` with the password `sesame`, and `odd` with `Tr0ub4dor~~~3`.
    pub(crate) async fn start(sandbox: &Sandbox, name: &str, is_private: bool) -> Self {
        let address = Site::Loopback.listen_address(5000).to_string();
        let file = sandbox.path(&format!("{name}.yaml"));
        let mut settings = json!({
            "version": 0.1,
            "storage": {"filesystem": {"rootdirectory": sandbox.path(name)}},
            "http": {"addr": address},
        });
        if is_private {
            let line = "shop:$2y$04$wThQLXKM7LHGvjQJeXlFOuiK/FYZ7eN4hpp6a3Js5O4g7d7p.ap1i
odd:$2y$04$wThQLXKM7LHGvjQJeXlFOuTPpbstW/Rby2hoq7VbxnSurNbY.as7O";
            fs::write(sandbox.path("passwords"), line).unwrap();
            settings["auth"] = json!({"htpasswd": {"realm": "test", "path": sandbox.path("passwords")}});
        }
        fs::write(&file, orch_yaml::to_yaml(&settings)).unwrap();
        let mut command = sandbox.command("docker-registry");
        command.args(["serve", &file]);
        let process = Process::spawn(sandbox, Site::Loopback, name, command);
        process.prints("listening on").await;
        sandbox
            .docker(&["login", "--username", "shop", "--password", "sesame", &address])
            .unwrap();
        Self { process, address }
    }

    /// Returns the name of a new image of BusyBox, which only the registry has.
    pub(crate) fn push(&self, sandbox: &Sandbox, repository: &str) -> String {
        let image = format!("{}/{repository}:{}", self.address, sandbox.image_tag());
        let container = sandbox.docker(&["create", &sandbox.busybox()]).unwrap();
        let committed = sandbox.docker(&["commit", "--message", repository, &container, &image]);
        sandbox.docker(&["rm", &container]).and(committed).unwrap();
        sandbox.docker(&["push", &image]).unwrap();
        sandbox.docker(&["rmi", &image]).unwrap();
        image
    }
}

//! The image, and the removal of all that a test made from it.

use super::*;

/// Holds etcd too, as no image of that can be pulled.
pub(super) struct Image<'a> {
    pub(super) sandbox: &'a Sandbox,
    pub(super) name: String,
    /// Starts the name of each container, network and volume that goes with the image.
    pub(super) prefix: String,
}

impl<'a> Image<'a> {
    pub(super) const REPOSITORY: &'static str = "orch.invalid/orch";

    pub(super) fn build(sandbox: &'a Sandbox) -> Self {
        let tag = sandbox.image_tag();
        let image = Self {
            sandbox,
            name: format!("{}:{tag}", Self::REPOSITORY),
            prefix: tag.to_lowercase(),
        };
        finish(script(sandbox, "build-image").args(["--tag", &image.name, "--add", "etcd"]));
        image
    }

    fn named(&self, listing: &[&str]) -> Vec<String> {
        let names = self.sandbox.docker(listing).unwrap_or_default();
        names
            .lines()
            .filter(|name| name.starts_with(&self.prefix))
            .map(String::from)
            .collect()
    }

    fn containers(&self) -> Vec<String> {
        self.named(&["ps", "--all", "--format", "{{.Names}}"])
    }

    /// Removes the containers, networks and volumes.
    pub(super) fn clear(&self) {
        let remove =
            |verb: &[&str], names: Vec<String>| drop(self.sandbox.command("docker").args(verb).args(names).output());
        remove(&["rm", "--force", "--volumes"], self.containers());
        for kind in ["network", "volume"] {
            remove(&[kind, "rm"], self.named(&[kind, "ls", "--format", "{{.Name}}"]));
        }
    }
}

impl Drop for Image<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for container in self.containers() {
                if let Ok(logs) = self
                    .sandbox
                    .command("docker")
                    .args(["logs", "--tail=20", &container])
                    .output()
                {
                    eprintln!("--- the end of {container}\n{}", String::from_utf8_lossy(&logs.stderr));
                }
            }
        }
        self.clear();
        drop(self.sandbox.docker(&["rmi", "--force", &self.name]));
    }
}

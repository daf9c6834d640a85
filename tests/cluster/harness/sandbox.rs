//! The folder of one test. Whatever the test started in it ends with it.

use std::collections::BTreeSet;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::{ORCH, ORCHCTL, Signal, leftovers, process_table};

pub(crate) struct Sandbox {
    folder: TempDir,
    /// The programs that a cluster in here is started from.
    pub(crate) orch: String,
    pub(crate) orchctl: String,
}

impl Sandbox {
    /// Set to the folder for all that the test starts.
    pub(super) const MARKER: &str = "TEST_SANDBOX";
    /// The service network changes routes and rules, so only an agent on a host of the test's own may have it.
    pub(crate) const OFF_THE_NETWORK: [&str; 2] = ["ORCH_AGENT_NO_SERVICE_NETWORK", "ORCH_DEV_NO_SERVICE_NETWORK"];
    const LOG_LINES_SHOWN: usize = 60;

    /// Tasks leave their traces in it, and under a root agent they do not see the machine's `/tmp`.
    pub(crate) fn new() -> Self {
        Self::within(if rustix::process::geteuid().is_root() {
            "/srv".into()
        } else {
            std::env::temp_dir()
        })
    }

    pub(crate) fn within(parent: PathBuf) -> Self {
        let keep = std::env::var_os("KEEP_TEST_FOLDERS").is_some();
        let folder = tempfile::Builder::new()
            .prefix("orch-test-")
            .disable_cleanup(keep)
            .tempdir_in(parent)
            .unwrap();
        // Under a root agent tasks have users of their own.
        std::fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
        Self {
            folder,
            orch: ORCH.into(),
            orchctl: ORCHCTL.into(),
        }
    }

    /// With the programs of the last release, which take minutes to build if `tests/run` has not done so.
    pub(crate) fn of_last_release() -> Self {
        let mut build = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/build-release"));
        let built = build.stderr(Stdio::inherit()).output().unwrap();
        assert!(built.status.success(), "cannot build the last release");
        let folder = String::from_utf8(built.stdout).unwrap();
        let mut sandbox = Self::new();
        [sandbox.orch, sandbox.orchctl] = ["orch", "orchctl"].map(|name| format!("{}/bin/{name}", folder.trim_end()));
        sandbox
    }

    pub(crate) fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    /// A command that sees none of the user's settings, kubeconfigs or proxies.
    pub(crate) fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default());
        command
            .env(Self::MARKER, self.path(""))
            .envs(Self::OFF_THE_NETWORK.map(|name| (name, "true")));
        command
            .env("HOME", self.path("home"))
            .env("XDG_CONFIG_HOME", self.path("config"))
            .stdin(Stdio::null());
        command
    }

    /// Writes a shell script, and returns its path.
    pub(crate) fn script(&self, name: &str, body: &str) -> String {
        // By another process: a descriptor of ours could leak into a fork, and keep the file from being run.
        let line = r#"printf '#!/bin/sh\n%s\n' "$1" > "$0" && chmod 755 "$0""#;
        assert!(
            self.command("sh")
                .args(["-c", line, &self.path(name), body])
                .status()
                .unwrap()
                .success()
        );
        self.path(name)
    }

    /// Has orch start in a mount namespace of its own from now on, after a shell has run `setup` there. It needs root.
    pub(crate) fn wrap_orch(&mut self, name: &str, setup: &str) {
        let inner = self.script(
            &format!("{name}-within"),
            &format!("set -e\n{setup}\nexec '{ORCH}' \"$@\""),
        );
        self.orch = self.script(name, &format!("exec unshare --mount '{inner}' \"$@\""));
    }

    /// Every process that the test caused. Supervisors leave the process tree by design, but inherit the marker.
    pub(crate) fn processes(&self) -> BTreeSet<u32> {
        process_table::with_descendants(process_table::with_variable(Self::MARKER, &self.path("")))
    }

    fn show_logs(&self) {
        let entries = std::fs::read_dir(self.folder.path()).into_iter().flatten().flatten();
        let paths: BTreeSet<PathBuf> = entries.map(|entry| entry.path()).collect();
        for path in paths
            .iter()
            .filter(|path| path.extension().is_some_and(|extension| extension == "log"))
        {
            let log = std::fs::read_to_string(path).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            let tail = &lines[lines.len().saturating_sub(Self::LOG_LINES_SHOWN)..];
            eprintln!("--- the end of {}\n{}", path.display(), tail.join("\n"));
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let cgroups = leftovers::cgroups_of(&self.processes());
        // The second round catches what was forked during the first.
        for _ in 0..2 {
            self.processes()
                .into_iter()
                .for_each(|pid| process_table::send_signal(pid, Signal::KILL));
        }
        leftovers::remove(self, &cgroups);
        if std::thread::panicking() {
            self.show_logs();
        }
    }
}

//! The units under a real systemd and cgroup v2, in a Debian guest. It is emulated, as KVM is often broken in CI's machines.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use super::*;

/// For any one command, or a boot, under emulation.
const GUEST_PATIENCE: Duration = seconds(600);
const TASKS: &str = "/sys/fs/cgroup/system.slice/orch-tasks.service/orch-tasks";

struct Guest {
    shell: BufReader<UnixStream>,
    _qemu: Process,
    _sandbox: Sandbox,
}

impl Guest {
    /// It has this build in `/mnt/new` and the last release in `/mnt/old`, each with its units, and no network.
    async fn boot() -> Self {
        let sandbox = Sandbox::of_last_release();
        let built = std::process::Command::new(format!("{ROOT}/tests/build-guest"))
            .output()
            .unwrap();
        assert!(
            built.status.success(),
            "cannot build the guest: {}",
            String::from_utf8_lossy(&built.stderr)
        );
        let guest = String::from_utf8(built.stdout).unwrap().trim().to_owned();
        let old = sandbox.orch.trim_end_matches("/bin/orch");
        let packing = format!(
            "mkdir -p files/old files/new && cp {old}/bin/* {old}/deploy/systemd/orch* files/old && \
            cp {ORCH} {ORCHCTL} {ROOT}/deploy/systemd/orch* files/new && mke2fs -q -t ext4 -d files files.ext4 2G"
        );
        assert!(
            sandbox
                .command("sh")
                .args(["-c", &packing])
                .current_dir(sandbox.path(""))
                .status()
                .unwrap()
                .success()
        );
        let line = format!(
            "-accel tcg -smp 2 -m 2G -nodefaults -display none -kernel {guest}/kernel -initrd {guest}/initrd
            -drive file={guest}/disk,format=raw,if=virtio,snapshot=on -drive file=files.ext4,format=raw,if=virtio
            -serial file:console.log -serial unix:shell,server=on"
        );
        let mut command = sandbox.command("qemu-system-x86_64");
        command
            .args(line.split_whitespace())
            .args(["-append", "root=/dev/vda rw console=ttyS0"])
            .current_dir(sandbox.path(""));
        let qemu = Process::spawn(&sandbox, Site::Loopback, "qemu", command);
        let shell = eventually("QEMU listens", async || {
            UnixStream::connect(sandbox.path("shell")).await.ok()
        })
        .await;
        let mut guest = Self {
            shell: BufReader::new(shell),
            _qemu: qemu,
            _sandbox: sandbox,
        };
        guest.await_boot().await;
        guest
    }

    async fn await_boot(&mut self) {
        self.read_until("BOOTED").await;
        self.shell
            .write_all(b"PS1= PS2=; export ORCH_KUBECONFIG=/var/lib/orch/admin.kubeconfig; mount /dev/vdb /mnt\n")
            .await
            .unwrap();
        // Past the first prompt.
        self.run("true").await;
    }

    /// What comes before the line that begins with `marker`, and the rest of that line.
    async fn read_until(&mut self, marker: &str) -> (String, String) {
        let mut text = String::new();
        loop {
            let mut line = String::new();
            let read = tokio::time::timeout(GUEST_PATIENCE, self.shell.read_line(&mut line)).await;
            assert!(
                matches!(read, Ok(Ok(1..))),
                "the guest never said {marker}, after:\n{text}"
            );
            match line.strip_prefix(marker) {
                Some(rest) => return (text.trim().into(), rest.trim().into()),
                None => text += &line,
            }
        }
    }

    /// What the script prints. It must succeed.
    async fn run(&mut self, script: &str) -> String {
        let line = format!(
            "(set -e; {script}\n) </dev/null; code=$?; [ $code = 0 ] || journalctl -b -n 60 -u 'orch*'; echo; echo ENDED $code\n"
        );
        println!("{} {script:.150}", orch_api::Time::now());
        self.shell.write_all(line.as_bytes()).await.unwrap();
        let (text, code) = self.read_until("ENDED").await;
        assert_eq!(code, "0", "{script}\n{text}");
        text
    }

    async fn until(&mut self, condition: &str) {
        self.run(&format!("for try in $(seq 240); do if ({condition}) >/dev/null 2>&1; then exit; fi; sleep 0.5; done; orchctl get allocations -o wide; false")).await;
    }

    async fn install(&mut self, build: &str) {
        self.run(&format!(
            "cd /mnt/{build}; install orch orchctl /usr/local/bin; install -m 644 *.service /etc/systemd/system
            systemd-sysusers $PWD/orch.sysusers; systemctl daemon-reload"
        ))
        .await;
    }

    async fn apply(&mut self, name: &str, r#type: &str, group: Value) {
        let job = json!({"apiVersion": "orch.dev/v1", "kind": "Job", "metadata": {"name": name}, "spec": {"type": r#type, "groups": [group]}});
        self.run(&format!("orchctl apply -f - <<'END'\n{job}\nEND")).await;
    }

    /// The pids of the tasks of `web` and `boxed`, once all three run.
    async fn tasks(&mut self) -> String {
        self.until("[ $(pgrep -fc '^sleep 900[123]') = 3 ]").await;
        self.run("pgrep -f '^sleep 900[123]'").await
    }

    /// Does something to the agent, and sees that the tasks do not notice.
    async fn keeps_its_tasks_through(&mut self, script: &str) {
        let before = self.tasks().await;
        let agent = self.run("systemctl show -P MainPID orch-agent").await;
        self.run(script).await;
        self.until(&format!(
            "systemctl is-active orch-agent && [ $(systemctl show -P MainPID orch-agent) != {agent} ]"
        ))
        .await;
        self.until("orchctl exec web --task app -- true").await;
        assert_eq!(self.tasks().await, before, "{script}");
    }

    /// Returns what the tasks noted from the order until they ran again.
    async fn reboot(&mut self) -> Vec<String> {
        self.tasks().await;
        self.run(": > /srv/steps; : > /srv/boxed").await;
        self.shell.write_all(b"exec systemctl reboot\n").await.unwrap();
        self.await_boot().await;
        self.tasks().await;
        self.run("cat /srv/steps /srv/boxed")
            .await
            .lines()
            .map(String::from)
            .collect()
    }

    async fn holds_limits(&mut self, suffix: &str) {
        self.until("orchctl get nodes guest -o yaml | grep 'isolation: cgroup2'")
            .await;
        let limits = self.run(&format!("cd {TASKS}/*.app.*; cat memory.max pids.max cpu.weight; cat /proc/$(head -1 cgroup.procs)/oom_score_adj")).await;
        assert_eq!(limits, "67108864\n4096\n50\n0");
        let task = json!({"name": "main", "command": ["tail", "/dev/zero"], "resources": {"memory": "32Mi"}});
        let group = json!({"name": "main", "restart": {"attempts": 0}, "reschedule": {"attempts": 0}, "tasks": [task]});
        self.apply(&format!("greedy-{suffix}"), "batch", group).await;
        self.until(&format!("orchctl why greedy-{suffix} | grep 'ran out of memory'"))
            .await;
    }

    async fn start_work(&mut self) {
        let script = |name: &str, number: u8, signal: &str, file: &str| {
            let note = |what| format!("echo {name}-{what} >> {file}");
            json!([
                "/bin/sh",
                "-c",
                format!(
                    "trap 'sleep 2; {}; exit' {signal}; {}; sleep 900{number} & wait",
                    note("ended"),
                    note("began")
                )
            ])
        };
        let noting = |words: &str| json!(["/bin/sh", "-c", format!("echo {words} >> /srv/steps")]);
        let tasks = json!([
            {"name": "prepare", "lifecycle": "prestart", "command": noting("prepared")},
            {"name": "proxy", "lifecycle": "sidecar", "command": script("proxy", 1, "TERM", "/srv/steps")},
            {"name": "app", "command": script("app", 2, "USR1", "/srv/steps"), "resources": {"cpu": "500m", "memory": "64Mi"},
                "stop": {"command": noting("told"), "signal": "SIGUSR1", "timeout": "60s"}},
        ]);
        self.apply("web", "service", json!({"name": "main", "tasks": tasks}))
            .await;
        let task = json!({"name": "main", "image": "busybox.invalid/busybox:1", "command": script("boxed", 3, "USR2", "/srv/boxed"),
            "docker": {"pull": "never"}, "mounts": [{"volume": "notes", "path": "/srv"}], "stop": {"signal": "SIGUSR2", "timeout": "60s"}});
        let group = json!({"name": "main", "volumes": [{"name": "notes", "hostPath": "/srv"}], "tasks": [task]});
        self.apply("boxed", "service", group).await;
    }

    async fn stops_by_policy_and_comes_back(&mut self) {
        let mut steps = self.reboot().await;
        // The prestart task and the sidecar start side by side, and the latter may be slow to say so.
        let last = steps.len().saturating_sub(2).max(3);
        steps[3..last].sort();
        assert_eq!(
            steps,
            [
                "told",
                "app-ended",
                "proxy-ended",
                "app-began",
                "prepared",
                "proxy-began",
                "boxed-ended",
                "boxed-began"
            ]
        );
    }
}

mod full {
    use super::*;

    #[tokio::test]
    #[ignore = "needs root, mmdebstrap, qemu-system-x86_64 and the last release"]
    async fn under_systemd_limits_hold_and_tasks_outlive_the_agent_and_stop_with_the_machine() {
        let mut guest = Guest::boot().await;
        guest.install("old").await;
        guest.run(
            "mkdir -p /etc/orch /tmp/image/bin; touch /srv/steps /srv/boxed; chmod 666 /srv/*
            cd /tmp/image; cp /bin/busybox bin; ln -s busybox bin/sh; ln -s busybox bin/sleep; tar -c . | docker import - busybox.invalid/busybox:1
            echo 'data-dir: /var/lib/orch' > /etc/orch/server.yaml
            printf '%s\\n' 'server: 127.0.0.1' 'token-file: /etc/orch/join-token' 'data-dir: /var/lib/orch-agent' 'allow-host-path: /srv' > /etc/orch/agent.yaml
            systemctl enable --now orch-server",
        )
        .await;
        guest
            .until("install -m 644 /var/lib/orch/join-token /etc/orch && orchctl get nodes")
            .await;
        guest.run("systemctl enable --now orch-agent").await;
        guest.start_work().await;

        guest.tasks().await;
        guest.install("new").await;
        guest
            .keeps_its_tasks_through("systemctl restart orch-server; systemctl restart orch-agent")
            .await;
        guest.stops_by_policy_and_comes_back().await;
        guest.holds_limits("root").await;
        guest.keeps_its_tasks_through("systemctl restart orch-agent").await;
        guest
            .keeps_its_tasks_through("kill -9 $(systemctl show -P MainPID orch-agent)")
            .await;
        guest
            .keeps_its_tasks_through(
                "install /mnt/new/orch /usr/local/bin; systemctl daemon-reexec; systemctl restart orch-agent",
            )
            .await;
        guest.stops_by_policy_and_comes_back().await;

        // The same node under a user of its own.
        guest.run(
            "systemctl stop orch-tasks; if pgrep -f '^sleep 900[12]' || systemctl is-active orch-agent; then exit 1; fi
            useradd --system --groups docker node; chown -R node: /var/lib/orch-agent
            for unit in agent tasks; do mkdir /etc/systemd/system/orch-$unit.service.d
            printf '[Service]\\nUser=node\\n' > /etc/systemd/system/orch-$unit.service.d/user.conf; done
            systemctl daemon-reload; systemctl start orch-agent",
        )
        .await;
        guest.tasks().await;
        guest.holds_limits("user").await;
        guest.keeps_its_tasks_through("systemctl restart orch-agent").await;
        guest.stops_by_policy_and_comes_back().await;
    }
}

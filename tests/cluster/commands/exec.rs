//! Commands inside tasks.

use std::fs::File;

use orch_api::Task;

use super::terminal::Terminal;
use super::*;

/// One client, through one server, into one allocation.
struct Door<'a> {
    cluster: &'a Cluster,
    server: &'a Server,
    program: &'a str,
    allocation: &'a str,
}

/// Starts a task with a sidecar, and returns their allocation's name.
async fn launch(cluster: &Cluster) -> String {
    let mut job = cluster.sleeper("host", 1);
    let tasks = &mut job.spec.groups[0].tasks;
    tasks[0].env.insert("WHO".into(), "main".into());
    let mut sidecar = Task {
        name: "helper".into(),
        lifecycle: Some(orch_api::Lifecycle::Sidecar),
        ..tasks[0].clone()
    };
    sidecar.env.insert("WHO".into(), "helper".into());
    tasks.push(sidecar);
    cluster.admin.create(&job).await.unwrap();
    cluster.job_turns("host", orch_api::ConditionType::Ready).await;
    cluster.allocations("host").await[0].metadata.name.to_string()
}

impl Door<'_> {
    fn command(&self, flags: &[&str], script: &str) -> Command {
        let mut command = client_of(self.cluster, self.server, self.program);
        command.args(["exec", self.allocation]).args(flags);
        if !flags.contains(&"-c") {
            command.args(["-c", "main"]);
        }
        command.args(["--", "/bin/sh", "-c", script, "sh", "", "a b&c"]);
        command
    }

    async fn check_everything(&self) {
        self.streams_and_exit_codes().await;
        self.large_input_comes_back_whole().await;
        self.a_terminal_is_raw_and_can_be_resized().await;
        // The command neither reads nor is read, so every buffer on the way is full.
        self.the_command_ends_with_its_client("exec sleep 900").await;
        self.the_command_ends_with_its_client("exec yes").await;
    }

    async fn streams_and_exit_codes(&self) {
        let script = r#"echo "$WHO [$1] [$2]"; echo oops >&2; exit 7"#;
        let ended = outcome(self.command(&[], script), b"").await;
        assert_eq!((ended.code, &*ended.out), (7, "main [] [a b&c]\n"), "{}", ended.errors);
        assert!(ended.errors.starts_with("oops\n"), "{}", ended.errors);
        assert_eq!(
            run(self.command(&["-c", "helper"], "echo $WHO; cat")).await.unwrap(),
            "helper\n"
        );
        assert_has(
            &run(self.command(&["-c", "absent"], "true")).await.unwrap_err(),
            &["absent"],
        );

        let mut missing = client_of(self.cluster, self.server, self.program);
        missing.args(["exec", self.allocation, "--", "/no/such/program"]);
        assert_has(&run(missing).await.unwrap_err(), &["/no/such/program"]);
    }

    async fn large_input_comes_back_whole(&self) {
        let mut input = vec![0; 6 << 20];
        fastrand::Rng::with_seed(1).fill(&mut input);
        let ended = outcome(self.command(&["-i"], "cat; echo end"), &input).await;
        assert_eq!(ended.code, 0, "{}", ended.errors);
        assert!(
            ended.bytes == [&input[..], b"end\n"].concat(),
            "{} bytes came back",
            ended.bytes.len()
        );
        let early = outcome(self.command(&["-i"], "head -c 1 >/dev/null; exit 3"), &input).await;
        assert_eq!(early.code, 3, "{}", early.errors);
    }

    async fn a_terminal_is_raw_and_can_be_resized(&self) {
        let script = "trap 'exit 9' INT; while :; do stty size; sleep 0.1; done";
        let mut terminal = Terminal::run(self.command(&["-it"], script), 100, 30);
        terminal.shows("30 100\r\n").await;
        assert!(terminal.is_raw());
        terminal.resize(81, 25);
        terminal.shows("25 81\r\n").await;
        terminal.press("\u{3}");
        assert_eq!(terminal.exit_code().await, Some(9));
        assert!(!terminal.is_raw());
    }

    async fn the_command_ends_with_its_client(&self, script: &str) {
        use tokio::io::AsyncBufReadExt;
        let mut command = tokio::process::Command::from(self.command(&["-i"], &format!("echo $$; {script}")));
        command
            .stdin(File::open("/dev/zero").unwrap())
            .stdout(Stdio::piped())
            .kill_on_drop(true);
        let mut client = command.spawn().unwrap();
        let mut lines = tokio::io::BufReader::new(client.stdout.take().unwrap()).lines();
        let pid: u32 = tokio::time::timeout(PATIENCE, lines.next_line())
            .await
            .unwrap()
            .unwrap()
            .unwrap()
            .parse()
            .unwrap();
        // Backpressure: both the client's reading and the command's writing come to a stop.
        let traffic = || {
            [client.id().unwrap(), pid].map(|pid| {
                let counts = std::fs::read_to_string(format!("/proc/{pid}/io")).unwrap();
                counts
                    .lines()
                    .take(2)
                    .map(|line| line.split_once(' ').unwrap().1.parse::<u64>().unwrap())
                    .sum::<u64>()
                    >> 16
            })
        };
        let mut readings = Vec::new();
        until("the streams are held up", async || {
            readings.push(traffic());
            readings
                .iter()
                .rev()
                .take_while(|reading| Some(*reading) == readings.last())
                .count()
                > 6
        })
        .await;
        assert!(
            traffic().iter().all(|amount| amount << 16 < 128 << 20),
            "{:?}",
            traffic()
        );
        assert!(is_alive(pid));
        client.kill().await.unwrap();
        until("the command has ended", async || !is_alive(pid)).await;
    }
}

async fn revoking_ends_a_session(cluster: &Cluster, server: &Server, program: &str, allocation: &str) {
    let user = format!("user-{}", orch_api::Uid::random().short());
    let mut issuing = client_of(cluster, server, ORCHCTL);
    issuing.args(["token", "create", &user, "--role", "developer"]);
    let kubeconfig = cluster.sandbox.path(&user);
    std::fs::write(&kubeconfig, run(issuing).await.unwrap()).unwrap();

    let mut command = cluster.sandbox.command(program);
    command.args(["--kubeconfig", &kubeconfig, "exec", allocation, "-c", "main", "--"]);
    command.args(["/bin/sh", "-c", "echo $$ begun; exec sleep 900"]);
    let mut session = Process::spawn(&cluster.sandbox, Site::Loopback, &user, command);
    session.prints(" begun").await;
    let pid = session.output().split(' ').next().unwrap().parse().unwrap();
    say(cluster, &format!("token revoke {user}")).await;
    assert!(!session.exit().await.success());
    until("the command has ended", async || !is_alive(pid)).await;
}

#[tokio::test]
async fn orchctl_runs_commands_in_a_task() {
    let mut cluster = Cluster::with_agents(1).await;
    let allocation = &launch(&cluster).await;
    Door {
        cluster: &cluster,
        server: &cluster.servers[0],
        program: ORCHCTL,
        allocation,
    }
    .check_everything()
    .await;
    assert_eq!(say(&cluster, "exec host -- printenv WHO").await, "main\n");

    revoking_ends_a_session(&cluster, &cluster.servers[0], ORCHCTL, allocation).await;

    let command = cluster.orchctl_command(&["exec", "host", "--", "/bin/sh", "-c", "echo begun; exec sleep 900"]);
    let mut session = Process::spawn(&cluster.sandbox, Site::Loopback, "session", command);
    session.prints("begun").await;
    cluster.agents[0].kill();
    assert!(
        !session.exit().await.success(),
        "a session that was cut off must not look like a success"
    );
}

#[tokio::test]
#[ignore = "needs etcd and kubectl"]
async fn kubectl_and_orchctl_reach_a_task_through_any_server() {
    let mut cluster = Cluster::start(Plan::on_etcd(&["server"], 2)).await;
    cluster.add_agent().await;
    let allocation = &launch(&cluster).await;
    let sent = cluster.sandbox.path("sent");
    let received = cluster.sandbox.path("received");
    // Whichever server the agent chose, one of these has to pass the calls on.
    for (server, seed) in cluster.servers.iter().zip(1..) {
        let client = async |program: &str, line: &str| {
            let mut command = client_of(&cluster, server, program);
            command.args(words(line));
            run(command).await.unwrap()
        };
        for program in [ORCHCTL, "kubectl"] {
            Door {
                cluster: &cluster,
                server,
                program,
                allocation,
            }
            .check_everything()
            .await;
            revoking_ends_a_session(&cluster, server, program, allocation).await;
        }
        let mut contents = vec![0; 3 << 20];
        fastrand::Rng::with_seed(seed).fill(&mut contents);
        std::fs::write(&sent, &contents).unwrap();
        client("kubectl", &format!("cp {sent} {allocation}:copy -c main")).await;
        client("kubectl", &format!("cp {allocation}:copy {received} -c main")).await;
        assert!(std::fs::read(&received).unwrap() == contents);

        assert_eq!(
            client("kubectl", &format!("logs {allocation} -c helper")).await,
            "started\n"
        );
        assert_has(&client(ORCHCTL, "top allocations --tasks").await, &["helper", "main"]);
        client(ORCHCTL, &format!("signal {allocation} WINCH --task helper")).await;
    }
}

//! A task, whatever its driver.

use std::collections::BTreeMap;

use super::context::{Group, Program};
use super::scope::{FOLDERS, Scope};
use super::settings::{signal, span};
use super::{artifacts, docker, names, templates};
use crate::block::{Block, Node};
use crate::fields::{Yaml, map};

/// Nomad counts a core of 2 GHz as 2000. Most are faster, so a job gets no less than it had.
const MEGAHERTZ_PER_CORE: i64 = 2000;

pub(super) fn translate(name: &str, block: &mut Block, group: &mut Group) -> Yaml {
    let report = block.report;
    let mut scope = group.scope.clone();
    let mut env = group.variables.clone();
    scope.learn(&["NOMAD_TASK_NAME", "TASK"], &block.node.label);
    scope.learn(
        &["BASE"],
        &format!("{}-{}", group.scope.known["BASE"], block.node.label),
    );
    if name != block.node.label {
        env.insert("NOMAD_TASK_NAME".into(), block.node.label.clone());
    }
    env.extend(scope.learn_meta(block.pairs("meta")));
    let own: BTreeMap<_, _> = block
        .pairs("env")
        .into_iter()
        .map(|entry| (entry.name, scope.fill(&entry.value, entry.line)))
        .collect();
    scope.known.extend(own.clone());
    scope.overridden = templates::overridden(block, &own);
    if block.has("csi_plugin") && !own.contains_key("CSI_ENDPOINT") {
        scope.learn(&["CSI_ENDPOINT"], "${CSI_ENDPOINT}");
    }
    env.extend(own);

    let line = block.line_of("driver");
    let driver = block.text("driver").unwrap_or_default();
    let mut config = block.block("config");
    scope.is_config = true;
    let mut program = if matches!(driver.as_str(), "docker" | "podman" | "containerd-driver") {
        if driver != "docker" {
            report.differs(
                line,
                format!("the driver {driver} becomes Docker, which the node must have"),
            );
        }
        docker::translate(&mut config, name, &scope, group)
    } else {
        group.network.processes += 1;
        process(&mut config, &driver, line, &scope)
    };
    let working_dir = config.text("work_dir").map(|folder| scope.fill(&folder, line));
    scope.is_config = false;
    let is_process = program.image.is_none();
    program.mounts.extend(
        block
            .blocks("volume_mount")
            .into_iter()
            .map(|mount| group.volumes.mount(mount, &scope)),
    );
    let user = block.text("user").map(|user| scope.fill(&user, line));
    if is_process && user.is_some() {
        report.needs(
            line,
            "an agent with --allow-privileged, to run a process as a chosen user",
        );
    }
    let (artifacts, files): (Vec<_>, Vec<_>) = block
        .blocks("artifact")
        .into_iter()
        .map(|it| artifacts::translate(it, &scope, is_process))
        .unzip();
    if let Some(first) = program
        .command
        .first_mut()
        .filter(|it| is_process && driver != "java" && !it.contains('/'))
    {
        find_program(first, files, block, line, &scope);
    }
    let templates::Translated {
        templates,
        reads_secrets,
    } = templates::translate(block, &scope, &mut env, program.command.first());
    match block.discard("vault") {
        Some(line) if reads_secrets => report.note(
            line,
            "vault is left out: templates read Secrets, and there is no VAULT_TOKEN",
        ),
        Some(line) => report.differs(
            line,
            "vault is left out: the task gets no VAULT_TOKEN; if it needs one, use a Secret",
        ),
        None => {}
    }
    group.services.read(block, Some(name), &scope, &mut group.network);
    let mut logs = block.block("logs");
    // Nomad interrupts a process, and terminates a container.
    let signal = signal(block, "kill_signal").or(is_process.then(|| "SIGINT".into()));
    map! {
        "name": name,
        "lifecycle": lifecycle(block.block("lifecycle")),
        "image": program.image,
        "command": program.command,
        "args": program.args,
        "user": user,
        "workingDir": working_dir,
        "env": Yaml::of(env),
        "resources": resources(block.block("resources"), &mut config),
        "docker": program.docker,
        "csiPlugin": plugin(block.block("csi_plugin"), is_process),
        "mounts": program.mounts,
        "artifacts": artifacts,
        "templates": templates,
        "logs": map! {
            "maxFiles": logs.number("max_files").filter(|most| *most != 5),
            "maxFileSize": logs.number("max_file_size").filter(|size| *size != 10).map(mebibytes),
        },
        "stop": map! {
            "delay": span(block, "shutdown_delay", 0).max(group.shutdown_delay),
            "signal": signal.filter(|signal| signal != "SIGTERM"),
            "timeout": span(block, "kill_timeout", 10),
        },
    }
}

fn process(config: &mut Block, driver: &str, line: usize, scope: &Scope) -> Program {
    let report = config.report;
    let args_line = config.line_of("args");
    let start = match driver {
        "raw_exec" => config.texts("command"),
        "exec" | "exec2" => {
            report.differs(
                line,
                "the task has no chroot, and sees the node's files; to hide them, use an image",
            );
            config.texts("command")
        }
        "java" => {
            report.differs(line, "the task runs the node's java, without a chroot");
            let mut words = [vec!["java".into()], config.texts("jvm_options")].concat();
            for (flag, name) in [("-cp", "class_path"), ("-jar", "jar_path")] {
                words.extend(config.text(name).into_iter().flat_map(|value| [flag.into(), value]));
            }
            [words, config.texts("class")].concat()
        }
        _ => {
            report.differs(
                line,
                format!("orch has no driver {driver:?}; replace /bin/false with a command or an image"),
            );
            config.abandon();
            vec!["/bin/false".into()]
        }
    };
    let mut command = scope.fill_command([start, config.texts("args")].concat(), args_line);
    // In a chroot, the task's folders lay under `/`.
    for (word, (variable, folder)) in (0..command.len()).flat_map(|word| FOLDERS.map(|folder| (word, folder))) {
        if driver != "raw_exec"
            && let Some(rest) = command[word].strip_prefix(&format!("/{folder}/"))
        {
            command[word] = format!("{variable}/{rest}");
        }
    }
    Program {
        command,
        ..Program::default()
    }
}

/// Nomad looks for a bare command in `local/` first. `files` are the artifacts', where they are known.
fn find_program(program: &mut String, mut files: Vec<Option<String>>, task: &Block, line: usize, scope: &Scope) {
    let templates = task.node.peek_all("template");
    files.extend(templates.map(|it| Some(scope.own_path(&it.peek("destination").unwrap_or_default(), it.line))));
    let local = format!("local/{program}");
    if files.iter().flatten().any(|file| *file == local) {
        *program = local;
    } else if files.iter().flatten().any(|file| file == program) {
        program.insert_str(0, "./");
    } else if files.contains(&None) {
        let advice = format!("if an artifact brings it, write {local}");
        task.report
            .differs(line, format!("{program} is looked for only in PATH; {advice}"));
    }
}

fn plugin(mut block: Block, is_process: bool) -> Yaml {
    let line = block.node.line;
    let mut folder = block.text("mount_dir");
    if is_process && folder.take().is_some() {
        block.report.note(
            line,
            "mount_dir is left out: a process finds its socket in $CSI_ENDPOINT",
        );
    }
    let id = block
        .text("id")
        .map(|id| names::mapped(&id, "-.", "plugin", line, block.report));
    map! {"id": id, "type": block.text("type"), "mountDir": folder}
}

/// Whether it runs before or after the others, and not beside them.
pub(super) fn is_hook(task: &Node) -> bool {
    task.peek_all("lifecycle").any(|lifecycle| {
        let is_sidecar = lifecycle.peek("sidecar").is_some_and(|sidecar| sidecar == "true");
        lifecycle
            .peek("hook")
            .is_some_and(|hook| hook == "poststop" || !is_sidecar)
    })
}

fn lifecycle(mut block: Block) -> Option<String> {
    match (block.text("hook"), block.is("sidecar")) {
        (Some(hook), true) if hook != "poststop" => {
            if hook != "prestart" {
                block.differs("a sidecar starts before the main tasks, not after them; let it wait for them");
            }
            Some("sidecar".into())
        }
        (hook, _) => hook,
    }
}

fn mebibytes(count: i64) -> String {
    format!("{count}Mi")
}

/// With Nomad's defaults, since orch's memory limit is lower.
fn resources(mut block: Block, config: &mut Block) -> Yaml {
    let megahertz = block.number("cpu").unwrap_or(100);
    let cores = block.number("cores").filter(|cores| *cores > 0);
    if cores.is_some() {
        block.report.note(
            block.node.line,
            "cores are set aside as a share; the task is not pinned to them",
        );
    }
    let thousandths = (megahertz.saturating_mul(1000) / MEGAHERTZ_PER_CORE).max(1);
    let memory = block.number("memory").unwrap_or(300);
    let most = block.number("memory_max").or(config.number("memory_hard_limit"));
    if most.is_some_and(|most| most < 0) {
        block.differs("memory_max is left out: every task has a limit; set memoryMax");
    }
    map! {
        "cpu": cores.map_or_else(|| Yaml::from((thousandths != 100).then(|| format!("{thousandths}m"))), Yaml::from),
        "memory": (memory != 128).then(|| mebibytes(memory)),
        "memoryMax": most.filter(|most| *most > memory).map(mebibytes),
    }
}

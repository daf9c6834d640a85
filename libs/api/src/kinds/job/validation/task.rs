//! Validates a task.

use crate::syntax::climbs;
use crate::{CsiPlugin, DockerOptions, DriverName, Lifecycle, LogPolicy, Problems, Task};

pub(super) fn validate(task: &Task, path: &str, problems: &mut Problems) {
    let has_program = task.command.first().is_some_and(|program| !program.is_empty());
    problems.require(
        has_program || (task.driver().runs_images() && task.command.is_empty()),
        format_args!("{path}.command"),
        "is required without an image, such as [/bin/sh, -c, \"echo hi\"]",
    );
    let mut no_nul = |field: &str, has_nul: bool| {
        problems.require(!has_nul, format_args!("{path}.{field}"), "cannot hold a NUL character");
    };
    no_nul("command", task.command.iter().any(|word| word.contains('\0')));
    no_nul("args", task.args.iter().any(|word| word.contains('\0')));
    no_nul("workingDir", task.working_dir.contains('\0'));
    no_nul("env", task.env.values().any(|value| value.contains('\0')));
    for name in task
        .env
        .keys()
        .filter(|name| name.is_empty() || name.contains(['=', '\0']))
    {
        problems.add(
            format_args!("{path}.env"),
            format_args!("{name:?} cannot be the name of a variable"),
        );
    }
    let is_image = !task.image.contains(|c: char| c.is_whitespace() || c.is_control());
    problems.require(is_image, format_args!("{path}.image"), "cannot hold spaces");
    let is_prestart = task.lifecycle == Some(Lifecycle::Prestart);
    problems.require(
        is_prestart || !task.once,
        format_args!("{path}.once"),
        "needs `lifecycle: prestart`",
    );
    let is_used = task.driver() == DriverName::Docker || task.docker == DockerOptions::default();
    problems.require(is_used, format_args!("{path}.docker"), "needs an image");
    task.docker.validate(&format!("{path}.docker"), problems);
    super::inputs::validate(task, path, problems);
    super::credentials::validate(task, path, problems);
    if let Some(plugin) = &task.csi_plugin {
        validate_plugin(plugin, task, path, problems);
    }
    task.resources.validate(path, problems);
    let LogPolicy {
        max_files,
        max_file_size,
    } = task.logs;
    problems.require(
        (1..=100).contains(&max_files),
        format_args!("{path}.logs.maxFiles"),
        "must be 1 to 100",
    );
    problems.require(
        max_file_size.0 >= 64 << 10,
        format_args!("{path}.logs.maxFileSize"),
        "must be at least 64Ki",
    );
}

fn validate_plugin(plugin: &CsiPlugin, task: &Task, path: &str, problems: &mut Problems) {
    problems.name(format_args!("{path}.csiPlugin.id"), &plugin.id, 63, "-.");
    let mut refuse = |field: &str, rule: &str| problems.add(format_args!("{path}.{field}"), rule);
    let driver = task.driver();
    let folder = &plugin.mount_dir;
    let is_plain = folder.is_empty() || (folder.starts_with('/') && folder.len() > 1 && !climbs(folder));
    if !is_plain {
        refuse("csiPlugin.mountDir", "must be a path such as /csi");
    }
    if !driver.isolates_files() && !folder.is_empty() {
        refuse("csiPlugin.mountDir", "needs an image");
    }
    if task.lifecycle.is_some() {
        refuse("lifecycle", "cannot be set for a CSI plugin");
    }
    if task.host_user().is_some() {
        refuse("user", "cannot be set for a CSI plugin, which runs as the agent does");
    }
    if !driver.isolates_files() && plugin.serves_node() && !task.mounts.is_empty() {
        refuse("mounts", "would hide from the node what this CSI plugin mounts");
    }
    let may_mount = task.docker.privileged || task.docker.cap_add.iter().any(|name| name.ends_with("SYS_ADMIN"));
    if driver == DriverName::Docker && plugin.serves_node() && !may_mount {
        refuse(
            "docker.privileged",
            "must be true for a CSI plugin that mounts volumes, unless capAdd has SYS_ADMIN",
        );
    }
}

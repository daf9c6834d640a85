//! What to say of a setting that has no equivalent.

use crate::report::Severity::{self, Differs, Note};

pub(crate) struct Advice {
    /// With spaces between them. Each is `BLOCK.SETTING`, or a setting of any block.
    settings: &'static str,
    pub severity: Severity,
    pub text: &'static str,
}

const fn advice(settings: &'static str, severity: Severity, text: &'static str) -> Advice {
    Advice {
        settings,
        severity,
        text,
    }
}

const UNKNOWN: Advice = advice(
    "",
    Differs,
    "orch has no such setting; see whether the job works without it",
);

const ADVICE: &[Advice] = &[
    advice("job.region", Note, "a cluster is one region; choose it with --context"),
    advice("multiregion", Differs, "apply the job to each cluster"),
    advice(
        "parameterized dispatch_payload",
        Differs,
        "there is no dispatch, so the job runs when applied; apply a copy for each run",
    ),
    advice(
        "connect",
        Differs,
        "there is no service mesh; find upstreams with `service` in a template, or by DNS",
    ),
    advice(
        "identity",
        Differs,
        "tasks get no token; put one from `orchctl token create` in a Secret",
    ),
    advice("consul", Note, "orch has its own discovery, and ConfigMaps for keys"),
    advice("scaling", Differs, "nothing scales by itself; use `orchctl scale`"),
    advice(
        "resources.device",
        Differs,
        "label the nodes that have it, and add a constraint and docker.devices",
    ),
    advice("task.leader", Differs, "give the other tasks `lifecycle: sidecar`"),
    advice("task.action", Note, "run its command with `orchctl exec`"),
    advice(
        "ephemeral_disk.sticky ephemeral_disk.migrate",
        Differs,
        "a new allocation starts with empty folders; use a volume",
    ),
    advice(
        "ephemeral_disk.size resources.disk resources.iops mbits",
        Note,
        "orch does not set this aside",
    ),
    advice("all_at_once ui", Note, "orch has no such setting"),
    advice(
        "stagger migrate.health_check migrate.min_healthy_time migrate.healthy_deadline",
        Note,
        "the health settings of `update` set the pace",
    ),
    advice(
        "reschedule.interval reschedule.delay_function",
        Note,
        "failures in a row are counted, and the delay doubles",
    ),
    advice(
        "render_templates template.wait",
        Note,
        "a template is rendered whenever what it reads changes",
    ),
    advice(
        "error_on_missing_key",
        Note,
        "a missing field always fails the start; use `default` for one that may be absent",
    ),
    advice(
        "template.uid template.gid artifact.chown",
        Note,
        "files belong to the task's user",
    ),
    advice(
        "on_update initial_status success_before_passing failures_before_critical failures_before_warning",
        Note,
        "a check passes or fails by its last result, and counts in rollouts",
    ),
    advice(
        "canary_tags canary_meta",
        Differs,
        "canaries get the same tags as the others, and so their share of traffic",
    ),
    advice("enable_tag_override", Note, "tags come only from the job"),
    advice(
        "service.address address_mode advertise_ipv6_address",
        Differs,
        "services and checks use the node's address and port",
    ),
    advice(
        "image_pull_timeout auth_soft_fail",
        Note,
        "a failed pull is tried again as `restart` says",
    ),
    advice(
        "config.logging",
        Differs,
        "output goes to the node's files, for `orchctl logs`",
    ),
    advice(
        "attachment_mode access_mode mount_options",
        Note,
        "the Volume object says how it is attached and mounted",
    ),
    advice("health_timeout", Note, "a plugin may take as long as it needs to start"),
    advice("spread.weight", Note, "all spreads count the same"),
    advice(
        "spread.target",
        Differs,
        "instances are spread evenly; for shares, use a group for each",
    ),
    advice(
        "disconnect.reconcile",
        Note,
        "orch decides which of the two instances stays",
    ),
];

pub(crate) fn on(block: &str, setting: &str) -> &'static Advice {
    let fits = |name: &str| {
        name.split_once('.')
            .map_or(name == setting, |both| both == (block, setting))
    };
    ADVICE
        .iter()
        .find(|advice| advice.settings.split(' ').any(fits))
        .unwrap_or(&UNKNOWN)
}

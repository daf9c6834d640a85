//! What to say of a setting that has no equivalent.

use crate::report::Severity::{self, Differs, Note};

/// Each is for `BLOCK.SETTING`, or for a setting of any block.
const ADVICE: &[(&str, Severity, &str)] = &[
    ("job.region", Note, "a cluster is one region; choose it with --context"),
    ("multiregion", Differs, "apply the job to each cluster"),
    (
        "parameterized dispatch_payload",
        Differs,
        "there is no dispatch, so the job runs when applied; apply a copy for each run",
    ),
    ("connect", Differs, "there is no service mesh; find upstreams with `service` in a template, or by DNS"),
    ("identity", Differs, "tasks get no token; put one from `orchctl token create` in a Secret"),
    ("consul", Note, "orch has its own discovery, and ConfigMaps for keys"),
    ("scaling", Differs, "nothing scales by itself; use `orchctl scale`"),
    ("resources.device", Differs, "label the nodes that have it, and add a constraint and docker.devices"),
    ("task.leader", Differs, "give the other tasks `lifecycle: sidecar`"),
    ("task.action", Note, "run its command with `orchctl exec`"),
    (
        "ephemeral_disk.sticky ephemeral_disk.migrate",
        Differs,
        "a new allocation starts with empty folders; use a volume",
    ),
    ("ephemeral_disk.size resources.disk resources.iops mbits", Note, "orch does not set this aside"),
    ("all_at_once ui", Note, "orch has no such setting"),
    (
        "stagger migrate.health_check migrate.min_healthy_time migrate.healthy_deadline",
        Note,
        "the health settings of `update` set the pace",
    ),
    ("reschedule.interval reschedule.delay_function", Note, "failures in a row are counted, and the delay doubles"),
    ("render_templates template.wait", Note, "a template is rendered whenever what it reads changes"),
    ("error_on_missing_key", Note, "a missing field always fails the start; use `default` for one that may be absent"),
    ("template.uid template.gid artifact.chown", Note, "files belong to the task's user"),
    (
        "on_update initial_status success_before_passing failures_before_critical failures_before_warning",
        Note,
        "a check passes or fails by its last result, and counts in rollouts",
    ),
    ("canary_tags canary_meta", Differs, "canaries get the same tags as the others, and so their share of traffic"),
    ("enable_tag_override", Note, "tags come only from the job"),
    (
        "service.address address_mode advertise_ipv6_address",
        Differs,
        "services and checks use the node's address and port",
    ),
    ("image_pull_timeout auth_soft_fail", Note, "a failed pull is tried again as `restart` says"),
    ("config.logging", Differs, "output goes to the node's files, for `orchctl logs`"),
    ("attachment_mode access_mode mount_options", Note, "the Volume object says how it is attached and mounted"),
    ("health_timeout", Note, "a plugin may take as long as it needs to start"),
    ("spread.weight", Note, "all spreads count the same"),
    ("spread.target", Differs, "instances are spread evenly; for shares, use a group for each"),
    ("disconnect.reconcile", Note, "orch decides which of the two instances stays"),
];

pub(crate) fn on(block: &str, setting: &str) -> (Severity, &'static str) {
    let fits = |name: &str| name.split_once('.').map_or(name == setting, |both| both == (block, setting));
    let found = ADVICE.iter().find(|(names, ..)| names.split(' ').any(fits));
    found.map_or((Differs, "orch has no such setting; see whether the job works without it"), |it| (it.1, it.2))
}

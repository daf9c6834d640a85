//! A count is set by scaling as well as by files, so a file that gives none leaves it alone.

use serde_json::Value;

use crate::{Job, JobSpec};

impl Job {
    /// Gives each group of `new` that has no count the one that the group of its name has in `live`. Both are JSON.
    pub fn keep_counts(new: &mut Value, live: &Value) {
        let Some(present) = live["spec"]["groups"].as_array() else { return };
        let groups = new.pointer_mut("/spec/groups").and_then(Value::as_array_mut).into_iter().flatten();
        for group in groups.take(JobSpec::MAX_GROUPS).filter(|group| group.is_object() && group["count"].is_null()) {
            if let Some(count) =
                present.iter().find(|old| old["name"] == group["name"]).and_then(|old| old.get("count"))
            {
                group["count"] = count.clone();
            }
        }
    }
}

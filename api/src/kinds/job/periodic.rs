//! When a periodic job launches.

use crate::kinds::prelude::*;

fields! {
    pub struct Periodic {
        /// Cron expressions, such as `30 2 * * *` or `@daily`.
        pub schedules: Vec<String>,
        /// Such as `Europe/Berlin`. Default UTC.
        pub time_zone: String,
        /// If the last launch still runs: `forbid` (default) skips the new one, `allow` starts it, `replace` does
        /// so after stopping the last.
        pub overlap: Overlap,
        /// For instants that passed while nothing could launch: `runOnce` (default) or `skip`.
        pub missed: Missed,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Overlap {
    #[default]
    Forbid,
    Allow,
    Replace,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Missed {
    #[default]
    RunOnce,
    Skip,
}

//! Lists in pages. An earlier state is found by undoing the history since, so any server can continue a list, and a
//! list that is abandoned costs nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use orch_api::{ObjectKey, Reason, ResourceVersion, Status};
use orch_state::{Entry, Filter};

use super::{Cache, HISTORY_BYTES};

/// Where a page begins.
#[derive(Default)]
pub(crate) struct Position {
    /// None for the present.
    pub(crate) version: Option<ResourceVersion>,
    /// The default comes before every object.
    pub(crate) after: ObjectKey,
}

pub(crate) struct Page {
    pub(crate) entries: Vec<Arc<Entry>>,
    pub(crate) version: ResourceVersion,
    pub(crate) is_last: bool,
}

impl Cache {
    pub(crate) fn page(
        &self,
        filter: &Filter,
        Position { version, after }: &Position,
        limit: usize,
    ) -> Result<Page, Status> {
        let state = self.state.read();
        let version = version.unwrap_or(state.version);
        let mut as_they_were = BTreeMap::new();
        let mut undone_bytes = 0;
        if version != state.version {
            let history = self.history.lock();
            if !(history.complete_after..=state.version).contains(&version) {
                return Err(Status::new(
                    Reason::Expired,
                    format!("the state at {version} is not kept; list again"),
                ));
            }
            for change in history
                .transitions
                .iter()
                .rev()
                .take_while(|change| change.after.version > version)
            {
                undone_bytes += change.after.json.len();
                if change.after.kind == filter.kind && change.after.key > *after {
                    as_they_were.insert(change.after.key.clone(), change.before.clone());
                }
            }
        }
        // Clients give up when a list expires, so one that soon might gets all the rest at once.
        let limit = if undone_bytes > HISTORY_BYTES / 2 {
            usize::MAX
        } else {
            limit
        };
        let unchanged = state
            .select_after(filter, after)
            .filter(|entry| !as_they_were.contains_key(&entry.key));
        let mut entries: Vec<_> = unchanged.take(limit.saturating_add(1)).cloned().collect();
        if !as_they_were.is_empty() {
            entries.extend(
                as_they_were
                    .into_values()
                    .flatten()
                    .filter(|entry| filter.matches(entry)),
            );
            entries.sort_by(|one, other| one.key.cmp(&other.key));
        }
        let is_last = entries.len() <= limit;
        entries.truncate(limit);
        Ok(Page {
            entries,
            version,
            is_last,
        })
    }
}

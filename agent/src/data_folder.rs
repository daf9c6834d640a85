//! Opens the state in the data folder, and settles whose it is.

use std::path::Path;
use std::sync::Arc;

use orch_api::NodeName;

use crate::cluster::enrolled_name;
use crate::error::AgentError;
use crate::folders::{Folders, is_another};
use crate::state::{State, StateError, Stored, Writer};

/// Where the data folder was when it was last used.
const PATH_SETTING: &str = "home";

pub(crate) struct OpenState {
    pub state: Arc<State>,
    /// Nothing is stored until this runs.
    pub writer: Writer,
    pub stored: Stored,
}

pub(crate) fn unusable_state(folders: &Folders) -> impl Fn(StateError) -> AgentError + Copy {
    move |source| AgentError::State {
        path: folders.state(),
        source,
    }
}

pub(crate) async fn open_state(folders: &Folders) -> Result<OpenState, AgentError> {
    let path = folders.state();
    let opening = tokio::task::spawn_blocking(move || State::open(&path));
    let opened = opening
        .await
        .unwrap_or_else(|error| Err(StateError::Database(std::io::Error::from(error).into())));
    let (state, writer, mut stored) = opened.map_err(unusable_state(folders))?;
    disown_if_copied(&state, &mut stored, folders.root()).map_err(unusable_state(folders))?;
    Ok(OpenState {
        state: Arc::new(state),
        writer,
        stored,
    })
}

/// Drops the allocations of a data folder that is a copy of another on this machine. They are that one's to run.
fn disown_if_copied(state: &State, stored: &mut Stored, data_dir: &Path) -> Result<(), StateError> {
    let earlier = stored.setting::<String>(PATH_SETTING)?;
    let here = data_dir.display().to_string();
    let state_in = |folder: &String| Folders::at(folder.into()).state();
    if let Some(original) = earlier
        .as_ref()
        .filter(|earlier| is_another(&state_in(earlier), &state_in(&here)))
    {
        tracing::warn!("the data folder is a copy of {original}, so this agent leaves that one's tasks alone");
        for record in stored.records.drain(..) {
            state.remove(record.assignment.uid);
        }
    }
    if earlier.as_ref() != Some(&here) {
        state.set(PATH_SETTING, &here);
    }
    Ok(())
}

/// The name that the folder last enrolled under, unless `--name` gives another and nothing here is unfinished. Under
/// another name its allocations would be strays, and be stopped.
pub(crate) fn kept_name(
    folders: &Folders,
    stored: &Stored,
    flag: Option<&str>,
) -> Result<Option<NodeName>, AgentError> {
    match (enrolled_name(stored).map_err(unusable_state(folders))?, flag) {
        (name, None) => Ok(name),
        (Some(name), Some(flag)) if *name != *flag && stored.records.iter().any(|record| !record.finished) => {
            Err(AgentError::Renamed(name))
        }
        _ => Ok(None),
    }
}

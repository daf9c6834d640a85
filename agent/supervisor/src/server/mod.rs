//! The supervisor process.

mod abandoned;
mod error;
mod event_loop;
mod launcher;
mod orphans;
mod output;
mod peer;
mod processes;
mod setup;
mod sockets;
mod spawn;
mod table;
mod tasks;

use std::os::unix::net::UnixListener;
use std::path::Path;

pub use self::abandoned::{Abandoned, Trace, dismiss_predecessors, set_aside};
pub use self::error::ServeError;
use self::event_loop::EventLoop;
pub use self::launcher::serve_launches;
pub use self::processes::{kill_family, session_of, session_usage};
use self::table::Table;
use self::tasks::Tasks;
use crate::folder::Folder;

/// Turns this process into the supervisor of `directory`, and returns when it should exit. Call it first thing in
/// `main`: it takes over the process's signals, children, stdio and working directory.
pub fn serve(directory: &Path) -> Result<(), ServeError> {
    let failed = |action| move |source| ServeError::System { action, source };
    let unusable = |source| ServeError::Folder {
        path: directory.into(),
        source,
    };

    let open_files = setup::become_supervisor().map_err(failed("set up its process"))?;
    let wakeup = setup::catch_signals().map_err(failed("catch signals"))?;
    let folder = Folder::open(directory).map_err(unusable)?;
    let lock = folder
        .try_lock()
        .map_err(unusable)?
        .ok_or_else(|| ServeError::AlreadyRunning(directory.into()))?;
    let (table, records) = Table::open(&folder).map_err(unusable)?;
    let cgroups = table.cgroups.clone();
    let tasks = Tasks::recover(table, records, open_files).map_err(failed("take over from its predecessor"))?;

    let _ = std::fs::remove_file(folder.socket());
    let listener = UnixListener::bind(folder.socket()).map_err(failed("listen on its socket"))?;
    let event_loop = EventLoop::new(listener, wakeup, tasks).map_err(failed("watch its descriptors"))?;
    setup::detach().map_err(failed("detach from its parent"))?;

    // After an error the tasks are left alone, for a successor to end in good order.
    let last_replies = event_loop.run().map_err(failed("wait for events"))?;
    processes::kill_descendants();
    if let Some(cgroups) = cgroups {
        cgroups.remove_parents();
    }
    let _ = std::fs::remove_file(folder.socket());
    drop(lock);
    last_replies.send();
    Ok(())
}

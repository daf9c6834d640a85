//! Lets a test decide how a call ends. A file in the folder, named after a call such as `NodeStageVolume`, holds:
//!
//! | Text | Then the call |
//! |---|---|
//! | `fail CODE` | fails with that gRPC code, a number, and does nothing |
//! | `hang`, `hang after` | waits until the file changes or goes, before or after it does its work |
//! | `exit`, `exit after` | removes the file and ends the plugin, likewise |
//!
//! While there is a file `old-modes`, the plugin neither advertises nor takes the access modes that count writers.
//!
//! The file `journal` gets a line `CALL began` and a line `CALL OUTCOME` for each call about a volume.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use tonic::{Code, Status};

use super::Options;

pub(super) fn around<T>(options: &Options, call: &str, work: impl FnOnce() -> Result<T, Status>) -> Result<T, Status> {
    let Some(folder) = &options.faults else { return work() };
    let file = folder.join(call);
    let is_noted = call.ends_with("Volume");
    let note = |event: &str| {
        let journal = std::fs::File::options()
            .create(true)
            .append(true)
            .open(folder.join("journal"));
        // One write, so that the lines of several plugins do not mix.
        journal.and_then(|mut journal| journal.write_all(format!("{call} {event}\n").as_bytes()))
    };
    let order = read(&file);
    if is_noted {
        note("began")?;
    }
    interrupt(&file, &order, "");
    let outcome = match order.strip_prefix("fail ").map(str::parse) {
        Some(Ok(code)) => Err(Status::new(Code::from_i32(code), "a test asked for this failure")),
        _ => work(),
    };
    if is_noted {
        note(&outcome.as_ref().map_or_else(
            |status| format!("{:?}: {}", status.code(), status.message()),
            |_| "Ok".into(),
        ))?;
    }
    interrupt(&file, &order, " after");
    outcome
}

pub(super) fn counts_writers(options: &Options) -> bool {
    options
        .faults
        .as_ref()
        .is_none_or(|folder| !folder.join("old-modes").exists())
}

fn read(file: &Path) -> String {
    std::fs::read_to_string(file).unwrap_or_default().trim().into()
}

fn interrupt(file: &Path, order: &str, moment: &str) {
    match order.strip_suffix(moment) {
        Some("exit") if std::fs::remove_file(file).is_ok() => std::process::exit(1),
        Some("hang") => {
            while read(file) == order {
                std::thread::sleep(Duration::from_millis(20));
            }
        }
        _ => {}
    }
}

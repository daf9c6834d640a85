use std::fs::File;
use std::io::Read;
use std::path::Path;

use orch_api::{Bytes, Kind, Time};
use orch_snapshot::{Decoder, Summary};

use super::meter::Meter;
use crate::text::Columns;
use crate::{CliError, Out};

pub(super) const CHUNK_BYTES: usize = 256 << 10;

/// Reads all of the file, and checks its checksum.
pub(super) fn read(path: &Path) -> Result<Summary, CliError> {
    let unreadable = |cause| CliError::Read {
        path: path.into(),
        cause,
    };
    let unusable = |cause| CliError::Snapshot {
        path: path.into(),
        cause,
    };
    let mut file = File::open(path).map_err(unreadable)?;
    let mut meter = Meter::new("checked", Some(file.metadata().map_err(unreadable)?.len()));
    let mut decoder = Decoder::default();
    let mut chunk = vec![0; CHUNK_BYTES];
    loop {
        match file.read(&mut chunk).map_err(unreadable)? {
            0 => return decoder.finish().map_err(unusable),
            length => {
                decoder.push(&chunk[..length]).map_err(unusable)?;
                meter.advance(length);
            }
        }
    }
}

/// The number of objects of each kind, without the store's own records.
pub(super) fn objects(summary: &Summary) -> impl Iterator<Item = (&String, u64)> {
    let counts = summary.counts.iter().map(|(plural, count)| (plural, *count));
    counts.filter(|(plural, _)| Kind::from_plural(plural).is_some())
}

pub(super) fn print(summary: &Summary, out: Out) -> Result<(), CliError> {
    let header = &summary.header;
    let checksum = hex::encode(summary.checksum);
    let facts = [
        (
            "Taken:",
            format!(
                "{} ({} ago)",
                header.taken_at,
                orch_api::age(Some(header.taken_at), Time::now())
            ),
        ),
        ("Cluster:", header.cluster_id.to_string()),
        ("Region:", header.region.clone()),
        (
            "Version:",
            header
                .cluster_version
                .as_ref()
                .map_or("none".into(), ToString::to_string),
        ),
        ("Root key:", header.root_key_fingerprint.clone()),
        ("Size:", Bytes(summary.bytes).approximate()),
        ("Checksum:", format!("sha256:{checksum} (matches)")),
    ];
    Columns::default().write(out, "", &facts.map(|(name, value)| vec![name.into(), value]))?;
    writeln!(out, "Objects:")?;
    let counts: Vec<_> = objects(summary)
        .map(|(plural, count)| vec![plural.clone(), count.to_string()])
        .collect();
    Ok(Columns::default().write(out, "  ", &counts)?)
}

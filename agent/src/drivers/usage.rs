//! What tasks use, and what the whole machine does according to `/proc`.

use std::time::Duration;
use std::{fs, io};

use orch_api::{Bytes, Uid};

use super::error::DriverError;

/// The unit of `/proc/stat` on every architecture that orch runs on.
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    /// In all so far. Two readings give a rate.
    pub cpu_time: Duration,
    /// Without the page cache that the kernel can take back.
    pub memory: Bytes,
}

/// What a task has written outside its mounts. An allocation may have several.
#[derive(Clone, Copy)]
pub(crate) struct WrittenBytes {
    pub allocation: Uid,
    pub bytes: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct NodeMemory {
    pub total: Bytes,
    pub available: Bytes,
}

pub(crate) fn node_usage() -> Result<Usage, DriverError> {
    read().map_err(DriverError::system("measure the machine"))
}

fn read() -> io::Result<Usage> {
    parse(
        &fs::read_to_string("/proc/stat")?,
        &fs::read_to_string("/proc/meminfo")?,
    )
    .ok_or(io::ErrorKind::InvalidData.into())
}

pub(crate) fn node_memory() -> io::Result<NodeMemory> {
    parse_memory(&fs::read_to_string("/proc/meminfo")?).ok_or(io::ErrorKind::InvalidData.into())
}

fn numbers(text: &str, key: &str) -> Option<Vec<u64>> {
    let line = text.lines().find_map(|line| line.strip_prefix(key))?;
    Some(line.split_whitespace().map_while(|word| word.parse().ok()).collect())
}

fn parse_memory(text: &str) -> Option<NodeMemory> {
    let amount = |key| Some(Bytes(numbers(text, key)?.first()? << 10));
    Some(NodeMemory {
        total: amount("MemTotal:")?,
        available: amount("MemAvailable:")?,
    })
}

fn parse(stat: &str, memory: &str) -> Option<Usage> {
    let [user, nice, system, _idle, _waiting, interrupts, soft_interrupts, ..] = numbers(stat, "cpu ")?[..] else {
        return None;
    };
    let ticks = user + nice + system + interrupts + soft_interrupts;
    let NodeMemory { total, available } = parse_memory(memory)?;
    Some(Usage {
        cpu_time: Duration::from_millis(ticks * TICK.as_millis() as u64),
        memory: Bytes(total.0.saturating_sub(available.0)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_time_and_free_cache_are_not_use() {
        let usage = parse(
            "cpu  10 20 30 999 999 15 25 0 0 0\ncpu0 1\n",
            "MemTotal: 9 kB\nMemAvailable:  7 kB\n",
        );
        assert_eq!(
            usage,
            Some(Usage {
                cpu_time: Duration::from_secs(1),
                memory: Bytes(2048)
            })
        );
        assert!(read().unwrap().memory.0 > 0);
    }
}

//! What the whole machine uses, from `/proc`.

use std::time::Duration;
use std::{fs, io};

use orch_api::Bytes;

use super::Usage;

/// The unit of `/proc/stat` on every architecture that orch runs on.
const TICK: Duration = Duration::from_millis(10);

pub(super) fn read() -> io::Result<Usage> {
    parse(&fs::read_to_string("/proc/stat")?, &fs::read_to_string("/proc/meminfo")?)
        .ok_or(io::ErrorKind::InvalidData.into())
}

fn parse(stat: &str, memory: &str) -> Option<Usage> {
    let numbers = |text: &str, key| {
        let line = text.lines().find_map(|line| line.strip_prefix(key))?;
        Some(line.split_whitespace().map_while(|word| word.parse().ok()).collect::<Vec<u64>>())
    };
    let [user, nice, system, _idle, _waiting, interrupts, soft_interrupts, ..] = numbers(stat, "cpu ")?[..] else {
        return None;
    };
    let ticks = user + nice + system + interrupts + soft_interrupts;
    let kibibytes = numbers(memory, "MemTotal:")?.first()?.saturating_sub(*numbers(memory, "MemAvailable:")?.first()?);
    Some(Usage { cpu_time: Duration::from_millis(ticks * TICK.as_millis() as u64), memory: Bytes(kibibytes << 10) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_time_and_free_cache_are_not_use() {
        let usage = parse("cpu  10 20 30 999 999 15 25 0 0 0\ncpu0 1\n", "MemTotal: 9 kB\nMemAvailable:  7 kB\n");
        assert_eq!(usage, Some(Usage { cpu_time: Duration::from_secs(1), memory: Bytes(2048) }));
        assert!(read().unwrap().memory.0 > 0);
    }
}

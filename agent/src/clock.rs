//! Reads the machine's clocks.

use std::sync::LazyLock;
use std::time::Duration;

use orch_agent_core::Now;
use orch_api::Time;
use tokio::time::Instant;

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

pub(crate) fn now() -> Now {
    let wall = Time::now();
    let uptime = Duration::from_secs(rustix::system::sysinfo().uptime.unsigned_abs());
    Now {
        wall,
        booted_at: wall - uptime,
        monotonic: monotonic(),
    }
}

pub(crate) fn monotonic() -> Duration {
    ORIGIN.elapsed()
}

/// Unlike [`monotonic`], it goes on across a restart of the agent, and while the machine is suspended.
pub(crate) fn since_boot() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::Boottime)
        .try_into()
        .unwrap_or_default()
}

/// The instant at which [`monotonic`] gives this.
pub(crate) fn instant_of(monotonic: Duration) -> Instant {
    *ORIGIN + monotonic
}

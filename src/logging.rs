//! The log on standard error, and the limit on how often one place in the code can write to it.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::callsite::Identifier;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;

use crate::command::LogFormat;

/// A place may write this many lines at once, and then one in each `PACE`.
const BURST: u32 = 10;
const PACE: Duration = Duration::from_secs(1);
const SUMMARY_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub(crate) struct Limiter(Arc<Mutex<HashMap<Identifier, Allowance>>>);

struct Allowance {
    /// When the whole burst is there again.
    full_at: Instant,
    omitted: u64,
    /// The first line that was left out.
    example: String,
}

pub(crate) fn start(level: Level, log_format: LogFormat) -> Limiter {
    let filter = Targets::new()
        .with_default(level.min(Level::WARN))
        .with_target("orch", level);
    let format = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let format = match log_format {
        LogFormat::Text => format.with_ansi(std::io::stderr().is_terminal()).boxed(),
        LogFormat::Json => format.json().flatten_event(true).boxed(),
    };
    let limiter = Limiter::default();
    // Whoever asks for every detail gets every line.
    let limit = (level < Level::DEBUG).then(|| limiter.clone());
    tracing_subscriber::registry()
        .with(format)
        .with(limit)
        .with(filter)
        .init();
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string);
        let cause = panic.payload_as_str().unwrap_or_default();
        tracing::error!(place, "a panic, which is a bug in orch: {cause}");
    }));
    limiter
}

impl Allowance {
    fn spend(&mut self, now: Instant) -> bool {
        let is_left = self.full_at <= now + PACE * (BURST - 1);
        if is_left {
            self.full_at = self.full_at.max(now) + PACE;
        } else {
            self.omitted += 1;
        }
        is_left
    }
}

impl<S: Subscriber> tracing_subscriber::Layer<S> for Limiter {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        let mut all = self.0.lock();
        let now = Instant::now();
        let new = || Allowance {
            full_at: now,
            omitted: 0,
            example: String::new(),
        };
        let allowance = all.entry(event.metadata().callsite()).or_insert_with(new);
        let is_allowed = allowance.spend(now);
        if !is_allowed && allowance.omitted == 1 {
            event.record(&mut |field: &Field, value: &dyn std::fmt::Debug| {
                if field.name() == "message" {
                    allowance.example = format!("{value:?}");
                }
            });
        }
        is_allowed
    }
}

impl Limiter {
    /// Never returns.
    pub(crate) async fn tell_of_omissions(self) {
        loop {
            tokio::time::sleep(SUMMARY_INTERVAL).await;
            let take = |one: &mut Allowance| (std::mem::take(&mut one.omitted), std::mem::take(&mut one.example));
            let omissions: Vec<_> = self
                .0
                .lock()
                .values_mut()
                .map(take)
                .filter(|(count, _)| *count > 0)
                .collect();
            for (count, example) in &omissions {
                tracing::warn!("left out {count} lines like: {example}");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_from_one_place_is_cut_short_and_silences_no_other() {
        let limiter = Limiter::default();
        tracing::subscriber::with_default(tracing_subscriber::registry().with(limiter.clone()), || {
            (0..1000).for_each(|index| tracing::warn!("fault {index}"));
            tracing::warn!("another");
        });
        let mut omitted = Vec::from_iter(
            limiter
                .0
                .lock()
                .values()
                .map(|one| (one.omitted / 100, one.example.clone())),
        );
        omitted.sort();
        assert_eq!(omitted[0], (0, String::new()));
        assert!(omitted[1].0 == 9 && omitted[1].1.starts_with("fault 1"), "{omitted:?}");
    }

    #[test]
    fn a_place_that_keeps_at_it_gets_a_line_a_second() {
        let began = Instant::now();
        let mut allowance = Allowance {
            full_at: began,
            omitted: 0,
            example: String::new(),
        };
        let allowed = (0..=6000)
            .filter(|tick| allowance.spend(began + Duration::from_millis(10) * *tick))
            .count();
        assert_eq!(allowed, 70);
    }
}

//! Plays one history: its steps, and then a calm in which the cluster must settle and fall quiet.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use orch_api::ObjectKey;

use crate::checks::Judge;
use crate::clock::{milliseconds, seconds};
use crate::feature::Feature;
use crate::history::History;
use crate::moves::{Caretaker, play, set_up};
use crate::situation::Coverage;
use crate::story::{Detail, Line};
use crate::violation::{Invariant, Verdict};
use crate::workload::Happening;
use crate::world::World;

/// By then the cluster has a version, and most nodes have enrolled.
const FIRST_APPLY: Duration = milliseconds(1000);
const UPTIME: Duration = seconds(32);
const LONGEST_AIM: Duration = seconds(5);
/// For this long it must be settled, and write nothing but renewals unless a task keeps failing.
const QUIET: Duration = seconds(15);
/// Covers a hold on replacements, several deadlines, and a node's time on the bench for failing starts.
const PATIENCE: Duration = seconds(300);

pub(crate) struct Outcome {
    pub(crate) verdict: Verdict,
    pub(crate) coverage: Coverage,
    pub(crate) story: Vec<Line>,
    pub(crate) lasted: Duration,
}

pub(crate) fn simulate(history: &History, detail: Detail) -> Outcome {
    let mut simulation = Simulation {
        world: World::new(history, detail),
        judge: Judge::default(),
    };
    let verdict = catch_unwind(AssertUnwindSafe(|| simulation.run(history))).unwrap_or_else(|panic| {
        let message = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        Invariant::NothingPanics.broken(message.unwrap_or_default())
    });
    let Simulation { world, mut judge } = simulation;
    judge.coverage.join(&world.environment.coverage);
    Outcome {
        verdict,
        coverage: judge.coverage,
        lasted: world.now(),
        story: world.environment.story.lines,
    }
}

struct Simulation {
    world: World,
    judge: Judge,
}

impl Simulation {
    fn run(&mut self, history: &History) -> Verdict {
        self.wait(if history.has(Feature::Uptime) {
            UPTIME
        } else {
            FIRST_APPLY
        })?;
        set_up(history, &mut self.world)?;
        for step in &history.steps {
            self.wait(step.pause)?;
            if step.is_aimed {
                self.await_task_of(&step.job)?;
            }
            play(step, &mut self.world)?;
            self.judge.watch(&mut self.world)?;
        }
        while self.world.is_stormy() {
            self.wait(seconds(1))?;
        }
        self.settle()
    }

    fn wait(&mut self, time: Duration) -> Verdict {
        let until = self.world.now() + time;
        while self.world.now() < until {
            self.world.tick()?;
            self.judge.watch(&mut self.world)?;
        }
        Ok(())
    }

    fn await_task_of(&mut self, job: &ObjectKey) -> Verdict {
        let is_its = |happening: &Happening| matches!(happening, Happening::Started(run) | Happening::AskedToStop(run) | Happening::Succeeded(run) | Happening::Crashed(run) if run.slot.as_written().job == *job);
        let until = self.world.now() + LONGEST_AIM;
        let mut has_happened = false;
        while !has_happened && self.world.now() < until {
            self.world.tick()?;
            has_happened = self.world.environment.happenings.iter().any(is_its);
            self.judge.watch(&mut self.world)?;
        }
        Ok(())
    }

    fn settle(&mut self) -> Verdict {
        let mut caretaker = Caretaker::arrive(&mut self.world)?;
        let began = self.world.now();
        let mut amiss = (began, Ok(()));
        loop {
            self.wait(seconds(1))?;
            caretaker.look_around(&mut self.world);
            let now = self.world.now();
            if let Err(violation) = self.judge.check_settled(&self.world) {
                amiss = (now, Err(violation));
            }
            let is_settled = now >= amiss.0 + QUIET;
            let is_quiet =
                now >= self.judge.last_write_at + QUIET || self.judge.has_trouble_since(now.saturating_sub(QUIET));
            if is_settled && is_quiet {
                return Ok(());
            } else if now >= began + PATIENCE && is_settled {
                return Invariant::EveryWaitEnds.broken("the cluster never stops writing");
            } else if now >= began + PATIENCE + QUIET {
                return amiss.1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_tells_the_same_story_every_time() {
        for seed in 0..100 {
            let [first, second] = [(); 2].map(|()| simulate(&History::from_seed(seed), Detail::Writes).story);
            assert!(!first.is_empty() && first == second, "seed {seed}");
        }
    }
}

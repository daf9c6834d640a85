//! One version is one image: the first node to resolve a tag speaks for all.

use orch_api::{Allocation, Group, Job, JobVersion, ResolvedImages};

use super::rollout::{edition, is_unbroken};
use super::slot::Instance;

/// Besides the good ones, so that an undo finds what its tags meant.
const RECENT: usize = 3;

/// What a group's tags have been resolved to, the latest last, each with the group as it then was.
pub(super) struct Images<'a> {
    records: Vec<(ResolvedImages, &'a Group)>,
    /// Whether the last is that of the present tasks and run.
    has_present: bool,
}

fn tag(reference: &str) -> &str {
    reference.rsplit_once('@').map_or(reference, |(tag, _)| tag)
}

/// False if it is known to run another image under one of those tags.
pub(super) fn runs(Allocation { spec, status, .. }: &Allocation, references: &[String]) -> bool {
    let is_other = |own: &String| references.iter().any(|one| tag(one) == tag(own) && one != own);
    !spec.images.iter().chain(&status.images).any(is_other)
}

impl<'a> Images<'a> {
    /// Takes in what the nodes have resolved. An instance of a service that runs something else ceases to be current.
    pub(super) fn of(job: &Job, versions: &[&'a JobVersion], group: &'a Group, instances: &mut [Instance]) -> Self {
        let stored = job.status.group(&group.name).into_iter().flat_map(|stored| &stored.images);
        let known = stored.filter_map(|one| Some((one.clone(), edition(job, versions, group, one.version)?.group)));
        let (mut records, run) = (Vec::from_iter(known), job.status.controls.run);
        let good = job.status.group(&group.name).and_then(|stored| edition(job, versions, group, stored.good_version?));
        let is_good = good.is_some_and(|good| good.group.runs_like(group));
        // Tasks that come back after others are new, unless the job goes back to them.
        let holds = |one: &ResolvedImages| {
            (one.good && is_good)
                || job.is_undo(job.metadata.generation)
                || is_unbroken(job, versions, group, one.version, Group::runs_like)
        };
        let position = records.iter().rposition(|(one, old)| one.run >= run && old.runs_like(group) && holds(one));
        let mut present = position.map(|position| records.remove(position).0).unwrap_or_default();
        for Allocation { spec, status, .. } in
            instances.iter().filter(|one| one.is_current && one.is_wanted()).map(|one| one.allocation)
        {
            for reference in status.images.iter().filter(|reference| !spec.images.contains(reference)) {
                if present.references.iter().all(|known| tag(known) != tag(reference)) {
                    present.references.push(reference.clone());
                }
            }
        }
        let has_present = !present.references.is_empty();
        for one in instances.iter_mut().filter(|_| !job.spec.r#type.is_batch()) {
            // With nothing resolved yet, one that was given its images was given those of the good version.
            let is_alike = runs(one.allocation, &present.references);
            one.is_current &= is_alike && (has_present || one.allocation.spec.images.is_empty());
        }
        records.extend(
            has_present.then_some((ResolvedImages { version: job.metadata.generation, run, ..present }, group)),
        );
        Self { records, has_present }
    }

    pub(super) fn present(&self) -> &[String] {
        self.records.last().filter(|_| self.has_present).map_or(&[], |(record, _)| &record.references)
    }

    /// Those with which these tasks were last healthy throughout.
    pub(super) fn good(&self, group: &Group) -> &[String] {
        let found = self.records.iter().rfind(|(record, old)| record.good && old.runs_like(group));
        found.map_or(&[], |(record, _)| &record.references)
    }

    pub(super) fn approve_present(&mut self) {
        self.records.last_mut().filter(|_| self.has_present).into_iter().for_each(|(record, _)| record.good = true);
    }

    pub(super) fn disapprove(&mut self, group: &Group) {
        let found = self.records.iter_mut().rfind(|(record, old)| record.good && old.runs_like(group));
        found.into_iter().for_each(|(record, _)| record.good = false);
    }

    /// Of the good ones it keeps two: the good version's, and those to go back to from its probation.
    pub(super) fn status(&self) -> Vec<ResolvedImages> {
        let mut good = 0;
        let latest_first = self.records.iter().rev().enumerate().filter(|(age, (record, _))| {
            good += usize::from(record.good);
            *age < RECENT || (record.good && good <= 2)
        });
        let mut kept = Vec::from_iter(latest_first.map(|(_, (record, _))| record.clone()));
        kept.reverse();
        kept
    }
}

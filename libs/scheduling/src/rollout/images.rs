//! One version is one image: the first node to resolve a tag speaks for all.

use orch_api::{Allocation, Bug, Group, Job, JobVersion, ResolvedImages};

use crate::slots::instance::Instance;
use crate::versions::{good_version, group_version, is_unbroken};

/// Besides the good ones, so that an undo finds what its tags meant.
const RECENT: usize = 3;

/// What a group's tags have been resolved to, the latest last, each with the group as it then was.
pub(crate) struct Images<'a> {
    records: Vec<(ResolvedImages, &'a Group)>,
    /// Whether the last is that of the present tasks and run.
    has_present: bool,
    /// A tag has just been resolved. The next plan might hear of another node first.
    pub(crate) must_be_stored: bool,
}

fn tag(reference: &str) -> &str {
    reference.rsplit_once('@').map_or(reference, |(tag, _)| tag)
}

/// False if it is known to run another image under one of those tags.
pub(crate) fn runs(Allocation { spec, status, .. }: &Allocation, references: &[String]) -> bool {
    let is_other = |own: &String| references.iter().any(|one| tag(one) == tag(own) && one != own);
    !spec.images.iter().chain(&status.images).any(is_other)
}

impl<'a> Images<'a> {
    /// Takes in what the nodes have resolved. An instance of a service that runs something else ceases to be current.
    pub(crate) fn of(job: &Job, versions: &[&'a JobVersion], group: &'a Group, instances: &mut [Instance]) -> Self {
        let stored = job
            .status
            .group(&group.name)
            .into_iter()
            .flat_map(|stored| &stored.images);
        let known =
            stored.filter_map(|one| Some((one.clone(), group_version(job, versions, group, one.version)?.group)));
        let mut records = Vec::from_iter(known);
        let run = job.status.controls.run;
        let good = good_version(job, versions, group);
        let is_good = good.is_some_and(|good| good.group.runs_like(group));
        // Tasks that come back after others are new, unless the job goes back to them.
        let applies = |one: &ResolvedImages| {
            (one.good && is_good)
                || job.is_undo(job.metadata.generation)
                || is_unbroken(job, versions, group, one.version, Group::runs_like)
        };
        let position = records
            .iter()
            .rposition(|(one, old)| one.run >= run && old.runs_like(group) && applies(one));
        let mut present = position.map(|position| records.remove(position).0).unwrap_or_default();
        let known = present.references.len();
        for Allocation { spec, status, .. } in instances
            .iter()
            .filter(|one| one.is_current && one.is_wanted())
            .map(|one| one.allocation)
        {
            for reference in status
                .images
                .iter()
                .filter(|reference| !spec.images.contains(reference))
            {
                if present.references.iter().all(|known| tag(known) != tag(reference))
                    && !Bug::TagsDifferByNode.is_planted()
                {
                    present.references.push(reference.clone());
                }
            }
        }
        let must_be_stored = present.references.len() > known;
        let has_present = !present.references.is_empty();
        if !job.spec.r#type.is_batch() {
            for one in instances {
                // With nothing resolved yet, one that was given its images was given those of the good version.
                let is_alike = runs(one.allocation, &present.references);
                one.is_current &= is_alike && (has_present || one.allocation.spec.images.is_empty());
            }
        }
        if has_present {
            records.push((
                ResolvedImages {
                    version: job.metadata.generation,
                    run,
                    ..present
                },
                group,
            ));
        }
        Self {
            records,
            has_present,
            must_be_stored,
        }
    }

    pub(crate) fn present(&self) -> &[String] {
        match self.records.last() {
            Some((record, _)) if self.has_present => &record.references,
            _ => &[],
        }
    }

    /// Those with which these tasks were last healthy throughout.
    pub(crate) fn good(&self, group: &Group) -> &[String] {
        let found = self
            .records
            .iter()
            .rfind(|(record, old)| record.good && old.runs_like(group));
        found.map_or(&[], |(record, _)| &record.references)
    }

    pub(crate) fn approve_present(&mut self) {
        if self.has_present
            && let Some((record, _)) = self.records.last_mut()
        {
            record.good = true;
        }
    }

    pub(crate) fn disapprove(&mut self, group: &Group) {
        let found = self
            .records
            .iter_mut()
            .rfind(|(record, old)| record.good && old.runs_like(group));
        if let Some((record, _)) = found {
            record.good = false;
        }
    }

    /// Of the good ones it keeps two: the good version's, and those to go back to from its probation.
    pub(crate) fn status(&self) -> Vec<ResolvedImages> {
        let mut good = 0;
        let mut kept = Vec::new();
        for (age, (record, _)) in self.records.iter().rev().enumerate() {
            good += usize::from(record.good);
            if age < RECENT || (record.good && good <= 2) {
                kept.push(record.clone());
            }
        }
        kept.reverse();
        kept
    }
}

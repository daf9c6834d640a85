//! What the rollout of a group is worked out from.

use orch_api::{Group, Job, JobVersion};

use super::dependencies::DependencyWait;
use super::trials::Trials;
use crate::slots::instance::Instance;
use crate::slots::slot::Slot;
use crate::view::PlanContext;

#[derive(Clone, Copy)]
pub(crate) struct GroupView<'a, 'b> {
    pub(crate) job: &'a Job,
    pub(crate) versions: &'b [&'a JobVersion],
    pub(crate) group: &'a Group,
    pub(crate) slots: &'b [Slot<'a>],
    pub(crate) dependency: Option<&'a DependencyWait>,
    pub(crate) trials: Option<&'b Trials>,
    pub(crate) context: PlanContext,
}

impl<'a, 'b> GroupView<'a, 'b> {
    pub(crate) fn wanted(&self) -> impl Iterator<Item = Instance<'a>> + Clone + use<'a, 'b> {
        self.slots.iter().flat_map(|slot| slot.wanted())
    }
}

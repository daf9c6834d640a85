//! The job or allocation that a command names.

use orch_api::{Allocation, Job, Kind, Namespace, ObjectKey};

use crate::api::typed;
use crate::selection::Selection;
use crate::session::Session;
use crate::{CliError, kinds};

pub(crate) enum Work {
    Job(Box<Job>),
    Allocation(Box<Allocation>),
}

impl Work {
    /// Takes `job/NAME`, `allocation/NAME` or a bare name, which is a job's if there is such a job.
    pub(crate) async fn find(session: &Session, typed_name: &str) -> Result<Self, CliError> {
        let (kind, name) = split(typed_name)?;
        if name.is_empty() || !matches!(kind, None | Some(Kind::Job | Kind::Allocation)) {
            return Err(CliError::usage("give the name of a job or an allocation"));
        }
        let api = &session.api;
        let key = ObjectKey::new(&session.namespace, name);
        if kind != Some(Kind::Allocation)
            && let Some(job) = api.find(Kind::Job, &key).await?
        {
            return Ok(Self::Job(typed(&job)?));
        }
        if kind != Some(Kind::Job)
            && let Some(allocation) = api.find(Kind::Allocation, &key).await?
        {
            return Ok(Self::Allocation(typed(&allocation)?));
        }
        if let Some(kind) = kind {
            return Err(Selection::new(kind, key).not_found());
        }
        let place = match key.namespace.as_str() {
            Namespace::DEFAULT => String::new(),
            namespace => format!(" in namespace {namespace:?}"),
        };
        let what = format!("job or allocation {name:?}{place}");
        Err(CliError::NotFound {
            what,
            list_command: "orchctl get all -A".into(),
        })
    }
}

/// The object that `NAME` or `KIND/NAME` names, for a command that takes one kind.
pub(crate) fn named(session: &Session, kind: Kind, typed_name: &str) -> Result<Selection, CliError> {
    match split(typed_name)? {
        (given, name) if !name.is_empty() && given.is_none_or(|given| given == kind) => {
            Ok(Selection::new(kind, ObjectKey::new(&session.namespace, name)))
        }
        _ => Err(CliError::Usage(format!(
            "give the name of one of the {}",
            kind.info().plural
        ))),
    }
}

pub(crate) fn allocations_of(job: &ObjectKey) -> Selection {
    let all = Selection::new(Kind::Allocation, ObjectKey::new(&job.namespace, ""));
    Selection {
        fields: format!("spec.job={}", job.name),
        ..all
    }
}

fn split(typed_name: &str) -> Result<(Option<Kind>, &str), CliError> {
    Ok(match typed_name.split_once('/') {
        Some((kind, name)) => (Some(kinds::parse(kind)?), name),
        None => (None, typed_name),
    })
}

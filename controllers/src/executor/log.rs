//! Logs what became of a controller's writes.

use orch_api::wire::{Action, Batch, BatchReply, Write};
use orch_api::{ControllerName, Event, Kind, Resource};
use orch_client::ClientError;

/// `spans` has that of the reconcile behind each transaction, or is empty.
pub(super) fn log_writes(
    controller: ControllerName,
    batch: &Batch,
    spans: &[tracing::Span],
    answer: &Result<BatchReply, ClientError>,
) {
    let reply = match answer {
        Ok(reply) => reply,
        Err(error) => return tracing::debug!(%controller, %error, "a batch failed"),
    };
    for (position, (writes, failure)) in batch.transactions.iter().zip(&reply.failures).enumerate() {
        let _entered = spans.get(position).map(tracing::Span::enter);
        for write in writes {
            let Write {
                action,
                resource: kind,
                key,
                ..
            } = write;
            tracing::debug!(%controller, ?action, ?kind, %key, ?failure, "wrote");
            if failure.is_none()
                && let Some(event) = created_event(write)
            {
                let Event {
                    involved_object,
                    reason,
                    message,
                    ..
                } = event;
                tracing::warn!(%controller, object = involved_object.name, reason, "{message}");
            }
        }
    }
}

fn created_event(write: &Write) -> Option<Event> {
    if write.action != Action::Create || write.resource != Kind::Event {
        return None;
    }
    Event::from_json(write.body.as_ref()?.get().as_bytes()).ok()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use orch_api::{Cluster, Lease, Member, Object, ObjectKey, ObjectMeta, Process, ResourceVersion, Time, Uid, V0_2};
    use orch_client::{Change, Update};
    use tracing::Level;

    use super::*;
    use crate::{Clock, Engine, Next, RequestKind};

    const NAME: ControllerName = ControllerName::Keyring;

    /// Has a controller take its lease and make one write. Returns what is logged at that level, and how many spans it
    /// kept.
    fn log_of_a_write(level: Level) -> (String, usize) {
        let process = Process {
            host: "host".into(),
            pid: 1,
            version: V0_2.clone(),
            run: Uid::default(),
        };
        let mut engine = Engine::new(&[NAME], &process, 1);
        let clock = Clock {
            wall: Time::default(),
            monotonic: Duration::ZERO,
        };
        let mut lease = Lease {
            metadata: ObjectMeta::named(ObjectKey::global(NAME.as_str())),
            ..Lease::default()
        };
        lease.metadata.resource_version = ResourceVersion(1);
        let member = Member::new(NAME.as_str(), &process);
        lease.spec.holder = member.metadata.name.clone();
        lease.spec.term = 1;
        let cluster = Cluster {
            metadata: ObjectMeta::named(Cluster::key()),
            ..Cluster::default()
        };
        let changes = [Object::from(lease), member.into(), cluster.into()]
            .map(Change::Put)
            .into();
        let update = Update {
            reset: true,
            changes,
            version: ResourceVersion(1),
            cluster_version: V0_2.clone(),
        };
        engine.observed(Ok(update), Duration::ZERO);

        let file = tempfile::NamedTempFile::new().unwrap();
        let logger = tracing_subscriber::fmt()
            .with_max_level(level)
            .with_ansi(false)
            .with_writer(Arc::new(file.reopen().unwrap()));
        let spans = tracing::subscriber::with_default(logger.finish(), || {
            let Next::Send(batch) = engine.next(NAME, RequestKind::Work, clock) else {
                panic!("nothing was written")
            };
            let spans = engine.take_spans(NAME);
            let reply = BatchReply {
                resource_version: ResourceVersion(2),
                failures: vec![None],
            };
            log_writes(NAME, &batch, &spans, &Ok(reply));
            spans.len()
        });
        (std::fs::read_to_string(file.path()).unwrap(), spans)
    }

    #[test]
    fn a_write_is_logged_in_the_span_of_its_reconcile_which_exists_only_at_the_debug_level() {
        let (log, _) = log_of_a_write(Level::DEBUG);
        assert!(
            log.contains("reconcile{controller=keyring subject=clusters/") && log.contains("wrote"),
            "{log}"
        );
        assert_eq!(log_of_a_write(Level::INFO), (String::new(), 0));
    }
}

//! Puts a question to the proxies of the ingress, whichever servers they follow.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use orch_api::wire::ingress::{Answers, Question, path_of};
use orch_api::{Identity, Status, Time, Uid};
use orch_client::{ClientError, Request};
use tokio::time::{sleep_until, timeout};

use crate::peers::Peers;
use crate::reader::Reader;
use crate::trust::Tokens;

/// A proxy that takes longer hangs, or is cut off. It loses its stream, so that it holds up nobody else.
const PATIENCE: Duration = Duration::from_secs(3);
/// A proxy that has lost its server has another within this.
const RECONNECTION: Duration = Duration::from_millis(1200);

pub(crate) struct Inquirer {
    pub(crate) reader: Arc<Reader>,
    pub(crate) peers: Arc<Peers>,
    pub(crate) tokens: Arc<Tokens>,
}

impl Inquirer {
    pub(crate) async fn ask_everywhere(&self, question: Question) -> Result<Answers, Status> {
        let token = self
            .tokens
            .issue(Identity::ApiServer, Some(Time::now() + Duration::from_secs(3600)));
        let others = self.peers.others(&self.reader.state());
        let asking = others.into_iter().map(async |url| {
            let request = Request::post(path_of("proxies")).json(&question);
            let request = request.timeout(2 * PATIENCE);
            self.peers.client(url, &token)?.send(request).await?.json().await
        });
        let (own, of_others) = tokio::join!(self.ask_here(&question), join_all(asking));
        let mut all = own?;
        for outcome in of_others {
            match outcome {
                Ok(Answers { answers, is_partial }) => {
                    all.answers.extend(answers);
                    all.is_partial |= is_partial;
                }
                // Its proxies cannot have stayed with it.
                Err(ClientError::Unreachable(_)) => {}
                Err(_) => all.is_partial = true,
            }
        }
        all.answers
            .sort_by(|first, second| first.proxy.name.cmp(&second.proxy.name));
        Ok(all)
    }

    /// Each that answers has every change that was stored before this call.
    pub(crate) async fn ask_here(&self, question: &Question) -> Result<Answers, Status> {
        let cache = &self.reader.cache;
        let settled_at = cache.proxies().disturbed_at + RECONNECTION;
        sleep_until(settled_at).await;
        self.reader.catch_up().await?;
        let asked = cache.proxies().ask_all(question);
        let count = asked.len();
        let answers = join_all(asked.into_iter().map(async |(follower, answer)| {
            let answered = timeout(PATIENCE, answer).await;
            answered.inspect_err(|_| cache.proxies().end(follower)).ok()?.ok()
        }));
        let answers = Vec::from_iter(answers.await.into_iter().flatten());
        Ok(Answers {
            is_partial: answers.len() < count || cache.proxies().is_held(),
            answers,
        })
    }

    /// Returns once no proxy of this server sends to the allocation, and their requests have ended or had `patience`.
    pub(crate) async fn release_here(&self, allocation: Uid, patience: Duration) -> Result<(), Status> {
        self.ask_here(&Question::Presence).await?;
        let question = Question::Release(allocation, patience.as_millis() as u32);
        let asked = self.reader.cache.proxies().ask_all(&question);
        join_all(
            asked
                .into_iter()
                .map(|(_, answer)| timeout(patience + RECONNECTION, answer)),
        )
        .await;
        Ok(())
    }
}

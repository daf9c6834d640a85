//! The proxies of the ingress that follow this server.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use orch_api::Uid;
use orch_api::wire::ingress::{Answer, Message, Question};
use orch_routing::{FollowerId, Routing};
use orch_state::{State, Transition};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

pub(crate) struct Proxies {
    /// None until somebody first asks.
    routing: Option<Routing>,
    links: BTreeMap<FollowerId, Link>,
    /// When a proxy may last have lost its server, and so be on its way to another.
    pub(crate) disturbed_at: Instant,
}

/// Dropping it ends the stream.
struct Link {
    bell: mpsc::Sender<()>,
    unsent: VecDeque<(Uid, Question)>,
    unanswered: BTreeMap<Uid, oneshot::Sender<Answer>>,
}

/// However slow it is, all that waits for it is a set of subjects, and the questions that someone still waits for.
pub(crate) struct ProxyFollower {
    proxies: Arc<Mutex<Proxies>>,
    id: FollowerId,
    bell: mpsc::Receiver<()>,
}

impl Default for Proxies {
    fn default() -> Self {
        Self {
            routing: None,
            links: BTreeMap::new(),
            disturbed_at: Instant::now(),
        }
    }
}

impl Proxies {
    pub(super) fn apply(&mut self, state: &State, transition: &Transition) {
        if let Some(routing) = &mut self.routing {
            routing.apply(state, transition);
        }
    }

    pub(super) fn finish_commit(&mut self) {
        if self.routing.as_mut().is_some_and(Routing::take_news) {
            for link in self.links.values() {
                // If it is full, it rings already.
                let _ = link.bell.try_send(());
            }
        }
    }

    pub(crate) fn routing(&mut self, state: &State) -> &mut Routing {
        self.routing.get_or_insert_with(|| Routing::of(state))
    }

    pub(crate) fn is_held(&self) -> bool {
        self.routing.as_ref().is_some_and(Routing::is_held)
    }

    pub(crate) fn ask_all(&mut self, question: &Question) -> Vec<(FollowerId, oneshot::Receiver<Answer>)> {
        let ask = |(follower, link): (&FollowerId, &mut Link)| {
            let (sender, receiver) = oneshot::channel();
            let id = Uid::random();
            link.unanswered.retain(|_, asker| !asker.is_closed());
            link.unsent.retain(|(id, _)| link.unanswered.contains_key(id));
            link.unanswered.insert(id, sender);
            link.unsent.push_back((id, question.clone()));
            let _ = link.bell.try_send(());
            (*follower, receiver)
        };
        self.links.iter_mut().map(ask).collect()
    }

    pub(crate) fn answer(&mut self, id: Uid, answer: Answer) {
        if let Some(asker) = self.links.values_mut().find_map(|link| link.unanswered.remove(&id)) {
            // It may have stopped waiting.
            drop(asker.send(answer));
        }
    }

    pub(crate) fn end(&mut self, follower: FollowerId) {
        self.links.remove(&follower);
        self.disturbed_at = Instant::now();
        if let Some(routing) = &mut self.routing {
            routing.unfollow(follower);
        }
    }
}

impl ProxyFollower {
    pub(super) fn register(proxies: &Arc<Mutex<Proxies>>, state: &State) -> Self {
        let (sender, bell) = mpsc::channel(1);
        let mut locked = proxies.lock();
        let id = locked.routing(state).follow();
        let link = Link {
            bell: sender,
            unsent: VecDeque::new(),
            unanswered: BTreeMap::new(),
        };
        locked.links.insert(id, link);
        Self {
            proxies: proxies.clone(),
            id,
            bell,
        }
    }

    /// None once it has been ended. Safe to cancel.
    pub(crate) async fn next(&mut self) -> Option<Message> {
        loop {
            {
                let mut proxies = self.proxies.lock();
                if self.bell.is_closed() {
                    return None;
                }
                if let Some(update) = proxies.routing.as_mut()?.take_update(self.id) {
                    return Some(Message::Update(update));
                }
                if let Some((id, question)) = proxies.links.get_mut(&self.id)?.unsent.pop_front() {
                    return Some(Message::Question(id, question));
                }
            }
            self.bell.recv().await?;
        }
    }
}

impl Drop for ProxyFollower {
    fn drop(&mut self) {
        let mut proxies = self.proxies.lock();
        if !self.bell.is_closed() {
            proxies.end(self.id);
        }
    }
}

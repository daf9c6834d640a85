//! How all routes fare, for the console and the metrics, which ask often and must not hang on a proxy.

use std::sync::Arc;
use std::time::Duration;

use orch_api::Time;
use orch_api::wire::ingress::{Answers, Overview, Question};
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, timeout};

use super::inquirer::Inquirer;

/// However many pages are open, the proxies are asked no more often than this.
const FRESH_FOR: Duration = Duration::from_secs(1);
/// While the proxies are slow, what they last said stands in for this long.
const USABLE_FOR: Duration = Duration::from_secs(10);
/// Outlasts the inquirer's wait for proxies that are changing servers.
const PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Survey {
    inquirer: Arc<Inquirer>,
    latest: watch::Sender<Option<(Instant, Arc<Overview>)>>,
    asking: Arc<Mutex<()>>,
}

impl Survey {
    pub(crate) fn new(inquirer: Arc<Inquirer>) -> Self {
        Self {
            inquirer,
            latest: watch::Sender::new(None),
            asking: Arc::default(),
        }
    }

    /// If the proxies do not answer in time, it is partial and has only what is stored.
    pub(crate) async fn overview(self: &Arc<Self>) -> Arc<Overview> {
        if !self.has_routes() {
            return Arc::default();
        }
        let mut latest = self.latest.subscribe();
        if let Some(overview) = self.younger_than(FRESH_FOR) {
            return overview;
        }
        if let Ok(turn) = self.asking.clone().try_lock_owned() {
            let survey = self.clone();
            // By itself, as only a question that runs its course cuts off a proxy that hangs.
            tokio::spawn(async move {
                let answers = survey.inquirer.ask_everywhere(Question::Traffic(None)).await;
                let overview = survey.overview_with(answers.ok());
                survey.latest.send_replace(Some((Instant::now(), overview)));
                drop(turn);
            });
        }
        let _ = timeout(PATIENCE, latest.changed()).await;
        self.younger_than(USABLE_FOR)
            .unwrap_or_else(|| self.overview_with(None))
    }

    fn has_routes(&self) -> bool {
        let reader = &self.inquirer.reader;
        let state = reader.state();
        !state.names.is_empty() && reader.cache.proxies().routing(&state).has_routes()
    }

    fn younger_than(&self, age: Duration) -> Option<Arc<Overview>> {
        let (at, overview) = self.latest.borrow().clone()?;
        (at.elapsed() < age).then_some(overview)
    }

    fn overview_with(&self, answers: Option<Answers>) -> Arc<Overview> {
        let answers = answers.unwrap_or(Answers {
            answers: Vec::new(),
            is_partial: true,
        });
        let reader = &self.inquirer.reader;
        let state = reader.state();
        let mut proxies = reader.cache.proxies();
        orch_routing::overview(proxies.routing(&state), &state, None, answers, Time::now()).into()
    }
}

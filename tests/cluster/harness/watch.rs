//! A plain Kubernetes watch on notes, with nothing resumed behind the test's back.

use orch_api::{Event, Kind, Reason, ResourceVersion, Status};
use orch_client::{Client, ClientError, Request, Response};
use serde_json::{Value, from_value};

use super::{PATIENCE, key, seconds};

#[derive(Debug, PartialEq)]
pub(crate) enum Seen {
    /// The type of the event, and the note.
    Change(String, Box<Event>),
    Relist,
    End,
}

pub(crate) struct Watch(Response);

impl Watch {
    pub(crate) async fn open(client: &Client, after: ResourceVersion) -> Result<Self, ClientError> {
        let request = Request::get(Kind::Event.path(&key("")))
            .query("watch", true)
            .query("resourceVersion", after);
        client
            .send(request.query("fieldSelector", "reason=Note").timeout(seconds(5)))
            .await
            .map(Self)
    }

    pub(crate) async fn expect_next(&mut self) -> Seen {
        tokio::time::timeout(PATIENCE, self.next())
            .await
            .expect("the watch is silent")
    }

    pub(crate) async fn next(&mut self) -> Seen {
        let Ok(Some(line)) = self.0.line().await else {
            return Seen::End;
        };
        let mut event: Value = serde_json::from_slice(&line).unwrap();
        let object = event["object"].take();
        match event["type"].as_str().unwrap() {
            "ERROR" if from_value::<Status>(object.clone()).unwrap().reason == Reason::Expired => Seen::Relist,
            "ERROR" => Seen::End,
            change => Seen::Change(change.into(), from_value(object).unwrap()),
        }
    }
}

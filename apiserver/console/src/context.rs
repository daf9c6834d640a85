//! One request of a signed-in user. All that a page reads or a form writes goes through here, with that user's rights.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use futures::future::BoxFuture;
use http::Method;
use orch_api::wire::ingress::{Overview, RouteStatus};
use orch_api::{Identity, Kind, ObjectKey, Reason, Resource, Status, Text, Verb};
use orch_authorization::{Access, authorize};
use orch_state::{Entry, Filter, State};
use parking_lot::RwLockReadGuard;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::summaries::Summary;
use crate::{Fields, SummaryCache};

const LONGEST_ANSWER: usize = 8 << 20;

/// What the console needs of the API server that it runs in.
pub trait Host: Send + Sync {
    /// The whole cache, whatever the user may see.
    fn state(&self) -> RwLockReadGuard<'_, State>;
    fn summaries(&self) -> &SummaryCache;
    /// All of them, whatever the user may see, as they were a moment ago.
    fn routes(&self) -> BoxFuture<'_, Arc<Overview>>;
    /// Serves an API request as the user's own, so that it is authorized, limited and audited like any other.
    fn call(&self, request: Request) -> BoxFuture<'_, Response>;
}

pub struct PageContext {
    pub host: Box<dyn Host>,
    pub user: Identity,
    /// What a form must send back in [`Fields::FORM_TOKEN`].
    pub form_token: String,
    /// GET for a page, and POST for a form.
    pub method: Method,
    pub path: String,
    /// The query of a GET, or the form of a POST.
    pub fields: Fields,
}

impl PageContext {
    pub(crate) fn is_form(&self) -> bool {
        self.method == Method::POST
    }

    pub(crate) fn nothing_here(&self) -> Status {
        Status::new(Reason::NotFound, format!("the console has nothing at {}", self.path))
    }

    fn check(&self, verb: Verb, kind: Kind, subresource: &str, key: &ObjectKey) -> Result<(), Status> {
        authorize(
            &self.host.state(),
            &self.user,
            Access {
                verb,
                kind,
                subresource,
                key,
            },
        )
    }

    pub(crate) fn may(&self, verb: Verb, kind: Kind, subresource: &str, key: &ObjectKey) -> bool {
        self.check(verb, kind, subresource, key).is_ok()
    }

    /// Whether the user may list a kind in the whole cluster.
    pub(crate) fn sees_all(&self, kind: Kind) -> bool {
        self.may(Verb::List, kind, "", &ObjectKey::default())
    }

    /// The namespaces in which the user may do this.
    pub(crate) fn namespaces(&self, verb: Verb, kind: Kind) -> BTreeSet<Text> {
        let names = self
            .entries(&Filter::all(Kind::Namespace))
            .into_iter()
            .map(|entry| entry.key.name.clone());
        names
            .filter(|name| self.may(verb, kind, "", &ObjectKey::new(name, "")))
            .collect()
    }

    pub(crate) fn get<R: Resource>(&self, key: &ObjectKey) -> Result<R, Status> {
        R::from_json(self.entry(R::KIND, key)?.known()).map_err(internal)
    }

    pub(crate) fn get_json(&self, kind: Kind, key: &ObjectKey) -> Result<serde_json::Value, Status> {
        decode(self.entry(kind, key)?.known())
    }

    fn entry(&self, kind: Kind, key: &ObjectKey) -> Result<Arc<Entry>, Status> {
        self.check(Verb::Get, kind, "", key)?;
        let entry = self.host.state().get(kind, key).cloned();
        entry.ok_or_else(|| Status::not_found(kind, &key.name))
    }

    /// The matches that the user may list. It is refused only if it may list that kind nowhere.
    pub(crate) fn select(&self, filter: &Filter) -> Result<Vec<Arc<Entry>>, Status> {
        let is_visible = self.visibility(filter.kind)?;
        Ok(self
            .entries(filter)
            .into_iter()
            .filter(|entry| is_visible(&entry.key))
            .collect())
    }

    /// Decodes every match, so the filter must leave few.
    pub(crate) fn list<R: Resource>(&self, filter: &Filter) -> Result<Vec<R>, Status> {
        self.select(filter)?
            .iter()
            .map(|entry| R::from_json(entry.known()).map_err(internal))
            .collect()
    }

    /// The summaries of all that the user may list of a kind, in the order of their keys.
    pub(crate) fn summaries<B: Summary>(&self) -> Result<Vec<Arc<B>>, Status> {
        let is_visible = self.visibility(B::Of::KIND)?;
        let mut summaries = B::cache(self.host.summaries()).refresh(|| self.entries(&Filter::all(B::Of::KIND)));
        summaries.retain(|summary| is_visible(summary.key()));
        Ok(summaries)
    }

    /// Those of the jobs that the user may list.
    pub(crate) fn visible_routes<'a>(&self, overview: &'a Overview) -> Result<Vec<&'a RouteStatus>, Status> {
        let is_visible = self.visibility(Kind::Job)?;
        Ok(overview
            .routes
            .iter()
            .filter(|status| is_visible(&status.job))
            .collect())
    }

    fn visibility(&self, kind: Kind) -> Result<impl Fn(&ObjectKey) -> bool + use<>, Status> {
        let namespaces = match self.check(Verb::List, kind, "", &ObjectKey::default()) {
            Ok(()) => None,
            Err(refusal) => {
                let namespaces = self.namespaces(Verb::List, kind);
                if namespaces.is_empty() {
                    return Err(refusal);
                }
                Some(namespaces)
            }
        };
        Ok(move |key: &ObjectKey| namespaces.as_ref().is_none_or(|names| names.contains(&key.namespace)))
    }

    /// Copies only pointers, as the cache takes no change while it is locked.
    fn entries(&self, filter: &Filter) -> Vec<Arc<Entry>> {
        self.host.state().select(filter).cloned().collect()
    }

    /// A PATCH is a merge patch.
    pub(crate) async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, Status> {
        let body = serde_json::to_vec(body).map_err(internal)?;
        decode(&collect(self.call(method, path, body.into()).await?).await?)
    }

    /// The API's answer, if it is a success.
    pub(crate) async fn call(&self, method: Method, path: &str, body: Body) -> Result<Response, Status> {
        let media_type = if method == Method::PATCH {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header("content-type", media_type);
        let request = request.header("user-agent", "console").body(body).map_err(internal)?;
        let response = self.host.call(request).await;
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(decode(&collect(response).await?)?)
        }
    }
}

async fn collect(response: Response) -> Result<axum::body::Bytes, Status> {
    axum::body::to_bytes(response.into_body(), LONGEST_ANSWER)
        .await
        .map_err(internal)
}

pub(crate) fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T, Status> {
    serde_json::from_slice(json).map_err(internal)
}

pub(crate) fn internal(error: impl ToString) -> Status {
    Status::new(Reason::InternalError, error.to_string())
}

//! Which page or action a request is for.

use std::sync::Arc;

use axum::response::{IntoResponse, Redirect, Response};
use orch_api::{ObjectKey, Reason, Status};

use crate::parts::frame::{Page, failure};
use crate::{ROOT, Visit, actions, pages, paths};

/// The caller has checked that a form came from one of the console's own pages.
pub async fn serve(visit: Visit, is_form: bool) -> Response {
    let visit = Arc::new(visit);
    let outcome = if is_form { post(&visit).await } else { get(&visit).await };
    outcome.unwrap_or_else(|status| failure(&visit, &status, is_form))
}

fn segments(visit: &Visit) -> Vec<&str> {
    visit.path.strip_prefix(ROOT).unwrap_or_default().split('/').filter(|segment| !segment.is_empty()).collect()
}

async fn get(visit: &Arc<Visit>) -> Result<Response, Status> {
    match segments(visit)[..] {
        ["logs", namespace, name] => Ok(pages::job::log::stream(visit, &ObjectKey::new(namespace, name)).await),
        ["nodes", name, "usage"] => pages::node::usage(visit, name).await,
        _ => {
            let own = visit.clone();
            visit.host.census().compute(move || page(&own).map(|page| page.framed(&own).into_response())).await?
        }
    }
}

fn page(visit: &Visit) -> Result<Page, Status> {
    match segments(visit)[..] {
        [] => Ok(pages::overview::page(visit)),
        ["jobs"] => pages::jobs::page(visit),
        ["jobs", namespace, name] => pages::job::page(visit, &ObjectKey::new(namespace, name)),
        ["submit"] => pages::submit::page(visit),
        ["nodes"] => pages::nodes::page(visit),
        ["nodes", name] => pages::node::page(visit, name),
        ["volumes"] => pages::volumes::page(visit),
        ["control-plane"] => pages::control_plane::page(visit),
        _ => Err(nothing_here(visit)),
    }
}

async fn post(visit: &Visit) -> Result<Response, Status> {
    let back = match segments(visit)[..] {
        ["submit"] => return pages::submit::submitted(visit).await,
        ["jobs", namespace, name, action] => {
            let key = ObjectKey::new(namespace, name);
            actions::on_job(visit, &key, action).await.map(|()| paths::job(&key))?
        }
        ["nodes", name, action] => actions::on_node(visit, name, action).await.map(|()| paths::node(name))?,
        _ => return Err(nothing_here(visit)),
    };
    Ok(Redirect::to(&back).into_response())
}

pub(crate) fn nothing_here(visit: &Visit) -> Status {
    Status::new(Reason::NotFound, format!("the console has nothing at {}", visit.path))
}

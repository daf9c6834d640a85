//! Which page or action a request is for.

use std::sync::Arc;

use axum::response::{IntoResponse, Redirect, Response};
use orch_api::wire::ingress::Overview;
use orch_api::{ObjectKey, Status};

use crate::parts::frame::{Page, failure};
use crate::{PageContext, ROOT, actions, pages, paths};

/// The caller has checked that a form came from one of the console's own pages.
pub async fn serve(context: PageContext) -> Response {
    let context = Arc::new(context);
    let outcome = if context.is_form() {
        post(&context).await
    } else {
        get(&context).await
    };
    outcome.unwrap_or_else(|status| failure(&context, &status))
}

fn segments(context: &PageContext) -> Vec<&str> {
    context
        .path
        .strip_prefix(ROOT)
        .unwrap_or_default()
        .split('/')
        .filter(|segment| !segment.is_empty())
        .collect()
}

async fn get(context: &Arc<PageContext>) -> Result<Response, Status> {
    match segments(context)[..] {
        ["logs", namespace, name] => Ok(pages::job::log::stream(context, &ObjectKey::new(namespace, name)).await),
        ["nodes", name, "usage"] => pages::node::usage(context, name).await,
        _ => {
            let own = context.clone();
            let routes = if shows_routes(context) {
                context.host.routes().await
            } else {
                Arc::default()
            };
            context
                .host
                .summaries()
                .compute(move || page(&own, &routes).map(|page| page.framed(&own).into_response()))
                .await?
        }
    }
}

/// Other pages do not wait for the proxies.
fn shows_routes(context: &PageContext) -> bool {
    match segments(context)[..] {
        [] | ["routes"] => true,
        ["jobs", namespace, name] => {
            let state = context.host.state();
            state.names.of(&ObjectKey::new(namespace, name)).next().is_some()
        }
        _ => false,
    }
}

fn page(context: &PageContext, routes: &Overview) -> Result<Page, Status> {
    match segments(context)[..] {
        [] => Ok(pages::overview::page(context, routes)),
        ["jobs"] => pages::jobs::page(context),
        ["jobs", namespace, name] => pages::job::page(context, &ObjectKey::new(namespace, name), routes),
        ["routes"] => pages::routes::page(context, routes),
        ["submit"] => pages::submit::page(context),
        ["nodes"] => pages::nodes::page(context),
        ["nodes", name] => pages::node::page(context, name),
        ["volumes"] => pages::volumes::page(context),
        ["control-plane"] => pages::control_plane::page(context),
        _ => Err(context.nothing_here()),
    }
}

async fn post(context: &PageContext) -> Result<Response, Status> {
    let back = match segments(context)[..] {
        ["submit"] => return pages::submit::submitted(context).await,
        ["jobs", namespace, name, action] => {
            let key = ObjectKey::new(namespace, name);
            actions::on_job(context, &key, action)
                .await
                .map(|()| paths::job(&key))?
        }
        ["nodes", name, action] => actions::on_node(context, name, action)
            .await
            .map(|()| paths::node(name))?,
        _ => return Err(context.nothing_here()),
    };
    Ok(Redirect::to(&back).into_response())
}

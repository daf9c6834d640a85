//! What a request goes through on its way to a handler, and back. The first layer of a stack is the outermost.

mod audit;
mod authentication;
mod limits;
mod metrics;
mod middleware;
mod readiness;
mod span;
mod timeouts;
mod unread_body;

use tower::ServiceBuilder;

use self::audit::Audit;
use self::authentication::Authentication;
use self::limits::Limit;
use self::metrics::Measure;
use self::middleware::Middleware;
use self::readiness::RequireReady;
use self::span::RequestSpan;
use self::timeouts::Timeouts;
use self::unread_body::DiscardUnreadBody;
use crate::routes::Route;
use crate::service::HttpService;
use crate::wiring::Wiring;

/// A route is authenticated unless it is named here: the two probes, the issuer's documents, signing on, and the
/// console, which takes a session in place of a token.
pub(crate) fn around(route: Route, handler: HttpService, parts: &Wiring) -> HttpService {
    // The sender of a stream learns from its reset that nobody listens.
    let stack = ServiceBuilder::new().layer(DiscardUnreadBody.layer_if(!route.is_stream()));
    let measure = Measure {
        route: route.name(),
        metrics: parts.metrics.requests.clone(),
    };
    match route {
        Route::Health | Route::Readiness => stack.service(handler),
        // Public, and needed even while the store is away.
        Route::OpenIdConfiguration | Route::PublicKeys => stack.layer(measure.layer()).service(handler),
        Route::ConsolePage | Route::ConsoleForm => stack.layer(measure.layer()).service(handler),
        Route::SignOnOffer | Route::SignOnStep => stack
            .layer(measure.layer())
            .layer(RequireReady(parts.readiness.clone()).layer())
            .service(handler),
        _ => stack
            .layer(measure.layer())
            .layer(authentication(parts).layer())
            .layer(RequestSpan { route }.layer())
            .layer(
                Limit {
                    route,
                    limits: parts.limits.clone(),
                }
                .layer(),
            )
            .layer(Timeouts { route }.layer_if(timeouts::applies_to(route)))
            .layer(
                Audit {
                    route,
                    log: parts.audit_log.clone(),
                }
                .layer_if(audit::applies_to(route)),
            )
            .layer(RequireReady(parts.readiness.clone()).layer_if(route != Route::Metrics))
            .service(handler),
    }
}

/// For a request that fits no route. Only a known caller is told so.
pub(crate) fn around_refusal(handler: HttpService, parts: &Wiring) -> HttpService {
    ServiceBuilder::new()
        .layer(DiscardUnreadBody.layer())
        .layer(
            Measure {
                route: "Unknown",
                metrics: parts.metrics.requests.clone(),
            }
            .layer(),
        )
        .layer(authentication(parts).layer())
        .service(handler)
}

fn authentication(parts: &Wiring) -> Authentication {
    Authentication {
        authenticator: parts.authenticator.clone(),
        reader: parts.reader.clone(),
        peers: parts.peers.clone(),
    }
}

//! Turns a bearer token into the request's `Caller`.

use std::net::IpAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use orch_api::wire::SERVERS_HEADER;
use orch_api::{Reason, Status};

use super::middleware::Middleware;
use crate::limits::Connection;
use crate::peers::Peers;
use crate::reader::Reader;
use crate::request::{Caller, LimitedBody, Target, bearer_token, parse, required};
use crate::response::Reply;
use crate::service::HttpService;
use crate::trust::{Authenticator, Claims};

const ENROLMENT_BYTES: usize = 16 << 10;

#[derive(Clone)]
pub(super) struct Authentication {
    pub(super) authenticator: Arc<Authenticator>,
    pub(super) reader: Arc<Reader>,
    pub(super) peers: Arc<Peers>,
}

impl Authentication {
    /// Only for an enrolment, whose body is read here and put back.
    async fn returning_agent(&self, request: &mut Request, address: IpAddr) -> Result<Option<Claims>, Status> {
        let target = request.extensions().get::<Target>();
        let Some(target) = target.filter(|target| target.subresource == "enrol").cloned() else {
            return Ok(None);
        };
        let body = request.body_mut();
        let enrolment = async move {
            let bytes = LimitedBody::<ENROLMENT_BYTES>(std::mem::take(body))
                .bytes()
                .await
                .ok()?;
            *body = Body::from(bytes.clone());
            parse(&bytes).ok()
        };
        self.authenticator
            .authenticate_by_secret(&target.key, enrolment, address)
            .await
    }
}

impl Middleware for Authentication {
    async fn handle(&self, mut request: Request, next: &HttpService) -> Reply {
        let missing = || Status::new(Reason::Unauthorized, "this request needs a bearer token");
        let token = bearer_token(request.headers()).ok_or_else(missing)?;
        let address = required::<Arc<Connection>>(request.extensions())?.peer.ip();
        let claims = match self.authenticator.authenticate(token, address).await {
            Err(refusal) if self.authenticator.is_of_retired_key(token) => {
                self.returning_agent(&mut request, address).await?.ok_or(refusal)?
            }
            outcome => outcome?,
        };
        request
            .extensions_mut()
            .insert(Caller::new(self.reader.clone(), claims));

        let mut response = next.run(request).await;
        // Only those who are known learn where the other servers are.
        if let Some(servers) = self.peers.header() {
            response.headers_mut().insert(SERVERS_HEADER, servers);
        }
        Ok(response)
    }
}

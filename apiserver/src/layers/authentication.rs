//! Turns a bearer token into the request's `Caller`.

use std::sync::Arc;

use axum::extract::Request;
use orch_api::wire::SERVERS_HEADER;
use orch_api::{Reason, Status};

use super::middleware::Middleware;
use crate::limits::Connection;
use crate::peers::Peers;
use crate::reader::Reader;
use crate::request::{Caller, bearer_token, required};
use crate::response::Reply;
use crate::service::HttpService;
use crate::trust::Authenticator;

#[derive(Clone)]
pub(super) struct Authentication {
    pub(super) authenticator: Arc<Authenticator>,
    pub(super) reader: Arc<Reader>,
    pub(super) peers: Arc<Peers>,
}

impl Middleware for Authentication {
    async fn handle(&self, mut request: Request, next: &HttpService) -> Reply {
        let missing = || Status::new(Reason::Unauthorized, "this request needs a bearer token");
        let token = bearer_token(request.headers()).ok_or_else(missing)?;
        let address = required::<Arc<Connection>>(request.extensions())?.peer.ip();
        let claims = self.authenticator.authenticate(token, address).await?;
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

//! An issuer's address may have a path, below which verifiers ask for its two documents.

use std::sync::Arc;

use http::Uri;
use orch_api::Cluster;
use orch_api::wire::{JWKS_PATH, OPENID_CONFIGURATION_PATH};

use crate::reader::Reader;
use crate::service::HttpService;

pub(super) fn strip(reader: Arc<Reader>, routes: HttpService) -> HttpService {
    HttpService::from_fn(move |mut request| {
        for document in [OPENID_CONFIGURATION_PATH, JWKS_PATH] {
            let prefix = request.uri().path().strip_suffix(document).unwrap_or_default();
            if prefix.is_empty() {
                continue;
            }
            let cluster: Cluster = reader.state().object(&Cluster::key()).unwrap_or_default();
            if cluster
                .spec
                .issuer
                .parse()
                .is_ok_and(|issuer: Uri| issuer.path() == prefix)
            {
                *request.uri_mut() = Uri::from_static(document);
            }
        }
        routes.run(request)
    })
}

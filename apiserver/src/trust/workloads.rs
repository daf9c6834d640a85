//! A task that calls the API with its workload identity.

use std::net::IpAddr;

use orch_api::{Reason, Status, Time};
use orch_issuer::Bearer;

use super::tokens::Claims;
use crate::limits::Quota;
use crate::reader::Reader;

/// None if this cluster is not the token's issuer. `lookups` counts those that wait for the store, by address.
pub(super) async fn authenticate(
    reader: &Reader,
    lookups: &Quota,
    token: &str,
    from: IpAddr,
) -> Option<Result<Claims, Status>> {
    // The start of every JSON object whose first name begins with a letter. orch's own parts are spared the rest.
    if !token.starts_with("eyJ") {
        return None;
    }
    let bearer = Bearer::recognize(&reader.state(), token)?;
    let verify = || {
        let (identity, expires_at) = bearer.verify(&reader.state(), Time::now())?;
        Ok(Claims {
            expires_at: Some(expires_at),
            ..Claims::lasting(identity)
        })
    };
    if let Ok(claims) = verify() {
        return Some(Ok(claims));
    }
    // Its key or its allocation may be moments old, so only a current cache can refuse it.
    let Some(_counted) = lookups.take(&from.to_string(), 1) else {
        return Some(Err(Status::new(
            Reason::TooManyRequests,
            "too many unknown tokens are being looked up",
        )));
    };
    Some(reader.catch_up().await.and_then(|()| verify()))
}

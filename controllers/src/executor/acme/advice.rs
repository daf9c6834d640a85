//! Asks an authority when to renew, by RFC 9773. The library's own call refuses an answer without `Retry-After`.

use bytes::Bytes;
use instant_acme::Error;
use orch_api::Time;
use serde_json::Value;

use super::failure::explain;
use super::transport::Transport;
use crate::errand::acme::{Advice, Failure};

pub(super) async fn ask(transport: &Transport, directory: &str, id: &str) -> Result<Option<Advice>, Failure> {
    let asking = async {
        let directory = get(transport, directory).await?;
        let Some(base) = directory["renewalInfo"].as_str() else {
            return Ok(None);
        };
        let answer = get(transport, &format!("{}/{id}", base.trim_end_matches('/'))).await?;
        let time = |end: &str| answer["suggestedWindow"][end].as_str()?.parse::<Time>().ok();
        match (time("start"), time("end")) {
            (Some(start), Some(end)) if start < end => Ok(Some(Advice {
                window: start..end,
                ask_after: transport.last().retry_after,
            })),
            _ => Err(Error::Str("suggestedWindow")),
        }
    };
    asking.await.map_err(|error| explain(&error, transport.last()))
}

async fn get(transport: &Transport, url: &str) -> Result<Value, Error> {
    let response = transport.send(http::Request::get(url).body(Bytes::new())?).await?;
    if !response.status().is_success() {
        return Err(Error::Str("a successful answer"));
    }
    Ok(serde_json::from_slice(response.body())?)
}

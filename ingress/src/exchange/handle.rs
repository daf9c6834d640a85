//! Decides what a request gets: a refusal, a challenge's answer, a redirect, or an instance's answer.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, LOCATION, TRANSFER_ENCODING, UPGRADE};
use http::request::Parts;
use http::uri::Authority;
use http::{HeaderValue, Request, Response, StatusCode, Version};
use hyper::body::{Body, Incoming};
use hyper::upgrade::OnUpgrade;

use super::answer::{Answer, Content};
use super::attempts::Attempts;
use super::client::{Client, Origin};
use super::forward::forward;
use super::record::Record;
use super::refusal::Refusal;
use super::{headers, screening, tunnel};
use crate::downstream::framing::Head;
use crate::proxy::Proxy;
use crate::table::Target;
use crate::upstream::{Protocol, Upload, UploadError};

const CHALLENGES: &str = "/.well-known/acme-challenge/";

/// With both ends of a tunnel, if that is what follows.
type Outcome = (Response<Content>, Option<[OnUpgrade; 2]>);

pub(crate) fn handle(client: Arc<Client>, request: Request<Incoming>) -> impl Future<Output = Response<Answer>> {
    // At once, before anything more is read.
    let (open, head) = client.watch.begin_request();
    async move {
        let (request, body) = request.into_parts();
        let is_http1 = request.version < Version::HTTP_2;
        let origin = client.origin(&request.headers);
        let mut record = Record::new(client.clone(), open, origin.address, Some(&request));
        let outcome = respond(&client.proxy, request, body, head, &origin, &mut record).await;
        let ends_connection = outcome.as_ref().is_err_and(|refusal| refusal.ends_connection());
        let (mut response, tunnel) = outcome.unwrap_or_else(|refusal| {
            record.note_refusal(refusal);
            (own(refusal.status(), format!("{}\n", refusal.words())), None)
        });
        let mut record = Some(record);
        if let Some((ends, record)) = tunnel.and_then(|ends| Some((ends, record.take()?))) {
            tokio::spawn(tunnel::after_upgrade(ends, record));
        } else if is_http1 && (ends_connection || client.watch.is_stopping()) {
            response
                .headers_mut()
                .insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response.map(|content| Answer { content, record })
    }
}

async fn respond(
    proxy: &Proxy,
    mut request: Parts,
    body: Incoming,
    head: Head,
    origin: &Origin,
    record: &mut Record,
) -> Result<Outcome, Refusal> {
    let authority = screening::screen(&request, head)?;
    let (host, uri) = (screening::host_of(&authority), request.uri.clone());
    let (host, path) = (&*host, uri.path());
    let (target, needs_tls) = {
        let table = proxy.table.read();
        if let Some(answer) = path
            .strip_prefix(CHALLENGES)
            .and_then(|token| table.challenge(host, token))
        {
            record.note_answer(StatusCode::OK, false);
            return Ok((own(StatusCode::OK, answer.into()), None));
        }
        let alias = host
            .strip_suffix(".localhost")
            .filter(|it| proxy.settings.is_local && table.has_host(it));
        let host = alias.unwrap_or(host);
        let target = Target::Http { host, path };
        let backend = table.backend(target).ok_or(Refusal::NoRoute)?;
        record.meter = Some(backend.meter.clone());
        (target, backend.needs_tls && !proxy.settings.is_local)
    };
    if needs_tls && !origin.is_encrypted {
        record.note_answer(StatusCode::PERMANENT_REDIRECT, false);
        return Ok((redirect(proxy, &authority, &request)?, None));
    }

    let protocol = headers::protocol_for(&request);
    // A gRPC stream may be endless, and has deadlines of its own.
    let limits = (protocol == Protocol::Http1).then_some(&proxy.settings);
    let room = limits.map(|limits| limits.max_body.0);
    let length = body.size_hint().exact();
    if room.is_some() && length > room {
        return Err(Refusal::Upload(UploadError::TooLarge));
    }
    let upgrade = headers::wanted_upgrade(&request).zip(request.extensions.remove::<OnUpgrade>());
    let upload = if body.is_end_stream() {
        Upload::default()
    } else {
        Upload::new(body, room, record.open.clone())
    };
    headers::for_instance(&mut request, &authority, origin, protocol, upload.size_hint().exact());
    if let Some((wanted, _)) = &upgrade {
        headers::set_upgrade(&mut request.headers, wanted.clone());
    }
    let attempts = Attempts::new(proxy, target, record.began_at);
    let patience = limits.map(|limits| limits.timeout.0);
    let request = Request::from_parts(request, upload);
    let (response, connection) = forward(request, protocol, patience, attempts, record).await?;
    let outcome = for_client(response, upgrade.map(|(_, client_end)| client_end))?;
    record.connection = Some(connection);
    record.note_answer(outcome.0.status(), is_error(&outcome.0, protocol));
    Ok(outcome)
}

fn for_client(mut response: Response<Incoming>, client_end: Option<OnUpgrade>) -> Result<Outcome, Refusal> {
    let is_switching = response.status() == StatusCode::SWITCHING_PROTOCOLS;
    let switched_to = is_switching.then(|| response.headers().get(UPGRADE).cloned()).flatten();
    // The body was read by its chunks, so a length beside them means nothing.
    let is_chunked = response.headers().contains_key(TRANSFER_ENCODING);
    headers::remove_own(response.headers_mut(), |name| is_chunked && name == CONTENT_LENGTH);
    *response.version_mut() = Version::HTTP_11;
    let mut tunnel = None;
    if is_switching {
        let (protocol, client_end) = switched_to.zip(client_end).ok_or(Refusal::NoAnswer)?;
        headers::set_upgrade(response.headers_mut(), protocol);
        tunnel = Some([client_end, hyper::upgrade::on(&mut response)]);
    }
    Ok((response.map(Content::Instance), tunnel))
}

/// gRPC answers 200, and has a status of its own. These are UNKNOWN, INTERNAL, UNAVAILABLE and DATA_LOSS.
fn is_error(response: &Response<Content>, protocol: Protocol) -> bool {
    let grpc_status = || response.headers().get("grpc-status").map(HeaderValue::as_bytes);
    response.status().as_u16() >= 500
        || protocol == Protocol::Http2 && matches!(grpc_status(), Some(b"2" | b"13" | b"14" | b"15"))
}

fn own(status: StatusCode, text: String) -> Response<Content> {
    let mut response = Response::new(Content::Own(Bytes::from(text)));
    *response.status_mut() = status;
    (response.headers_mut()).insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}

fn redirect(proxy: &Proxy, authority: &Authority, request: &Parts) -> Result<Response<Content>, Refusal> {
    // A client that used the usual port came through something that maps the usual ports.
    let is_direct = authority.port_u16().is_some_and(|port| port != 80);
    let port = proxy.https_port.get().filter(|port| is_direct && **port != 443);
    let port = port.map(|port| format!(":{port}")).unwrap_or_default();
    let rest = request
        .uri
        .path_and_query()
        .map(|it| it.as_str())
        .filter(|it| it.starts_with('/'));
    let location = format!("https://{}{port}{}", authority.host(), rest.unwrap_or("/"));
    let mut response = own(StatusCode::PERMANENT_REDIRECT, String::new());
    (response.headers_mut()).insert(LOCATION, location.try_into().map_err(|_| Refusal::BadPath)?);
    Ok(response)
}

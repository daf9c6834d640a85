//! A provider that signs whatever a test asks for, rotates refresh tokens, and can fail in several ways.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use orch_api::Time;
use ring::digest::{SHA256, digest};
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::with;

type Fields = BTreeMap<String, String>;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Health {
    #[default]
    Up,
    Failing,
    Hanging,
}

#[derive(Default)]
pub(super) struct Strings {
    issuer: String,
    pub(super) health: Health,
    /// The seed of the key that it publishes and signs with.
    pub(super) key: u8,
    pub(super) key_requests: usize,
    /// What differs from the usual in the tokens of a sign-in.
    pub(super) claims: Value,
    /// The only one that works.
    pub(super) refresh_token: Option<String>,
    pub(super) grants: usize,
    /// The request that the one valid code answers.
    asked: Option<Fields>,
}

pub(super) struct Puppet {
    pub(super) issuer: String,
    strings: Arc<Mutex<Strings>>,
    _serving: JoinSet<()>,
}

pub(super) fn now() -> u64 {
    Time::now().since(Time::default()).as_secs()
}

pub(super) fn key_pair(seed: u8) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap()
}

pub(super) fn jwt(header: Value, claims: &Value, sign: impl FnOnce(&[u8]) -> Vec<u8>) -> String {
    let signed = [&header, claims]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".");
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(sign(signed.as_bytes())))
}

/// It names the key `named`.
pub(super) fn signed(claims: &Value, named: u8, seed: u8) -> String {
    let header = json!({"alg": "EdDSA", "kid": named.to_string()});
    jwt(header, claims, |message| key_pair(seed).sign(message).as_ref().into())
}

impl Puppet {
    pub(super) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let issuer = format!("http://{}", listener.local_addr().unwrap());
        let strings = Arc::new(Mutex::new(Strings {
            issuer: issuer.clone(),
            claims: json!({}),
            ..Strings::default()
        }));
        let shared = strings.clone();
        let mut serving = JoinSet::new();
        serving.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let strings = shared.clone();
                let service = service_fn(move |request| serve(strings.clone(), request));
                connections
                    .spawn(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        Self {
            issuer,
            strings,
            _serving: serving,
        }
    }

    pub(super) fn strings(&self) -> MutexGuard<'_, Strings> {
        self.strings.lock().unwrap()
    }

    /// Ann's, of the group `shop`, but for `change`.
    pub(super) fn claims(&self, change: Value) -> Value {
        with(self.strings().usual_claims(), change)
    }

    pub(super) fn token(&self, change: Value) -> String {
        let key = self.strings().key;
        signed(&self.claims(change), key, key)
    }
}

async fn serve(strings: Arc<Mutex<Strings>>, request: Request<Incoming>) -> hyper::Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let encoded = head.uri.query().map_or(&body[..], str::as_bytes);
    let fields: Fields = form_urlencoded::parse(encoded).into_owned().collect();
    let health = strings.lock().unwrap().health;
    let (code, answer) = match health {
        Health::Up => strings.lock().unwrap().answer(head.uri.path(), fields),
        Health::Failing => (502, Value::Null),
        Health::Hanging => std::future::pending().await,
    };
    let response = Response::builder()
        .status(code)
        .header("location", answer.as_str().unwrap_or_default());
    Ok(response.body(answer.to_string().into()).unwrap())
}

impl Strings {
    fn usual_claims(&self) -> Value {
        json!({
            "iss": self.issuer, "aud": "orch", "iat": now(), "exp": now() + 600,
            "sub": "u-17", "email": "ann@example.com", "email_verified": true, "groups": ["shop"],
        })
    }

    fn answer(&mut self, path: &str, fields: Fields) -> (u16, Value) {
        let at = |path: &str| format!("{}{path}", self.issuer);
        match path {
            "/keys" => {
                self.key_requests += 1;
                let x = BASE64_URL_SAFE_NO_PAD.encode(key_pair(self.key).public_key());
                (
                    200,
                    json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": self.key.to_string(), "x": x}]}),
                )
            }
            "/authorize" => {
                let back = format!("{}?code=the-code&state={}", fields["redirect_uri"], fields["state"]);
                self.asked = Some(fields);
                (302, back.into())
            }
            "/token" => self
                .grant(&fields)
                .map_or((400, json!({"error": "invalid_grant"})), |tokens| (200, tokens)),
            "/revoke" => {
                self.refresh_token.take_if(|token| *token == fields["token"]);
                (200, json!({}))
            }
            _ => {
                let document = json!({
                    "issuer": self.issuer, "jwks_uri": at("/keys"), "authorization_endpoint": at("/authorize"),
                    "token_endpoint": at("/token"), "revocation_endpoint": at("/revoke"),
                });
                (200, document)
            }
        }
    }

    fn grant(&mut self, fields: &Fields) -> Option<Value> {
        let mut claims = with(self.usual_claims(), json!({"jti": self.grants}));
        if fields["grant_type"] == "refresh_token" {
            // A second use ends the login, as at providers that look out for theft.
            self.refresh_token
                .take()
                .filter(|token| *token == fields["refresh_token"])?;
        } else {
            let asked = self.asked.take()?;
            let challenge = BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, fields["code_verifier"].as_bytes()));
            (asked["code_challenge"] == challenge && asked["redirect_uri"] == fields["redirect_uri"]).then_some(())?;
            claims["nonce"] = json!(asked["nonce"]);
        }
        self.grants += 1;
        self.refresh_token = Some(format!("refresh-{}", self.grants));
        let id_token = signed(&with(claims, self.claims.clone()), self.key, self.key);
        Some(json!({"id_token": id_token, "refresh_token": self.refresh_token}))
    }
}

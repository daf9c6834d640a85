//! The cluster's account with an authority.

use instant_acme::{AccountBuilder, Error, Key};
use orch_api::Secret;
use orch_client::Client;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;

use super::failure::explain;
use super::transport::Transport;
use crate::errand::acme::{ACCOUNT_KEY, Account, Authority, Failure, Fault};

pub(super) struct Session {
    pub(super) account: instant_acme::Account,
    pub(super) transport: Transport,
    pub(super) directory: String,
}

impl Session {
    pub(super) async fn resume(client: &Client, Account { authority, url }: &Account) -> Result<Self, Failure> {
        let (_, key) = stored_key(client, authority).await?;
        let transport = Transport::to(authority).await?;
        let directory = authority.directory.clone();
        let account = builder(&transport).from_parts(url.clone(), key, directory.clone());
        Ok(Self {
            account: account.await.map_err(|error| explain(&error, transport.last()))?,
            transport,
            directory,
        })
    }

    pub(super) fn explain(&self, error: Error) -> Failure {
        explain(&error, self.transport.last())
    }
}

/// Returns the account's URL. An authority has one account for a key, so this can be repeated.
pub(super) async fn register(client: &Client, authority: &Authority, email: &str) -> Result<String, Failure> {
    let (key, encoded) = stored_key(client, authority).await?;
    let transport = Transport::to(authority).await?;
    let registering = async {
        let creating = builder(&transport).create_from_key((key, encoded.into()), authority.directory.clone());
        let (account, _) = creating.await?;
        if !email.is_empty() {
            account.update_contacts(&[&format!("mailto:{email}")]).await?;
        }
        Ok(account.id().to_owned())
    };
    registering.await.map_err(|error| explain(&error, transport.last()))
}

fn builder(transport: &Transport) -> AccountBuilder {
    instant_acme::Account::builder_with_http(Box::new(transport.clone()))
}

async fn stored_key(client: &Client, authority: &Authority) -> Result<(Key, PrivatePkcs8KeyDer<'static>), Failure> {
    let place = authority.secret();
    let secret: Secret = client.get(&place).await?;
    let key = secret.data.get(ACCOUNT_KEY).and_then(|pem| {
        let encoded = PrivatePkcs8KeyDer::from_pem_slice(&pem.0).ok()?;
        Some((Key::from_pkcs8_der(encoded.clone_key()).ok()?, encoded))
    });
    key.ok_or_else(|| {
        let message = format!("the Secret {place} has no P-256 key as {ACCOUNT_KEY}; delete it to get a new account");
        Failure::new(Fault::Passing, message)
    })
}

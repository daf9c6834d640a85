//! The console's sign-in links and sessions. They are signed, so any server can check one, and the API takes neither.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use orch_api::{Identity, ObjectKey, Person, Reason, Status, Time, Token, Uid, V0_2};
use orch_authorization::check_credential;
use orch_state::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::tokens::{Claims, Purpose, Tokens};
use super::vintage::Vintage;

const PREFIX: &str = "1.";
/// Encoded and signed, this much stays within the 4096 bytes of a cookie.
const LARGEST_PERSON: usize = 2700;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Ticket {
    pub(crate) id: Uid,
    pub(crate) identity: Identity,
    pub(crate) expires_at: Time,
    /// The last revocation of the administrator's credentials before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-since" = V0_2))]
    pub(crate) dated: Option<Time>,
}

impl Ticket {
    /// Only people get one, and it never outlasts their token.
    pub(crate) fn new(state: &State, mut identity: Identity, lifetime: Duration) -> Result<Self, Status> {
        check_credential(state, &identity)?;
        let expiry = match &mut identity {
            Identity::Admin => None,
            Identity::User { name, .. } => state.object::<Token>(&ObjectKey::global(name)).map(|it| it.expires_at),
            Identity::Person(person) => {
                fit_in_cookie(state, person)?;
                Some(person.expires_at)
            }
            other => {
                return Err(Status::new(
                    Reason::Forbidden,
                    format!("{other} may not use the console"),
                ));
            }
        };
        let longest = Time::now() + lifetime;
        let expires_at = expiry.map_or(longest, |expiry| expiry.min(longest));
        Ok(Self {
            id: Uid::random(),
            dated: None,
            identity,
            expires_at,
        })
    }

    /// Takes over the date of the credential that it is made for, so as to be revoked with that.
    pub(crate) fn dated(self, dated: Option<Time>) -> Self {
        Self { dated, ..self }
    }

    /// A bearer token with the same rights and lifetime.
    pub(crate) fn token(&self, tokens: &Tokens) -> String {
        tokens.token(Claims {
            expires_at: Some(self.expires_at),
            dated: self.dated,
            ..Claims::lasting(self.identity.clone())
        })
    }

    /// It ends with the credential that it was made for.
    pub(crate) fn check(&self, state: &State) -> Result<(), Status> {
        let vintage = Vintage {
            dated: self.dated,
            keys: None,
        };
        vintage.check(state, &self.identity)?;
        check_credential(state, &self.identity)
    }

    pub(crate) fn seal(&self, tokens: &Tokens, purpose: Purpose) -> String {
        let signed = format!(
            "{PREFIX}{}",
            BASE64_URL_SAFE_NO_PAD.encode(serde_json::json!(self).to_string())
        );
        format!(
            "{signed}.{}",
            BASE64_URL_SAFE_NO_PAD.encode(tokens.sign(purpose, signed.as_bytes()))
        )
    }

    /// None unless this cluster sealed it for this purpose, and it has not expired.
    pub(crate) fn open(tokens: &Tokens, purpose: Purpose, sealed: &str, now: Time) -> Option<Self> {
        let (signed, signature) = sealed.rsplit_once('.')?;
        if !tokens.has_signed(
            purpose,
            signed.as_bytes(),
            &BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?,
        ) {
            return None;
        }
        let json = BASE64_URL_SAFE_NO_PAD.decode(signed.strip_prefix(PREFIX)?).ok()?;
        serde_json::from_slice(&json)
            .ok()
            .filter(|ticket: &Self| now < ticket.expires_at)
    }

    /// What proves that a form comes from a page of this session.
    pub(crate) fn form_token(&self, tokens: &Tokens) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(tokens.sign(Purpose::Form, self.id.to_string().as_bytes()))
    }

    pub(crate) fn has_form_token(&self, tokens: &Tokens, shown: &str) -> bool {
        let signature = BASE64_URL_SAFE_NO_PAD.decode(shown).unwrap_or_default();
        tokens.has_signed(Purpose::Form, self.id.to_string().as_bytes(), &signature)
    }
}

/// Of too many groups, a session keeps those that give it a right now.
fn fit_in_cookie(state: &State, person: &mut Person) -> Result<(), Status> {
    let fits = |person: &Person| serde_json::json!(person).to_string().len() <= LARGEST_PERSON;
    if !fits(person) {
        person.groups.retain(|group| state.grants.is_bound_group(group));
    }
    if fits(person) {
        return Ok(());
    }
    let message = format!(
        "{} of your groups have roles, which is more than a session holds",
        person.groups.len()
    );
    Err(Status::new(Reason::Forbidden, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_serves_one_purpose_in_one_cluster_until_it_expires() {
        let tokens = Tokens::new(&[1; 32]);
        let now = Time::now();
        let new = |identity| Ticket::new(&State::default(), identity, Duration::from_secs(60));
        let ticket = new(Identity::Admin).unwrap();
        let other = new(Identity::Admin).unwrap();
        let link = ticket.seal(&tokens, Purpose::SignInLink);
        assert_eq!(
            Ticket::open(&tokens, Purpose::SignInLink, &link, now).unwrap().id,
            ticket.id
        );
        assert!(Ticket::open(&tokens, Purpose::SignInLink, &link, ticket.expires_at).is_none());
        assert!(Ticket::open(&tokens, Purpose::Session, &link, now).is_none());
        assert!(Ticket::open(&Tokens::new(&[2; 32]), Purpose::SignInLink, &link, now).is_none());
        assert!(tokens.verify(&link, now).is_err() && new(Identity::Joiner).is_err());

        assert!(ticket.has_form_token(&tokens, &ticket.form_token(&tokens)));
        assert!(!ticket.has_form_token(&tokens, &other.form_token(&tokens)) && !ticket.has_form_token(&tokens, ""));
    }

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default()
            .with::<Ticket>("ticket")
            .assert_compatible("ticket");
    }
}

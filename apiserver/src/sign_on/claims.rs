//! Whom a token stands for, by what it says. Its signature is checked elsewhere.

use std::time::Duration;

use orch_api::{IdentityProvider, IdentityProviderSpec, Person, Span, Time};
use orch_jwt::Jwt;
use serde_json::Value;

/// By how much a provider's clock may be ahead. An expiry gets no such allowance.
const CLOCK_SKEW: Duration = Duration::from_secs(60);
const LONGEST_NAME: usize = 255;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum ClaimError {
    #[error("the token's issuer is not {0}")]
    Issuer(String),
    #[error("the token's audience is not {0:?}")]
    Audience(String),
    #[error("the token has several audiences, and was issued to another client")]
    OtherClient,
    #[error("the token lacks the claim {0:?}")]
    Missing(String),
    #[error("the token's claim {0:?} is not a name of up to {LONGEST_NAME} characters")]
    NotAName(String),
    #[error("the token's claim {0:?} is not a list of groups")]
    NotGroups(String),
    #[error("the token expired at {0}")]
    Expired(Time),
    #[error("the token is not valid before {0}; check the clocks")]
    Early(Time),
    #[error("the token was issued at {0}, and is older than the maxTokenAge of {1}")]
    TooOld(Time, Span),
    #[error("the token's claim {0:?} does not have the required value")]
    Required(String),
    #[error("the provider has not verified the token's e-mail address")]
    UnverifiedEmail,
}

pub(super) fn person_of(jwt: &Jwt, provider: &IdentityProvider, now: Time) -> Result<Person, ClaimError> {
    let IdentityProvider { metadata, spec, .. } = provider;
    check_parties(jwt, spec)?;
    let expires_at = check_times(jwt, spec.max_token_age, now)?;
    for (name, wanted) in &spec.required_claims {
        if !fits(
            claim(jwt, name).ok_or_else(|| ClaimError::Missing(name.clone()))?,
            wanted,
        ) {
            return Err(ClaimError::Required(name.clone()));
        }
    }
    // Some providers never say, as they hand out only their own addresses. Others say it in a string.
    let is_unverified = claim(jwt, "email_verified").is_some_and(|value| !fits(value, "true"));
    if is_unverified && (spec.username_claim == "email" || spec.required_claims.contains_key("email")) {
        return Err(ClaimError::UnverifiedEmail);
    }
    let groups = groups_in(jwt, &spec.groups_claim)?;
    Ok(Person {
        provider: metadata.name.to_string(),
        provider_uid: metadata.uid,
        provider_generation: metadata.generation,
        name: name_in(jwt, &spec.username_claim)?,
        subject: name_in(jwt, IdentityProviderSpec::SUBJECT)?,
        groups: Vec::from_iter(groups.iter().map(|group| format!("{}:{group}", metadata.name))),
        expires_at,
    })
}

fn check_parties(jwt: &Jwt, spec: &IdentityProviderSpec) -> Result<(), ClaimError> {
    if jwt.text("iss") != Some(&spec.issuer) {
        return Err(ClaimError::Issuer(spec.issuer.clone()));
    }
    let audiences = jwt.texts("aud");
    if !audiences.contains(&spec.client_id.as_str()) {
        return Err(ClaimError::Audience(spec.client_id.clone()));
    }
    if audiences.len() > 1 && jwt.text("azp").is_some_and(|client| client != spec.client_id) {
        return Err(ClaimError::OtherClient);
    }
    Ok(())
}

/// When the token stops counting.
fn check_times(jwt: &Jwt, max_age: Span, now: Time) -> Result<Time, ClaimError> {
    let time = |name: &str| {
        let seconds = jwt.seconds(name).ok_or_else(|| ClaimError::Missing(name.into()))?;
        Ok(Time::default() + Duration::from_secs(seconds))
    };
    let expires_at = time("exp")?;
    let issued_at = time("iat")?;
    let begins_at = issued_at.max(time("nbf").unwrap_or_default());
    if expires_at <= now {
        Err(ClaimError::Expired(expires_at))
    } else if begins_at > now + CLOCK_SKEW {
        Err(ClaimError::Early(begins_at))
    } else if issued_at + max_age.0 <= now {
        Err(ClaimError::TooOld(issued_at, max_age))
    } else {
        Ok(expires_at.min(issued_at + max_age.0))
    }
}

/// A name may hold dots itself, as one that is a URL does.
fn claim<'a>(jwt: &'a Jwt, name: &str) -> Option<&'a Value> {
    let nested = || {
        let mut path = name.split('.');
        let outermost = jwt.claims.get(path.next()?)?;
        path.try_fold(outermost, |value, part| value.get(part))
    };
    jwt.claims.get(name).or_else(nested).filter(|value| !value.is_null())
}

fn fits(value: &Value, wanted: &str) -> bool {
    let matches = |text: &str| {
        wanted
            .strip_suffix('*')
            .map_or(text == wanted, |stem| text.starts_with(stem))
    };
    match value {
        Value::String(text) => matches(text),
        Value::Bool(_) | Value::Number(_) => matches(&value.to_string()),
        Value::Array(entries) => entries.iter().any(|entry| fits(entry, wanted)),
        Value::Null | Value::Object(_) => false,
    }
}

fn is_name(text: &str) -> bool {
    (1..=LONGEST_NAME).contains(&text.len()) && !text.contains(char::is_control)
}

fn name_in(jwt: &Jwt, name: &str) -> Result<String, ClaimError> {
    let value = claim(jwt, name).ok_or_else(|| ClaimError::Missing(name.into()))?;
    let text = value.as_str().filter(|text| is_name(text));
    text.map(String::from).ok_or_else(|| ClaimError::NotAName(name.into()))
}

/// Providers leave the claim out for someone who is in no group, and some give a single one bare.
fn groups_in<'a>(jwt: &'a Jwt, name: &str) -> Result<Vec<&'a str>, ClaimError> {
    let entries = match claim(jwt, name).filter(|_| !name.is_empty()) {
        None => &[],
        Some(Value::Array(entries)) => entries.as_slice(),
        Some(one) => std::slice::from_ref(one),
    };
    let groups: Option<Vec<_>> = entries.iter().map(Value::as_str).collect();
    let mut groups = groups.ok_or_else(|| ClaimError::NotGroups(name.into()))?;
    groups.retain(|group| is_name(group));
    groups.sort_unstable();
    groups.dedup();
    Ok(groups)
}

#[cfg(test)]
mod tests {
    use orch_jwt::Header;
    use serde_json::json;

    use super::ClaimError::*;
    use super::*;

    fn at(seconds: u64) -> Time {
        Time::default() + Duration::from_secs(seconds)
    }

    fn changed(mut base: Value, change: &Value) -> Value {
        base.as_object_mut()
            .unwrap()
            .extend(change.as_object().unwrap().clone());
        base
    }

    /// At 1000 s.
    fn judge(spec: &Value, claims: &Value) -> Result<Person, ClaimError> {
        let usual = json!({"issuer": "https://a", "clientId": "orch", "usernameClaim": "email", "maxTokenAge": "500s"});
        let provider = json!({"metadata": {"name": "corp"}, "spec": changed(usual, spec)});
        let usual = json!({"iss": "https://a", "aud": "orch", "sub": "7", "email": "a@b", "iat": 900, "exp": 1100});
        let token = orch_jwt::encode(&Header::default(), &changed(usual, claims), |_| Ok::<_, ()>(vec![])).unwrap();
        person_of(
            &Jwt::parse(&token).unwrap(),
            &serde_json::from_value(provider).unwrap(),
            at(1000),
        )
    }

    #[test]
    fn a_token_counts_only_for_its_own_client_and_within_its_time() {
        for (claims, expected) in [
            (json!({}), Ok(at(1100))),
            (json!({"iss": "https://a/"}), Err(Issuer("https://a".into()))),
            (json!({"aud": ["x", "orch"]}), Ok(at(1100))),
            (json!({"aud": ["x", "orch"], "azp": "x"}), Err(OtherClient)),
            (json!({"aud": null}), Err(Audience("orch".into()))),
            (json!({"exp": 1001}), Ok(at(1001))),
            (json!({"exp": 1000}), Err(Expired(at(1000)))),
            (json!({"exp": "never"}), Err(Missing("exp".into()))),
            (json!({"exp": 1e300}), Ok(at(1400))),
            (json!({"nbf": 1060}), Ok(at(1100))),
            (json!({"nbf": 1061}), Err(Early(at(1061)))),
            (json!({"iat": 1061}), Err(Early(at(1061)))),
            (json!({"iat": 501}), Ok(at(1001))),
            (json!({"iat": 500}), Err(TooOld(at(500), Span::seconds(500)))),
            (json!({"email_verified": "true"}), Ok(at(1100))),
            (json!({"email_verified": false}), Err(UnverifiedEmail)),
            (json!({"email": "a\nb"}), Err(NotAName("email".into()))),
            (json!({"sub": null}), Err(Missing("sub".into()))),
        ] {
            let outcome = judge(&json!({}), &claims).map(|person| person.expires_at);
            assert_eq!(outcome, expected, "{claims}");
        }
    }

    #[test]
    fn a_required_claim_must_fit_whole() {
        for (wanted, found, is_taken) in [
            (json!("acme"), json!("acme"), true),
            (json!("acme"), json!("acme-evil"), false),
            (json!("acme/*"), json!("acme/shop"), true),
            (json!("acme/*"), json!("not-acme/shop"), false),
            (json!(7), json!("7"), true),
            (json!(true), json!(true), true),
            (json!("a"), json!(["b", "a"]), true),
            (json!("a"), json!([]), false),
            (json!("a"), json!(null), false),
        ] {
            let outcome = judge(&json!({"requiredClaims": {"owner": wanted}}), &json!({"owner": found}));
            assert_eq!(outcome.is_ok(), is_taken, "{wanted} {found}");
        }
        let by_domain = json!({"usernameClaim": "sub", "requiredClaims": {"email": "a@b"}});
        assert_eq!(
            judge(&by_domain, &json!({"email_verified": false})),
            Err(UnverifiedEmail)
        );
    }

    #[test]
    fn groups_carry_the_name_of_their_provider() {
        for (claim, claims, expected) in [
            ("", json!({"groups": ["a"], "": ["a"]}), Ok("")),
            ("groups", json!({}), Ok("")),
            ("groups", json!({"groups": ["b", "a", "b", ""]}), Ok("corp:a corp:b")),
            ("groups", json!({"groups": "a"}), Ok("corp:a")),
            ("groups", json!({"groups": [1]}), Err(NotGroups("groups".into()))),
            ("realm.roles", json!({"realm": {"roles": ["a"]}}), Ok("corp:a")),
            ("https://a.b/groups", json!({"https://a.b/groups": ["a"]}), Ok("corp:a")),
        ] {
            let outcome = judge(&json!({"groupsClaim": claim}), &claims).map(|person| person.groups.join(" "));
            assert_eq!(outcome, expected.map(String::from), "{claims}");
        }
    }
}

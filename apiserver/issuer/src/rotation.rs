//! What an operator's order makes of the signing keys.

use std::time::Duration;

use orch_api::wire::SigningChange;
use orch_api::{Reason, SigningKeys, Span, Status, Time};

/// Every server must have the key before any signs with it.
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 86_400);

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    Complete,
    /// A new key must be added in the same write.
    NeedsKey {
        signs_after: Duration,
    },
}

pub fn change_keys(keys: &mut SigningKeys, change: &SigningChange, now: Time) -> Result<Outcome, Status> {
    let refusal = |message: String| Err(Status::new(Reason::BadRequest, message));
    let at_once = Outcome::NeedsKey {
        signs_after: Duration::ZERO,
    };
    keys.retire(now);
    match change {
        SigningChange::Withdraw { id } if keys.is_withdrawn(id) => Ok(Outcome::Complete),
        SigningChange::Withdraw { id } if keys.get(id).is_none() => refusal(format!(
            "there is no signing key {id:?}; `orchctl keyring list` shows them"
        )),
        SigningChange::Withdraw { id } => Ok(if keys.withdraw(id, now) {
            at_once
        } else {
            Outcome::Complete
        }),
        SigningChange::Rotate { signs_after, .. } if !(SHORTEST_WAIT..=LONGEST_WAIT).contains(&signs_after.0) => {
            refusal(format!(
                "a new key must wait between {} and 30d before it signs",
                Span(SHORTEST_WAIT)
            ))
        }
        SigningChange::Rotate { follows, signs_after } => match keys.keys.last() {
            None => Ok(at_once),
            Some(newest) if newest.id != *follows || keys.waiting(now).is_some() => Ok(Outcome::Complete),
            Some(_) if keys.keys.len() >= SigningKeys::MOST_KEYS => refusal(format!(
                "there are {} signing keys already; wait until the oldest has retired, or withdraw it",
                SigningKeys::MOST_KEYS
            )),
            Some(_) => Ok(Outcome::NeedsKey {
                signs_after: signs_after.0,
            }),
        },
    }
}

#[cfg(test)]
mod tests {
    use orch_api::SigningKey;

    use super::*;

    #[test]
    fn an_order_makes_at_most_one_key_however_often_it_is_sent() {
        let at = |second| Time::default() + Duration::from_secs(second);
        let rotate = |follows: &str, seconds| SigningChange::Rotate {
            follows: follows.into(),
            signs_after: Span::seconds(seconds),
        };
        let withdraw = |id: &str| SigningChange::Withdraw { id: id.into() };
        let key_after = |seconds| {
            Some(Outcome::NeedsKey {
                signs_after: Duration::from_secs(seconds),
            })
        };
        for (case, signs_from, change, outcome) in [
            ("the first", &[][..], rotate("", 60), key_after(0)),
            ("the second", &[0], rotate("0", 60), key_after(60)),
            ("repeated", &[0, 90], rotate("0", 60), Some(Outcome::Complete)),
            ("while one waits", &[0, 200], rotate("1", 60), Some(Outcome::Complete)),
            ("with no wait", &[0], rotate("0", 0), None),
            ("too many", &[90; 10], rotate("9", 60), None),
            ("a leak", &[0], withdraw("0"), key_after(0)),
            ("a leak, however many there are", &[90; 10], withdraw("9"), key_after(0)),
            ("withdrawn already", &[0], withdraw("leaked"), Some(Outcome::Complete)),
            ("a typo", &[0], withdraw("7"), None),
        ] {
            let key = |(index, from): (usize, &u64)| SigningKey {
                id: index.to_string(),
                signs_from: at(*from),
                ..SigningKey::default()
            };
            let mut keys = SigningKeys {
                keys: signs_from.iter().enumerate().map(key).collect(),
                withdrawn: vec!["leaked".into()],
            };
            assert_eq!(change_keys(&mut keys, &change, at(100)).ok(), outcome, "{case}");
        }
    }
}

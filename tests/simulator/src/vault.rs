//! A model of Vault, which leases a login for each read.

use std::collections::BTreeMap;
use std::time::Duration;

use orch_agent_core::vault::{Errand, Failure, Fault, Grant, Life, Success, Wallet};

use crate::clock::{NEVER, seconds};

/// Of tokens and leases alike.
pub(crate) const TTL: Duration = seconds(60);

pub(crate) struct Issued {
    pub(crate) ends: Duration,
    /// Its maximum age, or when it was revoked.
    pub(crate) latest_end: Duration,
    /// That of a lease.
    pub(crate) token: Option<String>,
}

#[derive(Default)]
pub(crate) struct Vault {
    /// Like any value that a task is given, each name begins with the task's namespace.
    pub(crate) issued: BTreeMap<String, Issued>,
    pub(crate) away_until: Duration,
    /// In all.
    pub(crate) away_for: Duration,
}

impl Vault {
    /// When a token or lease stops working unless it is renewed, and when it does in any case. None for any other value.
    pub(crate) fn ends_of(&self, handle: &str) -> Option<(Duration, Duration)> {
        let own = self.issued.get(handle)?;
        let token = own
            .token
            .as_ref()
            .and_then(|token| self.issued.get(token))
            .unwrap_or(own);
        Some((own.ends.min(token.ends), own.latest_end.min(token.latest_end)))
    }

    fn works(&self, handle: &str, now: Duration) -> bool {
        self.ends_of(handle).is_some_and(|(ends, _)| now < ends)
    }

    pub(crate) fn answer(
        &mut self,
        errand: &Errand,
        wallet: &Wallet,
        namespace: &str,
        now: Duration,
    ) -> Result<Success, Failure> {
        let token = wallet.token_for(errand);
        if now < self.away_until {
            return Err(Failure::new(Fault::Away, "Vault is sealed"));
        } else if *errand != Errand::LogIn && !self.works(token, now) {
            return Err(Failure::new(Fault::TokenGone, "permission denied"));
        }
        match errand {
            Errand::LogIn => Ok(self.issue(namespace, None, now)),
            Errand::Read(_) => Ok(self.issue(namespace, Some(token.into()), now)),
            Errand::RenewToken(serial) | Errand::RenewLease(serial) => {
                let (handle, ttl) = wallet.renewal_of(*serial).unwrap_or_default();
                let issued = self.issued.get_mut(handle).filter(|issued| now < issued.ends);
                let issued = issued.ok_or_else(|| Failure::new(Fault::LeaseGone, "no such lease"))?;
                issued.ends = issued.latest_end.min(now + ttl);
                Ok(Success::Renewed(issued.ends - now))
            }
            Errand::Revoke(_) => {
                self.issued
                    .entry(token.into())
                    .and_modify(|issued| (issued.ends, issued.latest_end) = (now, now));
                Ok(Success::Revoked)
            }
        }
    }

    fn issue(&mut self, namespace: &str, token: Option<String>, now: Duration) -> Success {
        let handle = format!("{namespace}/leased-{}", self.issued.len());
        let issued = Issued {
            ends: now + TTL,
            latest_end: NEVER,
            token,
        };
        self.issued.insert(handle.clone(), issued);
        Success::Granted(Grant {
            handle,
            data: serde_json::Value::Null,
            life: Life::Renewable(TTL),
        })
    }
}

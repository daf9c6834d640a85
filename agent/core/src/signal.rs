//! Signals by name and number.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A signal. Parses from `SIGTERM`, `term`, `15` or `SIGRTMIN+3`, and displays as `SIGTERM`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Signal(i32);

#[derive(Debug, thiserror::Error)]
#[error("unknown signal {0:?}")]
pub struct UnknownSignal(String);

macro_rules! named {
    ($($name:ident)*) => { &[$((stringify!($name), libc::$name)),*] };
}

const NAMES: &[(&str, i32)] = named!(
    SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2 SIGPIPE SIGALRM SIGTERM
    SIGCHLD SIGCONT SIGSTOP SIGTSTP SIGTTIN SIGTTOU SIGURG SIGXCPU SIGXFSZ SIGVTALRM SIGPROF SIGWINCH SIGIO SIGPWR
    SIGSYS SIGIOT
);

impl Signal {
    pub const TERM: Self = Self(libc::SIGTERM);
    pub const KILL: Self = Self(libc::SIGKILL);
    pub const CONTINUE: Self = Self(libc::SIGCONT);
    pub const HIGHEST: i32 = 64;

    /// As the kernel gave it.
    pub fn from_number(number: i32) -> Self {
        Self(number)
    }

    pub fn number(self) -> i32 {
        self.0
    }
}

impl From<orch_api::Signal> for Signal {
    fn from(signal: orch_api::Signal) -> Self {
        // The API's variants are the signals' names.
        format!("{signal:?}").parse().unwrap_or(Self::TERM)
    }
}

impl FromStr for Signal {
    type Err = UnknownSignal;

    fn from_str(text: &str) -> Result<Self, UnknownSignal> {
        let upper = text.to_ascii_uppercase();
        let named = NAMES
            .iter()
            .find(|(name, _)| *name == upper || name.strip_prefix("SIG") == Some(&upper));
        // As Docker numbers them.
        let real_time = || match upper.trim_start_matches("SIG").split_at_checked(5)? {
            ("RTMIN", "") => Some(34),
            ("RTMAX", "") => Some(Self::HIGHEST),
            ("RTMIN", offset) => offset
                .strip_prefix('+')?
                .parse::<u8>()
                .ok()
                .map(|offset| 34 + i32::from(offset)),
            ("RTMAX", offset) => offset
                .strip_prefix('-')?
                .parse::<u8>()
                .ok()
                .map(|by| Self::HIGHEST - i32::from(by)),
            _ => None,
        };
        let number = named
            .map(|(_, number)| *number)
            .or_else(real_time)
            .or_else(|| text.parse().ok());
        number
            .filter(|number| (1..=Self::HIGHEST).contains(number))
            .map(Self)
            .ok_or_else(|| UnknownSignal(text.into()))
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match NAMES.iter().find(|(_, number)| *number == self.0) {
            Some((name, _)) => formatter.write_str(name),
            None => write!(formatter, "{}", self.0),
        }
    }
}

//! The parts of the server that the console uses.

use std::sync::Arc;

use orch_console::SummaryCache;

use super::cookies::SessionCookies;
use crate::ingress::Survey;
use crate::limits::Limits;
use crate::plain_console::PlainConsole;
use crate::reader::Reader;
use crate::sign_on::Flow;
use crate::trust::{Authenticator, Tokens};
use crate::writer::Writer;

pub(crate) struct Console {
    pub(crate) reader: Arc<Reader>,
    /// Only for the events that record a sign-in. What a user writes goes through the API.
    pub(crate) writer: Arc<Writer>,
    pub(crate) authenticator: Arc<Authenticator>,
    pub(crate) flow: Arc<Flow>,
    pub(crate) tokens: Arc<Tokens>,
    pub(crate) limits: Arc<Limits>,
    pub(crate) cookies: SessionCookies,
    pub(crate) summaries: Arc<SummaryCache>,
    pub(crate) survey: Arc<Survey>,
    pub(crate) plain_console: PlainConsole,
}

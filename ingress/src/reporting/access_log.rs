//! A line of JSON for each request. A reader that falls behind loses lines, and delays no request.

use std::io::{self, Write};
use std::net::IpAddr;
use std::time::Duration;

use orch_api::Time;
use prometheus_client::metrics::counter::Counter;
use serde::Serialize;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

const WAITING_LINES: usize = 4096;
const LONGEST_TEXT: usize = 1024;

pub(crate) struct AccessLog {
    lines: SyncSender<Vec<u8>>,
    pub(crate) lost: Counter,
}

/// What the client said. The query is left out, since it often holds a secret.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Asked {
    pub(crate) protocol: String,
    pub(crate) method: String,
    pub(crate) host: String,
    pub(crate) path: String,
    pub(crate) user_agent: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Line<'a> {
    pub(crate) time: Time,
    pub(crate) client: IpAddr,
    #[serde(flatten)]
    pub(crate) asked: &'a Asked,
    pub(crate) status: u16,
    pub(crate) bytes: u64,
    pub(crate) seconds: f64,
    pub(crate) namespace: &'a str,
    pub(crate) job: &'a str,
    pub(crate) route: &'a str,
    pub(crate) instance: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<&'a str>,
}

/// As printable ASCII, which no terminal or parser takes for more than text.
pub(crate) fn text(bytes: &[u8]) -> String {
    bytes[..bytes.len().min(LONGEST_TEXT)].escape_ascii().to_string()
}

impl AccessLog {
    pub(crate) fn start() -> io::Result<Self> {
        let (lines, receiver) = sync_channel(WAITING_LINES);
        let lost = Counter::default();
        let counter = lost.clone();
        (std::thread::Builder::new().name("access-log".into())).spawn(move || print(&receiver, &counter))?;
        Ok(Self { lines, lost })
    }

    pub(crate) fn write(&self, line: &Line) {
        let json = serde_json::to_vec(line).ok();
        if json.is_none_or(|json| self.lines.try_send(json).is_err()) {
            self.lost.inc();
        }
    }
}

fn print(lines: &Receiver<Vec<u8>>, lost: &Counter) {
    while let Ok(first) = lines.recv() {
        let mut batch = vec![first];
        batch.extend(lines.try_iter().take(WAITING_LINES));
        let mut text = batch.join(&b'\n');
        text.push(b'\n');
        if io::stdout().write_all(&text).is_err() {
            lost.inc_by(batch.len() as u64);
        }
        // Lets lines gather, so that a request does not cost a wake-up and a write.
        std::thread::sleep(Duration::from_millis(5));
    }
}

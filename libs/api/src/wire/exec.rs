//! The messages of an exec session. They are those of `v5.channel.k8s.io`: one byte for the channel, then its data.
//!
//! Over a WebSocket each is one binary message. In an HTTP body each is a frame, which puts its length first.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The content type of a body of frames.
pub const CONTENT_TYPE: &str = "application/vnd.orch.exec.v1";
/// The most data that one frame holds.
pub const LONGEST_DATA: usize = 32 << 10;
/// How many frames of input a server may have sent that the agent has not yet acknowledged. So the agent can always
/// read on, and sees that the caller has gone even while the command ignores its input.
pub const INPUT_WINDOW: usize = 32;

pub const STDIN: u8 = 0;
pub const STDOUT: u8 = 1;
pub const STDERR: u8 = 2;
/// The last message, which holds an [`Ending`].
pub const STATUS: u8 = 3;
/// Holds a [`TerminalSize`].
pub const RESIZE: u8 = 4;
/// From an agent to its server only: one frame of input has been dealt with.
pub const ACKNOWLEDGE: u8 = 254;
/// Holds the number of the channel that has ended.
pub const CLOSE: u8 = 255;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct TerminalSize {
    pub width: u16,
    pub height: u16,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub channel: u8,
    pub data: Vec<u8>,
}

impl Message {
    pub fn new(channel: u8, data: impl Into<Vec<u8>>) -> Self {
        Self {
            channel,
            data: data.into(),
        }
    }

    /// One frame, or several if the data is long.
    pub fn frames(&self) -> impl Iterator<Item = Vec<u8>> {
        let pieces = self
            .data
            .chunks(LONGEST_DATA)
            .chain(self.data.is_empty().then_some(&[][..]));
        pieces.map(|piece| [&(piece.len() as u16).to_be_bytes()[..], &[self.channel], piece].concat())
    }
}

/// Finds the messages in a body, however it was cut into chunks.
#[derive(Default)]
pub struct Decoder {
    buffer: Vec<u8>,
    taken: usize,
}

impl Decoder {
    pub fn push(&mut self, chunk: &[u8]) {
        self.buffer.drain(..std::mem::take(&mut self.taken));
        self.buffer.extend_from_slice(chunk);
    }

    pub fn pop(&mut self) -> Option<Message> {
        let [high, low, channel, rest @ ..] = &self.buffer[self.taken..] else {
            return None;
        };
        let data = rest.get(..u16::from_be_bytes([*high, *low]).into())?;
        self.taken += 3 + data.len();
        Some(Message::new(*channel, data))
    }
}

/// How a session ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(i32),
    /// The command did not start, or its end was not seen.
    Failed(String),
}

impl Ending {
    /// As the `Status` that kubectl expects.
    pub fn message(&self) -> Message {
        let status = match self {
            Self::Exited(0) => json!({"status": "Success"}),
            Self::Exited(code) => json!({
                "status": "Failure",
                "reason": "NonZeroExitCode",
                "message": format!("the command ended with exit code {code}"),
                "details": {"causes": [{"reason": "ExitCode", "message": code.to_string()}]},
            }),
            // Short enough for one frame, however it is escaped.
            Self::Failed(cause) => {
                json!({"status": "Failure", "message": cause.chars().take(4096).collect::<String>()})
            }
        };
        Message::new(STATUS, status.to_string())
    }

    pub fn parse(data: &[u8]) -> Self {
        let status: Value = serde_json::from_slice(data).unwrap_or_default();
        match status["details"]["causes"][0]["message"]
            .as_str()
            .and_then(|code| code.parse().ok())
        {
            _ if status["status"] == "Success" => Self::Exited(0),
            Some(code) => Self::Exited(code),
            None => Self::Failed(
                status["message"]
                    .as_str()
                    .unwrap_or("the session's end cannot be read")
                    .into(),
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_survive_any_cutting() {
        let sent = [
            Message::new(ACKNOWLEDGE, []),
            Message::new(STDOUT, vec![7; LONGEST_DATA + 1]),
        ];
        let body: Vec<u8> = sent.iter().flat_map(Message::frames).flatten().collect();
        for size in [1, 2, 5, 4096, body.len()] {
            let mut decoder = Decoder::default();
            let mut found = Vec::new();
            for chunk in body.chunks(size) {
                decoder.push(chunk);
                found.extend(std::iter::from_fn(|| decoder.pop()).map(|one| (one.channel, one.data.len())));
            }
            assert_eq!(found, [(ACKNOWLEDGE, 0), (STDOUT, LONGEST_DATA), (STDOUT, 1)], "{size}");
        }
    }

    #[test]
    fn an_ending_reads_back() {
        for ending in [
            Ending::Exited(0),
            Ending::Exited(7),
            Ending::Failed("no such program".into()),
        ] {
            assert_eq!(Ending::parse(&ending.message().data), ending);
        }
        assert!(matches!(Ending::parse(b"{"), Ending::Failed(_)));
    }
}

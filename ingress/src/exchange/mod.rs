//! One request, or one connection of plain TCP, from the client to an instance and back.

mod answer;
mod attempts;
mod client;
mod forward;
mod handle;
mod headers;
mod record;
mod refusal;
mod screening;
mod tunnel;

pub(crate) use answer::Answer;
pub(crate) use client::Client;
pub(crate) use handle::handle;
pub(crate) use tunnel::pass_on;

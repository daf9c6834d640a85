//! Settings that several kinds of block have.

use orch_api::Span;

use crate::block::Block;

/// A duration, unless it is orch's default of so many seconds.
pub(super) fn span(block: &mut Block, name: &str, default: u64) -> Option<Span> {
    block.duration(name).filter(|span| *span != Span::seconds(default))
}

pub(super) fn signal(block: &mut Block, name: &str) -> Option<String> {
    let line = block.line_of(name);
    let signal = block.text(name)?.to_uppercase();
    let is_known = serde_json::from_value::<orch_api::Signal>(signal.as_str().into()).is_ok();
    if !is_known {
        block.report.differs(
            line,
            format!("{name} is left out: orch does not send {signal}; use a command"),
        );
    }
    is_known.then_some(signal)
}

//! What pages are made of. maud escapes all that is spliced in, and nothing here opts out of that.

pub(crate) mod events;
pub(crate) mod forms;
pub(crate) mod frame;
pub(crate) mod icons;
pub(crate) mod listing;
pub(crate) mod state;
pub(crate) mod text;
pub(crate) mod widgets;

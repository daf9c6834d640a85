//! The controllers: their names, what they watch and what they may write.

mod info;
mod list;

pub use self::info::ControllerInfo;
pub use self::list::ControllerName;

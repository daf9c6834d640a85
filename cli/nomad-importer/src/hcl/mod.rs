//! HCL, as far as job files use it.
//!
//! The hcl-edit crate would not do: nothing bounds its recursion, and it reads only HCL2, while many job files keep
//! habits of HCL1, such as quoted keys and a shell's `${NAME:-default}`.

mod evaluate;
mod expressions;
mod file;
mod functions;
mod parse;
mod strings;
mod syntax;

pub(crate) use file::jobs;
pub(crate) use parse::json;
pub(crate) use syntax::{Expression, Form};

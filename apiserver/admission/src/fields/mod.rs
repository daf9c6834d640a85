//! Patches and field ownership. These work on JSON, guided by the kind's schema, so they serve every kind alike.

mod managers;
mod merge;
mod omissions;
mod operations;
mod set;
mod shape;
#[cfg(test)]
mod tests;

pub(crate) use managers::Managers;
pub(crate) use merge::strategic_merge;
pub(crate) use omissions::settle_omissions;
pub(crate) use operations::json_patch;
pub(crate) use shape::Shape;

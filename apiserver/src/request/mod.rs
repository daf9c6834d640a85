//! The extractors that handlers take. The router and the layers leave what these need in the request's extensions.

mod audit_notes;
mod body;
mod caller;
mod context;
mod extensions;
mod protobuf;
mod query;
mod span;
mod target;

pub(crate) use self::audit_notes::AuditNotes;
pub(crate) use self::body::{LimitedBody, parse};
pub(crate) use self::caller::Caller;
pub(crate) use self::context::{JSON, RequestContext, bearer_token};
pub(crate) use self::extensions::{SharesPermits, required};
pub(crate) use self::query::Query;
pub(crate) use self::span::request_span;
pub(crate) use self::target::Target;

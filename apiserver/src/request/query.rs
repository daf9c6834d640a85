//! A request's query string.

use std::convert::Infallible;
use std::str::FromStr;

use axum::extract::FromRequestParts;
use http::Uri;
use http::request::Parts;
use orch_api::{FieldSelector, Identity, Reason, SelectorError, Status};
use orch_state::Filter;

use super::target::Target;
use crate::pod;

pub(crate) struct Query(Vec<(String, String)>);

impl<S: Sync> FromRequestParts<S> for Query {
    type Rejection = Infallible;

    /// A query about pods is given in the terms of allocations.
    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let mut query = Self::of(&parts.uri);
        if parts.extensions.get::<Target>().is_some_and(|target| target.as_pod) {
            for (name, value) in &mut query.0 {
                match name.as_str() {
                    "container" => *name = "task".into(),
                    "fieldSelector" => *value = pod::field_selector(value),
                    _ => {}
                }
            }
        }
        Ok(query)
    }
}

impl Query {
    pub(crate) fn of(uri: &Uri) -> Self {
        Self(
            form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes())
                .into_owned()
                .collect(),
        )
    }

    /// The values of a parameter that may be repeated.
    pub(crate) fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0
            .iter()
            .filter(move |(key, _)| key == name)
            .map(|(_, value)| value.as_str())
    }

    pub(crate) fn encoded(&self) -> String {
        form_urlencoded::Serializer::new(String::new())
            .extend_pairs(&self.0)
            .finish()
    }

    /// Empty if absent.
    pub(crate) fn text(&self, name: &str) -> &str {
        self.0
            .iter()
            .find(|(key, _)| key == name)
            .map_or("", |(_, value)| value)
    }

    pub(crate) fn parsed<T: FromStr>(&self, name: &str) -> Result<Option<T>, Status> {
        match self.text(name) {
            "" => Ok(None),
            text => text.parse().map(Some).map_err(|_| Self::bad(name, text)),
        }
    }

    pub(crate) fn flag(&self, name: &str) -> Result<bool, Status> {
        match self.text(name) {
            "true" | "True" | "1" => Ok(true),
            "false" | "False" | "0" | "" => Ok(false),
            text => Err(Self::bad(name, text)),
        }
    }

    /// The objects that the path and the selectors pick, of those that the caller can see.
    pub(crate) fn filter(&self, Target { kind, key, .. }: &Target, caller: &Identity) -> Result<Filter, Status> {
        let bad = |error: SelectorError| Status::new(Reason::BadRequest, error.to_string());
        let labels = self.text("labelSelector").parse().map_err(bad)?;
        let mut fields = FieldSelector::parse(self.text("fieldSelector"), *kind).map_err(bad)?;
        for (field, value) in [
            (FieldSelector::NAMESPACE, &key.namespace),
            (FieldSelector::NAME, &key.name),
        ] {
            if !value.is_empty() {
                fields = fields.and(field, value);
            }
        }
        Ok(Filter {
            kind: *kind,
            labels,
            fields,
        }
        .visible_to(caller))
    }

    pub(crate) fn bad(name: &str, text: &str) -> Status {
        Status::new(Reason::BadRequest, format!("the parameter {name} cannot be {text:?}"))
    }
}

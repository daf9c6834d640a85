//! The fields of a query or a form.

use std::fmt::Display;
use std::str::FromStr;

use orch_api::{Reason, Status};

#[derive(Clone, Default)]
pub struct Fields(Vec<(String, String)>);

impl Fields {
    /// The field in which every form carries its session's token.
    pub const FORM_TOKEN: &str = "form-token";

    pub fn parse(encoded: &[u8]) -> Self {
        Self(form_urlencoded::parse(encoded).into_owned().collect())
    }

    /// Empty if absent.
    pub fn text(&self, name: &str) -> &str {
        self.0
            .iter()
            .find(|(key, _)| key == name)
            .map_or("", |(_, value)| value)
    }

    pub(crate) fn required<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T, Status> {
        let text = self.text(name).trim();
        text.parse()
            .map_err(|error| Status::new(Reason::BadRequest, format!("the {name} cannot be {text:?}: {error}")))
    }

    /// An empty value removes the field.
    pub(crate) fn with(mut self, name: &str, value: &str) -> Self {
        self.0.retain(|(key, _)| key != name);
        if !value.is_empty() {
            self.0.push((name.into(), value.into()));
        }
        self
    }

    /// `path`, with these as its query.
    pub(crate) fn at(&self, path: &str) -> String {
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(&self.0)
            .finish();
        if query.is_empty() {
            path.into()
        } else {
            format!("{path}?{query}")
        }
    }
}

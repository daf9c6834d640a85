use std::str::FromStr;

use orch_api::{Reason, Status};

pub(super) struct Query(Vec<(String, String)>);

impl Query {
    pub(super) fn parse(query: &str) -> Self {
        Self(form_urlencoded::parse(query.as_bytes()).into_owned().collect())
    }

    pub(super) fn rename(&mut self, from: &str, to: &str) {
        self.0.iter_mut().filter(|(key, _)| key == from).for_each(|(key, _)| *key = to.into());
    }

    /// The values of a parameter that may be repeated.
    pub(super) fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub(super) fn encoded(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish()
    }

    pub(super) fn rewrite(&mut self, name: &str, change: fn(&str) -> String) {
        self.0.iter_mut().filter(|(key, _)| key == name).for_each(|(_, value)| *value = change(value));
    }

    /// Empty if absent.
    pub(super) fn text(&self, name: &str) -> &str {
        self.0.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    pub(super) fn parsed<T: FromStr>(&self, name: &str) -> Result<Option<T>, Status> {
        match self.text(name) {
            "" => Ok(None),
            text => text.parse().map(Some).map_err(|_| Self::bad(name, text)),
        }
    }

    pub(super) fn flag(&self, name: &str) -> Result<bool, Status> {
        match self.text(name) {
            "true" | "True" | "1" => Ok(true),
            "false" | "False" | "0" | "" => Ok(false),
            text => Err(Self::bad(name, text)),
        }
    }

    pub(super) fn bad(name: &str, text: &str) -> Status {
        Status::new(Reason::BadRequest, format!("the parameter {name} cannot be {text:?}"))
    }
}

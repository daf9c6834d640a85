//! `orchctl get services`. They are the server's view of Endpoints, and not a kind.

use orch_api::{Kind, ObjectKey};
use orch_client::Request;
use serde_json::{Value, json};

use super::{Format, Get};
use crate::api::{key_of, take_array};
use crate::selection::{Form, Selection, note_none_found};
use crate::session::Session;
use crate::{CliError, Out};

/// If the words ask for services, makes them ask for endpoints, and says so.
pub(super) fn redirect(words: &mut [String]) -> bool {
    let mut is_asked = false;
    for (index, word) in words.iter_mut().enumerate() {
        let (kind, name) = word.split_at(word.find('/').unwrap_or(word.len()));
        let is_service = matches!(kind.to_lowercase().trim_end_matches(".orch.dev"), "services" | "service" | "svc");
        if is_service && (index == 0 || (is_asked && !name.is_empty())) {
            (*word, is_asked) = (format!("{}{name}", Kind::Endpoint.info().plural), true);
        }
    }
    is_asked
}

impl Get {
    pub(super) async fn services(
        &self,
        session: &Session,
        selections: &[Selection],
        out: Out<'_>,
    ) -> Result<(), CliError> {
        if self.watch || selections.iter().any(|selection| selection.kind != Kind::Endpoint) {
            return Err(CliError::usage("services are listed alone and only once; to follow them, get endpoints -w"));
        }
        let (mut columns, mut items) = (Vec::new(), Vec::new());
        for selection in selections {
            let mut answer: Value = session.api.json(|| self.form().ask(request(selection))).await?;
            columns = take_array(&mut answer, "columnDefinitions");
            match self.form() {
                Form::Table => items.extend(take_array(&mut answer, "rows")),
                Form::Objects if selection.is_named() => items.push(answer),
                Form::Objects => items.extend(take_array(&mut answer, "items")),
            }
        }
        match (self.output, selections, &items[..]) {
            (None | Some(Format::Wide), _, []) => note_none_found(selections),
            (None | Some(Format::Wide), [first, ..], _) => self.table(first, &columns).write(out, &items)?,
            (Some(Format::Name), ..) => {
                items.iter().try_for_each(|item| writeln!(out, "service.orch.dev/{}", key_of(item).name))?
            }
            (_, [selection], [item]) if selection.is_named() => self.write_whole(out, item)?,
            _ => self.write_whole(out, &json!({"apiVersion": "v1", "kind": "List", "items": items}))?,
        }
        Ok(())
    }
}

fn request(Selection { kind, key, labels, fields }: &Selection) -> Request {
    let (whole, collection) = (kind.path(key), kind.path(&ObjectKey::new(&key.namespace, "")));
    let (folder, name) = (collection.trim_end_matches(kind.info().plural), &whole[collection.len()..]);
    Request::get(format!("{folder}services{name}")).query("labelSelector", labels).query("fieldSelector", fields)
}

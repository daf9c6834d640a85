//! The buttons that change something.

use maud::{Markup, html};
use orch_api::Uid;

use crate::{Fields, PageContext};

pub(crate) fn token(context: &PageContext) -> Markup {
    hidden(Fields::FORM_TOKEN, &context.form_token)
}

pub(crate) fn hidden(name: &str, value: impl ToString) -> Markup {
    html! { input type="hidden" name=(name) value=(value.to_string()); }
}

/// Makes the forms of one object's page.
pub(crate) struct Forms<'a> {
    pub(crate) context: &'a PageContext,
    pub(crate) page: String,
    pub(crate) uid: Uid,
}

/// A dialog that asks before it acts.
pub(crate) struct Question<'a> {
    /// A live update closes a dialog whose id has changed, so this holds whatever the answer rests on.
    pub(crate) id: &'a str,
    pub(crate) action: &'a str,
    /// On both the button that asks and the one that confirms.
    pub(crate) label: &'a str,
    pub(crate) title: &'a str,
    pub(crate) is_dangerous: bool,
}

impl Forms<'_> {
    pub(crate) fn form(&self, id: &str, action: &str, content: &Markup) -> Markup {
        html! {
            form id=(id) method="post" action={ (self.page) "/" (action) } {
                (token(self.context)) (hidden("uid", self.uid)) (content)
            }
        }
    }

    /// Acts at once.
    pub(crate) fn button(&self, action: &str, label: &str) -> Markup {
        self.form(action, action, &html! { button.button { (label) } })
    }

    pub(crate) fn ask(&self, question: &Question, details: &Markup) -> Markup {
        let Question {
            id,
            action,
            label,
            title,
            is_dangerous,
        } = *question;
        let dialog = format!("{id}-{}", self.uid.short());
        let content = html! {
            h2 { (title) }
            (details)
            div.actions {
                button.button type="button" popovertarget=(dialog) popovertargetaction="hide" autofocus { "Cancel" }
                button.button.primary.dangerous[is_dangerous] { (label) }
            }
        };
        html! {
            button.button.dangerous[is_dangerous] id={ "ask-" (id) } popovertarget=(dialog) { (label) "…" }
            div.dialog id=(dialog) popover role="dialog" aria-label=(title) { (self.form(id, action, &content)) }
        }
    }
}

//! What surrounds every page.

use axum::response::{Html, IntoResponse, Response};
use http::StatusCode;
use maud::{DOCTYPE, Markup, html};
use orch_api::{Kind, Reason, Status};

use super::forms::token;
use super::icons::Icon;
use super::text::prose;
use super::widgets::empty;
use crate::{PageContext, ROOT, SIGN_OUT, paths};

struct Section {
    path: &'static str,
    name: &'static str,
    icon: Icon,
    /// The key that follows `g`.
    key: char,
    /// A kind that the user must see all of.
    needs: Option<Kind>,
}

const SECTIONS: [Section; 6] = [
    Section {
        path: ROOT,
        name: "Overview",
        icon: Icon::OVERVIEW,
        key: 'o',
        needs: None,
    },
    Section {
        path: paths::JOBS,
        name: "Jobs",
        icon: Icon::JOBS,
        key: 'j',
        needs: None,
    },
    Section {
        path: paths::ROUTES,
        name: "Routes",
        icon: Icon::ROUTES,
        key: 'r',
        needs: None,
    },
    Section {
        path: paths::NODES,
        name: "Nodes",
        icon: Icon::NODES,
        key: 'n',
        needs: Some(Kind::Node),
    },
    Section {
        path: paths::VOLUMES,
        name: "Volumes",
        icon: Icon::VOLUMES,
        key: 'v',
        needs: None,
    },
    Section {
        path: paths::CONTROL_PLANE,
        name: "Control plane",
        icon: Icon::CONTROL_PLANE,
        key: 'c',
        needs: Some(Kind::Member),
    },
];

pub(crate) struct Page {
    pub(crate) title: String,
    pub(crate) content: Markup,
    /// Whether the browser keeps asking for it.
    pub(crate) is_live: bool,
}

impl Page {
    pub(crate) fn live(title: impl Into<String>, content: Markup) -> Self {
        Self {
            title: title.into(),
            content,
            is_live: true,
        }
    }

    pub(crate) fn framed(self, context: &PageContext) -> Html<String> {
        let path = if context.path == paths::SUBMIT {
            paths::JOBS
        } else {
            &context.path
        };
        let current = SECTIONS
            .iter()
            .map(|section| section.path)
            .rfind(|section| path.starts_with(section));
        let sections = SECTIONS
            .iter()
            .filter(|section| section.needs.is_none_or(|kind| context.sees_all(kind)));
        let body = html! {
            a.skip href="#page" { "Skip to the page" }
            header.rail {
                a.brand href=(ROOT) { (logo()) "orch" }
                nav aria-label="Sections" {
                    @for Section { path, name, icon, key, .. } in sections.clone() {
                        a href=(path) data-key=(key) aria-current=[(current == Some(path)).then_some("page")] {
                            (icon) span { (name) }
                        }
                    }
                }
                footer {
                    button.plain.keys-button popovertarget="keys" { "Keyboard" kbd { "?" } }
                    form.account method="post" action=(SIGN_OUT) {
                        (token(context))
                        span #user title="Signed in as" { (context.user) }
                        button.plain { "Sign out" }
                    }
                }
            }
            div.stage {
                p #connection role="alert" hidden {}
                main #page tabindex="-1" data-live[self.is_live] { (self.content) }
            }
            div #keys .dialog popover role="dialog" aria-label="Keyboard" {
                h2 { "Keyboard" }
                dl.facts {
                    @for Section { name, key, .. } in sections { dt { kbd { "g" } " " kbd { (key) } } dd { (name) } }
                    dt { kbd { "/" } } dd { "Filter the list" }
                    dt { kbd { "j" } " " kbd { "k" } } dd { "Next and previous row" }
                    dt { kbd { "]" } " " kbd { "[" } } dd { "Next and previous page" }
                    dt { kbd { "Esc" } } dd { "Leave a field, or close a dialog or the log" }
                }
            }
        };
        document(&self.title, &body)
    }
}

pub(crate) fn logo() -> Markup {
    html! { img src="/ui/assets/icon.svg" alt="" width="26" height="26"; }
}

pub(crate) fn document(title: &str, body: &Markup) -> Html<String> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                title { (title) " · orch" }
                link rel="icon" href="/ui/assets/icon.svg";
                @for name in ["base", "parts", "pages"] { link rel="stylesheet" href={ "/ui/assets/" (name) ".css" }; }
                script type="module" src="/ui/assets/main.js" {}
            }
            body { (body) }
        }
    };
    Html(page.into_string())
}

pub(crate) fn code_of(status: &Status) -> StatusCode {
    StatusCode::from_u16(status.http_code()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}

/// A page that failed stays live, so that it shows the object once that exists.
pub(crate) fn failure(context: &PageContext, status: &Status) -> Response {
    let is_form = context.is_form();
    let title = match status.reason {
        Reason::Forbidden => "Not allowed",
        Reason::NotFound => "Not found",
        Reason::Timeout => "No answer",
        _ => "That did not work",
    };
    let back = match context.path.rsplit_once('/') {
        Some((page, _action)) if is_form => page,
        _ => ROOT,
    };
    let content = html! {
        section.card {
            (empty(Icon::ALERT, title, &html! {
                p #failure { (prose(&status.message)) }
                a.button href=(back) { @if is_form { "Go back" } @else { "Go to the overview" } }
            }))
        }
    };
    (
        code_of(status),
        Page {
            title: title.into(),
            content,
            is_live: !is_form,
        }
        .framed(context),
    )
        .into_response()
}

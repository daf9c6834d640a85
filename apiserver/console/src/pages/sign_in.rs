//! The pages for someone who is not signed in.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use maud::{Markup, html};
use orch_api::Status;

use crate::parts::forms::hidden;
use crate::parts::frame::{code_of, document, logo};
use crate::parts::text::prose;
use crate::{Fields, ROOT, SIGN_IN, SIGN_ON};

/// `next` is where to go afterwards, and `refusal` why the last attempt or session ended.
pub fn sign_in_page(code: StatusCode, next: &str, refusal: Option<&str>, providers: &[String]) -> Response {
    let content = html! {
        @if let Some(refusal) = refusal { p.callout.bad #failure role="alert" { span { (prose(refusal)) } } }
        @for (index, provider) in providers.iter().enumerate() {
            @let link = Fields::default().with("provider", provider).with("next", next).at(SIGN_ON);
            a.button.primary id={ "sign-on-" (provider) } href=(link) autofocus[index == 0] { "Sign in with " (provider) }
        }
        @if !providers.is_empty() { p.divider { "or" } }
        p { "Run this, and open the link that it prints:" }
        pre.command { "orchctl ui" }
        p.divider { "or" }
        form #sign-in method="post" action=(SIGN_IN) {
            (hidden("next", next))
            label for="token" { "Paste a token" }
            input #token type="password" name="token" required autofocus[providers.is_empty()] autocomplete="off"
                placeholder="orch-token-1.…";
            button.button.primary[providers.is_empty()] { "Sign in" }
        }
    };
    lone_card(code, "Sign in to orch", &content)
}

/// For a request that was turned away before it was known whose it is.
pub fn unavailable_page(status: &Status) -> Response {
    let content = html! {
        p.callout.bad #failure role="alert" { span { (prose(&status.message)) } }
        a.button href=(ROOT) { "Go to the overview" }
    };
    lone_card(code_of(status), "That did not work", &content)
}

fn lone_card(code: StatusCode, title: &str, content: &Markup) -> Response {
    let body = html! { main.gate { section.card { (logo()) h1 { (title) } (content) } } };
    (code, document(title, &body)).into_response()
}

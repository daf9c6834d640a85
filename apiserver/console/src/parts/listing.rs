//! Filters a long list, and shows one page of it.

use maud::{Markup, html};

use super::icons::Icon;
use super::text::number;
use super::widgets::empty;
use crate::PageContext;

const MOST_FILTER_WORDS: usize = 10;

pub(crate) struct Listing<'a, T> {
    context: &'a PageContext,
    /// Those on this page.
    pub(crate) shown: Vec<T>,
    matches: usize,
    /// Counted from 1.
    page: usize,
    page_size: usize,
}

impl<'a, T> Listing<'a, T> {
    /// Keeps those whose `words`, in lower case, hold every word of the filter.
    pub(crate) fn filtered(
        context: &'a PageContext,
        mut all: Vec<T>,
        page_size: usize,
        words: impl Fn(&T) -> &str,
    ) -> Self {
        let filter = context.fields.text("filter").to_lowercase();
        let wanted: Vec<_> = filter.split_whitespace().take(MOST_FILTER_WORDS).collect();
        all.retain(|one| wanted.iter().all(|word| words(one).contains(word)));
        Self::paged(context, all, page_size)
    }

    /// A list may shrink under an open page, which then shows the last that there is.
    pub(crate) fn paged(context: &'a PageContext, all: Vec<T>, page_size: usize) -> Self {
        let page = context
            .fields
            .text("page")
            .parse()
            .unwrap_or(1)
            .clamp(1, all.len().div_ceil(page_size).max(1));
        let matches = all.len();
        Self {
            context,
            shown: all.into_iter().skip((page - 1) * page_size).take(page_size).collect(),
            matches,
            page,
            page_size,
        }
    }

    /// The page's `content`, and the way to the other pages.
    pub(crate) fn around(&self, content: &Markup) -> Markup {
        let link = |page: usize| {
            self.context
                .fields
                .clone()
                .with("page", &page.to_string())
                .at(&self.context.path)
        };
        let before = (self.page - 1) * self.page_size;
        let through = before + self.shown.len();
        html! {
            @if self.shown.is_empty() {
                (empty(Icon::SEARCH, "Nothing matches", &html! { p { "Try fewer words, or shorter ones." } }))
            } @else { (content) }
            @if self.matches > self.page_size {
                nav.pager #pager aria-label="Pages" {
                    span { (number(before + 1)) "–" (number(through)) " of " (number(self.matches)) }
                    a.button #previous data-soft href=[(self.page > 1).then(|| link(self.page - 1))] { "Previous" }
                    a.button #next data-soft href=[(through < self.matches).then(|| link(self.page + 1))] { "Next" }
                }
            }
        }
    }
}

pub(crate) fn filter_box(context: &PageContext) -> Markup {
    html! {
        form.filter #filter-form role="search" action=(context.path) {
            (Icon::SEARCH)
            input #filter type="search" name="filter" value=(context.fields.text("filter")) aria-label="Filter"
                placeholder="Filter by name, state or label" autocomplete="off" spellcheck="false";
            kbd aria-hidden="true" { "/" }
        }
    }
}

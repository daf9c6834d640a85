//! Line drawings on a grid of 20 by 20.

use maud::{Markup, Render, html};

#[derive(Clone, Copy)]
pub(crate) struct Icon(&'static str);

impl Icon {
    pub(crate) const OVERVIEW: Self = Self("M3 3h5.5v7H3zM11.5 3H17v4h-5.5zM11.5 10H17v7h-5.5zM3 13h5.5v4H3z");
    pub(crate) const JOBS: Self = Self("M10 2.5l7 3.75v7.5l-7 3.75-7-3.75v-7.5zM3 6.25L10 10l7-3.75M10 10v7.5");
    pub(crate) const ROUTES: Self =
        Self("M3 10a7 7 0 1 0 14 0 7 7 0 1 0-14 0M3 10h14M10 3c-4 4-4 10 0 14 4-4 4-10 0-14");
    pub(crate) const NODES: Self = Self("M3 3.5h14v5.5H3zM3 11h14v5.5H3zM6 6.25h.1M6 13.75h.1");
    pub(crate) const VOLUMES: Self =
        Self("M4 5a6 2.5 0 1 0 12 0A6 2.5 0 1 0 4 5v10a6 2.5 0 0 0 12 0V5M4 10a6 2.5 0 0 0 12 0");
    pub(crate) const CONTROL_PLANE: Self =
        Self("M3 6h7M14 6h3M3 14h3M10 14h7M10 6a2 2 0 1 0 4 0 2 2 0 1 0-4 0M6 14a2 2 0 1 0 4 0 2 2 0 1 0-4 0");
    pub(crate) const CHECK: Self = Self("M4.5 10.5l3.5 3.5 7.5-8");
    pub(crate) const ALERT: Self = Self("M10 3l7.5 13.5h-15zM10 8.5v3.5M10 14.2v.1");
    pub(crate) const CLOCK: Self = Self("M3 10a7 7 0 1 0 14 0 7 7 0 1 0-14 0M10 6v4l2.5 2");
    pub(crate) const SEARCH: Self = Self("M3.5 9a5.5 5.5 0 1 0 11 0 5.5 5.5 0 1 0-11 0M13 13l4 4");
    pub(crate) const PLUS: Self = Self("M10 4.5v11M4.5 10h11");
    pub(crate) const CLOSE: Self = Self("M5 5l10 10M15 5L5 15");
}

impl Render for Icon {
    fn render(&self) -> Markup {
        html! { svg.icon viewBox="0 0 20 20" aria-hidden="true" { path d=(self.0) {} } }
    }
}

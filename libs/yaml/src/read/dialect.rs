//! Whose YAML a text is.

use granit_parser::Options;

use crate::limits;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    /// Refuses what would parse but is surely a slip, such as curly quotes. Also takes JSON values in a row.
    Manifest,
    /// A kubeconfig or a file of settings, which other tools may have written.
    Config,
    /// A map keeps its entries as they were typed, with repeats and `<<`, as Helm has its own rules for those. Only
    /// nesting is limited, so the caller must bound what it makes of aliases.
    Helm,
}

impl Dialect {
    pub(super) fn deepest(self) -> usize {
        if self == Self::Helm {
            limits::HELM_NESTING
        } else {
            limits::NESTING
        }
    }

    /// Helm and kubectl descend from libyaml, which departs from the standard in these.
    pub(super) fn parser_options(self) -> Options {
        let like_libyaml = self != Self::Manifest;
        granit_parser::options! {
            bom_inside_document_as_content: like_libyaml,
            block_scalar_eof_without_line_feed: like_libyaml,
            block_scalar_indent_at_least_one: like_libyaml,
        }
    }
}

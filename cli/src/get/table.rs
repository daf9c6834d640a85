//! Prints the tables that the server lays out.

use orch_api::Kind;
use serde_json::Value;

use crate::Out;
use crate::api::key_of;
use crate::selection::Selection;
use crate::text::{self, Columns};

pub(super) struct Table {
    selection: Selection,
    /// The positions of the cells to print.
    shown: Vec<usize>,
    /// Until it has been printed, with the first rows.
    header: Option<Vec<String>>,
    has_namespace: bool,
    has_kind_in_names: bool,
    columns: Columns,
}

impl Table {
    pub(super) fn new(selection: &Selection, definitions: &[Value], is_wide: bool, has_header: bool) -> Self {
        let is_shown = |definition: &Value| is_wide || definition["priority"].as_u64().unwrap_or(0) == 0;
        let shown: Vec<_> = (0..definitions.len())
            .filter(|position| is_shown(&definitions[*position]))
            .collect();
        let has_namespace = selection.spans_namespaces();
        let names = shown
            .iter()
            .map(|position| text::of_value(&definitions[*position]["name"]).to_uppercase());
        let header = has_header.then(|| {
            has_namespace
                .then(|| "NAMESPACE".into())
                .into_iter()
                .chain(names)
                .collect()
        });
        Self {
            selection: selection.clone(),
            shown,
            header,
            has_namespace,
            has_kind_in_names: false,
            columns: Columns::default(),
        }
    }

    /// For output that holds several kinds.
    pub(super) fn with_kind_in_names(self, has_kind_in_names: bool) -> Self {
        Self {
            has_kind_in_names,
            ..self
        }
    }

    pub(super) fn write(&mut self, out: Out, rows: &[Value]) -> std::io::Result<()> {
        let mut rows: Vec<_> = rows.iter().collect();
        // The names of events say nothing of their order.
        if self.selection.kind == Kind::Event {
            rows.sort_by_key(|row| row["object"]["metadata"]["creationTimestamp"].as_str());
        }
        let header = self.header.take_if(|_| !rows.is_empty());
        let lines: Vec<_> = header
            .into_iter()
            .chain(rows.into_iter().map(|row| self.cells(row)))
            .collect();
        self.columns.write(out, "", &lines)
    }

    fn cells(&self, row: &Value) -> Vec<String> {
        let key = key_of(&row["object"]);
        let cells = self.shown.iter().map(|position| match &row["cells"][position] {
            _ if *position == 0 && self.has_kind_in_names => self.selection.reference(&key.name),
            // A blank would shift the fields that `awk` sees.
            cell if cell.is_null() || cell == "" => "<none>".into(),
            cell => text::of_value(cell),
        });
        self.has_namespace
            .then(|| key.namespace.to_string())
            .into_iter()
            .chain(cells)
            .collect()
    }
}

//! Charts in Helm's format.

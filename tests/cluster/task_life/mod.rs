//! Lifecycle stages, checks, stops and restarts on a node.

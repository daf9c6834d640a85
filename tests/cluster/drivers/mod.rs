//! Containers, and the limits and isolation of processes.

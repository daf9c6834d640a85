//! A node shares nothing between tasks, or with its network, unasked.

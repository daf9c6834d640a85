//! Who may do what, and what a flood of requests cannot do.

//! Go templates, for tasks and for charts.

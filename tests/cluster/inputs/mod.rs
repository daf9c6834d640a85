//! Templates, artifacts and discovery.

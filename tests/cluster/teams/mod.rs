//! One namespace cannot harm another without a right.

//! The life of a statement.

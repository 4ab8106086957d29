//! SQL text to tree.

pub mod ast;

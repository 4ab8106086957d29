//! Tests of the real program from outside. They share one binary, since each costs a link.

mod cli;
mod harness;
mod protocol;
mod restart;
mod sql;

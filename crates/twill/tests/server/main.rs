//! Tests of the real program from outside. They share one binary, since each costs a link.

mod cli;
mod fuzz;
mod harness;
mod mysql_client;
mod mysql_protocol;
mod online;
mod partitionings;
mod protocol;
mod random_sql;
mod restart;
mod security;
mod sql;

//! The PostgreSQL wire protocol, versions 3.0 and 3.2: bytes to session calls and back.
//!
//! Each connection has a blocking thread. A round trip costs one read and one write: requests are
//! decoded in place in the input buffer, and results are encoded straight into the output buffer.

mod attempts;
mod connection;
mod doorbell;
mod input;
mod login;
mod output;
mod results;

mod server;
mod socket;
mod tls;

pub use server::{Options, Server};
pub use tls::Tls;

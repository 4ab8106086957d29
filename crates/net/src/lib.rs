//! What the wire protocols share: listeners, a thread for each connection, TLS, buffers and login limits.
//!
//! One [`Server`] has all the ports, so that its limits count their connections together.

mod attempts;
mod inbox;
mod outbox;
mod server;
mod socket;
mod tls;

pub use inbox::{Inbox, KEPT_BYTES};
pub use outbox::{BATCH_BYTES, Outbox, lost};
pub use server::{Options, Protocol, Seat, Server};
pub use socket::Socket;
pub use tls::Tls;

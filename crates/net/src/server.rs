//! Accepts connections, gives each a thread, and knows them all, for cancel requests and shutdown.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use twill_session::scram::secrets_equal;
use twill_session::{Instance, Session};
use twill_types::{Error, Interrupt, Result, bail, error};

use crate::attempts::Attempts;
use crate::{Socket, Tls, lost};

/// Connections beyond the sessions, which leave room for logins and cancel requests when all are taken.
const MAX_LOGINS: usize = 1000;
/// So that one other machine cannot take all of those by staying silent.
const MAX_REMOTE_LOGINS: usize = 250;
/// For logging in and waiting. Statements run on a deeper one.
const STACK_BYTES: usize = 512 << 10;
/// How often a statement whose client is not reading looks for a cancel.
const WRITE_POLL: Duration = Duration::from_millis(200);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
const STOP_WAIT: Duration = Duration::from_secs(5);

pub struct Options {
    /// With it, every login must use TLS.
    pub tls: Option<Tls>,
    pub max_sessions: usize,
}

pub trait Protocol: Send + Sync {
    /// Talks with one client until it leaves.
    fn serve(&self, seat: &Seat, socket: &Socket);
    /// Tells a client that has just connected why it cannot stay.
    fn refuse(&self, socket: &Socket, error: &Error);
}

pub struct Server {
    shared: Arc<Shared>,
    addresses: Vec<SocketAddr>,
}

struct Shared {
    options: Options,
    attempts: Attempts,
    shortcuts: Attempts,
    instance: Arc<Instance>,
    peers: Mutex<HashMap<u64, Peer>>,
    peer_left: Condvar,
    last_number: AtomicU64,
    stopping: AtomicBool,
}

struct Peer {
    address: IpAddr,
    stream: Arc<TcpStream>,
    session: Option<CancelTarget>,
}

struct CancelTarget {
    id: u32,
    key: Option<Vec<u8>>,
    interrupt: Arc<Interrupt>,
}

/// A connection's place among the peers, which it gives up even if its thread panics.
pub struct Seat {
    pub client: SocketAddr,
    shared: Arc<Shared>,
    number: u64,
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.shared.peers.lock().remove(&self.number);
        self.shared.peer_left.notify_all();
    }
}

fn too_many(limit: usize) -> Error {
    error!(TOO_MANY_CONNECTIONS, "sorry, too many clients already").detail(format!("The limit is {limit}."))
}

impl Server {
    pub fn new(instance: Arc<Instance>, options: Options) -> Self {
        let shared = Arc::new(Shared {
            options,
            attempts: Attempts::default(),
            shortcuts: Attempts::default(),
            instance,
            peers: Mutex::default(),
            peer_left: Condvar::new(),
            last_number: AtomicU64::new(0),
            stopping: AtomicBool::new(false),
        });
        Self { shared, addresses: Vec::new() }
    }

    /// Returns where a client on this machine can reach the port.
    pub fn listen(&mut self, listener: TcpListener, protocol: Arc<dyn Protocol>) -> io::Result<SocketAddr> {
        let address = match listener.local_addr()? {
            SocketAddr::V4(any) if any.ip().is_unspecified() => (Ipv4Addr::LOCALHOST, any.port()).into(),
            SocketAddr::V6(any) if any.ip().is_unspecified() => (Ipv6Addr::LOCALHOST, any.port()).into(),
            address => address,
        };
        let acceptor = self.shared.clone();
        std::thread::Builder::new()
            .name("accept".into())
            .spawn(move || acceptor.accept(&listener, &protocol))?;
        self.addresses.push(address);
        Ok(address)
    }

    /// Ends every session, and waits a while for their transactions to roll back.
    pub fn stop(self) {
        self.shared.stopping.store(true, SeqCst);
        for address in &self.addresses {
            // Wakes the accepting thread, which then closes the port.
            let _ = TcpStream::connect_timeout(address, ACCEPT_RETRY);
        }
        let mut peers = self.shared.peers.lock();
        // Closing only the reading side first lets a session tell its client why it ends.
        for side in [Shutdown::Read, Shutdown::Both] {
            for peer in peers.values() {
                peer.session.iter().for_each(|session| session.interrupt.terminate());
                let _ = peer.stream.shutdown(side);
            }
            self.shared.peer_left.wait_while_for(&mut peers, |peers| !peers.is_empty(), STOP_WAIT / 2);
        }
    }
}

impl Shared {
    fn accept(self: &Arc<Self>, listener: &TcpListener, protocol: &Arc<dyn Protocol>) {
        for stream in listener.incoming() {
            if self.stopping.load(SeqCst) {
                return;
            }
            match stream {
                Ok(stream) => self.admit(Arc::new(stream), protocol),
                Err(error) => {
                    eprintln!("twill: could not accept a connection: {error}");
                    std::thread::sleep(ACCEPT_RETRY);
                }
            }
        }
    }

    fn admit(self: &Arc<Self>, stream: Arc<TcpStream>, protocol: &Arc<dyn Protocol>) {
        let Ok(client) = stream.peer_addr() else { return };
        let (address, number) = (client.ip().to_canonical(), self.last_number.fetch_add(1, SeqCst));
        let has_room = {
            let mut peers = self.peers.lock();
            peers.insert(number, Peer { stream: stream.clone(), address, session: None });
            let logins = peers.values().filter(|peer| peer.address == address && peer.session.is_none());
            peers.len() <= self.options.max_sessions + MAX_LOGINS
                && (address.is_loopback() || logins.count() <= MAX_REMOTE_LOGINS)
        };
        let (seat, own, spoken) =
            (Seat { client, shared: self.clone(), number }, stream.clone(), protocol.clone());
        let thread = std::thread::Builder::new().name("session".into()).stack_size(STACK_BYTES);
        let refusal = match has_room.then(|| thread.spawn(move || seat.serve(&own, &*spoken))) {
            Some(Ok(_)) => return,
            Some(Err(cause)) => {
                error!(TOO_MANY_CONNECTIONS, "could not start a thread for the connection: {cause}")
            }
            None => too_many(self.options.max_sessions),
        };
        protocol.refuse(&Socket::new(&stream), &refusal);
    }

    fn check_running(&self) -> Result<()> {
        if self.stopping.load(SeqCst) {
            bail!(ADMIN_SHUTDOWN, "terminating connection due to administrator command");
        }
        Ok(())
    }
}

/// On a busy core, a thread that a request wakes would push aside one that is in mid-statement, or the
/// very client that has more to send. Letting that finish saves switches, and time that locks are held.
fn wake_without_preempting() {
    #[cfg(target_os = "linux")]
    // SAFETY: the call only reads its parameters, for which all zeroes are valid. If it fails, nothing changes.
    unsafe {
        libc::sched_setscheduler(0, libc::SCHED_BATCH, &std::mem::zeroed());
    }
}

fn tune(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.set_write_timeout(Some(WRITE_POLL))?;
    // Without probes, a client whose machine vanished would hold its locks for ever.
    socket2::SockRef::from(stream).set_keepalive(true)
}

impl Seat {
    fn serve(self, stream: &TcpStream, protocol: &dyn Protocol) {
        wake_without_preempting();
        let socket = Socket::new(stream);
        match tune(stream) {
            Ok(()) => protocol.serve(&self, &socket),
            Err(cause) => protocol.refuse(&socket, &lost(cause)),
        }
    }

    pub fn instance(&self) -> &Arc<Instance> {
        &self.shared.instance
    }

    pub fn tls(&self) -> Option<&Tls> {
        self.shared.options.tls.as_ref()
    }

    pub fn check_encrypted(&self, socket: &Socket) -> Result<()> {
        if self.tls().is_some() && !socket.is_encrypted() {
            bail!(INVALID_AUTHORIZATION, "this server accepts only connections with TLS");
        }
        Ok(())
    }

    /// Hears whether a password was right, and may refuse the login either way.
    pub fn judge(&self, user: &str, is_right: bool) -> Result<()> {
        self.shared.attempts.judge(self.client.ip(), user, is_right, Instant::now())
    }

    /// The same for a quick check, after which the client may try the full one. Too many wrong answers close only
    /// the shortcut, so that it gives no free guesses and locks nobody out.
    pub fn passes_shortcut(&self, user: &str, is_right: bool) -> bool {
        self.shared.shortcuts.judge(self.client.ip(), user, is_right, Instant::now()).is_ok() && is_right
    }

    /// Counts a session, in place of any that the connection had. Whoever knows `key` may cancel its statements.
    pub fn enroll(&self, session: &Session, key: Option<Vec<u8>>) -> Result<()> {
        session.set_client(self.client);
        let (shared, number) = (Arc::downgrade(&self.shared), self.number);
        session.on_terminate(move || {
            if let Some(shared) = shared.upgrade()
                && let Some(peer) = shared.peers.lock().get(&number)
            {
                let _ = peer.stream.shutdown(Shutdown::Read);
            }
        });
        let mut peers = self.shared.peers.lock();
        let others = peers.iter().filter(|(own, peer)| **own != number && peer.session.is_some());
        if others.count() >= self.shared.options.max_sessions {
            return Err(too_many(self.shared.options.max_sessions));
        }
        let target = CancelTarget { id: session.id(), key, interrupt: session.interrupt().clone() };
        peers.entry(number).and_modify(|peer| peer.session = Some(target));
        self.shared.check_running()
    }

    pub fn cancel(&self, id: u32, key: &[u8]) {
        let peers = self.shared.peers.lock();
        let targets = peers.values().filter_map(|peer| peer.session.as_ref());
        targets
            .filter(|target| {
                target.id == id && target.key.as_ref().is_some_and(|own| secrets_equal(own, key))
            })
            .for_each(|target| target.interrupt.cancel());
    }

    /// What to tell a client whose connection an error has ended.
    pub fn parting(&self, error: Error) -> Error {
        self.shared.check_running().err().unwrap_or(error)
    }
}

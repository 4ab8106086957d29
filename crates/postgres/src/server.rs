//! Accepts connections, gives each a thread, and knows them all, for cancel requests and shutdown.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use twill_session::{Dialect, Instance, Session};
use twill_types::{Error, Interrupt, Result, bail, error};

use crate::Tls;
use crate::attempts::Attempts;
use crate::connection::Connection;
use crate::input::Input;
use crate::login::{self, Request};
use crate::output::{Encode, Output, lost};
use crate::socket::Socket;
use twill_session::scram::{random_bytes, secrets_equal};

/// Connections beyond the sessions, which leave room for logins and cancel requests when all are taken.
const MAX_LOGINS: usize = 1000;
/// So that one other machine cannot take all of those by staying silent.
const MAX_REMOTE_LOGINS: usize = 250;
/// For logging in and waiting. Statements run on a deeper one.
const STACK_BYTES: usize = 512 << 10;
const LOGIN_TIME: Duration = Duration::from_secs(60);
/// How often a statement whose client is not reading looks for a cancel.
const WRITE_POLL: Duration = Duration::from_millis(200);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
const STOP_WAIT: Duration = Duration::from_secs(5);

pub struct Options {
    /// With it, every login must use TLS.
    pub tls: Option<Tls>,
    pub max_sessions: usize,
}

pub struct Server {
    shared: Arc<Shared>,
    address: SocketAddr,
}

struct Shared {
    options: Options,
    attempts: Attempts,
    instance: Arc<Instance>,
    peers: Mutex<HashMap<u64, Peer>>,
    peer_left: Condvar,
    stopping: AtomicBool,
}

struct Peer {
    address: IpAddr,
    stream: Arc<TcpStream>,
    session: Option<CancelTarget>,
}

struct CancelTarget {
    id: u32,
    key: Vec<u8>,
    interrupt: Arc<Interrupt>,
}

/// A connection's place among the peers, which it gives up even if its thread panics.
struct Seat {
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
    pub fn start(listener: TcpListener, instance: Arc<Instance>, options: Options) -> io::Result<Self> {
        let address = listener.local_addr()?;
        let shared = Arc::new(Shared {
            options,
            attempts: Attempts::default(),
            instance,
            peers: Mutex::default(),
            peer_left: Condvar::new(),
            stopping: AtomicBool::new(false),
        });
        let acceptor = shared.clone();
        std::thread::Builder::new().name("pg-accept".into()).spawn(move || acceptor.accept(&listener))?;
        Ok(Self { shared, address })
    }

    /// Where a client on this machine can reach it.
    pub fn local_address(&self) -> SocketAddr {
        match self.address {
            SocketAddr::V4(any) if any.ip().is_unspecified() => (Ipv4Addr::LOCALHOST, any.port()).into(),
            SocketAddr::V6(any) if any.ip().is_unspecified() => (Ipv6Addr::LOCALHOST, any.port()).into(),
            address => address,
        }
    }

    /// Ends every session, and waits a while for their transactions to roll back.
    pub fn stop(self) {
        self.shared.stopping.store(true, SeqCst);
        // Wakes the accepting thread, which then closes the port.
        let _ = TcpStream::connect_timeout(&self.local_address(), ACCEPT_RETRY);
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
    fn accept(self: &Arc<Self>, listener: &TcpListener) {
        for (number, stream) in (0..).zip(listener.incoming()) {
            if self.stopping.load(SeqCst) {
                return;
            }
            match stream {
                Ok(stream) => self.admit(number, Arc::new(stream)),
                Err(error) => {
                    eprintln!("twill: could not accept a connection: {error}");
                    std::thread::sleep(ACCEPT_RETRY);
                }
            }
        }
    }

    fn admit(self: &Arc<Self>, number: u64, stream: Arc<TcpStream>) {
        let Ok(client) = stream.peer_addr() else { return };
        let address = client.ip().to_canonical();
        let has_room = {
            let mut peers = self.peers.lock();
            peers.insert(number, Peer { stream: stream.clone(), address, session: None });
            let logins = peers.values().filter(|peer| peer.address == address && peer.session.is_none());
            peers.len() <= self.options.max_sessions + MAX_LOGINS
                && (address.is_loopback() || logins.count() <= MAX_REMOTE_LOGINS)
        };
        let (seat, own) = (Seat { shared: self.clone(), number }, stream.clone());
        let thread = std::thread::Builder::new().name("pg-session".into()).stack_size(STACK_BYTES);
        let refusal = match has_room.then(|| thread.spawn(move || seat.serve(&own, client))) {
            Some(Ok(_)) => return,
            Some(Err(cause)) => {
                error!(TOO_MANY_CONNECTIONS, "could not start a thread for the connection: {cause}")
            }
            None => too_many(self.options.max_sessions),
        };
        Output::new(&Socket::new(&stream)).fatal(&refusal);
    }

    fn check_running(&self) -> Result<()> {
        if self.stopping.load(SeqCst) {
            bail!(ADMIN_SHUTDOWN, "terminating connection due to administrator command");
        }
        Ok(())
    }

    fn cancel(&self, id: u32, key: &[u8]) {
        let peers = self.peers.lock();
        let targets = peers.values().filter_map(|peer| peer.session.as_ref());
        targets
            .filter(|target| target.id == id && secrets_equal(&target.key, key))
            .for_each(|target| target.interrupt.cancel());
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

impl Seat {
    fn serve(self, stream: &TcpStream, client: SocketAddr) {
        wake_without_preempting();
        let socket = Socket::new(stream);
        let mut output = Output::new(&socket);
        if let Err(error) = self.converse(&socket, client, &mut output) {
            output.fatal(&self.shared.check_running().err().unwrap_or(error));
        }
    }

    fn converse<'a>(
        &self,
        socket: &'a Socket<'a>,
        client: SocketAddr,
        output: &mut Output<'a>,
    ) -> Result<()> {
        let (stream, tls) = (socket.tcp, self.shared.options.tls.as_ref());
        stream.set_nodelay(true).and_then(|()| stream.set_write_timeout(Some(WRITE_POLL))).map_err(lost)?;
        // Without probes, a client whose machine vanished would hold its locks for ever.
        socket2::SockRef::from(stream).set_keepalive(true).map_err(lost)?;
        let mut input = Input::new(socket, Instant::now() + LOGIN_TIME);
        let login = match login::read_request(tls, &mut input, output)? {
            Request::Login(login) => login,
            Request::Cancel { session, key } => {
                self.shared.cancel(session, &key);
                return Ok(());
            }
        };
        let instance = &self.shared.instance;
        if tls.is_some() && !socket.is_encrypted() {
            return Err(error!(INVALID_AUTHORIZATION, "this server accepts only connections with TLS")
                .hint("Connect with sslmode=require."));
        }
        let judge = |is_right| self.shared.attempts.judge(client.ip(), &login.user, is_right, Instant::now());
        login::authenticate(instance, &login.user, judge, &mut input, output)?;
        let session =
            Session::open(instance, Dialect::Postgres, &login.user, &login.database, &login.settings)?;
        session.set_client(client);
        let key = random_bytes::<32>()?[..login.key_bytes].to_vec();
        output.message(b'K', |body| {
            body.put_i32(session.id() as i32);
            body.extend_from_slice(&key);
        });
        self.enroll(CancelTarget { id: session.id(), key, interrupt: session.interrupt().clone() })?;
        let (shared, number) = (Arc::downgrade(&self.shared), self.number);
        session.on_terminate(move || {
            if let Some(shared) = shared.upgrade()
                && let Some(peer) = shared.peers.lock().get(&number)
            {
                let _ = peer.stream.shutdown(Shutdown::Read);
            }
        });
        Connection::new(session, output).run(&mut input)
    }

    fn enroll(&self, target: CancelTarget) -> Result<()> {
        let mut peers = self.shared.peers.lock();
        if peers.values().filter(|peer| peer.session.is_some()).count() >= self.shared.options.max_sessions {
            return Err(too_many(self.shared.options.max_sessions));
        }
        peers.entry(self.number).and_modify(|peer| peer.session = Some(target));
        self.shared.check_running()
    }
}

//! `twill serve`: opens the data folder, listens, says how to connect, and stops on a signal.

use std::io::{self, ErrorKind, Write};
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::sync::Arc;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use twill_session::{Instance, SUPERUSER};

use crate::client::Address;
use crate::config::{Config, Options};
use crate::{DEFAULT_PORT, Outcome, certificate, local};

pub struct Server {
    instance: Arc<Instance>,
    ports: twill_net::Server,
    postgres: SocketAddr,
    mysql: Option<SocketAddr>,
    /// The password, if this start made it up.
    generated: Option<String>,
}

pub fn run(config: Config) -> Outcome<()> {
    let password = std::env::var("TWILL_PASSWORD").ok().filter(|password| !password.is_empty());
    raise_open_file_limit();
    let server = Server::start(&config, password.as_deref())?;
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let pointer = local::Pointer::leave(server.postgres.port(), &config.data);
    // A closed output is no reason to stop serving.
    let _ = io::stdout().write_all(server.banner(&config, password.is_some()).as_bytes());
    signals.forever().next();
    drop(pointer);
    // Every commit is already durable, so a second signal may cut the stop short.
    std::thread::spawn(move || signals.forever().next().map(|_| std::process::exit(1)));
    server.stop()?;
    let _ = writeln!(io::stdout(), "Twill has stopped.");
    Ok(())
}

impl Server {
    fn start(config: &Config, password: Option<&str>) -> Outcome<Self> {
        let data = &config.data;
        local::create_private_folder(data).map_err(|error| {
            format!(
                "could not create the data folder \"{}\": {error}\nChoose another with --data.",
                data.display()
            )
        })?;
        let postgres = listen((config.listen, config.pg_port).into(), "--pg-port")?;
        let mysql =
            config.mysql_port.map(|port| listen((config.listen, port).into(), "--mysql-port")).transpose()?;
        let instance = Instance::open(&twill_session::Config {
            data: data.clone(),
            storage: config.storage.clone(),
            shards: config.shards,
            memory_bytes: config.memory_bytes,
            memory_ceiling_bytes: config.memory_bytes.midpoint(crate::config::machine_memory()),
            max_sessions: config.max_connections.into(),
        });
        let instance = instance.map_err(explain)?;
        let generated = set_password(&instance, data, password)?;
        let options = twill_net::Options {
            tls: certificate::load(config)?,
            max_sessions: config.max_connections.into(),
        };
        let mut ports = twill_net::Server::new(instance.clone(), options);
        let postgres = ports.listen(postgres, Arc::new(twill_postgres::Postgres))?;
        let mysql = mysql.map(|listener| {
            let protocol = twill_mysql::Mysql::new()?;
            if let Some(password) = password.or(generated.as_deref()) {
                protocol.expect_password(&instance, SUPERUSER, password);
            }
            ports.listen(listener, Arc::new(protocol))
        });
        let mysql = mysql.transpose()?;
        Ok(Self { instance, ports, postgres, mysql, generated })
    }

    /// A server on a free port, for this process alone.
    pub fn private(data: &Path) -> Outcome<(Self, Address)> {
        let config = Options { data: Some(data.into()), pg_port: Some(0), ..Options::default() }.resolve()?;
        let server = Self::start(&config, None)?;
        let address =
            Address { password: server.generated.clone(), ..Address::local(server.postgres.port()) };
        Ok((server, address))
    }

    pub fn stop(self) -> Outcome<()> {
        self.ports.stop();
        Ok(self.instance.shutdown().map_err(explain)?)
    }

    fn banner(&self, config: &Config, password_was_given: bool) -> String {
        let (address, file) = (self.postgres, local::password_file(&config.data));
        let password = match &self.generated {
            Some(password) => format!("{password} (shown once, and kept in {})", file.display()),
            None if password_was_given => "the value of TWILL_PASSWORD".to_owned(),
            None if file.exists() => format!("kept in {}", file.display()),
            None => "unchanged; start with TWILL_PASSWORD to set a new one".to_owned(),
        };
        let url = format!("postgresql://{SUPERUSER}@{address}/{SUPERUSER}");
        let program = std::env::args().next().unwrap_or("twill".into());
        let target = match address.port() {
            _ if address.ip() != std::net::Ipv4Addr::LOCALHOST => format!(" {url}"),
            DEFAULT_PORT => String::new(),
            port => format!(" -p {port}"),
        };
        let mysql = self.mysql.map_or(String::new(), |own| {
            format!("or:        mysql -h {} -P {} -u {SUPERUSER} -p {SUPERUSER}\n  ", own.ip(), own.port())
        });
        let exposure = match (config.tls, &config.certificate) {
            (false, _) => String::new(),
            (true, Some(_)) => "Connections must use TLS.\n".to_owned(),
            (true, None) => format!(
                "Connections must use TLS. Clients can verify it with {}\n",
                certificate::generated_file(config).display()
            ),
        };
        format!(
            "Twill {} is ready, with its data in {}\n\n  \
             Connect:   {program} sql{target}\n  \
             or:        psql {url}\n  \
             {mysql}Password:  {password}\n\n{exposure}Press Ctrl-C to stop.\n",
            env!("CARGO_PKG_VERSION"),
            config.data.display(),
        )
    }
}

/// The usual soft limit of 1,024 would let connections starve the stores of files.
fn raise_open_file_limit() {
    const WANTED: libc::rlim_t = 10_240;
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls only read or write the struct, which outlives them.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit) == 0 {
            limit.rlim_cur = limit.rlim_cur.max(WANTED).min(limit.rlim_max);
            libc::setrlimit(libc::RLIMIT_NOFILE, &raw const limit);
        }
    }
}

fn listen(address: SocketAddr, flag: &str) -> Result<TcpListener, String> {
    TcpListener::bind(address).map_err(|error| {
        let advice = match error.kind() {
            ErrorKind::AddrInUse => {
                format!("Stop the program that has this port, or choose another with {flag}.")
            }
            ErrorKind::AddrNotAvailable => "Give --listen one of this machine's addresses.".to_owned(),
            _ => format!("Choose another port with {flag}."),
        };
        format!("could not listen on {address}: {error}\n{advice}")
    })
}

/// A given password replaces the stored one. Otherwise the first start makes one up, and returns it.
fn set_password(instance: &Instance, data: &Path, given: Option<&str>) -> Outcome<Option<String>> {
    let needs_one = given.is_none() && instance.verifier(SUPERUSER).is_none();
    let generated = needs_one.then(twill_session::scram::random_password).transpose()?;
    if let Some(password) = &generated {
        local::save_private(&local::password_file(data), password)?;
    }
    if let Some(password) = given.or(generated.as_deref()) {
        instance.set_verifier(twill_session::scram::verifier(password)?).map_err(explain)?;
    }
    if given.is_some() && local::password_file(data).exists() {
        std::fs::remove_file(local::password_file(data))?;
    }
    Ok(generated)
}

fn explain(error: twill_types::Error) -> String {
    [Some(&error.message), error.detail.as_ref(), error.hint.as_ref()]
        .into_iter()
        .flatten()
        .cloned()
        .collect::<Vec<_>>()
        .join("\n")
}

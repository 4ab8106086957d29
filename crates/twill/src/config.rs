//! The server's settings. A flag wins over its environment variable, and that over the file.

use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use twill_types::MAX_SHARDS;

use crate::{DEFAULT_DATA, DEFAULT_PORT, Outcome};

const DEFAULT_CONNECTIONS: u16 = 1000;
const MIN_MEMORY_BYTES: usize = 64 << 20;

#[derive(clap::Args, Default)]
pub struct Options {
    /// The folder that holds the data [default: twill-data]
    #[arg(long, env = "TWILL_DATA", value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// The address to listen on [default: 127.0.0.1]
    #[arg(long, env = "TWILL_LISTEN", value_name = "ADDRESS", value_parser = parse_address)]
    pub listen: Option<IpAddr>,
    /// The port for PostgreSQL clients; 0 takes any free one [default: 5433]
    #[arg(long, env = "TWILL_PG_PORT", value_name = "PORT")]
    pub pg_port: Option<u16>,
    /// The port for MySQL clients; 0 takes any free one [default: none]
    #[arg(long, env = "TWILL_MYSQL_PORT", value_name = "PORT")]
    pub mysql_port: Option<u16>,
    /// How much memory to use, such as 512MB or 8GB [default: half of the machine's]
    #[arg(long, env = "TWILL_MEMORY", value_name = "SIZE", value_parser = parse_size)]
    pub memory: Option<usize>,
    /// How many shards to run; the number can only grow [default: as before, or 1]
    #[arg(long, env = "TWILL_SHARDS", value_name = "N", value_parser = parse_shards)]
    pub shards: Option<usize>,
    /// The folder or file:// URL for column segments [default: in the data folder]
    #[arg(long, env = "TWILL_STORAGE", value_name = "URL", value_parser = parse_storage)]
    pub storage: Option<PathBuf>,
    /// Require TLS on loopback too; on any other address it is always required
    #[arg(long, env = "TWILL_TLS")]
    pub tls: bool,
    /// The certificate chain for TLS, in PEM form [default: a self-signed one in the data folder]
    #[arg(long, env = "TWILL_TLS_CERT", value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// That certificate's private key, in PEM form
    #[arg(long, env = "TWILL_TLS_KEY", value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
    /// How many sessions may be open at once [default: 1000]
    #[arg(long, env = "TWILL_MAX_CONNECTIONS", value_name = "N")]
    pub max_connections: Option<NonZeroU16>,
    /// A TOML file with these settings
    #[arg(long, env = "TWILL_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
}

pub struct Config {
    pub data: PathBuf,
    pub listen: IpAddr,
    pub pg_port: u16,
    pub mysql_port: Option<u16>,
    pub memory_bytes: usize,
    pub tls: bool,
    /// With its key.
    pub certificate: Option<(PathBuf, PathBuf)>,
    pub max_connections: u16,
    pub shards: Option<usize>,
    pub storage: Option<PathBuf>,
}

impl Options {
    pub fn resolve(self) -> Outcome<Config> {
        let read = |path: &Path| {
            Self::from_file(path).map_err(|error| format!("in \"{}\": {error}", path.display()))
        };
        let file = self.config.as_deref().map(read).transpose()?.unwrap_or_default();
        let listen = self.listen.or(file.listen).unwrap_or(Ipv4Addr::LOCALHOST.into());
        let certificate = match (self.tls_cert.or(file.tls_cert), self.tls_key.or(file.tls_key)) {
            (None, None) => None,
            (certificate, key) => Some(certificate.zip(key).ok_or("--tls-cert and --tls-key go together")?),
        };
        Ok(Config {
            tls: self.tls || file.tls || certificate.is_some() || !listen.is_loopback(),
            certificate,
            max_connections: self
                .max_connections
                .or(file.max_connections)
                .map_or(DEFAULT_CONNECTIONS, NonZeroU16::get),
            data: self.data.or(file.data).unwrap_or(DEFAULT_DATA.into()),
            listen,
            pg_port: self.pg_port.or(file.pg_port).unwrap_or(DEFAULT_PORT),
            mysql_port: self.mysql_port.or(file.mysql_port),
            memory_bytes: self.memory.or(file.memory).unwrap_or_else(default_memory),
            shards: self.shards.or(file.shards),
            storage: self.storage.or(file.storage),
        })
    }

    fn from_file(path: &Path) -> Outcome<Self> {
        let mut options = Self::default();
        for (key, value) in std::fs::read_to_string(path)?.parse::<toml::Table>()? {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            let invalid = |reason: &str| format!("invalid value for \"{key}\": {reason}");
            match key.replace('_', "-").as_str() {
                "data" => options.data = Some(text.into()),
                "listen" => options.listen = Some(parse_address(&text).map_err(invalid)?),
                "pg-port" => {
                    options.pg_port = Some(text.parse().map_err(|_| invalid("expected 0 to 65535"))?)
                }
                "mysql-port" => {
                    options.mysql_port = Some(text.parse().map_err(|_| invalid("expected 0 to 65535"))?)
                }
                "tls" => options.tls = text.parse().map_err(|_| invalid("expected true or false"))?,
                "tls-cert" => options.tls_cert = Some(text.into()),
                "tls-key" => options.tls_key = Some(text.into()),
                "max-connections" => {
                    options.max_connections = Some(text.parse().map_err(|_| invalid("expected 1 to 65535"))?)
                }
                "memory" => options.memory = Some(parse_size(&text).map_err(invalid)?),
                "shards" => options.shards = Some(parse_shards(&text).map_err(|reason| invalid(&reason))?),
                "storage" => options.storage = Some(parse_storage(&text).map_err(invalid)?),
                _ => {
                    return Err(format!(
                        "unknown key \"{key}\"; the keys are data, listen, pg-port, mysql-port, memory, \
                         shards, storage, tls, tls-cert, tls-key and max-connections"
                    )
                    .into());
                }
            }
        }
        Ok(options)
    }
}

fn parse_shards(text: &str) -> Result<usize, String> {
    let count = text.parse().ok().filter(|count| (1..=MAX_SHARDS).contains(count));
    count.ok_or_else(|| format!("expected 1 to {MAX_SHARDS}"))
}

fn parse_address(text: &str) -> Result<IpAddr, &'static str> {
    let text = if text == "localhost" { "127.0.0.1" } else { text };
    text.parse().map_err(|_| "expected an IP address, such as 127.0.0.1 or 0.0.0.0")
}

/// Units are powers of 1024, however they are spelled.
fn parse_size(text: &str) -> Result<usize, &'static str> {
    let lower = text.to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|prefix| matches!(unit.strip_prefix(prefix), Some("" | "b" | "ib")));
    let bytes = power
        .zip(number.trim().parse::<f64>().ok())
        .map(|(power, number)| number * 1024f64.powi(power as i32));
    bytes
        .map(|bytes| bytes as usize)
        .filter(|&bytes| bytes >= MIN_MEMORY_BYTES)
        .ok_or("expected a size of at least 64MB, such as 512MB or 8GB")
}

fn parse_storage(text: &str) -> Result<PathBuf, &'static str> {
    if !text.contains("://") {
        return Ok(text.into());
    }
    let url = url::Url::parse(text).ok().filter(|url| url.scheme() == "file");
    url.and_then(|url| url.to_file_path().ok()).ok_or("only a folder or a file:// URL is supported")
}

fn default_memory() -> usize {
    (machine_memory() / 2).max(MIN_MEMORY_BYTES)
}

/// The machine's memory, or the limit of the process's control groups if that is less.
pub(crate) fn machine_memory() -> usize {
    const WHERE_UNKNOWN: usize = 4 << 30;
    let first_number = |path: &str| {
        std::fs::read_to_string(path).ok()?.split_whitespace().find_map(|word| word.parse::<usize>().ok())
    };
    let mut limits = vec![first_number("/proc/meminfo").map(|kilobytes| kilobytes << 10)];
    for line in std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default().lines() {
        let (root, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        let above = std::path::Path::new(group).ancestors();
        limits.extend(above.map(|group| first_number(&format!("{root}{}/{file}", group.display()))));
    }
    limits.into_iter().flatten().min().unwrap_or(WHERE_UNKNOWN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_may_go_without_tls() {
        for (address, tls) in [("127.0.0.1", false), ("::1", false), ("0.0.0.0", true), ("::", true)] {
            assert_eq!(
                Options { listen: address.parse().ok(), ..Options::default() }.resolve().unwrap().tls,
                tls
            );
        }
    }

    #[test]
    fn sizes_take_any_usual_spelling() {
        for text in ["1.5GB", "1536 MiB", "1536m", "1610612736"] {
            assert_eq!(parse_size(text), Ok(1536 << 20), "{text}");
        }
        for text in ["", "GB", "8", "-1GB", "1 parsec"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}

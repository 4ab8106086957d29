//! Where a server is and whom to log in as.

use std::net::IpAddr;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use twill_session::SUPERUSER;
use url::Url;

use super::Encryption;
use crate::DEFAULT_PORT;

#[derive(Clone, Debug)]
pub struct Address {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Option<String>,
    pub database: String,
    pub encryption: Encryption,
}

impl Address {
    pub fn local(port: u16) -> Self {
        Self {
            host: "127.0.0.1".into(),
            port,
            user: SUPERUSER.into(),
            password: None,
            database: SUPERUSER.into(),
            encryption: Encryption::Default,
        }
    }

    pub fn is_local(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    #[must_use]
    pub fn with_database(&self, database: &str) -> Self {
        Self { database: database.into(), ..self.clone() }
    }
}

/// `postgresql://[user[:password]@][host][:port][/database][?sslmode=MODE&sslrootcert=FILE]`
impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "postgresql" | "postgres"));
        let url = url.ok_or("expected a URL such as postgresql://twill@127.0.0.1:5433/twill")?;
        let (mut mode, mut root) = (None, None);
        for (name, value) in url.query_pairs() {
            match &*name {
                "sslmode" => mode = Some(value),
                "sslrootcert" => root = Some(value),
                // Ignoring one could be a silent loss of safety.
                _ => return Err(format!("the URL parameter \"{name}\" is not supported")),
            }
        }
        let encryption = match (mode.as_deref(), root) {
            (None, None) => Encryption::Default,
            (Some("disable"), _) => Encryption::Disable,
            (Some("prefer"), None) => Encryption::Prefer,
            (Some("require"), None) => Encryption::Require,
            (None | Some("require" | "verify-full"), Some(root)) => Encryption::Verify((*root).into()),
            _ => {
                return Err(
                    "sslmode must be disable, prefer, require, or verify-full with sslrootcert".into()
                );
            }
        };
        let decode = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let or_default = |part: &str, default: String| if part.is_empty() { default } else { decode(part) };
        let default = Self::local(url.port().unwrap_or(DEFAULT_PORT));
        Ok(Self {
            host: or_default(url.host_str().unwrap_or("").trim_matches(['[', ']']), default.host),
            port: default.port,
            encryption,
            user: or_default(url.username(), default.user),
            password: url.password().map(decode),
            database: or_default(url.path().trim_start_matches('/'), default.database),
        })
    }
}

//! How a client on the server's machine finds the generated password.
//!
//! The password is a file in the data folder that only its owner can read. A running server also
//! leaves the folder's path under its port in the user's state folder, so no flag is needed.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::DEFAULT_DATA;
use crate::client::Address;

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn state_folder() -> Option<PathBuf> {
    let base = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let folder = base.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("twill");
    create_private_folder(&folder).ok().map(|()| folder)
}

pub fn password_file(data: &Path) -> PathBuf {
    data.join("password")
}

/// A file that only its owner can read. It is durable before this returns, since a password is shown only once.
pub fn save_private(path: &Path, text: &str) -> io::Result<()> {
    let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    writeln!(file, "{text}")?;
    file.sync_all()?;
    fs::File::open(path.parent().unwrap_or(path))?.sync_all()
}

fn pointer_file(port: u16) -> Option<PathBuf> {
    Some(state_folder()?.join(format!("server-{port}")))
}

/// Says which folder a port serves, for as long as it lives. It is a convenience, so it never fails.
pub struct Pointer(Option<PathBuf>);

impl Pointer {
    pub fn leave(port: u16, data: &Path) -> Self {
        let write = |path: &PathBuf| {
            fs::canonicalize(data).and_then(|data| fs::write(path, data.as_os_str().as_encoded_bytes()))
        };
        Self(
            password_file(data)
                .exists()
                .then(|| pointer_file(port))
                .flatten()
                .filter(|path| write(path).is_ok()),
        )
    }
}

impl Drop for Pointer {
    fn drop(&mut self) {
        let _ = self.0.as_ref().map(fs::remove_file);
    }
}

/// Fills in a missing password from the environment, or else from a local server's folder.
pub fn with_password(mut address: Address, data: Option<&Path>) -> Address {
    let generated = || {
        let announced = || fs::read_to_string(pointer_file(address.port)?).ok().map(PathBuf::from);
        let data = data.map(Path::to_owned).or_else(announced).unwrap_or(DEFAULT_DATA.into());
        fs::read_to_string(password_file(&data)).ok().map(|text| text.trim_end().to_owned())
    };
    let found = (address.password.clone())
        .or_else(|| std::env::var("TWILL_PASSWORD").ok())
        .or_else(|| address.is_local().then(generated).flatten())
        .or_else(|| std::env::var("PGPASSWORD").ok());
    address.password = found;
    address
}

//! Finds the server's certificate, or makes one that it keeps in the data folder.

use std::fs;
use std::path::PathBuf;

use twill_net::Tls;

use crate::config::Config;
use crate::{Outcome, local};

pub fn generated_file(config: &Config) -> PathBuf {
    config.data.join("server.crt")
}

/// `None` if connections are to be plain.
pub fn load(config: &Config) -> Outcome<Option<Tls>> {
    let (certificate, key) = match &config.certificate {
        Some(given) => given.clone(),
        None if config.tls => generate(config)?,
        None => return Ok(None),
    };
    let read = |path: &PathBuf| {
        fs::read(path).map_err(|error| format!("could not read \"{}\": {error}", path.display()))
    };
    let tls = Tls::new(&read(&certificate)?, &read(&key)?).map_err(|error| {
        format!("could not use \"{}\" and \"{}\" for TLS: {error}", certificate.display(), key.display())
    })?;
    Ok(Some(tls))
}

fn generate(config: &Config) -> Outcome<(PathBuf, PathBuf)> {
    let files = (generated_file(config), config.data.join("server.key"));
    // The certificate comes last, so a start that was cut short leaves none.
    if fs::metadata(&files.0).is_ok_and(|file| file.len() > 0) {
        return Ok(files);
    }
    let host = fs::read_to_string("/etc/hostname").unwrap_or_default().trim().to_owned();
    let mut names = ["localhost", "127.0.0.1", "::1"].map(str::to_owned).to_vec();
    names.extend((!config.listen.is_unspecified()).then(|| config.listen.to_string()));
    names.extend((!host.is_empty() && host.is_ascii()).then_some(host));
    let [certificate, key] = Tls::generate(names)?;
    local::save_private(&files.1, key.trim_end())?;
    local::save_private(&files.0, certificate.trim_end())?;
    Ok(files)
}

//! The server's certificate and key.

use std::io;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

#[derive(Clone)]
pub struct Tls {
    pub(crate) config: Arc<ServerConfig>,
}

impl Tls {
    #[allow(
        deprecated,
        reason = "it lacks post-quantum key exchange, but the provider that has it is a long C build"
    )]
    pub fn provider() -> Arc<rustls::crypto::CryptoProvider> {
        Arc::new(rustls::crypto::ring::default_provider())
    }

    /// From a chain of certificates, the server's own first, and its key, both in PEM form.
    pub fn new(certificates: &[u8], key: &[u8]) -> io::Result<Self> {
        let chain = CertificateDer::pem_slice_iter(certificates).collect::<Result<Vec<_>, _>>();
        let chain = chain.ok().filter(|chain| !chain.is_empty());
        let chain = chain.ok_or_else(|| io::Error::other("expected a certificate in PEM form"))?;
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| io::Error::other("expected an unencrypted key in PEM form"))?;
        let builder =
            ServerConfig::builder_with_provider(Self::provider()).with_safe_default_protocol_versions();
        let builder = builder.map_err(io::Error::other)?.with_no_client_auth();
        let mut config = builder.with_single_cert(chain, key).map_err(io::Error::other)?;
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        // Clients of databases do not resume sessions.
        config.send_tls13_tickets = 0;
        Ok(Self { config: Arc::new(config) })
    }

    /// A self-signed certificate for these host names and addresses, and its key.
    pub fn generate(names: Vec<String>) -> io::Result<[String; 2]> {
        let made = rcgen::generate_simple_self_signed(names).map_err(io::Error::other)?;
        Ok([made.cert.pem(), made.signing_key.serialize_pem()])
    }
}

//! The client's socket, with TLS as `sslmode` asks.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::BytesMut;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::Address;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Encryption {
    /// Where the server has it, and always beyond this machine.
    #[default]
    Default,
    Disable,
    Prefer,
    Require,
    /// The server's name must be on a certificate that one in this file vouches for.
    Verify(PathBuf),
}

pub struct Transport {
    pub tcp: TcpStream,
    tls: Option<Box<ClientConnection>>,
}

impl Transport {
    pub fn open(address: &Address) -> io::Result<Self> {
        let mut tcp = TcpStream::connect((address.host.as_str(), address.port))?;
        tcp.set_nodelay(true)?;
        if address.encryption == Encryption::Disable {
            return Ok(Self { tcp, tls: None });
        }
        let (mut request, mut answer) = (BytesMut::new(), [0]);
        postgres_protocol::message::frontend::ssl_request(&mut request);
        tcp.write_all(&request)?;
        tcp.read_exact(&mut answer)?;
        let may_be_plain = address.encryption == Encryption::Prefer
            || (address.encryption == Encryption::Default && address.is_local());
        match &answer {
            b"S" => Ok(Self { tcp, tls: Some(Box::new(start_tls(address).map_err(io::Error::other)?)) }),
            b"N" if may_be_plain => Ok(Self { tcp, tls: None }),
            b"N" => {
                Err(io::Error::other("the server does not offer TLS; sslmode=disable goes on without it"))
            }
            _ => Err(io::Error::other("the server turned the connection away, and may have too many")),
        }
    }

    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.tls {
            Some(tls) => rustls::Stream::new(&mut **tls, &mut self.tcp).read(buffer),
            None => self.tcp.read(buffer),
        }
    }

    pub fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Some(tls) = &mut self.tls else { return self.tcp.write_all(bytes) };
        let mut stream = rustls::Stream::new(&mut **tls, &mut self.tcp);
        stream.write_all(bytes).and_then(|()| stream.flush())
    }
}

fn start_tls(address: &Address) -> Result<ClientConnection, Box<dyn std::error::Error + Send + Sync>> {
    let provider = twill_net::Tls::provider();
    let builder =
        ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    let builder = match &address.encryption {
        Encryption::Verify(file) => {
            let mut roots = RootCertStore::empty();
            for certificate in CertificateDer::pem_file_iter(file)
                .map_err(|error| format!("could not read \"{}\": {error}", file.display()))?
            {
                roots.add(certificate?)?;
            }
            builder.with_root_certificates(roots)
        }
        _ => {
            let verifier = AnyCertificate(provider.signature_verification_algorithms);
            builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
        }
    };
    Ok(ClientConnection::new(
        Arc::new(builder.with_no_client_auth()),
        ServerName::try_from(address.host.clone())?,
    )?)
}

/// What libpq does below `verify-ca`: it hides the traffic, but does not prove who is at the other end.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}

//! TLS from the configured files, which are read again when they change.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::config::Tls;
use crate::private_file::{PrivateFile, Version};

pub struct Certificate {
    files: Tls,
    /// With the versions of the two files when they were last read.
    current: Mutex<(TlsAcceptor, [Version; 2])>,
}

impl Certificate {
    pub fn load(files: &Tls) -> Result<Self> {
        Ok(Self { files: files.clone(), current: Mutex::new((acceptor(files)?, Default::default())) })
    }

    /// For a new connection. While the files are no pair, as in the middle of a renewal, the last good one serves.
    pub fn acceptor(&self) -> TlsAcceptor {
        let (current, [certificate, key]) = &mut *self.current.lock().unwrap_or_else(PoisonError::into_inner);
        let changed = |path: &std::path::Path, known| PrivateFile::new(path.to_owned()).changed_since(known);
        if changed(&self.files.certificate, certificate) | changed(&self.files.key, key) {
            match acceptor(&self.files) {
                Ok(renewed) => *current = renewed,
                Err(error) => tracing::error!("keeping the last certificate: {error:#}"),
            }
        }
        current.clone()
    }
}

fn acceptor(Tls { certificate, key }: &Tls) -> Result<TlsAcceptor> {
    let about_chain = || format!("`http.tls.certificate`: cannot read PEM certificates from {}", certificate.display());
    let chain: Vec<_> =
        CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect).with_context(about_chain)?;
    ensure!(!chain.is_empty(), about_chain());
    let key = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("`http.tls.key`: cannot read an unencrypted PEM key from {}", key.display()))?;
    let mut config = ServerConfig::builder_with_provider(crate::network::crypto())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .context("`http.tls`: the key does not go with the first certificate")?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

//! TLS to real servers, verified against what the system trusts.

use std::io;
use std::sync::Arc;

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;

use super::{CONNECT_TIMEOUT, Io, within};
use crate::network::rules::Origin;

pub async fn secure(stream: Box<dyn Io>, origin: &Origin) -> io::Result<Box<dyn Io>> {
    static CONNECTOR: OnceCell<TlsConnector> = OnceCell::const_new();
    let connector = CONNECTOR.get_or_try_init(async || tokio::task::spawn_blocking(connector).await?).await?;
    let name = ServerName::try_from(origin.bare_host()).map_err(io::Error::other)?;
    Ok(Box::new(within(CONNECT_TIMEOUT, connector.connect(name, stream)).await?))
}

fn connector() -> io::Result<TlsConnector> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let mut config = ClientConfig::builder_with_provider(crate::network::crypto())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

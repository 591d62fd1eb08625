//! The private certificate authority with which the proxy ends a job's TLS. Its key never leaves memory.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;

/// A wildcard rule lets a job ask for any number of names.
const MOST_CACHED: usize = 256;

/// Where Debian, Fedora, openSUSE and Alpine keep the certificates that the system trusts.
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// How OpenSSL, curl, requests, git, pip, Node, Bun, npm, cargo and the AWS clients are each told what to trust.
pub(super) const TRUST_VARIABLES: [&str; 9] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "npm_config_cafile",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
];

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    issued: Mutex<HashMap<String, Arc<ServerConfig>>>,
}

impl Authority {
    pub fn generate() -> Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "Heimdall sandbox proxy");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        Ok(Self { issuer: CertifiedIssuer::self_signed(params, KeyPair::generate()?)?, issued: Mutex::default() })
    }

    /// What jobs trust: this authority, and the system's for the hosts that are tunnelled.
    pub fn bundle(&self) -> String {
        const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
        const END: &str = "-----END CERTIFICATE-----";
        let chosen = std::env::var_os("SSL_CERT_FILE").map(PathBuf::from);
        let system =
            chosen.into_iter().chain(SYSTEM_BUNDLES.map(PathBuf::from)).find_map(|path| std::fs::read(path).ok());
        let mut bundle = self.issuer.pem();
        // Certificates only: the user's file may also hold a key.
        for block in String::from_utf8_lossy(&system.unwrap_or_default()).split(BEGIN).skip(1) {
            bundle.extend(block.split_once(END).into_iter().flat_map(|(body, _)| [BEGIN, body, END, "\n"]));
        }
        bundle
    }

    /// The variables that make a job's programs trust the bundle at this path.
    pub fn trust_variables(bundle: &Path) -> impl Iterator<Item = (String, String)> {
        TRUST_VARIABLES.into_iter().map(|name| (name.to_owned(), bundle.to_string_lossy().into_owned()))
    }

    pub(super) fn server_for(&self, host: &str) -> Result<Arc<ServerConfig>> {
        let mut issued = self.issued.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(config) = issued.get(host) {
            return Ok(config.clone());
        }
        let mut params = CertificateParams::new([host.to_owned()])?;
        params.distinguished_name.push(DnType::CommonName, "Heimdall sandbox host");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python verifies strictly from 3.13, and then requires it.
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &self.issuer)?;
        let mut config = ServerConfig::builder_with_provider(super::crypto())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        if issued.len() >= MOST_CACHED {
            issued.clear();
        }
        Ok(issued.entry(host.to_owned()).or_insert(Arc::new(config)).clone())
    }
}

//! An npm registry on loopback.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};

use crate::support::write_file;

#[derive(Clone)]
pub struct Registry {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    bodies: BTreeMap<String, Vec<u8>>,
    /// Each request's path and `Authorization` header.
    requests: Vec<(String, String)>,
    /// Where requests for archives are sent on to, if they carry a login.
    storage: Option<String>,
}

/// Requests for a path with this in it are never answered.
pub const STALLS: &str = "stalls";

impl Registry {
    pub fn start() -> Self {
        Self::listen(None)
    }

    /// With the certificate, in PEM, that clients must trust.
    pub fn start_with_tls() -> (Self, String) {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = PrivateKeyDer::try_from(made.signing_key.serialize_der()).unwrap();
        #[expect(deprecated, reason = "the provider that the server is built with")]
        let settings = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let settings = settings.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let settings = settings.with_single_cert(vec![made.cert.der().clone()], key).unwrap();
        (Self::listen(Some(Arc::new(settings))), made.cert.pem())
    }

    /// A registry at `url`, and the address of the parent proxy that is the only way to it.
    pub fn start_behind_proxy(url: &str) -> (Self, String) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = format!("http://{}", listener.local_addr().unwrap());
        (Self::serve(listener, url.to_owned(), None), proxy)
    }

    fn listen(tls: Option<Arc<rustls::ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap());
        Self::serve(listener, url, tls)
    }

    fn serve(listener: TcpListener, url: String, tls: Option<Arc<rustls::ServerConfig>>) -> Self {
        let registry = Self { url, state: Arc::default() };
        let serving = registry.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (registry, tls) = (serving.clone(), tls.clone());
                std::thread::spawn(move || match tls {
                    Some(tls) => {
                        registry.answer(rustls::StreamOwned::new(rustls::ServerConnection::new(tls).unwrap(), stream))
                    }
                    None => registry.answer(stream),
                });
            }
        });
        registry
    }

    fn answer(&self, mut stream: impl Read + Write) {
        let head: Vec<String> =
            BufReader::new(&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { return };
        let path = path.replace("%2f", "/").replace("%2F", "/");
        let mut headers = head.iter().filter_map(|line| line.split_once(": "));
        let login = headers.find(|(name, _)| name.eq_ignore_ascii_case("authorization")).map_or("", |(_, value)| value);
        self.state.lock().unwrap().requests.push((path.clone(), login.to_owned()));
        if path.contains(STALLS) {
            return drop(stream.read(&mut [0]));
        }
        let storage =
            self.state.lock().unwrap().storage.clone().filter(|_| path.ends_with(".tgz") && !login.is_empty());
        if let Some(storage) = storage {
            let head = format!(
                "HTTP/1.1 302 Found\r\nLocation: {storage}{path}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
            );
            return drop(stream.write_all(head.as_bytes()));
        }
        let body = self.state.lock().unwrap().bodies.get(path.trim_start_matches(&self.url)).cloned();
        let (status, body) = body.map_or(("404 Not Found", b"{}".to_vec()), |body| ("200 OK", body));
        let kind = if body.starts_with(b"<") { "Content-Type: text/html\r\n" } else { "" };
        let head = format!("HTTP/1.1 {status}\r\n{kind}Content-Length: {}\r\nConnection: close\r\n\r\n", body.len());
        let _ = stream.write_all(&[head.as_bytes(), &body].concat()).and_then(|()| stream.flush());
    }

    /// Serves any file, such as a page or a wheel of a Python index.
    pub fn put(&self, path: &str, body: impl Into<Vec<u8>>) {
        self.state.lock().unwrap().bodies.insert(path.to_owned(), body.into());
    }

    pub fn requests(&self) -> Vec<(String, String)> {
        self.state.lock().unwrap().requests.clone()
    }

    /// Moves the archives published so far to another host, and redirects to them from now on.
    pub fn move_archives_to(&self, storage: &Self) {
        let mut state = self.state.lock().unwrap();
        storage.state.lock().unwrap().bodies.extend(state.bodies.extract_if(.., |path, _| path.ends_with(".tgz")));
        state.storage = Some(storage.url.clone());
    }

    pub fn was_asked_for(&self, name: &str) -> bool {
        self.requests().iter().any(|(path, _)| path.contains(name))
    }

    /// Publishes a package whose default export is its name and version.
    pub fn publish(&self, name: &str, version: &str) {
        self.publish_on(self, json!({"name": name, "version": version}));
    }

    /// The same, from a whole manifest, with the archive on `downloads`.
    pub fn publish_on(&self, downloads: &Self, manifest: Value) {
        let folder = tempfile::tempdir().unwrap();
        let id = format!("{}@{}", manifest["name"].as_str().unwrap(), manifest["version"].as_str().unwrap());
        write_file(&folder.path().join("package.json"), manifest.to_string());
        write_file(&folder.path().join("index.js"), format!("module.exports = {id:?};"));
        write_file(&folder.path().join("index.d.ts"), "declare const id: string; export = id;");
        self.publish_folder(downloads, folder.path());
    }

    pub fn publish_folder(&self, downloads: &Self, folder: &Path) {
        let mut manifest: Value = serde_json::from_slice(&std::fs::read(folder.join("package.json")).unwrap()).unwrap();
        let [name, version] = ["name", "version"].map(|field| manifest[field].as_str().unwrap().to_owned());
        let mut tar = Command::new("tar");
        let archive = tar
            .args(["-c", "-I", "gzip -1", "--transform", r"s/^\./package/", "."])
            .current_dir(folder)
            .output()
            .unwrap();
        assert!(archive.status.success());
        let file = format!("/{name}/-/{version}.tgz");
        manifest["dist"] = json!({"tarball": format!("{}{file}", downloads.url)});
        downloads.state.lock().unwrap().bodies.insert(file, archive.stdout);

        let mut state = self.state.lock().unwrap();
        let listing = state.bodies.entry(format!("/{name}")).or_default();
        let mut all = serde_json::from_slice(listing).unwrap_or(json!({"name": name}));
        all["dist-tags"]["latest"] = version.as_str().into();
        all["versions"][version] = manifest;
        *listing = all.to_string().into_bytes();
    }
}

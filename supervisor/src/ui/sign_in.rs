//! Who may use the page: whoever has followed a link from `heimdall ui`.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use subtle::ConstantTimeEq;

const LINK_LIFETIME: Duration = Duration::from_secs(5 * 60);

/// All of it ends with the server.
pub struct SignIn {
    pub port: u16,
    /// The page lives under this secret path, and its cookie is sent nowhere else. Cookies ignore ports, so one
    /// for `/` would go to every other server on this machine that the person visits.
    pub(super) home: String,
    pub(super) cookie: String,
    /// Every form carries it.
    pub(super) form_token: String,
    unused_codes: Mutex<Vec<(String, Instant)>>,
}

impl SignIn {
    pub(super) fn new(port: u16) -> Self {
        let home = format!("/{}/", token());
        Self { port, home, cookie: token(), form_token: token(), unused_codes: Mutex::default() }
    }

    /// The address that the model may know. It shows nothing to anyone who has not signed in.
    pub fn public_url(&self) -> String {
        format!("http://127.0.0.1:{}/", self.port)
    }

    /// A link that signs one browser in, once.
    pub fn fresh_link(&self) -> String {
        let code = token();
        let mut codes = self.unused_codes.lock().unwrap_or_else(PoisonError::into_inner);
        codes.retain(|(_, made)| made.elapsed() < LINK_LIFETIME);
        codes.push((code.clone(), Instant::now()));
        format!("{}sign-in?code={code}", self.public_url())
    }

    pub(super) fn redeem(&self, code: &str) -> bool {
        let mut codes = self.unused_codes.lock().unwrap_or_else(PoisonError::into_inner);
        codes.extract_if(.., |(known, _)| same(known, code)).any(|(_, made)| made.elapsed() < LINK_LIFETIME)
    }
}

pub(super) fn same(secret: &str, offered: &str) -> bool {
    secret.as_bytes().ct_eq(offered.as_bytes()).into()
}

fn token() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}

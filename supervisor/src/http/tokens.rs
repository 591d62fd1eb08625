//! Who holds which bearer token. Only their digests are compared, and in constant time.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest as _, Sha256};
use subtle::ConstantTimeEq;

use crate::config::Credential;
use crate::private_file::{PrivateFile, Version};

const SHORTEST: usize = 20;
const HOW_TO_MAKE_ONE: &str = "make one with `openssl rand -hex 32`";

type Digest = [u64; 4];

#[derive(Clone, Copy, PartialEq)]
pub enum Holder {
    /// By its place among those that are served.
    Tenant(usize),
    /// Whoever reads every tenant's metrics.
    Monitor,
}

pub struct Tokens(Mutex<Vec<Keyring>>);

pub struct Keyring {
    holder: Holder,
    /// The key in the configuration, for messages.
    name: String,
    configured: Option<Digest>,
    file: Option<PrivateFile>,
    version: Version,
    from_file: Vec<Digest>,
}

impl Tokens {
    pub fn new(keyrings: Vec<Keyring>) -> Result<Self> {
        refuse_shared(&keyrings)?;
        Ok(Self(keyrings.into()))
    }

    pub fn replace(&self, keyrings: Vec<Keyring>) -> Result<()> {
        refuse_shared(&keyrings)?;
        *self.lock() = keyrings;
        Ok(())
    }

    /// A change to a token file applies to the very next request. A token in use pays one `stat` for that.
    pub fn holder_of(&self, token: &str) -> Option<Holder> {
        let (offered, mut keyrings) = (digest(token), self.lock());
        if let Some(index) = sole_match(&keyrings, &offered)
            && !keyrings[index].refresh()
        {
            return Some(keyrings[index].holder);
        }
        keyrings.iter_mut().for_each(|keyring| _ = keyring.refresh());
        sole_match(&keyrings, &offered).map(|index| keyrings[index].holder)
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Keyring>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Looks at every token. One that two holders have come to share opens neither.
fn sole_match(keyrings: &[Keyring], offered: &Digest) -> Option<usize> {
    let holds = |keyring: &Keyring| keyring.digests().fold(0, |found, known| found | known.ct_eq(offered).unwrap_u8());
    let matches = Vec::from_iter((0..keyrings.len()).filter(|index| holds(&keyrings[*index]) == 1));
    matches.first().copied().filter(|_| matches.len() == 1)
}

fn refuse_shared(keyrings: &[Keyring]) -> Result<()> {
    let mut owners = std::collections::HashMap::new();
    for (keyring, digest) in keyrings.iter().flat_map(|it| it.digests().map(move |digest| (it, digest))) {
        if let Some(other) = owners.insert(digest, keyring).filter(|other| other.holder != keyring.holder) {
            bail!("{} and {} have the same token; for each, {HOW_TO_MAKE_ONE}", other.name, keyring.name);
        }
    }
    Ok(())
}

impl Keyring {
    /// Its file has not been read yet.
    pub fn new(holder: Holder, name: String, credential: &Credential) -> Result<Self> {
        let configured = credential.token.as_deref().map(checked).transpose().with_context(|| name.clone())?;
        let file = credential.token_file.clone().map(PrivateFile::new);
        Ok(Self { holder, name, configured, file, version: Version::Unknown, from_file: Vec::new() })
    }

    pub fn read_file(&mut self) -> Result<()> {
        self.from_file.clear();
        let Some(file) = &self.file else { return Ok(()) };
        let read = || {
            // Opening a FIFO would stop the server.
            let text = match file.path().metadata()?.is_file() {
                true => std::fs::read_to_string(file.path())?,
                false => return Err(io::Error::other("it is not a regular file").into()),
            };
            let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
            lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(checked).collect::<Result<_>>()
        };
        self.from_file = read().with_context(|| format!("{}: cannot use {}", self.name, file.path().display()))?;
        Ok(())
    }

    /// Whether the file had to be read again. One that cannot be used gives no token.
    fn refresh(&mut self) -> bool {
        let changed = self.file.as_ref().is_some_and(|file| file.changed_since(&mut self.version));
        if changed && let Err(error) = self.read_file() {
            tracing::error!("{error:#}");
        }
        changed
    }

    fn digests(&self) -> impl Iterator<Item = &Digest> {
        self.configured.iter().chain(&self.from_file)
    }
}

fn checked(token: &str) -> Result<Digest> {
    ensure!(
        token.len() >= SHORTEST,
        "a token is too short: it needs at least {SHORTEST} characters; {HOW_TO_MAKE_ONE}"
    );
    let fits_a_header = token.bytes().all(|byte| byte.is_ascii_graphic());
    ensure!(fits_a_header, "a token may have only printable ASCII characters, and no space; {HOW_TO_MAKE_ONE}");
    Ok(digest(token))
}

fn digest(token: &str) -> Digest {
    let bytes = Sha256::digest(token);
    let (words, _) = bytes.as_chunks();
    std::array::from_fn(|index| u64::from_ne_bytes(words[index]))
}

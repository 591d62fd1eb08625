//! Hashes and random numbers.

use rand::RngCore;
use rquickjs::function::Func;
use rquickjs::{Ctx, Object, Result};
use sha2::Digest;

use super::{Bytes, with_bytes};

pub fn install(host: &Object<'_>) -> Result<()> {
    host.set("digest", Func::from(digest))?;
    host.set("randomBytes", Func::from(random_bytes))?;
    host.set("random", Func::from(rand::random::<f64>))
}

/// Nothing for an unknown algorithm.
fn digest<'js>(ctx: Ctx<'js>, algorithm: String, data: Bytes<'js>) -> Result<Option<Bytes<'js>>> {
    let hash: fn(&[u8]) -> Vec<u8> = match algorithm.as_str() {
        "md5" => hash::<md5::Md5>,
        "sha1" => hash::<sha1::Sha1>,
        "sha224" => hash::<sha2::Sha224>,
        "sha256" => hash::<sha2::Sha256>,
        "sha384" => hash::<sha2::Sha384>,
        "sha512" => hash::<sha2::Sha512>,
        _ => return Ok(None),
    };
    Bytes::new_copy(ctx, with_bytes(&data, hash)).map(Some)
}

fn hash<D: Digest>(data: &[u8]) -> Vec<u8> {
    D::digest(data).to_vec()
}

/// The generator is seeded on first use, which is after the fork: the engine's own modules draw nothing as they load.
fn random_bytes(ctx: Ctx<'_>, count: u32) -> Result<Bytes<'_>> {
    let mut bytes = vec![0; count as usize];
    rand::rng().fill_bytes(&mut bytes);
    Bytes::new(ctx, bytes)
}

//! Files that hold a series of frames. Paths in them need not be UTF-8.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use heimdall_proto::{Decoder, FrameError, encode};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Returns whether the bytes ended with a whole frame. A crash can leave half of one.
pub fn decode<T: DeserializeOwned>(bytes: &[u8], mut each: impl FnMut(T)) -> bool {
    let mut decoder = Decoder::default();
    decoder.push(bytes);
    while let Ok(Some(frame)) = decoder.pop() {
        each(frame);
    }
    matches!(decoder.end_of_input(), FrameError::Closed)
}

pub fn load<T: DeserializeOwned>(path: &Path) -> io::Result<Vec<T>> {
    let mut frames = Vec::new();
    match decode(&fs::read(path)?, |frame| frames.push(frame)) {
        true => Ok(frames),
        false => Err(io::Error::other(format!("{} is damaged", path.display()))),
    }
}

/// Replaces the file in one step.
pub fn save<T: Serialize>(path: &Path, frames: impl IntoIterator<Item = T>) -> io::Result<()> {
    let (mut bytes, unfinished) = (Vec::new(), path.with_extension("new"));
    frames.into_iter().try_for_each(|frame| encode(&frame, &mut bytes)).map_err(io::Error::other)?;
    let mut file = File::create(&unfinished)?;
    file.write_all(&bytes)?;
    file.sync_data()?;
    fs::rename(unfinished, path)
}

/// For `#[serde(with)]`.
pub mod path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(PathBuf::from)
    }
}

//! Replaces and deletes files.

use std::io::{ErrorKind, Read};
use std::path::Path;

use cap_std::fs::{Metadata, MetadataExt, Permissions, PermissionsExt};
use cap_tempfile::TempFile;

use super::location::require_regular;
use super::{FileError, Location, Problem};

impl Location {
    /// The size of the file that a write would replace, which is 0 if there is none.
    pub fn replaceable_size(&self) -> Result<u64, FileError> {
        self.attempt(|| Ok(self.replaceable()?.map_or(0, |metadata| metadata.len())))
    }

    /// Readers see the old file or the new one, never a part. Missing folders are made.
    pub fn write(&self, bytes: &[u8]) -> Result<(), FileError> {
        self.write_from(bytes)
    }

    pub fn write_from(&self, mut content: impl Read) -> Result<(), FileError> {
        self.attempt(|| {
            let old = self.replaceable()?;
            let name = self.relative.file_name().ok_or(Problem::Folder)?;
            let parent = Path::new(".").join(self.relative.parent().ok_or(Problem::Folder)?);
            if old.is_none() {
                self.root.create_dir_all(&parent)?;
            }
            let folder = self.root.open_dir(&parent)?;
            let mut new = TempFile::new(&folder)?;
            if let Some(old) = old {
                // Only root can give a file away, and only root needs to.
                let _ = std::os::unix::fs::fchown(new.as_file(), Some(old.uid()), Some(old.gid()));
                // Like the kernel on a write, this drops set-user-ID and set-group-ID.
                new.as_file().set_permissions(Permissions::from_mode(old.mode() & 0o777))?;
            }
            std::io::copy(&mut content, &mut new)?;
            Ok(new.replace(name)?)
        })
    }

    /// Deletes a file, a link or an empty folder.
    pub fn delete(&self) -> Result<(), FileError> {
        self.attempt(|| {
            self.require_writable()?;
            self.relative.file_name().ok_or(Problem::Top)?;
            match self.root.symlink_metadata(&self.relative)?.is_dir() {
                true => Ok(self.root.remove_dir(&self.relative)?),
                false if self.must_be_folder => Err(Problem::NotFolder),
                false => Ok(self.root.remove_file(&self.relative)?),
            }
        })
    }

    fn replaceable(&self) -> Result<Option<Metadata>, Problem> {
        self.require_writable()?;
        if self.must_be_folder {
            return Err(Problem::Invalid("a file's name cannot end with a slash"));
        }
        match self.root.symlink_metadata(self.path()) {
            Ok(metadata) => require_regular(metadata.file_type()).map(|()| Some(metadata)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn require_writable(&self) -> Result<(), Problem> {
        if self.writable { Ok(()) } else { Err(Problem::ReadOnly) }
    }
}

//! A file that is replaced whole, or not at all.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{Access, access};

pub struct Destination {
    /// With its links followed, so that they survive and two names for one file compare equal.
    pub path: PathBuf,
    /// A device, a pipe, or a file in a directory that takes no new one, cannot be replaced by renaming.
    in_place: bool,
    complaint: String,
}

impl Destination {
    /// Leaves nothing on disk, since a run that is killed could not clear it away.
    pub fn check(option: &str, path: &Path) -> Result<Destination> {
        let complaint = format!("cannot write the {option} file {}", path.display());
        let (path, in_place) = resolve(path).context(complaint.clone())?;
        Ok(Destination { path, in_place, complaint })
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        if self.in_place { fs::write(&self.path, bytes) } else { replace(&self.path, bytes) }
            .context(self.complaint.clone())
    }
}

/// Gives the path to write to, and whether to do so in place.
fn resolve(path: &Path) -> io::Result<(PathBuf, bool)> {
    match fs::metadata(path) {
        Ok(found) if found.is_dir() => Err(ErrorKind::IsADirectory.into()),
        Ok(found) => {
            access(path, Access::WRITE_OK)?;
            let path = if found.is_file() { path.canonicalize()? } else { path.into() };
            let in_place = !found.is_file() || takes_new_files(directory_of(&path)).is_err();
            Ok((path, in_place))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let path = path::absolute(path)?;
            let directory = directory_of(&path).canonicalize()?;
            if let Ok(target) = path.read_link() {
                return resolve(&directory.join(target));
            }
            // `file_name` overlooks a final slash.
            let name = path.file_name().filter(|_| !path.as_os_str().as_bytes().ends_with(b"/")).ok_or(error)?;
            takes_new_files(&directory)?;
            Ok((directory.join(name), false))
        }
        Err(error) => Err(error),
    }
}

fn directory_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn takes_new_files(directory: &Path) -> io::Result<()> {
    tempfile::tempfile_in(directory).map(drop)
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // The umask narrows this, as it does for any new file.
    let usual = Permissions::from_mode(0o666);
    let mut draft = tempfile::Builder::new().prefix(".stratos").permissions(usual).tempfile_in(directory_of(path))?;
    if let Ok(earlier) = fs::metadata(path) {
        draft.as_file().set_permissions(earlier.permissions())?;
    }
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}

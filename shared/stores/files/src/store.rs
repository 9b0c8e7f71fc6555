//! What every store does.
//!
//! A path is a location's own: as typed for local files, and otherwise absolute, with `/~/` for the
//! login directory. A directory's path ends in `/`, or is empty for the working directory.
//! A store only classifies its errors (`Error::temporary`); its callers retry and name the file.

use std::io::{Read, Write};
use std::time::{Duration, SystemTime};

use cdm_base::{Error, Result, fail};

use crate::{Headers, temporary};

/// An upload is kept only at multiples of this, since an object store takes no small part but the last.
pub const RESUME_STEP: u64 = 8 << 20;
/// More than any claim holds.
const CLAIM_BYTES: u64 = 4096;
pub const CANNOT_RESUME: &str = "this store cannot go on with half a file; leave --resume out";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Capabilities {
    pub write: bool,
    pub list: bool,
    /// One listing covers all depths and directories are only prefixes, as in an object store.
    pub flat: bool,
    pub read_from_offset: bool,
    pub rename: bool,
    pub kms: bool,
    pub mtimes: Mtimes,
    /// The precision of the modification times that the store reports.
    pub mtime_step: Duration,
    /// How many transfers to run at once when the user does not say.
    pub parallel: usize,
}

/// What becomes of [`NewFile::mtime`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mtimes {
    /// It is the file's time from then on.
    Kept,
    /// It is stored beside the time of upload, and `stat` gives it as [`Entry::original_mtime`].
    Metadata,
    Lost,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum EntryKind {
    /// A regular file, or a symbolic link to one.
    #[default]
    File,
    Directory,
    /// Why it cannot be read: a device, a link to a directory, a name that is not text. Never left out.
    Unusable(&'static str),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Entry {
    /// Relative to the listed directory, with no trailing `/`. From `stat`, the last part of the path.
    pub name: String,
    pub kind: EntryKind,
    pub size: Option<u64>,
    /// `list` and `stat` must agree on it, to within `mtime_step`.
    pub mtime: Option<SystemTime>,
    /// See [`Mtimes::Metadata`].
    pub original_mtime: Option<SystemTime>,
    /// Changes whenever the content does, such as an ETag. `list` and `stat` must agree on it.
    pub version: Option<String>,
    /// When its content or attributes last changed, by a clock that no program can set back.
    pub changed: Option<SystemTime>,
    /// See [`private_mode`].
    pub mode: Option<u32>,
}

/// A file's permissions, if not everybody may read it.
pub fn private_mode(mode: u32) -> Option<u32> {
    (mode & 0o004 == 0).then_some(mode & 0o777)
}

pub struct Opened {
    pub content: Box<dyn Read + Send>,
    pub headers: Headers,
}

pub fn changed_meanwhile() -> Error {
    Error::failed("the file changed while it was being read; --min-age leaves such files for a later run")
}

#[derive(Debug, Clone, Copy, Default)]
pub struct NewFile<'a> {
    /// The directory that the user named. It is made if it is missing, and may be a symbolic link.
    pub root: &'a str,
    /// Below `root`, and has passed [`crate::path::check`]. Its directories are made as needed;
    /// one that is a symbolic link is an error.
    pub name: &'a str,
    /// A hint, for choosing the size of parts.
    pub size: Option<u64>,
    pub mtime: Option<SystemTime>,
    pub kms_key: Option<&'a str>,
    /// For a store that keeps them.
    pub headers: Option<&'a Headers>,
    /// The source's [`private_mode`].
    pub mode: Option<u32>,
    /// It is cdm's own and must stay readable, so it never goes to an archive class of storage.
    pub is_bookkeeping: bool,
    /// See [`Upload::keep`].
    pub may_be_kept: bool,
}

impl NewFile<'_> {
    /// The permissions for the new file, given those of the one that it replaces: nobody may read it who
    /// could not read that one, or the source. `None` leaves them to the store.
    pub fn permissions(&self, replaced: Option<u32>) -> Option<u32> {
        match self.mode {
            Some(source) => Some(replaced.unwrap_or(0o640) & (source | 0o700) & 0o770),
            None => replaced,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Publish {
    Overwrite,
    IfAbsent,
}

/// Many threads share one store, so it keeps a pool of connections.
pub trait Store: Send + Sync {
    fn capabilities(&self) -> Capabilities;

    /// How many calls that move little data are worth making side by side.
    fn parallel_calls(&self) -> usize {
        self.capabilities().parallel
    }

    /// Visits the entries of a directory, in any order, as they arrive, temporary names included.
    /// Returns false if there is no such directory. `deep` asks for the files at all depths and no
    /// directories, and is passed only to a `flat` store. `visit` does not call the store.
    fn list(&self, directory: &str, deep: bool, visit: &mut dyn FnMut(Entry) -> Result<()>) -> Result<bool>;

    /// Follows symbolic links. `None` if nothing is there. A `flat` store need not find directories.
    fn stat(&self, path: &str) -> Result<Option<Entry>>;

    /// Reads from `offset` to the end. A transfer that is cut short is an error, never an early end.
    /// `size` is the whole file's as listed: a hint for buffers, not a limit.
    fn read(&self, path: &str, offset: u64, size: Option<u64>) -> Result<Box<dyn Read + Send>>;

    /// Like [`Store::read`], for a file as it was listed. A store that has versions fails with
    /// [`changed_meanwhile`] rather than read another.
    fn open(&self, path: &str, offset: u64, listed: &Entry) -> Result<Opened> {
        Ok(Opened { content: self.read(path, offset, listed.size)?, headers: Headers::default() })
    }

    /// Reads a small file with one request, on a `flat` store. `None` if nothing is there.
    fn fetch(&self, _path: &str) -> Result<Option<Vec<u8>>> {
        fail!("this store must be asked first whether a file is there")
    }

    /// The uploads below a directory that are not complete yet, where such a file will be dated from its start.
    fn unfinished_uploads(&self, _directory: &str) -> Result<Vec<Entry>> {
        Ok(Vec::new())
    }

    /// Starts a file that stays invisible until it is published: under [`temporary::name`] in its
    /// own directory, or as an upload that is not completed.
    fn stage(&self, file: &NewFile<'_>) -> Result<Box<dyn Upload>>;

    /// Goes on with an upload that was [kept](Upload::keep) at `offset` or later; what it has past that is
    /// written again. `None` if it is gone. Dropping the result leaves the upload where it is.
    fn reopen(&self, _file: &NewFile<'_>, _token: &str, _offset: u64) -> Result<Option<Box<dyn Upload>>> {
        fail!("{CANNOT_RESUME}")
    }

    /// Removes an upload that was kept. Succeeds if it is gone.
    fn discard(&self, file: &NewFile<'_>, token: &str) -> Result<()> {
        let directory = crate::path::as_directory(file.root) + crate::path::split(file.name).0;
        self.remove(&(directory + temporary::kept(token)?))
    }

    /// Removes a file. Succeeds if it is not there.
    fn remove(&self, path: &str) -> Result<()>;

    /// Removes up to 1,000 files with one request. After a failure any of them may be gone.
    fn remove_together(&self, _paths: &[String]) -> Result<()> {
        fail!("this store removes one file at a time")
    }

    /// Moves a file, making the directories of `to`. Returns false if `IfAbsent` found `to` taken.
    fn rename(&self, _from: &str, _to: &str, _how: Publish) -> Result<bool> {
        fail!("this store cannot rename files")
    }

    /// Copies a file on the server, in one step and with its metadata. Every writable store that cannot
    /// rename does this.
    fn copy(&self, _from: &str, _to: &str) -> Result<()> {
        fail!("this store cannot copy files")
    }

    /// Makes a claim, whole or not at all, and its directory. Of several calls for one name, exactly one
    /// returns true until it is removed. The local disk has locks instead.
    fn create_claim(&self, _claim: &NewFile<'_>, _content: &[u8]) -> Result<bool> {
        fail!("this store keeps no claims")
    }

    /// The claim is not missing at any moment, though it may read as empty.
    fn renew_claim(&self, claim: &NewFile<'_>, content: &[u8]) -> Result<()> {
        let mut upload = self.stage(claim)?;
        upload.write_all(content)?;
        upload.commit(Publish::Overwrite).map(drop)
    }

    /// `None` if there is no such claim.
    fn read_claim(&self, claim: &str) -> Result<Option<Vec<u8>>> {
        let mut content = Vec::new();
        match self
            .read(claim, 0, None)
            .and_then(|file| Ok(file.take(CLAIM_BYTES).read_to_end(&mut content)?))
        {
            Ok(_) => Ok(Some(content)),
            Err(error) if !error.is_temporary() && self.stat(claim)?.is_none() => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn remove_claim(&self, claim: &str) -> Result<()> {
        self.remove(claim)
    }

    /// Removes a directory if it is empty, and otherwise fails.
    fn remove_directory(&self, _directory: &str) -> Result<()> {
        Ok(())
    }

    /// Makes a directory and its parents, where directories exist.
    fn make_directory(&self, _directory: &str) -> Result<()> {
        Ok(())
    }

    /// Makes everything published, renamed or removed so far survive a power cut.
    fn sync(&self) -> Result<()> {
        Ok(())
    }

    /// Clears from one directory what killed runs left there.
    fn sweep(&self, directory: &str) -> Result<()> {
        let mut abandoned = Vec::new();
        self.list(directory, false, &mut |entry| {
            abandoned.extend(temporary::is_abandoned(&entry.name).then_some(entry.name));
            Ok(())
        })?;
        abandoned.iter().try_for_each(|name| self.remove(&format!("{directory}{name}")))
    }
}

/// A file being written, in blocks as large as the caller has. Dropping it discards the file.
pub trait Upload: Write + Send {
    /// Ends the content and sets the time. The result holds no descriptor or connection.
    fn finish(self: Box<Self>) -> Result<Box<dyn Staged>>;

    /// Finishes and publishes, which a store may do in fewer round trips.
    fn commit(self: Box<Self>, how: Publish) -> Result<bool> {
        self.finish()?.publish(how)
    }

    /// Makes the content so far durable and lets it outlive this process, still hidden. Its size is a
    /// multiple of [`RESUME_STEP`]. Returns the token for [`Store::reopen`].
    fn keep(self: Box<Self>) -> Result<String> {
        fail!("{CANNOT_RESUME}")
    }
}

/// A whole file that is not yet visible. Dropping it unpublished discards it.
pub trait Staged: Send {
    /// Gives the file its name. Returns false if `IfAbsent` found the name taken.
    /// After a temporary error it may be called again.
    fn publish(&mut self, how: Publish) -> Result<bool>;

    /// Chooses another name in the same directory to publish it under. Only on a store that can rename.
    fn redirect(&mut self, _name: &str) -> Result<()> {
        fail!("this store cannot rename files")
    }
}

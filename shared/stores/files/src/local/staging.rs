//! Writes a local file so that its name only ever shows whole, durable content.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::SystemTime;

use cdm_base::{Context, Result, fail};
use rustix::fs::{AtFlags, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use super::{open_directory, or_here};
use crate::{NewFile, Publish, Staged, Upload, path, temporary};

/// Directories whose entries have changed. Syncing each once is much cheaper than once a file.
#[derive(Debug, Default)]
pub(super) struct Unsynced(Mutex<BTreeSet<String>>);

impl Unsynced {
    pub fn add(&self, directory: &str) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(directory.into());
    }

    pub fn sync(&self) -> Result<()> {
        let mut directories = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        while let Some(directory) = directories.pop_first() {
            match open_directory(&directory).and_then(|handle| handle.sync_all()) {
                // Some network file systems have no fsync for directories.
                Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {}
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                other => other.with_context(|| format!("syncing {}", or_here(&directory)))?,
            }
        }
        Ok(())
    }
}

pub(super) fn make_root(root: &str, unsynced: &Unsynced) -> io::Result<()> {
    let root = root.trim_end_matches('/');
    if root.is_empty() || fs::metadata(root).is_ok_and(|found| found.is_dir()) {
        return Ok(());
    }
    let parent = path::split(root).0;
    make_root(parent, unsynced)?;
    unsynced.add(parent);
    fs::create_dir_all(root)
}

pub(super) fn start(new: &NewFile<'_>, unsynced: &Arc<Unsynced>) -> Result<Box<dyn Upload>> {
    make_root(new.root, unsynced)?;
    let (root, name) = (path::as_directory(new.root), new.name.into());
    let mut staged = LocalStaged { root, name, temporary: None, unsynced: unsynced.clone() };
    let directory = staged.directory()?;
    let old = match rustix::fs::statat(&directory, path::split(new.name).1, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::NOENT) => None,
        other => Some(other?),
    };
    let old_mode = match old.map(|old| (FileType::from_raw_mode(old.st_mode), old.st_mode)) {
        None | Some((FileType::Symlink, _)) => None,
        Some((FileType::RegularFile, mode)) => Some(mode & 0o777),
        Some((FileType::Directory, _)) => fail!("a directory has that name"),
        Some(_) => fail!("a pipe, socket or device has that name; write to - and redirect it"),
    };
    let mode = new.permissions(old_mode).map(Mode::from_raw_mode);
    let temporary = temporary::name();
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let file = rustix::fs::openat(&directory, &temporary, flags, mode.unwrap_or(Mode::from_raw_mode(0o666)))?;
    staged.temporary = Some(temporary);
    if let Some(mode) = mode.filter(|_| old_mode.is_some()) {
        // Only widens what the umask narrowed, and not every file system has modes.
        let _ = rustix::fs::fchmod(&file, mode);
    }
    Ok(Box::new(LocalUpload { file: file.into(), mtime: new.mtime, staged, unflushed: 0, syncing: None }))
}

pub(super) fn reopen(
    new: &NewFile<'_>,
    kept: &str,
    offset: u64,
    unsynced: &Arc<Unsynced>,
) -> Result<Option<Box<dyn Upload>>> {
    make_root(new.root, unsynced)?;
    let (root, name) = (path::as_directory(new.root), new.name.into());
    let staged = LocalStaged { root, name, temporary: Some(kept.into()), unsynced: unsynced.clone() };
    let flags = OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut file: File = match rustix::fs::openat(staged.directory()?, kept, flags, Mode::empty()) {
        Err(Errno::NOENT) => return Ok(None),
        other => other?.into(),
    };
    if file.metadata()?.len() < offset {
        return Ok(None);
    }
    file.set_len(offset)?;
    file.seek(SeekFrom::Start(offset))?;
    Ok(Some(Box::new(LocalUpload { file, mtime: new.mtime, staged, unflushed: 0, syncing: None })))
}

pub(super) fn rename(directory: BorrowedFd<'_>, from: &str, to: &str, how: Publish) -> io::Result<bool> {
    let outcome = match how {
        Publish::Overwrite => rustix::fs::renameat(directory, from, directory, to),
        Publish::IfAbsent => {
            match rustix::fs::renameat_with(directory, from, directory, to, RenameFlags::NOREPLACE) {
                // NFS lacks the flag, but a hard link also fails on a name that is taken.
                Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
                    rustix::fs::linkat(directory, from, directory, to, AtFlags::empty())
                        .and_then(|()| rustix::fs::unlinkat(directory, from, AtFlags::empty()))
                }
                other => other,
            }
        }
    };
    match outcome {
        Err(Errno::EXIST) if how == Publish::IfAbsent => Ok(false),
        other => Ok(other.map(|()| true)?),
    }
}

struct LocalUpload {
    file: File,
    mtime: Option<SystemTime>,
    staged: LocalStaged,
    unflushed: usize,
    /// A sync of what came earlier. The system tells of a lost write only once, so its outcome counts.
    syncing: Option<JoinHandle<io::Result<()>>>,
}

impl LocalUpload {
    /// Empties the disk's own cache meanwhile, unless that is under way.
    fn sync_in_background(&mut self) -> io::Result<()> {
        if self.syncing.as_ref().is_none_or(JoinHandle::is_finished) {
            self.wait_for_sync()?;
            // Where descriptors or threads run short, the final sync does it all.
            let start = |file: File| std::thread::Builder::new().spawn(move || file.sync_data());
            self.syncing = self.file.try_clone().and_then(start).ok();
        }
        Ok(())
    }

    fn wait_for_sync(&mut self) -> io::Result<()> {
        self.syncing
            .take()
            .map_or(Ok(()), |thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }

    fn sync(&mut self) -> io::Result<()> {
        self.file.sync_all().and_then(|()| self.wait_for_sync())
    }
}

/// A large file goes to the disk as it grows, so that little is left for its final sync.
const FLUSH_BYTES: usize = 8 << 20;

impl Write for LocalUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        self.unflushed += count;
        if self.unflushed >= FLUSH_BYTES {
            self.unflushed = 0;
            // Starts the writing without waiting, and frees the pages that are already on the disk.
            #[cfg(target_os = "linux")]
            let _ = rustix::fs::fadvise(&self.file, 0, None, rustix::fs::Advice::DontNeed);
            self.sync_in_background()?;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for LocalUpload {
    fn finish(mut self: Box<Self>) -> Result<Box<dyn Staged>> {
        if let Some(mtime) = self.mtime {
            match self.file.set_modified(mtime) {
                // A share that maps every file to one owner refuses this; the content is still good.
                Err(error)
                    if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::Unsupported) => {}
                other => other?,
            }
        }
        self.sync()?;
        Ok(Box::new(self.staged))
    }

    fn keep(mut self: Box<Self>) -> Result<String> {
        self.sync()?;
        let name = self.staged.temporary.clone().unwrap_or_default();
        if temporary::kept(&name).is_ok() {
            return Ok(name);
        }
        // It must be opened again, and the source may have been read-only.
        let mode = rustix::fs::fstat(&self.file)?.st_mode;
        let _ = rustix::fs::fchmod(&self.file, Mode::from_raw_mode(mode & 0o777) | Mode::WUSR);
        let (directory, kept) = (self.staged.directory()?, temporary::kept_name());
        rename(directory.as_fd(), &name, &kept, Publish::Overwrite)?;
        self.staged.temporary = None;
        // Some network file systems have no fsync for directories.
        let _ = directory.sync_all();
        Ok(kept)
    }
}

struct LocalStaged {
    root: String,
    name: String,
    temporary: Option<String>,
    unsynced: Arc<Unsynced>,
}

impl LocalStaged {
    /// Opens the file's directory one part at a time, so that no symbolic link can lead elsewhere.
    fn directory(&self) -> Result<File> {
        let mut directory = open_directory(&self.root)?;
        let mut reached = self.root.clone();
        for part in path::split(&self.name).0.split_terminator('/') {
            let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let open = || rustix::fs::openat(&directory, part, flags, Mode::empty());
            let mut opened = open();
            if matches!(opened, Err(Errno::NOENT)) {
                match rustix::fs::mkdirat(&directory, part, Mode::from_raw_mode(0o777)) {
                    Ok(()) | Err(Errno::EXIST) => self.unsynced.add(&reached),
                    Err(error) => return Err(error.into()),
                }
                opened = open();
            }
            directory = match opened {
                Err(Errno::LOOP | Errno::NOTDIR) => {
                    fail!("{reached}{part} is a symbolic link or a file, not a directory")
                }
                other => other?.into(),
            };
            reached = format!("{reached}{part}/");
        }
        Ok(directory)
    }
}

impl Staged for LocalStaged {
    fn publish(&mut self, how: Publish) -> Result<bool> {
        let Some(temporary) = &self.temporary else { return Ok(true) };
        let (below, name) = path::split(&self.name);
        let published = rename(self.directory()?.as_fd(), temporary, name, how)?;
        if published {
            self.temporary = None;
            self.unsynced.add(&format!("{}{below}", self.root));
        }
        Ok(published)
    }

    fn redirect(&mut self, name: &str) -> Result<()> {
        self.name = format!("{}{name}", path::split(&self.name).0);
        Ok(())
    }
}

impl Drop for LocalStaged {
    fn drop(&mut self) {
        if let Some(temporary) = self.temporary.as_ref().filter(|name| temporary::kept(name).is_err()) {
            let _ = fs::remove_file(format!("{}{}{temporary}", self.root, path::split(&self.name).0));
        }
    }
}

//! What one source location turns out to be.

use std::sync::OnceLock;
use std::time::SystemTime;

use cdm_base::{Result, usage};
use cdm_files::{Entry, EntryKind, path};
use percent_encoding::percent_decode_str;

use super::lake;
use super::pattern::Pattern;
use crate::Place;

pub(super) enum Shape {
    File(Entry),
    Directory,
    Pattern(Box<Pattern>),
}

pub(super) struct Root {
    pub place: Place,
    /// What the names of its files are relative to.
    pub directory: String,
    pub shape: Shape,
    server_time: OnceLock<Option<SystemTime>>,
}

impl Root {
    pub fn find(place: &Place) -> Result<Self> {
        let full = place.location.path.as_str();
        let root = |directory: &str, shape| {
            Ok(Self {
                place: place.clone(),
                directory: directory.into(),
                shape,
                server_time: OnceLock::new(),
            })
        };
        // A name that really has a star in it wins over the pattern.
        let is_plain_directory = place.location.names_directory() && !full.contains('*');
        match if is_plain_directory { None } else { place.stat(full)? } {
            // An OBS parallel file system answers for a directory as for an empty object, as do folder markers.
            Some(entry)
                if entry.size == Some(0)
                    && place.capabilities().flat
                    && lake::has_entry(place, &format!("{full}/"), |_| true)? =>
            {
                root(&path::as_directory(full), Shape::Directory)
            }
            Some(entry) if entry.kind != EntryKind::Directory => {
                let (directory, name) = path::split(full);
                let name = if place.location.is_web() {
                    percent_decode_str(name).decode_utf8_lossy()
                } else {
                    name.into()
                };
                root(directory, Shape::File(Entry { name: name.into(), ..entry }))
            }
            None if let Some((directory, pattern)) = Pattern::parse(full)? => {
                root(directory, Shape::Pattern(Box::new(pattern)))
            }
            _ => root(&path::as_directory(full), Shape::Directory),
        }
    }

    /// A time that the server's own clock has reached: that of the directory.
    pub fn server_time(&self) -> Option<SystemTime> {
        let is_known = self.place.capabilities().list;
        *self
            .server_time
            .get_or_init(|| is_known.then(|| self.place.store.stat(&self.directory))?.ok()??.mtime)
    }

    pub fn path_of(&self, name: &str) -> String {
        match self.shape {
            Shape::File(_) => self.place.location.path.clone(),
            _ => format!("{}{name}", self.directory),
        }
    }

    pub fn check_listable(&self) -> Result<()> {
        let location = &self.place.location;
        if !self.place.capabilities().list && (location.names_directory() || location.path.contains('*')) {
            usage!("{location} cannot be listed; name each file, or give --files-from");
        }
        Ok(())
    }
}

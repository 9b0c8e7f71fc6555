//! Knows an entry of an archive for a file that `--state` has delivered, by its name and its content.

use std::collections::HashMap;
use std::io::{Read, Seek, Write};

use cdm_base::{Context, Result, fail};
use cdm_file_copy::Parsed;
use cdm_files::path;
use cdm_spill::Spooled;
use cdm_stream::folders;
use xxhash_rust::xxh3::Xxh3;

use super::content::Input;
use crate::layout;

const MEMORY_BYTES: usize = 1 << 20;

/// What had to be read of `content` to show that it is new. `None` if it has been delivered. `name` is
/// the entry's own, within its archive.
pub fn start_if_new(
    input: &Input,
    name: &str,
    parsed_before: &HashMap<String, Vec<Parsed>>,
    content: &mut dyn Read,
) -> Result<Option<Spooled>> {
    // The same bytes in another partition are other records.
    let partition = |name: &str| layout::partition_of(&folders::digest_all(name));
    let namesakes = parsed_before.get(path::split(&input.name).1).into_iter().flatten();
    let mut namesakes: Vec<&Parsed> =
        namesakes.filter(|file| partition(&file.name) == partition(&input.name)).collect();
    let is_elsewhere = |file: &Parsed| {
        folder_of(&file.name).zip(folder_of(name)).is_some_and(|(delivered, own)| delivered != own)
    };
    namesakes.sort_by_key(|file| (file.bytes, !is_elsewhere(file)));
    let (mut start, mut hash, mut size) = (Spooled::new(MEMORY_BYTES), Xxh3::new(), 0);
    let mut read_up_to = |end: u64| -> Result<(u64, u64)> {
        let mut block = [0; 8 << 10];
        while size < end {
            let wanted = (end - size).min(block.len() as u64) as usize;
            let length = content.read(&mut block[..wanted]).context(&input.shown)?;
            if length == 0 {
                break;
            }
            hash.update(&block[..length]);
            start.write_all(&block[..length]).context("cannot make a temporary copy; see TMPDIR")?;
            size += length as u64;
        }
        Ok((size, hash.digest()))
    };
    let mut delivered = None;
    for file in namesakes {
        if read_up_to(file.bytes)? == (file.bytes, file.xxh3) {
            delivered = Some(file);
        }
    }
    if let Some(file) = delivered {
        if read_up_to(file.bytes + 1)?.0 == file.bytes {
            if is_elsewhere(file) {
                fail!(
                    "{} has the name and content of a file that was delivered from another folder; if it is that \
                     file, --exclude it, and if it is a new one, unpack it and remove the archive",
                    input.shown
                );
            }
            return Ok(None);
        }
        fail!(
            "{} is a file that was delivered, and has grown since; unpack it to its old place and remove the \
             archive, so that only its new records come",
            input.shown
        );
    }
    start.rewind()?;
    Ok(Some(start))
}

/// The nearest folder above a file that is no partition.
fn folder_of(name: &str) -> Option<&str> {
    name.rsplit('/').skip(1).find(|folder| layout::split_folder(folder).is_none())
}

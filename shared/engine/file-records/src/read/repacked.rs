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

/// What had to be read of `content` to show that it is new. `None` if it has been delivered.
pub fn start_if_new(
    input: &Input,
    parsed_before: &HashMap<String, Vec<Parsed>>,
    content: &mut dyn Read,
) -> Result<Option<Spooled>> {
    // The same bytes in another partition are other records.
    let partition = |name: &str| layout::partition_of(&folders::digest_all(name));
    let namesakes = parsed_before.get(path::split(&input.name).1).into_iter().flatten();
    let mut namesakes: Vec<&Parsed> =
        namesakes.filter(|file| partition(&file.name) == partition(&input.name)).collect();
    namesakes.sort_by_key(|file| file.bytes);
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
            delivered = Some(file.bytes);
        }
    }
    if let Some(bytes) = delivered {
        if read_up_to(bytes + 1)?.0 == bytes {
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

//! Zip and tar archives, each of whose entries is a file of its own.

use std::io::{self, BufReader, Read};

use cdm_base::{Context, Error, Result, fail};
use cdm_formats::{Archive, Compression};
use cdm_spill::File;
use cdm_stage::messages;
use cdm_stream::Reject;

use super::content::{Content, Input};
use super::parser::{Group, Parser};
use super::repacked;
use super::tables::Watch;
use crate::{layout, meta};

/// Of tar's headers for one entry, which its library gathers in memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;

pub fn read(
    parser: &mut Parser<'_>,
    input: &Input,
    group: &Group,
    content: Content<'_>,
    compression: Compression,
) -> Result<()> {
    let mut entries =
        Entries { parser, archive: input, group, taken: 0, passed: 0, tables: Watch::default() };
    match compression.archive() {
        Some(Archive::Zip) => content.with_file(compression, &input.shown, |file| entries.zip(file))?,
        _ => entries.tar(&mut *content.feed(compression).context(&input.shown)?)?,
    }
    if entries.taken == 0 && entries.passed > 0 {
        messages::warn(format_args!("--include and --exclude leave no entry of {}", input.shown));
    }
    Ok(())
}

struct Entries<'e, 'a> {
    parser: &'e mut Parser<'a>,
    archive: &'e Input,
    group: &'e Group,
    taken: u64,
    passed: u64,
    tables: Watch,
}

impl Entries<'_, '_> {
    fn zip(&mut self, file: File) -> Result<()> {
        let shown = &self.archive.shown;
        let mut counted = BufReader::new(file.clone());
        let mut zip = zip::ZipArchive::new(BufReader::new(file))
            .with_context(|| format!("{shown}: not a whole zip archive"))?;
        if count_entries(&mut counted, zip.central_directory_start()).context(shown)? != zip.len() {
            fail!("{shown}: two entries have the same name, or its directory is damaged");
        }
        let mut names = Vec::new();
        for index in 0..zip.len() {
            let entry = zip.by_index_raw(index).context(shown)?;
            let name = self.decode_name(entry.name_raw(), entry.name().ok().as_deref())?;
            names.extend((!entry.is_dir()).then(|| (index, name.replace('\\', "/"), entry.is_symlink())));
        }
        names.sort_by_key(|(_, name, _)| !meta::is_sidecar(name));
        for (index, name, is_link) in names {
            if let Some(input) = self.choose(&name, is_link)? {
                self.take(&input, &name, &mut zip.by_index(index).context(&input.shown)?)?;
            }
        }
        Ok(())
    }

    fn tar(&mut self, input: &mut dyn Read) -> Result<()> {
        let shown = &self.archive.shown;
        let allowance = std::cell::Cell::new(MAX_HEADER_BYTES);
        let mut archive = tar::Archive::new(Whole { input, allowance: &allowance });
        for entry in archive.entries().context(shown)? {
            let mut entry = entry.map_err(|error| explain_tar(error, shown))?;
            allowance.set(u64::MAX);
            let (name, kind) = (self.decode_name(&entry.path_bytes(), None)?, entry.header().entry_type());
            let is_file = kind.is_file() || kind.is_contiguous() || kind.is_gnu_sparse();
            if !(kind.is_dir() || kind.is_pax_global_extensions() || name.ends_with('/'))
                && let Some(input) = self.choose(&name, !is_file)?
            {
                self.take(&input, &name, &mut entry)?;
            }
            io::copy(&mut entry, &mut io::sink()).context(shown)?;
            allowance.set(MAX_HEADER_BYTES);
        }
        // Only the end of the bytes shows whether their checksum is right.
        let mut block = vec![0; cdm_stream::BLOCK_BYTES];
        loop {
            match input.read(&mut block).context(shown)? {
                0 => return Ok(()),
                count if block[..count].iter().any(|&byte| byte != 0) => {
                    fail!("{shown}: data follows the archive's end")
                }
                _ => {}
            }
        }
    }

    /// A name that is not UTF-8 is in `--encoding`. `as_cp437` is how the zip format itself says to read it.
    fn decode_name(&self, bytes: &[u8], as_cp437: Option<&str>) -> Result<String> {
        let settings = self.parser.settings;
        if let Ok(name) = str::from_utf8(bytes) {
            return Ok(name.into());
        }
        // Western Windows has code page 437 for names, and 1252 for the files' text.
        let is_western =
            |name: &&str| name.chars().all(|c| c.is_ascii() || ('À'..='ÿ').contains(&c) && c.is_alphabetic());
        let encoding = settings.flags.encoding();
        if let Some(name) = as_cp437.filter(is_western)
            && encoding.is_none_or(|encoding| encoding.name() == "windows-1252")
        {
            return Ok(name.into());
        }
        if let Some(name) =
            encoding.and_then(|encoding| encoding.decode_without_bom_handling_and_without_replacement(bytes))
        {
            return Ok(name.into());
        }
        let is_matched = settings.unclaimed.has("include") || settings.unclaimed.has("exclude");
        if is_matched || settings.own.file_column.is_some() || bytes.contains(&b'=') {
            fail!(
                "{}: the name of an entry is not UTF-8; give its --encoding, such as gbk",
                self.archive.shown
            );
        }
        // Only messages will show it.
        Ok(bytes.escape_ascii().to_string().replace('\\', "%"))
    }

    fn choose(&mut self, name: &str, is_link: bool) -> Result<Option<Input>> {
        let name = bare(name);
        let (input, globs) = (self.archive.entry(name), &self.parser.settings.globs);
        let is_wanted = [name, &input.name].iter().any(|name| globs.keeps(name))
            && ![name, &input.name].iter().any(|name| globs.excludes(name));
        let is_data = !layout::is_bookkeeping(name);
        if !self.parser.settings.ignores_table_logs {
            self.tables.see(&input.name, is_wanted && is_data)?;
        }
        self.parser.has_left_out |= !is_wanted && is_data;
        if !is_wanted && !meta::is_sidecar(name) {
            self.passed += 1;
            return Ok(None);
        }
        if is_link {
            let reject = Reject::file(&input.shown, None, "a link or a device, not a regular file");
            return (self.parser.send)(cdm_stream::Item::Reject(reject.into())).map(|()| None);
        }
        Ok(Some(input))
    }

    fn take(&mut self, input: &Input, name: &str, content: &mut dyn Read) -> Result<()> {
        if self.parser.take_bookkeeping(input, bare(name), content)? {
            return Ok(());
        }
        self.taken += 1;
        let group = self.parser.group_of(input, Some(self.group));
        let Some(mut start) = repacked::start_if_new(input, bare(name), &self.parser.parsed_before, content)?
        else {
            messages::note(format_args!("left out {} as already delivered", input.shown));
            return Ok(());
        };
        self.parser.read(input, &group, Content::Borrowed(&mut start.by_ref().chain(content)))
    }
}

/// An entry's name without the `./`, `../` and `/` that it may start with.
fn bare(mut name: &str) -> &str {
    while let Some(rest) = ["/", "./", "../"].iter().find_map(|start| name.strip_prefix(start)) {
        name = rest;
    }
    name
}

/// The zip library keeps only the last of several entries with one name, so they are counted apart from it.
fn count_entries(file: &mut BufReader<File>, directory: u64) -> io::Result<usize> {
    io::Seek::seek(file, io::SeekFrom::Start(directory))?;
    let (mut header, mut count) = ([0; 46], 0);
    while file.read_exact(&mut header).is_ok() && header.starts_with(b"PK\x01\x02") {
        // The lengths of the name, the extra field and the comment.
        file.seek_relative(
            header[28..34].chunks(2).map(|pair| i64::from(pair[0]) | i64::from(pair[1]) << 8).sum(),
        )?;
        count += 1;
    }
    Ok(count)
}

fn explain_tar(error: io::Error, shown: &str) -> Error {
    // The library's own messages quote the bytes of a header.
    let is_own = error.get_ref().is_some_and(|inner| {
        inner.to_string().contains("cksum") || inner.to_string().contains("numeric field")
    });
    if is_own { Error::failed("not a tar archive, or a damaged one") } else { Error::from(error) }
        .context(shown)
}

/// A tar archive ends with empty blocks, so bytes that end while it is being read were cut.
struct Whole<'a> {
    input: &'a mut dyn Read,
    allowance: &'a std::cell::Cell<u64>,
}

impl Read for Whole<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        match self.allowance.get().checked_sub(count as u64) {
            _ if count == 0 && !buffer.is_empty() => fail!("the tar archive is cut short"),
            None => fail!("an entry's header is over the limit of {} MiB", MAX_HEADER_BYTES >> 20),
            Some(left) => self.allowance.set(left),
        }
        Ok(count)
    }
}

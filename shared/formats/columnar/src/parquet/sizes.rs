//! How much memory the rows of a group take once they are decoded, learnt before any of them is.

use std::sync::Arc;

use cdm_base::{Result, fail};
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::file::Shared;
use crate::spell::TOO_LARGE;

const BATCH_BYTES: u64 = 2 << 20;
/// Each batch has a cost for each column, so a wide table needs larger ones.
pub(super) const BATCH_BYTES_OF_COLUMN: u64 = 1 << 10;
/// What the library keeps for each column that it is reading: a codec, decoders and their buffers.
pub(super) const READER_BYTES: u64 = 4 << 10;
const BATCH_ROWS: u64 = 2048;
/// What one value takes in an array, with its levels.
const VALUE_BYTES: u64 = 24;
/// The most that a batch may take if all its rows are as large as the largest can be.
const WORST_BATCH_BYTES: u64 = 256 << 20;

/// How many rows to decode at once. Fails if a list is too long for any record.
pub(super) fn batch_rows(
    file: &Shared,
    chunks: &[&ColumnChunkMetaData],
    rows: i64,
    limit: usize,
    bytes_of_column: u64,
) -> Result<usize> {
    let (mut total, mut most_rows) = (0u64, BATCH_ROWS);
    for chunk in chunks {
        let (values, stored) = (chunk.num_values().max(0) as u64, chunk.uncompressed_size().max(0) as u64);
        let each = VALUE_BYTES + chunk.column_descr().type_length().max(0) as u64;
        total = total.saturating_add(stored).saturating_add(values.saturating_mul(each));
        if chunk.column_descr().max_rep_level() > 0 && values.saturating_mul(each) > WORST_BATCH_BYTES {
            let longest = longest_list(file, chunk, rows)?;
            // As text, each item takes a character and a comma.
            if longest > limit as u64 / 2 {
                fail!("{TOO_LARGE}");
            }
            most_rows = most_rows.min(WORST_BATCH_BYTES / (longest.max(1) * each));
        }
        // Here each value may repeat the whole of the one before it, and takes its own memory.
        if chunk.encodings().any(|encoding| encoding == Encoding::DELTA_BYTE_ARRAY) {
            most_rows = most_rows.min((WORST_BATCH_BYTES / stored.max(1)).max(32));
        }
    }
    let budget = BATCH_BYTES.max(bytes_of_column * chunks.len() as u64);
    Ok((budget / (total / rows.max(1) as u64).max(1)).min(most_rows).max(1) as usize)
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    let (own, rest) = bytes.split_at(length);
    *bytes = rest;
    Some(own.iter().rev().fold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7f)))
}

/// The unpacked size of a page for each of its values, from the start of its header, which the library keeps to
/// itself. In Thrift that has the page's type, its two sizes, perhaps a checksum, and a struct that starts with
/// the count.
pub(super) fn mean_value_bytes(mut header: &[u8]) -> Option<u64> {
    const NEXT_FIELD_IS_I32: u8 = 0x15;
    let mut numbers = Vec::new();
    while *header.first()? == NEXT_FIELD_IS_I32 {
        header = &header[1..];
        numbers.push(varint(&mut header)? >> 1);
    }
    let [_, NEXT_FIELD_IS_I32, count @ ..] = header else { return None };
    let mut count = count;
    numbers.get(1)?.checked_div(varint(&mut count)? >> 1)
}

/// The most values that one row has in a repeated column. A row starts at each repetition level of 0.
fn longest_list(file: &Shared, chunk: &ColumnChunkMetaData, rows: i64) -> Result<u64> {
    let width = (i16::BITS - chunk.column_descr().max_rep_level().leading_zeros()) as usize;
    let mut pages = SerializedPageReader::new(Arc::new(file.clone()), chunk, rows as usize, None)?;
    let (mut longest, mut current) = (1, 0);
    while let Some(page) = pages.get_next_page()? {
        let mut levels = match &page {
            Page::DataPage { buf, rep_level_encoding: Encoding::RLE, .. } => buf.get(4..).unwrap_or_default(),
            Page::DataPageV2 { buf, .. } => &buf[..],
            _ => continue,
        };
        let mut left = u64::from(page.num_values());
        while left > 0
            && let Some(header) = varint(&mut levels)
        {
            let (is_packed, count) = (header & 1 == 1, header >> 1);
            let size = if is_packed { (count as usize).saturating_mul(width) } else { width.div_ceil(8) };
            let (run, rest) = levels.split_at(size.min(levels.len()));
            levels = rest;
            if is_packed {
                for at in 0..(run.len() * 8 / width).min(left as usize) {
                    let goes_on =
                        (at * width..(at + 1) * width).any(|bit| run[bit / 8] >> (bit % 8) & 1 == 1);
                    current = if goes_on { current + 1 } else { 1 };
                    (longest, left) = (current.max(longest), left - 1);
                }
            } else {
                current = if run.iter().any(|&byte| byte != 0) { current + count.min(left) } else { 1 };
                (longest, left) = (current.max(longest), left.saturating_sub(count));
            }
        }
    }
    Ok(longest)
}

//! The file, as the Parquet library reads it.

use std::io::{BufReader, Read};
use std::os::unix::fs::FileExt;

use bytes::Bytes;
use cdm_spill::File;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::sizes;
use crate::spell::TOO_LARGE;

/// The library reads only a page's header through a buffer, and most headers fit in this.
const HEADER_BYTES: usize = 256;

/// A file that several readers use, each at its own place.
#[derive(Clone)]
pub(super) struct Shared {
    file: File,
    size: u64,
    at: u64,
    /// If set, a page whose values are larger than this is refused before it is unpacked.
    pub value_limit: Option<usize>,
}

impl Shared {
    pub fn new(file: File) -> std::io::Result<Self> {
        Ok(Self { size: file.size()?, file, at: 0, value_limit: None })
    }
}

impl Read for Shared {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.file.read_at(buffer, self.at).inspect(|&count| self.at += count as u64)
    }
}

impl Length for Shared {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Shared {
    type T = BufReader<Self>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        if let Some(limit) = self.value_limit {
            let mut header = [0; 40];
            self.file.read_at(&mut header, start)?;
            if sizes::mean_value_bytes(&header).is_some_and(|bytes| bytes > limit as u64) {
                return Err(ParquetError::General(TOO_LARGE.into()));
            }
        }
        Ok(BufReader::with_capacity(HEADER_BYTES, Self { at: start, ..self.clone() }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        // A damaged length must not become an allocation.
        if length as u64 > self.size.saturating_sub(start) {
            return Err(ParquetError::EOF("a page lies beyond the end of the file".into()));
        }
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, start)?;
        Ok(bytes.into())
    }
}

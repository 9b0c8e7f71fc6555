//! The files that earlier runs parsed, so that they are known again inside an archive.

use std::collections::HashMap;

use cdm_base::Result;
use cdm_files::path;

use super::Chosen;

/// The start of a file, as it was delivered.
#[derive(Debug, Clone)]
pub struct Parsed {
    /// Below the source's directory. Its folders may have digests for their values.
    pub name: String,
    pub bytes: u64,
    pub xxh3: u64,
}

/// By the last part of their names. `near` is a file of the same source.
pub fn parsed_before(near: &Chosen) -> Result<HashMap<String, Vec<Parsed>>> {
    let mut files: HashMap<String, Vec<Parsed>> = HashMap::new();
    let Some(delivered) = &near.reading.delivered else { return Ok(files) };
    let directory = near.place().absolute(&near.root.directory);
    delivered.visit(|key, _| {
        // If cdm-mark has taken a file away, one of the same name is a new delivery.
        if let Some(known) =
            delivered.find(key).filter(|known| known.has_xxh3 && known.line > 0 && !known.remove)
            && delivered.check_part(&known, || key.into()).is_ok()
        {
            let name = key.strip_prefix(&directory).unwrap_or(key).into();
            let parsed = Parsed { name, bytes: known.bytes, xxh3: known.xxh3 };
            files.entry(path::split(key).1.into()).or_default().push(parsed);
        }
    })?;
    Ok(files)
}

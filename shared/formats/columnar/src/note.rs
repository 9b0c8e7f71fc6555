//! The note in a file's footer that keeps what the format cannot say: the key, comments and finer types.

use std::collections::HashMap;

use cdm_base::{Result, fail};
use cdm_stream::{Column, Table};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::kinds::Target;

pub(crate) const KEY: &str = "cdm.table";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Note<T> {
    version: u32,
    table: Option<T>,
}

pub(crate) fn write(table: &Table) -> Result<String> {
    Ok(serde_json::to_string(&Note { version: VERSION, table: Some(serde_json::to_value(table)?) })?)
}

/// Other programs copy the note into files whose columns they have changed, so it holds only for
/// columns that are still stored as it implies.
pub(crate) fn apply(note: &[u8], table: &mut Table, targets: &[Target]) -> Result<()> {
    let Ok(note) = serde_json::from_slice::<Note<&RawValue>>(note) else { return Ok(()) };
    if note.version > VERSION {
        fail!("its {KEY} note has version {}, and this cdm reads up to {VERSION}; upgrade cdm", note.version);
    }
    let Some(Ok(noted)) = note.table.map(|table| serde_json::from_str::<Table>(table.get())) else {
        return Ok(());
    };
    let by_name: HashMap<&str, &Column> = noted.names().zip(&noted.columns).collect();
    for column in &mut table.columns {
        let same = by_name
            .get(column.name.as_str())
            .filter(|noted| targets.iter().any(|target| target.stored(&noted.kind) == column.kind));
        if let Some(&noted) = same {
            let native = noted.native.clone().or(column.native.take());
            *column = Column { guessed: false, native, ..noted.clone() };
        }
    }
    // A table that came from a file is named after that file, which says nothing of what it holds.
    if table.name.is_empty() && noted.columns.iter().any(|column| column.native.is_some()) {
        table.name.clone_from(&noted.name);
    }
    if noted.layout().is_some() && table.names().eq(noted.names()) {
        table.settings.clone_from(&noted.settings);
    }
    if noted.key.iter().all(|part| table.names().any(|name| name == part)) {
        table.key = noted.key;
    }
    Ok(())
}

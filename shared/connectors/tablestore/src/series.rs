//! Data points of time series: their tags, and the FlatBuffer that they are written in.

use std::collections::BTreeMap;

use cdm_stream::{Raw, RawKind, json};
use flatbuffers::{FlatBufferBuilder, TableFinishedWIPOffset, UnionWIPOffset, WIPOffset};

use crate::messages::{FLAT_BUFFER, TimeseriesRows};
use crate::plain::{Cell, Datum, Kind, Row};

pub const MEASUREMENT: &str = "_m_name";
pub const SOURCE: &str = "_data_source";
pub const TAGS: &str = "_tags";
pub const TIME: &str = "_time";
pub const KEY: [(&str, Kind); 4] =
    [(MEASUREMENT, Kind::String), (SOURCE, Kind::String), (TAGS, Kind::String), (TIME, Kind::Integer)];

/// The key column by which the server spreads series over partitions.
const HASH: &str = "_#h";
const MOST_TAG_BYTES: usize = 512;
static CRC32C: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISCSI);

pub const FIELD_RULE: &str =
    "a field's name has up to 128 lower-case ASCII letters, digits and underscores, and starts with no digit";

pub fn is_field_name(name: &str) -> bool {
    crate::catalog::is_name(name) && name.len() <= 128 && !name.bytes().any(|byte| byte.is_ascii_uppercase())
}

/// The server's spelling, `["a=1","b=2"]`, which escapes nothing since a tag holds no `"`.
pub fn stored_tags(text: &str) -> Option<Vec<(&str, &str)>> {
    if matches!(text, "" | "[]") {
        return Some(Vec::new());
    }
    text.strip_prefix("[\"")?.strip_suffix("\"]")?.split("\",\"").map(|tag| tag.split_once('=')).collect()
}

/// A record's spelling, which is JSON.
pub fn tag_list(tags: &BTreeMap<&str, &str>) -> String {
    let list: Vec<String> =
        tags.iter().map(|(name, value)| json::quote(&format!("{name}={value}"))).collect();
    format!("[{}]", list.join(","))
}

/// A scanned row with the key columns of [`KEY`], then the `wanted` tags and its fields.
pub fn point<'a>(row: &'a Row<'a>, wanted: &[String]) -> Option<Row<'a>> {
    let at = row.key.iter().position(|part| part.name == TIME)?;
    let (mut measurement, mut source, mut tags) = ("", "", BTreeMap::new());
    for part in row.key[..at].iter().filter(|part| part.name != HASH) {
        let text = part.value.as_ref()?.as_str()?;
        match part.name {
            MEASUREMENT => measurement = text,
            SOURCE => source = text,
            TAGS => tags.extend(stored_tags(text)?),
            own_key_column => tags.extend([(own_key_column, text)]),
        }
    }
    let key = vec![
        Cell::new(MEASUREMENT, Datum::text(measurement)),
        Cell::new(SOURCE, Datum::text(source)),
        Cell::new(TAGS, Datum::text(tag_list(&tags))),
        row.key[at].clone(),
    ];
    let tags = tags.into_iter().filter(|(name, _)| wanted.iter().any(|tag| tag == name));
    // A field is stored as NAME:TYPE.
    let field =
        |cell: &Cell<'a>| Cell { name: cell.name.split(':').next().unwrap_or_default(), ..cell.clone() };
    let fields = row.key[at + 1..].iter().chain(&row.cells).map(field);
    let cells = tags.map(|(name, value)| Cell::new(name, Datum::text(value))).chain(fields).collect();
    Some(Row { key, cells, identity: row.identity })
}

/// The tags of a point that is being written.
#[derive(Default)]
pub struct Tags(BTreeMap<String, String>);

impl Tags {
    pub fn add(&mut self, name: &str, value: &str) -> Result<(), String> {
        let is_reserved = |text: &str| text.is_empty() || text.contains(['"', '=']);
        if is_reserved(name) || is_reserved(value) || !name.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(
                "a tag needs a name of printable ASCII and a value, and neither may hold \" or =".into()
            );
        }
        match self.0.insert(name.into(), value.into()) {
            Some(other) if other != value => Err("a tag has two values".into()),
            _ => Ok(()),
        }
    }

    /// Takes `["a=1"]` or `{"a":1}`, as JSON or as text.
    pub fn add_all(&mut self, raw: Raw<'_>) -> Result<(), String> {
        const MALFORMED: &str = r#"not a list of tags like ["a=1","b=2"]"#;
        let text = raw.text();
        if text.is_empty() {
            return Ok(());
        }
        let tags = Raw::parse(&text).map_err(|_| MALFORMED)?;
        if let Some(members) = tags.members() {
            let mut members = members.iter().filter(|(_, value)| !value.is_null());
            return members.try_for_each(|(name, value)| self.add(name, &value.text()));
        }
        tags.items().ok_or(MALFORMED)?.into_iter().try_for_each(|item| {
            let tag = Some(item).filter(|item| item.kind() == RawKind::String).ok_or(MALFORMED)?.text();
            let (name, value) = tag.split_once('=').ok_or(MALFORMED)?;
            self.add(name, value)
        })
    }

    pub fn stored(&self) -> Result<String, String> {
        let list: Vec<String> = self.0.iter().map(|(name, value)| format!("\"{name}={value}\"")).collect();
        let text = format!("[{}]", list.join(","));
        if text.len() > MOST_TAG_BYTES {
            Err(format!("the tags are longer than {MOST_TAG_BYTES} bytes"))
        } else {
            Ok(text)
        }
    }
}

type Offset = WIPOffset<UnionWIPOffset>;
type Finished = WIPOffset<TableFinishedWIPOffset>;

/// Where a table's field, counted from 0 in the schema, has its entry.
fn slot(field: usize) -> u16 {
    flatbuffers::field_index_to_field_offset(field as u16)
}

/// A table whose fields are all offsets.
fn table(builder: &mut FlatBufferBuilder<'_>, fields: &[Offset]) -> Finished {
    let start = builder.start_table();
    fields.iter().enumerate().for_each(|(at, field)| builder.push_slot_always(slot(at), *field));
    builder.end_table(start)
}

fn vector<T: flatbuffers::Push<Output: 'static>>(builder: &mut FlatBufferBuilder<'_>, items: &[T]) -> Offset {
    WIPOffset::new(builder.create_vector(items).value())
}

fn string(builder: &mut FlatBufferBuilder<'_>, text: &str) -> Offset {
    builder.create_string(text).as_union_value()
}

/// Points whose key columns are those of [`KEY`], each in a group of its own as the SDKs send them.
pub fn flat_buffer<'a>(points: impl Iterator<Item = &'a Row<'a>>) -> TimeseriesRows {
    let mut builder = FlatBufferBuilder::new();
    let groups: Vec<Finished> = points.map(|point| group(&mut builder, point)).collect();
    let groups = vector(&mut builder, &groups);
    let root = table(&mut builder, &[groups]);
    builder.finish(root, None);
    let rows_data = builder.finished_data().to_vec();
    TimeseriesRows {
        serialize_type: FLAT_BUFFER,
        flatbuffer_crc32c: CRC32C.checksum(&rows_data) as i32,
        rows_data,
    }
}

fn group(builder: &mut FlatBufferBuilder<'_>, point: &Row<'_>) -> Finished {
    let text = |at: usize| point.key[at].value.as_ref().and_then(Datum::as_str).unwrap_or_default();
    let time = if let Some(Datum::Integer(time)) = point.key[3].value { time } else { 0 };
    let names: Vec<Offset> = point.cells.iter().map(|cell| string(builder, cell.name)).collect();
    let (types, values) = field_values(builder, &point.cells);
    let tag = |(name, value)| {
        let fields = [string(builder, name), string(builder, value)];
        table(builder, &fields)
    };
    let tags: Vec<Finished> = stored_tags(text(2)).unwrap_or_default().into_iter().map(tag).collect();
    let (source, old_tags, tags) = (string(builder, text(1)), string(builder, ""), vector(builder, &tags));
    let start = builder.start_table();
    builder.push_slot_always(slot(0), source);
    builder.push_slot_always(slot(1), old_tags);
    builder.push_slot_always(slot(2), time);
    builder.push_slot_always(slot(3), values);
    builder.push_slot_always(slot(5), tags);
    let row = builder.end_table(start);
    let fields =
        [string(builder, text(0)), vector(builder, &names), vector(builder, &types), vector(builder, &[row])];
    table(builder, &fields)
}

/// Each field's type code, and a table with a list of values for each type.
fn field_values(builder: &mut FlatBufferBuilder<'_>, cells: &[Cell<'_>]) -> (Vec<i8>, Finished) {
    let (mut longs, mut bools, mut doubles, mut strings, mut binaries) =
        (vec![], vec![], vec![], vec![], vec![]);
    let mut types = Vec::new();
    for value in cells.iter().flat_map(|cell| &cell.value) {
        types.push(match value {
            Datum::Integer(number) => {
                longs.push(*number);
                1
            }
            Datum::Boolean(truth) => {
                bools.push(*truth);
                2
            }
            Datum::Double(bits) => {
                doubles.push(f64::from_bits(*bits));
                3
            }
            Datum::Binary(bytes) => {
                let bytes = vector(builder, bytes);
                binaries.push(table(builder, &[bytes]));
                5
            }
            text => {
                strings.push(string(builder, text.as_str().unwrap_or_default()));
                4
            }
        });
    }
    let lists = [
        vector(builder, &longs),
        vector(builder, &bools),
        vector(builder, &doubles),
        vector(builder, &strings),
        vector(builder, &binaries),
    ];
    (types, table(builder, &lists))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tables_own_key_columns_are_tags_before_the_time_and_fields_after_it() {
        let text = |name, text: &'static str| Cell::new(name, Datum::text(text));
        let time = Cell::new(TIME, Datum::Integer(7));
        let key = vec![
            text(HASH, "x"),
            text("host", "h1"),
            text(TAGS, r#"["dir=c:\"]"#),
            time.clone(),
            text("seq", "1"),
        ];
        let row = Row { key, cells: vec![text("state:s", "up")], identity: &[] };
        let point = point(&row, &["host".into()]).unwrap();
        assert_eq!(
            point.key,
            [text(MEASUREMENT, ""), text(SOURCE, ""), text(TAGS, r#"["dir=c:\\","host=h1"]"#), time]
        );
        assert_eq!(point.cells, [text("host", "h1"), text("seq", "1"), text("state", "up")]);
    }
}

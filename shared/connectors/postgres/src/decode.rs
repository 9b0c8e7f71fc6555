//! COPY text into records.

use std::borrow::Cow;
use std::sync::Arc;

use cdm_base::{Result, fail};
use cdm_sql::text::NULL;
use cdm_sql::unreadable_row;
use cdm_stream::{Delimited, Emitter, Form, Marking, Reject, Table, Type, Value, codec, json, special};
use encoding_rs::Encoding;

use crate::array::{self, Node};
use crate::changes::Cell;
use crate::charset;
use crate::instants::{self, Instant};
use crate::types::{self, PgType, Quirk};

const OTHER_ENCODING: &str =
    "--postgres-encoding latin1 names another encoding, and --type COL=bytes reads its bytes";

/// So many lines are checked for UTF-8 at once.
const HELD_BYTES: usize = 32 << 10;

pub struct Decoder<'a> {
    table: &'a Arc<Table>,
    cleanups: Vec<Cleanup>,
    /// The text columns that are read as their bytes.
    as_bytes: Vec<usize>,
    /// Of the text in a SQL_ASCII database.
    encoding: Option<&'static Encoding>,
    rows: u64,
    /// Set if most lines can become records unsplit.
    whole: Option<Delimited>,
    /// Lines that wait for [`Decoder::flush`].
    held: Vec<u8>,
}

/// What a column's text needs, so that it depends on nothing but the value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cleanup {
    None,
    /// Spaces at the end mean nothing.
    Padding,
    /// The bounds of a range are in the session's zone.
    Zone,
}

impl Cleanup {
    fn of(native: &str) -> Self {
        match native.trim_end_matches("[]") {
            "tstzrange" | "tstzmultirange" => Self::Zone,
            _ if PgType::parse(native).quirk == Quirk::Padded => Self::Padding,
            _ => Self::None,
        }
    }

    #[inline]
    fn apply(self, text: &str) -> Cow<'_, str> {
        match self {
            Self::None => text.into(),
            Self::Padding => text.trim_end_matches(' ').into(),
            Self::Zone => instants::literal_in_utc(text).into(),
        }
    }
}

impl<'a> Decoder<'a> {
    pub fn new(table: &'a Arc<Table>, encoding: Option<&'static Encoding>) -> Self {
        let cleanup = |column| types::native(column).map_or(Cleanup::None, Cleanup::of);
        let cleanups: Vec<Cleanup> = table.columns.iter().map(cleanup).collect();
        let forms = table.columns.iter().zip(&cleanups).map(|(column, &cleanup)| form(&column.kind, cleanup));
        Self {
            table,
            encoding,
            as_bytes: (0..table.columns.len())
                .filter(|&at| types::is_text_as_bytes(&table.columns[at]))
                .collect(),
            whole: forms
                .collect::<Option<_>>()
                .and_then(|forms| Delimited::new(b'\t', Marking::Backslash, forms)),
            held: Vec::new(),
            cleanups,
            rows: 0,
        }
    }

    /// Call [`Decoder::flush`] after the last.
    #[inline]
    pub fn row(&mut self, line: &[u8], out: &mut Emitter<'_>) -> Result<()> {
        if self.held.len() + line.len() >= HELD_BYTES {
            self.flush(out)?;
        }
        if line.len() >= HELD_BYTES {
            return self.any_row(line, out);
        }
        self.held.extend_from_slice(line);
        self.held.push(b'\n');
        Ok(())
    }

    pub fn flush(&mut self, out: &mut Emitter<'_>) -> Result<()> {
        let mut held = std::mem::take(&mut self.held);
        let (mut at, end) = (0, held.len());
        held.extend([b'\n'; Delimited::SLACK]);
        let text = simdutf8::basic::from_utf8(&held).ok().filter(|_| !self.needs_care());
        while at < end {
            if let Some((text, format)) = text.zip(self.whole.as_ref())
                && let Some(taken) = out.delimited(self.rows + 1, &text[at..], format)?
            {
                (self.rows, at) = (self.rows + 1, at + taken.bytes);
                continue;
            }
            let length = memchr::memchr(b'\n', &held[at..]).unwrap_or_default();
            self.any_row(&held[at..][..length], out)?;
            at += length + 1;
        }
        held.clear();
        self.held = held;
        Ok(())
    }

    fn needs_care(&self) -> bool {
        !self.as_bytes.is_empty() || charset::applies_to_all(self.encoding)
    }

    fn any_row(&mut self, line: &[u8], out: &mut Emitter<'_>) -> Result<()> {
        self.rows += 1;
        match simdutf8::basic::from_utf8(line) {
            Ok(line) if !self.needs_care() => self.emit(line, out),
            _ => self.transcode(line, out),
        }
    }

    /// A row of the log. It cannot be left out as a reject, since later changes build on it.
    pub fn logged<'c>(&mut self, cells: impl Iterator<Item = Cell<'c>>, out: &mut Emitter<'_>) -> Result<()> {
        self.rows += 1;
        let mut row = out.row(self.rows);
        for ((column, &cleanup), cell) in self.table.columns.iter().zip(&self.cleanups).zip(cells) {
            let mut fits = true;
            match cell {
                Cell::Missing => row.missing(),
                Cell::Null => row.null(),
                Cell::Text(text) => {
                    // Of COPY's escapes, only this one is needed where fields are not joined.
                    let has_backslash = memchr::memchr(b'\\', text.as_bytes()).is_some();
                    let field =
                        if has_backslash { Cow::Owned(text.replace('\\', "\\\\")) } else { text.into() };
                    row.with(|json| fits = push_field(json, &field, &column.kind, cleanup));
                }
            }
            if !fits {
                let (table, name) = (&self.table.name, &column.name);
                fail!(
                    "table {table}: a change has a value that the stream's {} lacks; let the target's column \
                     hold any text, give --type {name}=string, and once --copy-again '*'",
                    column.kind
                );
            }
        }
        row.finish()
    }

    fn transcode(&self, line: &[u8], out: &mut Emitter<'_>) -> Result<()> {
        let mut fields = Vec::new();
        for (at, field) in line.split(|&byte| byte == b'\t').enumerate() {
            let is_bytes = self.as_bytes.contains(&at) && field != NULL.as_bytes();
            fields.push(if is_bytes {
                Ok(format!("\\\\x{}", hex::encode(unescaped(field))))
            } else {
                charset::to_utf8(field, self.encoding)
                    .ok_or_else(|| String::from_utf8_lossy(field).into_owned())
            });
        }
        if fields.iter().all(Result::is_ok) {
            return self.emit(&fields.into_iter().flatten().collect::<Vec<_>>().join("\t"), out);
        }
        let encoding = self.encoding.map_or("UTF-8", Encoding::name);
        let values = fields.into_iter().enumerate().map(|(at, field)| match field {
            Ok(field) => self.value(at, &field),
            Err(text) => Err((format!("not valid {encoding}; {OTHER_ENCODING}"), text)),
        });
        // A replay of the record would store its replacement characters.
        out.reject(
            Reject { record: None, schema: None, ..unreadable_row(self.table, self.rows, values) }.raw(line),
        )
    }

    /// A field's JSON, or else why it has none, and its text.
    fn value(&self, at: usize, field: &str) -> Result<String, (String, String)> {
        let (mut json, column) = (String::new(), &self.table.columns[at]);
        if push_field(&mut json, field, &column.kind, self.cleanups[at]) {
            return Ok(json);
        }
        let reason =
            format!("the stream's {} has no such value; --type COL=string reads it as text", column.kind);
        Err((reason, unescape(field).into_owned()))
    }

    #[inline]
    fn emit(&self, line: &str, out: &mut Emitter<'_>) -> Result<()> {
        let mut ends = memchr::memchr_iter(b'\t', line.as_bytes()).chain([line.len()]);
        let (mut row, mut start, mut fits) = (out.row(self.rows), 0, true);
        for (column, &cleanup) in self.table.columns.iter().zip(&self.cleanups) {
            let Some(end) = ends.next() else { fail!("row {} has too few values", self.rows) };
            row.with(|json| fits &= push_field(json, &line[start..end], &column.kind, cleanup));
            start = end + 1;
        }
        if fits {
            return row.finish();
        }
        drop(row);
        let values =
            line.split('\t').take(self.cleanups.len()).enumerate().map(|(at, field)| self.value(at, field));
        out.reject(unreadable_row(self.table, self.rows, values))
    }
}

/// The fields for which [`push_field`] gives their own text.
fn form(kind: &Type, cleanup: Cleanup) -> Option<Form> {
    match kind {
        Type::String(_) | Type::Uuid if cleanup == Cleanup::None => Some(Form::Text),
        Type::Int16 | Type::Int32 | Type::Int64 | Type::Decimal(_) => Some(Form::Decimal),
        Type::Date => Some(Form::Fixed(10)),
        Type::Timestamp => Some(Form::Fixed(19)),
        _ => None,
    }
}

/// Appends a field as JSON. False if no stream can hold it, as with a document that is nested too deeply.
#[inline]
fn push_field(out: &mut String, field: &str, kind: &Type, cleanup: Cleanup) -> bool {
    match (kind, field.as_bytes()) {
        _ if field == NULL => out.push_str("null"),
        (Type::String(_), _) if cleanup == Cleanup::None => push_text(out, field),
        (Type::String(_), _) => push_text(out, &cleanup.apply(field)),
        (
            Type::Int16 | Type::Int32 | Type::Int64 | Type::Decimal(_) | Type::Float32 | Type::Float64,
            [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..],
        ) => special::push_number(out, field),
        (Type::Date, [_, _, _, _, b'-', _, _, _, _, _]) => push_quoted(out, field),
        (Type::Timestamp, [_, _, _, _, b'-', _, _, _, _, _, b' ', _, _, b':', _, _, _, _, _]) => {
            push_quoted(out, field)
        }
        (Type::Uuid, _) => push_quoted(out, field),
        (Type::List(_), _) => return push_array(out, &unescape(field), kind, cleanup),
        _ => return push_item(out, unescape(field), kind),
    }
    true
}

#[inline]
fn push_quoted(out: &mut String, text: &str) {
    out.push('"');
    out.push_str(text);
    out.push('"');
}

/// All but one of COPY's escapes are also JSON's.
#[inline]
fn push_text(out: &mut String, field: &str) {
    out.push('"');
    let mut from = 0;
    loop {
        let stop = json::plain_run(field.as_bytes(), from);
        out.push_str(&field[from..stop]);
        from = stop + 2;
        match field.as_bytes()[stop..] {
            [] => return out.push('"'),
            [b'\\', b'v', ..] => out.push_str("\\u000b"),
            [b'\\', b'\\' | b'b' | b'f' | b'n' | b'r' | b't', ..] => out.push_str(&field[stop..from]),
            _ => {
                from = stop + 1;
                json::push_escaped(out, &field[stop..from]);
            }
        }
    }
}

fn push_item(out: &mut String, text: Cow<'_, str>, kind: &Type) -> bool {
    if *kind == Type::Bytes {
        let bytes = text.strip_prefix("\\x").and_then(|digits| hex::decode(digits).ok());
        return bytes.map(|bytes| codec::push_quoted(out, &bytes)).is_some();
    }
    if *kind == Type::TimestampTz
        && let Some(instant) = Instant::parse(&text)
    {
        instant.push_json(out);
        return true;
    }
    match Value::parse(Cow::Borrowed(&text), kind) {
        Ok(value) => value.push_json(out),
        Err(_) if special::is_of_postgres(&text, kind) => json::push_string(out, &text),
        Err(_) => return false,
    }
    true
}

/// An array is a list as deep as it is, whatever was declared. It stays a literal if it has bounds of its
/// own, or if a list in it could be taken for one of its documents.
fn push_array(out: &mut String, literal: &str, kind: &Type, cleanup: Cleanup) -> bool {
    let (mut item, mut declared) = (kind, 0);
    while let Type::List(inner) = item {
        (item, declared) = (inner, declared + 1);
    }
    let depth = literal.bytes().take_while(|&byte| byte == b'{').count();
    match array::parse(literal) {
        Some(node) if *item != Type::Json || depth == declared || literal == "{}" => {
            return push_node(out, &node, item, cleanup);
        }
        _ if *item == Type::TimestampTz => json::push_string(out, &instants::literal_in_utc(literal)),
        _ => json::push_string(out, literal),
    }
    true
}

fn push_node(out: &mut String, node: &Node, item: &Type, cleanup: Cleanup) -> bool {
    match node {
        Node::Null => out.push_str("null"),
        Node::List(nodes) => {
            out.push('[');
            for (index, node) in nodes.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { "," });
                if !push_node(out, node, item, cleanup) {
                    return false;
                }
            }
            out.push(']');
        }
        Node::Item(text) => return push_item(out, cleanup.apply(text), item),
    }
    true
}

fn unescape(field: &str) -> Cow<'_, str> {
    if !field.contains('\\') {
        return field.into();
    }
    String::from_utf8(unescaped(field.as_bytes())).expect("COPY escapes only ASCII").into()
}

pub fn unescaped(field: &[u8]) -> Vec<u8> {
    let (mut plain, mut bytes) = (Vec::with_capacity(field.len()), field.iter());
    while let Some(&byte) = bytes.next() {
        plain.push(match (byte == b'\\').then(|| bytes.next()).flatten() {
            None => byte,
            Some(b'b') => 0x08,
            Some(b'f') => 0x0c,
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(b't') => b'\t',
            Some(b'v') => 0x0b,
            Some(&other) => other,
        });
    }
    plain
}

#[cfg(test)]
mod tests {
    use cdm_stream::Raw;

    use super::*;

    #[test]
    fn text_goes_straight_to_json() {
        let mut random = fastrand::Rng::with_seed(3);
        let pieces = ["a", "订", "\"", "\u{1}", "v", r"\\", r"\b", r"\f", r"\n", r"\r", r"\t", r"\v"];
        for _ in 0..2000 {
            let field: String = (0..random.usize(..14)).map(|_| random.choice(pieces).unwrap()).collect();
            let mut json = String::new();
            push_text(&mut json, &field);
            assert_eq!(Raw::parse(&json).unwrap().text(), unescape(&field));
        }
    }

    #[test]
    fn lines_that_are_taken_whole_give_what_their_fields_give() {
        let columns = [("a", Type::TEXT), ("n", Type::Int32), ("b", Type::TEXT)];
        let table =
            Arc::new(Table::new("t", columns.map(|(name, kind)| cdm_stream::Column::new(name, kind)).into()));
        let pieces = [
            "a",
            "N",
            "订",
            "a text of some length",
            "\"",
            "\u{1}",
            r"\\",
            r"\b",
            r"\n",
            r"\r",
            r"\t",
            r"\v",
        ];
        let mut random = fastrand::Rng::with_seed(5);
        let mut field = || match random.usize(..7) {
            6 => NULL.to_string(),
            length => (0..length).map(|_| random.choice(pieces).unwrap()).collect(),
        };
        let lines: Vec<String> =
            (0..3000).map(|number| format!("{}\t{number}\t{}", field(), field())).collect();
        let [whole, split] = [Decoder::row, Decoder::any_row].map(|take| {
            let mut records = Vec::new();
            let mut out = Emitter::new(|item| {
                if let cdm_stream::Item::Records(batch) = item {
                    let shown = |record: cdm_stream::Record| {
                        format!("{} {} {:?}", record.line(), record.json(), Vec::from_iter(record.values()))
                    };
                    records.extend(batch.records().map(shown));
                }
                Ok(())
            });
            let mut decoder = Decoder::new(&table, None);
            out.table(table.clone()).unwrap();
            lines.iter().for_each(|line| take(&mut decoder, line.as_bytes(), &mut out).unwrap());
            decoder.flush(&mut out).and_then(|()| out.flush()).unwrap();
            drop(out);
            records
        });
        assert_eq!((whole.len(), whole), (3000, split));
    }

    #[test]
    fn what_the_streams_type_lacks_is_not_passed_off_as_it() {
        for (field, kind, expected) in [
            ("infinity", "date", r#""infinity""#),
            ("0044-03-15 BC", "date", r#""0044-03-15 BC""#),
            ("0001-01-01 00:30:00+05:41:16", "timestamptz", r#""0001-12-31 18:48:44+00 BC""#),
            ("294276-12-31 23:59:59.5+01", "timestamptz", r#""294276-12-31 22:59:59.5+00""#),
            ("24:00:00", "time", r#""24:00:00""#),
            ("NaN", "decimal", r#""NaN""#),
            ("{{a}}", "list<string>", r#"[["a"]]"#),
            ("[0:0]={1}", "list<int32>", r#""[0:0]={1}""#),
        ] {
            let (mut json, kind) = (String::new(), kind.parse().unwrap());
            assert!(push_field(&mut json, field, &kind, Cleanup::None));
            assert_eq!(json, expected);
            assert!(Value::fit(Raw::trusted(&json), &kind).is_err(), "{field}");
        }
    }
}

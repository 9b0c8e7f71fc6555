//! Values into COPY text, refusing those that the server would round or cut.

use std::borrow::Cow;

use cdm_sql::{Codec, Obvious, text};
use cdm_stream::{Column, Raw, RawKind, Type, Value, equivalents, json, number, special, temporal};

use crate::array::{self, MOST_DIMENSIONS, Node};
use crate::interval;
use crate::types::{FRACTION_DIGITS, PgType, Quirk};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Nul {
    #[default]
    Reject,
    Remove,
    Replace,
}

impl Nul {
    fn substitute(self) -> Result<&'static str, String> {
        match self {
            Self::Reject => Err("has a NUL character, which PostgreSQL cannot hold; cdm-write --postgres-nul remove leaves it out".into()),
            Self::Remove => Ok(""),
            Self::Replace => Ok("\u{fffd}"),
        }
    }

    fn in_text(self, text: Cow<'_, str>) -> Result<Cow<'_, str>, String> {
        Ok(if text.contains('\0') { text.replace('\0', self.substitute()?).into() } else { text })
    }

    /// A document has it as an escape, which an escaped backslash before `u0000` is not.
    fn in_document(self, document: Cow<'_, str>) -> Result<Cow<'_, str>, String> {
        const ESCAPE: &str = r"\u0000";
        if !document.contains(ESCAPE) || !document.split(r"\\").any(|piece| piece.contains(ESCAPE)) {
            return Ok(document);
        }
        let substitute = self.substitute()?;
        let pieces: Vec<String> =
            document.split(r"\\").map(|piece| piece.replace(ESCAPE, substitute)).collect();
        Ok(pieces.join(r"\\").into())
    }
}

pub struct Encoder {
    pub kind: PgType,
    pub empty_is_null: bool,
    /// For `money`: the decimal point of the server's locale, and how many digits follow it.
    pub money: (char, u32),
    pub nul: Nul,
}

impl Codec for Encoder {
    #[inline]
    fn encode(&self, value: Raw<'_>, field: Option<&Column>, out: &mut String) -> Result<(), String> {
        match value.kind() {
            _ if self.kind.dimensions == 0 => self.push_item(value, field, out),
            RawKind::String if field.is_some_and(equivalents::is_set) => {
                self.push_array(Raw::trusted(&equivalents::set_to_list(&value.text())), 1, out)
            }
            RawKind::String => self.push_array_text(&value.text(), out),
            _ => self.push_array(value, 1, out),
        }
    }

    fn obvious(&self) -> Option<Obvious> {
        match (&self.kind.item, self.kind.quirk) {
            _ if self.kind.dimensions > 0 => None,
            (Type::String(_), _) if self.empty_is_null => None,
            (Type::Date, Quirk::None) => Some(Obvious::Date),
            (Type::Timestamp, Quirk::Rounds(0..)) => Some(Obvious::Timestamp),
            (item, Quirk::None) => Obvious::of(item),
            _ => None,
        }
    }

    fn caveat(&self, field: &Column) -> Option<String> {
        let is_from_postgres = crate::types::native(field).is_some();
        let is_from_server =
            is_from_postgres || field.native.as_ref().is_some_and(|native| native.starts_with("mysql:"));
        let loss = match (self.kind.quirk, &self.kind.item) {
            (Quirk::Rounds(digits), _) if digits == FRACTION_DIGITS as i32 && is_from_server => return None,
            (Quirk::Rounds(digits), _) => format!("values with more than {digits} digits after the point"),
            (Quirk::Money, _) => format!("values with more than {} digits after the point", self.money.1),
            (Quirk::Fields(_), _) => "intervals with a finer part than its fields".into(),
            (Quirk::Padded, _) => "values that end in a space".into(),
            (Quirk::Cuts(bytes), _) => format!("values of more than {bytes} bytes"),
            (Quirk::Parsed, _) => "documents with a repeated key or a NUL character".into(),
            (_, Type::String(_)) if self.empty_is_null => "empty strings and NUL characters".into(),
            (_, Type::String(_))
                if matches!(field.kind, Type::String(_)) && !is_from_postgres && self.nul == Nul::Reject =>
            {
                "NUL characters".into()
            }
            _ => return None,
        };
        Some(format!("{loss} are rejected"))
    }
}

impl Encoder {
    #[inline]
    fn push_item(&self, raw: Raw<'_>, field: Option<&Column>, out: &mut String) -> Result<(), String> {
        let PgType { item, quirk, .. } = &self.kind;
        if self.empty_is_null && raw.json() == "\"\"" && *item != Type::Json {
            return Err("this server would store an empty string as NULL".into());
        }
        if *quirk == Quirk::None && text::push_obvious(out, raw, item) {
            return Ok(());
        }
        if *item == Type::Json {
            if special::is_array_literal(raw, field) {
                return Err("not a list that JSON can hold".into());
            }
            let mut document = text::document(raw, field)?;
            if *quirk == Quirk::Parsed {
                document = self.nul.in_document(document)?;
                text::check_parsed_document(Raw::trusted(document.trim_ascii()), &|_| Ok(()))?;
            }
            text::push_escaped(out, &document);
            return Ok(());
        }
        let start = out.len();
        match Value::fit_from(raw, field, item) {
            Ok(Value::Text(text)) => self.push_text(&self.nul.in_text(text)?, out)?,
            Ok(Value::Bytes(bytes)) => {
                out.push_str("\\\\x");
                text::push_hex(out, &bytes);
            }
            Ok(Value::TimestampTz(time)) => temporal::push_timestamptz(out, time),
            Ok(value) => text::push_value(out, &value),
            Err(_) if special::is_of_postgres(&raw.text(), item) => out.push_str(&raw.text()),
            Err(_)
                if *item == Type::Uuid
                    && raw.text().len() == 32
                    && equivalents::uuid_or_bytes(raw, item).is_some() =>
            {
                return Err("a uuid without its dashes; cdm-read --type TABLE.COL=uuid adds them".into());
            }
            Err(reason) => return Err(reason),
        }
        match *quirk {
            Quirk::Rounds(digits) if digits == FRACTION_DIGITS as i32 && !item.is_number() => {
                check_rounding(&out[start..], digits).map_err(|reason| special::or_as_text(reason, field))
            }
            Quirk::Rounds(digits) => check_rounding(&out[start..], digits),
            Quirk::Fields(finest) => interval::check(&out[start..], finest),
            Quirk::Money => {
                let (point, digits) = self.money;
                let amount = out.split_off(start);
                out.push_str(&number::shortest(&amount).replace('.', point.encode_utf8(&mut [0; 4])));
                text::check_fraction(&amount, digits)
            }
            _ => Ok(()),
        }
    }

    fn push_text(&self, text: &str, out: &mut String) -> Result<(), String> {
        let is_full = || self.kind.item == Type::String(u32::try_from(text.chars().count()).ok());
        match self.kind.quirk {
            Quirk::Padded if text.ends_with(' ') && !is_full() => {
                Err("ends in a space, which a character(n) column would not keep".into())
            }
            Quirk::Cuts(most) if text.len() > most && !is_octal_byte(text) => {
                Err(format!("longer than {most} bytes"))
            }
            _ => {
                text::push_escaped(out, text);
                Ok(())
            }
        }
    }

    fn push_array(&self, list: Raw<'_>, depth: usize, out: &mut String) -> Result<(), String> {
        let items = list.items().ok_or("not a list")?;
        if depth > MOST_DIMENSIONS || (depth > 1 && items.is_empty()) {
            return Err("not a list that an array can hold".into());
        }
        let may_nest = self.kind.item != Type::Json || depth < self.kind.dimensions;
        out.push('{');
        for (index, item) in items.into_iter().enumerate() {
            out.push_str(if index == 0 { "" } else { "," });
            match item.kind() {
                RawKind::Null => out.push_str("NULL"),
                RawKind::Array if may_nest => self.push_array(item, depth + 1, out)?,
                _ => {
                    let mut escaped = String::new();
                    self.push_item(item, None, &mut escaped)?;
                    // The array's own escapes, each escaped again for COPY.
                    out.extend(["\"", &escaped.replace(r"\\", r"\\\\").replace('"', r#"\\""#), "\""]);
                }
            }
        }
        out.push('}');
        Ok(())
    }

    /// Text for an array column is a JSON list or PostgreSQL's own literal, perhaps with its bounds.
    fn push_array_text(&self, text: &str, out: &mut String) -> Result<(), String> {
        if let Some(list) = Raw::parse(text).ok().filter(|list| list.kind() == RawKind::Array) {
            return self.push_array(list, 1, out);
        }
        let unbounded =
            text.strip_prefix('[').and_then(|rest| rest.split_once('=')).map_or(text, |(_, rest)| rest);
        self.check_node(&array::parse(unbounded).filter(|_| !text.contains('\0')).ok_or("not a list")?)?;
        text::push_escaped(out, text);
        Ok(())
    }

    fn check_node(&self, node: &Node) -> Result<(), String> {
        match node {
            Node::List(nodes) => nodes.iter().try_for_each(|node| self.check_node(node)),
            Node::Item(text) if self.kind.item != Type::Bytes => {
                let field = Column::new("", Type::TEXT);
                self.push_item(Raw::trusted(&json::quote(text)), Some(&field), &mut String::new())
            }
            _ => Ok(()),
        }
    }
}

/// How `"char"` prints and reads a byte that is not ASCII.
fn is_octal_byte(text: &str) -> bool {
    matches!(text.as_bytes(), [b'\\', b'2'..=b'3', b'0'..=b'7', b'0'..=b'7'])
}

fn check_rounding(text: &str, digits: i32) -> Result<(), String> {
    text::check_fraction(text, digits.max(0).unsigned_abs())?;
    if digits >= 0 {
        return Ok(());
    }
    let mut last = number::shortest(text).bytes().rev().take(digits.unsigned_abs() as usize);
    if last.any(|digit| matches!(digit, b'1'..=b'9')) {
        Err("has digits that the column would round".into())
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encode(json: &str, spelled: &str) -> Option<String> {
        let encoder =
            Encoder { kind: PgType::parse(spelled), empty_is_null: false, money: (',', 2), nul: Nul::Reject };
        let mut out = String::new();
        encoder.encode(Raw::trusted(json), None, &mut out).ok().map(|()| out)
    }

    #[test]
    fn values_are_spelled_for_copy() {
        for (json, spelled, expected) in [
            (r#"["a\\\"\n",null]"#, "text[]", r#"{"a\\\\\\"\n",NULL}"#),
            (r#""AAE=""#, "bytea", r"\\x0001"),
            ("12.50", "money", "12,5"),
            ("1200", "numeric(5,-2)", "1200"),
            (r#""0044-03-15 BC""#, "date", "0044-03-15 BC"),
        ] {
            assert_eq!(encode(json, spelled).as_deref(), Some(expected));
        }
    }

    #[test]
    fn what_the_server_would_change_is_refused() {
        for (json, spelled) in [
            ("1250", "numeric(5,-2)"),
            ("0.005", "money"),
            (r#""ab ""#, "character varying(2)"),
            (r#""a ""#, "character(3)"),
            (r#""{1.005}""#, "numeric(5,2)[]"),
            ("[[]]", "integer[]"),
            (r#""00:00:01.1234567""#, "interval"),
            (r#""now""#, "date"),
            (r#"[{"a":1,"a":2}]"#, "jsonb"),
        ] {
            assert_eq!(encode(json, spelled), None, "{json} as {spelled}");
        }
    }

    #[test]
    fn an_empty_string_is_refused_where_it_would_become_null() {
        let encoder =
            Encoder { kind: PgType::parse("text"), empty_is_null: true, money: ('.', 2), nul: Nul::Reject };
        assert!(encoder.encode(Raw::trusted("\"\""), None, &mut String::new()).is_err());
    }
}

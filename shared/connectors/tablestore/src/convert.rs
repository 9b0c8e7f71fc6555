//! A record's values as Tablestore's five types. No reason quotes a value.

use cdm_stream::{Column, Raw, RawKind, Type, Value, json, temporal};

use crate::plain::{Datum, Kind};

/// The keys of the one-member objects in which a read wraps a string that its column would mistake.
pub const AS_BINARY: &str = "$binary";
pub const AS_DOUBLE: &str = "$double";
pub const AS_STRING: &str = "$string";

/// A value that is not null, read as the stream spells that kind.
pub fn fit(raw: Raw<'_>, kind: Kind) -> Result<Datum<'_>, String> {
    Ok(match Value::fit(raw, &kind.stream_type())? {
        Value::Int(number) => Datum::Integer(number),
        Value::Float64(number) => Datum::Double(number.to_bits()),
        Value::Bool(truth) => Datum::Boolean(truth),
        Value::Bytes(bytes) => Datum::Binary(bytes.into()),
        Value::Text(text) => Datum::text(text),
        _ => return Err("is null".into()),
    })
}

/// A count of `unit`s since 1970, or a time with a zone, in `step`s. Both are in nanoseconds.
pub fn instant(raw: Raw<'_>, unit: i128, step: i128) -> Result<i64, String> {
    let nanoseconds = match (fit(raw, Kind::Integer), raw.kind()) {
        (Ok(Datum::Integer(count)), RawKind::Number | RawKind::String) => i128::from(count) * unit,
        _ => {
            let time = temporal::parse_timestamptz(&raw.text())
                .ok_or("not a whole number, or a time with a zone")?;
            i128::from(time.timestamp()) * 1_000_000_000 + i128::from(time.timestamp_subsec_nanos())
        }
    };
    if nanoseconds % step != 0 {
        return Err("is finer than the time that Tablestore keeps".into());
    }
    i64::try_from(nanoseconds / step)
        .ok()
        .filter(|steps| *steps >= 0)
        .ok_or_else(|| "is before 1970, or out of range".into())
}

/// How the values of one field are stored.
#[derive(Debug, Clone)]
pub struct Rule {
    from: Type,
    is_guessed: bool,
    /// The stream was read from Tablestore, so each value's spelling tells its type.
    is_native: bool,
    /// From a flag, or the table's key.
    pub forced: Option<Kind>,
    /// What the table's rows have in this column, which outranks a guess for the values that fit it.
    pub usual: Option<Kind>,
}

impl Rule {
    pub fn new(column: &Column, is_native: bool) -> Self {
        Self { from: column.kind.clone(), is_guessed: column.guessed, is_native, forced: None, usual: None }
    }

    /// For the fields that are no columns.
    pub fn untyped(is_native: bool) -> Self {
        Self { from: Type::Json, is_guessed: true, is_native, forced: None, usual: None }
    }

    /// The kind of most values, and of all unless the type is a guess.
    pub fn kind(&self) -> Kind {
        self.forced.unwrap_or(match &self.from {
            Type::Bool => Kind::Boolean,
            Type::Float32 | Type::Float64 => Kind::Double,
            Type::Decimal(_) if self.is_guessed => Kind::Double,
            Type::Bytes => Kind::Binary,
            other if other.integer_range().is_some() => Kind::Integer,
            _ => Kind::String,
        })
    }

    pub fn apply<'a>(&self, raw: Raw<'a>) -> Result<Datum<'a>, String> {
        if self.is_native && self.is_guessed && raw.kind() == RawKind::Object {
            return self.unwrapped(raw);
        }
        if self.forced.is_some() || !self.is_guessed {
            return self.convert(raw, self.kind());
        }
        if let Some(stored) = self.usual.and_then(|kind| fit(raw, kind).ok()) {
            return Ok(stored);
        }
        let kind = match (raw.kind(), self.kind()) {
            (RawKind::Bool, _) => Kind::Boolean,
            (RawKind::Number, Kind::Double) if !self.is_native => Kind::Double,
            (RawKind::Number, _) if raw.json().parse::<i64>().is_ok() => Kind::Integer,
            (RawKind::Number, _) => Kind::Double,
            (RawKind::String, Kind::Binary) => Kind::Binary,
            (RawKind::String, Kind::Double) if matches!(&*raw.text(), "NaN" | "Infinity" | "-Infinity") => {
                Kind::Double
            }
            (RawKind::String, _) => Kind::String,
            _ => return Ok(Datum::text(json::value_to_document(raw))),
        };
        fit(raw, kind).map_err(|why| format!("{why}; see --ots-type"))
    }

    /// For a value whose own type comes with it, as a cell's does.
    pub fn apply_as<'a>(&self, raw: Raw<'a>, kind: Kind) -> Result<Datum<'a>, String> {
        Self { from: kind.stream_type(), is_guessed: false, ..*self }.apply(raw)
    }

    fn unwrapped<'a>(&self, raw: Raw<'a>) -> Result<Datum<'a>, String> {
        match raw.members().unwrap_or_default().as_slice() {
            [(label, value)] if label == AS_BINARY => self.apply_as(*value, Kind::Binary),
            [(label, value)] if label == AS_DOUBLE => self.apply_as(*value, Kind::Double),
            [(label, value)] if label == AS_STRING => self.apply_as(*value, Kind::String),
            _ => Self { is_native: false, ..self.clone() }.apply(raw),
        }
    }

    fn convert<'a>(&self, raw: Raw<'a>, to: Kind) -> Result<Datum<'a>, String> {
        match (&self.from, to) {
            (Type::Bytes, Kind::String) => match fit(raw, Kind::Binary)? {
                Datum::Binary(bytes) if std::str::from_utf8(&bytes).is_ok() => Ok(Datum::String(bytes)),
                _ => Err("bytes that are not UTF-8 cannot be a STRING".into()),
            },
            (Type::Json | Type::Bson, Kind::String) if !self.is_guessed => {
                Ok(Datum::text(json::value_to_document(raw)))
            }
            // Text whose type is only a guess comes from a file, where bytes are spelled in base64.
            (from, Kind::Binary) if *from != Type::Bytes && (self.is_native || !self.is_guessed) => {
                Ok(Datum::Binary(raw.text().into_owned().into_bytes().into()))
            }
            _ => fit(raw, to),
        }
    }

    /// Which values would be rejected, or come back as another type.
    pub fn loss(&self) -> Option<String> {
        let to = self.kind();
        match (&self.from, to) {
            (Type::Bytes, Kind::String) => Some("bytes that are not UTF-8 are rejected".into()),
            (Type::String(_), Kind::String) | (_, Kind::Binary) => None,
            (from, Kind::String) => Some(format!("{from} is stored as a STRING")),
            (from, _) => cdm_rows::loss(&Column::new("", from.clone()), &Column::new("", to.stream_type())),
        }
    }
}

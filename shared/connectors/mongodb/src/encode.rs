//! The stream's values as BSON. Each function appends a value's bytes and returns its type.

use cdm_stream::{Column, Raw, RawKind, Type, Value, json, number};
use chrono::{DateTime, NaiveTime, Utc};
use mongodb::bson::spec::{BinarySubtype, ElementType};
use mongodb::bson::{Decimal128, oid::ObjectId};

use crate::NATIVE_OBJECT_ID;
use crate::extended::{WRAPPERS, push_wrapped};

/// The error is a reject's reason.
pub type Encoded<T = ElementType> = Result<T, String>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Dialect {
    /// `{"$oid":"..."}` is a document like any other.
    Plain,
    Extended,
    /// JSON that nothing declares, as in a file of mongoexport's. A valid wrapper is its value, as for mongoimport.
    Undeclared,
}

/// Appends a document whose elements `fill` appends.
pub fn document<E>(
    out: &mut Vec<u8>,
    fill: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
) -> Result<ElementType, E> {
    let start = out.len();
    out.extend([0; 4]);
    fill(out)?;
    out.push(0);
    let length = (out.len() - start) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
    Ok(ElementType::EmbeddedDocument)
}

/// Appends an element whose value `fill` appends.
#[inline]
pub fn element(out: &mut Vec<u8>, name: &str, fill: impl FnOnce(&mut Vec<u8>) -> Encoded) -> Encoded<()> {
    let start = out.len();
    out.push(0);
    push_c_string(out, name)?;
    out[start] = fill(out)? as u8;
    Ok(())
}

#[inline]
pub fn push_c_string(out: &mut Vec<u8>, text: &str) -> Encoded<()> {
    if text.as_bytes().contains(&0) {
        return Err("a field's name cannot hold a NUL".into());
    }
    out.extend_from_slice(text.as_bytes());
    out.push(0);
    Ok(())
}

#[inline]
pub fn push_string(out: &mut Vec<u8>, text: &str) -> ElementType {
    out.extend_from_slice(&(text.len() as u32 + 1).to_le_bytes());
    out.extend_from_slice(text.as_bytes());
    out.push(0);
    ElementType::String
}

pub fn push_binary(out: &mut Vec<u8>, subtype: BinarySubtype, bytes: &[u8]) -> ElementType {
    // The old subtype states its length twice.
    let is_old = subtype == BinarySubtype::BinaryOld;
    out.extend_from_slice(&(bytes.len() as u32 + if is_old { 4 } else { 0 }).to_le_bytes());
    out.push(subtype.into());
    if is_old {
        out.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
    }
    out.extend_from_slice(bytes);
    ElementType::Binary
}

#[inline]
pub fn fixed(out: &mut Vec<u8>, bytes: &[u8], kind: ElementType) -> Encoded {
    out.extend_from_slice(bytes);
    Ok(kind)
}

pub fn milliseconds(time: DateTime<Utc>) -> Encoded<i64> {
    match time.timestamp_subsec_nanos() % 1_000_000 {
        0 => Ok(time.timestamp_millis()),
        _ => Err("finer than the milliseconds that MongoDB keeps; cast it to string".into()),
    }
}

pub fn push_column(out: &mut Vec<u8>, value: Raw<'_>, column: &Column) -> Encoded {
    if column.native.as_deref() == Some(NATIVE_OBJECT_ID) && !value.is_null() {
        let id = ObjectId::parse_str(&*value.text()).map_err(|_| "not an ObjectId")?;
        return fixed(out, &id.bytes(), ElementType::ObjectId);
    }
    if column.respells(value) {
        return push_json(out, value, Dialect::Plain);
    }
    let is_undeclared = column.guessed && column.native.is_none();
    let dialect = if is_undeclared { Dialect::Undeclared } else { Dialect::Plain };
    if is_undeclared && column.kind == Type::Json && matches!(value.kind(), RawKind::Object | RawKind::Array)
    {
        return push_json(out, value, dialect);
    }
    let start = out.len();
    match push_typed(out, value, &column.kind) {
        // A collection has no types of its own to hold a wrong guess against.
        Err(_) if column.guessed && Value::fit(value, &column.kind).is_err() => {
            out.truncate(start);
            push_json(out, value, dialect)
        }
        outcome => outcome,
    }
}

pub fn push_typed(out: &mut Vec<u8>, raw: Raw<'_>, kind: &Type) -> Encoded {
    let date =
        |out: &mut Vec<u8>, time| fixed(out, &milliseconds(time)?.to_le_bytes(), ElementType::DateTime);
    match Value::fit(raw, kind)? {
        Value::Null => Ok(ElementType::Null),
        Value::Bool(truth) => fixed(out, &[truth.into()], ElementType::Boolean),
        Value::Int(number) if *kind == Type::Int64 => fixed(out, &number.to_le_bytes(), ElementType::Int64),
        Value::Int(number) => fixed(out, &(number as i32).to_le_bytes(), ElementType::Int32),
        Value::UInt(number) => match i64::try_from(number) {
            Ok(signed) => fixed(out, &signed.to_le_bytes(), ElementType::Int64),
            Err(_) => push_decimal(out, &number.to_string()),
        },
        // Widened by its digits, so that 0.1 stays 0.1.
        Value::Float32(_) => push_typed(out, raw, &Type::Float64),
        Value::Float64(number) => fixed(out, &number.to_le_bytes(), ElementType::Double),
        // By its own spelling, since 1E+3 and 1000 are two values of a Decimal128.
        Value::Decimal(_) => push_decimal(out, &raw.text()),
        Value::Text(text) => Ok(push_string(out, &text)),
        Value::Time(_) => Ok(push_string(out, &raw.text())),
        Value::Bytes(bytes) => Ok(push_binary(out, BinarySubtype::Generic, &bytes)),
        Value::Uuid(id) => Ok(push_binary(out, BinarySubtype::Uuid, &id.to_be_bytes())),
        Value::Date(day) => date(out, day.and_time(NaiveTime::MIN).and_utc()),
        Value::Timestamp(time) => date(out, time.and_utc()),
        Value::TimestampTz(time) => date(out, time.to_utc()),
        Value::Json(_) => push_nested(out, raw, kind),
    }
}

fn push_nested(out: &mut Vec<u8>, raw: Raw<'_>, kind: &Type) -> Encoded {
    let typed_members = |out: &mut Vec<u8>, kind_of: &dyn Fn(&str) -> Type| {
        let members = raw.members().unwrap_or_default();
        document(out, |out| {
            members.iter().try_for_each(|(name, value)| {
                element(out, name, |out| push_typed(out, *value, &kind_of(name)))
            })
        })
    };
    match kind {
        Type::List(item_kind) => push_array(out, raw, |out, item| push_typed(out, item, item_kind)),
        Type::Map(_, value_kind) => typed_members(out, &|_| (**value_kind).clone()),
        Type::Struct(fields) => typed_members(out, &|name| {
            fields.iter().find(|field| field.0 == name).map_or(Type::Json, |field| field.1.clone())
        }),
        Type::Bson => push_json(out, raw, Dialect::Extended),
        _ => push_json(out, Raw::trusted(&json::value_to_document(raw)), Dialect::Plain),
    }
}

fn push_decimal(out: &mut Vec<u8>, text: &str) -> Encoded {
    let decimal: Decimal128 =
        text.parse().map_err(|_| "has more than the 34 digits of a Decimal128; cast it to string")?;
    fixed(out, &decimal.bytes(), ElementType::Decimal128)
}

fn push_array(out: &mut Vec<u8>, array: Raw<'_>, push: impl Fn(&mut Vec<u8>, Raw<'_>) -> Encoded) -> Encoded {
    let mut items = array.items().unwrap_or_default().into_iter().enumerate();
    document(out, |out| {
        items.try_for_each(|(index, item)| element(out, &index.to_string(), |out| push(out, item)))
    })?;
    Ok(ElementType::Array)
}

pub fn push_document(out: &mut Vec<u8>, members: Vec<(String, Raw<'_>)>, dialect: Dialect) -> Encoded {
    let mut names = std::collections::HashSet::with_capacity(members.len());
    if !members.iter().all(|(name, _)| names.insert(name)) {
        return Err("repeats a key, of which MongoDB's clients see only one; cast it to string".into());
    }
    document(out, |out| {
        members.iter().try_for_each(|(name, value)| element(out, name, |out| push_json(out, *value, dialect)))
    })
}

/// A value with no declared type. A number takes the first of int32, int64, double and Decimal128 that holds it.
pub fn push_json(out: &mut Vec<u8>, value: Raw<'_>, dialect: Dialect) -> Encoded {
    let text = value.json();
    match value.kind() {
        RawKind::Null => Ok(ElementType::Null),
        RawKind::Bool => fixed(out, &[(text == "true").into()], ElementType::Boolean),
        RawKind::String => Ok(push_string(out, &value.text())),
        RawKind::Number => match text.parse::<i64>() {
            Ok(number) => match i32::try_from(number) {
                Ok(small) => fixed(out, &small.to_le_bytes(), ElementType::Int32),
                Err(_) => fixed(out, &number.to_le_bytes(), ElementType::Int64),
            },
            Err(_) => match Value::fit(value, &Type::Float64) {
                Ok(Value::Float64(number)) => fixed(out, &number.to_le_bytes(), ElementType::Double),
                _ => push_decimal(out, number::plain(text).as_deref().unwrap_or(text)),
            },
        },
        RawKind::Array => push_array(out, value, |out, item| push_json(out, item, dialect)),
        RawKind::Object => match value.members().unwrap_or_default() {
            members
                if dialect != Dialect::Plain
                    && members.first().is_some_and(|(name, _)| WRAPPERS.contains(&&**name)) =>
            {
                let start = out.len();
                match push_wrapped(out, &members) {
                    Some(kind) => Ok(kind),
                    None if dialect == Dialect::Extended => Err(format!("not a valid {}", members[0].0)),
                    None => {
                        out.truncate(start);
                        push_document(out, members, dialect)
                    }
                }
            }
            members => push_document(out, members, dialect),
        },
    }
}

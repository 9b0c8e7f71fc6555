//! Values into bulk text, refusing those that the server would change without a warning.

use std::sync::Arc;

use cdm_clock::Zone;
use cdm_sql::{Codec, Obvious, text};
use cdm_stream::special::{self, or_as_text};
use cdm_stream::{Column, Raw, RawKind, Type, Value, equivalents, number, temporal, zones};
use chrono::DateTime;

use crate::lenient::ENUM_ERROR;
use crate::session::Session;
use crate::types::{self, MyType, Quirk};
use crate::zone::SessionZone;
use crate::{floats, labels};

/// Starts a value that is in UTC, because its local time occurs twice. No escape looks like it.
pub const REPEATED_TIME: &str = "\\@";
/// The most digits that a second has after its point.
const FINEST: u32 = 6;
const NO_INFINITY: &str =
    "MySQL has no infinity; cdm-write --mysql-infinity limit stores the column's first or last time instead";
const NOT_FINITE: &str = "MySQL has no NaN or infinity";

pub struct Encoder {
    pub kind: MyType,
    /// MySQL parses a JSON document, where MariaDB keeps its text.
    pub parses_json: bool,
    pub is_counter: bool,
    /// MySQL updates and compares a TIMESTAMP by its local time, and reads an offset in text.
    pub needs_offset: bool,
    pub zone: Arc<SessionZone>,
    /// A later MariaDB's TIMESTAMP goes on to 2106.
    pub ends_in_2038: bool,
    /// The zone in which a DATETIME holds an instant, if it may.
    pub datetime_zone: Option<Zone>,
    pub limits_infinity: bool,
}

impl Session {
    pub fn encoder(&self, sql_type: &str, is_counter: bool) -> Encoder {
        Encoder {
            kind: MyType::parse(sql_type),
            zone: self.zone.clone(),
            needs_offset: !self.is_mariadb && self.is_at_least((0, 0, 0), (8, 0, 19)),
            parses_json: !self.is_mariadb,
            ends_in_2038: !self.is_at_least((11, 5, 0), (u16::MAX, 0, 0)),
            datetime_zone: self.settings.datetime_zone,
            limits_infinity: self.settings.limits_infinity,
            is_counter,
        }
    }
}

impl Codec for Encoder {
    #[inline]
    fn encode(&self, raw: Raw<'_>, field: Option<&Column>, out: &mut String) -> Result<(), String> {
        let MyType { kind, quirk } = &self.kind;
        if *quirk == Quirk::None && text::push_obvious(out, raw, kind) {
            return Ok(());
        }
        if *kind == Type::Json {
            if special::is_array_literal(raw, field) {
                return Err("not a list that JSON can hold".into());
            }
            let document = text::document(raw, field)?;
            if self.parses_json {
                text::check_parsed_document(Raw::trusted(document.trim_ascii()), &check_json_number)
                    .map_err(|reason| or_as_text(reason, field))?;
            }
            text::push_escaped(out, &document);
            return Ok(());
        }
        if let Quirk::Shown { scale, is_single } = *quirk {
            let digits = Value::fit(raw, &Type::Decimal(None))?.to_json();
            out.push_str(&digits);
            return floats::check(&digits, scale, is_single);
        }
        let start = out.len();
        match (quirk, raw.kind()) {
            (Quirk::Set(_), RawKind::Array) => {
                let members = equivalents::list_to_set(raw).ok_or("not distinct members of the SET")?;
                self.push(&Value::Text(members.into()), field, out)?;
            }
            _ => match Value::fit_from(raw, field, kind) {
                Ok(value) => self.push(&value, field, out)?,
                Err(reason) => self.push_other(&raw.text(), field, reason, out)?,
            },
        }
        match quirk {
            Quirk::Rounds(FINEST) => {
                text::check_fraction(&out[start..], FINEST).map_err(|reason| or_as_text(reason, field))
            }
            Quirk::Rounds(digits) => text::check_fraction(&out[start..], *digits),
            _ => Ok(()),
        }
    }

    fn obvious(&self) -> Option<Obvious> {
        Obvious::of(&self.kind.kind).filter(|_| self.kind.quirk == Quirk::None)
    }

    fn conversion(&self) -> Option<&'static str> {
        match &self.kind {
            MyType { quirk: Quirk::Bits(_), .. } => Some("CAST(? AS UNSIGNED)"),
            MyType { kind: Type::Bytes, .. } => Some("UNHEX(?)"),
            // After a SET clause that does not name it, LOAD DATA takes a counter's 0 for "the next number".
            _ if self.is_counter => Some("?"),
            _ => None,
        }
    }

    fn exactly(&self, column: &str) -> Option<String> {
        let is_in_doubt =
            self.needs_offset && self.kind.kind == Type::TimestampTz && !self.zone.offsets.is_fixed();
        is_in_doubt.then(|| {
            format!(
                "IF(UNIX_TIMESTAMP({column}) = 0, '0000-00-00 00:00:00', \
                 CONCAT(TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP({column}) SECOND, '+00:00'))"
            )
        })
    }

    fn caveat(&self, field: &Column) -> Option<String> {
        let is_from_mysql = types::native(field).is_some();
        let loss = match (&self.kind.quirk, &self.kind.kind) {
            (Quirk::Rounds(digits), Type::TimestampTz) => {
                format!("times outside 1970 to 2038, or with more than {digits} digits after the point,")
            }
            (Quirk::Rounds(FINEST), Type::Time | Type::Timestamp) if is_from_mysql => return None,
            (Quirk::Rounds(digits), _) => format!("values with more than {digits} digits after the point"),
            (Quirk::Shown { scale, .. }, _) => {
                format!("values with more than {scale} digits after the point, or more than the float holds,")
            }
            (Quirk::Between(least, most), _) => format!("values outside {least} to {most}"),
            (Quirk::Trimmed, _) if field.kind != Type::Uuid => "values that end in a space".into(),
            (Quirk::Exactly(bytes), _) => format!("values that are not {bytes} bytes long"),
            (Quirk::Bytes(bytes), _) => format!("values of more than {bytes} bytes"),
            (Quirk::Enum(_) | Quirk::Set(_), _) => "values that are not among its members".into(),
            (Quirk::Year, _) => "years outside 1901 to 2155".into(),
            (Quirk::Bits(bits @ 2..64), _) => format!("values of more than {bits} bits"),
            (_, Type::Float32 | Type::Float64) if !is_from_mysql => "NaN and the infinities".into(),
            (_, Type::Json) if self.parses_json => {
                "documents with a repeated key or a number that a double would round".into()
            }
            _ => return None,
        };
        Some(format!("{loss} are rejected"))
    }
}

impl Encoder {
    #[inline]
    fn push(&self, value: &Value<'_>, field: Option<&Column>, out: &mut String) -> Result<(), String> {
        let is_member = |members: &[String], text: &str| members.iter().any(|member| member == text);
        let complaint = match (&self.kind.quirk, value) {
            (_, Value::Float32(number)) if !number.is_finite() => {
                return Err(or_as_text(NOT_FINITE.into(), field));
            }
            (_, Value::Float64(number)) if !number.is_finite() => {
                return Err(or_as_text(NOT_FINITE.into(), field));
            }
            (_, Value::TimestampTz(instant)) if !(1..=self.last_second()).contains(&instant.timestamp()) => {
                "is outside the years of a TIMESTAMP, 1970 to 2038; cdm-write --mysql-instants datetime creates a \
                 DATETIME instead, and fills an existing one"
            }
            (Quirk::Between(least, most), &Value::Int(number))
                if !(*least..=*most).contains(&number.into()) =>
            {
                "out of range for its column"
            }
            (Quirk::Bits(bits), &Value::Int(number)) if number >> bits != 0 => "out of range for its column",
            (Quirk::Year, Value::Int(year)) if !matches!(year, 0 | 1901..=2155) => {
                "not a year from 1901 to 2155"
            }
            (Quirk::Trimmed, Value::Text(text)) if text.ends_with(' ') => {
                "ends in a space, which CHAR would drop"
            }
            (Quirk::Bytes(most), Value::Text(text)) if text.len() as u64 > *most => "too long for its column",
            (Quirk::Exactly(length), Value::Bytes(bytes)) if bytes.len() != *length => {
                "not as long as its BINARY column"
            }
            (Quirk::Enum(members), Value::Text(text)) if !is_member(members, text) => {
                if text.is_empty()
                    && field.and_then(types::native).is_some_and(|native| native.starts_with("enum("))
                {
                    out.push_str(ENUM_ERROR);
                    return Ok(());
                }
                let as_listed = text.replace(|letter| letter > '\u{ffff}', "?");
                if is_member(members, &as_listed) {
                    return Err(format!(
                        "not a member of the ENUM, as far as the catalog shows; {}",
                        labels::GRANT
                    ));
                }
                "not a member of the ENUM"
            }
            (Quirk::Set(members), Value::Text(text)) if !is_subset(members, text) => {
                "not distinct members of the SET"
            }
            _ => {
                self.push_checked(value, out);
                return Ok(());
            }
        };
        Err(complaint.into())
    }

    #[inline]
    fn last_second(&self) -> i64 {
        if self.ends_in_2038 { i32::MAX.into() } else { u32::MAX.into() }
    }

    fn push_infinity(&self, is_late: bool, field: Option<&Column>, out: &mut String) -> Result<(), String> {
        if !self.limits_infinity {
            return Err(or_as_text(NO_INFINITY.into(), field));
        }
        match (&self.kind.kind, is_late) {
            (Type::TimestampTz, _) => {
                let second = if is_late { self.last_second() } else { 1 };
                let instant = DateTime::from_timestamp(second, 0).unwrap_or_default();
                self.push_checked(&Value::TimestampTz(instant.into()), out);
            }
            (Type::Timestamp, true) => out.push_str("9999-12-31 23:59:59"),
            (_, true) => out.push_str("9999-12-31"),
            (_, false) => out.push_str("0001-01-01"),
        }
        Ok(())
    }

    /// For a value that does not fit the stream's type of the column, for that `reason`.
    #[cold]
    fn push_other(
        &self,
        text: &str,
        field: Option<&Column>,
        reason: String,
        out: &mut String,
    ) -> Result<(), String> {
        let kind = &self.kind.kind;
        if matches!(text, "infinity" | "-infinity") && zones::is_dated(kind) {
            return self.push_infinity(text == "infinity", field, out);
        }
        if let Some(zone) = self.datetime_zone.filter(|_| *kind == Type::Timestamp)
            && let Some(converted) = zones::convert(text, kind, Some(zone))
        {
            let value = converted?;
            if matches!(value, Value::Timestamp(local) if zone.instants(local).single().is_none()) {
                return Err("is in the hour that the zone's clocks show twice; give a fixed offset as --zone, like +01:00".into());
            }
            return self.push(&value, field, out);
        }
        // Elsewhere a date such as 31 February is a mistake. In MySQL it may be one of long standing.
        let is_welcome =
            *kind == Type::Time || special::is_zero_date(text) || field.and_then(types::native).is_some();
        if !is_welcome || !special::is_of_mysql(text, kind) {
            let is_too_wide = matches!(kind, Type::Decimal(_))
                && reason.starts_with("has digits")
                && field
                    .is_some_and(|field| field.native.is_some() && matches!(field.kind, Type::Decimal(_)));
            return Err(if is_too_wide { or_as_text(reason, field) } else { reason });
        }
        out.push_str(if *kind == Type::Date { &text[..10] } else { text });
        Ok(())
    }

    #[inline]
    fn push_checked(&self, value: &Value<'_>, out: &mut String) {
        match (&self.kind.quirk, value) {
            // The server warns of digits that it has no room for, even zeros.
            (_, Value::Decimal(digits)) if digits.len() > types::MOST_DIGITS as usize => {
                out.push_str(number::shortest(digits));
            }
            (_, Value::TimestampTz(instant)) => match self.zone.offsets.unique_local(instant.to_utc()) {
                Some(local) => temporal::push_timestamp(out, local),
                None => {
                    out.push_str(REPEATED_TIME);
                    temporal::push_timestamp(out, instant.naive_utc());
                }
            },
            (Quirk::Year, Value::Int(0)) => out.push_str("0000"),
            // The server reads a double and narrows it, which is exact only for the float's own value.
            (Quirk::None, &Value::Float32(number)) => text::push_value(out, &Value::Float64(number.into())),
            _ => text::push_value(out, value),
        }
    }
}

fn is_subset(members: &[String], text: &str) -> bool {
    let chosen = members.iter().filter(|member| text.split(',').any(|part| part == *member)).count();
    text.is_empty() || chosen == text.split(',').count()
}

fn check_json_number(number: Raw<'_>) -> Result<(), String> {
    let is_integer = number.json().parse::<i64>().is_ok() || number.json().parse::<u64>().is_ok();
    if is_integer || Value::fit(number, &Type::Float64).is_ok() {
        return Ok(());
    }
    Err("has a number that MySQL's JSON would round to a double".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encode(json: &str, spelled: &str) -> Option<String> {
        let mut out = String::new();
        let encoder = Encoder {
            kind: MyType::parse(spelled),
            parses_json: true,
            is_counter: false,
            needs_offset: false,
            zone: Arc::default(),
            ends_in_2038: true,
            datetime_zone: None,
            limits_infinity: false,
        };
        encoder.encode(Raw::trusted(json), None, &mut out).ok().map(|()| out)
    }

    #[test]
    fn what_the_server_would_change_is_refused() {
        for (json, spelled) in [
            ("1.005", "float(7,2)"),
            ("1e-9", "double(7,2)"),
            (r#""10:00:00.5""#, "time"),
            (r#""100:00:00.55""#, "time(1)"),
            (r#""a ""#, "char(5)"),
            (r#""A""#, "enum('a','b')"),
            ("1", "enum('a','b')"),
            (r#""a,a""#, "set('aa','a')"),
            ("24", "year"),
            ("-1", "bit(8)"),
            (r#""AAE=""#, "binary(3)"),
            ("[0.12345678901234567890]", "json"),
        ] {
            assert_eq!(encode(json, spelled), None, "{json} as {spelled}");
        }
    }

    #[test]
    fn values_are_spelled_for_load_data() {
        for (json, spelled, expected) in [
            (r#""2024-03-01T08:00:00+08:00""#, "timestamp", "2024-03-01 00:00:00"),
            (r#""-838:59:59""#, "time", "-838:59:59"),
            (r#""a\u0000\t""#, "text", r"a\0\t"),
            ("0", "year", "0000"),
        ] {
            assert_eq!(encode(json, spelled).as_deref(), Some(expected));
        }
    }
}

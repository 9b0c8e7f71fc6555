//! The binary protocol's values into records.

use std::fmt::Write;
use std::sync::Arc;

use cdm_base::Result;
use cdm_sql::unreadable_row;
use cdm_stream::{Column, Emitter, Plain, Reject, Table, Type, Value, codec, json, number};
use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, Timelike, Utc};
use mysql::{Row, Value as Cell};

use crate::charset::NOT_UNICODE;
use crate::settings::Settings;
use crate::types::{self, MyType, Quirk};
use crate::zone::SessionZone;
use crate::{ZeroDates, floats};

const NO_DATE: &str = "not a date on the calendar; see --mysql-zero-dates null, or --type COL=string";
const BAD_TEXT: &str =
    "has a character that Unicode lacks; --mysql-bad-text replace puts a mark in its place";
static ZERO_DATE: Cell = Cell::Date(0, 0, 0, 0, 0, 0, 0);

pub struct Decoder<'a> {
    table: &'a Arc<Table>,
    /// Each column's type on the server, which `--type COL=string` does not change.
    natives: Vec<Option<MyType>>,
    zone: &'a SessionZone,
    zero_dates: ZeroDates,
    replaces_bad_text: bool,
}

impl<'a> Decoder<'a> {
    pub fn new(table: &'a Arc<Table>, zone: &'a SessionZone, settings: &Settings) -> Self {
        let natives = table.columns.iter().map(|column| types::native(column).map(MyType::parse)).collect();
        Self {
            table,
            natives,
            zone,
            zero_dates: settings.zero_dates,
            replaces_bad_text: settings.replaces_bad_text,
        }
    }

    pub fn emit(&self, line: u64, cells: &Row, out: &mut Emitter<'_>) -> Result<()> {
        let (cell, columns) = (|at| cells.as_ref(at).unwrap_or(&Cell::NULL), &self.table.columns[..]);
        if out.plain(
            line,
            #[inline(always)]
            |at| plain(cell(at), &columns[at].kind),
        )? {
            return Ok(());
        }
        if self.try_emit(line, |at| Some(cell(at)), out)? { Ok(()) } else { self.reject(line, cell, out) }
    }

    /// Emits the row if all its cells are values of their columns. A column with no cell is left out.
    #[inline]
    pub fn try_emit<'c>(
        &self,
        line: u64,
        cell: impl Fn(usize) -> Option<&'c Cell>,
        out: &mut Emitter<'_>,
    ) -> Result<bool> {
        let (mut row, mut fits) = (out.row(line), true);
        for at in 0..self.table.columns.len() {
            match cell(at) {
                Some(cell) => row.with(|json| fits &= self.push_cell(json, cell, at).is_some()),
                None => row.missing(),
            }
        }
        if fits { row.finish().map(|()| true) } else { Ok(false) }
    }

    pub fn fits(&self, cells: &[Option<Cell>]) -> bool {
        let mut json = String::new();
        let mut fits = |at, cell| self.push_cell(&mut json, cell, at).is_some();
        cells.iter().enumerate().all(|(at, cell)| cell.as_ref().is_none_or(|cell| fits(at, cell)))
    }

    pub fn reject<'c>(
        &self,
        line: u64,
        cell: impl Fn(usize) -> &'c Cell,
        out: &mut Emitter<'_>,
    ) -> Result<()> {
        let columns = &self.table.columns;
        let values = (0..columns.len()).map(|at| {
            let mut json = String::new();
            self.push_cell(&mut json, cell(at), at)
                .map(|()| json)
                .ok_or_else(|| complaint(cell(at), &columns[at]))
        });
        let reject = unreadable_row(self.table, line, values);
        let has_bad_text = (0..columns.len()).any(|at| {
            matches!(columns[at].kind, Type::String(_))
                && self.push_cell(&mut String::new(), cell(at), at).is_none()
        });
        if !has_bad_text {
            return out.reject(reject);
        }
        // A replay of the record would store what stands for that text.
        let raw = reject.record.as_ref().map(|record| record.get().into());
        out.reject(Reject { record: None, schema: None, value: None, raw, ..reject })
    }

    /// Appends a cell as JSON. `None` if the column's type has no such value.
    #[inline]
    fn push_cell(&self, out: &mut String, cell: &Cell, at: usize) -> Option<()> {
        let (column, native) = (&self.table.columns[at], self.natives[at].as_ref());
        let no_date = |cell| match self.zero_dates {
            ZeroDates::Keep => Some(Value::Text(text(cell, column.kind == Type::Date).into())),
            ZeroDates::Reject => None,
            ZeroDates::Null => Some(Value::Null),
        };
        let value = match (cell, &column.kind) {
            (Cell::NULL, _) => Value::Null,
            (Cell::Bytes(_) | Cell::Int(_) | Cell::UInt(_), Type::TimestampTz) => match unix_time(cell)? {
                instant if instant == DateTime::UNIX_EPOCH => no_date(&ZERO_DATE)?,
                instant => Value::TimestampTz(instant.into()),
            },
            (Cell::Bytes(bytes), Type::String(_)) if self.replaces_bad_text => {
                Value::Text(String::from_utf8_lossy(bytes))
            }
            (Cell::Bytes(bytes), _) => return push_bytes(out, bytes, column),
            (&Cell::Float(number), kind) => {
                float(number.into(), kind, native).unwrap_or(Value::Float32(number))
            }
            (&Cell::Double(number), kind) => float(number, kind, native).unwrap_or(Value::Float64(number)),
            (_, Type::String(_)) => Value::Text(self.text(cell, native).into()),
            (&Cell::Int(number), _) => Value::Int(number),
            (&Cell::UInt(number), _) => Value::UInt(number),
            (Cell::Date(..), kind) => match (calendar_time(cell), kind) {
                (None, _) => no_date(cell)?,
                (Some(time), Type::Date) => Value::Date(time.date()),
                (Some(time), Type::TimestampTz) => {
                    Value::TimestampTz(self.zone.offsets.instant(time)?.into())
                }
                (Some(time), _) => Value::Timestamp(time),
            },
            (&Cell::Time(false, 0, hour, minute, second, micros), _) => {
                Value::Time(NaiveTime::from_hms_micro_opt(hour.into(), minute.into(), second.into(), micros)?)
            }
            (Cell::Time(..), _) => Value::Text(text(cell, false).into()),
        };
        value.push_json(out);
        Some(())
    }

    /// A cell as a client in the job's zone prints it.
    fn text(&self, cell: &Cell, native: Option<&MyType>) -> String {
        let kind = native.map(|native| &native.kind);
        if let (Some((_, wanted)), Some(Type::TimestampTz)) = (&self.zone.missing, kind)
            && let Some(instant) = calendar_time(cell).and_then(|time| self.zone.offsets.instant(time))
        {
            let time = wanted.local(instant);
            let [month, day, hour, minute, second] =
                [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(|part| part as u8);
            return text(
                &Cell::Date(time.year() as u16, month, day, hour, minute, second, time.nanosecond() / 1000),
                false,
            );
        }
        text(cell, kind == Some(&Type::Date))
    }
}

/// The cells for which [`Decoder::push_cell`] makes no choice.
#[inline(always)]
fn plain<'c>(cell: &'c Cell, kind: &Type) -> Option<Plain<'c>> {
    match (cell, kind) {
        (Cell::NULL, _) => Some(Plain::Null),
        (Cell::Bytes(bytes), Type::String(_)) => Some(Plain::Text(bytes)),
        (Cell::Bytes(bytes), Type::Decimal(_)) => Some(Plain::Digits(bytes)),
        (_, Type::TimestampTz) => unix_time(cell)
            .filter(|&instant| instant != DateTime::UNIX_EPOCH)
            .map(|instant| Plain::Utc(instant.naive_utc())),
        (_, Type::String(_)) => None,
        (&Cell::Int(number), _) => Some(Plain::Int(number)),
        (&Cell::UInt(number), _) => number.try_into().ok().map(Plain::Int),
        (_, Type::Date) => calendar_time(cell).map(|time| Plain::Date(time.date())),
        (_, Type::Timestamp) => calendar_time(cell).map(Plain::Timestamp),
        _ => None,
    }
}

/// Why a cell is no value of its column, and its text.
fn complaint(cell: &Cell, column: &Column) -> (String, String) {
    let kind = &column.kind;
    let reason = match cell {
        Cell::Date(..) if calendar_time(cell).is_some() => {
            "is in the hour that the session's zone repeats; give a fixed offset as --zone, like +01:00"
                .into()
        }
        Cell::Date(..) => NO_DATE.into(),
        _ if *kind == Type::TimestampTz => {
            return (NO_DATE.into(), text(&ZERO_DATE, false));
        }
        _ if *kind == Type::Json => {
            "the stream's json has no such value; --type COL=string reads it as text".into()
        }
        _ if matches!(kind, Type::String(_)) => BAD_TEXT.into(),
        _ => format!("not a valid {kind}"),
    };
    (reason, text(cell, *kind == Type::Date))
}

#[inline]
fn calendar_time(cell: &Cell) -> Option<chrono::NaiveDateTime> {
    let &Cell::Date(year @ 1.., month, day, hour, minute, second, micros) = cell else { return None };
    let date = NaiveDate::from_ymd_opt(year.into(), month.into(), day.into())?;
    date.and_hms_micro_opt(hour.into(), minute.into(), second.into(), micros)
}

/// What `UNIX_TIMESTAMP` gave: an integer, or a decimal with up to six places.
#[inline]
fn unix_time(cell: &Cell) -> Option<DateTime<Utc>> {
    match cell {
        Cell::Int(seconds) => DateTime::from_timestamp(*seconds, 0),
        Cell::UInt(seconds) => DateTime::from_timestamp((*seconds).try_into().ok()?, 0),
        Cell::Bytes(digits) => {
            let digits = std::str::from_utf8(digits).ok()?;
            let (seconds, fraction) = digits.split_once('.').unwrap_or((digits, "0"));
            let unit = 10u32.pow(9u32.checked_sub(fraction.len() as u32)?);
            DateTime::from_timestamp(seconds.parse().ok()?, fraction.parse::<u32>().ok()? * unit)
        }
        _ => None,
    }
}

/// The digits that the server shows, if the column fixes their number.
#[inline]
fn float(stored: f64, kind: &Type, native: Option<&MyType>) -> Option<Value<'static>> {
    let Quirk::Shown { scale, .. } = native?.quirk else { return None };
    let digits = floats::shown(stored, scale).into();
    Some(if matches!(kind, Type::String(_)) { Value::Text(digits) } else { Value::Decimal(digits) })
}

#[inline]
fn push_bytes(out: &mut String, bytes: &[u8], column: &Column) -> Option<()> {
    let kind = &column.kind;
    let is_bits = || types::native(column).is_some_and(|native| native.starts_with("bit("));
    let text = || std::str::from_utf8(bytes).ok();
    let bits = || bytes.iter().try_fold(0u64, |sum, &byte| Some(sum.checked_mul(256)? + u64::from(byte)));
    match kind {
        Type::String(_) => json::push_string(out, text().filter(|text| *text != NOT_UNICODE)?),
        Type::Decimal(_) => out.push_str(&number::plain(text()?)?),
        Type::Bytes => codec::push_quoted(out, bytes),
        Type::Bool => Value::Bool(bits()? != 0).push_json(out),
        // A query's column can be described as an integer and still come as digits.
        Type::Int64 | Type::UInt64 if is_bits() => Value::UInt(bits()?).push_json(out),
        _ => Value::parse(text()?.into(), kind).ok()?.push_json(out),
    }
    Some(())
}

/// A cell as the server prints it. The protocol does not tell a date from its midnight.
fn text(cell: &Cell, is_date: bool) -> String {
    let clock = |hours: u32, minute: u8, second: u8, micros: u32| {
        let mut text = format!("{hours:02}:{minute:02}:{second:02}");
        if micros > 0 {
            _ = write!(text, ".{micros:06}");
        }
        text
    };
    match *cell {
        Cell::Bytes(ref bytes) => String::from_utf8_lossy(bytes).into_owned(),
        Cell::Date(year, month, day, ..) if is_date => format!("{year:04}-{month:02}-{day:02}"),
        Cell::Date(year, month, day, hour, minute, second, micros) => {
            format!("{year:04}-{month:02}-{day:02} {}", clock(hour.into(), minute, second, micros))
        }
        Cell::Time(is_negative, days, hour, minute, second, micros) => {
            format!(
                "{}{}",
                if is_negative { "-" } else { "" },
                clock(days * 24 + u32::from(hour), minute, second, micros)
            )
        }
        _ => cell.as_sql(false),
    }
}

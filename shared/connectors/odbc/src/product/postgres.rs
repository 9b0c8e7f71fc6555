//! PostgreSQL, and Kingbase, whose server and driver descend from it.

use cdm_base::Result;
use cdm_clock::Zone;
use cdm_rows::TableName;
use cdm_stream::Type;

use super::{Fetching, Product, Savepoint, Turns, lock_key, with_state};
use crate::api::codes::*;
use crate::api::{Binding, Described, Diagnostic};
use crate::catalog::text;
use crate::session::Session;
use crate::slot::{Origin, Slot, Wire};

pub struct Postgres;

macro_rules! the_table {
    () => {
        "CAST(format('%I.%I', CAST(? AS text), CAST(? AS text)) AS regclass)"
    };
}

impl Product for Postgres {
    /// In a bare offset, the server would take the sign as POSIX does.
    fn set_zone(&self, zone: Zone, _has_sql: bool) -> Option<String> {
        Some(match zone {
            Zone::Named(_) => format!("SET TIME ZONE '{zone}'"),
            Zone::Fixed(offset) => format!("SET TIME ZONE INTERVAL '{offset}' HOUR TO MINUTE"),
        })
    }

    fn set_up(&self) -> &'static [&'static str] {
        &["SET client_encoding = 'UTF8'; SET standard_conforming_strings = on; SET extra_float_digits = 3; \
           SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0; SET cursor_tuple_fraction = 1"]
    }

    fn classify(&self, failure: Diagnostic) -> Diagnostic {
        // The driver's own errors, which a lost connection is among, have no SQLSTATE of the server's.
        let is_lost = [
            "closed the connection",
            "no connection",
            "connection has been lost",
            "could not send",
            "could not receive",
            "SSL SYSCALL",
        ];
        if failure.class() == "HY" && is_lost.iter().any(|words| failure.message.contains(words)) {
            return with_state(failure, "08S01");
        }
        failure
    }

    fn is_case_sensitive(&self) -> bool {
        true
    }

    fn default_schema(&self, session: &Session) -> Result<Option<String>> {
        Ok(session.value("SELECT current_schema()", &[])?)
    }

    fn schema_of(&self) -> Option<&'static str> {
        Some(
            "SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace \
             WHERE relname = CAST(? AS text) AND pg_table_is_visible(c.oid)",
        )
    }

    fn parts_of_tables(&self, session: &Session) -> Result<Vec<TableName>> {
        let partitions = "SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE relispartition";
        let name = |row: &Vec<_>| TableName { schema: Some(text(row, 0).into()), name: text(row, 1).into() };
        Ok(session.query(partitions, &[])?.iter().map(name).collect())
    }

    /// The driver takes the offset off an instant, makes infinity a date, and money a float.
    fn refine(&self, slot: &mut Slot, described: &Described, _: Origin) {
        let (name, kind) = (&*described.type_name, slot.column.kind.clone());
        match name {
            "timestamptz" | "timestamp with time zone" => {
                slot.as_ascii(Type::TimestampTz);
                slot.expression = Some("CAST({} AT TIME ZONE 'UTC' AS text)");
            }
            "money" => {
                slot.as_ascii(Type::Decimal(None));
                (slot.expression, slot.marker) = (Some("CAST({} AS numeric)"), "CAST(? AS numeric)".into());
            }
            "numeric" if !kind.is_number() => slot.as_ascii(Type::Decimal(None)),
            "json" | "jsonb" => {
                slot.as_respelled_text();
                (slot.column.kind, slot.is_respelled) = (Type::Json, name == "jsonb");
            }
            "oid" | "xid" => slot.as_ascii(Type::Int64),
            "timetz" => {
                slot.as_respelled_text();
                slot.expression = Some("CAST({} AS text)");
            }
            _ if matches!(kind, Type::Date | Type::Time | Type::Timestamp) => {
                slot.as_ascii(kind);
                slot.expression = Some("CAST({} AS text)");
            }
            // One with no limit passes for varchar(255).
            "varchar" | "bpchar" | "text" if described.size == 255 => {
                (slot.column.kind, slot.length, slot.binding) = (Type::TEXT, None, Binding::of(VARCHAR));
            }
            "varchar" | "bpchar" | "char" | "text" => slot.binding = Binding::of(VARCHAR),
            _ if slot.wire == Wire::Text => slot.as_respelled_text(),
            _ if slot.wire != Wire::Binary => slot.as_ascii(kind),
            _ => {}
        }
        if matches!(slot.column.kind, Type::Time | Type::Timestamp | Type::TimestampTz) {
            slot.fraction = u32::try_from(described.digits).ok();
        }
    }

    fn fetching(&self) -> Fetching {
        Fetching::Blocks
    }

    fn row_policies(&self) -> Option<&'static str> {
        Some(concat!("SELECT 1 WHERE row_security_active(", the_table!(), ")"))
    }

    fn policy_switch(&self) -> Option<[&'static str; 2]> {
        Some(["SET row_security = off", "RESET row_security"])
    }

    fn view_sources(&self, session: &Session, view: &TableName) -> Result<Vec<TableName>> {
        let select = concat!(
            "SELECT DISTINCT n.nspname, c.relname FROM pg_rewrite r, pg_depend d, pg_class c, pg_namespace n \
             WHERE d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid AND d.refclassid = 'pg_class'::regclass \
             AND c.oid = d.refobjid AND n.oid = c.relnamespace AND c.relkind IN ('r', 'p', 'f', 'v') AND r.ev_class = ",
            the_table!()
        );
        session.names_about(select, view)
    }

    fn stable_reads(&self) -> Option<&'static str> {
        Some("SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    }

    fn parent_tables(&self) -> Option<&'static str> {
        Some(concat!("SELECT inhparent::regclass::text FROM pg_inherits WHERE inhrelid = ", the_table!()))
    }

    fn begin_reading(&self, session: &Session) -> Result<()> {
        session.execute(
            "SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
        )?;
        Ok(session.connection.set_autocommit(false)?)
    }

    fn share_snapshot(&self) -> Option<(&'static str, &'static str)> {
        Some(("SELECT pg_export_snapshot()", "SET TRANSACTION SNAPSHOT '{}'"))
    }

    fn first_row(&self, from: &str) -> String {
        format!("SELECT 1 FROM {from} LIMIT 1")
    }

    fn remainder(&self, column: &str, divisor: u32) -> Option<String> {
        Some(format!("{column} % {divisor}"))
    }

    fn instant_literal(&self, utc: &str) -> Option<String> {
        Some(format!("TIMESTAMP WITH TIME ZONE '{utc}+00'"))
    }

    fn turns(&self) -> Turns {
        Turns::NamedLock
    }

    fn try_lock(&self, session: &Session, name: &TableName) -> Result<bool> {
        Ok(session
            .value(&format!("SELECT CAST(pg_try_advisory_lock({}) AS int)", lock_key(name)), &[])?
            .as_deref()
            == Some("1"))
    }

    fn savepoint(&self) -> Option<Savepoint> {
        Some(Savepoint::STANDARD)
    }

    fn has_transactional_ddl(&self) -> bool {
        true
    }

    fn generated_columns(&self) -> Option<&'static str> {
        Some(
            "SELECT column_name FROM information_schema.columns \
             WHERE table_schema = CAST(? AS text) AND table_name = CAST(? AS text) AND is_generated = 'ALWAYS'",
        )
    }

    fn triggers(&self, event: &str) -> Option<String> {
        let bit = match event {
            "INSERT" => 4,
            "DELETE" => 8,
            _ => 16,
        };
        Some(format!(
            "SELECT tgname FROM pg_trigger WHERE tgrelid = {} AND NOT tgisinternal AND tgenabled IN ('O', 'A') AND tgtype & {bit} <> 0",
            the_table!()
        ))
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn holds_infinities(&self) -> bool {
        true
    }

    /// The list has no timestamp without a zone, and limits that the server has not.
    fn column_type(&self, kind: &Type, key_parts: usize) -> Option<String> {
        Some(match kind {
            Type::Decimal(Some((precision, scale))) => format!("numeric({precision},{scale})"),
            Type::Decimal(None) => "numeric".into(),
            Type::String(Some(length @ 1..=10_485_760)) => format!("varchar({length})"),
            Type::String(_) => "text".into(),
            Type::Bytes => "bytea".into(),
            Type::Json if key_parts == 0 => "json".into(),
            Type::Time | Type::Timestamp | Type::TimestampTz => kind.to_string(),
            _ => return None,
        })
    }

    fn numbering(&self) -> &'static str {
        " GENERATED BY DEFAULT AS IDENTITY"
    }

    fn insert(&self, table: &str, columns: &str) -> String {
        format!("INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE")
    }

    fn advance_counter(&self, session: &Session, name: &TableName, column: &str) -> Result<()> {
        let table = session.table(name);
        let select = format!(
            "SELECT setval(counter, most) FROM (SELECT CAST(pg_get_serial_sequence(?, ?) AS regclass) AS counter, \
             (SELECT max({}) FROM {table}) AS most) cdm JOIN pg_sequence ON seqrelid = counter \
             WHERE seqincrement > 0 AND most > coalesce(pg_sequence_last_value(counter), seqstart - 1)",
            session.quote(column)
        );
        Ok(session.query(&select, &[&table, column]).map(drop)?)
    }
}

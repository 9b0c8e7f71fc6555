//! SQL Server, from Microsoft's documentation.

use cdm_base::Result;
use cdm_rows::TableName;
use cdm_stream::Type;

use super::{Product, Savepoint, Turns, lock_key, with_state};
use crate::api::codes::*;
use crate::api::{Binding, Described, Diagnostic};
use crate::session::Session;
use crate::slot::{Origin, Slot, Wire};

pub struct SqlServer;

const SS_UDT: i16 = -151;
const SS_TIME2: i16 = -154;
const SS_TIMESTAMPOFFSET: i16 = -155;

macro_rules! the_table {
    () => {
        "OBJECT_ID(QUOTENAME(?) + '.' + QUOTENAME(?))"
    };
}

impl Product for SqlServer {
    /// Without ANSI_WARNINGS long text is cut, and a TEXTSIZE cuts what is read. A warning says neither.
    fn set_up(&self) -> &'static [&'static str] {
        &[
            "SET ANSI_WARNINGS ON; SET QUOTED_IDENTIFIER ON; SET XACT_ABORT OFF; SET TEXTSIZE 2147483647; SET ROWCOUNT 0",
        ]
    }

    fn classify(&self, failure: Diagnostic) -> Diagnostic {
        match failure.native {
            // These come as syntax errors, and quote the value.
            245 | 2628 | 8114 | 50000.. => with_state(failure, "22000"),
            _ => failure,
        }
    }

    fn default_schema(&self, session: &Session) -> Result<Option<String>> {
        Ok(session.value("SELECT SCHEMA_NAME()", &[])?)
    }

    fn schema_of(&self) -> Option<&'static str> {
        Some("SELECT OBJECT_SCHEMA_NAME(OBJECT_ID(QUOTENAME(?)))")
    }

    fn is_internal(&self, name: &TableName) -> bool {
        name.schema.as_deref() == Some("sys")
    }

    fn refine(&self, slot: &mut Slot, described: &Described, _: Origin) {
        let fraction = u32::try_from(described.digits).ok();
        match (described.sql_type, &*described.type_name) {
            // As a structure, an instant would be moved to the client's zone.
            (SS_TIMESTAMPOFFSET, _) => {
                slot.as_ascii(Type::TimestampTz);
                slot.fraction = fraction;
            }
            (SS_TIME2, _) => {
                slot.as_ascii(Type::Time);
                slot.fraction = fraction;
            }
            (TYPE_TIMESTAMP, _) => slot.fraction = fraction,
            (TINYINT, _) => slot.column.kind = Type::Int16,
            (GUID, _) => slot.as_ascii(Type::Uuid),
            (BINARY | VARBINARY, "timestamp" | "rowversion") => {
                (slot.is_computed, slot.has_default) = (true, true)
            }
            (SS_UDT, _) => {
                (slot.column.kind, slot.wire, slot.binding) =
                    (Type::Bytes, Wire::Binary, Binding::of(VARBINARY))
            }
            _ => {}
        }
        // Size 0 binds a value of any length as a (max) type. Only text, ntext and image are long types.
        let is_long = matches!(described.sql_type, LONGVARCHAR | WLONGVARCHAR | LONGVARBINARY);
        if !slot.is_bounded() && !is_long {
            slot.binding.size = Some(0);
        }
        slot.has_default |= described.type_name.ends_with("identity");
    }

    fn row_policies(&self) -> Option<&'static str> {
        // Before 2016 the view is missing, and a name in dynamic SQL is only looked up when it runs.
        Some(concat!(
            "DECLARE @id int = ",
            the_table!(),
            "; SET NOCOUNT ON; IF OBJECT_ID('sys.security_predicates') IS NULL SELECT 1 WHERE 1 = 0 ELSE EXEC sp_executesql \
             N'SELECT 1 FROM sys.security_predicates p JOIN sys.security_policies s ON s.object_id = p.object_id \
             WHERE p.target_object_id = @id AND p.predicate_type = 0 AND s.is_enabled = 1', N'@id int', @id"
        ))
    }

    /// The catalogue shows only what the account has some right on.
    fn may_hide_tables(&self, session: &Session, schema: Option<&str>) -> Result<bool> {
        let place =
            if schema.is_some() { "QUOTENAME(?), 'SCHEMA'" } else { "QUOTENAME(DB_NAME()), 'DATABASE'" };
        let select = format!(
            "SELECT 1 WHERE IS_MEMBER('db_datareader') = 0 AND HAS_PERMS_BY_NAME({place}, 'SELECT') = 0 \
             AND HAS_PERMS_BY_NAME({place}, 'VIEW DEFINITION') = 0"
        );
        Ok(session.value(&select, &schema.map_or(Vec::new(), |schema| vec![schema; 2]))?.is_some())
    }

    fn view_sources(&self, session: &Session, view: &TableName) -> Result<Vec<TableName>> {
        let select = "SELECT TABLE_SCHEMA, TABLE_NAME FROM INFORMATION_SCHEMA.VIEW_TABLE_USAGE \
                      WHERE VIEW_SCHEMA = ? AND VIEW_NAME = ? AND TABLE_CATALOG = DB_NAME()";
        session.names_about(select, view)
    }

    fn stable_reads(&self) -> Option<&'static str> {
        Some("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")
    }

    /// Under READ COMMITTED a scan can miss a row that moves, or meet it twice.
    fn begin_reading(&self, session: &Session) -> Result<()> {
        if session.settings.wants_snapshot {
            let state = "SELECT snapshot_isolation_state FROM sys.databases WHERE database_id = DB_ID()";
            let level =
                if session.value(state, &[])?.as_deref() == Some("1") { "SNAPSHOT" } else { "SERIALIZABLE" };
            session.execute(&format!("SET TRANSACTION ISOLATION LEVEL {level}"))?;
        }
        Ok(session.connection.set_autocommit(false)?)
    }

    fn first_row(&self, from: &str) -> String {
        format!("SELECT TOP 1 1 FROM {from}")
    }

    fn remainder(&self, column: &str, divisor: u32) -> Option<String> {
        Some(format!("{column} % {divisor}"))
    }

    fn instant_literal(&self, utc: &str) -> Option<String> {
        Some(format!("CAST('{utc} +00:00' AS datetimeoffset)"))
    }

    fn turns(&self) -> Turns {
        Turns::NamedLock
    }

    fn try_lock(&self, session: &Session, name: &TableName) -> Result<bool> {
        let lower = TableName {
            schema: name.schema.as_deref().map(str::to_lowercase),
            name: name.name.to_lowercase(),
        };
        let resource = format!("cdm_table_{:016x}", lock_key(&lower));
        session.execute(&format!("EXEC sp_getapplock '{resource}', 'Exclusive', 'Session', 0"))?;
        let mode = session.value(&format!("SELECT APPLOCK_MODE('public', '{resource}', 'Session')"), &[])?;
        Ok(mode.as_deref() == Some("Exclusive"))
    }

    /// A savepoint does not itself begin the implicit transaction, and a SELECT from a table does.
    fn savepoint(&self) -> Option<Savepoint> {
        Some(Savepoint {
            set: "IF @@TRANCOUNT = 0 SELECT TOP 0 1 FROM sys.objects; SAVE TRANSACTION cdm",
            undo: "ROLLBACK TRANSACTION cdm",
            release: None,
        })
    }

    fn has_transactional_ddl(&self) -> bool {
        true
    }

    fn generated_columns(&self) -> Option<&'static str> {
        Some(concat!(
            "SELECT name FROM sys.columns WHERE object_id = ",
            the_table!(),
            " AND (is_computed = 1 OR COLUMNPROPERTY(object_id, name, 'GeneratedAlwaysType') > 0)"
        ))
    }

    fn triggers(&self, event: &str) -> Option<String> {
        Some(format!(
            "SELECT t.name FROM sys.triggers t JOIN sys.trigger_events e ON e.object_id = t.object_id \
             WHERE t.parent_id = {} AND t.is_disabled = 0 AND e.type_desc = '{event}'",
            the_table!()
        ))
    }

    fn holds_nul(&self) -> bool {
        true
    }

    /// The list has the old long types in place of (max), and a tinyint that has no sign.
    fn column_type(&self, kind: &Type, key_parts: usize) -> Option<String> {
        // A key has 900 bytes, and a character up to two units of two.
        let longest_key = 440 / key_parts.max(1) as u32;
        Some(match kind {
            Type::Int8 => "smallint".into(),
            Type::Float64 => "float".into(),
            Type::Decimal(None) => "decimal(38,10)".into(),
            Type::String(length) if key_parts > 0 => {
                format!("nvarchar({})", length.unwrap_or(u32::MAX).saturating_mul(2).clamp(1, longest_key))
            }
            Type::String(Some(length @ 1..=2000)) => format!("nvarchar({})", length * 2),
            Type::String(_) => "nvarchar(max)".into(),
            Type::Bytes if key_parts > 0 => format!("varbinary({})", longest_key * 2),
            Type::Bytes => "varbinary(max)".into(),
            Type::Time => "time(7)".into(),
            Type::Timestamp => "datetime2(7)".into(),
            Type::TimestampTz => "datetimeoffset(7)".into(),
            _ => return None,
        })
    }

    fn numbering(&self) -> &'static str {
        " IDENTITY"
    }

    fn identity_insert(&self, table: &str, is_on: bool) -> Option<String> {
        Some(format!("SET IDENTITY_INSERT {table} {}", if is_on { "ON" } else { "OFF" }))
    }
}

#[cfg(test)]
mod tests {
    use super::super::refined;
    use super::*;
    use crate::decode;

    #[test]
    fn values_are_read_as_microsoft_says_that_its_driver_spells_them() {
        for (name, sql_type, size, digits, text, kind, json) in [
            ("money", DECIMAL, 19, 4, "-.0001", "decimal(19,4)", "-0.0001"),
            ("money", DECIMAL, 19, 4, "922337203685477.5807", "decimal(19,4)", "922337203685477.5807"),
            ("tinyint", TINYINT, 3, 0, "255", "int16", "255"),
            ("time", SS_TIME2, 16, 7, "23:59:59.9999999", "time", r#""23:59:59.999999900""#),
            (
                "datetimeoffset",
                SS_TIMESTAMPOFFSET,
                34,
                7,
                "2024-03-31 02:30:00.1234567 -03:30",
                "timestamptz",
                r#""2024-03-31T02:30:00.123456700-03:30""#,
            ),
            (
                "uniqueidentifier",
                GUID,
                36,
                0,
                "00112233-4455-6677-8899-AABBCCDDEEFF",
                "uuid",
                r#""00112233-4455-6677-8899-aabbccddeeff""#,
            ),
        ] {
            let slot = refined(&SqlServer, name, sql_type, size, digits);
            let value = decode::value(&slot, Some(text.as_bytes()), true).unwrap();
            assert_eq!((&*slot.column.kind.to_string(), &*value.to_json()), (kind, json));
        }
    }

    #[test]
    fn a_timestamp_is_a_row_version_and_a_max_type_has_no_size() {
        assert!(refined(&SqlServer, "timestamp", BINARY, 8, 0).is_computed);
        let long = refined(&SqlServer, "nvarchar", WVARCHAR, 0, 0);
        assert_eq!((long.column.kind, long.binding.size), (Type::TEXT, Some(0)));
        assert_eq!(refined(&SqlServer, "datetime2", TYPE_TIMESTAMP, 19, 0).fraction, Some(0));
    }
}

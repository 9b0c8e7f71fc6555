//! MySQL and MariaDB.

use cdm_base::Result;
use cdm_clock::Zone;
use cdm_rows::TableName;
use cdm_stream::Type;

use super::{Fetching, Names, Product, Savepoint, Turns, lock_key, with_state};
use crate::api::codes::*;
use crate::api::{Binding, Described, Diagnostic};
use crate::session::Session;
use crate::slot::{Instant, Origin, Slot, Wire};

/// With the collation that tells the most keys apart.
pub struct MySql(&'static str);

pub const MARIADB: MySql = MySql("utf8mb4_nopad_bin");
pub const MYSQL: MySql = MySql("utf8mb4_0900_bin");
pub const MYSQL_5: MySql = MySql("utf8mb4_bin");

/// In UTC, whatever the session's zone.
const INSTANT: &str = "IF({} = 0, '0000-00-00 00:00:00', \
    CAST(CAST('1970-01-01' AS DATETIME(6)) + INTERVAL UNIX_TIMESTAMP({}) SECOND AS CHAR))";

impl MySql {
    /// How many keys cascade from these tables by InnoDB's own list, if the account may see that.
    fn cascades_in_engine(&self, session: &Session, tables: &[TableName]) -> Result<Option<usize>> {
        let (list, part) = cdm_sql::mysql::key_list(self.0 == MYSQL.0);
        let select = format!("SELECT 1 FROM {list} AND LOWER(REF_NAME) = LOWER(CONCAT({part}, '/', {part}))");
        let mut total = None;
        for table in tables {
            match session.about(Some(&select), table) {
                Ok(keys) => *total.get_or_insert(0) += keys.len(),
                Err(error) if error.is_temporary() => return Err(error),
                Err(_) => return Ok(None),
            }
        }
        Ok(total)
    }
}

impl Product for MySql {
    /// Only where it matters, since a named zone needs the server's zone tables.
    fn set_zone(&self, zone: Zone, has_sql: bool) -> Option<String> {
        let name = zone.to_string();
        has_sql.then(|| format!("SET time_zone = '{}'", if name == "UTC" { "+00:00" } else { &name }))
    }

    fn set_up(&self) -> &'static [&'static str] {
        &[
            "SET SESSION sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION,NO_BACKSLASH_ESCAPES', \
           sql_safe_updates = 0, sql_auto_is_null = 0, sql_select_limit = 18446744073709551615, \
           wait_timeout = 2147483, net_write_timeout = 2147483",
        ]
    }

    fn classify(&self, failure: Diagnostic) -> Diagnostic {
        match failure.native {
            1040 | 1053 | 1927 | 2002 | 2003 | 2006 | 2013 | 2026 => with_state(failure, "08S01"),
            1205 => with_state(failure, "HYT00"),
            1265 | 1366 | 1292 => with_state(failure, "22000"),
            1364 | 3819 => with_state(failure, "23000"),
            _ => failure,
        }
    }

    fn names(&self) -> Names {
        Names::Catalogs
    }

    fn default_schema(&self, session: &Session) -> Result<Option<String>> {
        Ok(session.value("SELECT DATABASE()", &[])?)
    }

    fn refine(&self, slot: &mut Slot, described: &Described, origin: Origin) {
        let kind = slot.column.kind.clone();
        match kind {
            // A query cannot be put inside another without losing its order, so it gives the session's time.
            Type::Timestamp if described.type_name == "timestamp" && origin == Origin::Table => {
                slot.as_ascii(Type::TimestampTz);
                (slot.expression, slot.instant) = (Some(INSTANT), Instant::Bare);
                slot.marker = "CONVERT_TZ(?, '+00:00', @@time_zone)".into();
            }
            Type::Date | Type::Time | Type::Timestamp => slot.as_ascii(kind),
            // Text would be compared with a number as a float.
            Type::Decimal(Some((_, scale))) => {
                slot.as_ascii(kind);
                slot.marker = format!("CAST(? AS DECIMAL(65,{scale}))");
            }
            // As text, 1 would be the character.
            Type::Bool => {
                slot.as_ascii(kind);
                slot.marker = "CAST(? AS UNSIGNED)".into();
            }
            _ if kind.integer_range().is_some() => {
                slot.as_ascii(kind);
                slot.marker = "CAST(? AS DECIMAL(20))".into();
            }
            _ if described.type_name == "json" => {
                slot.as_respelled_text();
                slot.column.kind = Type::Json;
            }
            _ if slot.wire == Wire::Text => {
                // An enum and a set pass for CHAR.
                slot.is_padded &= described.type_name == "char";
                slot.binding = Binding::of(VARCHAR);
            }
            _ => {}
        }
        if matches!(slot.column.kind, Type::Time | Type::Timestamp | Type::TimestampTz) {
            slot.fraction = u32::try_from(described.digits).ok();
        }
    }

    /// Its blocks are filled row by row, and lose some types on the way.
    fn fetching(&self) -> Fetching {
        Fetching::Rows
    }

    fn begin_reading(&self, session: &Session) -> Result<()> {
        session.execute("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")?;
        Ok(session.connection.set_autocommit(false)?)
    }

    fn first_row(&self, from: &str) -> String {
        format!("SELECT 1 FROM {from} LIMIT 1")
    }

    fn remainder(&self, column: &str, divisor: u32) -> Option<String> {
        Some(format!("{column} % {divisor}"))
    }

    /// The comparison is made in the session's zone, whose clocks may go back.
    fn instant_literal(&self, utc: &str) -> Option<String> {
        Some(format!("CONVERT_TZ('{utc}', '+00:00', @@time_zone) - INTERVAL 2 HOUR"))
    }

    fn turns(&self) -> Turns {
        Turns::NamedLock
    }

    fn try_lock(&self, session: &Session, name: &TableName) -> Result<bool> {
        let folds = session.value("SELECT @@lower_case_table_names", &[])?.as_deref() != Some("0");
        let lower = TableName {
            schema: name.schema.as_deref().map(str::to_lowercase),
            name: name.name.to_lowercase(),
        };
        let key = lock_key(if folds { &lower } else { name });
        Ok(session.value(&format!("SELECT GET_LOCK('cdm_table_{key:016x}', 0)"), &[])?.as_deref()
            == Some("1"))
    }

    fn stable_reads(&self) -> Option<&'static str> {
        Some("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    }

    /// The server denies a table that is not there only to an account that could not see it.
    fn may_hide_tables(&self, session: &Session, schema: Option<&str>) -> Result<bool> {
        const UNSEEN: &str = "cdm unseen";
        let probe = TableName { schema: Some(schema.unwrap_or(UNSEEN).into()), name: UNSEEN.into() };
        match session.query(&format!("SELECT 1 FROM {}", session.table(&probe)), &[]) {
            Err(failure) if failure.is_temporary() => Err(failure.into()),
            outcome => Ok(outcome.is_err_and(|failure| matches!(failure.native, 1044 | 1142))),
        }
    }

    fn view_sources(&self, session: &Session, view: &TableName) -> Result<Vec<TableName>> {
        let select =
            "SELECT view_definition FROM information_schema.views WHERE table_schema = ? AND table_name = ?";
        Ok(cdm_sql::mysql::named_tables(&session.about(Some(select), view)?.concat()))
    }

    fn cascades_unseen(
        &self,
        session: &Session,
        name: &TableName,
        tables: &[TableName],
        children: &[TableName],
    ) -> Result<bool> {
        if let Some(cascades) = self.cascades_in_engine(session, tables)? {
            return Ok(cascades > children.len());
        }
        if self.0 != MARIADB.0 {
            return Ok(false);
        }
        let select = "SELECT action_statement FROM information_schema.triggers \
                      WHERE event_object_schema = ? AND event_object_table = ? AND event_manipulation = 'DELETE'";
        let triggers =
            tables.iter().map(|table| session.about(Some(select), table)).collect::<Result<Vec<_>>>()?;
        let mut run = |sql: &str| -> Result<Vec<Vec<String>>> {
            if !sql.starts_with("SHOW") {
                return Ok(session.execute(sql).map(|()| Vec::new())?);
            }
            Ok(session.query(sql, &[])?.into_iter().map(|row| row.into_iter().flatten().collect()).collect())
        };
        let children: Vec<String> = children.iter().map(|child| session.table(child)).collect();
        cdm_sql::mysql::cascades_unseen(&mut run, &session.table(name), &children, &triggers.concat())
    }

    fn savepoint(&self) -> Option<Savepoint> {
        Some(Savepoint { release: None, ..Savepoint::STANDARD })
    }

    fn lacks_transactions(&self) -> Option<&'static str> {
        Some(
            "SELECT t.engine FROM information_schema.tables t JOIN information_schema.engines e ON e.engine = t.engine \
             WHERE t.table_schema = ? AND t.table_name = ? AND e.transactions <> 'YES'",
        )
    }

    fn generated_columns(&self) -> Option<&'static str> {
        Some(
            "SELECT column_name FROM information_schema.columns \
             WHERE table_schema = ? AND table_name = ? AND generation_expression <> ''",
        )
    }

    fn triggers(&self, event: &str) -> Option<String> {
        Some(format!(
            "SELECT trigger_name FROM information_schema.triggers \
             WHERE event_object_schema = ? AND event_object_table = ? AND event_manipulation = '{event}'"
        ))
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn holds_nul(&self) -> bool {
        true
    }

    /// The list has neither fractions of seconds nor character sets, and calls a 4-byte float FLOAT.
    fn column_type(&self, kind: &Type, key_parts: usize) -> Option<String> {
        const UNICODE: &str = "CHARACTER SET utf8mb4";
        let longest_key = 760 / key_parts.max(1) as u32;
        Some(match kind {
            Type::Bool => "BOOL".into(),
            Type::UInt64 => "BIGINT UNSIGNED".into(),
            Type::Float32 => "FLOAT".into(),
            Type::Decimal(None) => "DECIMAL(65,30)".into(),
            Type::Decimal(Some((precision @ ..=65, scale @ ..=30))) => {
                format!("DECIMAL({precision},{scale})")
            }
            Type::String(length) if key_parts > 0 => {
                format!(
                    "VARCHAR({}) {UNICODE} COLLATE {}",
                    length.unwrap_or(u32::MAX).clamp(1, longest_key),
                    self.0
                )
            }
            Type::String(Some(length @ 1..=255)) => format!("VARCHAR({length}) {UNICODE}"),
            Type::String(_) => format!("LONGTEXT {UNICODE}"),
            Type::Bytes if key_parts > 0 => format!("VARBINARY({longest_key})"),
            Type::Bytes => "LONGBLOB".into(),
            Type::Time => "TIME(6)".into(),
            Type::Timestamp => "DATETIME(6)".into(),
            _ => return None,
        })
    }

    fn numbering(&self) -> &'static str {
        " AUTO_INCREMENT"
    }

    fn swap(&self, session: &Session, old: &TableName, new: &TableName, spare: &TableName) -> Vec<String> {
        let [old, new, spare] = [old, new, spare].map(|name| session.table(name));
        vec![format!("RENAME TABLE {old} TO {spare}, {new} TO {old}")]
    }
}

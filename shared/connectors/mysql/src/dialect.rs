//! How MySQL spells the statements of a write.

use cdm_rows::TableName;
use cdm_rows::sql::Dialect;
use cdm_sql::WriteDialect;
use cdm_sql::statements::{escaped_string, through};
use cdm_stream::Type;

use crate::session::Session;

pub const CHECKS_OFF: &str = "SET @cdm_key_checks = @@foreign_key_checks, foreign_key_checks = 0";
pub const CHECKS_ON: &str = "SET foreign_key_checks = @cdm_key_checks";

impl WriteDialect for Session {
    const DDL_COMMITS: bool = true;
    const BEGIN: &'static str = "START TRANSACTION";
    const STABLE_READS: Option<&'static str> =
        Some("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ");
    const LONG_TEXT: &'static str = "longtext COLLATE utf8mb4_bin";
    const TEMPORARY_PRIVILEGE: &'static str = "CREATE TEMPORARY TABLES";

    fn create_staging(&self, name: &TableName, columns: &[(String, String)]) -> String {
        let constraint = |index| if index == 0 { "PRIMARY KEY" } else { "NULL" };
        let columns = columns
            .iter()
            .enumerate()
            .map(|(index, (name, kind))| format!("{name} {kind} {}", constraint(index)));
        format!(
            "CREATE {}TABLE {} ({}) ENGINE = InnoDB",
            if name.schema.is_some() { "" } else { "TEMPORARY " },
            self.table(name),
            columns.collect::<Vec<_>>().join(", ")
        )
    }

    fn copy_temporary(&self, name: &str, columns: &str, select: &str) -> Option<String> {
        let create = format!("CREATE TEMPORARY TABLE {name} (INDEX ({columns})) ENGINE = InnoDB {select}");
        (!self.is_mariadb).then(|| format!("DROP TEMPORARY TABLE IF EXISTS {name}; {create}"))
    }

    /// Scratch tables may refer to each other.
    fn drop_if_exists(&self, table: &str) -> String {
        format!("{CHECKS_OFF}; DROP TABLE IF EXISTS {table}; {CHECKS_ON}")
    }

    /// Only the bytes of a text tell all. The text of a float would not.
    fn is_changed(&self, old: &str, new: &str, kind: &Type) -> String {
        match kind {
            Type::String(_) | Type::Json => format!("NOT (CAST({old} AS BINARY) <=> CAST({new} AS BINARY))"),
            _ => format!("NOT ({old} <=> {new})"),
        }
    }

    fn delete_unmatched(&self, table: &str, from: &str, on: &str, column: &str) -> String {
        format!("DELETE t FROM {table} AS t LEFT JOIN {from} s ON {on} WHERE s.{column} IS NULL")
    }

    fn rename_tables(&self, moves: &[(TableName, TableName)]) -> String {
        let step =
            |(from, to): &(TableName, TableName)| format!("{} TO {}", self.table(from), self.table(to));
        format!("RENAME TABLE {}", moves.iter().map(step).collect::<Vec<_>>().join(", "))
    }

    fn insert_defaults(&self, table: &str) -> String {
        format!("INSERT INTO {table} () VALUES ()")
    }

    fn update(&self, table: &str, from: &str, on: &str, set: &[(String, String)]) -> String {
        let hint = self.update_hint(set);
        let set: Vec<String> = set.iter().map(|(name, value)| format!("t.{name} = {value}")).collect();
        format!("UPDATE {hint}{from} JOIN {table} AS t ON {on} SET {}", set.join(", "))
    }
}

/// See [`cdm_sql::statements::Skipped`].
pub fn skipped(sql: &str) -> Option<usize> {
    match sql.as_bytes() {
        // The server runs what is inside these.
        [b'/', b'*', b'!', ..] => Some(3),
        [b'/', b'*', b'M', b'!', ..] => Some(4),
        [b'/', b'*', ..] => Some(through(sql, 2, "*/")),
        [b'-', b'-', b' ' | b'\t' | b'\n', ..] | [b'#', ..] => Some(through(sql, 1, "\n")),
        [b'\'' | b'"', ..] => Some(escaped_string(sql)),
        [b'`', ..] => Some(through(sql, 1, "`")),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn semicolons_in_quotes_and_comments_end_nothing() {
        let sql = "delete from `a;b` where c = 'é\\';d' # ; e\n; /*!50000 truncate t */";
        let openings = cdm_sql::statements::openings(sql, super::skipped);
        assert_eq!(openings.iter().map(|[first, _]| first).collect::<Vec<_>>(), ["DELETE", "TRUNCATE"]);
    }
}

//! The JDBC writers.

use cdm_jobs::Stage;
use regex::RegexBuilder;

use super::{connect, keep_share, names};
use crate::datax::Plugin;
use crate::draft::{Draft, list};
use crate::settings::Settings;

pub(in crate::datax) fn write(plugin: &mut Plugin<'_>, draft: &mut Draft<'_>) {
    let databases = connect(plugin, draft);
    let (index, count) = plugin.share.take().unwrap_or((0, 1));
    let is_shared_out = databases.iter().map(|database| database.tables.len()).sum::<usize>() == count;
    let settings = &mut plugin.settings;
    let target = keep_share(databases, index).pop().filter(|_| is_shared_out).and_then(|mut database| {
        let written = database.tables.pop()?;
        Some((names::table(&written, &database.scheme)?, written, database))
    });
    let Some((table, written, database)) = target else {
        settings.ignore_rest();
        return settings.refuse("table", "must name a table");
    };
    let scheme = database.scheme.as_str();
    draft.write.push(&database.link).flag("table", table).push("--no-create");
    // SQLite stores any value in any column.
    if scheme != "sqlite" {
        draft.write.push("--coerce");
    }
    let columns: Vec<String> =
        settings.texts("column").iter().flat_map(|sql| names::split_list(sql)).collect();
    match columns.iter().map(|column| names::name(column, scheme)).collect::<Option<Vec<_>>>() {
        Some(names) if !names.is_empty() => draft.rename(names, settings, "column"),
        _ if columns == ["*"] => _ = draft.write.push("--by-position").push("--all-columns"),
        _ => settings.refuse("column", "must be a list of names, or *"),
    }
    // Where this is off, DataX hands empty text to a column of numbers, which no server holds.
    settings.ignore(&["emptyAsNull"]);

    let mut mode = mode(settings, scheme, draft);
    let mut statements = |key| -> Vec<String> {
        settings.texts(key).iter().map(|sql| sql.replace("@table", &written)).collect()
    };
    let (mut before, after) = ([statements("ddl"), statements("preSql")].concat(), statements("postSql"));
    if scheme == "mysql" {
        run_ddl_first(&mut before, &database.link, draft);
    }
    // As part of the load, the rows go in the same commit that brings the new ones.
    match before.last().and_then(|sql| clearing(sql, &written)) {
        // It drops old rows, and the new ones are not their replacement.
        Some(Some(condition)) if is_upper_bound(&condition) => {}
        Some(condition) if mode == "append" => {
            before.pop();
            mode = "replace";
            draft.write.push("--allow-empty");
            // The job itself says that the old rows go, with whatever they have in other columns.
            if scheme != "sqlite" && columns != ["*"] {
                draft.write.push("--reset-others");
            }
            if let Some(condition) = condition {
                draft.write.flag("replace-where", condition);
            }
        }
        // TRUNCATE would commit.
        Some(None) => {
            before.pop();
            before.push(format!("DELETE FROM {written}"));
        }
        _ => {}
    }
    if scheme == "mysql" {
        // There any TRUNCATE would commit.
        for sql in &mut before {
            if let Some(table) = truncated(sql) {
                *sql = format!("DELETE FROM {table}");
            }
        }
    }
    draft.write.flag("mode", mode);
    for (flag, statements) in [("pre-sql", before), ("post-sql", after)] {
        for sql in statements {
            draft.write.flag(flag, sql);
        }
    }
}

/// MySQL's DDL commits, so it cannot be part of the load. With the statements before it, it becomes a command of its own.
fn run_ddl_first(statements: &mut Vec<String>, link: &str, draft: &mut Draft<'_>) {
    let starts_with = |sql: &str, words: &[&str]| {
        let mut own = sql.split_whitespace().map(str::to_lowercase);
        own.next().is_some_and(|first| words.contains(&&*first)) && own.next().as_deref() != Some("temporary")
    };
    let ddl = ["alter", "analyze", "create", "drop", "optimize", "rename"];
    let Some(last) = statements.iter().rposition(|sql| starts_with(sql, &ddl)) else { return };
    // That command fills in no variables.
    if statements[..=last].iter().any(|sql| sql.contains('$') || sql.contains("%{")) {
        return;
    }
    let later = statements.split_off(last + 1);
    let mut command = Stage::new("cdm-read");
    command.push(link).flag("query", "SELECT 1 AS done").push("--describe").push("--quiet");
    let session = draft.write.arguments().windows(2).filter(|pair| pair[0] == "--mysql-session");
    for sql in session.map(|pair| &pair[1]).chain(&*statements) {
        command.flag("mysql-session", sql);
    }
    draft.before.push(command);
    // The load has another session.
    statements.retain(|sql| starts_with(sql, &["set"]));
    statements.extend(later);
}

/// Addax puts the key after `update`, in parentheses.
fn mode(settings: &mut Settings<'_>, scheme: &str, draft: &mut Draft<'_>) -> &'static str {
    settings.alias("obWriteMode", "writeMode");
    let text = settings.text("writeMode").unwrap_or_else(|| "insert".into());
    let (word, key) = text.trim().trim_end_matches(')').split_once('(').unwrap_or((&text, ""));
    let key: Option<Vec<String>> =
        names::split_list(key).iter().map(|sql| names::name(sql, scheme)).collect();
    match (word.trim().to_lowercase().as_str(), key) {
        ("insert", _) => "append",
        ("insert ignore", _) => "skip",
        ("replace", _) => {
            if scheme == "mysql" {
                draft.write.push("--reset-others");
            }
            "upsert"
        }
        ("update", Some(key)) => {
            if !key.is_empty() {
                draft.write.flag("key", list(&key, settings, "writeMode"));
            }
            "upsert"
        }
        _ => {
            settings.refuse(
                "writeMode",
                "is supported only as insert, insert ignore, replace, update or update(KEY)",
            );
            "append"
        }
    }
}

/// Whether the statement only deletes rows of the table, and if so under which condition.
fn clearing(sql: &str, table: &str) -> Option<Option<String>> {
    let statement =
        r"^\s*(?:truncate(?:\s+table)?|delete\s+from)\s+([^\s;]+)(?:\s+where\s+([^;]+?))?\s*;?\s*$";
    let found = RegexBuilder::new(statement).case_insensitive(true).build().ok()?.captures(sql)?;
    let condition = found.get(2).map(|condition| condition.as_str().to_string());
    let has_tail = condition
        .iter()
        .flat_map(|sql| sql.split_whitespace())
        .any(|word| word.eq_ignore_ascii_case("limit"));
    (found[1].replace('`', "") == table.replace('`', "") && !has_tail).then_some(condition)
}

/// The table of a statement that only truncates one.
fn truncated(sql: &str) -> Option<String> {
    let statement = r"^\s*truncate(?:\s+table)?\s+([^\s;,]+)\s*;?\s*$";
    Some(RegexBuilder::new(statement).case_insensitive(true).build().ok()?.captures(sql)?[1].into())
}

/// Like `day < '2024-03-01'`.
fn is_upper_bound(condition: &str) -> bool {
    condition.contains('<') && !condition.replace("<=", "<").contains(['>', '='])
}

//! What MySQL's catalog does not say, for its own connector and for ODBC.

use cdm_base::Result;
use cdm_rows::TableName;

use crate::ahead::Rows;

/// The first use of a table also opens those of the statistics.
const TRIES: usize = 4;

/// Runs one statement, and gives its rows if it has any.
pub type Run<'a> = dyn FnMut(&str) -> Result<Rows> + 'a;

/// InnoDB's own list of the keys that cascade, as it stands after FROM, and how its `REF_NAME` spells a name `?`.
/// `is_recent` is MySQL from 8.0 on.
pub fn key_list(is_recent: bool) -> (String, &'static str) {
    // The older list spells names as files.
    let (list, spelling) = match is_recent {
        true => ("INNODB_FOREIGN", "?"),
        false => ("INNODB_SYS_FOREIGN", "CONVERT(CAST(CONVERT(? USING filename) AS BINARY) USING utf8)"),
    };
    // The two lowest bits are ON DELETE CASCADE and ON DELETE SET NULL.
    (format!("information_schema.{list} WHERE TYPE & 3 AND LOCATE('/_cdm_', FOR_NAME) = 0"), spelling)
}

/// Whether a delete from `table` reaches further than into `children`, which are known to cascade from it, and than
/// `triggers`, the texts of those that it fires, say. Names are quoted. False proves nothing.
///
/// Before it deletes, MariaDB opens each table that the delete can change, whatever the account may see.
pub fn cascades_unseen(
    run: &mut Run<'_>,
    table: &str,
    children: &[String],
    triggers: &[String],
) -> Result<bool> {
    let delete = |table: &str| format!("DELETE FROM {table} WHERE 0");
    let Some(opened @ 2..) = tables_opened(run, &delete(table))? else { return Ok(false) };
    let words = triggers
        .iter()
        .flat_map(|text| text.split(|letter: char| !letter.is_alphanumeric() && letter != '_'));
    let names_table = |word: &&str| {
        ["insert", "replace", "update", "from", "join"].iter().any(|own| word.eq_ignore_ascii_case(own))
    };
    let mut explained = words.filter(names_table).count() as u64;
    // A driver would prepare a SELECT first, and so open its tables twice.
    let read = format!("DO (SELECT 1 FROM {table} WHERE 0)");
    let each = children.iter().map(|child| if child == table { read.clone() } else { delete(child) });
    for statement in each.chain([read.clone()]) {
        let Some(tables) = tables_opened(run, &statement)? else { return Ok(false) };
        explained += tables;
    }
    Ok(opened > explained)
}

/// `None` if the statement is refused.
fn tables_opened(run: &mut Run<'_>, statement: &str) -> Result<Option<u64>> {
    let total = |run: &mut Run<'_>| -> Result<u64> {
        let rows = run(
            "SHOW SESSION STATUS WHERE Variable_name IN ('Table_open_cache_hits', 'Table_open_cache_misses')",
        )?;
        Ok(rows.iter().filter_map(|row| row.get(1)?.parse::<u64>().ok()).sum())
    };
    let (mut before, mut least) = (total(run)?, u64::MAX);
    for _ in 0..TRIES {
        match run(statement) {
            Err(error) if error.is_temporary() => return Err(error),
            Err(_) => return Ok(None),
            Ok(_) => {}
        }
        let after = total(run)?;
        (before, least) = (after, least.min(after.saturating_sub(before)));
        if least <= 1 {
            break;
        }
    }
    Ok(Some(least))
}

/// The tables that a view reads, of which MariaDB has no catalogue.
///
/// `definition` is as the server prints it, with each table as `` `database`.`table` `` after `from` or `join`.
pub fn named_tables(definition: &str) -> Vec<TableName> {
    let after = |word: &'static str| {
        definition.match_indices(word).filter_map(move |(at, _)| {
            let (schema, rest) = identifier(definition[at + word.len()..].trim_start_matches('('))?;
            let (name, rest) = identifier(rest.strip_prefix('.')?)?;
            // With a third part it is a column, as in `extract(year from ...)`.
            (!rest.starts_with('.')).then_some(TableName { schema: Some(schema), name })
        })
    };
    after(" from ").chain(after("join ")).collect()
}

/// The quoted name at the start of `text`, and what follows it.
fn identifier(text: &str) -> Option<(String, &str)> {
    let inside = text.strip_prefix('`')?;
    let mut end = inside.find('`')?;
    while inside[end..].starts_with("``") {
        end += 2 + inside[end + 2..].find('`')?;
    }
    Some((inside[..end].replace("``", "`"), &inside[end + 1..]))
}

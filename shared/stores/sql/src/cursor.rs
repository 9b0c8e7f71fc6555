//! What a cursor asks of a server.

use std::sync::Arc;

use cdm_base::Result;
use cdm_rows::sql::{Dialect, Rows};
use cdm_rows::{CursorBound, OpenTransaction};
use cdm_stream::{Column, Emitter, Item, Raw, Table};
use chrono::DateTime;

use crate::Reader;

pub(crate) fn greatest<R: Reader>(reader: &mut R, rows: &Rows, column: &Column) -> Result<Option<String>> {
    let name = reader.quote(&column.name);
    let select = rows.and(format!("{name} IS NOT NULL")).select(&reader.expression(column));
    let table = Arc::new(Table::new("", vec![column.clone()]));
    let mut greatest = None;
    let mut out = Emitter::new(|item| {
        if let Item::Records(batch) = item {
            greatest = batch.record(0).get(0).map(|value| value.json().to_string());
        }
        Ok(())
    });
    out.table(table.clone())?;
    reader.execute(R::BEGIN_READ_ONLY)?;
    reader.stream(&reader.one_row(&format!("{select} ORDER BY 1 DESC"), 0), &table, &mut out)?;
    reader.execute("COMMIT")?;
    out.flush()?;
    drop(out);
    Ok(greatest)
}

/// Counts the rows with and without those of open transactions.
pub(crate) fn has_uncommitted<R: Reader>(
    reader: &mut R,
    rows: &Rows,
    column: &Column,
    below: &str,
) -> Result<bool> {
    if !R::READS_UNCOMMITTED {
        return Ok(false);
    }
    let select =
        rows.and(format!("NOT ({})", reader.at_least(column, Raw::trusted(below))?)).select("COUNT(*)");
    let mut count = |level: &str| -> Result<u64> {
        reader.execute(&format!("SET TRANSACTION ISOLATION LEVEL READ {level}; {}", R::BEGIN_READ_ONLY))?;
        let count = reader.value(&select)?.unwrap_or_default().parse()?;
        reader.execute("COMMIT").map(|()| count)
    };
    // In this order, a row that leaves the range meanwhile is not taken for an uncommitted one.
    let committed = count("COMMITTED")?;
    Ok(count("UNCOMMITTED")? > committed)
}

/// The query for [`cdm_rows::RowSource::count_below`].
pub fn count_below(
    dialect: &dyn Dialect,
    rows: &Rows,
    table: &Table,
    bounds: &[CursorBound],
) -> Result<String> {
    let count = |bound: &CursorBound| {
        let is_read = dialect.at_least(&table.columns[bound.column], Raw::trusted(&bound.from))?;
        Ok(format!("COUNT(CASE WHEN NOT ({is_read}) THEN 1 END)"))
    };
    Ok(rows.select(&bounds.iter().map(count).collect::<Result<Vec<_>>>()?.join(", ")))
}

/// Makes a list from rows of an id, the start in epoch seconds if known, and `1` if it is prepared.
pub fn transactions(rows: Vec<Vec<String>>) -> Vec<OpenTransaction> {
    let transaction = |row: Vec<String>| OpenTransaction {
        id: row[0].clone(),
        began: row[1].parse().ok().and_then(|seconds| DateTime::from_timestamp(seconds, 0)),
        is_prepared: row[2] == "1",
    };
    rows.into_iter().map(transaction).collect()
}

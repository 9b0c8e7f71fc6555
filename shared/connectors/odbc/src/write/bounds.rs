//! A replace deletes only what its new rows stand for.

use std::collections::HashSet;

use cdm_base::{Error, Result, fail};
use cdm_rows::{TableName, WriteOptions, replace, sql};

use crate::api::Lookup;
use crate::catalog::ForeignKey;
use crate::session::Session;
use crate::slot::Slot;

const REMEDY: &str = "replace both tables in one stream, or use --mode upsert";

/// The rows that a replace deletes, as they stand after FROM.
pub fn replaced(session: &Session, name: &TableName, options: &WriteOptions) -> String {
    match &options.replace_where {
        Some(condition) => format!("{} WHERE {}", session.table(name), sql::enclosed(condition)),
        None => session.table(name),
    }
}

/// Fails if dropping the table would take it out of its parent, or break a foreign key of one that is not among `together`.
pub fn check_drop(session: &Session, name: &TableName, together: &[TableName]) -> Result<()> {
    if let Some(parent) = session.about(session.product.parent_tables(), name)?.first() {
        return Err(replace::detached(name, parent));
    }
    match session.foreign_keys(Lookup::Children, name)?.iter().find(|key| !together.contains(&key.child)) {
        Some(key) => {
            fail!("--recreate would drop {name}, and table {} refers to it; use --mode upsert", key.child)
        }
        None => Ok(()),
    }
}

/// Deletes the replaced rows of all these tables, children before their parents.
pub fn delete(session: &Session, names: &[TableName], options: &WriteOptions) -> Result<()> {
    let mut waiting = Vec::new();
    for name in names {
        waiting.push((name, session.foreign_keys(Lookup::Children, name)?));
    }
    let mut left: HashSet<&TableName> = names.iter().collect();
    while !waiting.is_empty() {
        let is_free = |(name, children): &(&TableName, Vec<ForeignKey>)| {
            children.iter().all(|key| key.child == **name || !left.contains(&key.child))
        };
        let (name, children) = waiting.remove(waiting.iter().rposition(is_free).unwrap_or(waiting.len() - 1));
        for key in &children {
            let is_emptied = options.replace_where.is_none() && names.contains(&key.child);
            if !is_emptied && cascades(key) && session.has_row(&referring(session, key, name, options))? {
                fail!(
                    "deleting the rows of {name} would cascade to those of {} that refer to them; {REMEDY}",
                    key.child
                );
            }
        }
        let watched = look_behind(session, name, &children, names, options)?;
        let count = |watch: &Watch| session.counts(&watch.count);
        let before = watched.iter().map(count).collect::<Result<Vec<_>>>()?;
        delete_rows(session, name, &children, options)?;
        for (watch, before) in watched.iter().zip(before) {
            if count(watch)? < before {
                fail!(
                    "deleting the rows of {name} would cascade to those of {} that refer to them; {REMEDY}",
                    watch.child
                );
            }
        }
        // No catalogue that all databases share tells of the triggers and rules that can keep a row.
        if session.has_row(&replaced(session, name, options))? {
            return Err(replace::rows_kept(name));
        }
        left.remove(name);
    }
    Ok(())
}

fn cascades(key: &ForeignKey) -> bool {
    !matches!(key.on_delete, Some(1 | 3))
}

/// A count that falls if a delete through a view cascades.
struct Watch {
    child: TableName,
    count: String,
}

/// Looks for the cascades that a table's own `children` do not show: by keys that the account cannot see, which
/// fails, and from the tables of a view.
fn look_behind(
    session: &Session,
    name: &TableName,
    children: &[ForeignKey],
    replaced_too: &[TableName],
    options: &WriteOptions,
) -> Result<Vec<Watch>> {
    let rows = replaced(session, name, options);
    if !session.has_row(&rows)? {
        return Ok(Vec::new());
    }
    let (tables, mut keys) = (session.base_tables(name)?, children.to_vec());
    for table in tables.iter().filter(|table| *table != name) {
        keys.extend(session.foreign_keys(Lookup::Children, table)?);
    }
    keys.retain(cascades);
    let shown: Vec<TableName> = keys.iter().map(|key| key.child.clone()).collect();
    if !options.visible_only && session.product.cascades_unseen(session, name, &tables, &shown)? {
        fail!(
            "deleting from {name} may change a table that this account cannot see, by a foreign key or a trigger; use \
             --mode upsert, or an account that has PROCESS and privileges on that table, or give --visible-only to let it happen"
        );
    }
    keys.retain(|key| {
        key.parent != *name && !(options.replace_where.is_none() && replaced_too.contains(&key.child))
    });
    let watch = |key: ForeignKey| {
        let child = session.table(&key.child);
        let count = if key.child == key.parent {
            format!(
                "SELECT SUM(n) FROM (SELECT COUNT(*) AS n FROM {child} UNION ALL SELECT -COUNT(*) FROM {rows}) cdm_counts"
            )
        } else {
            let filled: Vec<String> =
                key.columns.iter().map(|(own, _)| format!("{} IS NOT NULL", session.quote(own))).collect();
            format!("SELECT COUNT(*) FROM {child} WHERE {}", filled.join(" AND "))
        };
        Watch { child: key.child, count }
    };
    Ok(keys.into_iter().map(watch).collect())
}

fn delete_rows(
    session: &Session,
    name: &TableName,
    children: &[ForeignKey],
    options: &WriteOptions,
) -> Result<()> {
    let delete = format!("DELETE FROM {}", replaced(session, name, options));
    let failure = match session.execute(&delete) {
        Ok(()) => return Ok(()),
        Err(failure) if failure.class() == "23" => failure,
        Err(failure) => return Err(Error::from(failure).context(format_args!("deleting from {name}"))),
    };
    // MySQL checks a table's key to itself at each row, so the rows that go must first let go of each other.
    let condition = options.replace_where.as_deref();
    let own = children.iter().filter(|key| key.child == *name).flat_map(|key| &key.columns);
    let own = own.filter(|(column, _)| {
        condition.is_none_or(|text| !text.to_lowercase().contains(&column.to_lowercase()))
    });
    let nulls: Vec<String> = own.map(|(column, _)| format!("{} = NULL", session.quote(column))).collect();
    let filter = condition.map(|text| format!(" WHERE {}", sql::enclosed(text))).unwrap_or_default();
    let unlink = format!("UPDATE {} SET {}{filter}", session.table(name), nulls.join(", "));
    let may_go_on = session.product.savepoint().is_some() && !nulls.is_empty();
    if may_go_on && session.execute(&unlink).and_then(|()| session.execute(&delete)).is_ok() {
        return Ok(());
    }
    Err(Error::failed(format!("rows that stay refer to those of {name}; {REMEDY}"))
        .with_content(failure.message))
}

/// The rows that stay, and that refer to those which go.
fn referring(session: &Session, key: &ForeignKey, parent: &TableName, options: &WriteOptions) -> String {
    let pairs = key.columns.iter().map(|(own, theirs)| (session.quote(own), session.quote(theirs)));
    let join: Vec<String> =
        pairs.map(|(own, theirs)| format!("cdm_child.{own} = cdm_parent.{theirs}")).collect();
    let mut children = session.table(&key.child);
    if let Some(condition) = options.replace_where.as_ref().filter(|_| key.child == *parent) {
        children = format!(
            "(SELECT * FROM {children} WHERE CASE WHEN {} THEN 1 ELSE 0 END = 0)",
            sql::enclosed(condition)
        );
    }
    let parents = replaced(session, parent, options);
    format!("{children} cdm_child, (SELECT * FROM {parents}) cdm_parent WHERE {}", join.join(" AND "))
}

/// What must hold of one table before the commit. Both checks look at the rows as they are stored.
#[derive(Debug)]
pub struct Bounds {
    name: TableName,
    /// The columns that no field fills, and that had values in the deleted rows.
    unfilled: Vec<String>,
}

impl Bounds {
    pub fn before_delete<'s>(
        session: &Session,
        name: &TableName,
        unfilled: impl Iterator<Item = &'s Slot>,
        options: &WriteOptions,
    ) -> Result<Self> {
        let unfilled =
            unfilled.filter(|slot| slot.column.nullable).map(|slot| slot.column.name.clone()).collect();
        let mut bounds = Self { name: name.clone(), unfilled };
        if !bounds.unfilled.is_empty() {
            let mut counts = bounds.count(session, options)?.into_iter().skip(1);
            bounds.unfilled.retain(|_| counts.next() > Some(0));
        }
        Ok(bounds)
    }

    /// The inner error says what does not hold.
    pub fn check(&self, session: &Session, added: u64, options: &WriteOptions) -> Result<Result<()>> {
        if added == 0 || self.unfilled.is_empty() && options.replace_where.is_none() {
            return Ok(Ok(()));
        }
        let counts = self.count(session, options)?;
        let inside = counts[0];
        if options.replace_where.is_some() && inside < added {
            return Ok(Err(replace::rows_outside(&self.name, added - inside)));
        }
        Ok(
            match self
                .unfilled
                .iter()
                .zip(&counts[1..])
                .find(|(_, values)| **values == 0 && !options.reset_others)
            {
                Some((column, _)) => Err(replace::column_nulled(&self.name, column)),
                None => Ok(()),
            },
        )
    }

    /// The rows that the replace stands for, and then their values in each unfilled column.
    fn count(&self, session: &Session, options: &WriteOptions) -> Result<Vec<u64>> {
        // COUNT does not take a large object.
        let values =
            |name: &String| format!(", COUNT(CASE WHEN {} IS NOT NULL THEN 1 END)", session.quote(name));
        let list: String = self.unfilled.iter().map(values).collect();
        session.counts(&format!("SELECT COUNT(*){list} FROM {}", replaced(session, &self.name, options)))
    }
}

//! Foreign keys of tables on which the account has no privilege. The catalog leaves them out, and they cascade all the same.

use std::collections::HashMap;

use cdm_base::Result;
use cdm_rows::TableName;
use cdm_rows::sql::{self, Dialect};
use cdm_sql::{Connection, Referrer, Unseen, Writer};

use crate::catalog::Relation;
use crate::session::{Session, literal};

/// The statement needs PROCESS, or the server has no such table or character set.
const NOT_LISTED: [u16; 6] = [1044, 1109, 1115, 1142, 1146, 1227];

impl Session {
    pub fn find_unseen_referrers(
        &mut self,
        name: &TableName,
        shown: &[Referrer],
        filter: &str,
    ) -> Result<Unseen> {
        if let Some(cascades) = self.cascades_in_engine(name)? {
            let is_hidden = cascades > shown.iter().filter(|other| other.cascades).count();
            return Ok(if is_hidden { Unseen::Certain } else { Unseen::None });
        }
        let relation = self.relation(name)?.filter(|relation| relation.engine.eq_ignore_ascii_case("InnoDB"));
        let Some(relation) = relation else { return Ok(Unseen::None) };
        if self.is_mariadb && self.opens_unseen(name, std::slice::from_ref(name), shown)? {
            return Ok(Unseen::Certain);
        }
        if !self.triggers(name, &["INSERT", "DELETE"])?.is_empty() {
            // What they write to a table without transactions would stay from a trial.
            if self.written_by_triggers(std::slice::from_ref(name))?.is_some() {
                return Ok(Unseen::None);
            }
            // With keys unchecked, a trigger's own delete would neither cascade nor be refused.
            return Ok(if self.trigger_may_delete(name)? { Unseen::Certain } else { Unseen::Perhaps });
        }
        if !shown.is_empty() || relation.is_versioned {
            return Ok(Unseen::Perhaps);
        }
        self.probe(&relation, filter)
    }

    pub fn find_unseen_behind(
        &mut self,
        view: &TableName,
        bases: &[TableName],
        shown: &[Referrer],
    ) -> Result<Unseen> {
        let certain_if = |is_hidden: bool| if is_hidden { Unseen::Certain } else { Unseen::None };
        let listed =
            bases.iter().map(|base| self.cascades_in_engine(base)).collect::<Result<Option<Vec<_>>>>()?;
        if let Some(listed) = listed.filter(|listed| !listed.is_empty()) {
            return Ok(certain_if(
                listed.iter().sum::<usize>() > shown.iter().filter(|other| other.cascades).count(),
            ));
        }
        if self.is_mariadb {
            return Ok(certain_if(self.opens_unseen(view, bases, shown)?));
        }
        // Its definition is hidden, so it may show any table of its database.
        self.cascades_in_engine(view)?;
        let database = format!("{}/", view.schema.as_deref().unwrap_or_default().to_lowercase());
        let mut parents = self.cascades.iter().flatten().flat_map(HashMap::keys);
        Ok(if parents.any(|parent| parent.starts_with(&database)) {
            Unseen::Certain
        } else {
            Unseen::Perhaps
        })
    }

    /// `name` is or shows `tables`.
    fn opens_unseen(&mut self, name: &TableName, tables: &[TableName], shown: &[Referrer]) -> Result<bool> {
        let mut triggers = Vec::new();
        for table in tables {
            let select = format!(
                "SELECT ACTION_STATEMENT FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = {} \
                 AND EVENT_OBJECT_TABLE = {} AND EVENT_MANIPULATION = 'DELETE'",
                literal(table.schema.as_deref().unwrap_or_default()),
                literal(&table.name)
            );
            triggers.extend(self.query(&select)?.concat());
        }
        let children: Vec<String> =
            shown.iter().filter(|other| other.cascades).map(|other| self.table(&other.name)).collect();
        let table = self.table(name);
        cdm_sql::mysql::cascades_unseen(&mut |sql| self.query(sql), &table, &children, &triggers)
    }

    /// Whether a delete from the table may make a trigger delete too. Its text is shown only with TRIGGER.
    fn trigger_may_delete(&mut self, name: &TableName) -> Result<bool> {
        let select = format!(
            "SELECT 1 FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = {} AND EVENT_OBJECT_TABLE = {} \
             AND EVENT_MANIPULATION = 'DELETE' AND (COALESCE(ACTION_STATEMENT, '') = '' \
             OR UPPER(ACTION_STATEMENT) REGEXP '(^|[^''[:alnum:]_])(DELETE|REPLACE|CALL)[[:space:]]')",
            literal(name.schema.as_deref().unwrap_or_default()),
            literal(&name.name)
        );
        Ok(self.value(&select)?.is_some())
    }

    /// How many keys cascade from the table by InnoDB's own list, which has all.
    fn cascades_in_engine(&mut self, name: &TableName) -> Result<Option<usize>> {
        let is_recent = !self.is_mariadb && self.is_at_least((0, 0, 0), (8, 0, 0));
        let (list, spelling) = cdm_sql::mysql::key_list(is_recent);
        if self.cascades.is_none() {
            let select = format!("SELECT LOWER(REF_NAME) FROM {list}");
            let (outcomes, error) = self.run_all(&[&select])?;
            let mut counts = HashMap::new();
            for row in outcomes.into_iter().flat_map(|outcome| outcome.rows) {
                *counts.entry(row.concat()).or_default() += 1;
            }
            self.cascades = Some(match error {
                None => Some(counts),
                Some(mysql::Error::MySqlError(said)) if NOT_LISTED.contains(&said.code) => None,
                Some(error) => return Err(crate::errors::classify(error).into()),
            });
        }
        if self.cascades == Some(None) {
            return Ok(None);
        }
        let parts = [name.schema.as_deref().unwrap_or_default(), &name.name];
        let listed_as = if parts.concat().bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            parts.join("/").to_ascii_lowercase()
        } else {
            let [schema, table] = parts.map(|part| spelling.replace('?', &literal(part)));
            let spell = format!("SET @cdm_name = LOWER(CONCAT({schema}, '/', {table}))");
            if self.attempt(&spell, &NOT_LISTED)?.is_some() {
                return Ok(None);
            }
            self.value("SELECT @cdm_name")?.unwrap_or_default()
        };
        Ok(self.cascades.iter().flatten().next().map(|counts| counts.get(&listed_as).copied().unwrap_or(0)))
    }

    /// A REPLACE updates the row that it meets on the last unique index, and deletes it only if something refers
    /// to the table. So this replaces rows with their own values, counts the deletes, and takes it back.
    fn probe(&mut self, relation: &Relation, filter: &str) -> Result<Unseen> {
        let table = self.table(&relation.name);
        let attributes = self.attributes(relation)?.into_iter().filter(|attribute| !attribute.is_generated);
        let columns: Vec<String> = attributes.map(|attribute| attribute.column.name).collect();
        // In the server's order.
        let mut parts = self.query(&format!("SHOW INDEX FROM {table}"))?;
        parts.retain(|part| part[1] == "0");
        let (Some(first), Some(last)) = (parts.first(), parts.last()) else { return Ok(Unseen::Perhaps) };
        let (own, others): (Vec<_>, Vec<_>) = parts.iter().partition(|part| part[2] == last[2]);
        let is_in_last = |column: &String| own.iter().any(|part| part[4] == *column);
        if first[2] != "PRIMARY"
            || parts.iter().any(|part| !columns.contains(&part[4]) || part[10] != "BTREE")
            || others.iter().any(|part| is_in_last(&part[4]))
        {
            return Ok(Unseen::Perhaps);
        }
        // With several indexes, one row is met on the primary key and another on the last.
        let met = 1 + u64::from(!others.is_empty());
        let list = sql::list(self, columns.iter().map(String::as_str));
        let filled: Vec<String> =
            own.iter().map(|part| format!("{} IS NOT NULL", self.quote(&part[4]))).collect();
        let rows =
            format!("SELECT * FROM (SELECT {list} FROM {table}{filter}) AS r WHERE {}", filled.join(" AND "));
        let value = |column: &String| {
            format!("{}.{}", if is_in_last(column) { "b" } else { "a" }, self.quote(column))
        };
        let replace = format!(
            "REPLACE INTO {table} ({list}) SELECT {} FROM ({rows} LIMIT 1) AS a, ({rows} LIMIT {}, 1) AS b",
            columns.iter().map(value).collect::<Vec<_>>().join(", "),
            met - 1
        );
        let (before, mut has_replaced) = (self.deletes()?, false);
        self.execute("SAVEPOINT cdm_probe")?;
        self.without_key_checks(|session| {
            match session.execute(&replace) {
                Ok(()) => has_replaced = session.connection.affected_rows() > 0,
                Err(error) if *error.kind() != cdm_base::Kind::Failed => return Err(error),
                Err(_) => {}
            }
            Ok(())
        })?;
        self.roll_back(&["ROLLBACK TO SAVEPOINT cdm_probe".into()])?;
        Ok(match self.deletes()?.saturating_sub(before) {
            deletes if has_replaced && deletes == met => Unseen::Certain,
            deletes if has_replaced && deletes < met => Unseen::None,
            _ => Unseen::Perhaps,
        })
    }

    /// How many rows this session has deleted.
    fn deletes(&mut self) -> Result<u64> {
        let status = self.query("SHOW SESSION STATUS LIKE 'Handler_delete'")?.concat();
        Ok(status.get(1).and_then(|count| count.parse().ok()).unwrap_or_default())
    }
}

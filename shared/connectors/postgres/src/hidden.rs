//! What would make a read less than whole: privileges, policies, child tables and large objects.

use cdm_base::{Result, fail};
use cdm_rows::sql::{self, Dialect};
use cdm_rows::{Selection, Subject, TableName};
use cdm_sql::Connection;
use cdm_stream::{Column, Table, Type};

use crate::catalog::Relation;
use crate::session::{Session, literal};
use crate::types;

/// Makes an error of any query that a policy applies to, on a server that has the setting.
const FAIL_ON_POLICIES: &str =
    "SELECT set_config(name, 'off', false) FROM pg_settings WHERE name = 'row_security'";

const POLICY_APPLIES: &str = "row-level security applies to it; use its owner, or give --visible-only for just the rows that the policy shows";

/// Whether `--columns` asks for a column, or is not given.
fn is_wanted(selection: &Selection, table: &Table, at: usize) -> bool {
    selection.columns.is_empty() || selection.columns.iter().any(|name| table.position(name) == Some(at))
}

/// Whether the column is read as the content of the large objects that it refers to.
pub fn is_large_object(column: &Column) -> bool {
    column.kind == Type::Bytes && types::native(column) == Some("oid")
}

impl Session {
    /// The columns that this role may not read.
    pub fn forbidden_columns(&mut self, relation: &Relation) -> Result<Vec<String>> {
        let select = format!(
            "SELECT attname FROM pg_attribute, pg_class c WHERE attrelid = {} AND c.oid = attrelid AND attnum > 0 \
             AND NOT attisdropped AND NOT (has_column_privilege(attrelid, attnum, 'SELECT') \
             AND has_schema_privilege(relnamespace, 'USAGE')) ORDER BY attnum",
            relation.oid
        );
        Ok(self.query(&select)?.concat())
    }

    /// Fails if a column is out of this role's reach, or under `--visible-only` leaves it out.
    pub fn check_columns(
        &mut self,
        relation: &Relation,
        table: &mut Table,
        selection: &Selection,
    ) -> Result<()> {
        let forbidden = self.forbidden_columns(relation)?;
        if forbidden.is_empty() {
            return Ok(());
        }
        if forbidden.len() == table.columns.len() {
            fail!(
                "permission denied: this role may not read it; grant it SELECT, or leave the table out of a pattern \
                 with --exclude-table or --visible-only"
            );
        }
        let is_missed =
            |name: &&String| table.position(name).is_some_and(|at| is_wanted(selection, table, at));
        if let Some(name) = forbidden.iter().find(is_missed).filter(|_| !selection.visible_only) {
            fail!(
                "permission denied: this role may not read column {name:?}; grant it SELECT, or give --visible-only \
                 or --columns for just the others"
            );
        }
        table.columns.retain(|column| !forbidden.contains(&column.name));
        if table.key.iter().any(|part| forbidden.contains(part)) {
            table.key.clear();
        }
        Ok(())
    }

    /// Fails now, and not after other tables were read, if a policy would hide rows.
    pub fn check_policies(&mut self, subject: &Subject) -> Result<()> {
        self.execute(&format!("SELECT 1 FROM {} LIMIT 0", sql::subject(self, subject)))?;
        // DWS has no setting that turns a policy into an error. It remarks on one in the plan, behind a view too.
        if self.settings.is_dws {
            let plan = self.query(&format!("EXPLAIN SELECT 1 FROM {}", sql::subject(self, subject)))?;
            if plan.concat().iter().any(|line| line.contains("influenced by row level security")) {
                fail!("{POLICY_APPLIES}");
            }
        }
        // It keeps the switch among a table's options.
        if let (true, Subject::Table(name)) = (self.settings.is_dws, subject) {
            let has_policies = format!(
                "c.oid = {}::regclass AND 'enable_rowsecurity=true' = ANY (c.reloptions)",
                literal(&self.table(name))
            );
            let is_subject = format!(
                "SELECT 1 FROM pg_class c, pg_roles r WHERE {has_policies} AND r.rolname = current_user \
                 AND NOT r.rolsuper AND (c.relowner <> r.oid OR 'force_rowsecurity=true' = ANY (c.reloptions))"
            );
            // The roles are looked at only if need be, since an ordinary account may not see them.
            if self.value(&format!("SELECT 1 FROM pg_class c WHERE {has_policies}"))?.is_some()
                && self.value(&is_subject)?.is_some()
            {
                fail!("{POLICY_APPLIES}");
            }
        }
        Ok(())
    }

    /// The same for a table whose rows a write must delete, update or count.
    pub fn check_target_policies(&mut self, name: &TableName) -> Result<()> {
        // That takes back the setting and the lock.
        const UNDO: &str = "ROLLBACK TO SAVEPOINT cdm_policies; RELEASE SAVEPOINT cdm_policies";
        if self.version >= 90_500 && !self.settings.is_dws {
            let look = format!("SET LOCAL row_security = off; SELECT 1 FROM {} LIMIT 0", self.table(name));
            return self.query(&format!("SAVEPOINT cdm_policies; {look}; {UNDO}")).map(drop);
        }
        self.execute(&format!("SAVEPOINT cdm_policies; {FAIL_ON_POLICIES}"))?;
        self.check_policies(&Subject::Table(name.clone()))?;
        self.execute(UNDO)
    }

    /// An `oid` column may hold the numbers of large objects, which mean nothing without them.
    pub fn check_large_objects(&mut self, table: &mut Table, selection: &Selection) -> Result<()> {
        for at in 0..table.columns.len() {
            let Some(native @ ("oid" | "oid[]")) = types::native(&table.columns[at]) else { continue };
            let (is_array, name) = (native != "oid", table.columns[at].name.clone());
            if !is_array && selection.as_bytes.iter().any(|typed| table.position(typed) == Some(at)) {
                table.columns[at].kind = Type::Bytes;
                continue;
            }
            if selection.visible_only || self.settings.is_dws || !is_wanted(selection, table, at) {
                continue;
            }
            let (column, from) = (self.quote(&name), sql::subject(self, &selection.subject));
            let condition = selection.condition.as_deref().map_or("true".into(), sql::enclosed);
            let numbers = if is_array { format!("unnest({column})") } else { column };
            let found = self.value(&format!(
                "SELECT 1 WHERE EXISTS (SELECT 1 FROM pg_largeobject_metadata) AND EXISTS (SELECT 1 FROM \
                 pg_largeobject_metadata WHERE oid IN (SELECT {numbers} FROM {from} WHERE {condition}))"
            ))?;
            if found.is_some() {
                let remedy =
                    if is_array { "lo_get() in a --query".into() } else { format!("--type {name}=bytes") };
                fail!(
                    "column {name:?} holds only the numbers of large objects; {remedy} reads their content, \
                     and --visible-only the numbers"
                );
            }
        }
        Ok(())
    }

    /// A table shows the rows of all that inherit from it. Notes which of those are read under their
    /// own names, or were excluded, so that each row is read once and none is left out.
    pub fn divide_families(&mut self, read: &[(&TableName, Relation)]) -> Result<()> {
        let mut apart: Vec<u32> = read.iter().map(|(_, relation)| relation.oid).collect();
        for name in self.excluded.clone() {
            apart.extend(self.relation(&name)?.map(|relation| relation.oid));
        }
        let apart = apart.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
        let pairs = self.query(&format!(
            "WITH RECURSIVE family (head, member, is_apart) AS (\
               SELECT inhparent, inhrelid, inhrelid = ANY ('{{{apart}}}'::oid[]) FROM pg_inherits \
               WHERE inhparent = ANY ('{{{apart}}}'::oid[]) \
               UNION SELECT head, inhrelid, is_apart OR inhrelid = ANY ('{{{apart}}}'::oid[]) \
               FROM pg_inherits, family WHERE inhparent = member) \
             SELECT DISTINCT head, member FROM family WHERE is_apart"
        ))?;
        for pair in pairs {
            let head: u32 = pair[0].parse()?;
            if let Some((name, _)) = read.iter().find(|(_, relation)| relation.oid == head) {
                self.read_apart.entry((*name).clone()).or_default().push(pair[1].parse()?);
            }
        }
        Ok(())
    }
}

//! Tells this transaction's work from that of the others that are open.

use cdm_base::Result;
use cdm_rows::sql::Dialect;
use cdm_rows::{TableName, Writers};
use cdm_sql::Connection;

use crate::session::{Session, literal};

/// Each transaction locks its own virtual id from its start, before it has a real one, and any
/// account may see those locks. Only the start times are hidden. Autovacuum has no user.
const OPEN: &str = "\
    SELECT l.pid || ':' || l.virtualxid, floor(extract(epoch FROM a.xact_start))::bigint, 0 \
    FROM pg_locks l JOIN pg_stat_activity a ON a.pid = l.pid \
    WHERE l.locktype = 'virtualxid' AND l.virtualxid = l.virtualtransaction AND l.pid <> pg_backend_pid() \
      AND a.datname = current_database() AND a.usesysid IS NOT NULL \
    UNION ALL SELECT transaction::text, NULL, 1 FROM pg_prepared_xacts WHERE database = current_database()";

/// A standby's snapshot lists no ids, and ends at the last that has ended; `age` counts on to the last in the log.
/// The limit is for savepoints, whose ids follow their transaction's.
const OPEN_AT_PRIMARY: &str = "\
    SELECT id, NULL, 0 FROM txid_current_snapshot() AS s, generate_series(txid_snapshot_xmin(s), \
      txid_snapshot_xmax(s) + age((txid_snapshot_xmax(s) % 4294967296)::text::xid) - 1) AS id \
    WHERE txid_status(id) = 'in progress' LIMIT 10000";

/// A row that can be seen though its transaction has not ended is this one's. The server fails if it is asked
/// about an id that it has not given out, which a frozen row may seem to have.
const IS_OWN_ROW: &str = "\
    CASE WHEN age(xmin) > 0 THEN false \
    WHEN txid_current() - age(xmin) >= txid_snapshot_xmax(txid_current_snapshot()) THEN true \
    ELSE txid_status(txid_current() - age(xmin)) = 'in progress' END";

impl Session {
    /// `None` for a view, and where a foreign table may hold rows: those have no `xmin` of this server's.
    pub fn test_for_own_rows(&mut self, name: &TableName) -> Result<Option<&'static str>> {
        let Some(relation) = self.relation(name)?.filter(|_| self.version >= 100_000) else {
            return Ok(None);
        };
        // The transaction must have its id before `age` is first called.
        let can_tell = self.value(&format!(
            "SELECT txid_current() FROM pg_class WHERE oid = {} AND relkind IN ('r', 'p') AND has_table_privilege(oid, 'SELECT') \
             AND NOT (relhassubclass AND EXISTS (SELECT FROM pg_inherits JOIN pg_foreign_table ON ftrelid = inhrelid))",
            relation.oid
        ))?;
        Ok(can_tell.map(|_| IS_OWN_ROW))
    }

    /// A view's lock reaches its tables, from 11 on, if its owner may change them all.
    pub fn lock_out_writers(&mut self, view: &TableName) -> Result<()> {
        if self.version < 110_000 {
            return Ok(());
        }
        self.execute("SAVEPOINT cdm_hold")?;
        match self.execute(&format!("LOCK TABLE {} IN SHARE ROW EXCLUSIVE MODE", self.table(view))) {
            Ok(()) => self.execute("RELEASE SAVEPOINT cdm_hold"),
            Err(error) if error.is_temporary() => Err(error),
            Err(_) => self.execute("ROLLBACK TO SAVEPOINT cdm_hold; RELEASE SAVEPOINT cdm_hold"),
        }
    }

    /// It needs no privilege on the table. DWS counts on its data nodes.
    pub fn changed_in_transaction(&mut self, name: &TableName) -> Result<Option<u64>> {
        if self.settings.is_dws {
            return Ok(None);
        }
        let rows = self.value(&format!(
            "WITH RECURSIVE family (member) AS (\
               SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = {} AND c.relname = {} \
               UNION SELECT inhrelid FROM pg_inherits, family WHERE inhparent = member) \
             SELECT sum(pg_stat_get_xact_tuples_deleted(member) + pg_stat_get_xact_tuples_updated(member)) FROM family \
             WHERE current_setting('track_counts')::bool",
            literal(name.schema.as_deref().unwrap_or_default()),
            literal(&name.name)
        ))?;
        Ok(rows.and_then(|rows| rows.parse().ok()))
    }

    pub fn open_transactions(&mut self) -> Result<Writers> {
        // DWS shows only the sessions of one coordinator.
        if self.settings.is_dws {
            return Ok(Writers::Unknown);
        }
        let is_standby = self.value("SELECT pg_is_in_recovery()")?.as_deref() == Some("t");
        match self.query(if is_standby { OPEN_AT_PRIMARY } else { OPEN }).map(cdm_sql::transactions) {
            Ok(open) if is_standby => Ok(Writers::Partly(open)),
            Ok(open) => Ok(Writers::Listed(open)),
            Err(error) if error.is_temporary() => Err(error),
            // A site may have revoked these views, and before 10 there is no `txid_status`.
            Err(_) => Ok(Writers::Unknown),
        }
    }
}

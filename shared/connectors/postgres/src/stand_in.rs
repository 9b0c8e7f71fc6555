//! Faster ways to fill a large table that the transaction has created: through a stand-in, or anew with `COPY FREEZE`.

use cdm_base::{Error, Result, interrupt};
use cdm_rows::TableName;
use cdm_rows::sql::Dialect;
use cdm_sql::Connection;
use cdm_sql::ahead::Rows;
use cdm_stage::messages;

use crate::session::{Session, literal};

/// Nothing follows the statements or the changed rows, and the server is not one of those that only resemble PostgreSQL.
const IS_UNWATCHED: &str = "\
    NOT EXISTS (SELECT FROM pg_event_trigger WHERE evtenabled <> 'D') AND NOT EXISTS (SELECT FROM pg_publication) \
    AND NOT EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database()) \
    AND version() ~ '^PostgreSQL' AND version() !~ 'Greenplum|Cloudberry|-YB-'";

/// Whoever has set a limit needs the few connections for other things.
const HAS_ROOM: &str = "\
    (SELECT rolconnlimit FROM pg_roles WHERE rolname = session_user) < 0 \
    AND (SELECT datconnlimit FROM pg_database WHERE datname = current_database()) < 0";

/// What has a lower id came with the server, so every connection sees it.
const FIRST_OWN_OID: u32 = 16384;

impl Session {
    /// Emptying a table allows `COPY FREEZE`, as creating it does.
    pub fn truncate_for_freezing(&mut self, name: &TableName) -> Result<()> {
        if self.fresh.is_some() || self.version < 120_000 {
            return Ok(());
        }
        let table = self.table(name);
        let is_plain = format!(
            "SELECT 1 FROM pg_class WHERE oid = {}::regclass AND relkind = 'r' AND pg_relation_size(oid) = 0 AND {IS_UNWATCHED}",
            literal(&table)
        );
        if self.try_query(&is_plain)?.unwrap_or_default().is_empty() {
            return Ok(());
        }
        let truncate = format!("TRUNCATE ONLY {table}");
        self.create_for_freezing(table, &[truncate])
    }

    /// Row security hides its rows from those whom default privileges let in, since the table may yet get policies.
    /// Autovacuum would hold a lock that the adoption needs.
    pub fn stand_in_creation(&mut self, name: &TableName, stand_in: &TableName) -> Result<Option<String>> {
        if self.version < 120_000 || self.pooled.is_some() {
            return Ok(None);
        }
        let rows = self.try_query(&format!(
            "SELECT format('CREATE TABLE %1$s (%2$s) WITH (%3$sautovacuum_enabled = false); ALTER TABLE %1$s ENABLE ROW LEVEL SECURITY', \
               {stand_in}, columns, (SELECT string_agg(format('%s=%L, ', option_name, option_value), '') FROM pg_options_to_table(reloptions))) \
             FROM pg_class c, LATERAL (\
               SELECT string_agg(concat(quote_ident(attname), ' ', format_type(atttypid, atttypmod), repeat('[]', attndims - 1), \
                   (SELECT format(' COLLATE %s.%I', collnamespace::regnamespace, collname) FROM pg_collation o \
                     WHERE o.oid = attcollation AND o.oid <> typcollation), \
                   (SELECT format(' CONSTRAINT %I', conname) FROM pg_constraint \
                     WHERE conrelid = attrelid AND contype = 'n' AND conkey = ARRAY[attnum]), \
                   CASE WHEN attnotnull THEN ' NOT NULL' END), ', ' ORDER BY attnum), \
                 bool_and(atttypid < {FIRST_OWN_OID} AND attcollation < {FIRST_OWN_OID} AND attgenerated = '' AND {compression} = '' \
                   AND attstorage = typstorage AND coalesce(attstattarget, -1) = -1 AND attoptions IS NULL) \
               FROM pg_attribute, pg_type t WHERE attrelid = c.oid AND attnum > 0 AND t.oid = atttypid) AS own (columns, are_plain) \
             WHERE c.oid = {table}::regclass AND are_plain AND relkind = 'r' AND relpersistence = 'p' AND NOT relhasindex AND relchecks = 0 \
               AND coalesce(reloptions::text, '') !~ 'autovacuum_enabled' AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid) \
               AND {IS_UNWATCHED} AND {HAS_ROOM}",
            stand_in = literal(&self.table(stand_in)),
            table = literal(&self.table(name)),
            compression = self.since(14, "attcompression", "''"),
        ))?;
        Ok(rows.unwrap_or_default().into_iter().flatten().next())
    }

    pub fn replace_by_stand_in(
        &mut self,
        name: &TableName,
        stand_in: &TableName,
        keeps_indexes: bool,
    ) -> Result<Vec<String>> {
        let (table, stand_in) = (self.table(name), self.table(stand_in));
        let swap =
            self.query(&swap_statements(&table, &stand_in, &self.quote(&name.name), keeps_indexes))?.concat();
        if !swap.is_empty() {
            let indexes = format!(
                "SELECT relname FROM pg_index, pg_class c WHERE indrelid = {}::regclass AND c.oid = indexrelid",
                literal(&table)
            );
            match self.try_query(&format!("{}; {indexes}", swap.join("; ")))? {
                Ok(indexes) => return Ok(indexes.concat()),
                // A later table may inherit from it, or a backup have locked the stand-in.
                Err(error) => {
                    messages::verbose(format_args!("copying the rows of {name} from {stand_in}: {error}"))
                }
            }
        }
        self.execute(&format!("INSERT INTO {table} OVERRIDING SYSTEM VALUE SELECT * FROM {stand_in}"))?;
        Ok(Vec::new())
    }

    /// The inner error is a refusal, after which the transaction goes on. A table that is fresh stays so.
    fn try_query(&mut self, sql: &str) -> Result<Result<Rows, Error>> {
        let fresh = self.fresh.take();
        self.defer("SAVEPOINT cdm_try")?;
        let outcome = self.query(&format!("{sql}; RELEASE SAVEPOINT cdm_try"));
        if outcome.is_err() {
            interrupt::check()?;
            if self.execute("ROLLBACK TO SAVEPOINT cdm_try; RELEASE SAVEPOINT cdm_try").is_err() {
                return outcome.map(Ok);
            }
        }
        self.fresh = fresh;
        Ok(outcome)
    }
}

/// A query for the statements that drop a table, and give its stand-in all that it had. There are none if it has rows.
fn swap_statements(table: &str, stand_in: &str, own_name: &str, keeps_indexes: bool) -> String {
    let swap = literal(&format!(
        "DROP TABLE {table}; ALTER TABLE {stand_in} RENAME TO {own_name}; \
         ALTER TABLE {table} DISABLE ROW LEVEL SECURITY, RESET (autovacuum_enabled)"
    ));
    let (table, stand_in) = (literal(table), literal(stand_in));
    format!(
        "WITH columns AS (SELECT * FROM pg_attribute WHERE attrelid = {table}::regclass AND attnum > 0), \
         sequences AS (SELECT * FROM columns, pg_depend, pg_sequence WHERE classid = 'pg_class'::regclass AND refclassid = classid \
           AND refobjid = attrelid AND refobjsubid = attnum AND seqrelid = objid), \
         steps (place, text) AS (\
           SELECT 1, format('ALTER SEQUENCE %s OWNED BY %s.%I', seqrelid::regclass, {stand_in}, attname) FROM sequences WHERE deptype = 'a' \
           UNION ALL SELECT 1, CASE WHEN conname IS NULL THEN format('DROP INDEX %s', indexrelid::regclass) \
               ELSE format('ALTER TABLE %s DROP CONSTRAINT %I', {stand_in}, conname) END \
             FROM pg_index LEFT JOIN pg_constraint ON conindid = indexrelid WHERE indrelid = {stand_in}::regclass AND NOT {keeps_indexes} \
           UNION ALL SELECT 2, {swap} \
           UNION ALL SELECT 3, format('ALTER TABLE %s RENAME CONSTRAINT %I TO %I', {table}, built.conname, own.conname) \
             FROM pg_constraint own, pg_constraint built WHERE own.conrelid = {table}::regclass AND own.contype = 'p' \
             AND built.conrelid = {stand_in}::regclass AND built.contype = 'p' \
           UNION ALL SELECT 3, format('ALTER TABLE %s ALTER %I SET DEFAULT %s', {table}, attname, pg_get_expr(adbin, adrelid)) \
             FROM columns, pg_attrdef WHERE adrelid = attrelid AND adnum = attnum \
           UNION ALL SELECT 3, format('ALTER TABLE %s ALTER %I ADD GENERATED %s AS IDENTITY \
               (SEQUENCE NAME %s.%I START WITH %s INCREMENT BY %s MINVALUE %s MAXVALUE %s CACHE %s%s)', {table}, attname, \
               CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, relnamespace::regnamespace, relname, \
               seqstart, seqincrement, seqmin, seqmax, seqcache, CASE WHEN seqcycle THEN ' CYCLE' END) \
             FROM sequences, pg_class c WHERE deptype = 'i' AND c.oid = seqrelid \
           UNION ALL SELECT 3, format('COMMENT ON %s IS %L', \
               coalesce('COLUMN ' || {table} || '.' || quote_ident(attname), 'TABLE ' || {table}), description) \
             FROM pg_description LEFT JOIN columns ON attnum = objsubid WHERE classoid = 'pg_class'::regclass AND objoid = {table}::regclass) \
         SELECT text FROM steps WHERE pg_relation_size({table}::regclass) = 0 ORDER BY place"
    )
}

//! PostgreSQL as a target.

use bytes::Bytes;
use cdm_base::{Result, fail, names, usage};
use cdm_rows::TableName;
use cdm_rows::sql::{self, Dialect};
use cdm_sql::statements;
use cdm_sql::{
    Access, Attempted, Claim, Connection, Destination, Existing, FreshLoad, Located, Numbered, Slot, Trigger,
    Writer, scratch,
};
use cdm_stage::messages;
use cdm_stream::{Column, Type};

use crate::array::MOST_DIMENSIONS;
use crate::catalog::check_name;
use crate::dialect;
use crate::encode::Encoder;
use crate::session::{Session, literal};
use crate::settings::Settings;
use crate::types::{self, PgType, Quirk};

impl Session {
    /// Also through other views.
    fn tables_of_view(&mut self, oid: &str) -> Result<Vec<TableName>> {
        let rows = self.query(&format!(
            "WITH RECURSIVE used (member) AS (SELECT {oid}::oid \
               UNION SELECT d.refobjid FROM used, pg_class v, pg_rewrite r, pg_depend d \
               WHERE v.oid = member AND v.relkind = 'v' AND r.ev_class = member AND d.objid = r.oid \
               AND d.classid = 'pg_rewrite'::regclass AND d.refclassid = 'pg_class'::regclass) \
             SELECT n.nspname::text, c.relname::text FROM used, pg_class c, pg_namespace n \
             WHERE c.oid = member AND n.oid = c.relnamespace AND c.relkind IN ('r', 'p', 'f')"
        ))?;
        Ok(rows.iter().map(|row| TableName { schema: Some(row[0].clone()), name: row[1].clone() }).collect())
    }
}

impl Writer for Session {
    type Settings = Settings;
    type Codec = Encoder;

    fn connect(settings: &Settings) -> Result<Self> {
        Self::open(settings)
    }

    fn ends_transaction(sql: &str) -> Option<String> {
        let ends = |[first, second]: &[String; 2]| match first.as_str() {
            "COMMIT" | "END" | "ABORT" | "VACUUM" => true,
            "ROLLBACK" => second != "TO",
            "PREPARE" => second == "TRANSACTION",
            _ => false,
        };
        statements::openings(sql, dialect::skipped).into_iter().find(ends).map(|[first, _]| first)
    }

    fn locate(&mut self, name: &TableName) -> Result<Located> {
        name.schema.iter().chain([&name.name]).try_for_each(|part| check_name(part))?;
        let (place, schema) = match name.schema.as_deref().map(literal) {
            Some(schema) => (format!("n.nspname = {schema}"), schema),
            None => ("pg_table_is_visible(c.oid)".into(), "current_schema()".into()),
        };
        // The table comes first, then its parents, then the schema that it would be created in.
        let rows = self.query(&format!(
            "WITH RECURSIVE family (member, depth) AS (\
               SELECT c.oid, 0 FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace \
               WHERE c.relname = {} AND {place} AND c.relkind IN ('r', 'p', 'v', 'm', 'f') \
               UNION SELECT inhparent, depth + 1 FROM pg_inherits, family WHERE inhrelid = member) \
             SELECT depth, n.nspname::text, c.relname::text, md5(c.oid::text || ARRAY(\
               SELECT attname::text || format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = c.oid ORDER BY attnum)::text), \
             array_to_string(ARRAY(SELECT word FROM unnest('{{SELECT,INSERT,UPDATE,DELETE}}'::text[]) AS word WHERE NOT \
               CASE word WHEN 'DELETE' THEN has_table_privilege(c.oid, word) ELSE has_any_column_privilege(c.oid, word) END), ' '), \
             CASE c.relkind WHEN 'v' THEN c.oid::text END \
             FROM family, pg_class c, pg_namespace n WHERE c.oid = member AND n.oid = c.relnamespace \
             UNION ALL SELECT NULL, nspname::text, NULL, NULL, NULL, NULL FROM pg_namespace WHERE nspname = {schema} ORDER BY 1",
            literal(&name.name)
        ))?;
        let Some(schema) = rows.first().map(|row| &row[1]).or(name.schema.as_ref()) else {
            fail!("the search path has no schema to create {name} in; use --table SCHEMA.TABLE")
        };
        let mut tables = rows.iter().filter(|row| !row[0].is_empty());
        let mut located = Located {
            name: TableName { schema: Some(schema.clone()), ..name.clone() },
            version: tables.next().map(|row| row[3].clone()),
            lacks_schema: rows.is_empty(),
            lacks: rows
                .first()
                .map(|row| row[4].split_whitespace().map(String::from).collect())
                .unwrap_or_default(),
            parents: tables
                .map(|row| TableName { schema: Some(row[1].clone()), name: row[2].clone() })
                .collect(),
            bases: Vec::new(),
        };
        if let Some(view) = rows.first().map(|row| &row[5]).filter(|oid| !oid.is_empty()) {
            for base in self.tables_of_view(view)? {
                located.parents.extend(self.locate(&base)?.parents);
                located.bases.push(base);
            }
        }
        Ok(located)
    }

    fn create_schema(&self, schema: &str) -> Result<String> {
        if self.version < 90_300 {
            fail!("schema {schema:?} does not exist; create it, or name another with --table");
        }
        Ok(format!("CREATE SCHEMA IF NOT EXISTS {}", self.quote(schema)))
    }

    fn inspect(&mut self, name: &TableName) -> Result<Option<Existing<Encoder>>> {
        let Some(relation) = self.relation(name)? else { return Ok(None) };
        let (mut slots, mut generated) = (Vec::new(), Vec::new());
        // Each is asked before any answer is needed, so that they can share a round trip.
        let attributes = self.attributes(&relation);
        let fixed = if self.version >= 100_000 {
            let always = format!("attrelid = {} AND attidentity = 'a'", relation.oid);
            self.query(&format!("SELECT attname FROM pg_attribute WHERE {always}")).map(|rows| rows.concat())
        } else {
            self.distribution_columns(&relation)
        };
        let (indexes, referrers) = (self.unique_indexes(&relation), self.referrers(&relation));
        let (attributes, fixed, indexes, referrers) = (attributes?, fixed?, indexes?, referrers?);
        for attribute in attributes {
            if attribute.is_generated {
                generated.push(attribute.column.name);
                continue;
            }
            let slot = self.slot(attribute.column, &attribute.spelled)?;
            slots.push(Slot {
                sql_type: attribute.spelled + &attribute.collation,
                has_default: attribute.has_default,
                is_fixed: fixed.contains(&slot.column.name),
                ..slot
            });
        }
        let key = indexes.iter().find(|index| index.is_primary).map(|index| index.columns.clone());
        Ok(Some(Existing {
            slots,
            key: key.unwrap_or_default(),
            unique: (relation.is_table && !self.settings.is_dws)
                .then(|| indexes.into_iter().map(|index| index.columns).collect()),
            generated,
            referrers,
            needs_insert: !relation.is_table || relation.has_policies,
            is_view: relation.is_view,
            may_keep_rows: !relation.is_table || relation.has_policies || relation.may_cancel_deletes,
            obstacle: None,
        }))
    }

    fn design(&mut self, fields: &[Column], key: &[usize]) -> Result<Vec<Slot<Encoder>>> {
        let design = |(at, field): (usize, &Column)| {
            check_name(&field.name)?;
            let spelled =
                self.own_type(field)?.unwrap_or_else(|| types::spell(&field.kind, self.settings.is_dws));
            let Column { kind, native, .. } = types::column(&field.name, &spelled);
            let is_counter = field.auto_increment && field.kind.is_number() && self.version >= 100_000;
            let slot = self.slot(Column { kind, native, ..field.clone() }, &spelled)?;
            // DWS spreads a new table by columns of its key.
            Ok(Slot { has_default: is_counter, is_fixed: self.settings.is_dws && key.contains(&at), ..slot })
        };
        fields.iter().enumerate().map(design).collect()
    }

    fn create(&self, name: &TableName, slots: &[Slot<Encoder>], key: &[usize]) -> Result<Vec<String>> {
        let mut parts: Vec<String> = slots.iter().map(|slot| self.definition(slot)).collect();
        if !key.is_empty() {
            parts.push(format!("PRIMARY KEY ({})", self.list_of(slots, key)));
        }
        let distribution =
            if self.settings.is_dws { self.distribution(name, slots, key)? } else { String::new() };
        let create =
            format!("CREATE TABLE {} (\n  {}\n){distribution}", self.table(name), parts.join(",\n  "));
        Ok([create].into_iter().chain(slots.iter().flat_map(|slot| self.amendments(name, slot))).collect())
    }

    fn add_key(&self, name: &TableName, slots: &[Slot<Encoder>], key: &[usize]) -> Option<String> {
        let plain = ["smallint", "integer", "bigint", "numeric", "uuid", "date", "text", "character varying"];
        let is_plain = |&at: &usize| {
            let (spelled, kind) = (&slots[at].sql_type, &slots[at].column.kind);
            !kind.is_nested()
                && plain.contains(&spelled.split_once('(').map_or(spelled.as_str(), |(name, _)| name))
        };
        (!self.settings.is_dws && !key.is_empty() && key.iter().all(is_plain)).then(|| {
            format!("ALTER TABLE {} ADD PRIMARY KEY ({})", self.table(name), self.list_of(slots, key))
        })
    }

    fn may_make_up(name: &str) -> bool {
        let stem = name.trim_end_matches(|next: char| next.is_ascii_digit());
        stem.ends_with("_seq") || stem.ends_with("_pkey")
    }

    fn free_name(&mut self, name: &TableName, new: &[&TableName]) -> Result<()> {
        let called = |own: &str| {
            format!(
                "c.relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = {}) AND c.relname = {}",
                literal(name.schema.as_deref().unwrap_or_default()),
                literal(own)
            )
        };
        let owner = self.value(&format!(
            "SELECT t.relname FROM pg_class c, pg_class t WHERE {} AND t.oid IN (\
               SELECT indrelid FROM pg_index WHERE indexrelid = c.oid UNION ALL SELECT refobjid FROM pg_depend \
               WHERE classid = 'pg_class'::regclass AND refclassid = classid AND objid = c.oid AND c.relkind = 'S')",
            called(&name.name)
        ))?;
        if !new.iter().any(|table| table.schema == name.schema && owner.as_ref() == Some(&table.name)) {
            return Ok(());
        }
        let mut number = 1;
        loop {
            let other = cdm_schema::ddl::short(&format!("{}{number}", name.name));
            if self.value(&format!("SELECT 1 FROM pg_class c WHERE {}", called(&other)))?.is_none() {
                return self.execute(&format!(
                    "ALTER TABLE {} RENAME TO {}",
                    self.table(name),
                    self.quote(&other)
                ));
            }
            number += 1;
        }
    }

    fn create_fresh(&mut self, name: &TableName, statements: &[String]) -> Result<()> {
        self.create_for_freezing(self.table(name), statements)
    }

    fn lanes(&mut self) -> usize {
        4
    }

    fn make_fresh(&mut self, name: &TableName) -> Result<()> {
        self.truncate_for_freezing(name)
    }

    fn design_stand_in(&mut self, name: &TableName, stand_in: &TableName) -> Result<Option<String>> {
        self.stand_in_creation(name, stand_in)
    }

    fn adopt_stand_in(
        &mut self,
        name: &TableName,
        stand_in: &TableName,
        keeps_indexes: bool,
    ) -> Result<Vec<String>> {
        self.replace_by_stand_in(name, stand_in, keeps_indexes)
    }

    fn load_fresh(&mut self, into: &Destination, text: Bytes) -> Result<FreshLoad> {
        self.copy_frozen(into, text)
    }

    fn takes_attempts(&mut self, text: &[u8]) -> Result<bool> {
        self.can_attempt(text)
    }

    fn attempt_each(&mut self, attempts: &[Vec<String>]) -> Result<Attempted> {
        self.attempt_in_block(attempts).map(|(attempted, _)| attempted)
    }

    fn load_each(&mut self, into: &Destination, parts: &[&str]) -> Result<Attempted> {
        self.insert_in_block(into, parts)
    }

    fn add_column(&self, name: &TableName, slot: &Slot<Encoder>, default: Option<&str>) -> Vec<String> {
        let default = default.map(|value| format!(" DEFAULT {value}")).unwrap_or_default();
        let add = format!("ALTER TABLE {} ADD COLUMN {}{default}", self.table(name), self.definition(slot));
        [add].into_iter().chain(self.amendments(name, slot)).collect()
    }

    fn widen(
        &mut self,
        name: &TableName,
        slot: &Slot<Encoder>,
        field: &Column,
    ) -> Result<Option<Slot<Encoder>>> {
        let (own, collation) =
            slot.sql_type.split_at(slot.sql_type.find(" COLLATE ").unwrap_or(slot.sql_type.len()));
        let spelled = match (PgType::parse(own), types::native(field).map(PgType::parse)) {
            (
                PgType { quirk: Quirk::Rounds(old), item, .. },
                Some(PgType { quirk: Quirk::Rounds(new), .. }),
            ) if new > old && item == field.kind && !item.is_number() => self.own_type(field)?,
            (PgType { quirk: Quirk::None | Quirk::Padded, .. }, _) if own != "oid" => {
                match cdm_sql::wider(&slot.column.kind, field) {
                    Some(kind) if kind == field.kind => Some(
                        self.own_type(field)?.unwrap_or_else(|| types::spell(&kind, self.settings.is_dws)),
                    ),
                    kind => kind.map(|kind| types::spell(&kind, self.settings.is_dws)),
                }
            }
            _ => None,
        };
        let Some(spelled) = spelled else { return Ok(None) };
        // Another type would lose the domain's checks.
        let is_domain = format!(
            "SELECT 1 FROM pg_attribute, pg_type t WHERE attrelid = {}::regclass AND attname = {} AND t.oid = atttypid AND typtype = 'd'",
            literal(&self.table(name)),
            literal(&slot.column.name)
        );
        if self.value(&is_domain)?.is_some() {
            return Ok(None);
        }
        let Column { kind, native, .. } = types::column("", &spelled);
        let wide = self.slot(Column { kind, native, ..slot.column.clone() }, &spelled)?;
        Ok(Some(Slot {
            sql_type: spelled + collation,
            has_default: slot.has_default,
            is_fixed: slot.is_fixed,
            ..wide
        }))
    }

    fn change_type(&mut self, name: &TableName, column: &str, sql_type: &str) -> Result<String> {
        Ok(format!("ALTER TABLE {} ALTER COLUMN {} TYPE {sql_type}", self.table(name), self.quote(column)))
    }

    fn foreign_keys(&mut self, name: &TableName) -> Result<Vec<cdm_sql::ForeignKey>> {
        self.relation(name)?.map_or(Ok(Vec::new()), |relation| self.references(&relation))
    }

    fn create_shared(&mut self, name: &TableName, create: &str) -> Result<bool> {
        let schema = literal(name.schema.as_deref().unwrap_or_default());
        if self.value(&format!("SELECT has_schema_privilege({schema}, 'CREATE')"))?.as_deref() != Some("t") {
            return Ok(false);
        }
        self.execute(create).map(|()| true)
    }

    fn analyse_staging(&mut self, staging: &str) -> Result<()> {
        if self.settings.is_dws {
            return Ok(());
        }
        self.execute(&format!("ANALYZE {staging}; SET LOCAL enable_seqscan = DEFAULT"))
    }

    fn index_staging(&mut self, stage: &str, first_column: &str, by_key: bool) -> Result<()> {
        // Statistics from when the table was small would have each inserted row scan all before it.
        let scans = if by_key { "off" } else { "DEFAULT" };
        let jit = self.since(11, "; SET LOCAL jit = off", "");
        // Inside a transaction, GaussDB and DWS before 8.1.1 analyse only temporary tables, which have no schema.
        let is_refused = self.settings.is_dws && stage.contains("\".\"");
        let analyze = if is_refused { String::new() } else { format!("; ANALYZE {stage}") };
        self.defer(&format!(
            "CREATE INDEX ON {stage} ({first_column}){analyze}; SET LOCAL enable_seqscan = {scans}{jit}"
        ))
    }

    /// After some errors of COPY, DWS cannot return to a savepoint.
    fn loads_outside_transaction(&mut self, schema: &str) -> Result<bool> {
        Ok(self.settings.is_dws && self.may_create_in(schema)?)
    }

    fn exact_form(&self, slot: &Slot<Encoder>, field: &Column) -> Option<&'static str> {
        let is_plain = slot.sql_type == "text" || slot.sql_type.starts_with("character varying");
        // A field does not say what its collation was.
        let is_exact =
            !slot.sql_type.contains(" COLLATE ") && (is_plain || field.native == slot.column.native);
        (matches!(slot.column.kind, Type::String(_)) && !is_exact).then_some("?::text COLLATE \"C\"")
    }

    fn continue_free_sequence(&mut self, source: &cdm_schema::Object, home: Option<&str>) -> Result<()> {
        self.follow_sequence(source, home)
    }

    fn hold_view(&mut self, view: &TableName) -> Result<()> {
        self.lock_out_writers(view)
    }

    fn rows_changed(&mut self, name: &TableName) -> Result<Option<u64>> {
        self.changed_in_transaction(name)
    }

    fn own_rows(&mut self, name: &TableName) -> Result<Option<&'static str>> {
        self.test_for_own_rows(name)
    }

    fn continue_counters(&mut self, name: &TableName, columns: &[Numbered]) -> Result<Option<String>> {
        self.continue_sequences(name, columns).map(|()| None)
    }

    fn check_sees_all(&mut self, name: &TableName) -> Result<()> {
        self.check_target_policies(name)
    }

    fn try_claim(&mut self, claims: &[Claim]) -> Result<Option<Vec<String>>> {
        let attempt = |Claim { key, access }: &Claim| match access {
            Access::Shared => format!("pg_try_advisory_xact_lock_shared({key})"),
            Access::Exclusive => format!("pg_try_advisory_xact_lock({key})"),
        };
        let all = claims.iter().map(attempt).collect::<Vec<_>>().join(" AND ");
        if self.value(&format!("SAVEPOINT cdm_claim; SELECT {all}"))?.as_deref() == Some("t") {
            return self.defer("RELEASE SAVEPOINT cdm_claim").map(|()| Some(Vec::new()));
        }
        self.execute("ROLLBACK TO SAVEPOINT cdm_claim; RELEASE SAVEPOINT cdm_claim").map(|()| None)
    }

    fn triggers(&mut self, name: &TableName, events: &[&str]) -> Result<Vec<Trigger>> {
        let bits = [("INSERT", 4), ("DELETE", 8), ("UPDATE", 16)];
        let mask: u8 = bits.iter().filter(|(event, _)| events.contains(event)).map(|(_, bit)| bit).sum();
        // The trigger that stands for MySQL's ON UPDATE does not fire while changes are applied.
        let is_applying =
            self.since(10, "coalesce(current_setting('cdm.applying', true), '') = 'on'", "false");
        // Before 15, a partition's copy of a trigger counts as internal, as those of foreign keys do.
        let rows = self.query(&format!(
            "WITH RECURSIVE family (member) AS (\
               SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = {} AND c.relname = {} \
               UNION SELECT inhrelid FROM pg_inherits, family WHERE inhparent = member) \
             SELECT tgname, tgrelid::regclass, CASE tgenabled WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' END \
             FROM pg_trigger, family, pg_class c \
             WHERE tgrelid = member AND c.oid = member AND c.relkind <> 'v' AND (NOT tgisinternal OR tgconstraint = 0) \
             AND NOT (pg_get_triggerdef(pg_trigger.oid) LIKE '%''cdm.applying''%' AND {is_applying}) \
             AND tgtype & {mask} <> 0 AND (tgenabled = 'A' OR tgenabled = \
               CASE current_setting('session_replication_role') WHEN 'replica' THEN 'R' ELSE 'O' END::\"char\") ORDER BY 1, 2",
            literal(name.schema.as_deref().unwrap_or_default()),
            literal(&name.name)
        ))?;
        let trigger = |row: &Vec<String>| {
            let (alter, trigger) = (format!("ALTER TABLE ONLY {}", row[1]), self.quote(&row[0]));
            // A table with deferred checks pending cannot be altered.
            let settle = "SET CONSTRAINTS ALL IMMEDIATE";
            let switch = [
                format!("{alter} DISABLE TRIGGER {trigger}"),
                format!("{settle}; {alter} ENABLE {} TRIGGER {trigger}", row[2]),
            ];
            Trigger { name: row[0].clone(), switch: Some(switch) }
        };
        Ok(rows.iter().map(trigger).collect())
    }

    fn try_lock(&mut self, id: u64) -> Result<bool> {
        Ok(self.session_lock(&format!("SELECT pg_try_advisory_lock({id})"))?.as_deref() == Some("t"))
    }

    fn unlock(&mut self, id: u64) -> Result<()> {
        self.session_lock(&format!("SELECT pg_advisory_unlock({id})")).map(drop)
    }

    fn scratch_tables(&mut self, schema: &str) -> Result<Vec<String>> {
        let (schema, like) = (literal(schema), scratch::LIKE);
        Ok(self
            .query(&format!(
                "SELECT tablename FROM pg_tables WHERE schemaname = {schema} AND tablename {like}"
            ))?
            .concat())
    }
}

/// A counter that cannot be an identity starts as a `bigserial`, for which the server names a sequence.
fn is_serial(slot: &Slot<Encoder>) -> bool {
    slot.has_default
        && (slot.column.nullable || !matches!(&*slot.sql_type, "smallint" | "integer" | "bigint"))
}

impl Session {
    fn slot(&mut self, column: Column, spelled: &str) -> Result<Slot<Encoder>> {
        let mut codec = Encoder {
            kind: PgType::parse(spelled),
            empty_is_null: self.empty_is_null,
            money: ('.', 0),
            nul: self.settings.nul,
        };
        if codec.kind.quirk == Quirk::Money {
            let locale = self.query("SELECT '1.5'::money::numeric = 1.5, 0::money::numeric")?.concat();
            let digits = locale[1].split_once('.').map_or(0, |(_, fraction)| fraction.len() as u32);
            codec.money = (if locale[0] == "t" { '.' } else { ',' }, digits);
        }
        Ok(Slot {
            column,
            codec,
            sql_type: spelled.into(),
            has_default: false,
            is_required: false,
            replaces_null: false,
            is_fixed: false,
        })
    }

    /// The type that a field had in PostgreSQL, if it still describes the field and this server has it.
    fn own_type(&mut self, field: &Column) -> Result<Option<String>> {
        let Some(spelled) = types::native(field).filter(|spelled| !spelled.contains('\0')) else {
            return Ok(None);
        };
        let (name, modifiers, dimensions) = types::take_apart(spelled);
        let is_plain = modifiers.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b',')
            || modifiers.bytes().all(|byte| byte.is_ascii_digit() || b",-".contains(&byte))
                && !modifiers.contains("--");
        let is_counted_otherwise = self.settings.is_dws && matches!(field.kind, Type::String(Some(_)));
        if !is_plain
            || is_counted_otherwise
            || dimensions > MOST_DIMENSIONS
            || PgType::parse(spelled).kind() != field.kind
        {
            return Ok(None);
        }
        // With a length it is called `character`.
        if spelled.trim_end_matches("[]") == "bpchar" {
            return Ok(Some(spelled.into()));
        }
        let is_field = |word| ["year", "month", "day", "hour", "minute", "second", "to"].contains(&word);
        let is_interval =
            name.strip_prefix("interval ").is_some_and(|fields| fields.split(' ').all(is_field));
        let known = format!(
            "SELECT 1 FROM pg_type WHERE format_type(oid, NULL) = {} AND typtype <> 'p'",
            literal(&name)
        );
        if !is_interval && !self.known_types.contains(&name) {
            if self.value(&known)?.is_none() {
                return Ok(None);
            }
            self.known_types.insert(name);
        }
        Ok(Some(spelled.into()))
    }

    fn definition(&self, slot: &Slot<Encoder>) -> String {
        let constraint = match (slot.has_default, slot.column.nullable) {
            (true, _) if is_serial(slot) => return format!("{} bigserial", self.quote(&slot.column.name)),
            (true, _) => " GENERATED BY DEFAULT AS IDENTITY",
            (false, false) => " NOT NULL",
            (false, true) => "",
        };
        // In DWS's Oracle mode the bare word means timestamp(0).
        let is_bare_date = self.settings.is_dws && slot.sql_type.trim_end_matches("[]") == "date";
        let schema = if is_bare_date { "pg_catalog." } else { "" };
        format!("{} {schema}{}{constraint}", self.quote(&slot.column.name), slot.sql_type)
    }

    /// What a column's definition cannot say.
    fn amendments(&self, table: &TableName, slot: &Slot<Encoder>) -> Vec<String> {
        let retype = is_serial(slot).then(|| {
            let column = self.quote(&slot.column.name);
            let nulls =
                if slot.column.nullable { format!(", ALTER {column} DROP NOT NULL") } else { String::new() };
            format!("ALTER TABLE {} ALTER {column} TYPE {}{nulls}", self.table(table), slot.sql_type)
        });
        retype.into_iter().chain(self.comment(table, slot)).collect()
    }

    fn comment(&self, table: &TableName, slot: &Slot<Encoder>) -> Option<String> {
        let (column, comment) = (self.quote(&slot.column.name), literal(slot.column.comment.as_ref()?));
        Some(format!("COMMENT ON COLUMN {}.{column} IS {comment}", self.table(table)))
    }

    fn list_of(&self, slots: &[Slot<Encoder>], chosen: &[usize]) -> String {
        sql::list(self, chosen.iter().map(|&at| slots[at].column.name.as_str()))
    }

    /// DWS's clause for spreading a table over its nodes.
    fn distribution(&self, table: &TableName, slots: &[Slot<Encoder>], key: &[usize]) -> Result<String> {
        let find =
            |name: &String| names::find("field", name, slots.iter().map(|slot| slot.column.name.as_str()));
        let chosen = self.settings.distribute_by.iter().map(find).collect::<Result<Vec<_>>>()?;
        if !key.is_empty() && !chosen.iter().all(|column| key.contains(column)) {
            usage!(
                "--dws-distribute-by: DWS can spread {table} only by columns of its key, {}",
                self.list_of(slots, key)
            );
        }
        let columns = self.list_of(slots, if chosen.is_empty() { key } else { &chosen });
        if columns.is_empty() {
            messages::warn(format_args!(
                "{table} has no key, so DWS chooses how to spread it, which may skew it; see --dws-distribute-by"
            ));
            return Ok(String::new());
        }
        if !chosen.is_empty() && chosen.len() != key.len() {
            messages::warn(format_args!(
                "{table} is spread by {columns}: values that repeat often will skew it"
            ));
        }
        Ok(format!(" DISTRIBUTE BY HASH ({columns})"))
    }
}

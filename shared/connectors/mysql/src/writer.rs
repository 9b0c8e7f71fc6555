//! MySQL as a target.

use std::collections::HashMap;

use cdm_base::{Result, fail};
use cdm_rows::TableName;
use cdm_rows::sql::{self, Dialect};
use cdm_sql::statements;
use cdm_sql::{
    Access, Attempted, Claim, Connection, Destination, Existing, Located, Numbered, Slot, Trigger, Writer,
    scratch,
};
use cdm_stream::{Column, Type};

use crate::batch::{self, INCOMPLETE_ROLLBACK};
use crate::catalog::Referrers;
use crate::encode::Encoder;
use crate::hidden::DENIED;
use crate::session::{Session, literal};
use crate::settings::Settings;
use crate::types::{self, MyType, Spelling};
use crate::{bulk, collations, counters, dialect, errors};

const INDEX_BYTES: u32 = 3072;
/// Of the 65,535 bytes that a row may declare, what VARCHAR columns may take.
const VARCHAR_BYTES: u32 = 60_000;
const LONGEST_COMMENT: usize = 1024;
/// Under these, texts that differ in any way are different keys. The first that the server has is used.
const EXACT_COLLATIONS: [&str; 2] = ["utf8mb4_nopad_bin", "utf8mb4_0900_bin"];
const LONGEST_NAME: usize = 64;
/// The server's locks are all exclusive. So a shared claim is any one of this many locks, and an
/// exclusive claim is one more. Each side takes its lock first, and then looks at the other's.
const MOST_SHARERS: usize = 64;
const CLAIMS_AT_ONCE: usize = 100;

impl Session {
    /// With its definition, if it is a view that the account may look into.
    fn locate_alone(&mut self, name: &TableName) -> Result<(Located, String)> {
        let name = self.qualify(name)?;
        check_name(&name.name)?;
        let (schema, table) = (literal(name.schema.as_deref().unwrap_or_default()), literal(&name.name));
        let stored = |name: &str| format!("IF(@@lower_case_table_names = 0, {name}, LOWER({name}))");
        let row = self
            .query(&format!(
                "SELECT {}, {}, (SELECT SUM(CRC32(CONCAT_WS(' ', COLUMN_NAME, COLUMN_TYPE, COLLATION_NAME))) \
                 FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = {schema} AND TABLE_NAME = {table}), \
                 (SELECT COUNT(*) FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = {schema}), \
                 (SELECT MAX(VIEW_DEFINITION) FROM information_schema.VIEWS WHERE TABLE_SCHEMA = {schema} AND TABLE_NAME = {table})",
                stored(&schema),
                stored(&table)
            ))?
            .concat();
        let located = Located {
            name: TableName { schema: Some(row[0].clone()), name: row[1].clone() },
            version: Some(row[2].clone()).filter(|sum| !sum.is_empty()),
            lacks_schema: row[2].is_empty() && row[3] == "0",
            parents: Vec::new(),
            bases: Vec::new(),
            lacks: Vec::new(),
        };
        Ok((located, row[4].clone()))
    }
}

impl Writer for Session {
    type Settings = Settings;
    type Codec = Encoder;

    fn connect(settings: &Settings) -> Result<Self> {
        let mut session = Self::open(settings)?;
        session.relax_for_writing()?;
        Ok(session)
    }

    fn lanes(&mut self) -> usize {
        // An account with a limit needs its few connections for other things. Not every relative has the variable.
        let limit = self.value("SELECT @@max_user_connections");
        if limit.is_ok_and(|limit| limit.as_deref() == Some("0")) { 4 } else { 1 }
    }

    fn ends_transaction(sql: &str) -> Option<String> {
        let ends = |[first, second]: &[String; 2]| match first.as_str() {
            "INSERT" | "UPDATE" | "DELETE" | "REPLACE" | "SELECT" | "WITH" | "SET" | "DO" | "CALL" => false,
            "PREPARE" | "EXECUTE" | "DEALLOCATE" | "SIGNAL" | "SHOW" => false,
            "CREATE" | "DROP" => second != "TEMPORARY",
            _ => true,
        };
        statements::openings(sql, dialect::skipped).into_iter().find(ends).map(|[first, _]| first)
    }

    fn locate(&mut self, name: &TableName) -> Result<Located> {
        let (mut located, definition) = self.locate_alone(name)?;
        let mut waiting = cdm_sql::mysql::named_tables(&definition);
        while let Some(name) = waiting.pop() {
            if check_name(&name.name).is_err() {
                continue;
            }
            // The account may not be allowed to see it, and its claim counts all the same.
            let (base, definition) = self.locate_alone(&name)?;
            if base.name != located.name && !located.bases.contains(&base.name) {
                waiting.extend(cdm_sql::mysql::named_tables(&definition));
                located.bases.push(base.name);
            }
        }
        Ok(located)
    }

    fn create_schema(&self, schema: &str) -> Result<String> {
        fail!(
            "database {schema:?} does not exist; create it, or name another with --table 'DATABASE.${{tableName}}'"
        )
    }

    fn inspect(&mut self, name: &TableName) -> Result<Option<Existing<Encoder>>> {
        let Some(relation) = self.relation(name)? else { return Ok(None) };
        let (mut slots, mut generated) = (Vec::new(), Vec::new());
        // Each is asked before any answer is needed, so that they can share a round trip.
        let (attributes, indexes) = (self.attributes(&relation), self.unique_indexes(&relation));
        let (referrers, has_transactions) =
            (self.referrers(&relation), self.has_transactions(&relation.engine));
        for attribute in attributes? {
            match attribute.is_generated {
                true => generated.push(attribute.column.name),
                false => slots.push(Slot {
                    is_required: attribute.is_required,
                    ..self.slot(attribute.column, attribute.spelled, attribute.has_default)
                }),
            }
        }
        let indexes = indexes?;
        let key = indexes.iter().find(|index| index.is_primary).map(|index| index.columns.clone());
        // Grouping looks only at the start of a TEXT or BLOB, so it could take two such keys for one.
        let is_long = |name: &String| {
            let spelling = slots
                .iter()
                .find(|slot| slot.column.name == *name)
                .and_then(|slot| Spelling::parse(&slot.sql_type));
            spelling
                .is_some_and(|spelling| spelling.name.ends_with("text") || spelling.name.ends_with("blob"))
        };
        let unique = indexes
            .into_iter()
            .map(|index| index.columns)
            .filter(|columns| !columns.iter().any(is_long))
            .collect();
        let engine = &relation.engine;
        Ok(Some(Existing {
            key: key.unwrap_or_default(),
            unique: Some(unique).filter(|_| !engine.is_empty()),
            generated,
            referrers: referrers?,
            needs_insert: engine.is_empty(),
            is_view: engine.is_empty(),
            may_keep_rows: false,
            obstacle: (!has_transactions?).then(|| {
                format!(
                    "uses {engine}, which cannot undo a failed write; convert it to InnoDB, or use --recreate"
                )
            }),
            slots,
        }))
    }

    fn design(&mut self, fields: &[Column], key: &[usize]) -> Result<Vec<Slot<Encoder>>> {
        let fields = &types::as_created(fields, key, self.settings.datetime_zone.is_some());
        let (mut slots, mut room) = (Vec::new(), VARCHAR_BYTES);
        let counter = counters::chosen(fields, key);
        let mut names = HashMap::new();
        for (index, field) in fields.iter().enumerate() {
            check_name(&field.name)?;
            if let Some(other) = names.insert(field.name.to_lowercase(), &field.name) {
                fail!("fields {other:?} and {:?} would be the same column; see cdm-map --rename", field.name);
            }
            let share = key.contains(&index).then(|| key_share(fields, key));
            let spelled = match self.own_type(field, share.is_some())? {
                Some(spelled) => spelled,
                None => {
                    let kind = match field.kind {
                        Type::String(Some(length)) if share.is_none() && length > room / 4 => &Type::TEXT,
                        ref kind => kind,
                    };
                    self.with_exact_collation(&types::spell(kind, share))?
                }
            };
            let Column { kind, native, .. } = types::column(&field.name, &spelled);
            if let Type::String(Some(length)) = kind {
                room = room.saturating_sub(length.saturating_mul(4));
            }
            let is_counter = counter == Some(index) && kind.integer_range().is_some();
            slots.push(self.slot(Column { kind, native, ..field.clone() }, spelled, is_counter));
        }
        Ok(slots)
    }

    fn create(&self, name: &TableName, slots: &[Slot<Encoder>], key: &[usize]) -> Result<Vec<String>> {
        let mut parts: Vec<String> = slots.iter().map(|slot| self.definition(slot)).collect();
        if !key.is_empty() {
            parts.push(format!(
                "PRIMARY KEY ({})",
                sql::list(self, key.iter().map(|&at| slots[at].column.name.as_str()))
            ));
        }
        // AUTO_INCREMENT has to lead an index.
        if let Some(counter) =
            slots.iter().position(|slot| slot.has_default).filter(|at| key.first() != Some(at))
        {
            parts.push(format!("KEY ({})", self.quote(&slots[counter].column.name)));
        }
        Ok(vec![format!("CREATE TABLE {} (\n  {}\n) ENGINE = InnoDB", self.table(name), parts.join(",\n  "))])
    }

    fn takes_attempts(&mut self, text: &[u8]) -> Result<bool> {
        Ok(bulk::is_plain(text))
    }

    fn attempt_each(&mut self, attempts: &[Vec<String>]) -> Result<Attempted> {
        self.attempt_together(attempts)
    }

    fn load_each(&mut self, into: &Destination, parts: &[&str]) -> Result<Attempted> {
        self.insert_together(into, parts)
    }

    fn keep_referrers(&mut self, is_on: bool) {
        self.referrers = Referrers::new(is_on);
    }

    fn add_column(&self, name: &TableName, slot: &Slot<Encoder>, default: Option<&str>) -> Vec<String> {
        let default = default.map(|value| self.default_clause(&slot.sql_type, value)).unwrap_or_default();
        vec![format!("ALTER TABLE {} ADD COLUMN {}{default}", self.table(name), self.definition(slot))]
    }

    fn widen(
        &mut self,
        _name: &TableName,
        slot: &Slot<Encoder>,
        field: &Column,
    ) -> Result<Option<Slot<Encoder>>> {
        Ok(crate::widen::wider(&slot.sql_type, field).map(|spelled| {
            let Column { kind, native, .. } = types::column("", &spelled);
            let wide = self.slot(Column { kind, native, ..slot.column.clone() }, spelled, slot.has_default);
            Slot { is_required: slot.is_required, ..wide }
        }))
    }

    fn change_type(&mut self, name: &TableName, column: &str, sql_type: &str) -> Result<String> {
        match self.modify_column(name, column, sql_type)? {
            Some(statement) => Ok(statement),
            None => fail!("column {column:?} is too narrow, and cannot be widened here; alter it by hand"),
        }
    }

    fn foreign_keys(&mut self, name: &TableName) -> Result<Vec<cdm_sql::ForeignKey>> {
        self.references(name)
    }

    /// The server checks the privilege to drop a table before it looks for the table.
    fn create_shared(&mut self, name: &TableName, create: &str) -> Result<bool> {
        let drop = format!("DROP TABLE IF EXISTS {}", self.table(name));
        match self.run_all(&[&drop, create])?.1 {
            None => Ok(true),
            Some(mysql::Error::MySqlError(said)) if DENIED.contains(&said.code) => Ok(false),
            Some(error) => Err(errors::classify(error).into()),
        }
    }

    /// If its transaction has created one, MariaDB warns at every rollback of changes that stay.
    fn create_temporary(&mut self, create: &str, has_written: bool) -> Result<()> {
        if has_written {
            return self.execute(&format!("SET @cdm_has_temporary = 1; {create}"));
        }
        self.execute(&format!("COMMIT; {create}; START TRANSACTION"))
    }

    /// Grouping would otherwise look at only the first kilobyte of a key.
    fn index_staging(&mut self, _stage: &str, _first_column: &str, by_key: bool) -> Result<()> {
        if by_key {
            self.defer("SET SESSION max_sort_length = CAST(GREATEST(@@max_sort_length, 8192) AS UNSIGNED)")
        } else {
            Ok(())
        }
    }

    fn exact_form(&self, slot: &Slot<Encoder>, field: &Column) -> Option<&'static str> {
        let collation = Spelling::parse(&slot.sql_type)?.collation?;
        let at_source =
            types::native(field).and_then(Spelling::parse).and_then(|spelling| spelling.collation);
        let is_alike = at_source == Some(collation)
            || at_source.and_then(collations::equivalent).as_deref() == Some(collation);
        (!EXACT_COLLATIONS.contains(&collation) && !is_alike).then_some("CAST(? AS BINARY)")
    }

    fn continue_free_sequence(&mut self, source: &cdm_schema::Object, home: Option<&str>) -> Result<()> {
        self.follow_sequence(source, home)
    }

    fn unseen_referrers(
        &mut self,
        name: &TableName,
        shown: &[cdm_sql::Referrer],
        filter: &str,
    ) -> Result<cdm_sql::Unseen> {
        self.find_unseen_referrers(name, shown, filter)
    }

    fn unseen_behind_view(
        &mut self,
        view: &TableName,
        bases: &[TableName],
        shown: &[cdm_sql::Referrer],
    ) -> Result<cdm_sql::Unseen> {
        self.find_unseen_behind(view, bases, shown)
    }

    fn check_triggers(&mut self, name: &TableName, events: &[&str]) -> Result<()> {
        self.check_zone_of_triggers(name, events)
    }

    fn continue_counters(&mut self, name: &TableName, columns: &[Numbered]) -> Result<Option<String>> {
        self.continue_numbering(name, columns)
    }

    fn respell(&mut self, sql: &str, tables: &[TableName], fields: &[Column]) -> Result<String> {
        if self.zone.missing.is_none() {
            return self.respell_sql(sql, tables, fields);
        }
        // MySQL's catalog is InnoDB's, so a look at it would begin the transaction's snapshot before the rows are staged.
        self.spare()?.respell_sql(sql, tables, fields)
    }

    fn without_key_checks(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.execute(dialect::CHECKS_OFF)?;
        work(self)?;
        self.execute(dialect::CHECKS_ON)
    }

    fn delete_leaves(&mut self, deletes: &[String]) -> Result<(), cdm_sql::Fault> {
        let mut has_deleted = true;
        while std::mem::take(&mut has_deleted) {
            for delete in deletes {
                self.execute(&delete.replacen("DELETE", "DELETE IGNORE", 1))?;
                has_deleted |= self.connection.affected_rows() > 0;
            }
        }
        Ok(())
    }

    fn roll_back(&mut self, statements: &[String]) -> Result<()> {
        // Nothing that was deferred may keep a whole transaction from ending.
        if statements == ["ROLLBACK"] {
            self.deferred.clear();
        }
        for statement in statements {
            self.execute(statement)?;
            if self.connection.warnings() > 0
                && self.query("SHOW WARNINGS")?.iter().any(|warning| warning[1] == INCOMPLETE_ROLLBACK)
                && !self.warns_of_temporary_table()?
            {
                return Err(batch::incomplete_rollback());
            }
        }
        Ok(())
    }

    fn keeps_history(&mut self, name: &TableName) -> Result<bool> {
        Ok(self.relation(name)?.is_some_and(|relation| relation.is_versioned))
    }

    /// Only DROP TRIGGER would turn one off, for every session, and a kill would lose it.
    fn triggers(&mut self, name: &TableName, events: &[&str]) -> Result<Vec<Trigger>> {
        let names = self.query(&format!(
            "SELECT TRIGGER_NAME FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = {} \
             AND EVENT_OBJECT_TABLE = {} AND EVENT_MANIPULATION IN ('{}') ORDER BY 1",
            literal(name.schema.as_deref().unwrap_or_default()),
            literal(&name.name),
            events.join("', '")
        ))?;
        Ok(names.concat().into_iter().map(|name| Trigger { name, switch: None }).collect())
    }

    fn written_by_triggers(&mut self, tables: &[TableName]) -> Result<Option<String>> {
        let pair = |name: &TableName| {
            format!("({}, {})", literal(name.schema.as_deref().unwrap_or_default()), literal(&name.name))
        };
        self.value(&format!(
            "SELECT t.TABLE_NAME FROM information_schema.TRIGGERS g, information_schema.TABLES t, information_schema.ENGINES e \
             WHERE (g.EVENT_OBJECT_SCHEMA, g.EVENT_OBJECT_TABLE) IN ({}) AND t.TABLE_SCHEMA = g.EVENT_OBJECT_SCHEMA \
             AND e.ENGINE = t.ENGINE AND e.TRANSACTIONS <> 'YES' AND LOCATE(t.TABLE_NAME, g.ACTION_STATEMENT) > 0 LIMIT 1",
            tables.iter().map(pair).collect::<Vec<_>>().join(", ")
        ))
    }

    fn try_claim(&mut self, claims: &[Claim]) -> Result<Option<Vec<String>>> {
        let mut release = Vec::new();
        // The first goes by itself, so that two runs which want the same tables do not each get some.
        let (first, others) = claims.split_at(claims.len().min(1));
        for claims in [first].into_iter().chain(others.chunks(CLAIMS_AT_ONCE)) {
            let (locks, selects): (Vec<_>, Vec<_>) = claims.iter().map(claim_locks).unzip();
            let mut has_all = true;
            for (own, answer) in locks.iter().zip(self.query_each(&selects)?) {
                let row = answer?.concat();
                let taken = row[0].parse::<usize>().ok();
                release.extend(taken.map(|at| format!("DO RELEASE_LOCK({})", own[at])));
                has_all &= taken.is_some() && row[1] == "1";
            }
            if !has_all {
                if !release.is_empty() {
                    self.execute(&release.join("; "))?;
                }
                return Ok(None);
            }
        }
        Ok(Some(release))
    }

    fn try_lock(&mut self, id: u64) -> Result<bool> {
        Ok(self.value(&format!("SELECT GET_LOCK('cdm_{id:016x}', 0)"))?.as_deref() == Some("1"))
    }

    fn unlock(&mut self, id: u64) -> Result<()> {
        self.execute(&format!("DO RELEASE_LOCK('cdm_{id:016x}')"))
    }

    fn scratch_tables(&mut self, schema: &str) -> Result<Vec<String>> {
        let chosen = format!("TABLE_SCHEMA = {} AND TABLE_NAME {}", literal(schema), scratch::LIKE);
        Ok(self.query(&format!("SELECT TABLE_NAME FROM information_schema.TABLES WHERE {chosen}"))?.concat())
    }
}

/// The locks of which a claim needs one, and a query for which it got and whether the other side's are free.
fn claim_locks(Claim { key, access }: &Claim) -> (Vec<String>, String) {
    let sole = vec![format!("'cdm_table_{key:016x}'")];
    let sharers = (0..MOST_SHARERS).map(|at| format!("'cdm_table_{key:016x}_{at}'")).collect();
    let (own, others) = if *access == Access::Shared { (sharers, sole) } else { (sole, sharers) };
    let take = |(at, lock): (usize, &String)| format!("WHEN GET_LOCK({lock}, 0) THEN {at}");
    let is_free =
        |lock: &String| format!("COALESCE(IS_USED_LOCK({lock}), CONNECTION_ID()) = CONNECTION_ID()");
    let select = format!(
        "SELECT CASE {} END, {}",
        own.iter().enumerate().map(take).collect::<Vec<_>>().join(" "),
        others.iter().map(is_free).collect::<Vec<_>>().join(" AND ")
    );
    (own, select)
}

/// A new table would otherwise meet this refusal only when it is renamed, after all its rows.
fn check_name(name: &str) -> Result<()> {
    let is_held = |letter: char| ('\u{1}'..='\u{ffff}').contains(&letter);
    if !(1..=LONGEST_NAME).contains(&name.chars().count())
        || name.ends_with(' ')
        || !name.chars().all(is_held)
    {
        fail!(
            "{name:?} cannot be a name in MySQL, which takes 1 to {LONGEST_NAME} characters, no emoji and no space at the end"
        );
    }
    Ok(())
}

/// The bytes of the primary key's index that one of its text columns may take.
fn key_share(fields: &[Column], key: &[usize]) -> u32 {
    let bytes = |part: &usize| match fields[*part].kind {
        Type::String(Some(length)) => Some(length.saturating_mul(4)),
        Type::String(None) | Type::Bytes => None,
        Type::Uuid => Some(144),
        _ => Some(32),
    };
    let fixed = key.iter().filter_map(bytes).fold(0, u32::saturating_add);
    let longest = key.iter().filter_map(bytes).max().unwrap_or(0);
    let open = key.iter().filter(|part| bytes(part).is_none()).count() as u32;
    match INDEX_BYTES.checked_sub(fixed) {
        Some(_) if open == 0 => INDEX_BYTES,
        Some(left) if left / open >= longest => left / open,
        _ => INDEX_BYTES / key.len() as u32,
    }
}

impl Session {
    /// Whether the temporary table explains an incomplete rollback, and no trigger could.
    pub fn warns_of_temporary_table(&mut self) -> Result<bool> {
        if self.value("SELECT @cdm_has_temporary")?.as_deref() != Some("1") {
            return Ok(false);
        }
        let tables = self.tables_with_fired_triggers()?;
        Ok(tables.is_empty() || self.written_by_triggers(&tables)?.is_none())
    }

    /// Those that this session has claimed in order to write them, and those that their triggers name.
    fn tables_with_fired_triggers(&mut self) -> Result<Vec<TableName>> {
        let listed = self.query(
            "SELECT EVENT_OBJECT_SCHEMA, EVENT_OBJECT_TABLE, ACTION_STATEMENT FROM information_schema.TRIGGERS",
        )?;
        let (mut fired, mut others) = (Vec::new(), Vec::new());
        for row in listed {
            let name = TableName { schema: Some(row[0].clone()), name: row[1].clone() };
            let key = Claim::key_of(&name);
            let locks = (0..MOST_SHARERS).map(|at| format!("_{at}")).chain([String::new()]);
            let holders: Vec<String> =
                locks.map(|end| format!("IS_USED_LOCK('cdm_table_{key:016x}{end}')")).collect();
            let is_claimed = self.value(&format!("SELECT CONNECTION_ID() IN ({})", holders.join(", ")))?;
            if is_claimed.as_deref() == Some("1") { &mut fired } else { &mut others }
                .push((name, row[2].clone()));
        }
        let mut next = 0;
        while let Some((name, body)) = fired.get(next).cloned() {
            let words = cdm_schema::tokens::Words::of(&body);
            let is_named = |other: &TableName| {
                words.has(&other.name)
                    && (other.schema == name.schema || other.schema.iter().any(|own| words.has(own)))
            };
            fired.extend(others.extract_if(.., |(other, _)| is_named(other)));
            next += 1;
        }
        Ok(fired.into_iter().map(|(name, _)| name).collect())
    }

    fn slot(&self, column: Column, sql_type: String, has_default: bool) -> Slot<Encoder> {
        let codec = self.encoder(&sql_type, has_default && column.auto_increment);
        Slot {
            is_required: !column.nullable && !has_default,
            replaces_null: !column.nullable && column.kind == Type::TimestampTz,
            is_fixed: false,
            column,
            codec,
            sql_type,
            has_default,
        }
    }

    /// The type that a field had in MySQL, if it still describes the field and this server has it.
    fn own_type(&mut self, field: &Column, is_key: bool) -> Result<Option<String>> {
        let Some(spelling) = types::native(field).and_then(Spelling::parse) else { return Ok(None) };
        let is_missing = !self.is_mariadb && matches!(spelling.name, "uuid" | "inet4" | "inet6");
        let is_long = spelling.name.ends_with("text") || spelling.name.ends_with("blob");
        if is_missing
            || (is_key && is_long)
            || spelling.meaning().is_none_or(|meaning| meaning.kind != field.kind)
        {
            return Ok(None);
        }
        let equivalent = spelling.collation.and_then(collations::equivalent);
        for collation in spelling.collation.into_iter().chain(equivalent.as_deref()) {
            if self.has_collation(collation)? {
                return Ok(Some(format!("{} COLLATE {collation}", spelling.bare)));
            }
        }
        self.with_exact_collation(spelling.bare).map(Some)
    }

    fn with_exact_collation(&mut self, spelled: &str) -> Result<String> {
        if !matches!(MyType::parse(spelled).kind, Type::String(_)) || spelled.starts_with("inet") {
            return Ok(spelled.into());
        }
        for collation in EXACT_COLLATIONS {
            if self.has_collation(collation)? {
                return Ok(format!("{spelled} COLLATE {collation}"));
            }
        }
        Ok(format!("{spelled} COLLATE utf8mb4_bin"))
    }

    fn definition(&self, slot: &Slot<Encoder>) -> String {
        let Column { name, kind, nullable, comment, .. } = &slot.column;
        let must_take_null = *kind == Type::TimestampTz && !self.has_plain_timestamps;
        let mut definition = format!("{} {}", self.quote(name), slot.sql_type);
        definition += if *nullable || must_take_null { " NULL" } else { " NOT NULL" };
        definition += if slot.has_default { " AUTO_INCREMENT" } else { "" };
        if let Some(comment) = comment {
            definition +=
                &format!(" COMMENT {}", literal(&comment.chars().take(LONGEST_COMMENT).collect::<String>()));
        }
        definition
    }
}

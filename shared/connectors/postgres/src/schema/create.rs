//! PostgreSQL's DDL for a schema.

use cdm_base::{Error, Result};
use cdm_rows::TableName;
use cdm_rows::sql::Dialect;
use cdm_schema::expression::{Printed, Printer, standard_operation, time_format};
use cdm_schema::{
    Abilities, Bound, Definer, Expr, IndexKind, Kind, NewCheck, NewColumn, NewIndex, NewPartitioning,
    NewTable, Op, Outcome, Stage, Step, System, Work, ddl,
};
use cdm_sql::Connection;
use cdm_stream::Type;

use super::grammar::SYNTAX;
use crate::errors::classify;
use crate::session::{Session, literal};

const LONGEST_LABEL: usize = 63;
/// A btree is sorted in memory up to this, where the server's usual setting is 64 MB.
const INDEX_MEMORY_KB: u32 = 256 << 10;

pub fn system() -> System {
    System::new("postgres", "postgres")
}

fn outcome(error: tokio_postgres::Error) -> Result<Outcome> {
    let code = error.code().map(|code| code.code().to_string()).unwrap_or_default();
    let error = Error::from(classify(error));
    Ok(match code.as_bytes() {
        _ if error.is_temporary() => return Err(error),
        b"42710" | b"42723" | b"42P06" | b"42P07" => Outcome::Taken(error),
        b"42P01" | b"42883" | b"42704" | b"3F000" => Outcome::Missing(error),
        [b'2', b'3', ..] => Outcome::Violated(error),
        // An extension's files are missing.
        b"58P01" => Outcome::Refused(error),
        // The server is in trouble, which says nothing about the statement.
        [] | [b'2', b'5', ..] | [b'5', b'3' | b'7' | b'8', ..] | [b'X', ..] => return Err(error),
        _ => Outcome::Refused(error),
    })
}

impl Definer for Session {
    fn system(&self) -> System {
        system()
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            syntax: SYNTAX,
            ddl_is_undone: true,
            constraints_are_inline: false,
            key_orders_rows: false,
            checks_new_foreign_keys: true,
            defers_foreign_keys: true,
            has_set_default: true,
            has_match_full: true,
            counters_have_steps: true,
            has_partitions: self.version >= 110_000,
            partitions_have_foreign_keys: self.version >= 120_000,
        }
    }

    fn define(&mut self, home: Option<&str>, statements: &[String]) -> Result<Outcome> {
        let path = home.map_or("current_setting('search_path')".into(), |home| literal(&self.quote(home)));
        // A statement that cannot be parsed would keep a savepoint in the same message from being set.
        self.execute(&format!(
            "SAVEPOINT cdm_define; SELECT set_config('cdm.path', current_setting('search_path'), true); \
             SELECT set_config('search_path', {path}, true), set_config('check_function_bodies', 'off', true), \
             set_config(name, greatest(setting::int, {INDEX_MEMORY_KB})::text, true) FROM pg_settings WHERE name = 'maintenance_work_mem'"
        ))?;
        let all = statements.join("\n;")
            + "\n;SELECT set_config('search_path', current_setting('cdm.path'), true); \
               SET LOCAL check_function_bodies = DEFAULT; RELEASE SAVEPOINT cdm_define";
        self.domains = None;
        let Err(error) = self.wait(async { Ok(self.client.batch_execute(&all).await) })? else {
            return Ok(Outcome::Done);
        };
        let outcome = outcome(error)?;
        self.execute("ROLLBACK TO SAVEPOINT cdm_define; RELEASE SAVEPOINT cdm_define").map(|()| outcome)
    }

    fn finds(&mut self, select: &str) -> Result<Result<bool>> {
        Ok(Ok(self.value(select)?.is_some()))
    }

    fn has_table(&mut self, name: &TableName) -> Result<bool> {
        Ok(self.relation(name)?.is_some())
    }

    fn is_unused(&mut self, schema: &str) -> Result<bool> {
        let select = format!(
            "SELECT 1 FROM pg_depend, pg_namespace n WHERE refclassid = 'pg_namespace'::regclass AND refobjid = n.oid AND nspname = {} LIMIT 1",
            literal(schema)
        );
        Ok(self.value(&select)?.is_none())
    }

    /// Every session has `standard_conforming_strings`.
    fn text(&self, text: &str) -> String {
        format!("'{}'", text.replace('\'', "''"))
    }

    fn bytes(&self, hex: &str) -> String {
        format!("{}::bytea", self.text(&format!("\\x{hex}")))
    }

    fn list(&self, items: &[Expr], kind: &Type) -> Option<String> {
        let Type::List(_) = kind else { return Some(self.text(&Expr::to_json(items)?)) };
        let item = |item: &Expr| match item {
            Expr::Null => Some("NULL".into()),
            Expr::Bool(truth) => Some(truth.to_string()),
            Expr::Number(text) | Expr::Text(text) => {
                Some(format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")))
            }
            _ => None,
        };
        Some(self.text(&format!("{{{}}}", items.iter().map(item).collect::<Option<Vec<_>>>()?.join(","))))
    }

    fn operation(&self, op: Op, arguments: &[Printed]) -> Option<String> {
        let all: Vec<&str> = arguments.iter().map(|argument| argument.sql.as_str()).collect();
        let is_small = |value: &Printed| matches!(value.kind, Type::Int8 | Type::Int16 | Type::Int32);
        Some(match (op, &all[..]) {
            // Other systems compute with 64 bits.
            (Op::Add | Op::Subtract | Op::Multiply, _) if is_small(&arguments[0]) => {
                let wide = Printed { sql: format!("{}::bigint", all[0]), kind: Type::Int64, text: None };
                return standard_operation(op, &[wide, arguments[1].clone()]);
            }
            (Op::Round, [value, places]) => format!("round(({value})::numeric, {places})"),
            (Op::LikeInAnyCase, [text, pattern]) => format!("({text} ILIKE {pattern})"),
            (Op::Matches, [text, pattern]) => format!("({text} ~ {pattern})"),
            (Op::MatchesInAnyCase, [text, pattern]) => format!("({text} ~* {pattern})"),
            // The cast fails on any other text.
            (Op::IsJson, [text]) => format!("({text}::json IS NOT NULL OR {text} IS NULL)"),
            (Op::Format, [time, _]) => {
                let fields = ["YYYY", "MM", "DD", "HH24", "MI", "SS", "SS.MS"];
                format!("to_char({time}, '{}')", time_format(arguments[1].text.as_ref()?, fields, "\"")?)
            }
            (Op::UnixNow, _) => "floor(extract(epoch FROM CURRENT_TIMESTAMP))::bigint".into(),
            (Op::Now, _) => "CURRENT_TIMESTAMP".into(),
            (Op::UtcNow, _) => "(CURRENT_TIMESTAMP AT TIME ZONE 'UTC')".into(),
            _ => return standard_operation(op, arguments),
        })
    }

    fn fresh_value(&self, op: Op, column: &NewColumn) -> Option<String> {
        let time = self.operation(op, &[]);
        match (op, &column.kind) {
            (Op::Uuid, Type::Uuid | Type::String(_)) if self.version >= 130_000 => {
                Some("gen_random_uuid()".into())
            }
            (Op::Uuid, _) => None,
            (_, Type::TimestampTz) => Some("CURRENT_TIMESTAMP".into()),
            (_, Type::Timestamp | Type::Date | Type::Time) => time,
            (_, Type::String(_)) => Some(format!("to_char({}, 'YYYY-MM-DD HH24:MI:SS')", time?)),
            _ => None,
        }
    }

    fn differ(&self, first: &str, second: &str, kind: &Type) -> String {
        let cast = if *kind == Type::Json { "::text" } else { "" };
        format!("{first}{cast} IS DISTINCT FROM {second}{cast}")
    }

    fn shape(&mut self, table: &mut NewTable, tables: &[&str]) -> Result<Vec<String>> {
        let mut statements = Vec::new();
        for column in table.columns.iter_mut().filter(|column| column.text.is_none()) {
            let Some(labels) = &column.labels else { continue };
            let (name, values) =
                (self.quote(&column.name), labels.values.iter().map(|label| self.text(label)));
            let values = values.collect::<Vec<_>>().join(", ");
            let is_list = matches!(column.kind, Type::List(_));
            let members = if is_list { name.clone() } else { format!("string_to_array({name}, ',')") };
            let mut check = |condition: String| {
                let name = ddl::short(&format!("{}_{}_check", table.name.name, column.name));
                table.checks.push(NewCheck { name, text: format!("CHECK ({condition})") });
            };
            if labels.values.iter().any(|label| label.len() > LONGEST_LABEL) {
                check(if labels.is_set || is_list {
                    format!("{members}::text[] <@ ARRAY[{values}]")
                } else {
                    format!("{name} IN ({values})")
                });
                continue;
            }
            let (kind, exists) = self.enum_name(&table.name, &column.name, &values, tables)?;
            statements.extend((!exists).then(|| format!("CREATE TYPE {kind} AS ENUM ({values})")));
            if is_list {
                column.sql_type = format!("{kind}[]");
            } else if labels.is_set {
                // The cast fails on a member that is no label.
                check(format!("{name} IS NULL OR {members}::{kind}[] IS NOT NULL"));
            } else {
                column.sql_type = kind;
            }
        }
        Ok(statements)
    }

    fn create_table(&self, table: &NewTable) -> Option<Vec<String>> {
        let name = self.table(&table.name);
        let own = table.columns.iter().filter(|column| !column.is_inherited);
        let mut items: Vec<String> =
            own.map(|column| format!("{} {}", self.quote(&column.name), self.column(column))).collect();
        items.extend(table.key.as_ref().and_then(|key| self.constraint(key)));
        items.extend(table.checks.iter().map(|check| ddl::check(self, check)));
        let (mut tail, mut statements) = (Vec::new(), Vec::new());
        if !table.inherits.is_empty() {
            let parents: Vec<String> = table.inherits.iter().map(|parent| self.table(parent)).collect();
            tail.push(format!("INHERITS ({})", parents.join(", ")));
        }
        if let Some(partitioning) = &table.partitioning {
            tail.push(match &partitioning.text {
                Some(text) => text.clone(),
                None => self.partitions(table, partitioning, &mut statements)?,
            });
        }
        tail.push(table.options.clone());
        let head = ["CREATE", &table.modifier, "TABLE"].join(" ").replace("  ", " ");
        statements.insert(0, ddl::create_table(&format!("{head} {name}"), &items, &tail.join(" ")));
        statements.extend(
            table
                .comment
                .as_ref()
                .map(|comment| format!("COMMENT ON TABLE {name} IS {}", self.text(comment))),
        );
        for column in &table.columns {
            let quoted = self.quote(&column.name);
            if is_serial(column) {
                let nulls =
                    if column.nullable { format!(", ALTER {quoted} DROP NOT NULL") } else { String::new() };
                statements.push(format!("ALTER TABLE {name} ALTER {quoted} TYPE {}{nulls}", column.sql_type));
            }
            statements.extend(
                column
                    .comment
                    .as_ref()
                    .map(|comment| format!("COMMENT ON COLUMN {name}.{quoted} IS {}", self.text(comment))),
            );
        }
        Some(statements)
    }

    fn finishing(&self, table: &NewTable) -> Vec<Step> {
        let (name, mut steps) = (self.table(&table.name), Vec::new());
        for column in &table.columns {
            let Some(now) = &column.on_update else { continue };
            let trigger = ddl::short(&format!("{}_{}_on_update", table.name.name, column.name));
            let function = self.table(&TableName { name: trigger.clone(), ..table.name.clone() });
            // As in MySQL: the row has changed, and the statement gave the column no new value.
            let body = format!(
                "BEGIN IF NEW.{0} IS NOT DISTINCT FROM OLD.{0} AND NEW::text <> OLD::text THEN NEW.{0} := {now}; END IF; RETURN NEW; END",
                self.quote(&column.name)
            );
            let statements = vec![
                format!(
                    "CREATE OR REPLACE FUNCTION {function}() RETURNS trigger LANGUAGE plpgsql AS {}",
                    self.text(&body)
                ),
                // A change from a log already has the time that the source gave it.
                format!(
                    "CREATE TRIGGER {} BEFORE UPDATE ON {name} FOR EACH ROW \
                     WHEN (current_setting('cdm.applying', true) IS DISTINCT FROM 'on') EXECUTE PROCEDURE {function}()",
                    self.quote(&trigger)
                ),
            ];
            steps.push(Step::of(Kind::OnUpdate, &table.name, &column.name, Stage::Late, statements));
        }
        steps.push(Step::of(Kind::Table, &table.name, "", Stage::Last, vec![format!("ANALYZE {name}")]));
        steps
    }

    fn add_index(&self, table: &NewTable, index: &NewIndex) -> Option<Work> {
        let (name, on) = (self.quote(&index.name), self.table(&table.name));
        if let Some(clause) = self.constraint(index) {
            return Some(Work::Alter { table: on, clause: format!("ADD {clause}") });
        }
        let statement = match (&index.text, index.kind) {
            (Some(text), _) => match text.strip_prefix("UNIQUE ") {
                Some(text) => format!("CREATE UNIQUE INDEX {name} ON {on} {text}"),
                None => format!("CREATE INDEX {name} ON {on} {text}"),
            },
            (None, IndexKind::FullText) => {
                let texts: Vec<String> =
                    index.parts.iter().map(|part| format!("coalesce({}, '')", part.sql)).collect();
                format!(
                    "CREATE INDEX {name} ON {on} USING gin (to_tsvector('simple', {}))",
                    texts.join(" || ' ' || ")
                )
            }
            (None, _) => ddl::create_index(self, &on, index),
        };
        Some(Work::Statements(vec![statement]))
    }

    fn adopt_index(&self, table: &TableName, index: &NewIndex, built: &str) -> Option<[String; 2]> {
        let name = match &*index.name {
            "" if index.kind == IndexKind::Primary => format!("{}_pkey", table.name),
            name => name.into(),
        };
        // The server would make one up, or shorten it in a way of its own.
        crate::catalog::check_name(&name).ok()?;
        let old = self.table(&TableName { name: built.into(), ..table.clone() });
        let drop = match self.constraint(index) {
            Some(_) => format!("ALTER TABLE {} DROP CONSTRAINT {}", self.table(table), self.quote(built)),
            None => format!("DROP INDEX {old}"),
        };
        Some([format!("ALTER INDEX {old} RENAME TO {}", self.quote(&name)), drop])
    }
}

/// A counter that cannot be an identity starts as a `bigserial`, for which the server names a sequence.
fn is_serial(column: &NewColumn) -> bool {
    column.is_counter
        && column.text.is_none()
        && (column.nullable || !matches!(&*column.sql_type, "smallint" | "integer" | "bigint"))
}

impl Session {
    fn column(&self, column: &NewColumn) -> String {
        if let Some(text) = &column.text {
            return text.clone();
        }
        if is_serial(column) {
            return "bigserial".into();
        }
        let mut sql = column.sql_type.clone();
        sql.extend(
            column
                .collation
                .as_ref()
                .filter(|_| matches!(column.kind, Type::String(_)))
                .map(|name| format!(" COLLATE {name}")),
        );
        match (&column.generated, &column.default) {
            (Some(value), _) => sql += &format!(" GENERATED ALWAYS AS ({value}) STORED"),
            _ if column.is_counter => sql += " GENERATED BY DEFAULT AS IDENTITY",
            (None, Some(value)) => sql += &format!(" DEFAULT {value}"),
            (None, None) => {}
        }
        sql + if column.nullable { "" } else { " NOT NULL" }
    }

    /// `None` for what only CREATE INDEX can make.
    fn constraint(&self, index: &NewIndex) -> Option<String> {
        let is_plain =
            index.filter.is_none() && index.parts.iter().all(|part| part.is_column && part.prefix.is_none());
        let columns = || index.parts.iter().map(|part| &*part.sql).collect::<Vec<_>>().join(", ");
        let text = match (&index.text, index.kind) {
            (Some(text), _) => Some(text.clone()).filter(|_| index.is_constraint)?,
            (None, IndexKind::Primary) => format!("PRIMARY KEY ({})", columns()),
            (None, IndexKind::Unique) if is_plain && index.is_constraint => format!("UNIQUE ({})", columns()),
            (None, _) => return None,
        };
        Some(ddl::named(self, &index.name) + &text)
    }

    /// A name that is free, or that an enum with these very labels has. With whether it exists.
    fn enum_name(
        &mut self,
        table: &TableName,
        column: &str,
        labels: &str,
        tables: &[&str],
    ) -> Result<(String, bool)> {
        let mut number = 1;
        loop {
            let suffix = if number == 1 { String::new() } else { format!("_{number}") };
            let name =
                TableName { name: ddl::short(&format!("{}_{column}{suffix}", table.name)), ..table.clone() };
            number += 1;
            let is_same = self.value(&format!(
                "SELECT ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder) = ARRAY[{labels}]::text[] \
                 FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace WHERE nspname = {} AND typname = {}",
                literal(name.schema.as_deref().unwrap_or_default()),
                literal(&name.name)
            ))?;
            if is_same.as_deref() != Some("f") && !tables.contains(&&*name.name) {
                return Ok((self.table(&name), is_same.is_some()));
            }
        }
    }

    /// Returns the table's clause, and adds the statements for its partitions.
    fn partitions(
        &self,
        table: &NewTable,
        source: &NewPartitioning,
        statements: &mut Vec<String>,
    ) -> Option<String> {
        let (columns, mut method, mut partitions) = (&source.columns, "RANGE", source.partitions.clone());
        // Elsewhere a null goes to the first range.
        let lacks_nulls = columns.iter().any(|column| column.nullable)
            && partitions.iter().all(|(_, bound)| matches!(bound, Bound::Range { .. }));
        partitions.extend(lacks_nulls.then(|| ("nulls".into(), Bound::Rest)));
        for (at, (name, bound)) in partitions.iter().enumerate() {
            let values = match bound {
                Bound::Range { from, below } => format!(
                    "FOR VALUES FROM ({}) TO ({})",
                    ddl::bound(self, from, columns, "MINVALUE")?,
                    ddl::bound(self, below, columns, "MAXVALUE")?
                ),
                Bound::List(values) => {
                    method = "LIST";
                    let printer = Printer { server: self, columns };
                    let values =
                        values.iter().map(|value| Some(printer.constant(value, &columns.first()?.kind)?.sql));
                    format!("FOR VALUES IN ({})", values.collect::<Option<Vec<_>>>()?.join(", "))
                }
                Bound::Hash => {
                    method = "HASH";
                    format!("FOR VALUES WITH (MODULUS {}, REMAINDER {at})", partitions.len())
                }
                Bound::Rest => "DEFAULT".into(),
            };
            let name =
                TableName { name: ddl::short(&format!("{}_{name}", table.name.name)), ..table.name.clone() };
            statements.push(format!(
                "CREATE TABLE {} PARTITION OF {} {values}",
                self.table(&name),
                self.table(&table.name)
            ));
        }
        let names: Vec<String> = columns.iter().map(|column| column.name.clone()).collect();
        Some(format!("PARTITION BY {method} ({})", ddl::list(self, &names)))
    }
}

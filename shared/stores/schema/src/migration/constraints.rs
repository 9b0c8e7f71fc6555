//! Plans the indexes, checks and foreign keys of new tables.

use cdm_base::Result;
use cdm_rows::{TableName, Target};

use super::{Migration, early};
use crate::design::{Designer, NO_EQUIVALENT};
use crate::report::{check_label, foreign_key_label, index_label};
use crate::{
    Definer, ForeignKey, IndexKind, Kind, Label, NewCheck, NewForeignKey, NewIndex, NewTable, Stage, Step,
    Work, ddl, tokens,
};

/// For a name that is taken. Some systems keep them apart by table, and others by schema.
fn other_names(table: &TableName, name: &str) -> [String; 3] {
    ["", "_2", "_3"].map(|suffix| ddl::short(&format!("{}_{name}{suffix}", table.name)))
}

impl Migration {
    /// Gives `table` its key if that must come before the rows, and plans all other indexes.
    pub(super) fn plan_indexes(
        &mut self,
        server: &dyn Definer,
        at: usize,
        target: &Target,
        table: &mut NewTable,
    ) {
        let Some(designer) = Designer::new(server, &self.follower, at) else { return };
        let key: Vec<String> =
            target.key.iter().map(|&part| target.table.columns[part].name.clone()).collect();
        let mut indexes = Vec::new();
        for source in &designer.definition.indexes {
            let label = index_label(designer.definition, source);
            if table.text.is_some() && source.is_constraint
                || source.kind != IndexKind::Primary && !self.runner.admits(&label)
            {
                continue;
            }
            let columns =
                source.parts.iter().filter_map(|part| designer.followed.columns.get(part.column()?));
            let mut source = source.clone();
            // The stream's key is the table's, and the source's own is then still unique.
            if source.kind == IndexKind::Primary && !columns.map(|field| &field.name).eq(&key) {
                (source.kind, source.name, source.text) = (IndexKind::Unique, String::new(), String::new());
            }
            match designer.index(&source, &table.columns) {
                Ok(index) => {
                    let words = tokens::split(&source.text, tokens::Syntax::STANDARD);
                    if index.text.is_none()
                        && source.is_constraint
                        && tokens::find(&words, "deferrable").is_some()
                    {
                        self.remarks.push((label.clone(), "the target checks it at each row".into()));
                    }
                    indexes.push((label, index));
                }
                Err(reason) => self.runner.list(label, reason),
            }
        }
        if !key.is_empty()
            && table.text.is_none()
            && indexes.iter().all(|(_, index)| index.kind != IndexKind::Primary)
        {
            indexes
                .insert(0, (designer.label(Kind::Table, "", ""), designer.plain_key(&key, &table.columns)));
        }
        let mut names = self.index_names();
        for (label, mut index) in indexes {
            let is_primary = index.kind == IndexKind::Primary;
            // A merge finds its rows by the key.
            if is_primary && (server.abilities().key_orders_rows || target.needs_key()) {
                index.name = if self.follower.is_renamed(at) { String::new() } else { index.name };
                table.key = Some(index);
                continue;
            }
            let renamed = |name: String| NewIndex { name, is_renamed: true, ..index.clone() };
            let mut choices = vec![index.clone()];
            choices.extend(other_names(&table.name, &index.name).map(renamed));
            // A dry run meets no refusal, so what is known is heeded here.
            if !designer.is_kin
                && !index.name.is_empty()
                && names.contains(&index.name)
                && server.abilities().ddl_is_undone
            {
                choices.remove(0);
            }
            names.push(choices[0].name.clone());
            let mut works = choices.iter().filter_map(|choice| server.add_index(table, choice));
            let Some(work) = works.next() else {
                self.runner.list(label, NO_EQUIVALENT);
                continue;
            };
            let is_required = is_primary || designer.is_like && index.text.is_some();
            if early::is_self_contained(&index) && server.adopt_index(&table.name, &choices[0], "").is_some()
            {
                self.early
                    .entry(table.name.clone())
                    .or_default()
                    .push((self.steps.len(), choices[0].clone()));
            }
            self.steps.push(Step {
                is_required,
                if_taken: works.collect(),
                ..Step::new(label, Stage::Indexes, work)
            });
        }
        // A relative may lack the source's collation, and has then put an exact one in its place.
        let is_lost = |source: &str| {
            let name = designer.followed.columns.get(source).map(|field| &field.name);
            let mut own = table.columns.iter().filter(|column| name == Some(&column.name));
            !designer.is_kin || !designer.is_like && own.any(|column| column.sql_type.ends_with("_bin"))
        };
        let loose: Vec<&str> = designer
            .definition
            .columns
            .iter()
            .filter(|column| column.ignores_case && is_lost(&column.name))
            .map(|column| &*column.name)
            .collect();
        if !loose.is_empty() {
            self.remarks.push((designer.label(Kind::Collation, "", ""), loose.join(", ")));
        }
    }

    /// The names that tables have, and the indexes of those so far.
    fn index_names(&self) -> Vec<String> {
        let indexes = self.made.keys().flat_map(|&at| &self.follower.schema.tables[at].indexes);
        let tables = self.follower.tables.iter().flatten().map(|table| table.name.name.clone());
        indexes.map(|index| index.name.clone()).chain(tables).collect()
    }

    /// The tables that foreign keys refer to, which the stream lacks and the target has.
    fn outside_parents(&self, server: &mut dyn Definer, at: usize) -> Result<Vec<TableName>> {
        let mut found = Vec::new();
        for key in &self.follower.schema.tables[at].foreign_keys {
            let name = self.follower.in_target(&key.parent);
            let is_in_stream =
                self.follower.position(&key.parent).is_some_and(|at| self.follower.tables[at].is_some());
            if !is_in_stream && server.has_table(&name)? {
                found.push(name);
            }
        }
        Ok(found)
    }

    /// Each with whether it is exact.
    fn checks(&mut self, server: &dyn Definer, at: usize, table: &NewTable) -> Vec<(Label, NewCheck, bool)> {
        let (Some(designer), mut checks) = (Designer::new(server, &self.follower, at), Vec::new()) else {
            return Vec::new();
        };
        for source in &designer.definition.checks {
            let label = check_label(designer.definition, source);
            // It came with its column's text.
            let is_settled = |old: &String| {
                let name = designer.followed.columns.get(old).map(|field| &field.name);
                table.columns.iter().any(|column| name == Some(&column.name) && column.text.is_some())
            };
            if source.of_column.as_ref().is_some_and(is_settled) || !self.runner.admits(&label) {
                continue;
            }
            match designer.check(source, &table.columns) {
                Ok((check, is_exact)) => checks.push((label, check, is_exact)),
                Err(reason) => self.runner.list(label, reason),
            }
        }
        checks
    }

    fn foreign_keys(
        &mut self,
        server: &mut dyn Definer,
        at: usize,
    ) -> Result<Vec<(Label, NewForeignKey, ForeignKey)>> {
        let outside = self.outside_parents(server, at)?;
        let (Some(designer), mut keys) = (Designer::new(server, &self.follower, at), Vec::new()) else {
            return Ok(Vec::new());
        };
        for source in &designer.definition.foreign_keys {
            let label = foreign_key_label(designer.definition, source);
            match self.runner.admits(&label).then(|| designer.foreign_key(source, &outside)) {
                Some(Ok(key)) => {
                    if source.is_deferrable && !key.is_deferrable {
                        self.remarks.push((label.clone(), "the target cannot defer it".into()));
                    }
                    if source.matches_fully && !key.matches_fully {
                        self.remarks.push((label.clone(), "the target has no MATCH FULL".into()));
                    }
                    if source.sets_some_columns && key.text.is_none() {
                        let lack =
                            "the target cannot set only some of its columns, and refuses the delete instead";
                        self.remarks.push((label.clone(), lack.into()));
                    }
                    keys.push((label, key, source.clone()));
                }
                Some(Err(reason)) => self.runner.list(label, reason),
                None => {}
            }
        }
        Ok(keys)
    }

    /// For a target that cannot add constraints later. Returns the checks that it may refuse, by position.
    pub(super) fn declare_inline(
        &mut self,
        server: &mut dyn Definer,
        at: usize,
        table: &mut NewTable,
    ) -> Result<Vec<(Label, usize)>> {
        let keys = self.foreign_keys(server, at)?;
        let sources = &self.follower.schema.tables[at].foreign_keys;
        let is_same = |(_, key, source): &(Label, NewForeignKey, ForeignKey)| {
            key.parent.name == source.parent.name && key.parent_columns == source.parent_columns
        };
        table.text.take_if(|_| keys.len() < sources.len() || !keys.iter().all(is_same));
        for (label, key, source) in keys {
            if !source.is_unchecked {
                self.steps.push(guard(server, label, &table.name, &key, Stage::Constraints));
            }
            table.foreign_keys.push(key);
        }
        let mut unsure = Vec::new();
        for (label, check, is_exact) in self.checks(server, at, table) {
            unsure.extend((!is_exact).then_some((label, table.checks.len())));
            table.checks.push(check);
        }
        Ok(unsure)
    }

    /// The foreign keys come first, since a server may refuse a check on their columns.
    pub(super) fn constraints(&mut self, server: &mut dyn Definer, keys_wait: bool) -> Result<Vec<Step>> {
        let (abilities, made) = (server.abilities(), self.made.clone());
        let (mut guards, mut steps) = (Vec::new(), Vec::new());
        let stage = if keys_wait { Stage::Late } else { Stage::Constraints };
        let built = |name: &TableName| {
            made.values().find(|table| table.name == *name).map(|table| table.built_as.clone())
        };
        for (&at, table) in made.iter().filter(|_| !abilities.constraints_are_inline) {
            let name = if keys_wait { &table.name } else { &table.built_as };
            for (label, key, source) in self.foreign_keys(server, at)? {
                let aside = built(&key.parent).map(|parent| NewForeignKey { parent, ..key.clone() });
                if !abilities.checks_new_foreign_keys && !source.is_unchecked {
                    guards.push(match &aside {
                        Some(aside) => {
                            guard(server, label.clone(), &table.built_as, aside, Stage::Constraints)
                        }
                        None => guard(server, label.clone(), name, &key, stage),
                    });
                }
                let key = aside.filter(|_| !keys_wait).unwrap_or(key);
                let add = |key: &NewForeignKey| server.add_foreign_key(name, key);
                let if_taken = other_names(&table.name, &key.name)
                    .map(|name| add(&NewForeignKey { name, ..key.clone() }));
                steps.push(Step {
                    is_required: key.text.is_some(),
                    if_taken: if_taken.into(),
                    ..Step::new(label, stage, add(&key))
                });
            }
            for (label, check, is_required) in self.checks(server, at, table) {
                let add = |check: &NewCheck| server.add_check(name, check);
                let if_taken = other_names(&table.name, &check.name)
                    .map(|name| add(&NewCheck { name, ..check.clone() }));
                steps.push(Step {
                    is_required,
                    if_taken: if_taken.into(),
                    ..Step::new(label, stage, add(&check))
                });
            }
        }
        guards.append(&mut steps);
        Ok(guards)
    }
}

fn guard(server: &dyn Definer, label: Label, table: &TableName, key: &NewForeignKey, stage: Stage) -> Step {
    let columns: Vec<[String; 2]> = key
        .columns
        .iter()
        .zip(&key.parent_columns)
        .map(|(own, other)| [server.quote(own), server.quote(other)])
        .collect();
    let rows = ddl::orphans(&server.table(table), &server.table(&key.parent), &columns);
    let select = server.one_row(&format!("SELECT 1 {rows}"), 0);
    Step::new(label, stage, Work::Guard { select, meaning: "a row refers to one that is not there" })
}

//! One target table: its columns, and what is to become of it.

use std::collections::{BTreeMap, BTreeSet};

use cdm_base::{Context, Error, Mode, Result, fail};
use cdm_rows::{Computed, Mapping, TableName, Target, WriteOptions, sql};
use cdm_schema::{Created, NewColumn};
use cdm_stream::{Column, Counter, Table};

use super::distinct_keys::DistinctKeys;
use super::keys::LooseKeys;
use super::lanes::Route;
use super::pool::Via;
use super::staging::Staging;
use super::stand_in::StandIn;
use super::widen::{self, Widened};
use crate::{Codec, Existing, ForeignKey, Located, Numbered, Referrer, Slot, Writer};

/// What the write does to the table itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    None,
    Create,
    Recreate,
}

/// With the default that it gets.
pub type NewSlot<W> = (Slot<<W as Writer>::Codec>, Option<String>);

pub struct Load<W: Writer> {
    pub name: TableName,
    pub place: Located,
    /// Where the rows end up: `name`, or a scratch table that takes that name at the commit.
    pub table: TableName,
    /// The connection that writes `table`.
    pub via: Via,
    pub change: Change,
    pub mode: Mode,
    pub slots: Vec<Slot<W::Codec>>,
    /// How many of the slots are columns of `table` so far.
    pub built: usize,
    pub primary_key: Vec<usize>,
    /// What an upsert or a skip matches rows by. Empty in the other modes.
    pub merge_key: Vec<usize>,
    pub loose_keys: LooseKeys,
    /// For as long as the table is without its primary key: the keys so far, and the statement that adds it.
    pub late_key: Option<(DistinctKeys, String)>,
    /// For a scratch table.
    pub route: Route,
    pub stand_in: Option<StandIn>,
    /// Some chunk has gone to it without a staging table.
    pub has_had_rows: bool,
    /// The slots past `built` that another run has added to the table meanwhile.
    pub added_by_others: Vec<usize>,
    pub referrers: Vec<Referrer>,
    pub needs_insert: bool,
    pub is_view: bool,
    pub may_keep_rows: bool,
    pub staging: Option<Staging>,
    /// The slots that some field goes to.
    filled: BTreeSet<usize>,
    /// By slot, the most advanced counter of its fields.
    counters: BTreeMap<usize, Counter>,
    pub unique: Option<Vec<Vec<String>>>,
    pub computed: Computed,
    /// The columns that have the source's own definition.
    exact: Vec<String>,
    /// By slot, the default of a column that is added.
    defaults: BTreeMap<usize, String>,
    pub widened: Vec<Widened>,
    /// An upsert gives the columns that have no field their defaults.
    pub resets_others: bool,
}

impl<W: Writer> Load<W> {
    /// Looks at the table, and changes nothing. `is_recreated` tells the other tables that get their foreign keys anew.
    pub fn survey(
        catalog: &mut W,
        place: Located,
        target: &Target,
        options: &WriteOptions,
        is_recreated: &dyn Fn(&TableName) -> bool,
    ) -> Result<Self> {
        let existing = catalog.inspect(&place.name)?;
        Self::of_inspected(catalog, place, existing, target, options, is_recreated)
    }

    pub fn of_inspected(
        catalog: &mut W,
        place: Located,
        existing: Option<Existing<W::Codec>>,
        target: &Target,
        options: &WriteOptions,
        is_recreated: &dyn Fn(&TableName) -> bool,
    ) -> Result<Self> {
        let name = place.name.clone();
        let change = match &existing {
            None if options.no_create => fail!("table {name} does not exist, and --no-create was given"),
            None => Change::Create,
            Some(_) if options.recreate => Change::Recreate,
            Some(_) => Change::None,
        };
        let existing = match existing {
            Some(existing) if change == Change::None => existing,
            old => {
                if old.as_ref().is_some_and(|old| !old.is_view)
                    && let Some(parent) = place.parents.iter().find(|parent| !is_recreated(parent))
                {
                    return Err(cdm_rows::replace::detached(&name, parent));
                }
                let mut referrers = old.into_iter().flat_map(|old| old.referrers);
                if let Some(Referrer { name: other, .. }) =
                    referrers.find(|other| other.name != name && !is_recreated(&other.name))
                {
                    fail!("--recreate cannot drop {name}, because {other} refers to it; use --mode replace");
                }
                Self::designed(catalog, &name, target)?
            }
        };
        let Existing {
            slots,
            key,
            unique,
            generated,
            referrers,
            needs_insert,
            is_view,
            may_keep_rows,
            obstacle,
        } = existing;
        if let Some(obstacle) = obstacle {
            fail!("table {name} {obstacle}");
        }
        let position = |part: &String| slots.iter().position(|slot| slot.column.name == *part);
        Ok(Self {
            primary_key: key.iter().map(position).collect::<Option<_>>().unwrap_or_default(),
            table: name.clone(),
            name,
            place,
            loose_keys: LooseKeys::default(),
            late_key: None,
            route: Route::One(None),
            stand_in: None,
            has_had_rows: false,
            added_by_others: Vec::new(),
            via: Via::Main,
            change,
            mode: target.mode,
            built: slots.len(),
            slots,
            merge_key: Vec::new(),
            resets_others: false,
            referrers,
            needs_insert,
            is_view,
            may_keep_rows,
            staging: None,
            filled: BTreeSet::new(),
            counters: BTreeMap::new(),
            unique,
            computed: Computed { columns: generated, twins: Vec::new() },
            exact: Vec::new(),
            defaults: BTreeMap::new(),
            widened: Vec::new(),
        })
    }

    fn designed(catalog: &mut W, name: &TableName, target: &Target) -> Result<Existing<W::Codec>> {
        let mut fields = target.table.columns.clone();
        if fields.is_empty() {
            fail!("table {name} cannot be created, because the stream names no columns");
        }
        for &part in &target.key {
            fields[part].nullable = false;
        }
        Ok(Existing {
            slots: catalog.design(&fields, &target.key)?,
            key: target.key.iter().map(|&part| fields[part].name.clone()).collect(),
            unique: None,
            generated: Vec::new(),
            referrers: Vec::new(),
            needs_insert: false,
            is_view: false,
            may_keep_rows: false,
            obstacle: None,
        })
    }

    /// Takes the columns from the table that a migration has made, in place of those that were designed.
    pub fn adopt(&mut self, catalog: &mut W, Created { twins, exact }: Created) -> Result<()> {
        let Some(made) = catalog.inspect(&self.table)? else { fail!("table {} is gone", self.name) };
        let key = self.names(&self.primary_key);
        let position = |part: &String| made.slots.iter().position(|slot| slot.column.name == *part);
        self.primary_key = key.iter().map(position).collect::<Option<_>>().unwrap_or_default();
        (self.built, self.slots, self.exact) = (made.slots.len(), made.slots, exact);
        self.computed = Computed { columns: made.generated, twins };
        (self.merge_key, self.filled, self.counters) = Default::default();
        Ok(())
    }

    /// Gives wider slots to the fields that need them. The table gets its new types at the merge.
    pub fn widen_slots(&mut self, catalog: &mut W, target: &Target, mapping: &Mapping) -> Result<()> {
        let family = |column: &Column| {
            column
                .native
                .as_deref()
                .and_then(|native| native.split_once(':'))
                .map(|(name, _)| name.to_string())
        };
        for (field, &at) in
            target.table.columns.iter().zip(&mapping.columns).filter(|(_, at)| **at < self.built)
        {
            let old = &self.slots[at];
            let only_if = widen::beyond(&old.column.kind).filter(|_| family(field) != family(&old.column));
            // Not every server can keep text of any length in a key.
            let is_key = self.primary_key.contains(&at) || self.merge_key.contains(&at);
            if is_key && field.kind == cdm_stream::Type::TEXT && only_if.is_some() {
                continue;
            }
            if let Some(slot) = catalog.widen(&self.name, old, field)? {
                let old = std::mem::replace(&mut self.slots[at], slot);
                self.widened.push(Widened { slot: at, old_type: old.sql_type, only_if });
            }
        }
        Ok(())
    }

    /// The statements that create `table`.
    pub fn creation(&self, dialect: &W) -> Result<Vec<String>> {
        let mut statements = Vec::new();
        if let Some(schema) = self.name.schema.as_ref().filter(|_| self.place.lacks_schema) {
            statements.push(dialect.create_schema(schema)?);
        }
        let key = if self.late_key.is_some() { &[] } else { &self.primary_key[..] };
        statements.extend(dialect.create(&self.table, &self.slots, key)?);
        Ok(statements)
    }

    /// Leaves the key out of the table's creation, if that pays.
    pub fn postpone_key(&mut self, dialect: &W) {
        let statement = dialect.add_key(&self.table, &self.slots, &self.primary_key);
        self.late_key = statement.map(|statement| (self.distinct_keys(dialect), statement));
    }

    /// Lets chunks overtake each other, unless the order shows: without a key, or in the numbers of a counter.
    pub fn allow_any_order(&mut self, dialect: &W) {
        let is_counter = |at: usize| self.slots[at].column.auto_increment && !self.primary_key.contains(&at);
        if !self.primary_key.is_empty() && !(0..self.slots.len()).any(is_counter) {
            self.route = Route::Any(self.distinct_keys(dialect));
        }
    }

    fn distinct_keys(&self, dialect: &W) -> DistinctKeys {
        let columns = self.primary_key.iter().map(|&at| &self.slots[at].column);
        DistinctKeys::new(columns.map(|column| (dialect.quote(&column.name), column.kind.clone())).collect())
    }

    /// Keeps memory flat however many tables follow.
    pub fn forget_keys(&mut self) {
        if let Some((keys, _)) = &mut self.late_key {
            keys.forget();
        }
        if let Route::Any(keys) = &mut self.route {
            keys.forget();
        }
    }

    /// The rows were checked against the table as it was before this run's turn. Fails unless it is
    /// still so, apart from new columns.
    pub fn catch_up(&mut self, catalog: &mut W) -> Result<()> {
        let now = catalog.inspect(&self.name)?.map(|table| table.slots).unwrap_or_default();
        for (at, slot) in self.slots.iter().enumerate() {
            match now.iter().find(|other| other.column.name == slot.column.name) {
                Some(other) if at < self.built && other.sql_type == slot.sql_type => {}
                Some(other) if at >= self.built && other.column.kind == slot.column.kind => {
                    self.added_by_others.push(at);
                }
                None if at >= self.built => {}
                _ => {
                    let name = &self.name;
                    return Err(Error::temporary(format!(
                        "table {name} was changed while its rows arrived; run again"
                    )));
                }
            }
        }
        Ok(())
    }

    /// The columns that may be null, and that the stream never names.
    pub fn unfilled(&self) -> Vec<String> {
        let Some(staging) = self.staging.as_ref().filter(|staging| staging.rows > 0) else {
            return Vec::new();
        };
        let is_unfilled = |&at: &usize| {
            !self.filled.contains(&at) && staging.present[at] == 0 && self.slots[at].column.nullable
        };
        self.names(&(0..self.built).filter(is_unfilled).collect::<Vec<_>>())
    }

    /// The slots as a stream's table.
    pub fn view(&self) -> Table {
        let columns = self.slots.iter().map(|slot| slot.column.clone()).collect();
        Table { key: self.names(&self.primary_key), ..Table::new(self.name.to_string(), columns) }
    }

    fn names(&self, slots: &[usize]) -> Vec<String> {
        slots.iter().map(|&at| self.slots[at].column.name.clone()).collect()
    }

    /// Matches the fields with slots, adding those that `--add-columns` asks for. The mapping is of
    /// the target that is returned, which lacks the fields that the server computes.
    pub fn map(&mut self, target: &Target, options: &WriteOptions) -> Result<(Target, Mapping)> {
        let mut view = self.view();
        // A table whose key the server generates is matched by its one other key that the stream has.
        let is_given = |key: &&Vec<String>| key.iter().all(|name| target.table.position(name).is_some());
        if target.needs_key()
            && !options.by_position
            && !is_given(&&view.key)
            && let [only] = self.unique.iter().flatten().filter(is_given).collect::<Vec<_>>()[..]
        {
            view.key.clone_from(only);
        }
        let (target, mapping) = self.computed.map(target, &view, options)?;
        if target.needs_key() {
            self.resets_others = options.reset_others;
            self.set_merge_key(&mapping.key)?;
        }
        self.filled.extend(&mapping.columns);
        for (field, &at) in target.table.columns.iter().zip(&mapping.columns) {
            let Some(counter) = field.counter else { continue };
            if self.slots.get(at).is_some_and(|slot| slot.has_default && slot.column.auto_increment) {
                counter
                    .required_next()
                    .with_context(|| format!("field {:?} of {}", field.name, target.table.name))?;
            }
            self.counters.entry(at).and_modify(|known| *known = known.furthest(counter)).or_insert(counter);
        }
        Ok((target, mapping))
    }

    pub fn numbered(&self) -> Vec<Numbered> {
        let mut numbered = Vec::new();
        for &at in self.filled.iter().filter(|&&at| self.slots[at].has_default) {
            let (column, source) = (&self.slots[at].column, self.counters.get(&at).copied());
            let (is_number, is_new) =
                (column.kind.is_number(), self.change != Change::None && !self.exact.contains(&column.name));
            if is_number || source.is_some() {
                numbered.push(Numbered { name: column.name.clone(), is_number, is_new, source });
            }
        }
        numbered
    }

    /// The slots for the fields that `--add-columns` adds, each with the source's default.
    pub fn new_slots(
        &self,
        catalog: &mut W,
        target: &Target,
        mapping: &Mapping,
        options: &WriteOptions,
    ) -> Result<Vec<NewSlot<W>>> {
        let fields = mapping.added.iter().map(|&field| &target.table.columns[field]);
        let optional: Vec<Column> =
            fields.clone().map(|field| Column { nullable: true, ..field.clone() }).collect();
        let mut slots = Vec::new();
        for (slot, field) in catalog.design(&optional, &[])?.into_iter().zip(fields) {
            let column = NewColumn::new(&slot.column, &slot.sql_type, slot.has_default);
            slots.push((slot, cdm_schema::default_of_added(options, catalog, &target.table, field, &column)));
        }
        let old_rows_are_known = !mapping.has_spare() && slots.iter().all(|(_, default)| default.is_some());
        if self.change == Change::None && !old_rows_are_known {
            let any_row = catalog.any_row(&catalog.table(&self.name));
            mapping.check_added(target, || Ok(catalog.value(&any_row)?.is_some()))?;
        }
        Ok(slots)
    }

    pub fn add_slots(&mut self, slots: Vec<NewSlot<W>>) {
        for (slot, default) in slots {
            self.defaults.extend(default.map(|default| (self.slots.len(), default)));
            self.slots.push(slot);
        }
    }

    pub fn add_column(&self, dialect: &W, table: &TableName, at: usize) -> Vec<String> {
        dialect.add_column(table, &self.slots[at], self.defaults.get(&at).map(String::as_str))
    }

    /// Whether a foreign key refers to the columns that rows are matched by, which a merge never changes.
    pub fn is_merge_key(&self, key: &ForeignKey) -> bool {
        let names = self.names(&self.merge_key);
        key.columns.iter().all(|[_, column]| names.contains(column))
    }

    fn set_merge_key(&mut self, key: &[usize]) -> Result<()> {
        let (name, mode) = (&self.name, self.mode);
        if !self.merge_key.is_empty() && self.merge_key != key {
            fail!("the stream gives table {name} two different keys; choose one with --key");
        }
        if key.iter().any(|&part| part >= self.slots.len()) {
            fail!("--mode {mode} cannot match the rows of {name} by a column that it does not have yet");
        }
        let parts = self.names(key);
        let is_within_key = |index: &Vec<String>| index.iter().all(|column| parts.contains(column));
        if self.unique.as_ref().is_some_and(|indexes| !indexes.iter().any(is_within_key)) {
            fail!(
                "--mode {mode} needs a primary key or unique index on ({}) in table {name}",
                parts.join(", ")
            );
        }
        self.merge_key = key.to_vec();
        Ok(())
    }

    /// Whether the table is known to refuse two rows that are equal in these slots.
    pub fn is_unique(&self, slots: &[usize]) -> bool {
        let names = self.names(slots);
        self.unique.iter().flatten().any(|index| index.iter().all(|column| names.contains(column)))
    }

    pub fn refers_to_itself(&self) -> bool {
        self.referrers.iter().any(|referrer| referrer.name == self.name)
    }

    pub fn deletes(&self) -> bool {
        self.mode == Mode::Replace && self.change == Change::None
    }

    pub fn syncs(&self) -> bool {
        self.mode == Mode::Sync && self.change == Change::None
    }

    /// A sync by a unique index that may hold nulls cannot match the rows that have one, and so replaces those.
    pub fn replaces_null_keys(&self) -> bool {
        self.syncs()
            && self.primary_key.is_empty()
            && self.is_unique(&self.merge_key)
            && self.merge_key.iter().any(|&at| self.slots[at].column.nullable)
    }

    pub fn delete(&self, dialect: &W, options: &WriteOptions) -> String {
        format!("DELETE FROM {}{}", dialect.table(&self.name), filter(options))
    }

    /// The statements that give `table` the slots it lacks.
    pub fn additions(&self, dialect: &W) -> Vec<String> {
        (self.built..self.slots.len()).flat_map(|at| self.add_column(dialect, &self.table, at)).collect()
    }

    /// For a dry run: the fields that have values which their column would reject.
    pub fn lossy(&self, target: &Target, mapping: &Mapping) -> Vec<(String, String)> {
        let by_type = mapping.lossy(&target.table, &self.view());
        let pairs = target.table.columns.iter().zip(&mapping.columns);
        pairs
            .filter_map(|(field, &at)| {
                let slot = &self.slots[at];
                let general =
                    by_type.iter().filter(|(name, _)| *name == field.name).map(|(_, loss)| loss.clone());
                let special = slot.codec.caveat(field).filter(|_| field.native != slot.column.native);
                let losses: Vec<String> = general.chain(special).collect();
                (!losses.is_empty()).then(|| (field.name.clone(), losses.join("; ")))
            })
            .collect()
    }
}

/// The WHERE clause of the rows that a replace deletes.
pub fn filter(options: &WriteOptions) -> String {
    options
        .replace_where
        .as_ref()
        .map_or_else(String::new, |condition| format!(" WHERE {}", sql::enclosed(condition)))
}

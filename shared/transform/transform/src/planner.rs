//! Builds the plan for one table: follows its columns through the steps, and collects the operations.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;

use cdm_base::{Result, names, usage};
use cdm_expr::Program;
use cdm_stream::special::Stored;
use cdm_stream::{Batch, Column, PathPart, Raw, Table, Type};

use crate::changes::key_of;
use crate::pending_names::{PendingName, never_seen};
use crate::plan::{Operations, Plan};
use crate::spellings::Spellings;
use crate::{Context, Exposure, Fault, Inputs, Slot, Step, Work};

type Convert = Box<dyn Fn(&Work<'_>, Raw<'_>, &mut String) -> Result<(), Fault> + Send + Sync>;

/// How the values of a field change.
pub struct Conversion {
    /// The column afterwards.
    pub column: Column,
    /// Appends the JSON that takes a value's place. A missing field stays missing.
    pub convert: Convert,
    /// The old value cannot be read from the new one.
    hides: bool,
    /// What it reads besides the value.
    inputs: Inputs,
    /// Different values give different results.
    keeps_apart: bool,
    /// Equal values give equal results, which cost more to make than to look up.
    is_remembered: bool,
}

impl Conversion {
    pub fn new(
        column: Column,
        convert: impl Fn(&Work<'_>, Raw<'_>, &mut String) -> Result<(), Fault> + Send + Sync + 'static,
    ) -> Self {
        Self {
            column: Column { native: None, ..column },
            convert: Box::new(convert),
            hides: false,
            inputs: Inputs::default(),
            keeps_apart: false,
            is_remembered: false,
        }
    }

    /// For a conversion that may be there to hide the value, as a hash is.
    pub fn hiding(self) -> Self {
        Self { hides: true, ..self }
    }

    pub fn keeping_apart(self, keeps_apart: bool) -> Self {
        Self { keeps_apart, ..self }
    }

    pub fn remembered(self, is_remembered: bool) -> Self {
        Self { is_remembered, ..self }
    }

    pub fn reading(self, inputs: Inputs) -> Self {
        Self { inputs, ..self }
    }
}

/// What [`Planner::convert`] wants a conversion for.
pub struct Target<'a> {
    /// A column of type `json` stands for the fields that are not columns.
    pub column: &'a Column,
    /// `None` for the fields that are not columns.
    pub index: Option<usize>,
    /// The user named it, and did not just give `*`.
    pub is_named: bool,
}

/// A name that is no column of an open table.
struct Unsampled {
    folded: String,
    pending: Option<Arc<PendingName>>,
}

pub struct Planner<'a> {
    pub context: &'a Context,
    input: &'a Table,
    sample: &'a [Batch],
    table: Table,
    slots: Vec<Slot>,
    operations: Operations,
    /// Of each slot that is made.
    made_from: Vec<Inputs>,
    /// For each column, the field of the input whose value it still shows.
    origins: Vec<Option<String>>,
    /// The fields of the input that are now several columns.
    taken_apart: HashSet<String>,
    exposure: RefCell<Exposure>,
    spellings: Spellings,
    /// The columns that a step has hidden by name.
    hidden_names: HashSet<String>,
    /// A column that is hidden or dropped, and whose value is also a folder in the file's path, or a part of the key.
    hidden_folder: Option<String>,
}

impl<'a> Planner<'a> {
    pub fn new(context: &'a Context, input: &'a Table, sample: &'a [Batch]) -> Self {
        let slots = (0..input.columns.len()).map(Slot::Input).collect();
        Self {
            context,
            input,
            sample,
            table: input.clone(),
            slots,
            operations: Operations::default(),
            made_from: Vec::new(),
            origins: input.names().map(|name| Some(name.into())).collect(),
            taken_apart: HashSet::new(),
            exposure: RefCell::new(Exposure::new(input)),
            spellings: Spellings::default(),
            hidden_names: HashSet::new(),
            hidden_folder: None,
        }
    }

    /// The table after the steps so far.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// Where the value of each of its columns is.
    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    pub fn finish(mut self) -> Result<Arc<dyn Step>> {
        self.check_repeats()?;
        self.check_path()?;
        let mut inputs = Vec::new();
        if self.context.has_changes {
            inputs.extend(self.slots.iter().map(|&slot| self.inputs_of(slot)));
            self.check_key(&inputs)?;
        }
        if let Some(cursor) = self.input.cursor.as_ref().filter(|name| self.input.position(name).is_some()) {
            match self.origins.iter().position(|origin| origin.as_ref() == Some(cursor)) {
                Some(at) => self.table.cursor = Some(self.table.columns[at].name.clone()),
                None => self.context.hide_cursor(),
            }
        }
        let mut exposure = self.exposure.into_inner();
        for (origin, name) in self.origins.iter().zip(self.table.names()) {
            if let Some(origin) =
                origin.as_ref().filter(|old| *old != name && !self.taken_apart.contains(*old))
            {
                exposure.rename(origin, name);
            }
        }
        self.context.expose(self.input, exposure);
        Ok(Arc::new(Plan::new(self.input, self.table, &self.slots, inputs, self.operations)))
    }

    /// A header that has `ssn` twice gives `ssn` and `ssn_2`, and to hide only the first may be a leak.
    fn check_repeats(&self) -> Result<()> {
        for (column, origin) in self.table.columns.iter().zip(&self.origins) {
            let Some(first) = column.source_name.as_deref() else { continue };
            let number = column.name.strip_prefix(first).and_then(|rest| rest.strip_prefix('_'));
            if origin.is_some()
                && column.origin().is_none()
                && self.hidden_names.contains(first)
                && number.is_some_and(|number| number.parse::<u32>().is_ok())
            {
                usage!(
                    "the source has several columns named {first:?}, and {:?} is one of them; name it too, \
                     or to leave it as it is, first give it another name with cdm-map --rename",
                    column.name
                );
            }
        }
        Ok(())
    }

    fn check_path(&self) -> Result<()> {
        let path = self.table.columns.iter().find(|column| column.path == Some(PathPart::Whole));
        if let Some((folder, Column { name, .. })) = self.hidden_folder.as_ref().zip(path) {
            let (whole, parts) = if self.path_is_key() { ("key", "parts") } else { ("path", "folders") };
            usage!(
                "the {whole} in {name:?} would still show {folder:?}, which is one of its {parts}; hide it too, \
                 or to leave it as it is, first give cdm-convert --expr '{name}=value'"
            );
        }
        Ok(())
    }

    /// Whether the column that holds the values of others is the key of a store, and not the path of a file.
    fn path_is_key(&self) -> bool {
        let is_key =
            |column: &Column| column.path == Some(PathPart::Whole) && self.input.key.contains(&column.name);
        self.input.store.is_some() || self.input.columns.iter().any(is_key)
    }

    fn hide_by_name(&mut self, indices: &[usize]) {
        self.hidden_names.extend(indices.iter().map(|&index| self.table.columns[index].name.clone()));
    }

    /// An update or a delete may have no more of the old row than its key, and must still find that row.
    fn check_key(&self, inputs: &[Inputs]) -> Result<()> {
        let old = key_of(self.input);
        if !old.is_empty() && self.table.key.is_empty() {
            usage!("updates and deletes need the key ({}); keep those fields", self.input.key.join(", "));
        }
        for at in key_of(&self.table) {
            let name = &self.table.columns[at].name;
            if inputs[at].varies {
                usage!(
                    "the key {name:?} would get another value each time, so updates and deletes could not find \
                     their rows; to hide a key, hash it with cdm-convert --expr"
                );
            }
            if !inputs[at].columns.iter().all(|column| old.contains(column)) {
                usage!("the key {name:?} would be made from other fields, which a delete does not have");
            }
        }
        Ok(())
    }

    fn inputs_of(&self, slot: Slot) -> Inputs {
        match slot {
            _ if !self.context.has_changes => Inputs::default(),
            Slot::Input(column) => Inputs { columns: [column].into(), varies: false },
            Slot::Made(index) => self.made_from[index].clone(),
        }
    }

    /// What a program that is bound to the columns as they are now is made from.
    pub(crate) fn inputs_read(&self, program: &Program, text: &str) -> Inputs {
        let mut inputs = Inputs::default();
        if self.context.has_changes {
            inputs.varies = self.context.varies(text);
            for column in program.columns_read().unwrap_or_else(|| (0..self.slots.len()).collect()) {
                self.slots.get(column).iter().for_each(|&&slot| inputs.add(&self.inputs_of(slot)));
            }
        }
        inputs
    }

    /// Notes what a slot from [`Planner::put`] is made from.
    pub fn make_from(&mut self, slot: Slot, inputs: &Inputs) {
        if let Slot::Made(index) = slot {
            self.made_from[index].add(inputs);
        }
    }

    pub(crate) fn note_reads(&self, program: &Program) {
        self.exposure.borrow_mut().read(program, &self.origins);
    }

    /// Notes that a column's value goes no further.
    fn hide(&mut self, index: usize) {
        if let Some(origin) = self.origins[index].take() {
            self.exposure.get_mut().hide(&origin);
        }
    }

    /// Notes that the columns at `parts` now hold the value of the one at `whole`.
    pub fn take_apart(&mut self, whole: usize, parts: std::ops::Range<usize>) {
        let inputs = self.inputs_of(self.slots[whole]);
        parts.clone().for_each(|part| self.make_from(self.slots[part], &inputs));
        let origin = self.origins[whole].take();
        self.origins[parts].fill(origin.clone());
        self.taken_apart.extend(origin);
    }

    pub fn push(&mut self, operation: impl Fn(&mut Work<'_>) -> Result<(), Fault> + Send + Sync + 'static) {
        self.operations.list.push(Box::new(operation));
    }

    /// Visits the sample's records as the steps so far leave them.
    pub fn sample(&self, mut visit: impl FnMut(&Work<'_>)) -> Result<()> {
        self.sample.iter().try_for_each(|batch| {
            self.operations.run(batch, |work, outcome| {
                outcome.into_iter().for_each(|()| visit(work));
                Ok(())
            })
        })
    }

    /// The names in a list, which may also be one name that holds a comma.
    pub fn split<'l>(&self, list: &'l str) -> Result<Vec<&'l str>> {
        if self.table.position(list).is_some() {
            return Ok(vec![list]);
        }
        if list.split(',').any(|name| name.trim().is_empty()) {
            usage!("the list {list:?} has an empty name");
        }
        Ok(list.split(',').collect())
    }

    /// The position of a column. On an open table, a name that the sample lacked becomes one.
    pub fn column(&mut self, name: &str) -> Result<usize> {
        if let Some(index) = self.table.position(name) {
            return Ok(index);
        }
        let (pending, name) = (self.pending_name(name)?, name.trim().to_string());
        let slot = self.put(None, Column { guessed: true, ..Column::new(&name, Type::TEXT) });
        self.origins[self.slots.len() - 1] = Some(name.clone());
        self.hide_late_parts();
        self.push(move |work| {
            let found = names::position(&name, work.extras.iter().map(|(name, _)| &**name));
            pending.note_lookup(found.is_some());
            if let Some((_, value)) = found.map(|at| work.extras.remove(at)) {
                work.fill(slot, |_, out| out.push_str(&value));
            }
            Ok(())
        });
        Ok(self.slots.len() - 1)
    }

    /// A field that is no column may be a member of any object that was taken apart.
    fn hide_late_parts(&mut self) {
        for origin in &self.taken_apart {
            self.exposure.get_mut().hide(origin);
        }
    }

    /// Fails for an unknown name, unless a record may yet have it.
    fn pending_name(&self, name: &str) -> Result<Arc<PendingName>> {
        let is_ambiguous = self.table.names().any(|known| names::fold(known) == names::fold(name));
        let was_removed = self.input.position(name).is_some();
        if !self.table.open || is_ambiguous || was_removed {
            usage!("unknown field {name:?}{}", names::field_hint(name, self.table.names()));
        }
        Ok(self.context.pending_names.require(never_seen(name, &self.table)))
    }

    /// Puts a column in the place of another, or at the end. An operation must fill the slot.
    pub fn put(&mut self, index: Option<usize>, column: Column) -> Slot {
        let column = Column { converted: false, ..column };
        let slot = Slot::Made(self.operations.slots_made);
        self.operations.slots_made += 1;
        self.made_from.push(Inputs::default());
        match index {
            Some(index) => {
                self.hide(index);
                (self.table.columns[index], self.slots[index]) = (column, slot);
            }
            None => {
                self.table.columns.push(column);
                self.slots.push(slot);
                self.origins.push(None);
            }
        }
        slot
    }

    /// For a column whose values may no longer tell records apart. An upsert would merge them.
    /// Changes cannot do without their key, so their target is told to look out for that.
    pub fn unkey(&mut self, index: usize) {
        if !self.table.key.contains(&self.table.columns[index].name) {
            return;
        }
        if self.context.has_changes {
            self.table.key_may_collide = true;
        } else {
            self.table.key.clear();
        }
    }

    /// For columns that are about to be dropped: the records of an open table lose their other spellings too.
    pub fn drop_other_spellings(&mut self, dropped: &[usize]) {
        self.hide_by_name(dropped);
        if let Some(&at) = dropped.iter().find(|&&at| self.table.columns[at].path == Some(PathPart::Folder)) {
            self.hidden_folder = Some(self.table.columns[at].name.clone());
        }
        if !self.table.open {
            return;
        }
        for other in self.spellings.others(&self.table, &self.slots, dropped, true) {
            let column = Column { nullable: true, ..self.table.columns[other.index].clone() };
            let removal = Conversion::new(column.clone(), |_, _, _| Ok(())).hiding();
            self.rewrite(other.index, other.confine(removal, &column));
        }
        let folded: HashSet<String> =
            dropped.iter().map(|&at| names::fold(&self.table.columns[at].name)).collect();
        self.push(move |work| {
            work.extras.retain(|(name, _)| !folded.contains(&names::fold(name)));
            Ok(())
        });
    }

    /// Keeps only these columns, in this order.
    pub fn arrange(&mut self, kept: &[usize]) -> Result<()> {
        self.table.whole &= kept.iter().collect::<HashSet<_>>().len() == self.slots.len();
        for (at, column) in self.table.columns.iter().enumerate() {
            // To select a key and some of the fields is ordinary, and asks for that key by name.
            if column.path == Some(PathPart::Folder) && !kept.contains(&at) && !self.path_is_key() {
                self.hidden_folder = Some(column.name.clone());
            }
        }
        let origins = kept.iter().map(|&index| self.origins[index].take()).collect();
        (0..self.slots.len()).for_each(|index| self.hide(index));
        self.origins = origins;
        self.table.columns = kept.iter().map(|&index| self.table.columns[index].clone()).collect();
        self.slots = kept.iter().map(|&index| self.slots[index]).collect();
        if !self.table.key.iter().all(|key| self.table.names().any(|name| name == key)) {
            self.table.key.clear();
        }
        self.check_names()
    }

    /// Gives columns new names, all at once.
    pub fn rename(&mut self, names: impl IntoIterator<Item = (usize, String)>) -> Result<()> {
        let position = |key: &String| self.table.names().position(|name| name == key);
        let key: Option<Vec<usize>> = self.table.key.iter().map(position).collect();
        for (index, name) in names {
            let column = &mut self.table.columns[index];
            if column.name != name {
                if column.source_name.is_none() {
                    column.source_name = column.origin().map(String::from);
                }
                column.name = name;
            }
        }
        self.table.key = key.into_iter().flatten().map(|at| self.table.columns[at].name.clone()).collect();
        self.check_names()
    }

    /// Renames the fields that are not columns. A record in which two would get one name is rejected.
    pub fn rename_others(&mut self, rename: fn(&str) -> String) {
        self.exposure.get_mut().rename_others(rename);
        self.push(move |work| {
            let mut seen = HashSet::new();
            for (name, value) in &mut work.extras {
                let new = rename(name);
                if !seen.insert(new.clone()) {
                    let fault = Fault::reject("another field of the record would get the same name");
                    return Err(fault.in_field(name, Some(Raw::trusted(value))));
                }
                *name = new.into();
            }
            Ok(())
        });
    }

    fn check_names(&self) -> Result<()> {
        let mut seen = HashSet::new();
        match self.table.names().find(|name| !seen.insert(*name)) {
            Some(name) => usage!("there would be two fields named {name:?}"),
            None => Ok(()),
        }
    }

    /// Drops the fields that are not columns.
    pub fn close(&mut self) {
        if self.table.open {
            self.exposure.get_mut().hide_others();
            self.hide_late_parts();
        }
        (self.table.open, self.table.whole) = (false, false);
        self.push(|work| {
            work.extras.clear();
            Ok(())
        });
    }

    /// For a step that may make fields that are not columns.
    pub fn open(&mut self) {
        self.table.open = true;
    }

    pub fn rewrite(
        &mut self,
        index: usize,
        Conversion { column, convert, hides, mut inputs, is_remembered, .. }: Conversion,
    ) {
        // A reject holds the record as it came, so it names the field as that does.
        let name_in_input = self.origins[index].as_ref().filter(|name| !self.taken_apart.contains(*name));
        let (from, name) = (self.slots[index], name_in_input.unwrap_or(&column.name).clone());
        let origin = self.origins[index].take_if(|_| !hides);
        let old = &self.table.columns[index];
        let (converted, source_name) = (!hides && old.origin().is_some(), old.source_name.clone());
        if hides && old.path == Some(PathPart::Folder) {
            self.hidden_folder = Some(old.name.clone());
        }
        let path = old.path.filter(|_| !hides);
        let to = self.put(Some(index), Column { source_name, path, ..column });
        inputs.add(&self.inputs_of(from));
        self.make_from(to, &inputs);
        self.table.columns[index].converted = converted;
        self.origins[index] = origin;
        self.push(move |work| {
            let write = |work: &Work<'_>, out: &mut String| match work.get(from) {
                Some(value) if Stored::of(value).is_some() => {
                    Err(Fault::reject(Stored::REASON).in_field(&name, None))
                }
                Some(value) => convert(work, value, out).map_err(|fault| fault.in_field(&name, Some(value))),
                None => Ok(()),
            };
            match from {
                Slot::Input(column) if is_remembered => work.fill_remembering(to, column, write),
                _ => work.fill(to, write),
            }
        });
    }

    /// Converts the fields in a list, or all for `*`, whether or not they are columns.
    /// `conversion` gives `None` for a column that it would never change.
    pub fn convert(
        &mut self,
        list: &str,
        mut conversion: impl FnMut(&Self, Target<'_>) -> Result<Option<Conversion>>,
    ) -> Result<()> {
        let is_named = list != "*";
        let mut indices: Vec<usize> = (0..self.slots.len()).filter(|_| !is_named).collect();
        let mut wanted = Vec::new();
        let (known, mut seen) = (names::Index::new(self.table.names()), HashSet::new());
        for name in if is_named { self.split(list)? } else { Vec::new() } {
            let index = known.position(name);
            let pending = index.is_none().then(|| self.pending_name(name)).transpose()?;
            wanted.push(Unsampled { folded: names::fold(name), pending });
            indices.extend(index.filter(|&index| seen.insert(index)));
        }
        let any = Column { guessed: true, ..Column::new("", Type::Json) };
        let for_extras = conversion(self, Target { column: &any, index: None, is_named })?;
        let mut for_columns = Vec::new();
        let hides = for_extras.as_ref().is_some_and(|conversion| conversion.hides);
        let named = if is_named { &indices[..] } else { &[] };
        if hides {
            self.hide_by_name(named);
        }
        for other in self.spellings.others(&self.table, &self.slots, named, hides) {
            let (index, column) = (other.index, &self.table.columns[other.index]);
            let made = conversion(self, Target { column, index: Some(index), is_named: false })?;
            for_columns.extend(made.map(|made| (index, other.confine(made, column))));
        }
        for index in indices {
            let target = Target { column: &self.table.columns[index], index: Some(index), is_named };
            for_columns.extend(conversion(self, target)?.map(|conversion| (index, conversion)));
        }
        for (index, conversion) in for_columns {
            if !(self.context.has_changes && conversion.keeps_apart) {
                self.unkey(index);
            }
            self.rewrite(index, conversion);
        }
        if let Some(Conversion { convert, hides, .. }) = for_extras {
            if hides && !is_named {
                self.exposure.get_mut().hide_others();
            }
            for field in wanted.iter().filter(|field| hides && field.pending.is_some()) {
                self.exposure.get_mut().hide(&field.folded);
            }
            let has_pending = wanted.iter().any(|field| field.pending.is_some());
            self.push(move |work| {
                if work.extras.is_empty() && !has_pending {
                    return Ok(());
                }
                convert_extras(work, is_named.then_some(&wanted), &convert)
            });
        }
        Ok(())
    }
}

/// Names match loosely, so that `SSN` in a late record does not slip past a mask on `ssn`.
fn convert_extras(work: &mut Work<'_>, wanted: Option<&[Unsampled]>, convert: &Convert) -> Result<(), Fault> {
    let mut converted = Vec::new();
    for (at, (name, json)) in work.extras.iter().enumerate() {
        if let Some(wanted) = wanted {
            let folded = names::fold(name);
            let found = wanted.iter().filter(|field| field.folded == folded);
            if found
                .inspect(|field| field.pending.iter().for_each(|pending| pending.note_lookup(true)))
                .count()
                == 0
            {
                continue;
            }
        }
        let (value, mut out) = (Raw::trusted(json), String::new());
        convert(work, value, &mut out).map_err(|fault| fault.in_field(name, Some(value)))?;
        converted.push((at, out));
    }
    converted.into_iter().for_each(|(at, json)| work.extras[at].1 = json.into());
    wanted
        .into_iter()
        .flatten()
        .flat_map(|field| &field.pending)
        .for_each(|pending| pending.note_lookup(false));
    Ok(())
}

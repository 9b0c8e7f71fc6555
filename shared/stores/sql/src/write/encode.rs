//! Turns records into bulk text, rejecting those with a value that its column would not hold exactly.

use cdm_base::Result;
use cdm_rows::keys::Spelling;
use cdm_rows::{Mapping, Rejects};
use cdm_stream::{Batch, Column, Raw, Record, Reject};

use super::chunk::Chunk;
use super::load::{Change, Load};
use super::obvious::{self, Shortcut};
use super::staging::OWN_COLUMNS;
use crate::{Codec, Destination, Slot, Writer, text};

/// How the records of the current table go into one load.
pub struct Encoder {
    pub load: usize,
    mapping: Mapping,
    spelling: Spelling,
    /// For each slot, the field that fills it.
    fields: Vec<Option<usize>>,
    /// The slots that are sent even when their field is missing, since NULL then means the same.
    always_sent: Vec<bool>,
    /// The slots that have a field, and for each of those its position and its shortcut.
    filled: Vec<bool>,
    filled_slots: Vec<usize>,
    shortcuts: Vec<Shortcut>,
    /// Every slot, and after them a staging table's own columns.
    into: Destination,
    /// The table takes its types from the stream.
    is_new: bool,
}

impl Encoder {
    pub fn new<W: Writer>(
        index: usize,
        load: &Load<W>,
        mapping: Mapping,
        spelling: Spelling,
        dialect: &W,
    ) -> Self {
        let mut fields = vec![None; load.slots.len()];
        for (field, &slot) in mapping.columns.iter().enumerate() {
            fields[slot] = Some(mapping.in_record(field));
        }
        let is_staged = load.staging.is_some();
        let pairs = load.slots.iter().zip(&fields);
        let always_sent =
            pairs.map(|(slot, field)| field.is_some() && (is_staged || !slot.has_default)).collect();
        let slots = load.slots.iter().map(|slot| (dialect.quote(&slot.column.name), slot.codec.conversion()));
        let own = OWN_COLUMNS.iter().filter(|_| is_staged).map(|name| (name.to_string(), None));
        let table = dialect.table(load.staging.as_ref().map_or(&load.table, |staging| &staging.name));
        let shortcut = |(at, slot): (usize, &Slot<W::Codec>)| {
            Some((
                at,
                Shortcut {
                    field: fields[at]?,
                    obvious: slot.codec.obvious(),
                    takes_null: !slot.replaces_null,
                },
            ))
        };
        let (filled_slots, shortcuts) = load.slots.iter().enumerate().filter_map(shortcut).unzip();
        Self {
            filled: fields.iter().map(Option::is_some).collect(),
            filled_slots,
            shortcuts,
            is_new: load.change != Change::None,
            spelling,
            load: index,
            mapping,
            fields,
            always_sent,
            into: Destination { table, columns: slots.chain(own).collect(), omits_required: false },
        }
    }

    pub fn encode<W: Writer>(
        &self,
        load: &mut Load<W>,
        batch: &Batch,
        chunk: &mut Chunk,
        rejects: &mut Rejects<'_>,
    ) -> Result<()> {
        let fields: Vec<Option<&Column>> =
            self.fields.iter().map(|field| field.map(|at| &batch.table().columns[at])).collect();
        let (mut values, mut sent, batch_index) = (Vec::new(), Vec::new(), chunk.batches.len());
        let (is_staged, takes_null_keys) = (load.staging.is_some(), load.replaces_null_keys());
        if let Some(staging) = &mut load.staging {
            staging.start(batch);
        }
        for (index, record) in batch.records().enumerate() {
            let has_value = |&slot: &usize| {
                self.fields[slot].and_then(|at| record.get(at)).is_some_and(|value| !value.is_null())
            };
            if record.is_regular() && load.merge_key.iter().all(has_value) {
                let group =
                    chunk.group(&self.filled, || self.destination(&self.filled, &load.slots, is_staged));
                let start = group.text.len();
                if self.push_regular(record, &load.slots, &fields, &mut group.text).is_some()
                    && (!is_staged || self.mapping.arrange(record, &mut values).is_ok())
                {
                    if let Some(staging) = &mut load.staging {
                        staging.push_own(record, &values, self.spelling.of(&values), &mut group.text);
                    }
                    group.close(batch_index, index);
                    continue;
                }
                group.text.truncate(start);
            }
            if let Err(reject) = self.mapping.arrange(record, &mut values) {
                rejects(*reject)?;
                continue;
            }
            let is_missing =
                |&&part: &&usize| values[part].is_none_or(|value| value.is_null() && !takes_null_keys);
            if let Some(&part) = load.merge_key.iter().find(is_missing) {
                rejects(self.reject(record, &load.slots, part, values[part], "the key has no value".into()))?;
                continue;
            }
            sent.clear();
            sent.extend(
                values.iter().zip(&self.always_sent).map(|(value, always)| *always || value.is_some()),
            );
            let group = chunk.group(&sent, || self.destination(&sent, &load.slots, is_staged));
            let start = group.text.len();
            if let Err((slot, reason)) = push_values(&load.slots, &fields, &values, &sent, &mut group.text) {
                group.text.truncate(start);
                rejects(self.reject(record, &load.slots, slot, values[slot], reason))?;
                continue;
            }
            if let Some(staging) = &mut load.staging {
                staging.push_own(record, &values, self.spelling.of(&values), &mut group.text);
            }
            group.close(batch_index, index);
        }
        chunk.bytes += batch.text().len() + batch.len() * load.slots.len() * size_of::<u64>();
        chunk.batches.push(batch.clone());
        Ok(())
    }

    /// Like [`push_values`], for a record that has each of its fields. It leaves a bad value to that.
    #[inline]
    fn push_regular<C: Codec>(
        &self,
        record: Record<'_>,
        slots: &[Slot<C>],
        fields: &[Option<&Column>],
        out: &mut String,
    ) -> Option<()> {
        let mut at = 0;
        loop {
            at += obvious::push_fields(record, &self.shortcuts[at..], out);
            // The values that have no shortcut often stand together.
            loop {
                let Some(&slot) = self.filled_slots.get(at) else { return Some(()) };
                push_value(&slots[slot], fields[slot], record.get(self.shortcuts[at].field), out).ok()?;
                at += 1;
                if self.shortcuts.get(at).is_some_and(|next| next.obvious.is_some()) {
                    break;
                }
            }
        }
    }

    fn destination<C>(&self, sent: &[bool], slots: &[Slot<C>], is_staged: bool) -> Destination {
        let columns = self.into.columns.iter().enumerate().filter(|(at, _)| sent.get(*at) != Some(&false));
        Destination {
            table: self.into.table.clone(),
            omits_required: !is_staged
                && slots.iter().zip(sent).any(|(slot, sent)| slot.is_required && !sent),
            columns: columns.map(|(_, column)| column.clone()).collect(),
        }
    }

    fn reject<C>(
        &self,
        record: Record<'_>,
        slots: &[Slot<C>],
        slot: usize,
        value: Option<Raw<'_>>,
        reason: String,
    ) -> Reject {
        let Some(field) = self.fields[slot] else {
            return record.reject(reason).field(&slots[slot].column.name, value.map(Raw::json));
        };
        let Column { name, kind, guessed, .. } = &record.table().columns[field];
        if *guessed && self.is_new {
            let advice = format!("{kind} was a guess: read with --type {name}=TYPE or --guess all");
            return record.reject_column(field, format!("{reason}; {advice}"));
        }
        record.reject_column(field, reason)
    }
}

/// Appends each value that is sent, and a tab. The error names the slot at fault.
#[inline]
fn push_values<C: Codec>(
    slots: &[Slot<C>],
    fields: &[Option<&Column>],
    values: &[Option<Raw<'_>>],
    sent: &[bool],
    out: &mut String,
) -> Result<(), (usize, String)> {
    for (at, slot) in slots.iter().enumerate().filter(|(at, _)| sent[*at]) {
        push_value(slot, fields[at], values[at], out).map_err(|why| (at, why))?;
    }
    Ok(())
}

#[inline]
fn push_value<C: Codec>(
    slot: &Slot<C>,
    field: Option<&Column>,
    value: Option<Raw<'_>>,
    out: &mut String,
) -> Result<(), String> {
    match value {
        Some(value) if !value.is_null() => slot.codec.encode(value, field, out)?,
        Some(_) if slot.replaces_null => return Err("the column cannot be null".into()),
        _ => out.push_str(text::NULL),
    }
    out.push('\t');
    Ok(())
}

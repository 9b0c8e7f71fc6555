//! Keeps a stream's rows until the database is locked, and then loads them in an order that its keys allow.

use std::io::Seek;
use std::path::Path;

use cdm_base::{Context, Mode, Result, interrupt};
use cdm_rows::{Rejects, Target, order};
use cdm_spill::File;
use cdm_stream::{AlwaysReady, Batch, Begin, End, Item, Reader, VERSION, Writer};

use crate::dialect;
use crate::load::Load;

const FAILURE: &str = "cannot keep the rows in a temporary file beside the database";

pub struct Spool {
    file: File,
    writer: Writer<File>,
    /// One for each table line.
    targets: Vec<Target>,
}

impl Spool {
    pub fn new(directory: &Path) -> Result<Self> {
        std::fs::create_dir_all(directory)?;
        let file = File::temporary_in(directory).context(FAILURE)?;
        let writer = Writer::new(file.clone(), &Begin { version: VERSION, ..Begin::default() }, false);
        Ok(Self { file, writer, targets: Vec::new() })
    }

    pub fn start_table(&mut self, target: &Target) -> Result<()> {
        // The spool, like any stream, does not repeat a table that has not changed.
        if self.targets.last().is_none_or(|last| last.table != target.table) {
            self.targets.push(target.clone());
        }
        self.writer.write(Item::Table(target.table.clone())).context(FAILURE)
    }

    pub fn write(&mut self, batch: &Batch) -> Result<()> {
        self.writer.write(Item::Records(batch.clone())).context(FAILURE)
    }

    pub fn deletes(&self) -> bool {
        self.targets.iter().any(|target| target.mode.deletes())
    }

    pub fn replay(mut self, load: &mut Load, rejects: &mut Rejects<'_>) -> Result<()> {
        self.writer.end(End::default()).context(FAILURE)?;
        // A new row may have the unique value of one that goes, so the deletes come first.
        let synced: Vec<bool> = self.targets.iter().map(|target| target.mode == Mode::Sync).collect();
        if synced.contains(&true) {
            self.pass(load, &synced, |load, batch| load.note_keys(batch))?;
            load.delete_absent(&self.targets)?;
        }
        let passes = self.passes(load)?;
        for pass in 0..=passes.iter().copied().max().unwrap_or(0) {
            let chosen: Vec<bool> = passes.iter().map(|own| *own == pass).collect();
            self.pass(load, &chosen, |load, batch| load.write(batch, rejects))?;
        }
        Ok(())
    }

    /// For each target, the reading of the spool in which it is loaded: a later one if a parent comes after it.
    fn passes(&self, load: &Load) -> Result<Vec<usize>> {
        let name = |target: &Target| dialect::own_name(&target.name).to_ascii_lowercase();
        // By its name, each table's number, and the first and the last of its targets.
        let mut tables = std::collections::HashMap::new();
        let mut spans: Vec<(usize, usize)> = Vec::new();
        for (at, target) in self.targets.iter().enumerate() {
            let number = *tables.entry(name(target)).or_insert(spans.len());
            match spans.get_mut(number) {
                Some((_, last)) => *last = at,
                None => spans.push((at, at)),
            }
        }
        let mut parents = Vec::new();
        for &(first, _) in &spans {
            let names = load.parents(&self.targets[first].name)?;
            parents.push(names.iter().filter_map(|name| tables.get(name).copied()).collect::<Vec<usize>>());
        }
        let mut passes = vec![0; spans.len()];
        for group in order::parents_first(&parents) {
            if group.len() > 1 {
                load.defer_foreign_keys()?;
            }
            for &child in &group {
                let outside = parents[child].iter().filter(|parent| !group.contains(parent));
                let after =
                    outside.map(|&parent| passes[parent] + usize::from(spans[parent].1 > spans[child].0));
                passes[child] = after.max().unwrap_or(0);
            }
        }
        Ok(self.targets.iter().map(|target| passes[tables[&name(target)]]).collect())
    }

    fn pass(
        &mut self,
        load: &mut Load,
        chosen: &[bool],
        mut take: impl FnMut(&mut Load, &Batch) -> Result<()>,
    ) -> Result<()> {
        self.file.rewind()?;
        let mut reader = Reader::open(AlwaysReady(self.file.clone()))?;
        let (mut targets, mut is_chosen) = (self.targets.iter().zip(chosen), false);
        while let Some(item) = reader.read()? {
            interrupt::check()?;
            if let Item::Table(_) = item {
                let (target, &is_due) = targets.next().expect("each spooled table has a target");
                is_chosen = is_due;
                if is_chosen {
                    load.start_table(target)?;
                }
            } else if let (Item::Records(batch), true) = (item, is_chosen) {
                take(load, &batch)?;
            }
        }
        Ok(())
    }
}

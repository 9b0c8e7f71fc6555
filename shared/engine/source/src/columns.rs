//! `--columns`, for sources that cannot leave columns out themselves.

use std::sync::Arc;

use cdm_base::{Context, Result, names, usage};
use cdm_stream::{Emitter, Item, PathPart, Table};

#[derive(Debug)]
pub struct Projection<'a> {
    wanted: &'a [String],
    table: Arc<Table>,
    positions: Vec<usize>,
    drops_key: bool,
}

impl<'a> Projection<'a> {
    pub fn new(wanted: &'a [String]) -> Self {
        Self { wanted, table: Arc::default(), positions: Vec::new(), drops_key: false }
    }

    pub fn pass(&mut self, item: Item, mut send: impl FnMut(Item) -> Result<()>) -> Result<()> {
        match item {
            item if self.wanted.is_empty() => send(item),
            Item::Upcoming(mut tables) => {
                for table in tables.iter_mut().filter(|table| !table.columns.is_empty()) {
                    self.bind(table).context("--columns")?;
                    *table = self.table.clone();
                }
                send(Item::Upcoming(tables))
            }
            // A source with no files has no columns to choose from.
            Item::Table(table) if table.open && table.columns.is_empty() => {
                self.positions.clear();
                send(Item::Table(table))
            }
            Item::Records(_) if self.positions.is_empty() => {
                usage!("--columns: the table declares no columns")
            }
            Item::Table(table) => {
                self.bind(&table).context("--columns")?;
                send(Item::Table(self.table.clone()))
            }
            Item::Records(batch) => {
                let mut out =
                    Emitter::new(|item| if let Item::Records(_) = item { send(item) } else { Ok(()) });
                out.table(self.table.clone())?;
                out.source(batch.source().cloned())?;
                for record in batch.records() {
                    let mut row = out.row(record.line());
                    for &position in &self.positions {
                        match record.get(position) {
                            Some(value) => row.raw(value),
                            None => row.missing(),
                        }
                    }
                    row.finish()?;
                }
                out.flush()
            }
            Item::File(_) => usage!("--columns does not apply to files that are copied as they are"),
            Item::Change(_) if self.drops_key => {
                usage!("--columns leaves out the key of {:?}, which its changes need", self.table.name)
            }
            Item::Schema(_)
            | Item::Change(_)
            | Item::Checkpoint(_)
            | Item::Chunk(_)
            | Item::Eof(_)
            | Item::Reject(_)
            | Item::State(_)
            | Item::Unknown(_)
            | Item::Pause => send(item),
        }
    }

    fn bind(&mut self, table: &Table) -> Result<()> {
        self.positions = names::find_all("field", self.wanted, table.names())?;
        // What a store keeps beside a row, such as its expiry, is no column to choose.
        for (position, column) in table.columns.iter().enumerate() {
            if column.only_for.is_some() && !self.positions.contains(&position) {
                self.positions.push(position);
            }
        }
        let find = |part: PathPart, is_kept: bool| {
            let mut columns = table.columns.iter().enumerate();
            columns.find(|(at, column)| {
                column.path.as_ref() == Some(&part) && self.positions.contains(at) == is_kept
            })
        };
        if let Some(((_, path), (_, folder))) = find(PathPart::Whole, true).zip(find(PathPart::Folder, false))
            // To choose a key and some of the fields is ordinary.
            && !table.key.contains(&path.name)
        {
            usage!(
                "the path in {:?} would still show {:?}, which is one of its folders; name both or neither",
                path.name,
                folder.name
            );
        }
        let columns = self.positions.iter().map(|&position| table.columns[position].clone()).collect();
        let mut narrow = Table { columns, open: false, whole: false, ..table.clone() };
        self.drops_key = !table.key.iter().all(|part| narrow.names().any(|name| name == part));
        if self.drops_key {
            narrow.key.clear();
        }
        self.table = Arc::new(narrow);
        Ok(())
    }
}

//! Parquet files to records.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{ArrowError, DataType, Schema, TimeUnit};
use cdm_base::{Context, Error, Result, fail, panics};
use cdm_format_api::{DecodeOptions, Input, NANOSECONDS, Threads, signature};
use cdm_stream::{Column, Emitter, Table, Type};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetStatisticsPolicy};

use super::cells::{Cells, printer};
use super::file::Shared;
use super::schema::{from_arrow, map_leaves};
use super::sizes;
use super::tiles::{self, Tile};
use crate::emit::{Rows, worth_reading};
use crate::java_time::Legacy;
use crate::kinds::Target;
use crate::note;
use crate::spell::TOO_LARGE;
use crate::union::TypedFormat;

/// The ways in which cdm has stored the types of its note.
const TARGETS: [Target; 3] = [
    Target::Parquet(TimeUnit::Microsecond),
    Target::PortableParquet(TimeUnit::Microsecond),
    Target::PortableParquet(TimeUnit::Nanosecond),
];

/// A smaller file is done before threads could help.
const FEWEST_SHARED_ROWS: u64 = 4096;

/// Starting a reader takes time for each column of the file, so their number is fixed.
const SLICES: usize = 16;

pub(super) struct Parquet;

impl TypedFormat for Parquet {
    const NEEDS_SEEK: bool = true;

    fn table(options: &DecodeOptions, input: Input<'_>) -> Result<Table> {
        let file = Shared::new(input.into_file()?)?;
        panics::contain(|| Ok(Table::clone(&Open::new(file, options)?.table)))
    }

    fn decode(options: &DecodeOptions, source: &str, input: Input<'_>, out: &mut Emitter<'_>) -> Result<()> {
        let file = input.into_file()?;
        let open = panics::contain(|| Open::new(Shared::new(file.clone())?, options))
            .map_err(|error| signature::explain(error, &file, &[b"PAR1", b"PARE"]))
            .with_context(|| format!("{source}: cannot read it as Parquet"))?;
        let rows = Rows::start(&open.table, source, options.max_record_bytes, out)?;
        let explained = |error: Error| match error.message().contains(TOO_LARGE) {
            true => Error::failed(format!("{source}: {TOO_LARGE}")),
            false => error.context(format!("{source}: the Parquet data is damaged")),
        };
        let (metadata, mut count) = (open.found.metadata(), 0);
        let (mut groups, mut group) = (0..metadata.num_row_groups(), None::<Group>);
        let mut next = || loop {
            if let Some((batch, nanos)) = group.as_mut().map(Group::next).transpose()?.flatten() {
                let before = count;
                count += batch.num_rows() as u64;
                return Ok(Some(Decoded { batch, nanos, before }));
            }
            group = None;
            let Some(index) = groups.next() else { return Ok(None) };
            group = Some(open.group(index, options.max_record_bytes)?);
        };
        let batches = std::iter::from_fn(|| panics::contain(&mut next).map_err(explained).transpose());
        let in_footer = metadata.file_metadata().num_rows() as u64;
        let threads = if in_footer < FEWEST_SHARED_ROWS { 1 } else { options.threads };
        // This thread decodes, which takes a fraction of the time of spelling. So one row group is shared too.
        Threads { count: threads, ahead: threads }.in_order(
            batches,
            out,
            |decoded, out| open.spell(&decoded, &rows, out),
            ControlFlow::Continue,
        )?;
        rows.after(count).finish(in_footer)
    }
}

struct Decoded {
    batch: RecordBatch,
    nanos: Option<RecordBatch>,
    /// How many rows of the file come before these.
    before: u64,
}

struct Open {
    file: Shared,
    table: Arc<Table>,
    legacy: Legacy,
    /// With the library's own choice of arrays, and with that of [`with_hints`].
    found: ArrowReaderMetadata,
    hinted: ArrowReaderMetadata,
    /// The file's columns that are read, and those of them that hold INT96 timestamps.
    roots: Vec<usize>,
    int96_roots: Vec<usize>,
}

struct Group {
    batches: Box<dyn Iterator<Item = Result<RecordBatch, ArrowError>> + Send>,
    /// The columns that hold INT96 timestamps, read again in nanoseconds.
    nanos: Option<ParquetRecordBatchReader>,
}

impl Open {
    fn new(file: Shared, options: &DecodeOptions) -> Result<Self> {
        let found = load(&file)?;
        let names: Vec<&str> = found.schema().fields().iter().map(|field| field.name().as_str()).collect();
        let roots = worth_reading(&options.wanted, &names);
        let hinted = with_hints(&found)?;
        let columns = roots.iter().map(|&root| column(&hinted, root)).collect::<Result<_>>()?;
        let mut table = Table::new(&options.table, columns);
        let pairs = found.metadata().file_metadata().key_value_metadata().map_or(&[][..], Vec::as_slice);
        let value =
            |key: &str| Some(pairs.iter().find(|pair| pair.key == key)?.value.as_deref().unwrap_or_default());
        if let Some(text) = value(note::KEY) {
            note::apply(text.as_bytes(), &mut table, &TARGETS)?;
        }
        let (legacy, leaves) = (Legacy::marked(value)?, found.parquet_schema());
        let mut int96_roots: Vec<usize> = (0..leaves.num_columns())
            .filter(|&leaf| leaves.column(leaf).physical_type() == Physical::INT96)
            .map(|leaf| leaves.get_column_root_idx(leaf))
            .filter(|root| roots.binary_search(root).is_ok())
            .collect();
        int96_roots.dedup();
        Ok(Self { file, table: table.into(), legacy, found, hinted, roots, int96_roots })
    }

    fn spell(&self, decoded: &Decoded, rows: &Rows<'_>, out: &mut Emitter<'_>) -> Result<()> {
        let mut printers = Vec::new();
        for ((column, array), root) in self.table.columns.iter().zip(decoded.batch.columns()).zip(&self.roots)
        {
            let nanos = decoded.nanos.as_ref().zip(self.int96_roots.binary_search(root).ok());
            let nanos = nanos.and_then(|(nanos, at)| nanos.columns().get(at)).map(|array| &**array);
            printers.push(printer(Cells { array, nanos, legacy: self.legacy }, &column.kind));
        }
        let mut rows = rows.after(decoded.before);
        for first in (0..decoded.batch.num_rows()).step_by(tiles::ROWS) {
            let some = first..decoded.batch.num_rows().min(first + tiles::ROWS);
            let tile = Tile::new(&printers, some.clone());
            for at in some {
                rows.send(out, |column, spelled| {
                    match &tile {
                        Some(tile) => spelled.text.push_str(tile.value(column, at)),
                        None => printers[column](at, spelled),
                    }
                    Ok(())
                })?;
            }
        }
        Ok(())
    }

    fn group(&self, index: usize, limit: usize) -> Result<Group> {
        let (group, leaves) = (self.found.metadata().row_group(index), self.found.parquet_schema());
        let is_read = |leaf: usize| self.roots.binary_search(&leaves.get_column_root_idx(leaf)).is_ok();
        let chunks = group.columns().iter().enumerate().filter(|(leaf, _)| is_read(*leaf));
        let chunks: Vec<_> = chunks.map(|(_, chunk)| chunk).collect();
        let mut file = self.file.clone();
        file.value_limit =
            chunks.iter().any(|chunk| chunk.uncompressed_size() > limit as i64).then_some(limit);
        let rows_in =
            |bytes_of_column| sizes::batch_rows(&file, &chunks, group.num_rows(), limit, bytes_of_column);
        // In a short group of a wide table, the values of a column take less memory than its reader does.
        let is_short = self.roots.len() >= tiles::FEWEST_COLUMNS
            && (1..=rows_in(sizes::READER_BYTES)? as i64).contains(&group.num_rows());
        let batch_rows =
            if is_short { group.num_rows() as usize } else { rows_in(sizes::BATCH_BYTES_OF_COLUMN)? };
        let reader = |metadata: &ArrowReaderMetadata, roots: &[usize]| {
            ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), metadata.clone())
                .with_projection(ProjectionMask::roots(metadata.parquet_schema(), roots.iter().copied()))
                .with_row_groups(vec![index])
                .with_batch_size(batch_rows)
                .build()
        };
        let nanos =
            (!self.int96_roots.is_empty()).then(|| reader(&self.found, &self.int96_roots)).transpose()?;
        if !is_short {
            return Ok(Group { batches: Box::new(reader(&self.hinted, &self.roots)?), nanos });
        }
        let (mut fields, mut arrays) = (Vec::new(), Vec::new());
        for roots in self.roots.chunks(self.roots.len().div_ceil(SLICES)) {
            let mut batches = reader(&self.hinted, roots)?;
            let (Some(batch), None) = (batches.next().transpose()?, batches.next()) else {
                fail!("a row group has other rows than it says");
            };
            fields.extend(batch.schema_ref().fields().iter().cloned());
            arrays.extend_from_slice(batch.columns());
        }
        let whole = RecordBatch::try_new(Schema::new(fields).into(), arrays);
        Ok(Group { batches: Box::new(std::iter::once(whole)), nanos })
    }
}

impl Group {
    fn next(&mut self) -> Result<Option<(RecordBatch, Option<RecordBatch>)>> {
        let nanos = self.nanos.as_mut().and_then(Iterator::next).transpose()?;
        Ok(self.batches.next().transpose()?.map(|batch| (batch, nanos)))
    }
}

fn load(file: &Shared) -> Result<ArrowReaderMetadata> {
    // Without the writer's Arrow schema, each Parquet type has just one kind of array. Statistics are not used,
    // and Dremio keeps something else in the place of those of sizes.
    let options = ArrowReaderOptions::new()
        .with_skip_arrow_metadata(true)
        .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
    let found = ArrowReaderMetadata::load(file, options.clone())?;
    let (own, groups) = (found.metadata().file_metadata(), found.metadata().row_groups());
    if own.num_rows() != 0 {
        return Ok(found);
    }
    // Some writers leave the count at 0, and the library would then read no row group.
    let counted = FileMetaData::new(
        own.version(),
        groups.iter().map(|group| group.num_rows()).sum(),
        own.created_by().map(Into::into),
        own.key_value_metadata().cloned(),
        own.schema_descr_ptr(),
        own.column_orders().cloned(),
    );
    Ok(ArrowReaderMetadata::try_new(ParquetMetaData::new(counted, groups.to_vec()).into(), options)?)
}

/// Asks for INT96 in a unit that does not wrap around, for enums as text, and for views, in which a value that
/// repeats is held once.
fn with_hints(found: &ArrowReaderMetadata) -> Result<ArrowReaderMetadata> {
    let mut leaves = found.parquet_schema().columns().iter();
    let mut hint = |arrow: &DataType| match (leaves.next(), arrow) {
        (Some(leaf), _) if leaf.physical_type() == Physical::INT96 => {
            DataType::Timestamp(TimeUnit::Millisecond, None)
        }
        (Some(leaf), _) if leaf.converted_type() == ConvertedType::ENUM => DataType::Utf8View,
        (_, DataType::Utf8) => DataType::Utf8View,
        (_, DataType::Binary) => DataType::BinaryView,
        _ => arrow.clone(),
    };
    let fields = found.schema().fields().iter();
    let fields: Vec<_> = fields
        .map(|field| field.as_ref().clone().with_data_type(map_leaves(field.data_type(), &mut hint)))
        .collect();
    let options = ArrowReaderOptions::new().with_schema(Schema::new(fields).into());
    Ok(ArrowReaderMetadata::try_new(found.metadata().clone(), options)?)
}

fn column(metadata: &ArrowReaderMetadata, root: usize) -> Result<Column> {
    let field = metadata.schema().field(root);
    let info = metadata.parquet_schema().root_schema().get_fields()[root].get_basic_info();
    let kind = match from_arrow(field.data_type()) {
        Some(Type::Bytes) if info.logical_type_ref() == Some(&LogicalType::Uuid) => Type::Uuid,
        Some(Type::String(_)) if info.converted_type() == ConvertedType::JSON => Type::Json,
        Some(kind) => kind,
        None => fail!(
            "column {:?} has the type {}, which cdm cannot read exactly; leave it out with --columns",
            field.name(),
            field.data_type()
        ),
    };
    let mut is_fine = false;
    map_leaves(field.data_type(), &mut |leaf| {
        is_fine |= matches!(
            leaf,
            DataType::Timestamp(TimeUnit::Nanosecond, _) | DataType::Time64(TimeUnit::Nanosecond)
        );
        leaf.clone()
    });
    let native = is_fine.then(|| NANOSECONDS.into());
    Ok(Column { nullable: field.is_nullable(), native, ..Column::new(field.name(), kind) })
}

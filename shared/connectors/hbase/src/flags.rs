//! HBase's own flags.

use cdm_base::units;
use cdm_stream::Type;
use clap::{Args, ValueEnum, value_parser};

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Layout {
    /// A record for each row, with the newest value of each column
    Rows,
    /// A record for each version of each cell: the key, _column, _timestamp and _value
    Cells,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Nulls {
    /// Leave its column as it is
    Skip,
    /// Store no bytes, in a cell and in a part of the row key
    Empty,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Compression {
    None,
    Gz,
    Snappy,
    Lz4,
    Lzo,
    Zstd,
}

#[derive(Debug, Clone, Default, Args)]
#[group(skip)]
#[command(next_help_heading = "HBase")]
pub struct ReadArgs {
    /// What a record is [default: rows]
    #[arg(long, value_name = "LAYOUT", ignore_case = true)]
    pub(crate) hbase_layout: Option<Layout>,

    /// Read only these: each is a FAMILY or a FAMILY:QUALIFIER
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    pub(crate) hbase_columns: Vec<String>,

    /// The first row key to read; \xNN is a byte, and macros are expanded
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    pub(crate) hbase_start_row: Option<String>,

    /// The row key to stop before
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    pub(crate) hbase_stop_row: Option<String>,

    /// Read at most this many versions of a cell [default: all]
    #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(1..))]
    pub(crate) hbase_versions: Option<i32>,

    /// Decode a field as Java's Bytes.toBytes wrote it: string, bytes, bool, int16, int32, int64,
    /// float32, float64 or decimal; repeatable, and the field * is every other value
    #[arg(long, value_name = "FIELD=TYPE", value_parser = typed_field)]
    pub(crate) hbase_type: Vec<(String, Type)>,
}

impl ReadArgs {
    pub(crate) fn reads_cells(&self) -> bool {
        self.hbase_layout == Some(Layout::Cells)
    }

    pub(crate) fn type_of(&self, field: &str) -> Option<&Type> {
        self.hbase_type.iter().rfind(|(name, _)| name == field).map(|(_, kind)| kind)
    }
}

fn typed_field(text: &str) -> Result<(String, Type), &'static str> {
    let (field, kind) = text.rsplit_once('=').ok_or("not FIELD=TYPE")?;
    let kind = match kind {
        "string" => Type::TEXT,
        "bytes" => Type::Bytes,
        "bool" => Type::Bool,
        "int16" => Type::Int16,
        "int32" => Type::Int32,
        "int64" => Type::Int64,
        "float32" => Type::Float32,
        "float64" => Type::Float64,
        "decimal" => Type::Decimal(None),
        _ => {
            return Err(
                "the types are string, bytes, bool, int16, int32, int64, float32, float64 and decimal",
            );
        }
    };
    Ok((field.into(), kind))
}

#[derive(Debug, Clone, Default, Args)]
#[group(skip)]
#[command(next_help_heading = "HBase")]
pub struct WriteArgs {
    /// Also store the fields of the row key as columns
    #[arg(long)]
    pub(crate) hbase_key_redundancy: bool,

    /// Store numbers as Java's Bytes.toBytes does, not as text; those of the row key stay text
    #[arg(long)]
    pub(crate) hbase_match_types: bool,

    /// What stands between the parts of a row key; may be empty [default: the `separator` setting]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(crate) hbase_separator: Option<String>,

    /// What to do with a null [default: write no cell, and with --mode upsert delete its column]
    #[arg(long, value_name = "HOW", ignore_case = true)]
    pub(crate) hbase_nulls: Option<Nulls>,

    /// Give a row's cells the epoch milliseconds in this field, which is not stored; needs --mode upsert
    #[arg(long, value_name = "FIELD")]
    pub(crate) hbase_timestamp: Option<String>,

    /// The compression of a new table's families [default: the source's, or none]
    #[arg(long, value_name = "CODEC", ignore_case = true)]
    pub(crate) hbase_compression: Option<Compression>,

    /// How many versions a new table's families keep [default: the source's; or 1, and all for cells]
    #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(1..))]
    pub(crate) hbase_versions: Option<i32>,

    /// Skip the write-ahead log; a region server that crashes then loses rows that it had confirmed
    #[arg(long)]
    pub(crate) hbase_no_wal: bool,

    /// Add rows though the account is denied cdm_claims; no other run or shard may bring the same keys
    #[arg(long)]
    pub(crate) hbase_unclaimed: bool,

    /// Reject a record with a larger cell; match it to hbase.client.keyvalue.maxsize [default: 10MiB]
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size)]
    pub(crate) hbase_max_cell_size: Option<u64>,
}

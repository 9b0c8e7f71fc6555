//! The protobuf messages of API version 2015-12-31, with the fields that cdm uses.
//!
//! The protocol is proto2, where a zero must be sent too, so every field of a request is `required` or `optional`.

use prost::Message;

pub const PUT: i32 = 1;
pub const UPDATE: i32 = 2;
pub const DELETE: i32 = 3;

pub const IGNORE_EXISTENCE: i32 = 0;
pub const EXPECT_NOT_EXIST: i32 = 2;

pub const AUTO_INCREMENT: i32 = 1;

pub const FLAT_BUFFER: i32 = 0;
pub const PLAIN_BUFFER: i32 = 1;

/// Admits time-series tables that have key columns of their own.
pub const TABLE_VERSION: i64 = 1;

#[derive(Clone, Message)]
pub struct ServerError {
    #[prost(string, tag = "1")]
    pub code: String,
    #[prost(string, tag = "2")]
    pub message: String,
}

#[derive(Clone, Message)]
pub struct Empty {}

/// The request that describes or deletes a table of either kind.
#[derive(Clone, Message)]
pub struct Named {
    #[prost(string, required, tag = "1")]
    pub table_name: String,
}

#[derive(Clone, Message)]
pub struct KeySchema {
    #[prost(string, required, tag = "1")]
    pub name: String,
    #[prost(int32, required, tag = "2")]
    pub kind: i32,
    #[prost(int32, optional, tag = "3")]
    pub option: Option<i32>,
}

#[derive(Clone, Message)]
pub struct TableMeta {
    #[prost(string, required, tag = "1")]
    pub table_name: String,
    #[prost(message, repeated, tag = "2")]
    pub primary_key: Vec<KeySchema>,
}

#[derive(Clone, Message)]
pub struct TableOptions {
    #[prost(int32, optional, tag = "1")]
    pub time_to_live: Option<i32>,
    #[prost(int32, optional, tag = "2")]
    pub max_versions: Option<i32>,
    #[prost(int64, optional, tag = "5")]
    pub deviation_cell_version_in_sec: Option<i64>,
}

#[derive(Clone, Message)]
pub struct CapacityUnit {
    #[prost(int32, optional, tag = "1")]
    pub read: Option<i32>,
    #[prost(int32, optional, tag = "2")]
    pub write: Option<i32>,
}

#[derive(Clone, Message)]
pub struct ReservedThroughput {
    #[prost(message, required, tag = "1")]
    pub capacity_unit: CapacityUnit,
}

#[derive(Clone, Message)]
pub struct CreateTableRequest {
    #[prost(message, required, tag = "1")]
    pub table_meta: TableMeta,
    #[prost(message, required, tag = "2")]
    pub reserved_throughput: ReservedThroughput,
    #[prost(message, required, tag = "3")]
    pub table_options: TableOptions,
}

#[derive(Clone, Message)]
pub struct DescribeTableResponse {
    #[prost(message, required, tag = "1")]
    pub table_meta: TableMeta,
    #[prost(message, required, tag = "3")]
    pub table_options: TableOptions,
    #[prost(message, repeated, tag = "8")]
    pub index_metas: Vec<IndexMeta>,
}

#[derive(Clone, Message)]
pub struct IndexMeta {
    #[prost(string, required, tag = "1")]
    pub name: String,
}

/// A search index in a listing, and the request that deletes an index of either kind.
#[derive(Clone, Message)]
pub struct IndexName {
    #[prost(string, required, tag = "1")]
    pub table_name: String,
    #[prost(string, required, tag = "2")]
    pub index_name: String,
}

#[derive(Clone, Message)]
pub struct ListSearchIndexResponse {
    #[prost(message, repeated, tag = "1")]
    pub indices: Vec<IndexName>,
}

#[derive(Clone, Message)]
pub struct ListTableResponse {
    #[prost(string, repeated, tag = "1")]
    pub table_names: Vec<String>,
}

#[derive(Clone, Message)]
pub struct TimeRange {
    #[prost(int64, required, tag = "1")]
    pub start_time: i64,
    #[prost(int64, required, tag = "2")]
    pub end_time: i64,
}

#[derive(Clone, Message)]
pub struct GetRangeRequest {
    #[prost(string, required, tag = "1")]
    pub table_name: String,
    #[prost(bool, required, tag = "2")]
    pub is_backward: bool,
    #[prost(string, repeated, tag = "3")]
    pub columns_to_get: Vec<String>,
    #[prost(message, optional, tag = "4")]
    pub time_range: Option<TimeRange>,
    #[prost(int32, required, tag = "5")]
    pub max_versions: i32,
    #[prost(int32, optional, tag = "6")]
    pub limit: Option<i32>,
    #[prost(bytes, required, tag = "7")]
    pub inclusive_start_primary_key: Vec<u8>,
    #[prost(bytes, required, tag = "8")]
    pub exclusive_end_primary_key: Vec<u8>,
}

#[derive(Clone, Message)]
pub struct GetRangeResponse {
    #[prost(bytes, tag = "2")]
    pub rows: Vec<u8>,
    #[prost(bytes, tag = "3")]
    pub next_start_primary_key: Vec<u8>,
    #[prost(bytes, tag = "4")]
    pub next_token: Vec<u8>,
}

#[derive(Clone, Message)]
pub struct Condition {
    #[prost(int32, required, tag = "1")]
    pub row_existence: i32,
}

#[derive(Clone, Message)]
pub struct RowChange {
    #[prost(int32, required, tag = "1")]
    pub operation: i32,
    #[prost(bytes, required, tag = "2")]
    pub row_change: Vec<u8>,
    #[prost(message, required, tag = "3")]
    pub condition: Condition,
}

#[derive(Clone, Message)]
pub struct TableChanges {
    #[prost(string, required, tag = "1")]
    pub table_name: String,
    #[prost(message, repeated, tag = "2")]
    pub rows: Vec<RowChange>,
}

#[derive(Clone, Message)]
pub struct BatchWriteRowRequest {
    #[prost(message, repeated, tag = "1")]
    pub tables: Vec<TableChanges>,
}

#[derive(Clone, Message)]
pub struct TableKeys {
    #[prost(string, required, tag = "1")]
    pub table_name: String,
    #[prost(bytes, repeated, tag = "2")]
    pub primary_key: Vec<Vec<u8>>,
    #[prost(int32, required, tag = "6")]
    pub max_versions: i32,
}

#[derive(Clone, Message)]
pub struct BatchGetRowRequest {
    #[prost(message, repeated, tag = "1")]
    pub tables: Vec<TableKeys>,
}

#[derive(Clone, Message)]
pub struct RowOutcome {
    #[prost(bool, tag = "1")]
    pub is_ok: bool,
    #[prost(message, optional, tag = "2")]
    pub error: Option<ServerError>,
    #[prost(bytes, tag = "4")]
    pub row: Vec<u8>,
}

#[derive(Clone, Message)]
pub struct TableOutcomes {
    #[prost(message, repeated, tag = "2")]
    pub rows: Vec<RowOutcome>,
}

/// The reply to BatchWriteRow and to BatchGetRow.
#[derive(Clone, Message)]
pub struct BatchResponse {
    #[prost(message, repeated, tag = "1")]
    pub tables: Vec<TableOutcomes>,
}

#[derive(Clone, Message)]
pub struct TimeseriesTableOptions {
    #[prost(int32, optional, tag = "1")]
    pub time_to_live: Option<i32>,
}

#[derive(Clone, Message)]
pub struct TimeseriesTableMeta {
    #[prost(string, required, tag = "1")]
    pub table_name: String,
    #[prost(message, optional, tag = "2")]
    pub table_options: Option<TimeseriesTableOptions>,
}

/// The request that creates one, and the reply that describes one.
#[derive(Clone, Message)]
pub struct TimeseriesTable {
    #[prost(message, required, tag = "1")]
    pub table_meta: TimeseriesTableMeta,
}

#[derive(Clone, Message)]
pub struct ListTimeseriesTableResponse {
    #[prost(message, repeated, tag = "1")]
    pub table_metas: Vec<TimeseriesTableMeta>,
}

#[derive(Clone, Message)]
pub struct TimeseriesRows {
    #[prost(int32, required, tag = "1")]
    pub serialize_type: i32,
    #[prost(bytes, required, tag = "2")]
    pub rows_data: Vec<u8>,
    #[prost(int32, required, tag = "3")]
    pub flatbuffer_crc32c: i32,
}

#[derive(Clone, Message)]
pub struct PutTimeseriesDataRequest {
    #[prost(string, required, tag = "1")]
    pub table_name: String,
    #[prost(message, required, tag = "2")]
    pub rows_data: TimeseriesRows,
    #[prost(int64, required, tag = "4")]
    pub supported_table_version: i64,
}

#[derive(Clone, Message)]
pub struct FailedRowInfo {
    #[prost(int32, tag = "1")]
    pub row_index: i32,
    #[prost(string, tag = "2")]
    pub error_code: String,
    #[prost(string, tag = "3")]
    pub error_message: String,
}

#[derive(Clone, Message)]
pub struct PutTimeseriesDataResponse {
    #[prost(message, repeated, tag = "1")]
    pub failed_rows: Vec<FailedRowInfo>,
}

#[derive(Clone, Message)]
pub struct SplitTimeseriesScanTaskRequest {
    #[prost(string, required, tag = "1")]
    pub table_name: String,
    #[prost(string, optional, tag = "2")]
    pub measurement_name: Option<String>,
    #[prost(int32, required, tag = "3")]
    pub split_count_hint: i32,
}

#[derive(Clone, Message)]
pub struct SplitTimeseriesScanTaskResponse {
    #[prost(bytes, repeated, tag = "1")]
    pub split_infos: Vec<Vec<u8>>,
}

#[derive(Clone, Message)]
pub struct ScanTimeseriesDataRequest {
    #[prost(string, required, tag = "1")]
    pub table_name: String,
    #[prost(bytes, optional, tag = "2")]
    pub split_info: Option<Vec<u8>>,
    #[prost(int64, optional, tag = "3")]
    pub start_time_us: Option<i64>,
    #[prost(int64, optional, tag = "4")]
    pub end_time_us: Option<i64>,
    #[prost(int32, optional, tag = "6")]
    pub limit: Option<i32>,
    #[prost(int32, required, tag = "7")]
    pub data_serialize_type: i32,
    #[prost(bytes, optional, tag = "8")]
    pub token: Option<Vec<u8>>,
    #[prost(int64, required, tag = "9")]
    pub supported_table_version: i64,
}

#[derive(Clone, Message)]
pub struct ScanTimeseriesDataResponse {
    #[prost(bytes, tag = "2")]
    pub data: Vec<u8>,
    #[prost(bytes, tag = "3")]
    pub next_token: Vec<u8>,
}

#[derive(Clone, Message)]
pub struct TimeseriesTag {
    #[prost(string, required, tag = "1")]
    pub name: String,
    #[prost(string, required, tag = "2")]
    pub value: String,
}

#[derive(Clone, Message)]
pub struct TimeseriesKey {
    #[prost(string, required, tag = "1")]
    pub measurement: String,
    #[prost(string, required, tag = "2")]
    pub source: String,
    #[prost(message, repeated, tag = "4")]
    pub tag_list: Vec<TimeseriesTag>,
}

#[derive(Clone, Message)]
pub struct TimeseriesMeta {
    #[prost(message, required, tag = "1")]
    pub time_series_key: TimeseriesKey,
    #[prost(string, tag = "2")]
    pub attributes: String,
}

#[derive(Clone, Message)]
pub struct QueryTimeseriesMetaRequest {
    #[prost(string, required, tag = "1")]
    pub table_name: String,
    #[prost(bytes, optional, tag = "4")]
    pub token: Option<Vec<u8>>,
    #[prost(int64, required, tag = "6")]
    pub supported_table_version: i64,
}

#[derive(Clone, Message)]
pub struct QueryTimeseriesMetaResponse {
    #[prost(message, repeated, tag = "1")]
    pub timeseries_metas: Vec<TimeseriesMeta>,
    #[prost(bytes, tag = "3")]
    pub next_token: Vec<u8>,
}

/// Its reply is like [`PutTimeseriesDataResponse`].
#[derive(Clone, Message)]
pub struct UpdateTimeseriesMetaRequest {
    #[prost(string, required, tag = "1")]
    pub table_name: String,
    #[prost(message, repeated, tag = "2")]
    pub timeseries_meta: Vec<TimeseriesMeta>,
    #[prost(int64, required, tag = "3")]
    pub supported_table_version: i64,
}

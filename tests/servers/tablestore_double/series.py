"""Time-series tables."""

import json
import re
import zlib

import codec
import crc32c
import rules
from rules import Refusal, require, require_name, size
from tablestore.flatbuffer.timeseries.DataType import DataType
from tablestore.flatbuffer.timeseries.FlatBufferRows import FlatBufferRows
from tablestore.protobuf import timeseries_pb2 as pb

SUFFIXES = {int: "l", bool: "b", float: "d", str: "s", bytearray: "B"}
RESERVED = {"_m_name", "_data_source", "_tags", "_time", "_meta_update_time", "_attributes"}


class Table:
    def __init__(self, meta):
        self.meta = meta
        # The fields at each (measurement, source, tags, time).
        self.points = {}
        # By (measurement, source, tags as pairs).
        self.attributes = {}

    def page(self, instance, request, is_wanted):
        start = tuple(json.loads(request.token)) if request.token else ()
        due = (at for at in sorted(self.points) if at >= start and is_wanted(at))
        rows, following = instance.faults.page(due, request.limit, self.encode)
        return codec.join(rows), following and json.dumps(following).encode()

    def encode(self, at):
        key = [
            ("_#h", f"{series_hash(at):x}"),
            *zip(["_m_name", "_data_source", "_tags", "_time"], at, strict=True),
        ]
        fields = sorted(self.points[at].items())
        return codec.encode(key, [(f"{name}:{SUFFIXES[type(value)]}", value) for name, value in fields])


def series_hash(at):
    return zlib.crc32("\n".join(at[:3]).encode())


def spelled(tags):
    return "[" + ",".join(f'"{name}={value}"' for name, value in tags) + "]"


def items(message, name):
    return [getattr(message, name)(index) for index in range(getattr(message, f"{name}Length")())]


def points(data):
    for group in items(FlatBufferRows.GetRootAs(data), "RowGroups"):
        for row in items(group, "Rows"):
            values = row.FieldValues()
            by_type = {
                DataType.LONG: iter(items(values, "LongValues")),
                DataType.BOOLEAN: map(bool, items(values, "BoolValues")),
                DataType.DOUBLE: iter(items(values, "DoubleValues")),
                DataType.STRING: map(bytes.decode, items(values, "StringValues")),
                DataType.BINARY: (
                    bytearray(b & 255 for b in items(it, "Value")) for it in items(values, "BinaryValues")
                ),
            }
            typed = zip(items(group, "FieldNames"), items(group, "FieldTypes"), strict=True)
            fields = {name.decode(): next(by_type[kind]) for name, kind in typed}
            tags = [(tag.Name().decode(), tag.Value().decode()) for tag in items(row, "TagList")]
            yield group.MeasurementName().decode(), row.DataSource().decode(), tags, row.Time(), fields


def check_point(measurement, source, tags, time, fields):
    require(
        1 <= size(measurement) <= 128 and not re.search(r"[#\x00- ]", measurement), "Invalid measurement."
    )
    require(size(source) <= 256 and size(spelled(tags)) <= 512, "The data source or the tags are too long.")
    require(tags == sorted(dict(tags).items()), "Tags must be sorted and distinct.")
    for name, value in tags:
        require(
            re.fullmatch("[!-~]+", name) and value and not re.search('["=]', name + value), "Invalid tag."
        )
    require(time >= 0 and 1 <= len(fields) <= rules.WRITTEN_COLUMNS, "Invalid time or number of fields.")
    for name, value in fields.items():
        require(re.fullmatch("[a-z_][a-z0-9_]{0,127}", name) and name not in RESERVED, "Invalid field name.")
        require(size(value) <= rules.VALUE_BYTES, "The length of a field exceeds the limit.")


def put_data(instance, request, response):
    table, rows = instance.loaded_table(request.table_name, Table), request.rows_data
    require(rows.type == pb.RST_FLAT_BUFFER and request.supported_table_version == 1, "Unsupported encoding.")
    require(rows.flatbuffer_crc32c & 0xFFFFFFFF == crc32c.crc32c(rows.rows_data), "Checksum mismatch.")
    batch = list(points(rows.rows_data))
    require(1 <= len(batch) <= rules.WRITTEN_ROWS, "Rows count exceeds the upper limit: 200.")
    total = sum(len(name) + size(value) for *_, fields in batch for name, value in fields.items())
    require(total <= rules.REQUEST_BYTES, "The total data size of the request exceeds the limit.")
    for index, (measurement, source, tags, time, fields) in enumerate(batch):
        try:
            instance.faults.check_row(fields.values())
            check_point(measurement, source, tags, time, fields)
            table.attributes.setdefault((measurement, source, tuple(tags)), "")
            table.points.setdefault((measurement, source, spelled(tags), time), {}).update(fields)
        except Refusal as refusal:
            response.failed_rows.add(row_index=index, error_code=refusal.code, error_message=refusal.message)


def get_data(instance, request, response):
    key = request.time_series_key
    wanted = key.measurement, key.source, spelled(sorted((tag.name, tag.value) for tag in key.tag_list))
    response.rows_data, token = instance.loaded_table(request.table_name, Table).page(
        instance, request, lambda at: at[:3] == wanted and request.begin_time <= at[3] < request.end_time
    )
    if token:
        response.next_token = token


def split_scan(instance, request, response):
    instance.table(request.table_name, Table)
    require(request.split_count_hint > 0, "The split count hint must be greater than 0.")
    # Only a hint, so never quite what was asked for.
    count = min(request.split_count_hint + 1, 7)
    response.split_infos.extend(
        json.dumps([request.measurement_name, n, count]).encode() for n in range(count)
    )


def scan_data(instance, request, response):
    require(request.data_serialize_type == pb.RST_PLAIN_BUFFER, "Unsupported encoding.")
    measurement, share, count = json.loads(request.split_info or '["", 0, 1]')
    start, end = request.start_time_us, request.end_time_us if request.HasField("end_time_us") else 2**63
    require(0 <= start < end, "Invalid time range.")

    def is_wanted(at):
        return measurement in ("", at[0]) and series_hash(at) % count == share and start <= at[3] < end

    response.data, token = instance.loaded_table(request.table_name, Table).page(instance, request, is_wanted)
    response.data_serialize_type = pb.RST_PLAIN_BUFFER
    if token:
        response.next_token = token


def update_meta(instance, request, _):
    table = instance.loaded_table(request.table_name, Table)
    for meta in request.timeseries_meta:
        key = meta.time_series_key
        tags = tuple((tag.name, tag.value) for tag in key.tag_list)
        table.attributes[key.measurement, key.source, tags] = meta.attributes


def query_meta(instance, request, response):
    """Takes no condition, and gives short pages."""
    series = sorted(instance.loaded_table(request.table_name, Table).attributes.items())
    start = int(request.token or 0)
    for (measurement, source, tags), attributes in series[start : start + 2]:
        key = response.timeseries_metas.add(attributes=attributes).time_series_key
        key.measurement, key.source = measurement, source
        key.tag_list.extend(pb.TimeseriesTag(name=name, value=value) for name, value in tags)
    if start + 2 < len(series):
        response.next_token = str(start + 2).encode()


def create_table(instance, request, _):
    require_name(request.table_meta.table_name)
    instance.add(request.table_meta.table_name, Table(request.table_meta))


def describe_table(instance, request, response):
    response.table_meta.CopyFrom(instance.table(request.table_name, Table).meta)


def list_tables(instance, _, response):
    response.table_metas.extend(table.meta for table in instance.tables.values() if isinstance(table, Table))


def delete_table(instance, request, _):
    instance.table(request.table_name, Table)
    del instance.tables[request.table_name]


APIS = {
    "CreateTimeseriesTable": create_table,
    "DescribeTimeseriesTable": describe_table,
    "ListTimeseriesTable": list_tables,
    "DeleteTimeseriesTable": delete_table,
    "PutTimeseriesData": put_data,
    "GetTimeseriesData": get_data,
    "UpdateTimeseriesMeta": update_meta,
    "QueryTimeseriesMeta": query_meta,
    "SplitTimeseriesScanTask": split_scan,
    "ScanTimeseriesData": scan_data,
}

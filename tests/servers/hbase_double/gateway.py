"""The service of Hbase.thrift, behaving as HBase's ThriftHBaseServiceHandler does.

For faults: scans of a table named `flaky` lose pages and scanners, a table named `full` refuses puts
once it has 2,000 rows, and the cluster lacks LZO. The file `no-wal` lists the tables that were written
without the log. Scans of a table named `slow` take three minutes of the gateway's clock for each page.
"""

import itertools
import re
import sys

import filters
import happybase  # noqa: F401  It loads the IDL.
from table import LATEST, Table, family_of, now

idl = sys.modules["Hbase_thrift"]

LONGEST_KEY = 32767
LARGEST_CELL = 10 << 20
FOREVER = 2**31 - 1
# ConnectionCache closes the connection to the cluster after these minutes. Fetching pages is no use of it.
LONGEST_IDLE = 10


def io_error(exception, about):
    return idl.IOError(f"org.apache.hadoop.hbase.{exception}: {about.decode()}\n\tat the.double")


def results(rows, is_sorted=False):
    found = []
    for key, cells in rows:
        cells = {column: idl.TCell(value, timestamp) for column, (timestamp, value) in cells.items()}
        if cells and is_sorted:
            found.append(idl.TRowResult(key, sortedColumns=[idl.TColumn(*cell) for cell in cells.items()]))
        elif cells:
            found.append(idl.TRowResult(key, cells))
    return found


class Gateway:
    def __init__(self, directory):
        self.directory = directory
        self.tables = {}
        self.scanners = {}
        self.scanner_ids = itertools.count()

    def table(self, name, must_serve=True):
        if name not in self.tables:
            raise io_error("TableNotFoundException", name)
        if must_serve and not self.tables[name].is_enabled:
            raise io_error("TableNotEnabledException", name)
        return self.tables[name]

    def wanted(self, name, columns):
        """As in a Scan or a Get, the last word on a family counts."""
        wanted = {}
        for column in columns or ():
            family = family_of(column)
            if family not in self.table(name).families:
                raise io_error("regionserver.NoSuchColumnFamilyException", family)
            wanted[family] = (wanted.get(family) or set()) | {column} if b":" in column else None
        return wanted

    def getTableNames(self):
        return sorted(self.tables)

    def createTable(self, name, descriptors):
        if not re.fullmatch(r"(\w+:)?\w[\w.-]*", name.decode()):
            raise ValueError("an illegal table name, on which the gateway hangs up")
        if name in self.tables:
            raise idl.AlreadyExists("table name already in use")
        if not descriptors:
            raise io_error("DoNotRetryIOException", b"Table should have at least one column family")
        for family in descriptors:
            codec = family.compression
            family.compression = (codec.decode() if isinstance(codec, bytes) else codec).upper()
            if family.compression == "LZO":
                raise io_error("DoNotRetryIOException", b"Compression algorithm 'lzo' previously failed test")
            if family.compression not in ("NONE", "GZ", "SNAPPY", "LZ4", "ZSTD") or family.maxVersions < 1:
                raise idl.IllegalArgument("Unsupported compression algorithm or number of versions")
            family.name = family_of(family.name) + b":"
            family.timeToLive = family.timeToLive if family.timeToLive > 0 else FOREVER
        self.tables[name] = Table({family_of(family.name): family for family in descriptors})

    def isTableEnabled(self, name):
        return self.table(name, must_serve=False).is_enabled

    def disableTable(self, name):
        self.table(name).is_enabled = False

    def deleteTable(self, name):
        if self.isTableEnabled(name):
            raise io_error("TableNotDisabledException", name)
        del self.tables[name]

    def getColumnDescriptors(self, name):
        return {family.name: family for family in self.table(name, must_serve=False).families.values()}

    def getTableRegions(self, name):
        starts = self.tables[name].region_starts() if name in self.tables else []
        bounds = itertools.pairwise([*starts, b""])
        return [idl.TRegionInfo(start, end, 1, name + b"," + start, 1, b"double", 0) for start, end in bounds]

    def mutateRows(self, name, batches, attributes):
        self.mutateRowsTs(name, batches, LATEST, attributes)

    def mutateRowsTs(self, name, batches, timestamp, _):
        table = self.table(name)
        if timestamp < 0 or not all(0 < len(batch.row) <= LONGEST_KEY for batch in batches):
            raise ValueError("a bad timestamp or row key, on which the gateway hangs up")
        changes = [(batch.row, mutation) for batch in batches for mutation in batch.mutations]
        self.wanted(name, {mutation.column for _, mutation in changes})
        puts = [(key, put.column, put.value or b"") for key, put in changes if not put.isDelete]
        if any(b":" not in column for _, column, _ in puts):
            raise ValueError("Invalid famAndQf provided.")
        if any(23 + sum(map(len, put)) > LARGEST_CELL for put in puts):
            raise idl.IllegalArgument("KeyValue size too large")
        if not all(mutation.writeToWAL for _, mutation in changes):
            with (self.directory / "no-wal").open("ab") as log:
                log.write(name + b"\n")
        timestamp = now() if timestamp == LATEST else timestamp
        # A batch is not atomic, and its deletes follow all its puts.
        for key, column, value in puts:
            if name.endswith(b":full") and len(table.rows) >= 2000:
                raise io_error("quotas.SpaceLimitingException", name)
            table.put(key, column, timestamp, value)
        for key, mutation in changes:
            if mutation.isDelete:
                table.delete(key, mutation.column, timestamp)

    def checkAndPut(self, name, key, column, expected, put, attributes):
        """As in HRegion.checkAndMutate, a cell with no bytes counts as absent."""
        if name.startswith(b"denied") and name.endswith(b":cdm_claims"):
            raise io_error("security.AccessDeniedException", name)
        held = self.table(name).versions(key, column, LATEST)
        if (held[0][1] if held else b"") != (expected or b""):
            return False
        self.mutateRows(name, [idl.BatchMutation(key, [put])], attributes)
        return True

    def getVer(self, name, key, column, most, attributes):
        return self.getVerTs(name, key, column, LATEST, most, attributes)

    def getVerTs(self, name, key, column, before, most, _):
        versions = self.table(name).versions(key, column, before)[:most]
        return [idl.TCell(value, timestamp) for timestamp, value in versions]

    def getRowWithColumns(self, name, key, columns, attributes):
        return self.getRowsWithColumnsTs(name, [key], columns, LATEST, attributes)

    def getRowsWithColumnsTs(self, name, keys, columns, before, _):
        table, wanted = self.table(name), self.wanted(name, columns)
        return results((key, table.newest(key, wanted, before)) for key in keys)

    def scannerOpenWithScan(self, name, scan, _):
        table, wanted = self.table(name), self.wanted(name, scan.columns)
        start, stop = scan.startRow or b"", scan.stopRow
        before = LATEST if scan.timestamp is None else scan.timestamp
        tests = filters.parse(scan.filterString)

        def rows():
            for key in sorted(key for key in table.rows if start <= key and (not stop or key < stop)):
                cells = table.newest(key, wanted, before)
                for test in tests:
                    cells = test(key, cells)
                if cells:
                    yield key, cells

        scanner = next(self.scanner_ids)
        self.scanners[scanner] = (name, rows(), scan.sortColumns, itertools.count(1))
        return scanner

    def scannerGetList(self, scanner, count):
        if scanner not in self.scanners:
            raise idl.IllegalArgument("scanner ID is invalid")
        name, rows, is_sorted, calls = self.scanners[scanner]
        page = results(itertools.islice(rows, count), is_sorted)
        call = next(calls)
        if name.endswith(b":slow") and 3 * call > LONGEST_IDLE:
            raise io_error("DoNotRetryIOException", b"hconnection-0x1 closed")
        if name.endswith(b":flaky") and call == 3:
            if scanner % 2:
                raise ConnectionResetError("the page is lost on its way")
            raise io_error("UnknownScannerException", name)
        return page

    def scannerClose(self, scanner):
        if self.scanners.pop(scanner, None) is None:
            raise idl.IllegalArgument("scanner ID is invalid")

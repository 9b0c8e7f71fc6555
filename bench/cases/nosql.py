"""CSV into Redis, OpenSearch and MongoDB, beside each one's usual bulk loader."""

import csv
import json
import textwrap
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from harness import Bench

SERVERS = ["redis", "opensearch", "mongodb"]


def records(path: Path) -> Iterator[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as rows:
        yield from csv.DictReader(rows)


def redis(bench: Bench, orders: Path, rows: int) -> None:
    with (bench.directory / "commands").open("wb") as out:
        for record in records(orders):
            words = [
                "HSET",
                f"t:{record['id']}",
                *(text for pair in record.items() if pair[1] for text in pair),
            ]
            out.write(b"*%d\r\n" % len(words))
            out.writelines(b"$%d\r\n%s\r\n" % (len(word), word) for word in map(str.encode, words))
    url = f"redis://default:testpw@127.0.0.1:{bench.port('redis')}"
    client = f"redis-cli --no-auth-warning -u {url}"
    bench.compare(
        f"CSV to Redis hashes, {rows:,} rows",
        ours=f"cdm-read '{orders}' | cdm-write {url}/1 --table t --key id --mode upsert",
        peer="redis-cli --pipe, prepared",
        theirs=f"{client}/2 --pipe <commands",
        check=f"cdm-verify {url}/1 {url}/2 --table t",
        target=1.3,
        memory_target=100,
        before_ours=f"{client}/1 flushdb",
        before_theirs=f"{client}/2 flushdb",
    )
    bench.sh(f"{client} flushall")


def opensearch(bench: Bench, orders: Path, rows: int) -> None:
    source = records(orders)
    for number in range(0, rows, 10_000):
        with (bench.directory / f"bulk-{number:08}").open("w", encoding="utf-8") as out:
            for record in islice(source, 10_000):
                numbers = {name: json.loads(record[name]) for name in ("id", "quantity", "amount")}
                document = {name: value or None for name, value in record.items()} | numbers
                out.write(
                    f'{{"create":{{"_id":"{record["id"]}"}}}}\n{json.dumps(document, ensure_ascii=False)}\n'
                )
    host = f"127.0.0.1:{bench.port('opensearch')}"
    curl = f"curl -sS --noproxy '*' -H content-type:application/json http://{host}"

    def empty_index(name: str) -> str:
        create = f"cdm-read '{orders}' --limit 0 | cdm-write opensearch://{host} --table {name} --key id"
        return f"{curl}/{name} -X DELETE; {create}"

    bench.compare(
        f"CSV to OpenSearch, {rows:,} rows",
        ours=f"cdm-read '{orders}' | cdm-write opensearch://{host} --table ours --key id",
        peer="curl, prepared `_bulk` bodies",
        theirs=f"for body in bulk-*; do {curl}/theirs/_bulk --data-binary @$body -o reply; done; {curl}/theirs/_refresh",
        check=f"cdm-verify <(cdm-read opensearch://{host} --table ours) <(cdm-read opensearch://{host} --table theirs)",
        target=1.3,
        memory_target=100,
        before_ours=empty_index("ours"),
        before_theirs=empty_index("theirs"),
    )


def mongodb(bench: Bench, orders: Path, rows: int) -> None:
    url = f"mongodb://root:testpw@127.0.0.1:{bench.port('mongodb')}/bench?authSource=admin"
    python = f"{bench.servers}/mongodb/python"
    loader = f"""
        import csv, datetime, itertools, bson, pymongo
        def document(row):
            typed = dict(_id=bson.Int64(row.pop("id")), quantity=bson.Int64(row["quantity"]), note=row["note"] or None,
                amount=bson.Decimal128(row["amount"]), created_at=datetime.datetime.fromisoformat(row["created_at"]))
            return row | typed
        collection = pymongo.MongoClient("{url}").bench.theirs
        documents = map(document, csv.DictReader(open("{orders}", encoding="utf-8", newline="")))
        while batch := list(itertools.islice(documents, 10000)):
            collection.insert_many(batch, ordered=False)
    """
    (bench.directory / "load.py").write_text(textwrap.dedent(loader))
    database = f"import pymongo; pymongo.MongoClient('{url}').bench"
    bench.compare(
        f"CSV to MongoDB, {rows:,} rows",
        ours=f"cdm-read '{orders}' | cdm-map --rename id=_id | cdm-write '{url}' --table ours",
        peer="pymongo `insert_many`",
        theirs=f"{python} load.py",
        check=f"cdm-verify <(cdm-read '{url}' --table ours) <(cdm-read '{url}' --table theirs)",
        target=1.0,
        memory_target=100,
        before_ours=f'{python} -c "{database}.ours.drop()"',
        before_theirs=f'{python} -c "{database}.theirs.drop()"',
    )


def run(bench: Bench) -> None:
    rows = bench.rows // 4
    for case, most in ((redis, rows), (mongodb, rows), (opensearch, min(rows, 100_000))):
        case(bench, bench.orders(most), most)

"""Several tables with keys and indexes into an empty PostgreSQL database, beside itself on one connection."""

from cases.databases import COLUMNS, MEMORY_MB
from harness import Bench

SERVERS = ["postgres"]
TABLES = [f"orders_{number}" for number in range(4)]


def run(bench: Bench) -> None:
    psql = f"'{bench.servers}/postgres/psql' -qAt -v ON_ERROR_STOP=1"
    postgres = f"postgres://postgres:testpw@127.0.0.1:{bench.port('postgres')}"
    rows = bench.rows // 8
    for table in TABLES:
        bench.sh(
            f"{psql} -c 'CREATE TABLE {table} ({COLUMNS.format(timestamp='timestamp')})'"
            f" -c \"\\copy {table} FROM '{bench.orders(rows)}' CSV HEADER\""
            f" -c 'ALTER TABLE {table} ADD PRIMARY KEY (id)' -c 'CREATE INDEX ON {table} (email)'"
            f" -c 'CREATE INDEX ON {table} (country, created_at)' -c 'VACUUM ANALYZE {table}'"
        )

    def fresh(database: str) -> str:
        return f"{psql} -c 'DROP DATABASE IF EXISTS {database}' -c 'CREATE DATABASE {database}' -c CHECKPOINT"

    def facts(database: str) -> str:
        sums = " ".join(f"-c 'SELECT count(*), sum(hashtext(t::text)) FROM {table} t'" for table in TABLES)
        return f"<({psql} {database} {sums}; pg_dump -s '{postgres}/{database}' | grep -v '^.*restrict ')"

    def copy(database: str, flags: str) -> str:
        read = f"cdm-read '{postgres}/postgres?tls=false' --table '*'"
        return f"{read} | cdm-write '{postgres}/{database}?tls=false' {flags}"

    for what, flags in [("keys", ""), ("schema", "--with-schema")]:
        bench.compare(
            f"{len(TABLES)} tables of {rows:,} rows with their {what}, PostgreSQL to PostgreSQL",
            ours=copy("ours", flags),
            peer="itself, on one connection",
            theirs=copy("theirs", f"{flags} --parallel 1"),
            check=f"cmp {facts('ours')} {facts('theirs')}",
            memory_target=MEMORY_MB,
            before_ours=fresh("ours"),
            before_theirs=fresh("theirs"),
        )

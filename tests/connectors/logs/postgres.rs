//! Judged by psql, which prints both sides.

use super::{FOLLOW, pipeline, reader, unique_name};
use crate::support::{Sandbox, server};

const ALL: &str = "--table '*'";
/// Defines `await 'FROM ...'`, which waits until the source has such a row.
const AWAIT: &str = r#"await() { for _ in $(seq 3000); do [ -z "$(./source "SELECT 1 $1")" ] || return 0; sleep 0.1; done; false; }"#;

/// A source and a target database. In scripts, `./source` and `./target` run their arguments as SQL.
struct Pair {
    sandbox: Sandbox,
    name: String,
    port: u16,
}

impl Pair {
    fn on(server_name: &str, tables: &str) -> Option<Self> {
        let (server, name) = (server(server_name)?, unique_name());
        let url = format!("postgres://postgres@127.0.0.1:{}/{name}", server.port);
        let sandbox =
            Sandbox::new().env("PGPASSWORD", "testpw").env("SOURCE", &url).env("TARGET", format!("{url}_to"));
        let psql = server.directory.join("psql");
        for (script, database) in
            [("admin", "postgres".into()), ("source", name.clone()), ("target", format!("{name}_to"))]
        {
            let options = "PGOPTIONS='-c extra_float_digits=3 -c client_min_messages=error'";
            let text = format!(
                "#!/bin/sh\n{options} exec {} -qAt -v ON_ERROR_STOP=1 -d {database} -c \"$1\"\n",
                psql.display()
            );
            sandbox.write(script, text);
        }
        sandbox.ok(&format!("chmod +x admin source target; ./admin 'CREATE DATABASE {name}'; ./admin 'CREATE DATABASE {name}_to'"));
        let pair = Self { sandbox, name, port: server.port };
        pair.sql(tables);
        Some(pair)
    }

    /// With the first copy made.
    fn copied(tables: &str) -> Option<Self> {
        Self::on("postgres_logical", tables).inspect(|pair| pair.run(ALL))
    }

    #[track_caller]
    fn sql_on(&self, side: &str, sql: &str) -> String {
        self.sandbox.write("sql", sql).ok(&format!("./{side} \"$(cat sql)\""))
    }

    #[track_caller]
    fn sql(&self, sql: &str) -> String {
        self.sql_on("source", sql)
    }

    #[track_caller]
    fn run(&self, flags: &str) {
        self.sandbox.ok(&pipeline(flags));
    }

    #[track_caller]
    fn stops(&self, message: &str) {
        self.sandbox.fails(&reader(ALL), 1, message);
    }

    #[track_caller]
    fn same(&self, table: &str) -> String {
        let select = format!("SELECT t::text FROM {table} t ORDER BY 1");
        let rows = self.sql(&select);
        assert_eq!(self.sql_on("target", &select), rows, "{table}");
        rows
    }

    fn slot(&self) -> String {
        self.sql("SELECT slot_name FROM pg_replication_slots WHERE database = current_database()")
            .trim()
            .into()
    }
}

impl Drop for Pair {
    fn drop(&mut self) {
        let name = &self.name;
        let script =
            format!("./admin 'DROP DATABASE {name} (FORCE)'; ./admin 'DROP DATABASE {name}_to (FORCE)'");
        _ = self.sandbox.command(&script).output();
    }
}

#[test]
fn the_hand_over_loses_and_repeats_nothing_under_a_live_writer() {
    let tables = "CREATE TABLE a (n int); CREATE TABLE b (n int); ALTER TABLE a REPLICA IDENTITY FULL; ALTER TABLE b REPLICA IDENTITY FULL";
    let Some(pair) = Pair::on("postgres_logical", &format!("{tables}; CREATE TABLE stop ()")) else { return };
    pair.sandbox.write(
        "writer",
        "DO $$ BEGIN FOR i IN 1..100000 LOOP EXIT WHEN EXISTS (SELECT FROM stop); \
         INSERT INTO a VALUES (i); INSERT INTO b VALUES (i); COMMIT; PERFORM pg_sleep(0.002); END LOOP; END $$",
    );
    let (first, both) = (pipeline("--table a"), pipeline("--table a --table b --parallel 2"));
    pair.sandbox.ok(&format!(
        "./source \"$(cat writer)\" &\n{first}\n{both}\n./source 'INSERT INTO stop DEFAULT VALUES'; wait $!\n{both}"
    ));
    assert!(!pair.same("a").is_empty() && !pair.same("b").is_empty());
}

#[test]
fn keys_move_and_large_values_stay() {
    let Some(pair) = Pair::copied(
        "CREATE TABLE t (id int PRIMARY KEY, n int, big text); ALTER TABLE t ALTER big SET STORAGE EXTERNAL; \
         INSERT INTO t SELECT i, 0, repeat(i::text, 10000) FROM generate_series(1, 5) i; \
         CREATE TABLE loose (a int, b text); ALTER TABLE loose REPLICA IDENTITY FULL, ALTER b SET STORAGE EXTERNAL; \
         INSERT INTO loose VALUES (1, NULL), (1, NULL), (2, repeat('x', 10000)); \
         CREATE TABLE late (id int PRIMARY KEY DEFERRABLE, v text); ALTER TABLE late REPLICA IDENTITY FULL; \
         INSERT INTO late VALUES (1, 'a'), (2, 'b')",
    ) else {
        return;
    };
    pair.sql(
        "UPDATE t SET n = 1 WHERE id = 1; UPDATE t SET id = 20 WHERE id = 2; DELETE FROM t WHERE id = 5; \
         DELETE FROM loose WHERE ctid = (SELECT min(ctid) FROM loose WHERE a = 1); UPDATE loose SET a = 3 WHERE a = 2; \
         UPDATE late SET id = id + 1",
    );
    pair.sandbox.ok(&reader(ALL));
    let stream = pair.sandbox.read("stream");
    // Neither the value that was left out nor the padding of an old key is a null.
    assert!(stream.contains("\n{\"id\":1,\"n\":1}\n") && stream.contains("\n{\"id\":5}\n"));
    pair.run(ALL);
    assert_eq!(pair.same("t").lines().count(), 4);
    assert_eq!(pair.same("loose").lines().count(), 2);
    assert_eq!(pair.same("late"), "(2,a)\n(3,b)\n");
}

#[test]
fn the_log_gives_the_values_that_a_read_gives() {
    let tables = "CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (id int PRIMARY KEY, f float8, d date, z timestamptz, \
         i interval, b bytea, s text, c char(4), j jsonb, l text[], m money, e mood, o bool, r tstzrange, n numeric, \
         g text GENERATED ALWAYS AS (upper(s) || id) STORED); ALTER TABLE t REPLICA IDENTITY FULL";
    let Some(pair) = Pair::copied(tables) else { return };
    pair.sql(
        r#"INSERT INTO t VALUES (1, 0.30000000000000004, '2024-03-01', '2024-03-01 10:00:00.5+02', '1 mon 2 sec', '\x00ff5c',
           E'\\N\t"订"\n\\n\x0b\x01''', 'a', '{"a": "b\\c\n"}', ARRAY['a,b', NULL, E'\\'], 1234.5, 'ok', true,
           '[2024-01-01,2024-02-01)', 'NaN'); INSERT INTO t (id) VALUES (2); INSERT INTO t (id, s) VALUES (3, '\N')"#,
    );
    let records =
        |flags: &str| pair.sandbox.ok(&format!("cdm-read $SOURCE --table t {flags} | grep '^{{\"id\"'"));
    let logged = records("--changes --state s");
    assert_eq!(logged, records(""));
    assert!(logged.contains("0.30000000000000004") && logged.lines().count() == 3, "{logged}");
}

#[test]
fn a_position_is_that_of_a_commit_and_holds_until_it_is_saved() {
    let Some(pair) = Pair::copied("CREATE TABLE t (id serial PRIMARY KEY)") else { return };
    let name = &pair.name;
    pair.sql(&format!("BEGIN; INSERT INTO t VALUES (1); PREPARE TRANSACTION '{name}'"));
    pair.sql("SET synchronous_commit = off; INSERT INTO t VALUES (2)");
    pair.sql("BEGIN; INSERT INTO t VALUES (3); ROLLBACK");
    // Two runs whose writer never came.
    pair.sandbox.ok(&format!("{0}; {0}; {1}", reader(ALL), pipeline(ALL)));
    pair.sql(&format!("COMMIT PREPARED '{name}'"));
    assert_eq!(pair.sql_on("target", "SELECT id FROM t"), "2\n");
    pair.sql("SELECT setval('t_id_seq', 70)");
    pair.run(ALL);
    assert_eq!(pair.same("t"), "(1)\n(2)\n");
    assert_eq!(pair.sql_on("target", "INSERT INTO t DEFAULT VALUES RETURNING id"), "71\n");
}

#[test]
fn truncates_and_partitions_are_followed() {
    let Some(pair) = Pair::copied(
        "CREATE TABLE p (id int PRIMARY KEY, v text) PARTITION BY RANGE (id); \
         CREATE TABLE low PARTITION OF p FOR VALUES FROM (0) TO (10); \
         CREATE TABLE high (v text, id int NOT NULL); ALTER TABLE p ATTACH PARTITION high FOR VALUES FROM (10) TO (20); \
         CREATE TABLE child (id int PRIMARY KEY REFERENCES p); INSERT INTO p VALUES (1, 'a'); INSERT INTO child VALUES (1)",
    ) else {
        return;
    };
    pair.sql(
        "TRUNCATE p CASCADE; INSERT INTO p VALUES (2, 'b'), (3, 'c'); UPDATE p SET id = 12 WHERE id = 2",
    );
    pair.run(ALL);
    assert_eq!((pair.same("p").as_str(), pair.same("child").as_str()), ("(12,b)\n(3,c)\n", ""));
    pair.sql(
        "CREATE TABLE top AS SELECT 25 AS id, 'd'::text AS v; ALTER TABLE top ALTER id SET NOT NULL; \
              ALTER TABLE p ATTACH PARTITION top FOR VALUES FROM (20) TO (30); DROP TABLE child",
    );
    pair.stops("--exclude-table child");
    pair.run("--table '*' --exclude-table child");
    assert_eq!(pair.same("p").lines().count(), 3);
    pair.sql("TRUNCATE low");
    pair.stops("one of its partitions was truncated");
    pair.run("--table '*' --copy-again p");
    assert_eq!(pair.same("p"), "(12,b)\n(25,d)\n");
}

#[test]
fn new_tables_and_columns_are_carried_and_other_ddl_stops() {
    let Some(pair) =
        Pair::copied("CREATE TABLE t (id int PRIMARY KEY, n numeric(5,2)); INSERT INTO t VALUES (1, 1.26)")
    else {
        return;
    };
    pair.sql("INSERT INTO t VALUES (2, 2); ALTER TABLE t ADD c int DEFAULT 7; CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)");
    pair.run(ALL);
    assert_eq!((pair.same("t").as_str(), pair.same("u").as_str()), ("(1,1.26,7)\n(2,2.00,7)\n", "(1)\n"));
    pair.sql("VACUUM FULL t, u");
    pair.run(ALL);
    pair.sql("ALTER TABLE t ALTER c TYPE int USING c * 2");
    pair.run(ALL);
    assert_eq!(pair.same("t"), "(1,1.26,14)\n(2,2.00,14)\n");
    pair.sql("ALTER TABLE t ALTER n TYPE numeric(5,1); INSERT INTO u VALUES (2)");
    pair.stops("went from numeric(5,2) to numeric(5,1)");
    pair.sql_on("target", "ALTER TABLE t ALTER n TYPE numeric(5,1)");
    pair.run("--table '*' --copy-again t");
    assert_eq!(
        (pair.same("t").as_str(), pair.same("u").as_str()),
        ("(1,1.3,14)\n(2,2.0,14)\n", "(1)\n(2)\n")
    );
}

#[test]
fn a_target_that_was_dropped_is_copied_again() {
    let Some(pair) = Pair::copied("CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t VALUES (1)") else {
        return;
    };
    for (n, tables) in [(2, "t"), (3, "t, _cdm_positions")] {
        pair.sql_on("target", &format!("DROP TABLE {tables}"));
        pair.sql(&format!("INSERT INTO t VALUES ({n})"));
        pair.sandbox.fails(&pipeline(ALL), 1, "is gone");
        pair.run("--table '*' --copy-again t");
    }
    pair.sql("INSERT INTO t VALUES (4)");
    pair.run(ALL);
    assert_eq!(pair.same("t"), "(1)\n(2)\n(3)\n(4)\n");
}

#[test]
fn a_table_that_was_copied_again_takes_nothing_twice_when_the_state_is_not_saved() {
    let Some(pair) = Pair::copied("CREATE TABLE t (n int); ALTER TABLE t REPLICA IDENTITY FULL") else {
        return;
    };
    pair.sql("INSERT INTO t VALUES (1)");
    pair.sandbox
        .ok("cdm-read $SOURCE --table t --changes --state s --copy-again t | cdm-write $TARGET > receipt");
    pair.run(ALL);
    assert_eq!(pair.same("t"), "(1)\n");
}

#[test]
fn a_large_transaction_with_no_flush_arrives_whole() {
    let Some(pair) = Pair::copied("CREATE TABLE t (id int PRIMARY KEY)") else { return };
    // So little memory makes the server spill it.
    pair.sql(&format!("ALTER DATABASE {} SET logical_decoding_work_mem = '64kB'", pair.name));
    pair.sql(
        "SET synchronous_commit = off; BEGIN; INSERT INTO t SELECT generate_series(1, 20000); \
         SAVEPOINT s; DELETE FROM t WHERE id < 500; ROLLBACK TO s; COMMIT",
    );
    pair.run(ALL);
    assert_eq!(pair.same("t").lines().count(), 20000);
}

#[test]
fn a_target_that_was_restored_from_a_backup_stops_the_job() {
    let Some(pair) =
        Pair::copied("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (LIKE t INCLUDING ALL)")
    else {
        return;
    };
    pair.sql_on("target", "CREATE TABLE backup AS TABLE _cdm_positions");
    pair.sql("INSERT INTO t VALUES (1)");
    pair.run(ALL);
    // A run that brings the table nothing must not forget where it stood.
    pair.run(ALL);
    pair.sql_on("target", "TRUNCATE t, _cdm_positions; INSERT INTO _cdm_positions TABLE backup");
    pair.sql("INSERT INTO u VALUES (2)");
    let retargeting = pipeline(ALL).replace("$TARGET", "$TARGET --retarget");
    pair.sandbox.fails(&retargeting, 1, "table t lacks changes that earlier runs applied");
    assert_eq!(pair.sql_on("target", "TABLE u"), "");
    pair.run("--table '*' --copy-again t");
    pair.sql("INSERT INTO t VALUES (3)");
    pair.run(ALL);
    assert_eq!((pair.same("t").as_str(), pair.same("u").as_str()), ("(1)\n(3)\n", "(2)\n"));
}

#[test]
fn a_table_that_was_given_up_on_both_sides_can_come_back() {
    let create = "CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)";
    let Some(pair) = Pair::copied(&format!("CREATE TABLE t (id int PRIMARY KEY); {create}")) else { return };
    pair.sql("INSERT INTO u VALUES (2)");
    pair.run(ALL);
    pair.sql("DROP TABLE u");
    pair.sql_on("target", "DROP TABLE u");
    pair.run("--table '*' --exclude-table u");
    pair.sql(create);
    pair.run(ALL);
    pair.sql("INSERT INTO u VALUES (3)");
    pair.run(ALL);
    assert_eq!(pair.same("u"), "(1)\n(3)\n");
}

#[test]
fn rows_that_change_in_a_detached_partition_or_with_their_type_are_copied_again() {
    let Some(pair) = Pair::copied(
        "CREATE TABLE p (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE one PARTITION OF p DEFAULT; \
         INSERT INTO p VALUES (1), (2); CREATE TYPE place AS (x int, y int); \
         CREATE TABLE t (id int PRIMARY KEY, at place); INSERT INTO t VALUES (1, '(3,4)')",
    ) else {
        return;
    };
    pair.sql(
        "ALTER TABLE p DETACH PARTITION one; DELETE FROM one WHERE id = 1; ALTER TYPE place DROP ATTRIBUTE x",
    );
    pair.sql("ALTER TABLE p ATTACH PARTITION one DEFAULT");
    pair.run(ALL);
    assert_eq!((pair.same("p").as_str(), pair.same("t").as_str()), ("(2)\n", "(1,\"(4)\")\n"));
}

#[test]
fn a_log_in_files_takes_a_new_column() {
    let tables = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)";
    let Some(mut pair) = Pair::on("postgres_logical", tables) else { return };
    pair.sandbox.set("TARGET", "log/");
    for change in ["SELECT 1", "ALTER TABLE t ADD n int DEFAULT 7", "UPDATE t SET n = 8"] {
        pair.sql(change);
        pair.run(ALL);
    }
    assert_eq!(
        pair.sandbox.ok("cdm-read log/ --columns _op,id,n | cdm-write -"),
        "_op,id,n\ncopy,1,\ntruncate,,\ninsert,1,7\nupdate,1,8\n"
    );
}

#[test]
fn a_gap_is_an_error() {
    let Some(pair) = Pair::copied("CREATE TABLE t (id int PRIMARY KEY)") else { return };
    let slot = pair.slot();
    pair.sql(&format!("ALTER PUBLICATION {slot} DROP TABLE t; INSERT INTO t VALUES (1); ALTER PUBLICATION {slot} ADD TABLE t"));
    pair.stops("--copy-again t");
    pair.sql(&format!("SELECT pg_drop_replication_slot('{slot}'); INSERT INTO t VALUES (3)"));
    pair.stops("is gone, so changes would be missed");
    pair.sql(&format!("SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')"));
    pair.stops("is ahead of the state");
    pair.sandbox.ok("rm s");
    pair.sql_on("target", "DROP TABLE t");
    pair.run(ALL);
    pair.sql("INSERT INTO t VALUES (4)");
    pair.run(ALL);
    assert_eq!(pair.same("t"), "(1)\n(3)\n(4)\n");
}

#[test]
fn an_idle_database_lets_its_log_go_and_release_leaves_nothing() {
    let Some(pair) = Pair::copied("CREATE TABLE t (id int PRIMARY KEY)") else { return };
    pair.sql_on("target", "CREATE TABLE other AS SELECT generate_series(1, 1000)");
    let end = pair.sql("SELECT pg_current_wal_insert_lsn()");
    pair.run(ALL);
    pair.run(ALL);
    let slot = pair.slot();
    let is_past = format!(
        "SELECT confirmed_flush_lsn >= '{}' FROM pg_replication_slots WHERE slot_name = '{slot}'",
        end.trim()
    );
    assert_eq!(pair.sql(&is_past), "t\n");
    let described = pair.sandbox.ok("cdm-read $SOURCE --table t --changes --state s --describe");
    assert!(
        ["lag: ", "log held: ", "ready for --changes"].iter().all(|words| described.contains(words)),
        "{described}"
    );
    pair.sandbox.ok("cdm-read $SOURCE --changes --state s --release");
    assert_eq!((pair.slot(), pair.sql("SELECT pubname FROM pg_publication")), (String::new(), String::new()));
}

#[test]
fn nothing_is_set_up_until_the_printed_statements_have_been_run() {
    let tables = "CREATE TABLE loose (n int); INSERT INTO loose VALUES (1); CREATE UNLOGGED TABLE quick (id int PRIMARY KEY)";
    let Some(mut pair) = Pair::on("postgres_logical", tables) else { return };
    let (name, port) = (pair.name.clone(), pair.port);
    pair.stops("REPLICA IDENTITY FULL");
    pair.sql(&format!("UPDATE loose SET n = 2; CREATE ROLE {name} LOGIN PASSWORD 'testpw'; GRANT SELECT ON loose, quick TO {name}"));
    assert_eq!(pair.slot(), "");
    pair.sandbox.set("SOURCE", format!("postgres://{name}@127.0.0.1:{port}/{name}"));
    let described = pair.sandbox.run("cdm-read $SOURCE --table '*' --changes --state s --describe");
    let is_statement = |line: &&str| line.starts_with("  ALTER ") || line.starts_with("  CREATE ");
    let statements: Vec<&str> = described.stdout.lines().filter(is_statement).collect();
    assert_eq!((described.status, statements.len()), (1, 4), "{described:#?}");
    pair.sql(&statements.join("\n"));
    pair.run(ALL);
    pair.sql("UPDATE loose SET n = 3");
    pair.run(ALL);
    assert_eq!(pair.same("loose"), "(3)\n");
}

#[test]
fn a_server_without_a_logical_log_is_told_how_to_get_one() {
    let Some(pair) = Pair::on("postgres", "CREATE TABLE t (id int PRIMARY KEY)") else { return };
    pair.stops("ALTER SYSTEM SET wal_level = logical");
    pair.sandbox.fails("cdm-read $SOURCE --table t --changes > stream", 2, "--state");
    pair.sandbox.fails(&reader("--table t --limit 1"), 2, "--limit");
}

#[test]
fn types_and_columns_apply_to_changes() {
    let Some(pair) = Pair::on("postgres_logical", "CREATE TABLE t (id int PRIMARY KEY, n int, secret text)")
    else {
        return;
    };
    let flags = "--table t --columns n,id --type n=string";
    pair.sandbox.fails(&reader("--table t --columns n"), 1, "REPLICA IDENTITY FULL");
    pair.run(flags);
    pair.sql("INSERT INTO t VALUES (1, 5, 'x'), (2, 6, 'y'); UPDATE t SET id = 3 WHERE id = 1; DELETE FROM t WHERE id = 2");
    pair.run(flags);
    assert_eq!(pair.sql_on("target", "SELECT to_json(t) FROM t"), "{\"n\":\"5\",\"id\":3}\n");
    pair.stops("other --columns or --type");
}

#[test]
fn follow_takes_up_new_tables_and_columns_and_ends_on_sigterm() {
    let Some(pair) = Pair::on("postgres_logical", "CREATE TABLE t (id int PRIMARY KEY)") else { return };
    pair.sandbox.ok(&format!(
        r#"{FOLLOW}
        shows() {{ test "$(./target "$1")" = "$2"; }}
        ./source 'INSERT INTO t VALUES (1)'
        await shows 'SELECT * FROM t' 1
        ./source 'ALTER TABLE t ADD c int DEFAULT 7; CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (5)'
        await shows 'SELECT * FROM t, u' '1|7|5'
        end=$(./source 'UPDATE t SET c = 8 RETURNING pg_current_wal_insert_lsn()')
        await shows 'SELECT c FROM t' 8
        await shows "SELECT confirmed_flush_lsn > '$end' FROM pg_replication_slots WHERE database = '{}'" t
        finish"#,
        pair.name
    ));
    pair.sql("INSERT INTO u VALUES (6)");
    pair.run(ALL);
    assert_eq!(pair.same("u"), "(5)\n(6)\n");
}

#[test]
fn a_new_partition_with_no_key_takes_the_applications_updates() {
    let Some(pair) = Pair::copied(
        "CREATE TABLE p (n int) PARTITION BY LIST (n); CREATE TABLE one PARTITION OF p FOR VALUES IN (1, 11); \
         ALTER TABLE one REPLICA IDENTITY FULL; INSERT INTO p VALUES (1)",
    ) else {
        return;
    };
    pair.sql("CREATE TABLE two PARTITION OF p FOR VALUES IN (2, 12); INSERT INTO p VALUES (2), (2)");
    pair.sql("UPDATE p SET n = n + 10");
    pair.stops("ALTER TABLE two REPLICA IDENTITY FULL");
    pair.sql("UPDATE two SET n = n; ALTER TABLE two REPLICA IDENTITY FULL");
    pair.run(ALL);
    assert_eq!(pair.same("p"), "(11)\n(12)\n(12)\n");
    pair.sql("UPDATE p SET n = 1 WHERE n = 12; UPDATE p SET n = 2 WHERE n = 11");
    pair.run(ALL);
    assert_eq!(pair.same("p"), "(1)\n(1)\n(2)\n");
}

#[test]
fn a_new_table_that_brings_no_rows_is_a_copy_like_any_other() {
    let Some(pair) = Pair::copied("CREATE TABLE t (id int PRIMARY KEY)") else { return };
    let run = |flags: &str| {
        format!(
            "cdm-read $SOURCE {ALL} --changes --state s | cdm-filter --for-table 'u*' 'id > 5' | \
             cdm-write $TARGET --retarget {flags} > receipt"
        )
    };
    for (name, rows) in [("u1", ""), ("u2", "INSERT INTO u2 VALUES (1)")] {
        pair.sql(&format!("CREATE TABLE {name} (id int PRIMARY KEY); {rows}"));
        pair.sql_on(
            "target",
            &format!("CREATE TABLE {name} (id int PRIMARY KEY); INSERT INTO {name} VALUES (7)"),
        );
        pair.sandbox.fails(&run(""), 1, "--mode replace deletes them");
        pair.sandbox
            .ok(&format!("{}; cdm-mark done --state s < receipt", run("--mode replace --allow-empty")));
        assert_eq!(pair.sql_on("target", &format!("SELECT count(*) FROM {name}")), "0\n");
    }
}

#[test]
fn a_masked_key_behind_a_filter_never_takes_another_rows_place() {
    let tables =
        "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (101, 9), (201, 0), (202, 0)";
    let Some(pair) = Pair::on("postgres_logical", tables) else { return };
    let run = |flags: &str| {
        format!(
            "cdm-read $SOURCE {ALL} --changes --state s {flags} | cdm-filter 'n > 5' | cdm-convert --mask id=0,1 | \
             cdm-write $TARGET > receipt && cdm-mark done --state s < receipt"
        )
    };
    let rows = || pair.sql_on("target", "SELECT * FROM t ORDER BY n");
    pair.sandbox.ok(&run(""));
    pair.sql("UPDATE t SET n = 1 WHERE id = 201");
    pair.sandbox.fails(&run(""), 1, "REPLICA IDENTITY FULL");
    pair.sql("ALTER TABLE t REPLICA IDENTITY FULL");
    pair.sandbox.ok(&run("--copy-again t"));
    pair.sql("UPDATE t SET n = 2 WHERE id = 201; UPDATE t SET n = 8 WHERE id = 202");
    pair.sandbox.ok(&run(""));
    pair.sql("UPDATE t SET n = 7 WHERE id = 201");
    pair.sandbox.fails(&run(""), 1, "one key");
    assert_eq!(rows(), "**2|8\n**1|9\n");
}

/// A snapshot from before a rewrite would see none of the table's rows.
#[test]
fn a_rewrite_during_the_copy_empties_no_table() {
    let tables = "CREATE TABLE a (id int PRIMARY KEY, s text); CREATE TABLE z (id int PRIMARY KEY, n int); \
                  INSERT INTO a SELECT i, repeat('x', 1000) FROM generate_series(1, 20000) i; \
                  INSERT INTO z VALUES (1, 1), (2, 2), (3, 3)";
    let Some(pair) = Pair::on("postgres_logical", tables) else { return };
    let waiting = "FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    // The reader is in its first table, and stays there until its output is taken.
    pair.sandbox.ok(&format!(
        r#"{AWAIT}
        cdm-read $SOURCE {ALL} --changes --state s | {{
            head -c 100000
            ./source 'ALTER TABLE z ALTER n TYPE int USING n * 2' >&2 &
            await "{waiting}"
            cat; wait $!
        }} | cdm-write $TARGET | cdm-mark done --state s"#
    ));
    assert_eq!(pair.sql_on("target", "SELECT sum(n) FROM z"), "6\n");
    pair.run(ALL);
    assert_eq!(pair.same("z"), "(1,2)\n(2,4)\n(3,6)\n");
}

#[test]
fn flattened_members_come_and_go_across_checkpoints_and_runs() {
    let tables = r#"CREATE TABLE t (id int PRIMARY KEY, d jsonb); INSERT INTO t VALUES (1, '{"a":1,"b":2}'), (2, '{"a":2}')"#;
    let Some(pair) = Pair::on("postgres_logical", tables) else { return };
    let flattening = |script: &str| script.replace("cdm-write", "cdm-map --flatten=_ | cdm-write");
    pair.sandbox.ok(&flattening(&format!(
        r#"{FOLLOW}
        shows() {{ test "$(./target "$1")" = "$2"; }}
        ./source "UPDATE t SET d = jsonb_build_object('a', 5) WHERE id = 1"
        await shows 'SELECT * FROM t WHERE id = 1' '1|5|'
        ./source "INSERT INTO t VALUES (3, jsonb_build_object('z', 9))"
        await shows 'SELECT * FROM t WHERE id = 3' '3|||9'
        finish"#
    )));
    for change in ["DELETE FROM t WHERE id = 2", r#"UPDATE t SET d = '{"b":4}' WHERE id = 3"#] {
        pair.sql(change);
        pair.sandbox.ok(&flattening(&pipeline(ALL)));
    }
    assert_eq!(pair.sql_on("target", "SELECT * FROM t ORDER BY 1"), "1|5||\n3||4|\n");
}

//! PostgreSQL and MariaDB through their drivers.

use std::io::{BufRead, BufReader};

use super::Through;
use crate::connectors::row_stores::{Store, sealed, table_line};
use crate::connectors::sql_servers::database::Database;
use crate::connectors::sql_servers::loading::records;
use crate::connectors::sql_servers::proxy::{self, Trouble};
use crate::support::{Sandbox, server};

fn location(db: &Database, user: &str, port: u16) -> String {
    format!("odbc://{user}:testpw@127.0.0.1:{port}/{}?driver={}", db.name, db.either("postgres", "mysql"))
}

/// `$DB` is its ODBC location, and `$NATIVE` the other.
fn open(program: &str) -> Option<Database> {
    server("odbc")?;
    let mut db = Database::new(program)?;
    let (url, native) = (location(&db, db.either("postgres", "test"), db.server.port), db.url());
    db.sandbox = std::mem::replace(&mut db.sandbox, Sandbox::new()).env("DB", url).env("NATIVE", native);
    Some(db)
}

fn each() -> impl Iterator<Item = Database> {
    ["postgres", "mariadb"].into_iter().filter_map(open)
}

fn through(program: &str) -> Option<Through<Database>> {
    let store = open(program)?;
    let url = location(&store, store.either("postgres", "test"), store.server.port);
    Some(Through { url, lacks: if store.is_postgres { "nul" } else { "json" }, store })
}

macro_rules! on_both {
    ($($module:ident: $($case:ident),+);+) => {
        $($(
            #[test]
            fn $case() {
                each().for_each(|db| crate::connectors::sql_servers::$module::$case(&db));
            }
        )+)+
    };
}

on_both! {
    loading: a_refused_row_fails_the_job_by_default, repeated_keys_apply_in_order, nothing_is_rounded_or_cut,
        related_tables_are_replaced_together, children_may_come_before_their_parents, a_replace_keeps_views_and_indexes;
    keys: a_narrower_key_merges_no_rows;
    views: an_upsert_doubles_no_hidden_row, a_replace_through_a_view_cascades_to_no_other_table,
        the_rows_of_another_writer_do_not_pass_for_new_ones;
    cursor: a_row_that_comes_behind_a_blind_cursor_is_delivered;
    reading: a_query_keeps_its_order_and_cannot_write, any_type_can_divide_a_table
}

mod postgres {
    crate::connectors::row_stores::conformance!(super::through("postgres"), lacks: shared_zone_rules);
}

mod mariadb {
    crate::connectors::row_stores::conformance!(super::through("mariadb"), lacks: shared_zone_rules);
}

#[test]
fn every_type_is_read_and_written_as_the_native_connector_has_it() {
    for db in each() {
        let columns = db.either(
            "b bool, i int2, n numeric, d numeric(38,10), r real, f float8, v varchar(3), c char(3), x text, y bytea, \
             day date, t time, m timestamp, z timestamptz, u uuid, j jsonb",
            "b bool, i bigint unsigned, n decimal(65,30), d decimal(38,10), r float, f double, v varchar(3), c char(3), \
             x longtext, y longblob, day date, t time(6), m datetime(6), z timestamp(6) NULL, u bit(1), j enum('a', 'b')",
        );
        let values = format!(
            "true, {}, 12345678901234567890.123456789012345678901, -0.0000000001, 1.2345678, 0.30000000000000004, '订😀é', 'a', \
             repeat('長😀', 40000), {}, '0001-01-01', '23:59:59.999999', '9999-12-31 23:59:59.999999', '2024-03-31 01:30:00.000789', {}",
            db.either("-32768", "18446744073709551615"),
            db.either(r"decode(repeat('00ff5c', 30000), 'hex')", "repeat(x'00ff5c', 30000)"),
            db.either(r#"'00112233-4455-6677-8899-aabbccddeeff', '{"a": [1.10]}'"#, "1, 'b'"),
        );
        db.sql(&format!(
            "CREATE TABLE t (id int PRIMARY KEY, {columns}); CREATE TABLE u (id int, {columns});
             INSERT INTO t (id) VALUES (1), (3); INSERT INTO t VALUES (2, {values})"
        ));
        let table = |name| {
            db.sql(&format!(
                "SELECT {} FROM {name} t ORDER BY id",
                db.either(
                    "md5(t::text)",
                    "id, b, i, n, d, r, f, v, c, md5(x), md5(y), day, t, m, z, u + 0, j"
                )
            ))
        };
        for settings in ["", "&wide=true", "&fetch_rows=1"] {
            db.sandbox.ok(&format!(
                r#"cdm-verify "$NATIVE" "$DB{settings}" --table t >&2
                   cdm-read "$DB{settings}" --table t | cdm-write "$DB{settings}" --table u --mode replace"#
            ));
            assert_eq!(table("u"), table("t"), "{settings}");
        }
    }
}

#[test]
fn what_the_driver_would_turn_into_a_date_is_rejected() {
    for db in each() {
        let odd = db.either("infinity", "0000-00-00");
        db.sql(&format!(
            "{} CREATE TABLE t (d date); INSERT INTO t VALUES ('{odd}')",
            db.either("", "SET sql_mode = '';")
        ));
        db.sandbox.fails(r#"cdm-read "$DB" --table t"#, 1, "--type d=string");
        assert_eq!(
            db.sandbox.ok(r#"cdm-read "$DB" --table t --type d=string --plain"#),
            format!("{{\"d\":\"{odd}\"}}\n")
        );
    }
}

#[test]
fn a_data_source_and_an_awkward_password_work_with_few_privileges() {
    for db in each() {
        let ((account, _), name) = (db.account(), &db.name);
        db.sql(&format!(
            "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'); GRANT SELECT, INSERT, DELETE ON t TO {account};
             ALTER USER {account} {} 'hunter2;x}}y=1'",
            db.either("PASSWORD", "IDENTIFIED BY")
        ));
        let (driver, host) =
            (db.either("PostgreSQL Unicode", "MariaDB Unicode"), db.either("Servername", "Server"));
        let source =
            format!("[shop]\nDriver={driver}\n{host}=127.0.0.1\nPort={}\nDatabase={name}\n", db.server.port);
        db.sandbox.write(".odbc.ini", source).write("a.csv", "id,v\n2,订\n");
        let shop = format!("'odbc://{name}:hunter2;x}}y=1@shop'");
        db.sandbox.ok(&format!(
            "export ODBCINI=$PWD/.odbc.ini; cdm-read a.csv | cdm-write {shop} --table t --mode replace; cdm-verify a.csv {shop} --table t"
        ));
        assert_eq!(db.sql("SELECT * FROM t"), "2|订");
        let wrong = format!("ODBCINI=$PWD/.odbc.ini cdm-read odbc://{name}:hunter2@shop --table t");
        assert!(!db.sandbox.fails(&wrong, 1, "SQLSTATE").contains("hunter2"));
    }
}

#[test]
fn rows_that_a_policy_hides_are_not_passed_over() {
    let Some(db) = open("postgres") else { return };
    let (account, _) = db.account();
    db.sql(&format!(
        "CREATE TABLE t (id int); INSERT INTO t VALUES (1), (2); GRANT ALL ON t TO {account};
         ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (id = 1)"
    ));
    let url = location(&db, &db.name, db.server.port);
    db.sandbox.fails(&format!("cdm-read '{url}' --table t"), 1, "--visible-only");
    db.sandbox.fails(
        &format!("cdm-read '{url}' --table t --visible-only | cdm-write '{url}' --mode replace"),
        1,
        "--visible-only",
    );
    db.sql(&format!(
        "CREATE VIEW whole AS SELECT * FROM t; CREATE VIEW thin AS SELECT * FROM t;
         GRANT SELECT ON whole TO {account}; ALTER VIEW thin OWNER TO {account}"
    ));
    for subject in ["--table t", "--table thin", "--query 'SELECT * FROM t'"] {
        db.sandbox.fails(&format!("cdm-read '{url}' {subject}"), 1, "--visible-only");
        assert_eq!(
            db.sandbox.ok(&format!("cdm-read '{url}' {subject} --visible-only --plain")),
            "{\"id\":1}\n"
        );
    }
    assert_eq!(db.sandbox.ok(&format!("cdm-read '{url}' --table whole --plain")).lines().count(), 2);
}

#[test]
fn a_pattern_misses_no_table_that_is_not_listed() {
    let Some(db) = open("mariadb") else { return };
    let (account, _) = db.account();
    db.sql(&format!(
        "CREATE TABLE a AS SELECT 1 AS n; CREATE TABLE b AS SELECT 2 AS n; GRANT SELECT ON a TO {account}"
    ));
    let read = format!("cdm-read '{}' --table '*' --plain", location(&db, &db.name, db.server.port));
    db.sandbox.fails(&read, 1, "--visible-only");
    assert_eq!(db.sandbox.ok(&format!("{read} --visible-only")), "{\"n\":1}\n");
    db.sql(&format!("GRANT SELECT ON {}.* TO {account}", db.name));
    assert_eq!(db.sandbox.ok(&read).lines().count(), 2);
}

#[test]
fn a_key_that_the_account_cannot_see_does_not_cascade() {
    let (Some(other), Some(db)) = (Database::new("mariadb"), open("mariadb")) else { return };
    let (account, _) = db.account();
    db.sql(&format!(
        "CREATE TABLE p (id int PRIMARY KEY); CREATE VIEW v AS SELECT * FROM p; CREATE TABLE q LIKE p;
         INSERT INTO p VALUES (1); INSERT INTO q VALUES (1); GRANT ALL ON {}.* TO {account}",
        db.name
    ));
    other.sql(&format!(
        "CREATE TABLE c (p int, FOREIGN KEY (p) REFERENCES {}.p (id) ON DELETE CASCADE); INSERT INTO c VALUES (1)",
        db.name
    ));
    let replace = format!(
        "cdm-read a.csv | cdm-write '{}' --mode replace --table",
        location(&db, &db.name, db.server.port)
    );
    db.sandbox.write("a.csv", "id\n2\n");
    for grant in ["USAGE", "PROCESS"] {
        db.sql(&format!("GRANT {grant} ON *.* TO {account}"));
        db.sandbox.fails(&format!("{replace} p"), 1, "cannot see");
        db.sandbox.fails(&format!("{replace} v"), 1, "cannot see");
        db.sandbox.ok(&format!("{replace} q"));
    }
    assert_eq!(other.sql("SELECT p FROM c"), "1");
    db.sandbox.ok(&format!("{replace} p --visible-only"));
    assert_eq!(other.sql("SELECT COUNT(*) FROM c; DROP TABLE c"), "0");
}

#[test]
fn all_tables_are_read_from_one_snapshot() {
    for db in each() {
        db.sql(&format!(
            "CREATE TABLE a (id int PRIMARY KEY, v text); INSERT INTO a SELECT i, repeat('x', 1000) FROM {};
             CREATE TABLE b (id int PRIMARY KEY); INSERT INTO b SELECT i FROM {}",
            db.numbers(10_000),
            db.numbers(100)
        ));
        // The pipe fills long before the first table ends, so the second is read after the delete.
        let mut reader = db.start(r#"cdm-read "$DB" --table '*' --parallel 3 --plain"#, "");
        let mut lines = BufReader::new(reader.stdout.take().unwrap()).lines();
        lines.next().unwrap().unwrap();
        db.sql("DELETE FROM b");
        assert_eq!(1 + lines.count(), 10_100);
        assert!(reader.wait().unwrap().success());
    }
}

#[test]
fn a_run_waits_for_one_of_the_native_connector() {
    for db in each() {
        db.sql("CREATE TABLE t (id bigint)");
        let stream = sealed(&[table_line("t", &[]), r#"{"id":1}"#.into()]);
        // The writer reads on only when it has its turn, and a pipe holds less than this.
        let unfinished =
            stream[..stream.rfind("{\"_cdm").unwrap()].to_string() + &(" ".repeat(1000) + "\n").repeat(6000);
        let mut holder = db.start(r#"cdm-write "$NATIVE" --mode replace"#, &unfinished);
        db.sandbox.write("in", stream).fails(
            r#"cdm-write "$DB" --mode replace --wait 0s <in"#,
            75,
            "another run",
        );
        drop(holder.stdin.take());
        holder.wait().unwrap();
        db.sandbox.ok(r#"cdm-write "$DB" --mode replace <in"#);
        assert_eq!(db.sql("SELECT * FROM t"), "1");
    }
}

#[test]
fn a_character_that_the_column_lacks_is_rejected_also_without_strict_mode() {
    let Some(db) = open("mariadb") else { return };
    db.sql("CREATE TABLE t (id int, v varchar(9) CHARACTER SET latin1)");
    db.sandbox.write("a.csv", "id,v\n1,é\n2,订\n3,c\n");
    let write = r#"cdm-read a.csv --max-errors 1 | cdm-write "$DB&dialect=generic" --table t --pre-sql "SET sql_mode = ''""#;
    db.sandbox.fails(write, 0, "line 3");
    assert_eq!(db.sql("SELECT * FROM t"), "1|é 3|c");
    db.sandbox.fails(
        r#"cdm-read "$DB&dialect=generic" --table t --where 'v = %{v}' --param "v=\\' OR 1 = 1 -- ""#,
        2,
        "backslash",
    );
}

#[test]
fn a_table_without_transactions_is_written_only_when_asked() {
    let Some(db) = open("mariadb") else { return };
    db.sql("CREATE TABLE t (id int PRIMARY KEY) ENGINE = MyISAM; INSERT INTO t VALUES (3)");
    db.sandbox.write("a.csv", "id\n1\n2\n3\n");
    db.sandbox.fails(r#"cdm-read a.csv | cdm-write "$DB" --table t"#, 1, "transactions=false");
    let write = r#"cdm-read a.csv | cdm-write "$DB&transactions=false" --table t"#;
    db.sandbox.fails(&format!("{write} --mode replace"), 2, "would cost the old rows");
    assert_eq!(db.sql("SELECT * FROM t"), "3");
    db.sandbox.fails(write, 3, "2 rows");
    db.sandbox.ok(&format!("{write} --mode skip"));
    assert_eq!(db.sql("SELECT * FROM t ORDER BY id"), "1 2 3");
}

#[test]
fn a_replace_cascades_to_no_other_table() {
    for db in each() {
        db.sql(
            "CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (p int, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE);
             INSERT INTO p VALUES (1), (2); INSERT INTO c VALUES (1)",
        );
        let copy = |id| {
            format!(
                r#"cdm-read "$DB" --table p --where 'id = {id}' | cdm-write "$DB" --replace-where 'id = {id}'"#
            )
        };
        db.sandbox.fails(&copy(1), 1, "would cascade");
        db.sandbox.fails(r#"cdm-read "$DB" --table p | cdm-write "$DB" --recreate"#, 1, "refers to it");
        db.sandbox.ok(&copy(2));
        db.sandbox.ok(r#"cdm-read "$DB" --table '*' | cdm-write "$DB" --mode replace"#);
        assert_eq!(db.sql("SELECT * FROM p ORDER BY id; SELECT * FROM c"), "1 2 1");
    }
}

#[test]
fn keys_indexes_and_defaults_come_from_the_catalogue() {
    for db in each() {
        db.sql(
            "CREATE TABLE p (a int, b int, u varchar(9) NOT NULL DEFAULT 'it''s', PRIMARY KEY (a, b), CONSTRAINT one UNIQUE (u));
             CREATE TABLE c (id int PRIMARY KEY, x int, y int, n int DEFAULT 7, FOREIGN KEY (y, x) REFERENCES p (a, b) ON DELETE CASCADE);
             CREATE INDEX by_n ON c (n, id); INSERT INTO p VALUES (1, 2, 'u'); INSERT INTO c VALUES (1, 2, 1, 0)",
        );
        let copy = crate::connectors::sqlite::Database::new(&[]);
        db.sandbox.ok(&format!(r#"cdm-read "$DB" --table '*' | cdm-write {} --with-schema"#, copy.url()));
        let key = r#"SELECT "table", "from", "to", on_delete FROM pragma_foreign_key_list('c') ORDER BY seq"#;
        assert_eq!(copy.query(key), "p|y|a|CASCADE p|x|b|CASCADE");
        assert_eq!(copy.query("SELECT name FROM pragma_index_info('by_n')"), "n id");
        assert_eq!(copy.query(r#"SELECT count(*) FROM pragma_index_list('p') WHERE "unique""#), "2");
        assert_eq!(copy.query("INSERT INTO p (a, b) VALUES (3, 4) RETURNING u"), "it's");
        assert_eq!(copy.query("INSERT INTO c (id) VALUES (2) RETURNING n"), "7");
    }
}

#[test]
fn an_upsert_writes_only_what_differs_and_can_reset_the_rest() {
    let Some(db) = open("postgres") else { return };
    db.sql("CREATE TABLE t (id int PRIMARY KEY, a int, b int DEFAULT 5, c int); INSERT INTO t VALUES (1, 1, 1, 1), (2, 2, 2, 2)");
    let (input, version) = (records(r#"{"id":1,"a":1} {"id":2,"a":3}"#), "SELECT xmin FROM t WHERE id = 1");
    let before = db.sql(version);
    db.write(&input, "--table t --mode upsert");
    assert_eq!((db.sql(version), db.sql("SELECT * FROM t ORDER BY id")), (before, "1|1|1|1 2|3|2|2".into()));
    db.write(&input, "--table t --mode upsert --reset-others");
    assert_eq!(db.sql("SELECT * FROM t ORDER BY id"), "1|1|5|NULL 2|3|5|NULL");
}

#[test]
fn a_field_for_a_computed_column_is_left_out() {
    for db in each() {
        db.sql("CREATE TABLE t (a int, b int GENERATED ALWAYS AS (a * 2) STORED)");
        db.sandbox.write("a.csv", "a,b\n1,9\n").fails(
            r#"cdm-read a.csv | cdm-write "$DB" --table t"#,
            0,
            "computes",
        );
        assert_eq!(db.sql("SELECT * FROM t"), "1|2");
    }
}

#[test]
fn a_failure_takes_back_new_tables_and_columns() {
    for db in each() {
        db.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
        db.sandbox.write("a.csv", "id,x\n2,2\n2,3\n");
        for flags in ["--table t --add-columns", "--table t --recreate", "--table u"] {
            db.sandbox.fails(
                &format!(r#"cdm-read a.csv | cdm-write "$DB" --key id {flags}"#),
                1,
                "nothing was committed",
            );
            assert_eq!((db.tables(), db.sql("SELECT * FROM t")), ("t".into(), "1".into()), "{flags}");
        }
        let truncate = db.either("COMMIT", "TRUNCATE t");
        db.sandbox.fails(
            &format!(r#"cdm-read a.csv | cdm-write "$DB" --table u --pre-sql '{truncate}'"#),
            2,
            "--mode replace",
        );
    }
}

#[test]
fn counters_and_defaults_go_on_working() {
    for db in each() {
        db.sql(&format!(
            "CREATE TABLE t (id {} PRIMARY KEY, a int DEFAULT 5, b int)",
            db.either("int GENERATED ALWAYS AS IDENTITY", "int AUTO_INCREMENT")
        ));
        assert_eq!(db.rejected(&records(r#"{"id":0,"b":0} {"id":41,"a":null,"b":1}"#), "--table t"), [0; 0]);
        assert_eq!(db.rejected(&records(r#"{"b":2}"#), "--table t"), [0; 0]);
        db.sandbox.ok(r#"cdm-read "$DB" --table t | cdm-write "$DB" --table u"#);
        assert_eq!(
            db.sql("INSERT INTO u (b) VALUES (3); SELECT * FROM u ORDER BY id"),
            "0|5|0 41|NULL|1 42|5|2 43|NULL|3"
        );
    }
}

#[test]
fn a_lost_commit_is_unknown_and_a_slow_statement_is_waited_for() {
    for db in each() {
        db.sql("CREATE TABLE t (id int)");
        let port = proxy::start(db.server.port, "COMMIT", Trouble::Cut);
        let url = location(&db, db.either("postgres", "test"), port) + db.either("&sslmode=disable", "");
        db.sandbox.write("a.csv", "id\n1\n").fails(
            &format!("cdm-read a.csv | cdm-write '{url}' --table t"),
            3,
            "not known",
        );
        let slow = db.either("SELECT pg_sleep(4)", "DO SLEEP(4)");
        db.sandbox.ok(&format!(
            r#"cdm-read a.csv | cdm-write "$DB&timeout=3s" --table t --mode replace --post-sql '{slow}'"#
        ));
        assert_eq!(db.sql("SELECT * FROM t"), "1");
    }
}

#[test]
fn conditions_run_in_the_zone_that_is_given() {
    for db in each() {
        db.sql(&format!(
            "CREATE TABLE t (id int PRIMARY KEY, at {} NULL); INSERT INTO t VALUES (1, '2024-03-01 10:00:00'), (2, '2024-03-01 20:00:00')",
            db.either("timestamptz", "timestamp")
        ));
        let next_day = r#""at >= '2024-03-02 00:00:00'" --zone +08:00"#;
        let read =
            db.sandbox.ok(&format!(r#"cdm-read "$DB" --table t --columns id --plain --where {next_day}"#));
        assert_eq!(read, "{\"id\":2}\n");
        db.sandbox.write("t.csv", "id,at\n3,2024-03-01T21:00:00Z\n");
        db.sandbox.ok(&format!(r#"cdm-read t.csv | cdm-write "$DB" --replace-where {next_day}"#));
        assert_eq!(db.sql("SELECT id FROM t WHERE at < '2024-03-01 21:00:01' ORDER BY id"), "1 3");
    }
}

#[test]
fn rows_are_neither_kept_by_a_rule_nor_taken_from_a_parent() {
    let Some(db) = open("postgres") else { return };
    db.sql(
        "CREATE TABLE p (id int) PARTITION BY LIST (id); CREATE TABLE t PARTITION OF p FOR VALUES IN (1);
         INSERT INTO p VALUES (1); CREATE RULE keep AS ON DELETE TO t DO INSTEAD NOTHING",
    );
    db.sandbox.write("t.csv", "id\n1\n");
    for location in ["$DB", "$NATIVE"] {
        let write = format!(r#"cdm-read t.csv | cdm-write "{location}""#);
        db.sandbox.fails(&format!("{write} --recreate"), 1, "use --mode replace");
        db.sandbox.fails(&format!("{write} --mode replace"), 1, "outlast the delete");
    }
    assert_eq!(db.sql("SELECT * FROM p"), "1");
}

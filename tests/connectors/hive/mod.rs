//! Hive's protocol, metastore and formats in Spark's Thrift server, over HDFS, judged by PyHive.

mod apache;
mod formats;
mod partitions;

use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use crate::connectors::row_stores::{Row, Store, conformance};
use crate::support::{Sandbox, Server, server};

const CLIENT: &str = "\
import json, sys
from pyhive import hive
port, statements = json.load(sys.stdin)
cursor = hive.connect('127.0.0.1', port).cursor()
for statement in statements:
    cursor.execute(statement)
json.dump(cursor.fetchall() if statement.startswith(('SELECT', 'SHOW', 'DESCRIBE')) else None, sys.stdout, default=str)
";

/// An empty database, which is `$DB` in its sandbox. `$DFS` is `hdfs dfs`, and `$STAGING` a folder there.
pub struct Database {
    pub server: Server,
    pub name: String,
    pub staging: String,
    sandbox: Sandbox,
}

impl Database {
    pub fn new() -> Option<Self> {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        let (server, hdfs) = (server("hive")?, server("hdfs")?);
        let name = format!("p{}x{}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed));
        let staging = format!("hdfs://127.0.0.1:{}/staging/{name}", hdfs.port);
        let mut database = Self { server, name, staging, sandbox: Sandbox::new() };
        database.sandbox = Sandbox::new()
            .env("DB", database.url())
            .env("STAGING", &database.staging)
            .env("DFS", hdfs.directory.join("dfs").display());
        database.run(&[&format!("CREATE DATABASE {}", database.name)]);
        Some(database)
    }

    fn run(&self, statements: &[&str]) -> Value {
        let input = json!([self.server.port, statements]).to_string();
        self.sandbox.write("client.py", CLIENT).write("statements.json", input);
        let python = self.server.directory.join("venv/bin/python");
        serde_json::from_str(&self.sandbox.ok(&format!("{} client.py <statements.json", python.display())))
            .unwrap()
    }

    /// The rows of the last statement.
    pub fn sql(&self, statements: &[&str]) -> Value {
        self.run(&[&[format!("USE {}", self.name).as_str()], statements].concat())
    }
}

impl Store for Database {
    fn url(&self) -> String {
        format!(
            "hive://test:testpw@127.0.0.1:{}/{}?staging={}&timeout=5m",
            self.server.port, self.name, self.staging
        )
    }

    fn insert(&self, table: &str, rows: &[Row]) {
        let objects = rows.iter().map(|(id, n, name)| json!({"id": id, "n": n, "name": name}));
        let text = Value::from_iter(objects).to_string().replace('\\', r"\\").replace('\'', r"\'");
        self.sql(&[
            &format!("CREATE TABLE IF NOT EXISTS {table} (id bigint, n bigint, name string) STORED AS ORC"),
            &format!("INSERT INTO {table} SELECT inline(from_json('{text}', 'array<struct<id:bigint,n:bigint,name:string>>'))"),
        ]);
    }

    fn select(&self, table: &str, columns: &[&str]) -> Option<Vec<Vec<Option<String>>>> {
        self.sql(&[&format!("SHOW TABLES LIKE '{table}'")]).get(0)?;
        let list: Vec<_> = columns.iter().map(|name| format!("CAST(`{name}` AS string)")).collect();
        serde_json::from_value(self.sql(&[&format!("SELECT {} FROM {table}", list.join(", "))])).unwrap()
    }

    /// A table's name has only letters, digits and underscores.
    fn holds(&self, case: &str) -> bool {
        case != "names"
    }
}

conformance!(Database::new(), lacks: statements, replace_where, transactions, keys, changes, names);

#[test]
fn a_query_is_read_with_its_types() {
    let Some(it) = Database::new() else { return };
    it.sandbox.write(
        "q.sql",
        "SELECT 1.50 AS d, float(0.1) AS f, map(date'2024-02-29', array('a\"b', null)) AS m -- a comment\n;",
    );
    assert_eq!(
        it.sandbox.ok(r#"cdm-read "$DB" --query-file q.sql --plain"#),
        "{\"d\":1.50,\"f\":0.1,\"m\":{\"2024-02-29\":[\"a\\\"b\",null]}}\n"
    );
    it.sandbox.fails(r#"cdm-read "$DB" --query 'SELECT nothing'"#, 1, "`nothing`");
}

#[test]
fn bytes_that_the_server_would_replace_fail_the_read() {
    let Some(it) = Database::new() else { return };
    let read = |text: &str| format!(r#"cdm-read "$DB" --query "SELECT {text} AS s" --plain"#);
    let (meant, gbk) = ("CAST(X'EFBFBD' AS string)", "CAST(X'B6A9' AS string)");
    assert_eq!(it.sandbox.ok(&read(meant)), "{\"s\":\"\u{fffd}\"}\n");
    it.sandbox.fails(&read(gbk), 1, "not UTF-8");
    assert_eq!(it.sandbox.ok(&read(&format!("decode(CAST({gbk} AS binary), 'GBK')"))), "{\"s\":\"订\"}\n");
}

#[test]
fn a_column_that_no_field_fills_gets_its_default() {
    let Some(it) = Database::new() else { return };
    it.sql(&["CREATE TABLE t (id bigint, n bigint DEFAULT 7, state string DEFAULT 'new') USING orc"]);
    it.sandbox.write("t.csv", "id,n\n1,\n2,5\n").ok(r#"cdm-read t.csv | cdm-write "$DB""#);
    assert_eq!(it.sql(&["SELECT * FROM t ORDER BY id"]), json!([[1, null, "new"], [2, 5, "new"]]));
}

#[test]
fn a_server_without_sasl_reads_a_local_staging_folder() {
    let Some(hive) = server("hive_kerberos") else { return };
    let sandbox =
        Sandbox::new().env("DB", format!("hive://127.0.0.1:{}?auth=nosasl&timeout=5m", hive.port + 1));
    sandbox.write("t.csv", "id,name\n1,a\n");
    let write = r#"cdm-read t.csv | cdm-write "$DB" --recreate"#;
    sandbox.fails(write, 2, "--hive-staging");
    sandbox
        .ok(&format!(r#"{write} --hive-staging 'a b' && rmdir 'a b' && cdm-verify t.csv "$DB" --table t"#));
    sandbox.fails(
        &format!("mkdir other; {write} --hive-staging s --hive-staging-uri file://$PWD/other"),
        1,
        "sees 0 of the 1",
    );
    assert_eq!(sandbox.ok(r#"cdm-read "$DB" --table t --plain"#), "{\"id\":1,\"name\":\"a\"}\n");
}

#[test]
fn runs_that_commit_at_once_take_turns() {
    let Some(it) = Database::new() else { return };
    it.sql(&[
        "CREATE VIEW cdm_scratch_turn_t TBLPROPERTIES ('cdm.holder' = 'another 0') AS SELECT 1 AS turn",
    ]);
    it.sandbox.fails(
        r#"(echo id; seq 3000) >t.csv; cdm-read t.csv | cdm-write "$DB" --wait 0s"#,
        75,
        "another run",
    );
    it.sql(&["DROP VIEW cdm_scratch_turn_t"]);
    it.sandbox.ok(r#"seq 3 | xargs -P 3 -I {} sh -c 'cdm-read t.csv | cdm-filter "id % 3 + 1 == {}" | cdm-write "$DB"'"#);
    assert_eq!(it.sql(&["SELECT count(*), count(DISTINCT id) FROM t"]), json!([[3000, 3000]]));
    assert_eq!(it.sql(&["SHOW TABLES"]), json!([[it.name, "t", false]]));
}

#[test]
fn a_session_is_in_the_servers_zone_unless_one_is_given() {
    let Some(it) = Database::new() else { return };
    let read = r#"cdm-read "$DB" --query 'SELECT hour(timestamp_seconds(0)) AS h' --plain"#;
    assert_eq!(it.sandbox.ok(&format!("{read}; {read} --zone +03:00")), "{\"h\":8}\n{\"h\":3}\n");
}

#[test]
fn a_row_that_comes_behind_the_cursor_is_delivered_or_fails_the_job() {
    let Some(it) = Database::new() else { return };
    it.sql(&["CREATE TABLE t STORED AS ORC AS SELECT id FROM range(10, 1500, 1, 1)"]);
    let run = |state: &str, target: &str| {
        format!(
            r#"cdm-read "$DB" --table t --cursor id --cursor-lookback 1 --state {state} | cdm-write {target} |
            cdm-mark done --state {state}"#
        )
    };
    let (upsert, append) = (run("a", "sqlite:copy --key id"), run("b", "out/ --format csv --mode append"));
    it.sandbox.ok(&format!("{upsert}; {append}; {append}"));
    it.sql(&["INSERT INTO t VALUES (1), (1500)"]);
    it.sandbox.fails(&append, 1, "1 row came after");
    it.sandbox.ok(&upsert);
    let counts = "cdm-read sqlite:copy --table t --plain | wc -l; cdm-read out/ --plain | wc -l";
    assert_eq!(it.sandbox.ok(counts), "1492\n1490\n");
}

//! Imported jobs on MariaDB and MySQL, whose zone, +05:45, is not the machine's.

use serde_json::{Value, json};

use super::foreign::{cdm_export, datax, printer};
use super::workplace;
use crate::support::{Sandbox, server};

struct Database {
    sandbox: Sandbox,
    client: String,
    name: String,
    port: u16,
}

impl Database {
    fn new(kind: &str, tables: &str) -> Option<Self> {
        let server = server(kind)?;
        let (client, name) =
            (format!("{}/{kind}", server.directory.display()), format!("jobs_{}", fastrand::u32(..)));
        let database = Self { sandbox: workplace(), client, name, port: server.port };
        database
            .sandbox
            .ok(&format!("{} -e 'CREATE DATABASE {} CHARSET utf8mb4'", database.client, database.name));
        database.sql(tables);
        Some(database)
    }

    fn sql(&self, sql: &str) -> String {
        self.sandbox
            .write("sql", sql)
            .ok(&format!("{} -N {} <sql", self.client, self.name))
            .replace('\t', "|")
    }

    /// A plugin's settings for a table, with these properties in the URL.
    fn side(&self, table: &str, properties: &str, mut settings: Value) -> Value {
        let url = format!("jdbc:mysql://127.0.0.1:{}/{}?useUnicode=true&{properties}", self.port, self.name);
        settings["connection"] = json!([{ "jdbcUrl": url, "table": [table] }]);
        (settings["username"], settings["password"]) = (json!("test"), json!("testpw"));
        settings
    }

    fn job(&self, reader: Value, writer: Value) -> &Sandbox {
        datax(&self.sandbox, ("mysqlreader", reader), json!([]), ("mysqlwriter", writer));
        &self.sandbox
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.sandbox.run(&format!("{} -e 'DROP DATABASE {}'", self.client, self.name));
    }
}

fn all() -> Value {
    json!({ "column": ["*"] })
}

#[test]
fn ddl_in_a_pre_sql_runs_once_before_the_load() {
    let Some(db) =
        Database::new("mariadb", "CREATE TABLE a AS SELECT 1 AS id; CREATE TABLE b AS SELECT 7 AS id")
    else {
        return;
    };
    let before =
        ["create table old as select * from b", "alter table b add n int default 5", "truncate table b"];
    let writer = json!({ "column": ["id"], "preSql": before });
    db.job(db.side("a", "", all()), db.side("b", "", writer)).ok("cdm-job run job.json");
    assert_eq!(db.sql("SELECT * FROM b; SELECT * FROM old"), "1|5\n7\n");
}

#[test]
fn values_are_converted_to_their_columns() {
    for kind in ["mariadb", "mysql"] {
        let tables = "
            CREATE TABLE a (t TIMESTAMP NULL, u DATETIME(6), v DATETIME, w TIMESTAMP NULL, n DECIMAL(9,3), f DOUBLE, b BLOB, s TEXT, e TEXT, d TEXT);
            INSERT INTO a VALUES ('2024-03-01 02:00:00', '2024-03-01 02:00:00.4', '2024-03-01 23:59:00', '2024-03-01 02:00:00', 1.005, 2.5, 'né', 'né', '', '20240301'),
              (NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
            CREATE TABLE b (t DATETIME, u TIMESTAMP NULL, v DATE, w TEXT, n DECIMAL(6,2), f INT, b TEXT, s BLOB, e INT, d DATETIME)";
        let Some(db) = Database::new(kind, tables) else { continue };
        let writer = json!({ "column": ["*"], "preSql": ["truncate table b"] });
        for zone in ["", "serverTimezone=Asia/Kathmandu"] {
            db.job(db.side("a", zone, all()), db.side("b", "", writer.clone())).ok("cdm-job run job.json");
            assert_eq!(
                db.sql("SELECT * FROM b ORDER BY t DESC"),
                format!(
                    "2024-03-01 02:00:00|2024-03-01 02:00:00|2024-03-01|2024-03-01 02:00:00|1.01|3|né|né|NULL|2024-03-01 00:00:00\n{}\n",
                    ["NULL"; 10].join("|")
                ),
                "{kind} {zone}"
            );
        }
    }
}

#[test]
fn a_timestamp_is_shown_in_the_zone_that_is_named_or_else_the_servers() {
    let tables = "CREATE TABLE a (t TIMESTAMP(3) NULL, d DATETIME); INSERT INTO a VALUES ('2024-03-01 02:00:00.5', '2024-03-01 02:00:00')";
    let Some(db) = Database::new("mariadb", tables) else { return };
    for (properties, session, flags, wanted) in [
        ("", "", "", "2024-03-01 02:00:00"),
        ("serverTimezone=GMT%2B8", "", "", "2024-03-01 04:15:00"),
        ("serverTimezone=GMT%2B8", "", "--zone +09:00", "2024-03-01 05:15:00"),
        ("", "set time_zone = '+06:00'", "", "2024-03-01 02:15:00"),
    ] {
        // The condition is in the same zone, and the query takes another way to its types than the table.
        for columns in [json!(["*"]), json!(["a.t", "d"])] {
            let reader =
                json!({ "column": columns, "where": format!("t LIKE '{wanted}%'"), "session": [session] });
            datax(&db.sandbox, ("mysqlreader", db.side("a", properties, reader)), json!([]), printer());
            assert_eq!(
                db.sandbox.ok(&format!("cdm-job run job.json {flags}")),
                format!("{wanted}|2024-03-01 02:00:00\n")
            );
        }
    }
    let (reader, writer) =
        (db.side("a", "serverTimezone=UTC", all()), db.side("a", "serverTimezone=GMT%2B8", all()));
    db.job(reader, writer).fails("cdm-job run job.json", 2, "give --zone");
    let (reader, writer) =
        (db.side("a", "serverTimezone=Asia/Shanghai", all()), db.side("a", "serverTimezone=GMT%2B8", all()));
    db.job(reader, writer).ok("cdm-job show job.json");
}

#[test]
fn the_session_is_set_on_both_sides() {
    let tables = "CREATE TABLE a (id INT); INSERT INTO a VALUES (1); CREATE TABLE p (id INT PRIMARY KEY);
                  CREATE TABLE b (id INT, v TEXT, FOREIGN KEY (id) REFERENCES p (id))";
    let Some(db) = Database::new("mariadb", tables) else { return };
    let reader = json!({ "column": ["id", "('a' || 'b')"], "session": ["set session sql_mode='ANSI'"] });
    let writer = json!({ "column": ["id", "v"], "session": ["set foreign_key_checks = 0"] });
    db.job(db.side("a", "", reader), db.side("b", "", writer)).ok("cdm-job run job.json");
    assert_eq!(db.sql("SELECT * FROM b"), "1|ab\n");
}

#[test]
fn replace_resets_the_other_columns_and_update_keeps_them() {
    for kind in ["mariadb", "mysql"] {
        let tables = "CREATE TABLE a (k INT, v TEXT); INSERT INTO a VALUES (1, 'new'), (2, 'added');
            CREATE TABLE b (id INT AUTO_INCREMENT PRIMARY KEY, k INT UNIQUE, v TEXT, other INT DEFAULT 7, note TEXT);
            INSERT INTO b VALUES (1, 1, 'old', 8, 'kept')";
        let Some(db) = Database::new(kind, tables) else { continue };
        for (mode, wanted) in
            [("update", "1|new|8|kept\n2|added|7|NULL\n"), ("replace", "1|new|7|NULL\n2|added|7|NULL\n")]
        {
            let writer = json!({ "column": ["k", "v"], "writeMode": mode });
            db.job(db.side("a", "", all()), db.side("b", "", writer)).ok("cdm-job run job.json");
            assert_eq!(db.sql("SELECT k, v, other, note FROM b ORDER BY k"), wanted, "{kind}");
        }
    }
}

#[test]
fn several_connections_go_to_one_table_or_each_to_its_own() {
    let tables = "CREATE TABLE a_0 (id INT); INSERT INTO a_0 VALUES (1); CREATE TABLE b_0 (id INT); CREATE TABLE b_1 (id INT)";
    let Some(db) = Database::new("mariadb", tables) else { return };
    let Some(other) = Database::new("mysql", "CREATE TABLE a_1 (id INT); INSERT INTO a_1 VALUES (2)") else {
        return;
    };
    let mut reader = db.side("a_0", "", all());
    reader["connection"].as_array_mut().unwrap().push(other.side("a_1", "", all())["connection"][0].clone());
    let writer = json!({ "column": ["id"], "preSql": ["delete from @table"] });
    let rows = || {
        db.sql("SELECT (SELECT group_concat(id ORDER BY id) FROM b_0), (SELECT group_concat(id) FROM b_1)")
    };
    db.job(reader.clone(), db.side("b_0", "", writer.clone())).ok("cdm-job run job.json");
    assert_eq!(rows(), "1,2|NULL\n");
    db.job(reader.clone(), db.side("b_[0-1]", "", writer.clone())).ok("cdm-job run job.json");
    assert_eq!(rows(), "1|2\n");
    db.job(reader, db.side("b_[0-2]", "", writer)).fails("cdm-job run job.json", 2, "as many tables");
}

#[test]
fn cdm_adds_fields_and_converts_times() {
    let tables = "CREATE TABLE a (id INT, t TIMESTAMP NULL); INSERT INTO a VALUES (1, '2024-03-01 02:00:00');
                  CREATE TABLE b (n INT, day TEXT, seen DATETIME, origin TEXT)";
    let Some(db) = Database::new("mariadb", tables) else { return };
    let link = json!({ "databaseType": "MYSQL", "host": "127.0.0.1", "port": db.port, "database": db.name, "username": "test", "password": "testpw" });
    let from = json!({
        "tableName": "a", "columnList": "id&dt&t&src", "keyAtLeastOneZero": "false", "encodingForBinary": "ISO_8859_1",
        "sampleValueColumn": "src:shop: #{1 + 1}&dt:'${dateformat(yyyyMMdd,-1,DAY)}'",
    });
    let to = json!({ "tableName": "b", "columnList": "n&day&seen&origin", "orientation": "ROW" });
    cdm_export(&db.sandbox, "generic-jdbc-connector", link, from, to);
    db.sandbox.ok("cdm-job run job.json --now 2024-03-01");
    assert_eq!(db.sql("SELECT * FROM b"), "1|20240229|2024-03-01 02:00:00|shop: 2\n");
}

#[test]
fn pre_sql_clears_what_it_says() {
    let tables = "CREATE TABLE a (id INT); INSERT INTO a VALUES (7); CREATE TABLE b (id INT, note TEXT); CREATE TABLE c (id INT)";
    let Some(db) = Database::new("mariadb", tables) else { return };
    for (before, wanted) in [
        (json!(["truncate table b"]), "7|NULL\n1\n"),
        (json!(["delete from b where id > 1"]), "1|old\n7|NULL\n1\n"),
        (json!(["delete from b where id < 2"]), "2|old\n7|NULL\n1\n"),
        (json!(["truncate table @table", "TRUNCATE `c`;"]), "7|NULL\n0\n"),
    ] {
        db.sql("DELETE FROM b; DELETE FROM c; INSERT INTO b VALUES (1, 'old'), (2, 'old'); INSERT INTO c VALUES (1)");
        let writer = json!({ "column": ["id"], "preSql": before });
        db.job(db.side("a", "", all()), db.side("b", "", writer)).ok("cdm-job run job.json");
        assert_eq!(db.sql("SELECT * FROM b ORDER BY id; SELECT count(*) FROM c"), wanted, "{before}");
    }
}

#[test]
fn the_columns_of_a_query_may_repeat_a_name() {
    let tables = "CREATE TABLE a (id INT, v TEXT); INSERT INTO a VALUES (1, 'x'), (2, 'y')";
    let Some(db) = Database::new("mariadb", tables) else { return };
    let mut reader = db.side("a", "", json!({}));
    let connection = reader["connection"][0].as_object_mut().unwrap();
    connection.remove("table");
    let query = "select distinct a.id, b.`id`, 'from, ', 'from, ', trim('z' from b.v), a.v\nfrom a join a b on b.id > a.id";
    connection.insert("querySql".into(), json!([query]));
    datax(&db.sandbox, ("mysqlreader", reader), json!([]), printer());
    assert_eq!(db.sandbox.ok("cdm-job run job.json"), "1|2|from, |from, |y|x\n");
}

#[test]
fn a_star_needs_a_field_for_every_column() {
    let tables = "CREATE TABLE a (k INT, n INT); INSERT INTO a VALUES (5, 6);
                  CREATE TABLE b (id INT AUTO_INCREMENT PRIMARY KEY, k INT, n INT)";
    let Some(db) = Database::new("mariadb", tables) else { return };
    let job = |writer| db.job(db.side("a", "", all()), db.side("b", "", writer));
    job(all()).fails("cdm-job run job.json", 1, "has 3 columns, and the stream only 2 fields");
    job(json!({ "column": ["k", "n"] })).ok("cdm-job run job.json");
    assert_eq!(db.sql("SELECT * FROM b"), "1|5|6\n");
}

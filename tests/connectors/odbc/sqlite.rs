use super::Through;
use crate::connectors::row_stores::conformance;
use crate::connectors::sqlite::Database;
use crate::support::server;

fn open(statements: &[&str]) -> Option<Through<Database>> {
    server("odbc")?;
    let store = Database::new(&[&["PRAGMA user_version = 1"], statements].concat());
    Some(Through {
        url: format!("odbc://{}?driver=sqlite", store.0.path("db").display()),
        store,
        lacks: "nul",
    })
}

conformance!(open(&[]), lacks: shared_zone_rules);

#[test]
fn what_the_driver_would_cut_is_read_whole() {
    let Some(Through { store, url, .. }) = open(&[
        "CREATE TABLE t (v varchar(2), f real, b blob)",
        "INSERT INTO t VALUES ('longer' || char(0) || 'than 2', 0.1 + 0.2, x'00ff'), ('X''00''', 1e-300, x'')",
    ]) else {
        return;
    };
    assert_eq!(
        store.0.ok(&format!("cdm-read '{url}' --table t --plain")),
        "{\"v\":\"longer\\u0000than 2\",\"f\":0.30000000000000004,\"b\":\"AP8=\"}\n{\"v\":\"X'00'\",\"f\":1e-300,\"b\":\"\"}\n"
    );
}

/// SQLite makes a float of a long decimal, and a number of `007` in a column that is declared STRING, and says nothing.
#[test]
fn a_value_that_is_silently_changed_is_rejected() {
    for key in ["", "PRIMARY KEY"] {
        let create = format!("CREATE TABLE t (id int {key}, d decimal(19,2), s string)");
        let Some(Through { store, url, .. }) = open(&[&create, "INSERT INTO t VALUES (9, 9, 'old')"]) else {
            return;
        };
        store.0.write("a.csv", "id,d,s\n1,1.25,a\n2,12345678901234567.89,b\n3,3,007\n4,4.5,d\n");
        let write = |flags| format!("cdm-read a.csv {flags} | cdm-write '{url}' --table t");
        store.0.fails(&write(""), 1, "a.csv, line 3");
        assert_eq!(store.query("SELECT id FROM t"), "9");
        store.0.fails(&write("--max-errors 2"), 0, "stored another value");
        assert_eq!(store.query("SELECT * FROM t ORDER BY id"), "1|1.25|a 4|4.5|d 9|9|old", "{key}");
    }
}

#[test]
fn an_unknown_driver_gets_unicode_names_and_text() {
    let Some(Through { store, url, .. }) =
        open(&["CREATE TABLE 订单 (名 text)", "INSERT INTO 订单 VALUES ('é😀'), ('丁')"])
    else {
        return;
    };
    let read = format!(
        "LC_ALL=C cdm-read '{url}&dialect=generic&wide=true' --table 订单 --plain --where \"名 <> '丁'\""
    );
    assert_eq!(store.0.ok(&read), "{\"名\":\"é😀\"}\n");
}

#[test]
fn a_key_is_not_added_in_a_second_spelling() {
    let Some(Through { store, url, .. }) = open(&[
        "CREATE TABLE t (k datetime PRIMARY KEY, v int)",
        "INSERT INTO t VALUES ('2024-01-01T10:00:00.000000', 0)",
    ]) else {
        return;
    };
    let write = format!("cdm-read t.csv | cdm-write '{url}' --mode upsert");
    store.0.write("t.csv", "k,v\n2024-01-01 10:00:00,1\n").fails(&write, 1, "two spellings");
    store.0.write("t.csv", "k,v\n2024-01-01 10:00:00.000001,2\n").ok(&write);
    assert_eq!(store.query("SELECT v FROM t ORDER BY v"), "0 2");
}

#[test]
fn old_doubles_stop_no_upsert_and_a_time_is_not_added_among_numbers() {
    let Some(Through { store, url, .. }) = open(&[
        "CREATE TABLE t (k datetime PRIMARY KEY, v int)",
        "INSERT INTO t VALUES ('2023-01-01T10:00:00', 0), ('2023-01-01 10:00:00', 0)",
        "CREATE TABLE n (k datetime PRIMARY KEY, v int)",
        "INSERT INTO n VALUES (1704103200, 0)",
    ]) else {
        return;
    };
    let write = format!("cdm-read t.csv | cdm-write '{url}' --mode upsert");
    store.0.write("t.csv", "k,v\n2024-01-01 10:00:00,1\n").ok(&write);
    store.0.fails(&format!("{write} --table n"), 1, "two spellings or forms");
    assert_eq!(store.query("SELECT sum(v) FROM t UNION ALL SELECT count(*) FROM n"), "1 1");
}

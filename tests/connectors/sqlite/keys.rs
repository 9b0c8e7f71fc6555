//! Keys that SQLite keeps as text, in any program's spelling.

use super::Database;
use crate::connectors::row_stores::distinct::{NARROW, check_narrower_key};

#[test]
fn a_key_is_found_in_another_spelling() {
    for (declared, kind, stored, sent) in [
        ("datetime", "timestamp", "2024-01-01 10:00:00.000000", "2024-01-01 10:00:00"),
        ("text", "timestamp", "2024-01-01T10:00:00", "2024-01-01 10:00:00"),
        ("datetime", "timestamptz", "2024-01-01 10:00:00+00:00", "2024-01-01T11:00:00+01:00"),
        ("timestamptz", "timestamptz", "2024-01-01T10:00:00Z", "2024-01-01T11:00:00+01:00"),
        ("time", "time", "10:00:00.000000", "10:00:00"),
        ("uuid", "uuid", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
        ("char(32)", "uuid", "a0eebc999c0b4ef8bb6d6bb9bd380a11", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
        ("decimal_text", "decimal", "1.00", "1.0"),
    ] {
        let db = Database::new(&[
            &format!("CREATE TABLE t (n int, k {declared}, v int, PRIMARY KEY (n, k))"),
            &format!("INSERT INTO t VALUES (1, '{stored}', 0)"),
        ]);
        let write = format!("cdm-read t.csv --type k={kind} | cdm-write sqlite:db --mode");
        db.0.write("t.csv", format!("n,k,v\n1,{sent},1\n2,{sent},2\n"))
            .ok(&format!("{write} skip; {write} upsert"));
        assert_eq!(db.query("SELECT * FROM t ORDER BY n"), format!("1|{stored}|1 2|{sent}|2"));
    }
}

#[test]
fn one_instant_is_one_key_and_no_local_time() {
    let db = Database::new(&[
        "CREATE TABLE t (k datetime PRIMARY KEY, v int)",
        "INSERT INTO t VALUES ('2024-01-01 10:00:00.000000', 0)",
    ]);
    let write = "cdm-read t.csv --type k=timestamptz | cdm-write sqlite:db --mode upsert --key k";
    db.0.write("t.csv", "k,v\n2024-01-01T11:00:00+01:00,1\n2024-01-01T10:00:00Z,2\n");
    db.0.fails(write, 1, "give --zone");
    db.0.ok(&format!("{write} --zone UTC; {write} --table u"));
    assert_eq!(db.query("SELECT v FROM t UNION ALL SELECT v FROM u"), "2 2");
}

#[test]
fn keys_that_sqlite_holds_apart_or_null_are_copied() {
    let db = Database::new(&[
        "CREATE TABLE s (k decimal_text PRIMARY KEY, v int)",
        "INSERT INTO s VALUES ('1.0', 1), ('1.00', 2)",
        "CREATE TABLE n (k text PRIMARY KEY, v int)",
        "INSERT INTO n VALUES (NULL, 3)",
    ]);
    let copy = "cdm-read sqlite:db --table s | cdm-write sqlite:db --table t --mode upsert";
    db.0.ok(&format!("{copy}; {copy}; cdm-read sqlite:db --table n | cdm-write sqlite:db --table m"));
    assert_eq!(db.query("SELECT * FROM t UNION ALL SELECT * FROM m ORDER BY v"), "1.0|1 1.00|2 NULL|3");
}

#[test]
fn a_narrower_key_merges_no_rows() {
    let db = Database::new(&[NARROW]);
    check_narrower_key(&db.0, "sqlite:db", |sql| db.query(sql));
}

#[test]
fn a_sync_with_rejects_deletes_nothing() {
    let db =
        Database::new(&["CREATE TABLE t (id int PRIMARY KEY, v int)", "INSERT INTO t VALUES (1, 1), (2, 2)"]);
    let write = "cdm-read t.csv --type v=int64 --max-errors 1 | cdm-write sqlite:db --mode";
    db.0.write("t.csv", "id,v\n1,5\n2,x\n").fails(
        &format!("{write} sync"),
        1,
        "those of the rejected records",
    );
    assert_eq!(db.query("SELECT * FROM t"), "1|1 2|2");
    db.0.write("t.csv", "id,v\n1,5\n2,6\n3,x\n").ok(&format!("{write} sync"));
    assert_eq!(db.query("SELECT * FROM t"), "1|5 2|6");
    db.0.write("t.csv", "id,v\n1,5\n2,x\n").ok(&format!("{write} sync --allow-partial"));
    assert_eq!(db.query("SELECT * FROM t"), "1|5");
}

#[test]
fn a_uuid_is_found_among_blobs_and_a_time_is_not_added_among_numbers() {
    let db = Database::new(&[
        "CREATE TABLE u (k uuid PRIMARY KEY, v int)",
        "INSERT INTO u VALUES (x'a0eebc999c0b4ef8bb6d6bb9bd380a11', 0)",
        "CREATE TABLE t (k datetime PRIMARY KEY, v int)",
        "INSERT INTO t VALUES (1704103200, 0)",
    ]);
    let write = "cdm-write sqlite:db --mode upsert";
    db.0.write(
        "u.csv",
        "k,v\na0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11,1\nb0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11,2\n",
    )
    .ok(&format!("cdm-read u.csv | {write}"));
    assert_eq!(db.query("SELECT length(k), substr(hex(k), 1, 2), v FROM u ORDER BY v"), "16|A0|1 16|B0|2");

    db.0.write("t.csv", "k,v\n2024-01-01 10:00:00,1\n").fails(
        &format!("cdm-read t.csv | {write}"),
        1,
        "another form",
    );
    db.0.write("n.csv", "k,v\n1704103200,2\n1704106800,3\n")
        .ok(&format!("cdm-read n.csv | {write} --table t"));
    assert_eq!(db.query("SELECT * FROM t ORDER BY k"), "1704103200|2 1704106800|3");
    db.0.ok(&format!(r#"cdm-read t.csv | {write} --pre-sql "UPDATE t SET k = datetime(k, 'unixepoch')""#));
    db.0.fails(&format!("cdm-read n.csv | {write} --table t"), 1, "another form");
    assert_eq!(db.query("SELECT * FROM t ORDER BY k"), "2024-01-01 10:00:00|1 2024-01-01 11:00:00|3");
}

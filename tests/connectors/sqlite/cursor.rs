//! Values and tables that would lead a cursor astray. Each increment is appended to files, where a repeat shows.

use super::Database;
use crate::support::repository;

const APPEND: &str = "cdm-write lake/ --format csv --mode append | cdm-mark done --state s";

fn with_rows(kind: &str, count: u32, value: &str) -> Database {
    let db = Database::new(&[&format!("CREATE TABLE t (id integer PRIMARY KEY, c {kind}, note text)")]);
    fill(&db, count, value, "old");
    db
}

fn fill(db: &Database, count: u32, value: &str, note: &str) {
    db.query(&format!(
        "INSERT INTO t WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count}) \
         SELECT i, {value}, '{note}' FROM n"
    ));
}

/// How many rows a run delivers.
#[track_caller]
fn run(db: &Database) -> usize {
    let script =
        format!("cdm-read sqlite:db --table t --cursor c --state s | tee sent | {APPEND} >/dev/null");
    db.0.ok(&format!("{script}; grep -cv '^{{\"_cdm' sent || true")).trim().parse().unwrap()
}

#[test]
fn values_in_the_future_do_not_stall_it() {
    let later = "iif(i > 1500, datetime('2999-01-01', i || ' hours'), datetime('2024-01-01', i || ' hours'))";
    for (kind, value, next) in [
        ("datetime", later, "datetime('now')"),
        ("text", later, "datetime('now')"),
        ("integer", "iif(i = 7, 99999999999, 1700000000 + i)", "1700009999"),
    ] {
        let db = with_rows(kind, 3000, value);
        assert_eq!((run(&db), run(&db)), (3000, 0), "{kind}");
        db.query(&format!("INSERT INTO t VALUES (9000, {next}, 'new')"));
        assert_eq!((run(&db), run(&db)), (1, 0), "{kind}");
    }
}

#[test]
fn a_longer_look_back_repeats_no_row() {
    let db = with_rows("integer", 3000, "i");
    run(&db);
    db.query("INSERT INTO t VALUES (3001, 3001, 'new')");
    let longer =
        format!("cdm-read sqlite:db --table t --cursor c --cursor-lookback 2500 --state s | {APPEND} >r");
    assert_eq!(db.0.ok(&format!("{longer}; {longer}; tail -qn +2 lake/*.csv | wc -l")), "3001\n");
}

#[test]
fn a_refilled_table_is_read_again() {
    for (kind, value) in [("integer", "i"), ("datetime", "datetime('2024-01-01', i || ' hours')")] {
        for count in [0, 3, 2500, 4500] {
            let db = with_rows(kind, 3000, value);
            run(&db);
            db.query("DELETE FROM t");
            if count == 0 {
                assert_eq!(run(&db), 0);
            }
            fill(&db, count.max(1), value, "new");
            assert_eq!((run(&db), run(&db)), (count.max(1) as usize, 0), "{kind} {count}");
        }
    }
}

#[test]
fn changes_to_the_latest_rows_are_no_refill() {
    let db = with_rows("integer", 5000, "i");
    run(&db);
    db.query("UPDATE t SET note = 'done' WHERE id > 4000");
    assert_eq!(run(&db), 1000);
    db.query("DELETE FROM t WHERE id > 4000");
    assert_eq!(run(&db), 0);
}

#[test]
fn a_column_may_mix_types_and_lengths() {
    for (kind, value) in [("", "iif(i % 2, i, 'k' || (10000 + i))"), ("text", "i + 7000")] {
        let db = with_rows(kind, 2999, value);
        assert_eq!(run(&db), 2999);
        db.query("INSERT INTO t VALUES (9000, 10000, 'new'), (9001, 'm', 'new')");
        assert_eq!((run(&db), run(&db)), (2, 0), "{kind}");
    }
}

#[test]
fn the_repeated_hour_is_read_again() {
    let db = with_rows("datetime", 7000, "datetime('2024-10-27 01:00:00', i || ' seconds')");
    run(&db);
    db.query("INSERT INTO t VALUES (9000, '2024-10-27 02:00:01', 'new')");
    assert_eq!((run(&db), run(&db)), (1, 0));
}

#[test]
fn more_rows_than_the_state_lists_are_not_repeated() {
    let db = with_rows("integer", 510_000, "1");
    run(&db);
    db.query("INSERT INTO t VALUES (0, 1, 'late'), (600000, 2, 'new')");
    assert_eq!(run(&db), 2);
    assert!(db.0.read("s").len() < 3 << 20);
}

#[test]
fn a_hidden_cursor_is_sealed() {
    for stage in [
        "cdm-convert --mask c=0,0",
        "cdm-map --drop c",
        "cdm-map --rename c=d | cdm-convert --expr 'd=sha256(value)'",
        "cdm-map --exec 'sed s/SECRET//'",
        "CDM_ENCRYPTION_KEY=$(printf %064d 7) cdm-encrypt --field c",
    ] {
        let db = with_rows("text", 2, "'SECRET' || i");
        let script =
            format!("cdm-read sqlite:db --table t --cursor c --state s | {stage} | tee sent | {APPEND}");
        for written in [2, 0, 0] {
            db.0.ok(&script);
            assert!(!db.0.read("sent").contains("SECRET") && !db.0.read("s").contains("SECRET"), "{stage}");
            assert_eq!(db.0.read("sent").matches(r#""note":"#).count(), written, "{stage}");
        }
        db.0.ok("mv .local/state/cdm/state.key moved; test $(stat -c %a moved) = 600");
        db.0.fails("cdm-read sqlite:db --table t --cursor c --state s", 1, "CDM_STATE_KEY");
        db.0.ok(&format!("export CDM_STATE_KEY=moved; {script}"));
    }
}

#[test]
fn the_samples_of_a_state_still_count() {
    for sample in ["cursor-state-v2.ndjson", "cursor-state-sealed-v1.ndjson"] {
        let db = with_rows("integer", 3, "i");
        let saved = std::fs::read_to_string(repository().join("tests/samples").join(sample)).unwrap();
        db.0.write("s", saved.replace("/data/db", db.0.path("db").canonicalize().unwrap().to_str().unwrap()));
        let read = "cdm-read sqlite:db --table t --cursor c --state s --plain";
        let new = db.0.ok(&format!("printf %064d 7 >key; CDM_STATE_KEY=key {read}"));
        assert_eq!(new, "{\"id\":3,\"c\":3,\"note\":\"old\"}\n", "{sample}");
    }
}

#[test]
fn an_id_comes_once_to_files_and_again_to_a_table() {
    for count in [3, 3000] {
        let db = with_rows("integer", count, "i");
        let both = format!(
            "cdm-read sqlite:db --table t --cursor id --state s | {APPEND}
            cdm-read sqlite:db --table t --cursor id --state s2 | cdm-write sqlite:copy | cdm-mark done --state s2"
        );
        let lines = || db.0.ok("tail -qn +2 lake/*.csv | wc -l").trim().parse::<u32>().unwrap();
        db.0.ok(&both);
        db.query(&format!("UPDATE t SET note = 'changed' WHERE id = {count} - 1"));
        db.query("INSERT INTO t VALUES (9000, 1, 'new')");
        db.0.ok(&format!("{both}; {both}; cdm-verify sqlite:db sqlite:copy"));
        assert_eq!(lines(), count + 1);
        // The same ids are other rows once the table has been filled again.
        db.query("DELETE FROM t");
        fill(&db, count, "i", "refilled");
        db.0.ok(&format!("{both}; {both}"));
        assert_eq!(lines(), count * 2 + 1);
    }
}

#[test]
fn files_get_a_new_row_that_has_the_id_of_a_deleted_one() {
    let db = with_rows("integer", 5, "i");
    let job = format!("cdm-read sqlite:db --table t --cursor id --state s | {APPEND}");
    db.0.ok(&job);
    db.query("DELETE FROM t WHERE id > 3");
    db.query("INSERT INTO t (note) VALUES ('new'), ('new'), ('new')");
    db.0.ok(&format!("{job}; {job}"));
    assert_eq!(db.0.ok("cat lake/*.csv | grep -c new"), "3\n");
}

#[test]
fn a_change_of_columns_repeats_no_row() {
    for key in ["PRIMARY KEY", ""] {
        let db = Database::new(&[&format!("CREATE TABLE t (id integer {key}, c datetime, note text)")]);
        fill(&db, 2000, "datetime('2024-01-01', i || ' hours')", "old");
        run(&db);
        db.query("ALTER TABLE t DROP COLUMN note");
        db.query("INSERT INTO t VALUES (9000, '2024-06-01 00:00:00')");
        db.query("UPDATE t SET c = '2024-06-02 00:00:00' WHERE id = 1999");
        assert_eq!((run(&db), run(&db)), (2, 0), "{key}");
    }
}

#[test]
fn a_new_row_is_not_taken_for_an_old_one_that_shares_its_value() {
    let db = Database::new(&[
        "CREATE TABLE t (id, c integer, note)",
        "INSERT INTO t (rowid, id, c) VALUES (5, 1, 7)",
    ]);
    run(&db);
    db.query("ALTER TABLE t DROP COLUMN note");
    db.query("INSERT INTO t (rowid, id, c) VALUES (1, 2, 7)");
    run(&db);
    assert_eq!(db.0.ok("cat lake/*.csv | grep -c ^2,7"), "1\n");
}

#[test]
fn a_cursor_of_another_type_repeats_no_row() {
    let db = with_rows("", 3000, "i");
    run(&db);
    db.query("INSERT INTO t VALUES (9000, 'x', 'new'), (9001, 4000, 'new')");
    let read = "cdm-read sqlite:db --table t --cursor c --state s";
    assert_eq!(db.0.ok(&format!("{read} --plain | wc -l")), "2\n");

    let db = with_rows("datetime", 3000, "datetime('2024-01-01', i || ' hours')");
    run(&db);
    db.query("UPDATE t SET c = unixepoch(c)");
    db.0.fails(read, 1, "--cursor-start");
    assert_eq!(db.0.ok(&format!("rm s; {read} --cursor-start 1714867200 --plain | wc -l")), "1\n");
}

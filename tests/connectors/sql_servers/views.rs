//! A write through a view, which may show only part of its tables.

use super::database::Database;

const UPSERT: &str = r#"cdm-read in.csv | cdm-write "$DB" --mode upsert --key k --table"#;

pub fn an_upsert_doubles_no_hidden_row(db: &Database) {
    db.sql(
        "CREATE TABLE t (id int UNIQUE, code int, n int); INSERT INTO t VALUES (1, 1, 0);
         CREATE VIEW by_code AS SELECT code AS k, n FROM t WHERE n > 0;
         CREATE VIEW by_id AS SELECT id AS k, n FROM t WHERE n > 0;
         CREATE VIEW whole AS SELECT code AS k, n FROM t",
    );
    db.sandbox.write("in.csv", "k,n\n1,5\n").fails(&format!("{UPSERT} by_code"), 1, "--visible-only");
    db.sandbox.write("in.csv", "k,n\n2,5\n").ok(&format!("{UPSERT} by_id; {UPSERT} by_id; {UPSERT} whole"));
    db.sandbox.write("in.csv", "k,n\n1,6\n").ok(&format!("{UPSERT} by_code --visible-only"));
    assert_eq!(db.sql("SELECT * FROM t ORDER BY n, COALESCE(id, 9)"), "1|1|0 2|NULL|5 NULL|2|5 NULL|1|6");
}

pub fn a_view_that_joins_or_hides_its_table_doubles_no_row(db: &Database) {
    let (account, url) = db.account();
    db.sql(&format!(
        "CREATE TABLE t (k int, n int); CREATE TABLE u (k int PRIMARY KEY, n int); CREATE TABLE kind (id int);
         INSERT INTO t VALUES (1, 0); INSERT INTO u VALUES (1, 0); INSERT INTO kind VALUES (5), (6), (7);
         CREATE VIEW vt AS SELECT k, n FROM t {0}; CREATE VIEW vu AS SELECT k, n FROM u {0};
         GRANT SELECT, INSERT, UPDATE ON vt TO {account}; GRANT SELECT, INSERT, UPDATE ON vu TO {account}; {1}",
        db.either("WHERE n IN (SELECT id FROM kind)", "JOIN kind ON id = n"),
        db.either("", &format!("GRANT CREATE TEMPORARY TABLES ON {}.* TO {account}", db.name)),
    ));
    for upsert in [UPSERT.into(), UPSERT.replace("$DB", &url)] {
        db.sandbox.write("in.csv", "k,n\n1,5\n").fails(&format!("{upsert} vt"), 1, "--visible-only");
        db.sandbox.write("in.csv", "k,n\n2,5\n").ok(&format!("{upsert} vu"));
        assert_eq!(
            db.sql("SELECT * FROM t; SELECT * FROM u ORDER BY k; DELETE FROM u WHERE k = 2"),
            "1|0 1|0 2|5"
        );
    }
}

pub fn a_replace_through_a_view_cascades_to_no_other_table(db: &Database) {
    db.sql(
        "CREATE TABLE p (id int PRIMARY KEY, up int, FOREIGN KEY (up) REFERENCES p (id) ON DELETE CASCADE);
         CREATE TABLE c (p int, FOREIGN KEY (p) REFERENCES p (id) ON DELETE SET NULL);
         CREATE VIEW v AS SELECT id AS k FROM p WHERE id < 9;
         INSERT INTO p VALUES (1, NULL), (2, NULL), (3, NULL), (9, 2); INSERT INTO c VALUES (1)",
    );
    let replace = |k: u32| {
        format!(r#"printf 'k\n{k}\n' >v.csv; cdm-read v.csv | cdm-write "$DB" --replace-where 'k = {k}'"#)
    };
    db.sandbox.fails(&replace(1), 1, "would cascade");
    db.sandbox.fails(&replace(2), 1, "would cascade");
    db.sandbox.ok(&replace(3));
    assert_eq!(db.sql("SELECT id FROM p ORDER BY id; SELECT p FROM c"), "1 2 3 9 1");
}

/// The merge stays in a trigger until another session has committed a row that meets the condition, or waits to.
pub fn the_rows_of_another_writer_do_not_pass_for_new_ones(db: &Database) {
    if !db.is_postgres {
        return;
    }
    db.sql(
        "CREATE TABLE b (id int, day int); CREATE VIEW t AS SELECT * FROM b; CREATE SEQUENCE done;
         CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           WHILE NOT (SELECT is_called FROM done) AND NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted
             AND pg_backend_pid() = ANY (pg_blocking_pids(pid))) LOOP PERFORM pg_sleep(0.05); END LOOP;
           RETURN NEW; END $$;
         CREATE TRIGGER hold BEFORE INSERT ON b FOR EACH ROW WHEN (NEW.id = 2) EXECUTE FUNCTION hold()",
    );
    db.sandbox.write("t.csv", "id,day\n2,2\n");
    let run = db.start(r#"cdm-read t.csv | cdm-write "$DB" --replace-where 'day = 1'"#, "");
    let waiting =
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    db.wait_until(|| db.sql(waiting) == "1");
    db.sql("INSERT INTO b VALUES (9, 1); SELECT nextval('done')");
    let said = String::from_utf8(run.wait_with_output().unwrap().stderr).unwrap();
    assert!(said.contains("not true of 1 new row"), "{said}");
    assert_eq!(db.sql("SELECT id FROM b"), "9");
}

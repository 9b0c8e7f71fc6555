//! A delete reaches no further than the rows that replace it.

use super::database::Database;

/// An account with all rights on its own database, and a table in another that refers to `p` and is hidden from it.
fn with_hidden_child(
    program: &str,
    columns: &str,
    rule: &str,
) -> Option<(Database, Database, String, String)> {
    let (other, db) = (Database::new(program)?, Database::new(program)?);
    let (account, url) = db.account();
    db.sql(&format!(
        "CREATE TABLE p (id int PRIMARY KEY, {columns}); CREATE TABLE q LIKE p; GRANT ALL ON {}.* TO {account};
         INSERT INTO p VALUES (1, 1), (2, 2); INSERT INTO q SELECT * FROM p",
        db.name
    ));
    other.sql(&format!(
        "CREATE TABLE c (p int, FOREIGN KEY (p) REFERENCES {}.p (id) ON DELETE {rule}); INSERT INTO c VALUES (1), (2)",
        db.name
    ));
    db.sandbox.write("both.csv", "id,n\n1,5\n2,6\n").write("one.csv", "id,n\n1,7\n");
    Some((other, db, account, url))
}

#[test]
fn a_key_that_the_account_cannot_see_does_not_cascade() {
    for (program, columns) in
        [("mariadb", "n int"), ("mariadb", "n int UNIQUE"), ("mysql", "n int"), ("mysql", "n int UNIQUE")]
    {
        let Some((other, db, account, url)) = with_hidden_child(program, columns, "CASCADE") else {
            continue;
        };
        let write = |file: &str, flags: &str| format!("cdm-read {file}.csv | cdm-write {url} {flags}");
        db.sandbox.fails(&write("both", "--table p --mode replace"), 1, "cannot see");
        db.sandbox.fails(&write("one", "--table p --mode sync"), 1, "cannot see");
        db.sandbox.ok(&write("both", "--table p --mode sync"));
        db.sandbox.ok(&write("one", "--table q --mode replace"));
        db.sql(&format!("GRANT PROCESS ON *.* TO {account}"));
        db.sandbox.fails(&write("both", "--table p --mode replace"), 1, "cannot see");
        assert_eq!(db.sql("SELECT * FROM p ORDER BY id; SELECT * FROM q"), "1|5 2|6 1|7");
        assert_eq!(other.sql("SELECT p FROM c ORDER BY p"), "1 2");
        db.sandbox.ok(&write("one", "--table p --mode sync --visible-only"));
        assert_eq!(other.sql("SELECT p FROM c; DROP TABLE c"), "1");
    }
}

#[test]
fn an_unseen_key_is_found_behind_a_trigger_or_a_view() {
    for (program, rule) in
        [("mariadb", "CASCADE"), ("mariadb", "SET NULL"), ("mariadb", "RESTRICT"), ("mysql", "CASCADE")]
    {
        let Some((other, db, _, url)) = with_hidden_child(program, "n int, UNIQUE (n, id)", rule) else {
            continue;
        };
        db.sql("CREATE VIEW v AS SELECT * FROM p; CREATE VIEW w AS SELECT * FROM q");
        let replace = format!("cdm-read one.csv | cdm-write {url} --mode replace --table");
        let message = if rule == "RESTRICT" { "deleting from" } else { "cannot see" };
        for table in ["p", "v"] {
            db.sandbox.fails(&format!("{replace} {table}"), 1, message);
        }
        db.sandbox.ok(&format!("{replace} w"));
        if (program, rule) == ("mariadb", "CASCADE") {
            db.sql(
                "CREATE TABLE log (id int) ENGINE = MyISAM;
                 CREATE TRIGGER note_p AFTER DELETE ON p FOR EACH ROW INSERT INTO log VALUES (OLD.id);
                 CREATE TRIGGER note_q AFTER DELETE ON q FOR EACH ROW INSERT INTO log VALUES (-OLD.id)",
            );
            db.sandbox.fails(&format!("{replace} p"), 1, message);
            db.sandbox.ok(&format!("{replace} q"));
            assert_eq!(db.sql("SELECT id FROM log"), "-1");
        }
        assert_eq!(db.sql("SELECT n FROM p ORDER BY id; SELECT * FROM q"), "1 2 1|7");
        assert_eq!(other.sql("SELECT p FROM c ORDER BY p; DROP TABLE c"), "1 2");
    }
}

#[test]
fn a_trigger_never_deletes_with_keys_unchecked() {
    let Some(db) = Database::new("mariadb") else { return };
    let (account, url) = db.account();
    db.sql(&format!(
        "CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE note (id int PRIMARY KEY);
         CREATE TABLE line (note int, FOREIGN KEY (note) REFERENCES note (id) ON DELETE CASCADE);
         CREATE TRIGGER tidy AFTER DELETE ON p FOR EACH ROW DELETE FROM note WHERE id = OLD.id;
         INSERT INTO p VALUES (1), (2); INSERT INTO note VALUES (2); INSERT INTO line VALUES (2);
         GRANT ALL ON {}.* TO {account}",
        db.name
    ));
    let sync = format!("cdm-read one.csv | cdm-write {url} --table p --mode sync --triggers run");
    let counts = "SELECT COUNT(*) FROM note; SELECT COUNT(*) FROM line";
    db.sandbox.write("one.csv", "id\n1\n").fails(&sync, 1, "or a trigger");
    assert_eq!(db.sql(counts), "1 1");
    db.sandbox.ok(&format!("{sync} --visible-only"));
    assert_eq!(db.sql(counts), "0 0");
}

#[test]
fn rows_that_a_trigger_keeps_or_another_writer_adds_do_not_pass_for_new_ones() {
    let Some(db) = Database::new("postgres") else { return };
    db.sql(
        "CREATE TABLE t (id int, day int, is_gone bool DEFAULT false); INSERT INTO t VALUES (1, 1);
         CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS
         'BEGIN UPDATE t SET is_gone = true WHERE id = OLD.id; RETURN NULL; END';
         CREATE TRIGGER keep BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION keep()",
    );
    let replace = r#"cdm-read t.csv | cdm-write "$DB" --replace-where 'day = 1'"#;
    db.sandbox.write("t.csv", "id,day\n2,2\n").fails(replace, 1, "outlast the delete");

    // The merge waits in a trigger until another session has committed a row that meets the condition.
    db.sql(
        "DROP TRIGGER keep ON t;
         CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS
         'BEGIN WHILE NOT EXISTS (SELECT FROM t WHERE id = 9) LOOP PERFORM pg_sleep(0.05); END LOOP; RETURN NEW; END';
         CREATE TRIGGER hold BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.id = 2) EXECUTE FUNCTION hold()",
    );
    let run = db.start(replace, "");
    let waiting =
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    db.wait_until(|| db.sql(waiting) == "1");
    db.sql("INSERT INTO t VALUES (9, 1)");
    let said = String::from_utf8(run.wait_with_output().unwrap().stderr).unwrap();
    assert!(said.contains("not true of 1 new row"), "{said}");
    assert_eq!(db.sql("SELECT id FROM t ORDER BY id"), "1 9");
}

#[test]
fn a_replace_through_a_view_adds_only_rows_that_it_shows() {
    for db in ["postgres", "mariadb"].into_iter().filter_map(Database::new) {
        db.sql(&format!(
            "CREATE TABLE b (v int, id {} PRIMARY KEY); CREATE VIEW inside AS SELECT id AS n, v FROM b WHERE id > 5;
             CREATE VIEW t AS SELECT n AS k, (SELECT max(v) FROM b) AS most, v FROM inside",
            db.either("serial", "int AUTO_INCREMENT")
        ));
        let (view, key) = if db.is_postgres { ("t", "k") } else { ("inside", "n") };
        let replace = format!(r#"cdm-read t.csv | cdm-write "$DB" --table {view} --mode replace"#);
        db.sandbox.write("t.csv", format!("{key},v\n1,1\n7,1\n")).fails(
            &replace,
            1,
            "does not show 1 new row",
        );
        db.sandbox.write("t.csv", format!("{key},v\n70,1\n")).ok(&format!("{replace}; {replace}"));
        assert_eq!(db.sql("INSERT INTO b (v) VALUES (2); SELECT id FROM b ORDER BY id"), "70 71");
    }
}

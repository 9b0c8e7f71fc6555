//! `--mode sync`, and rows that have not changed.

use super::{Pair, on_each_system};

fn a_parent_is_refreshed_and_unchanged_rows_are_left_alone(pair: &Pair) {
    let Pair { a, b, sandbox } = pair;
    let document = a.pick("json", "json", "TEXT");
    let table = format!(
        "CREATE TABLE p (id int PRIMARY KEY, code varchar(9) UNIQUE, name varchar(9), doc {document});"
    );
    b.sql(&format!(
        "{table} CREATE TABLE c (p int, FOREIGN KEY (p) REFERENCES p (id)); CREATE TABLE seen (id int);
         INSERT INTO p VALUES (1, 'same', NULL, '[1]'), (2, 'case', 'a', NULL), (3, 'reused', 'a', NULL), (5, 'null', 'a', NULL); INSERT INTO c VALUES (1)"
    ));
    b.sql(b.pick(
        "CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO seen VALUES (NEW.id); RETURN NEW; END';
         CREATE TRIGGER see AFTER UPDATE ON p FOR EACH ROW EXECUTE FUNCTION see()",
        "CREATE TRIGGER see AFTER UPDATE ON p FOR EACH ROW INSERT INTO seen VALUES (NEW.id)",
        "CREATE TRIGGER see AFTER UPDATE ON p BEGIN INSERT INTO seen VALUES (NEW.id); END",
    ));
    a.sql(&format!("{table} INSERT INTO p VALUES (1, 'same', NULL, '[1]'), (2, 'case', 'A', NULL), (4, 'reused', 'a', NULL), (5, 'null', NULL, NULL)"));
    for mode in ["sync", "sync", "upsert"] {
        pair.copy("", &format!("--mode {mode}"));
        sandbox.ok(r#"cdm-verify "$A" "$B" --table p"#);
        assert_eq!(b.sql("SELECT id FROM seen ORDER BY id"), "2 5");
    }
    pair.copy_fails("--where 'id > 1'", "--mode sync", "--mode upsert");
    pair.copy_fails("--limit 2", "--mode sync", "--allow-partial");
    pair.copy_fails("--cursor id --state s", "--mode sync", "--allow-partial");
    b.sql("DELETE FROM c");
    pair.copy_fails("--where 'id > 9'", "--mode sync", "--allow-empty");
    assert_eq!(b.sql("SELECT count(*) FROM p"), "4");
    pair.copy("--where 'id > 9'", "--mode sync --allow-empty");
    assert_eq!(b.sql("SELECT count(*) FROM p"), "0");
}

fn a_delete_cascades_into_no_row_that_is_to_stay(pair: &Pair) {
    let Pair { a, b, sandbox } = pair;
    let tables = "CREATE TABLE p (id int PRIMARY KEY, up int, FOREIGN KEY (up) REFERENCES p (id));
        CREATE TABLE c (id int PRIMARY KEY, p int, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE);";
    b.sql(&format!(
        "{tables} CREATE TABLE outside (c int, FOREIGN KEY (c) REFERENCES c (id) ON DELETE CASCADE);
         INSERT INTO p VALUES (1, NULL), (2, 1), (3, 2); INSERT INTO c VALUES (1, 1), (2, 2); INSERT INTO outside VALUES (1)"
    ));
    // All parents go, and one child moves to a new one.
    a.sql(&format!("{tables} INSERT INTO p VALUES (7, NULL); INSERT INTO c VALUES (1, 7)"));
    sandbox.fails(r#"cdm-read "$A" --table p | cdm-write "$B" --mode sync"#, 1, "both tables in one stream");
    pair.copy("", "--mode sync");
    assert_eq!(b.sql("SELECT id FROM p; SELECT * FROM c; SELECT * FROM outside"), "7 1|7 1");
}

fn tables_without_a_primary_key_are_synced(pair: &Pair) {
    let Pair { a, b, sandbox } = pair;
    let tables = "CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE tag (code int NOT NULL UNIQUE, n int);
        CREATE TABLE j (p int NOT NULL, tag int NOT NULL, UNIQUE (p, tag),
          FOREIGN KEY (p) REFERENCES p (id), FOREIGN KEY (tag) REFERENCES tag (code) ON DELETE CASCADE);
        CREATE TABLE loose (x int, y int, UNIQUE (x, y));
        CREATE TABLE log (p int, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE);";
    b.sql(&format!(
        "{tables} INSERT INTO p VALUES (1), (2); INSERT INTO tag VALUES (5, 0), (6, 0); INSERT INTO j VALUES (1, 5), (2, 6);
         INSERT INTO loose VALUES (9, 9); INSERT INTO log VALUES (1), (2)"
    ));
    a.sql(&format!(
        "{tables} INSERT INTO p VALUES (1), (3); INSERT INTO tag VALUES (5, 1); INSERT INTO j VALUES (1, 5), (3, 5);
         INSERT INTO loose VALUES (1, NULL), (1, NULL); INSERT INTO log VALUES (3), (3); CREATE TABLE fresh AS SELECT 7 AS n"
    ));
    pair.copy("", "--mode sync --dry-run");
    let messages = pair.copy("", "--mode sync");
    assert!(messages.contains("j: of 2 rows, 1 added, 0 changed, 1 deleted"), "{messages}");
    assert_eq!(
        b.sql("SELECT * FROM tag; SELECT * FROM j ORDER BY p; SELECT * FROM loose; SELECT * FROM log; SELECT * FROM fresh"),
        "5|1 1|5 3|5 1|NULL 1|NULL 3 3 7"
    );
    sandbox.write("loose.csv", "x\n1\n").fails(
        r#"cdm-read loose.csv | cdm-write "$B" --mode sync"#,
        1,
        "give --key",
    );
}

fn unique_values_move_between_rows(pair: &Pair) {
    let Pair { a, b, sandbox } = pair;
    let tables = "CREATE TABLE p (id int PRIMARY KEY, code int UNIQUE, place int NOT NULL UNIQUE, name varchar(2) NOT NULL UNIQUE);
        CREATE TABLE k (id int PRIMARY KEY, p int, FOREIGN KEY (p) REFERENCES p (id));";
    b.sql(&format!(
        "{tables} INSERT INTO p VALUES (1, 1, 1, 'a1'), (2, 2, 2, 'a2'), (3, 3, 3, 'a3'); INSERT INTO k VALUES (1, 3), (2, 1)"
    ));
    a.sql(&format!(
        "{tables} INSERT INTO p VALUES (1, 2, 2, 'a2'), (2, 1, 1, 'a1'), (4, 3, 3, 'a3'); INSERT INTO k VALUES (1, 4), (2, 1)"
    ));
    pair.copy("", "--mode sync");
    let rows = "1|2|2|a2 2|1|1|a1 4|3|3|a3";
    assert_eq!(b.sql("SELECT * FROM p ORDER BY id; SELECT p FROM k ORDER BY id"), format!("{rows} 4 1"));

    // Row 1 gives up its code, and is then refused.
    sandbox.write("p.csv", "id,code,place,name\n2,2,1,a1\n4,3,3,a3\n1,1,3,a2\n");
    sandbox.fails(
        r#"cdm-read p.csv --max-errors 1 | cdm-write "$B" --mode sync"#,
        1,
        "may have lost its own",
    );
    assert_eq!(b.sql("SELECT * FROM p ORDER BY id"), rows);

    // A trigger must not see a value that no row has had.
    b.sql(b.pick(
        "CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
         CREATE TRIGGER see AFTER UPDATE ON p FOR EACH ROW EXECUTE FUNCTION see()",
        "CREATE TRIGGER see AFTER UPDATE ON p FOR EACH ROW SET @seen = 1",
        "CREATE TRIGGER see AFTER UPDATE ON p BEGIN SELECT 1; END",
    ));
    a.sql("UPDATE p SET code = NULL; UPDATE p SET code = id");
    pair.copy_fails("", "--mode sync --triggers run", "use --mode replace, with the tables that refer");
    pair.copy("", "--mode replace --triggers run");
}

fn a_value_that_moves_gives_no_row_another_parent(pair: &Pair) {
    let Pair { a, b, sandbox } = pair;
    let tables = "CREATE TABLE p (id int PRIMARY KEY, mail varchar(9) NOT NULL UNIQUE CHECK (mail LIKE '%@%'));
        CREATE TABLE k (id int PRIMARY KEY, mail varchar(9), FOREIGN KEY (mail) REFERENCES p (mail) ON UPDATE CASCADE);";
    b.sql(&format!("{tables} INSERT INTO p VALUES (1, 'a@x'), (2, 'b@x'); INSERT INTO k VALUES (1, 'a@x')"));
    sandbox.write("p.csv", "id,mail\n1,b@x\n2,a@x\n");
    sandbox.fails(r#"cdm-read p.csv | cdm-write "$B" --mode sync"#, 1, "in the same stream");
    let parent = "SELECT p.id, k.mail FROM k JOIN p ON p.mail = k.mail";
    assert_eq!(b.sql(parent), "1|a@x");
    a.sql(&format!("{tables} INSERT INTO p VALUES (1, 'b@x'), (2, 'a@x'); INSERT INTO k VALUES (1, 'b@x')"));
    pair.copy("", b.pick("--mode replace", "--mode replace", "--mode sync"));
    assert_eq!(b.sql(parent), "1|b@x");
}

#[test]
fn the_history_of_a_table_gets_no_stand_in() {
    let Some(Pair { b, sandbox, .. }) = Pair::new("sqlite", "mariadb") else { return };
    b.sql(
        "CREATE TABLE p (id int PRIMARY KEY, code varchar(9) NOT NULL UNIQUE) WITH SYSTEM VERSIONING;
         INSERT INTO p VALUES (1, 'a'), (2, 'b')",
    );
    sandbox.write("p.csv", "id,code\n1,b\n2,a\n");
    sandbox.fails(r#"cdm-read p.csv | cdm-write "$B" --mode sync"#, 1, "use --mode replace");
    sandbox.ok(r#"cdm-read p.csv | cdm-write "$B" --mode replace"#);
    assert_eq!(b.sql("SELECT id, code FROM p FOR SYSTEM_TIME ALL ORDER BY id, code"), "1|a 1|b 2|a 2|b");
}

fn a_table_that_is_referred_to_by_a_nullable_column_is_synced(pair: &Pair) {
    let Pair { a, b, .. } = pair;
    let tables = "CREATE TABLE p (code int UNIQUE, n int); CREATE TABLE k (id int PRIMARY KEY, p int, FOREIGN KEY (p) REFERENCES p (code));";
    b.sql(&format!(
        "{tables} INSERT INTO p VALUES (1, 0), (2, 0), (NULL, 0); INSERT INTO k VALUES (1, 1), (2, 2)"
    ));
    a.sql(&format!("{tables} INSERT INTO p VALUES (1, 1), (3, 3), (NULL, 4), (NULL, 4); INSERT INTO k VALUES (1, 1), (2, 3)"));
    for _ in 0..2 {
        pair.copy("", "--mode sync");
        assert_eq!(
            b.sql("SELECT * FROM p ORDER BY n; SELECT p FROM k ORDER BY id"),
            "1|1 3|3 NULL|4 NULL|4 1 3"
        );
    }
}

#[test]
fn an_upsert_doubles_no_row_that_a_view_hides() {
    for Pair { b, sandbox, .. } in
        ["postgres", "mariadb"].into_iter().filter_map(|to| Pair::new("sqlite", to))
    {
        b.sql("CREATE TABLE t (id int, n int); CREATE VIEW v AS SELECT * FROM t WHERE n > 0; INSERT INTO t VALUES (1, 0), (2, 1)");
        let upsert = r#"cdm-read v.csv | cdm-write "$B" --mode upsert --key id"#;
        for rows in ["id,n\n1,5\n", "id,n\n3,0\n"] {
            sandbox.write("v.csv", rows).fails(upsert, 1, "--visible-only");
        }
        sandbox.write("v.csv", "id,n\n2,5\n3,5\n").ok(upsert);
        assert_eq!(b.sql("SELECT * FROM t ORDER BY id"), "1|0 2|5 3|5");
        sandbox.write("v.csv", "id,n\n1,5\n").ok(&format!("{upsert} --visible-only"));
        assert_eq!(b.sql("SELECT n FROM t WHERE id = 1 ORDER BY n"), "0 5");
    }
}

on_each_system!(
    tables_without_a_primary_key_are_synced,
    unique_values_move_between_rows,
    a_value_that_moves_gives_no_row_another_parent,
    a_table_that_is_referred_to_by_a_nullable_column_is_synced,
    a_parent_is_refreshed_and_unchanged_rows_are_left_alone,
    a_delete_cascades_into_no_row_that_is_to_stay
);

//! A cursor beside other writers.

use std::io::Write;
use std::process::Child;

use super::database::Database;

/// More than the look-back of rows, so that only knowing of the transaction keeps the cursor behind it.
const MANY: u32 = 1500;

impl Database {
    fn with_orders(&self) -> &Self {
        let (id, time) =
            (self.either("serial", "int AUTO_INCREMENT"), self.either("timestamptz", "datetime"));
        self.sql(&format!("CREATE TABLE o (id {id} PRIMARY KEY, at {time}, note text)"));
        self
    }

    fn add_orders(&self, day: u32) {
        let numbers = self.numbers(MANY);
        self.sql(&format!(
            "INSERT INTO o (at, note) SELECT '2024-03-{day:02} 10:00:00', 'bulk' FROM {numbers}"
        ));
    }

    /// Starts a transaction that has run `statement`, and that stays open until [`commit`].
    fn open_transaction(&self, statement: &str) -> Child {
        let input = format!("BEGIN;\n{statement};\nSELECT 'ready';\n");
        let child = self.start("rm -f session; sh sql >session", &input);
        self.wait_until(|| self.sandbox.exists("session") && self.sandbox.read("session").contains("ready"));
        child
    }

    /// The location for an account that may only read the table.
    fn as_reader(&self) -> String {
        let (name, port) = (&self.name, self.server.port);
        let user = if self.is_postgres { name.clone() } else { format!("{name}@'%'") };
        let password = self.either("PASSWORD", "IDENTIFIED BY");
        self.sql(&format!("CREATE USER {user} {password} 'testpw'; GRANT SELECT ON o TO {user}"));
        format!("{}://{name}:testpw@127.0.0.1:{port}/{name}", self.either("postgres", "mysql"))
    }

    /// Appends an increment to files, where a row that is repeated would show.
    fn append_increment(&self, source: &str, cursor: &str) {
        self.sandbox.ok(&format!(
            "cdm-read '{source}' --table o --cursor {cursor} --state {cursor}.state \
             | cdm-write {cursor}/ --format csv --mode append | cdm-mark done --state {cursor}.state"
        ));
    }

    #[track_caller]
    fn assert_each_row_came_once(&self, cursor: &str) {
        let copied = self.sandbox.ok(&format!("tail -qn +2 {cursor}/*.csv | cut -d, -f1 | sort -n | xargs"));
        assert!(copied.trim() == self.sql("SELECT id FROM o ORDER BY id"), "--cursor {cursor}");
    }
}

fn commit(mut session: Child, statements: &str) {
    session.stdin.take().unwrap().write_all(format!("{statements} COMMIT;\n").as_bytes()).unwrap();
    assert!(session.wait().unwrap().success());
}

fn a_late_row_arrives(db: &Database, source: &str) {
    let run = || ["id", "at"].into_iter().for_each(|cursor| db.append_increment(source, cursor));
    db.add_orders(1);
    run();
    let session = db.open_transaction("INSERT INTO o (at, note) VALUES ('2024-03-02 10:00:00', 'late')");
    for day in [3, 4] {
        db.add_orders(day);
        run();
    }
    commit(session, "");
    run();
    run();
    db.assert_each_row_came_once("id");
    db.assert_each_row_came_once("at");
}

pub fn a_cursor_stays_behind_an_open_transaction(db: &Database) {
    a_late_row_arrives(db.with_orders(), &db.url_at("127.0.0.1", db.server.port));
}

pub fn a_cursor_stays_behind_it_with_few_privileges(db: &Database) {
    let source = db.with_orders().as_reader();
    a_late_row_arrives(db, &source);
}

/// The look-back is short, so that it stands for one that a transaction outlasts.
fn upsert_increment(db: &Database, source: &str) -> String {
    db.sandbox.ok(&format!(
        r#"cdm-read "{source}" --table o --cursor id --cursor-lookback 1 --state s | cdm-write sqlite:copy |
           cdm-mark done --state s; cdm-read sqlite:copy --query 'SELECT COUNT(*) AS n FROM o' --plain"#
    ))
}

/// A function stands in for a standby's answer. An account without PROCESS sees no more than a replica does.
pub fn a_cursor_on_a_replica_misses_no_late_row(db: &Database) {
    if !db.is_postgres {
        let source = db.with_orders().as_reader();
        return a_row_comes_behind_the_cursor(db, &source);
    }
    db.with_orders().sql(&format!(
        "CREATE FUNCTION pg_is_in_recovery() RETURNS bool LANGUAGE sql AS 'SELECT true';
         ALTER DATABASE {} SET search_path = public, pg_catalog",
        db.name
    ));
    let session = db.open_transaction("INSERT INTO o (note) VALUES ('late')");
    db.add_orders(1);
    upsert_increment(db, "$DB");
    commit(session, "");
    assert_eq!(upsert_increment(db, "$DB"), format!("{{\"n\":{}}}\n", MANY + 1));
}

pub fn a_row_that_comes_behind_a_blind_cursor_is_delivered(db: &Database) {
    a_row_comes_behind_the_cursor(db.with_orders(), "$DB");
}

fn a_row_comes_behind_the_cursor(db: &Database, source: &str) {
    db.add_orders(1);
    db.sql("DELETE FROM o WHERE id = 7");
    upsert_increment(db, source);
    db.sql("INSERT INTO o (id) VALUES (7)");
    assert_eq!(upsert_increment(db, source), format!("{{\"n\":{MANY}}}\n"));
}

pub fn a_cursor_waits_for_an_id_that_is_drawn_but_not_stored(db: &Database) {
    if db.is_postgres {
        let source = db.with_orders().as_reader();
        let session = db.open_transaction("SELECT nextval('o_id_seq')");
        db.add_orders(1);
        db.append_increment(&source, "id");
        commit(session, "INSERT INTO o (id) VALUES (currval('o_id_seq'));");
        db.append_increment(&source, "id");
        db.assert_each_row_came_once("id");
        // With nothing open, the floor moves on.
        assert!(db.sandbox.read("id.state").contains(r#""floor":502"#));
    }
}

pub fn a_cursor_misses_nothing_of_live_writers(db: &Database) {
    db.with_orders().add_orders(1);
    let pause = db.either("pg_sleep", "SLEEP");
    let round = |writer: u32| {
        format!(
            "BEGIN; INSERT INTO o (at, note) VALUES (now(), 'new'); \
             UPDATE o SET at = now(), note = CONCAT(note, '{writer}') WHERE id = {writer}; SELECT {pause}(0.{writer}); COMMIT;"
        )
    };
    let writers = [1, 2, 3].map(|writer| {
        db.sandbox.write(&format!("round{writer}"), round(writer));
        db.start(&format!("until sh sql <round{writer} >/dev/null; test -e stop; do :; done"), "")
    });
    let run = r#"cdm-read "$DB" --table o --cursor at --state s | cdm-write "$DB" --table copy | cdm-mark done --state s"#;
    db.sandbox.ok(&format!("trap 'touch stop' EXIT; for _ in 1 2 3 4; do {run}; done"));
    for mut writer in writers {
        writer.wait().unwrap();
    }
    db.sandbox.ok(run);
    assert!(db.sql("SELECT * FROM copy ORDER BY id") == db.sql("SELECT * FROM o ORDER BY id"));
}

pub fn a_cursor_follows_an_enum_or_a_collation(db: &Database) {
    let (labels, numbers) = ("('mid', 'low', 'end')", db.numbers(MANY));
    let (kind, collation) = match db.is_postgres {
        true => ("stage".to_string(), "\"und-x-icu\""),
        false => (format!("enum{labels}"), "utf8mb4_general_ci"),
    };
    if db.is_postgres {
        db.sql(&format!("CREATE TYPE stage AS ENUM {labels}"));
    }
    db.sql(&format!(
        "CREATE TABLE o (id int PRIMARY KEY, stage {kind}, code varchar(9) COLLATE {collation});
         INSERT INTO o SELECT i, 'mid', CONCAT('a', 1000 + i) FROM {numbers}"
    ));
    let source = db.url_at("127.0.0.1", db.server.port);
    for row in ["(2001, 'mid', 'a9999')", "(2002, 'low', 'B0001')", "(2003, 'end', 'a10000')"] {
        db.sql(&format!("INSERT INTO o VALUES {row}"));
        db.append_increment(&source, "stage");
        db.append_increment(&source, "code");
    }
    db.assert_each_row_came_once("stage");
    db.assert_each_row_came_once("code");
}

pub fn a_window_of_wall_times_misses_nothing_in_autumn(db: &Database) {
    let (kind, zone) = (db.either("timestamptz", "datetime"), db.either("--zone Europe/Berlin", ""));
    db.sql(&format!("CREATE TABLE o (id int, at {kind})"));
    let mut read = String::new();
    // Each row is written just before its run, as on the night itself.
    for (id, (wall, offset)) in
        [("01", 2), ("02", 2), ("02", 1), ("03", 1), ("04", 1)].into_iter().enumerate()
    {
        let suffix = if db.is_postgres { format!("+0{offset}") } else { String::new() };
        db.sql(&format!("INSERT INTO o VALUES ({id}, '2024-10-27 {wall}:10:00{suffix}')"));
        read += &db.sandbox.ok(&format!(
            r#"TZ=Europe/Berlin cdm-read "$DB" --table o --columns id --plain {zone} --now 2024-10-27T{wall}:30:00+0{offset}:00 \
               --where "at >= '%{{dateformat(yyyy-MM-dd HH:mm:ss, -1, HOUR)}}' AND at < '%{{dateformat(yyyy-MM-dd HH:mm:ss)}}'""#
        ));
    }
    assert_eq!(read.replace(|letter: char| !letter.is_ascii_digit(), ""), "01234");
}

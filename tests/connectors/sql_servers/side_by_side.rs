//! Large new PostgreSQL tables are filled and indexed on further connections, and nobody can tell afterwards.

use std::io::Write;
use std::process::Child;

use super::database::Database;

/// Enough that the last row is not in the first chunk.
const ROWS: &str = "repeat('x', 8000) FROM generate_series(1, 1400) i";
/// Enough for a chunk under `--parallel 8`.
const FEW_ROWS: &str = "repeat('x', 8000) FROM generate_series(1, 200) i";
const TWO: &str = "CREATE TABLE a (id int PRIMARY KEY, v text NOT NULL, d int DEFAULT 5); CREATE TABLE b (id int PRIMARY KEY, v text NOT NULL)";

/// A source, whose stream is the file `in` of an empty target.
fn source_and_target(statements: &str) -> Option<(Database, Database)> {
    let (source, target) = (Database::new("postgres")?, Database::new("postgres")?);
    source.sql(statements);
    target.sandbox.write("in", source.sandbox.ok(r#"cdm-read "$DB" --table '*'"#));
    Some((source, target))
}

fn two_tables(rows: &str) -> Option<Database> {
    let (_, target) =
        source_and_target(&format!("{TWO}; INSERT INTO a SELECT i, {rows}; INSERT INTO b VALUES (1, 'b')"))?;
    Some(target)
}

fn dump(db: &Database) -> String {
    db.sandbox.ok(r#"pg_dump -s "$DB" | grep -v '^\\.*restrict'"#)
}

/// The tables that went by further connections.
#[track_caller]
fn write(db: &Database, arguments: &str) -> String {
    let said = db.sandbox.ok(&format!(
        "cdm-write -v {arguments} <in 2>said >receipt || {{ cat said >&2; exit 1; }}; cat said"
    ));
    let lines = said
        .lines()
        .filter_map(|line| line.split_once("loading public.")?.1.strip_suffix(" on a further connection"));
    lines.collect::<Vec<_>>().join(" ")
}

#[test]
fn the_schema_is_what_one_connection_makes() {
    let Some((source, db)) = source_and_target(&format!(
        r#"CREATE TYPE mood AS ENUM ('ok');
        CREATE TABLE a (id serial PRIMARY KEY, n numeric UNIQUE DEFERRABLE, v text COLLATE "C" DEFAULT 'it''s', m int[][]) WITH (fillfactor = 70);
        CREATE INDEX by_n ON a (n DESC) INCLUDE (id); CREATE INDEX by_length ON a (length(v));
        COMMENT ON TABLE a IS 'a''s'; COMMENT ON COLUMN a.v IS 'v'; COMMENT ON INDEX by_n IS 'n';
        CREATE TABLE "b's %" (id bigint GENERATED ALWAYS AS IDENTITY (START 5 INCREMENT 2) PRIMARY KEY, a int REFERENCES a, v text);
        ALTER TABLE "b's %" ENABLE ROW LEVEL SECURITY;
        CREATE TABLE c (id int PRIMARY KEY, m mood, v text);
        CREATE TABLE d (id int PRIMARY KEY, v text); CREATE TABLE heir () INHERITS (d);
        INSERT INTO a (n, v) SELECT i, {FEW_ROWS}; INSERT INTO "b's %" (a, v) SELECT i, {FEW_ROWS};
        INSERT INTO c SELECT i, 'ok', {FEW_ROWS}; INSERT INTO d SELECT i, {FEW_ROWS}"#
    )) else {
        return;
    };
    assert_eq!(write(&db, r#""$DB" --with-schema --parallel 8"#), "a b's % d");
    assert_eq!(dump(&db), dump(&source));
    let facts = r#"SELECT count(*), sum(length(v)), nextval('a_id_seq') FROM a;
        SELECT count(*), nextval('"b''s %_id_seq"') FROM "b's %"; SELECT count(*) FROM c; SELECT count(*) FROM d"#;
    assert_eq!(db.sql(facts), "200|1600000|201 200|405 200 200");
    // Only rows that were frozen are visible to all before a VACUUM.
    assert_eq!(db.sql("SELECT relallvisible > 0 FROM pg_class WHERE relname IN ('a', 'c')"), "t t");
}

#[test]
fn names_and_privileges_are_what_one_connection_gives() {
    let Some((source, db)) = source_and_target(&format!(
        "CREATE TABLE a (id serial PRIMARY KEY, n serial, v text); ALTER TABLE a ALTER n DROP NOT NULL;
         INSERT INTO a (n, v) SELECT i, {ROWS}; CREATE TABLE b (id int)"
    )) else {
        return;
    };
    source.sandbox.write("in", db.sandbox.read("in"));
    for flags in ["", "--with-schema"] {
        for db in [&source, &db] {
            db.sql(
                "DROP TABLE IF EXISTS a, b; DROP TABLE IF EXISTS a_pkey; CREATE TABLE a_pkey ();
                 ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO PUBLIC;
                 ALTER DEFAULT PRIVILEGES GRANT USAGE ON SEQUENCES TO PUBLIC",
            );
        }
        assert_eq!(write(&source, &format!(r#""$DB" {flags} --parallel 1"#)), "");
        assert_eq!(write(&db, &format!(r#""$DB" {flags}"#)), "a");
        assert_eq!(dump(&db), dump(&source), "{flags}");
    }
}

#[test]
fn rejects_are_found_as_on_one_connection() {
    let Some(db) = two_tables(ROWS) else { return };
    let stream = db.sandbox.read("in");
    let last = stream.lines().find(|line| line.starts_with(r#"{"id":1400,"#)).unwrap();
    for (record, reason) in
        [(r#"{"id":7,"v":"again"}"#, r#"constraint "a_pkey""#), (r#"{"id":1400}"#, r#"relation "a""#)]
    {
        let stream = stream.replace(last, record);
        db.sandbox.write("in", &stream).fails(r#"cdm-write "$DB" <in"#, 1, reason);
        assert_eq!(db.tables(), "");
        db.sandbox.write(
            "in",
            stream.replacen(r#""max_errors":0,"#, "", 1).replacen(
                r#""version":1"#,
                r#""version":1,"max_errors":1"#,
                1,
            ),
        );
        assert_eq!(write(&db, r#""$DB" --rejects rejects"#), "a");
        assert!(db.sandbox.read("rejects").contains(record));
        assert_eq!(db.sql("SELECT count(*) FROM a WHERE length(v) = 8000; DROP TABLE a, b"), "1399");
        db.sandbox.ok("rm rejects");
    }
}

#[test]
fn a_table_may_come_again_or_need_a_default_or_break_its_index() {
    let Some(db) = two_tables(ROWS) else { return };
    let stream = db.sandbox.read("in");
    let first = stream.lines().find(|line| line.starts_with(r#"{"_cdm":"table""#)).unwrap();
    let last = stream.lines().find(|line| line.starts_with(r#"{"id":1400,"#)).unwrap();
    let (head, end) = stream.trim_end().rsplit_once('\n').unwrap();
    db.sandbox.write("in", format!("{}\n{first}\n{last}\n{end}\n", head.replace(&format!("{last}\n"), "")));
    for flags in ["", "--with-schema"] {
        assert_eq!(write(&db, &format!(r#""$DB" {flags}"#)), "a");
        let facts =
            "SELECT count(*) FROM a; SELECT indexname FROM pg_indexes WHERE tablename = 'a'; DROP TABLE a, b";
        assert_eq!(db.sql(facts), "1400 a_pkey");
    }
    db.sandbox.write("in", stream.replace(last, r#"{"id":1400,"v":"last"}"#));
    assert_eq!(write(&db, r#""$DB" --with-schema"#), "a");
    assert_eq!(db.sql("SELECT count(*), sum(d) FROM a; DROP TABLE a, b"), "1400|7000");
    db.sandbox.write("in", stream.replace(last, r#"{"id":7,"v":"again","d":5}"#));
    db.sandbox.fails(r#"cdm-write "$DB" --with-schema <in"#, 1, "does not hold for the rows");
    assert_eq!(db.tables(), "");
}

#[test]
fn one_connection_does_where_more_could_be_noticed() {
    let Some(db) = two_tables(FEW_ROWS) else { return };
    let (account, url) = db.account();
    db.sql(&format!("GRANT CREATE ON SCHEMA public TO {account}"));
    let trigger = "CREATE FUNCTION f() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END';
                   CREATE EVENT TRIGGER e ON ddl_command_end EXECUTE FUNCTION f()";
    for (change, expected) in [
        (String::new(), "a"),
        (trigger.into(), ""),
        ("DROP EVENT TRIGGER e; CREATE PUBLICATION p FOR ALL TABLES".into(), ""),
        (format!("DROP PUBLICATION p; ALTER ROLE {account} CONNECTION LIMIT 20"), ""),
        (format!("ALTER ROLE {account} CONNECTION LIMIT -1; REVOKE SELECT ON pg_roles FROM PUBLIC"), ""),
    ] {
        db.sql(&change);
        assert_eq!(write(&db, &format!("{url} --with-schema --parallel 8")), expected, "{change}");
        let facts =
            "SELECT count(*) FROM a; SELECT tableowner FROM pg_tables WHERE tablename = 'a'; DROP TABLE a, b";
        assert_eq!(db.sql(facts), format!("200 {account}"), "{change}");
    }
}

/// A writer whose first table is whole under its scratch name, and the line that would end its stream.
fn start(db: &Database) -> (Child, String) {
    let stream = db.sandbox.read("in");
    let (head, end) = stream.trim_end().rsplit_once('\n').unwrap();
    let writer =
        db.start(r#"echo $$ >pid; exec cdm-write "$DB" --with-schema --parallel 8"#, &format!("{head}\n"));
    db.wait_until(|| db.tables().contains("_cdm_"));
    (writer, format!("{end}\n"))
}

#[test]
fn nobody_sees_a_table_of_a_run_that_lasts_or_is_killed() {
    let Some(db) = two_tables(FEW_ROWS) else { return };
    let (account, url) = db.account();
    db.sql(&format!("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {account}"));
    let others =
        "SELECT count(*) FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relname !~ '^_cdm_'";
    let write_another =
        || db.sandbox.ok(r#"echo '{"id":1}' >u.ndjson; cdm-read u.ndjson | cdm-write "$DB" --mode replace"#);

    let (mut writer, _) = start(&db);
    assert_eq!(db.sandbox.ok(&format!("psql -XAt {url} -c 'SELECT count(*) FROM {}'", db.tables())), "0\n");
    db.sandbox.ok("kill -9 $(cat pid)");
    writer.wait().unwrap();
    assert_eq!(db.sql(others), "0");
    db.wait_until(|| {
        write_another();
        db.tables() == "u"
    });

    let (mut writer, end) = start(&db);
    db.sandbox.fails(r#"cdm-write "$DB" --with-schema --wait 0s <in"#, 75, "another run is writing");
    write_another();
    assert_eq!(db.sql(others), "1");
    writer.stdin.take().unwrap().write_all(end.as_bytes()).unwrap();
    let output = writer.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(db.tables(), "a b u");
    assert_eq!(db.sandbox.ok(&format!("psql -XAt {url} -c 'SELECT count(*) FROM a'")), "200\n");
}

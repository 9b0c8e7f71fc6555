//! `dws://`, against PostgreSQL behind a double that has DWS's logins and limits.

use super::database::Database;
use crate::support::repository;

/// A database, and an account in it that is no administrator, and may create tables.
fn open() -> Option<Database> {
    let db = Database::new("postgres")?;
    let (account, _) = db.account();
    db.sql(&format!(
        "CREATE TABLE pgxc_class (pcrelid oid, pclocatortype \"char\", pcattnum int2vector);
         GRANT ALL ON SCHEMA public TO {account}; GRANT ALL ON pgxc_class TO {account};
         ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {account}"
    ));
    Some(db)
}

/// The script, with `$DB` leading that account through the double.
fn through(db: &Database, arguments: &str, script: &str) -> String {
    let double = repository().join("tests/connectors/sql_servers/dws_double.py");
    format!(
        "coproc python3 {} {} {arguments}; read -r PORT <&${{COPROC[0]}}\nDB=dws://{2}:testpw@localhost:$PORT/{2}\n{script}\nexit",
        double.display(),
        db.server.port,
        db.name
    )
}

#[test]
fn an_ordinary_account_logs_in_by_sha_256() {
    let Some(db) = open() else { return };
    let read = |location: &str| format!(r#"cdm-read "{location}" --query 'SELECT 1 AS a' --plain"#);
    for login in ["sha256", "md5-of-sha256", "early"] {
        assert_eq!(db.sandbox.ok(&through(&db, login, &read("$DB"))), "{\"a\":1}\n");
        db.sandbox.fails(&through(&db, login, &read("${DB/testpw/wrong}")), 1, "login denied");
    }
    db.sandbox.fails(&through(&db, "sha256", &read("${DB/:testpw/}")), 1, "none was given");
    db.sandbox.fails(&through(&db, "sha256", &read("$DB?sslmode=require")), 1, "does not support TLS");
    db.sandbox.fails(&through(&db, "sm3", &read("$DB")), 1, "password_encryption_type");
    let certificates = db.server.directory.display();
    let secure =
        |ca| through(&db, &format!("sha256 {certificates}"), &read(&format!("$DB?ca={certificates}/{ca}")));
    assert_eq!(db.sandbox.ok(&secure("ca.pem")), "{\"a\":1}\n");
    db.sandbox.fails(&secure("other-ca.pem"), 1, "certificate");
}

#[test]
fn a_stop_signal_cancels_the_statement() {
    let Some(db) = open() else { return };
    let sleepers =
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    let script = r#"wait_for() { until [ "$(sh sql <sleepers)" = "$1" ]; do sleep 0.2; done; }
        echo id >t.csv; cdm-read t.csv >stream; cdm-write "$DB" --pre-sql 'SELECT pg_sleep(900)' <stream & writer=$!
        wait_for 1; kill $writer; wait $writer || true; wait_for 0"#;
    db.sandbox.write("sleepers", sleepers).ok(&through(&db, "early", script));
}

#[test]
fn an_upsert_assigns_no_distribution_column_and_a_date_stays_one() {
    let Some(db) = open() else { return };
    db.sandbox.write("a.csv", "k,day\na,2024-03-01\n").write("b.csv", "k,day\na,2024-03-02\nb,2024-03-03\n");
    let script = r#"cdm-read a.csv | cdm-write "$DB" --table t --key k --mode upsert
        cdm-read b.csv | cdm-write "$DB" --table t --mode upsert --parallel 2
        cdm-read "$DB" --table t >out"#;
    db.sandbox.ok(&through(&db, "early", script));
    assert_eq!(db.sql("SELECT * FROM t ORDER BY k"), "a|2024-03-02 b|2024-03-03");

    db.sql(
        "CREATE TABLE u (id int, region text, n int); INSERT INTO pgxc_class VALUES ('u'::regclass, 'H', '2');
         INSERT INTO u VALUES (1, 'eu', 0), (2, NULL, 0), (3, 'eu', 0)",
    );
    db.sandbox.write("u.csv", "id,region,n\n1,eu,1\n2,,1\n3,us,1\n");
    let upsert = r#"cdm-read u.csv | cdm-write "$DB" --table u --key id --mode upsert --max-errors 1"#;
    db.sandbox.fails(&through(&db, "early", upsert), 0, "does not let change");
    assert_eq!(db.sql("SELECT * FROM u ORDER BY id"), "1|eu|1 2|NULL|1 3|eu|0");
}

#[test]
fn a_row_that_copy_refuses_is_a_reject() {
    let Some(db) = open() else { return };
    db.sql("CREATE TABLE t (id int CHECK (id < 4), ip inet)");
    db.sandbox.write("t.csv", "id,ip\n1,::1\n2,none\n3,::3\n4,::4\n");
    let load = r#"cdm-read t.csv | cdm-write "$DB" --table t"#;
    db.sandbox.fails(&through(&db, "early", load), 1, "a value is not valid");
    db.sandbox.ok(&through(&db, "early", &format!("{load} --max-errors 2")));
    assert_eq!(db.sql("SELECT id FROM t ORDER BY id"), "1 3");
}

#[test]
fn a_policy_behind_a_view_or_in_a_query_fails_the_read() {
    let Some(db) = open() else { return };
    db.sql(&format!(
        "CREATE TABLE t (id int); INSERT INTO t VALUES (1), (2); ALTER TABLE t ENABLE ROW LEVEL SECURITY;
         CREATE POLICY p ON t USING (id = 1); CREATE VIEW v AS SELECT * FROM t; ALTER VIEW v OWNER TO {}",
        db.name
    ));
    for subject in ["--table v", "--query 'SELECT * FROM t'"] {
        let read = format!(r#"cdm-read "$DB" {subject} --plain"#);
        db.sandbox.fails(&through(&db, "early", &read), 1, "row-level security applies");
        assert_eq!(db.sandbox.ok(&through(&db, "early", &format!("{read} --visible-only"))), "{\"id\":1}\n");
    }
}

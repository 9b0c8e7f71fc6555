//! A user's SQL runs in the server's zone, or in the one that `--zone` names, and instants stay exact.
//!
//! Both usual servers are at +05:45, and the clients that judge them are in UTC.

use super::database::Database;

/// Creates a table of an `id` and an instant `t`, from times in UTC.
fn events(db: &Database, table: &str, times: &[&str]) {
    let rows: Vec<String> = times.iter().zip(1..).map(|(time, id)| format!("({id}, '{time}')")).collect();
    db.sql(&format!(
        "CREATE TABLE {table} (id int PRIMARY KEY, t {}); INSERT INTO {table} VALUES {}",
        db.either("timestamptz", "timestamp(6) NULL"),
        rows.join(", ")
    ));
}

/// The ids that a read gives, in order.
#[track_caller]
fn ids(db: &Database, flags: &str) -> String {
    db.sandbox.ok(&format!(r#"cdm-read "$DB" {flags} | cdm-map --select id --plain | tr -dc 0-9"#))
}

#[test]
fn a_condition_is_in_the_servers_zone_unless_one_is_named() {
    for db in Database::each() {
        events(&db, "ev", &["2024-02-29 20:15:00", "2024-03-01 20:15:00", "2024-03-02 02:00:00"]);
        let day = r#"--table ev --where "t >= '2024-03-01' AND t < '2024-03-02'""#;
        assert_eq!(ids(&db, day), "1");
        assert_eq!(ids(&db, &format!("{day} --zone UTC")), "2");
        assert_eq!(ids(&db, &format!("{day} --zone +08:00 --parallel 2")), "1");
        assert_eq!(ids(&db, &format!("{day} --zone=-03:30")), "23");
        assert_eq!(ids(&db, &format!("{day} --zone America/New_York")), "23");
        // The machine's zone is no given one, under cdm-job either.
        db.sandbox.write("day", "SELECT id FROM ev WHERE t >= '2024-03-01' AND t < '2024-03-02'");
        let job = |name: &str, zone: &str| {
            db.sandbox.ok(&format!(
                r#"export TZ=America/New_York; cdm-job add {name} {zone} "cdm-read '${{DB/:testpw/}}' --query-file day | cdm-write {name}.csv"
                PGPASSWORD=testpw MYSQL_PWD=testpw cdm-job run {name} >/dev/null; tr -dc 0-9 <{name}.csv"#
            ))
        };
        assert_eq!((job("plain", ""), job("named", "--zone UTC")), ("1".into(), "2".into()));
        let first = db.sandbox.ok(r#"cdm-read "$DB" --table ev --zone Asia/Tokyo --limit 1 --plain"#);
        assert_eq!(first.trim(), r#"{"id":1,"t":"2024-02-29T20:15:00Z"}"#);
    }
}

#[test]
fn a_replace_deletes_the_day_that_the_client_would() {
    for db in Database::each() {
        events(&db, "ev", &["2024-02-29 20:15:00", "2024-03-01 20:15:00", "2024-07-01 22:30:00"]);
        let replace = |row: &str, from: &str, to: &str, zone: &str| {
            db.sandbox.write("ev.csv", format!("id,t\n{row}\n")).ok(&format!(
                r#"cdm-read ev.csv {zone} | cdm-write "$DB" --table ev --replace-where "t >= '{from}' AND t < '{to}'""#
            ));
            db.sql("SELECT id FROM ev ORDER BY id")
        };
        assert_eq!(replace("4,2024-03-01T02:00:00+05:45", "2024-03-01", "2024-03-02", ""), "2 3 4");
        assert_eq!(
            replace("5,2024-07-02 00:00:00", "2024-07-02", "2024-07-03", "--zone Europe/Berlin"),
            "2 4 5"
        );
        db.sandbox.ok(
            r#"cdm-read ev.csv --zone Europe/Berlin | cdm-write "$DB" --table ev --pre-sql "DELETE FROM ev WHERE t = '2024-07-02'" \
               --post-sql "DELETE FROM ev WHERE t = '2024-03-01 21:15:00'""#,
        );
        assert_eq!(db.sql("SELECT id FROM ev ORDER BY id"), "4 5");
    }
}

#[test]
fn mysql_replaces_by_a_condition_in_a_zone_that_it_lacks() {
    let Some(db) = Database::new("mysql") else { return };
    db.sql("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0), (2, 0)");
    db.sandbox.write("t.csv", "id,n\n1,5\n");
    db.sandbox.ok(r#"cdm-read t.csv --zone Asia/Shanghai | cdm-write "$DB" --replace-where id=1"#);
    assert_eq!(db.sql("SELECT * FROM t ORDER BY id"), "1|5 2|0");
}

#[test]
fn a_default_is_the_local_time() {
    for db in Database::each() {
        db.sql(&format!(
            "CREATE TABLE t (id int, made {} DEFAULT now())",
            db.either("timestamp", "datetime")
        ));
        db.sandbox.ok(r#"echo '{"id":1}' | cdm-write "$DB" --table t"#);
        db.sandbox.ok(r#"echo '{"id":2}' | cdm-write "$DB" --table t --zone Asia/Tokyo --parallel 2"#);
        let ahead =
            db.either("extract(epoch FROM made - now()::timestamp)", "TIMESTAMPDIFF(SECOND, NOW(), made)");
        assert_eq!(
            db.sql(&format!("SELECT ceil(({ahead}) / 900 - 0.001) * 15 FROM t ORDER BY id")),
            "345 540"
        );
    }
}

#[test]
fn times_are_converted_only_in_a_named_zone() {
    for db in Database::each() {
        let (zoned, zoneless) =
            (db.either("timestamptz", "timestamp NULL"), db.either("timestamp", "datetime"));
        db.sql(&format!(
            "CREATE TABLE a (id int, x {zoned}, y {zoneless}); CREATE TABLE b (id int, x {zoneless}, y {zoned});
             INSERT INTO a VALUES (1, '2024-07-01 10:00:00', '2024-01-01 10:00:00'), (2, NULL, NULL)"
        ));
        let copy = |zone: &str| {
            format!(r#"cdm-read "$DB" --table a {zone} | cdm-write "$DB" --table b --mode replace"#)
        };
        db.sandbox.fails(&copy(""), 1, "--zone");
        db.sandbox.ok(&copy("--zone Europe/Berlin"));
        let converted = db.sql("SELECT x, y FROM b ORDER BY id").replace("+00", "");
        assert_eq!(converted, "2024-07-01 12:00:00|2024-01-01 09:00:00 NULL|NULL");

        let typed =
            r#"cdm-read "$DB" --table a --where 'id = 1' --type x=timestamp --type y=timestamptz --plain"#;
        db.sandbox.fails(typed, 1, "--zone");
        assert_eq!(
            db.sandbox.ok(&format!("{typed} --zone Europe/Berlin")).trim(),
            r#"{"id":1,"x":"2024-07-01 12:00:00","y":"2024-01-01T10:00:00+01:00"}"#
        );

        for (time, complaint) in [("2024-03-31 02:30:00", "skip"), ("2024-10-27 02:30:00", "twice")] {
            db.sql(&format!("UPDATE a SET y = '{time}'"));
            db.sandbox.fails(&copy("--zone Europe/Berlin"), 1, complaint);
            db.sandbox.ok(&copy("--zone +01:00"));
        }
    }
}

#[test]
fn two_instants_do_not_become_one_key() {
    for db in Database::each() {
        db.sql(&format!("CREATE TABLE k (t {} PRIMARY KEY, v int)", db.either("timestamp", "datetime")));
        db.sandbox.write("k.csv", "t,v\n2024-10-27T00:30:00Z,1\n2024-10-27T01:30:00Z,2\n");
        let upsert = r#"cdm-read k.csv --zone Europe/Berlin | cdm-write "$DB" --table k --mode upsert"#;
        db.sandbox.fails(upsert, 1, "two keys could become one");
    }
}

#[cfg(feature = "postgres")]
#[test]
fn postgres_takes_its_zone_from_where_psql_does() {
    let Some(db) = Database::new("postgres") else { return };
    let zone = |variables: &str, rest: &str| {
        let query = r#"--query "SELECT current_setting('TimeZone') AS z" --plain"#;
        db.sandbox
            .ok(&format!(r#"{variables} cdm-read "$DB"{rest} {query} | cut -d'"' -f4"#))
            .trim()
            .to_string()
    };
    db.sql(&format!("ALTER DATABASE {} SET timezone = 'Asia/Tokyo'", db.name));
    assert_eq!(zone("", ""), "Asia/Tokyo");
    assert_eq!(zone("", "'?options=-cTimeZone%3DAsia/Dubai'"), "Asia/Dubai");
    assert_eq!(zone("PGTZ=Europe/Oslo", ""), "Europe/Oslo");
    assert_eq!(zone("PGTZ=Europe/Oslo", " --zone Europe/Rome"), "Europe/Rome");
    // The server puts the day first.
    assert_eq!(ids(&db, r#"--query "SELECT extract(day FROM date '01/02/2024')::int AS id""#), "1");
}

#[cfg(feature = "postgres")]
#[test]
fn postgres_instants_are_exact_in_any_zone() {
    let Some(db) = Database::new("postgres") else { return };
    events(&db, "ev", &["0001-01-01 00:00:00", "1890-06-01 12:00:00", "9999-12-31 23:59:59.999999"]);
    db.sql("ALTER TABLE ev ADD r tstzrange DEFAULT '[2024-01-01 00:00:00.5,2024-07-01)', ADD l timestamptz[]; UPDATE ev SET l = ARRAY[t]");
    let read = |zone| db.sandbox.ok(&format!(r#"cdm-read "$DB" --table ev --zone {zone} --plain"#));
    assert!(read("UTC").contains(r#"[\"2024-01-01 00:00:00.5+00\",\"2024-07-01 00:00:00+00\")"#));
    for zone in ["America/New_York", "Asia/Kathmandu"] {
        assert_eq!(read(zone), read("UTC"));
        db.sandbox.ok(&format!(
            r#"cdm-read "$DB" --table ev --zone {zone} | cdm-write "$DB" --table u --recreate"#
        ));
        assert_eq!(db.sql("SELECT * FROM u"), db.sql("SELECT * FROM ev"));
    }
}

/// Around the end of summer time in Berlin and London, where 2 and 4, and 3 and 5, have one local time.
#[cfg(feature = "mysql")]
const AUTUMN: [&str; 6] = [
    "2024-10-26 23:59:59.999999",
    "2024-10-27 00:00:00",
    "2024-10-27 00:30:00.25",
    "2024-10-27 01:00:00",
    "2024-10-27 01:30:00.25",
    "2024-10-27 02:00:00",
];

#[cfg(feature = "mysql")]
#[test]
fn mysql_instants_are_exact_in_the_repeated_hour() {
    let Some(db) = Database::new("mariadb_berlin") else { return };
    events(&db, "ev", &AUTUMN);
    db.sql(
        "INSERT INTO ev VALUES (7, NULL), (8, '1970-01-01 00:00:01'), (9, '2038-01-19 03:14:07');
         CREATE TABLE u (id int PRIMARY KEY, t timestamp(6) NULL, seen datetime(6));
         CREATE TRIGGER g BEFORE INSERT ON u FOR EACH ROW SET NEW.seen = NEW.t;
         CREATE TABLE k (id int, t timestamp(6) PRIMARY KEY)",
    );
    let all = |table: &str| db.sql(&format!("SELECT id, t FROM {table} ORDER BY id"));
    for (read, write, seen) in [
        ("--table ev", r#""$DB""#, "02:30"),
        ("--query 'SELECT * FROM ev ORDER BY id DESC'", r#""$DB?local_infile=false""#, "02:30"),
        ("--table ev --parallel 5 --split-by t", r#""$DB" --mode upsert"#, "02:30"),
        ("--table ev --zone Europe/Berlin", r#""$DB" --mode replace"#, "02:30"),
        ("--table ev --zone Europe/London", r#""$DB""#, "01:30"),
    ] {
        db.sql("DELETE FROM u");
        db.sandbox.ok(&format!(r#"cdm-read "$DB" {read} | cdm-write {write} --table u"#));
        assert_eq!(all("u"), all("ev"), "{read}");
        assert_eq!(db.sql("SELECT DISTINCT DATE_FORMAT(seen, '%H:%i') FROM u WHERE id IN (3, 5)"), seen);
    }
    db.sql("UPDATE u SET t = '2000-01-01'");
    db.sandbox.ok(r#"cdm-read "$DB" --table ev | cdm-write "$DB" --table u --mode upsert"#);
    assert_eq!(all("u"), all("ev"));
    db.sql("INSERT INTO k SELECT * FROM ev WHERE id IN (2, 5)");
    for mode in ["skip", "upsert"] {
        db.sandbox.ok(&format!(
            r#"cdm-read "$DB" --table ev --where 'id <> 7' | cdm-write "$DB" --table k --mode {mode}"#
        ));
        assert_eq!(all("k"), all("ev WHERE id <> 7"));
    }
    assert_eq!(ids(&db, "--query 'SELECT * FROM ev ORDER BY id DESC;'"), "987654321");
    assert_eq!(ids(&db, "--query 'SELECT * FROM ev ORDER BY id DESC LIMIT 3'"), "987");
    assert_eq!(ids(&db, r#"--table ev --where "t < '2024-10-27 02:00:00'""#), "18");
    for (start, expected) in [("00:30:00.25", "34569"), ("01:15:00", "569")] {
        assert_eq!(
            ids(&db, &format!("--table k --cursor t --state none --cursor-start 2024-10-27T{start}Z")),
            expected
        );
    }
    let taken = r#"{"id":20,"t":"2024-01-01T00:00:00Z"} {"id":21,"t":"2024-10-27T01:30:00.25Z"} {"id":22,"t":"2024-10-27T01:45:00Z"}"#;
    assert_eq!(db.rejected(&super::loading::records(taken), "--table k"), [2]);
    assert_eq!(all("k WHERE id > 9"), "20|2024-01-01 00:00:00.000000 22|2024-10-27 01:45:00.000000");

    db.sql("SET sql_mode = ''; UPDATE ev SET t = 0 WHERE id = 1");
    db.sandbox.fails(r#"cdm-read "$DB" --table ev --mysql-zero-dates reject"#, 1, "--mysql-zero-dates");
    assert!(
        db.sandbox
            .ok(r#"cdm-read "$DB" --table ev --mysql-zero-dates null"#)
            .contains(r#"{"id":1,"t":null}"#)
    );
}

#[cfg(feature = "mysql")]
#[test]
fn a_zone_that_mysql_lacks_holds_in_both_seasons() {
    let Some(db) = Database::new("mariadb") else { return };
    events(
        &db,
        "ev",
        &["2024-01-14 23:30:00", "2024-01-15 22:30:00", "2024-07-14 22:30:00", "2024-07-15 22:30:00"],
    );
    let chosen =
        |condition: &str| ids(&db, &format!(r#"--zone Europe/Berlin --table ev --where "{condition}""#));
    assert_eq!(chosen("t >= '2024-01-15' AND ev.t < '2024-07-16'"), "123");
    assert_eq!(chosen("t BETWEEN '2024-01-15 23:00' AND '2024-07-15 00:15'"), "2");
    assert_eq!(chosen("DATE(t) IN ('2024-01-15', '2024-07-15')"), "123");
    assert_eq!(chosen("HOUR(COALESCE(t, t)) = 0"), "134");
    assert_eq!(chosen("t >= DATE('2024-07-16') - INTERVAL 1 DAY"), "34");
    let query = "SELECT t, DATE_FORMAT(t, '%d %H') AS s FROM ev WHERE id IN (2, 3) ORDER BY t";
    assert_eq!(
        db.sandbox.ok(&format!(
            r#"cdm-read "$DB" --zone Europe/Berlin --query "{query}" | cdm-write - --format csv"#
        )),
        "t,s\n2024-01-15T22:30:00Z,15 23\n2024-07-14T22:30:00Z,15 00\n"
    );
    // Row 2 is at 23:30 and row 3 at 00:30, so an hour's error moves one of them to another day in either season.
    for (query, expected) in [
        ("SELECT id FROM (SELECT id, t x FROM ev) s WHERE DATE(x) IN ('2024-01-15', '2024-07-15')", "123"),
        ("WITH s AS (SELECT id, t AS x FROM ev) SELECT id FROM s WHERE HOUR(x) = 0", "134"),
        ("SELECT id, MAX(t) m FROM ev GROUP BY id HAVING m >= '2024-01-15' AND m < '2024-07-16'", "123"),
        ("SELECT id FROM ev e WHERE (SELECT MAX(t) FROM ev WHERE id = e.id) LIKE '% 00:30%'", "134"),
        ("SELECT id FROM ev WHERE t <= (SELECT MAX(t) FROM ev) AND t >= (SELECT MIN(t) FROM ev)", "1234"),
        ("SELECT id FROM ev WHERE t IN (SELECT t FROM ev) AND t = COALESCE(t, t)", "1234"),
        ("SELECT id FROM ev WHERE (t, id) IN (('2024-01-15 23:30:00', 2), ('2024-07-15 00:30:00', 3))", "23"),
        ("SELECT id FROM (SELECT id, COALESCE(t, NOW()) c FROM ev) s WHERE HOUR(c) = 0", "134"),
        (
            "SELECT id FROM (SELECT id, CASE WHEN id THEN t ELSE NOW() END c FROM ev) s WHERE HOUR(c) = 0",
            "134",
        ),
        ("SELECT id, t FROM ev WHERE id IN (SELECT 1 UNION SELECT 2)", "12"),
        ("(SELECT id, t FROM ev WHERE id = 1) UNION ALL (SELECT 5, NULL)", "15"),
        ("SELECT 1 AS id, MAX(t) FROM (SELECT id, t FROM ev UNION ALL SELECT id, t FROM ev) u", "1"),
        ("SELECT id FROM ev WHERE CASE WHEN id THEN t END LIKE '% 00:30%'", "134"),
        ("SELECT id, t FROM ev WHERE id = 1 UNION ALL SELECT id, t FROM ev WHERE id = 2", "12"),
    ] {
        assert_eq!(ids(&db, &format!(r#"--zone Europe/Berlin --query "{query}""#)), expected, "{query}");
    }
    let mixed = r#"cdm-read "$DB" --zone Europe/Berlin --query 'SELECT t FROM ev UNION SELECT NOW()'"#;
    db.sandbox.fails(mixed, 1, "a UNION");
    let case = "SELECT CASE WHEN id THEN t ELSE NULL END AS t FROM ev WHERE id = 1";
    let instant = db.sandbox.ok(&format!(r#"cdm-read "$DB" --zone Europe/Berlin --query "{case}" --plain"#));
    assert_eq!(instant.trim(), r#"{"t":"2024-01-14T23:30:00Z"}"#);
    let unknown = r#"cdm-read "$DB" --query 'SELECT FROM_UNIXTIME(0)'"#;
    db.sandbox.fails(&format!("{unknown} --zone Europe/Berlin"), 1, "fixed offset");
    db.sandbox.ok(&format!("{unknown} --zone +01:00"));

    db.sql(
        "CREATE VIEW plain AS SELECT * FROM ev; CREATE VIEW hours AS SELECT id, HOUR(t) AS h FROM ev;
         CREATE VIEW above AS SELECT * FROM hours",
    );
    assert_eq!(ids(&db, "--zone Europe/Berlin --table plain"), "1234");
    for subject in ["--table hours", "--table above", "--query 'SELECT h FROM above'"] {
        db.sandbox.fails(&format!(r#"cdm-read "$DB" {subject} --zone Europe/Berlin"#), 1, "view hours");
    }
    assert_eq!(ids(&db, "--zone +01:00 --table above"), "1234");
    assert_eq!(ids(&db, "--zone Europe/Berlin --query 'SELECT id, 1 AS hours FROM ev'"), "1234");

    db.sql(
        "CREATE TABLE stamped (id int, t timestamp NULL, seen timestamp NULL); CREATE TABLE dated (id int, t timestamp NULL, day date);
         CREATE TRIGGER stamp BEFORE INSERT ON stamped FOR EACH ROW SET NEW.seen = NOW();
         CREATE TRIGGER daily BEFORE INSERT ON dated FOR EACH ROW SET NEW.day = DATE(NEW.t);
         CREATE PROCEDURE fill() UPDATE dated SET day = DATE(t); CREATE PROCEDURE outside() CALL fill()",
    );
    let copy = r#"cdm-read "$DB" --table ev --columns id,t | cdm-write "$DB" --table"#;
    db.sandbox.fails(&format!("{copy} dated --zone Europe/Berlin"), 1, "trigger daily");
    db.sandbox.fails(
        &format!("{copy} stamped --zone Europe/Berlin --post-sql 'CALL outside()'"),
        1,
        "routine fill",
    );
    db.sandbox.ok(&format!("{copy} stamped --zone Europe/Berlin; {copy} dated --zone +01:00"));
    assert_eq!(db.sql("SELECT day FROM dated WHERE id = 1"), "2024-01-15");
}

#[cfg(feature = "mysql")]
#[test]
fn a_float_with_a_scale_has_the_digits_that_mysql_shows() {
    let Some(db) = Database::new("mariadb") else { return };
    db.sql(
        "CREATE TABLE f (a float(9,6), b double(30,20), c float(60,10), d float(10,2)); CREATE TABLE n (a decimal(9,6));
         INSERT INTO f VALUES (126.752251, 0.1, 1.1, 1234567.89), (-0.5, 12345.678, 1e20, 0)",
    );
    for subject in ["--table f", "--query 'SELECT * FROM f'"] {
        let read =
            db.sandbox.ok(&format!(r#"cdm-read "$DB" {subject} | cdm-write - --format csv --no-header"#));
        assert_eq!(read.trim().replace(',', "|").replace('\n', " "), db.sql("SELECT * FROM f"));
    }
    db.sandbox.ok(r#"cdm-read "$DB" --table f | cdm-write "$DB" --table g; cdm-read "$DB" --table f --columns a | cdm-write "$DB" --table n"#);
    assert_eq!(db.sql("SELECT *, a + 0e0 FROM g"), db.sql("SELECT *, a + 0e0 FROM f"));
    assert_eq!(db.sql("SELECT * FROM n"), "126.752251 -0.500000");
    assert_eq!(db.rejected("{\"a\":126.752252}\n{\"a\":126.75225}\n", "--table g"), [1]);
}

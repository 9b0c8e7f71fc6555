use serde_json::{Value, json};

use super::{CUT_STREAM, python, serial, sorted_lines, turns};
use crate::connectors::row_stores::{Row, Store, conformance};
use crate::support::{Sandbox, Server, server};

/// `$DB` in its sandbox, and `db` in Python: an empty database, or the cluster with a prefix of its own.
struct Keys {
    server: Server,
    number: u32,
    is_cluster: bool,
    sandbox: Sandbox,
}

impl Keys {
    fn new(is_cluster: bool) -> Option<Self> {
        let mut keys =
            Self { server: server("redis")?, number: serial(), is_cluster, sandbox: Sandbox::new() };
        keys.sandbox = Sandbox::new().env("DB", keys.url());
        if !is_cluster {
            keys.eval("db.flushdb()");
        }
        Some(keys)
    }

    fn client(&self, code: &str, args: Value) -> Value {
        let class = if self.is_cluster { "RedisCluster" } else { "Redis" };
        let prelude = format!(
            "import redis\ndb = redis.{class}.from_url('{}', decode_responses=True, socket_timeout=300)",
            self.url()
        );
        python(&self.sandbox, &format!("{}/python", self.server.directory.display()), &prelude, code, args)
    }

    fn eval(&self, code: &str) -> Value {
        self.client(code, Value::Null)
    }
}

impl Store for Keys {
    fn url(&self) -> String {
        let (port, database) =
            if self.is_cluster { (self.server.port + 2, 0) } else { (self.server.port, self.number) };
        format!("redis://:testpw@127.0.0.1:{port}/{database}")
    }

    fn insert(&self, table: &str, rows: &[Row]) {
        let code = "pipe = db.pipeline(transaction=False)\nfor row in args[1]:\n  \
                    pipe.hset(f'{args[0]}:{row[0]}', mapping={c: v for c, v in zip(['id', 'n', 'name'], row) if v is not None})\npipe.execute()";
        self.client(code, json!([table, rows]));
    }

    fn select(&self, table: &str, columns: &[&str]) -> Option<Vec<Vec<Option<String>>>> {
        let code = "pipe = db.pipeline(transaction=False)\nfor key in set(db.scan_iter(args[0] + ':*', count=5000)):\n  \
                    pipe.hmget(key, args[1])\nresult = pipe.execute() or None";
        serde_json::from_value(self.client(code, json!([table, columns]))).unwrap()
    }

    /// The case for names finds its table by a pattern, and Redis has no list of tables.
    fn holds(&self, case: &str) -> bool {
        case != "names"
    }

    fn table(&self, name: &str) -> String {
        format!("p{}x{}{name}", std::process::id(), self.number)
    }
}

mod standalone {
    super::conformance!(
        super::Keys::new(false),
        lacks: statements, replace_where, transactions, columns, time_cursor, cursor, parallel_read,
            condition, create, names
    );
}

mod cluster {
    super::conformance!(
        super::Keys::new(true),
        lacks: statements, replace_where, transactions, columns, time_cursor, cursor, parallel_read,
            condition, create, names
    );
}

#[test]
fn strings_are_joined_and_a_value_with_the_separator_is_a_reject() {
    let Some(db) = Keys::new(false) else { return };
    db.sandbox.write("item.csv", "id,colour,note\n7,red,\n8,\"\",a;b\n9,\"\",\\N\n10,blue,ok\n");
    let layout = "--redis-layout STRING --redis-key-separator _ --redis-value-separator ';'";
    let load =
        format!(r#"cdm-read item.csv --max-errors 2 | cdm-write "$DB" --key id {layout} --redis-ttl 1h"#);
    db.sandbox.fails(&load, 0, "line 3, field \"note\": holds the value separator");
    let stored = db.eval("result = {key: [db.get(key), 3000 < db.ttl(key) <= 3600] for key in db.keys()}");
    assert_eq!(stored, json!({"item_7": ["7;red;\\N", true], "item_10": ["10;blue;ok", true]}));
    let back = db
        .sandbox
        .ok(&format!(r#"cdm-read "$DB" --table item {layout} --redis-fields id,colour,note | cdm-write -"#));
    assert_eq!(sorted_lines(&back), ["10,blue,ok", "7,red,", "id,colour,note"]);
}

#[test]
fn hashes_keep_differing_fields_and_their_keys() {
    let Some(db) = Keys::new(false) else { return };
    db.eval("db.hset('a*[1]:x:y', 'p', 1); db.hset('a*[1]:z', 'q', 2); db.hset('abc1:not mine', 'p', 3)");
    for flag in ["", "--redis-same-fields"] {
        db.sandbox.ok(&format!(
            r#"cdm-read "$DB" --table 'a*[1]' {flag} | cdm-write "$DB" --table copy --mode replace"#
        ));
        assert_eq!(
            db.eval("result = {key: db.hgetall(key) for key in db.keys('c*')}"),
            json!({"copy:x:y": {"p": "1"}, "copy:z": {"q": "2"}})
        );
    }
}

#[test]
fn a_key_of_another_type_is_a_reject_and_is_left_alone() {
    let Some(db) = Keys::new(false) else { return };
    db.eval("db.rpush('t:1', 'mine'); db.rpush('t:5', 'also mine')");
    db.sandbox.write("t.csv", "id,n\n1,\n2,2\n");
    for flags in ["--mode append", "--mode upsert", "--mode upsert --redis-ttl 60", "--mode replace"] {
        db.sandbox.fails(
            &format!(r#"cdm-read t.csv --max-errors 1 | cdm-write "$DB" --key id {flags}"#),
            0,
            "another type",
        );
        assert_eq!(
            db.eval("result = [db.lpop('t:1', 0), db.ttl('t:1'), db.llen('t:5'), db.hget('t:2', 'n')]"),
            json!([[], -1, 1, "2"])
        );
    }
    db.sandbox.fails(r#"cdm-read "$DB" --table t"#, 1, "another type");
    assert_eq!(db.sandbox.ok(r#"cdm-read "$DB" --table t --visible-only | cdm-write -"#), "id,n\n2,2\n");
}

#[test]
fn an_append_can_be_repeated_but_never_overwrites() {
    let Some(db) = Keys::new(false) else { return };
    let load = r#"cdm-read t.csv | cdm-write "$DB" --key a,b"#;
    db.sandbox.write("t.csv", "a,b,n\n1,x,1\n").ok(load);
    assert!(db.sandbox.ok(load).contains(r#""skipped":1"#));
    db.sandbox.write("t.csv", "a,b,n\n1,x,2\n").fails(load, 1, "--mode upsert");
    db.sandbox.write("t.csv", "a,b,n\n1:x,y,2\n").fails(load, 1, "--redis-key-separator");
    assert_eq!(db.eval("result = [db.keys(), db.hget('t:1:x', 'n')]"), json!([["t:1:x"], "1"]));
}

#[test]
fn rows_that_stay_after_an_earlier_stage_failed_make_the_status_3() {
    let Some(db) = Keys::new(false) else { return };
    let late_failure = "(echo id,n; seq -f '%g,1' 20000; echo too,many,fields) >t.csv; cdm-read t.csv";
    db.sandbox.fails(&format!(r#"{late_failure} | cdm-write "$DB" --key id"#), 3, "before the failure");
}

#[test]
fn a_failed_replace_leaves_the_old_keys_and_nothing_else() {
    let Some(db) = Keys::new(false) else { return };
    db.eval("db.hset('t:0', 'n', 0)");
    db.sandbox.fails(
        &format!(r#"{CUT_STREAM} | cdm-write "$DB" --key id --mode replace"#),
        1,
        "nothing was committed",
    );
    assert_eq!(db.eval("result = db.keys()"), json!(["t:0"]));
    db.sandbox.ok(r#"cdm-read t.csv | cdm-write "$DB" --key id --mode replace --redis-ttl 600 --parallel 3"#);
    assert_eq!(
        db.eval("result = [db.dbsize(), db.exists('t:0'), db.ttl('t:9') > 0]"),
        json!([3000, 0, true])
    );
}

#[test]
fn tls_is_verified_and_passwords_stay_secret() {
    let Some(db) = Keys::new(false) else { return };
    db.eval("db.hset('t:1', 'id', 1)");
    let (port, directory) = (db.server.port + 1, db.server.directory.display());
    let read = |ca: &str| {
        format!(
            "cdm-read 'rediss://default:testpw@localhost:{port}/{}?ca={directory}/{ca}.pem' --table t --plain",
            db.number
        )
    };
    assert_eq!(db.sandbox.ok(&read("ca")), "{\"id\":\"1\"}\n");
    db.sandbox.fails(&read("other-ca"), 1, "certificate");
    assert!(!db.sandbox.fails(&read("ca").replace("testpw", "wrongpw"), 1, "WRONGPASS").contains("wrongpw"));
}

#[test]
fn a_star_that_matches_no_key_is_not_taken_for_an_empty_database() {
    let Some(db) = Keys::new(false) else { return };
    db.sandbox.fails(r#"cdm-read "$DB" --table '*'"#, 2, "stands for itself");
}

turns::cases!(Keys::new(false), no_recreate);

mod cluster_turns {
    super::turns::cases!(super::Keys::new(true), no_recreate);
}

#[test]
fn binary_keys_and_values_come_back_from_a_named_text_file_or_sqlite() {
    let Some(db) = Keys::new(false) else { return };
    db.eval(r"db.hset(b'h:\xff', 'v', b'\xac\xed'); db.hset('h:2', 'v', 'text'); db.hset('p:1', 'v', 1)");
    for file in ["h.csv", "h.ndjson", "sqlite:h.db --table h"] {
        db.sandbox.ok(&format!(
            r#"cdm-read "$DB" --table h | cdm-write {file}; cdm-read {file} | cdm-write "$DB" --table c --mode replace"#
        ));
        let copy = "raw = redis.Redis.from_url(args); result = repr([(k, raw.hgetall(k)) for k in sorted(raw.keys('c:*'))])";
        assert_eq!(
            db.client(copy, json!(db.url())),
            r"[(b'c:2', {b'v': b'text'}), (b'c:\xff', {b'v': b'\xac\xed'})]"
        );
    }
    db.sandbox.ok(r#"cdm-read "$DB" --table p | cdm-write h.csv --mode replace"#);
    assert!(!db.sandbox.exists("_h.csv.cdm-meta.json"));
}

#[test]
fn a_copy_keeps_expiries_and_binary_keys_fields_and_values() {
    let Some(db) = Keys::new(false) else { return };
    db.eval(
        r"db.hset(b'h:\xff', mapping={b'\xfe\\x': b'\xac\xed\0', 'n': 1}); db.hset('h:2', 'n', 2); db.expire('h:2', 600)
db.set('s:1', b'\xac\xed\t\x05', ex=600); db.set('s:2', r'\N'); db.set('s:3', '')",
    );
    let same = "raw = redis.Redis.from_url(args)
def dump(prefix):
    value = lambda k: raw.hgetall(k) if raw.type(k) == b'hash' else raw.get(k)
    return {k[len(prefix):]: (value(k), 300 < raw.ttl(k) <= 600, raw.ttl(k) == -1) for k in raw.keys(prefix + ':*')}
result = [len(dump('h')), dump('h') == dump('ch'), len(dump('s')), dump('s') == dump('cs')]";
    for mode in ["append", "upsert", "replace"] {
        db.sandbox.ok(&format!(
            r#"cdm-read "$DB" --table h --table s | cdm-write "$DB" --table 'c${{tableName}}' --mode {mode}"#
        ));
        assert_eq!(db.client(same, json!(db.url())), json!([2, true, 3, true]), "{mode}");
        db.eval("db.persist('ch:2'); db.expire('cs:2', 600)");
    }
    let layout = "--redis-layout string";
    db.sandbox.ok(&format!(
        r#"cdm-read "$DB" --table s {layout} --redis-fields v | cdm-write "$DB" --table cs {layout} --mode replace"#
    ));
    assert_eq!(db.client(same, json!(db.url()))[3], true);
    let csv = db.sandbox.ok(r#"cdm-read "$DB" --table s | cdm-write - --format csv"#);
    assert!(csv.starts_with("_key,column1\n") && csv.contains("1,rO0JBQ==\n"), "{csv}");
}

#[test]
fn a_prefix_does_not_reach_a_table_with_a_longer_one() {
    let Some(db) = Keys::new(false) else { return };
    let load = |rows: &str, flags: &str| {
        format!(r#"printf 'id,state\n{rows}' >t.csv; cdm-read t.csv | cdm-write "$DB" --key id {flags}"#)
    };
    let keys = || db.eval("result = sorted(db.keys())");
    db.sandbox.ok(&load(r"1,old\n", "--table user:archive"));
    db.sandbox.ok(&load(r"2,new\n10:30,new\n", "--table user --mode fail"));
    db.eval("db.hset('user:archive:5', mapping={'id': 5, 'state': 'archive'})");
    let read = db.sandbox.ok(r#"cdm-read "$DB" --table user | cdm-write -"#);
    assert_eq!(sorted_lines(&read), ["10:30,new", "2,new", "id,state"]);
    db.sandbox.ok(&load(r"3,new\n", "--table user --mode replace"));
    assert_eq!(keys(), json!(["user:3", "user:archive:1", "user:archive:5"]));
    for mode in ["upsert", "replace"] {
        db.sandbox.fails(
            &load(r"archive:1,new\n", &format!("--table user --mode {mode}")),
            1,
            "longer prefix",
        );
    }
    db.eval("db.hset('user:3:profile', 'bio', 'x')");
    db.sandbox.fails(r#"cdm-read "$DB" --table user"#, 1, "--redis-nested-keys");
    db.sandbox.fails(&load(r"4,new\n", "--table user --mode replace"), 1, "--redis-nested-keys");
    db.sandbox.ok(&load(r"4,new\n", "--table user --mode replace --redis-nested-keys other"));
    assert_eq!(keys(), json!(["user:3:profile", "user:4", "user:archive:1", "user:archive:5"]));
    db.sandbox.ok(&load(r"4,new\n", "--table user --mode replace --redis-nested-keys own"));
    assert_eq!(keys(), json!(["user:4"]));
}

#[test]
fn a_table_with_a_composite_key_is_copied_and_replaced_whole() {
    let Some(db) = Keys::new(false) else { return };
    for rows in ["a,b\n1,x\n2,y\n", "a,b\n3,z\n"] {
        db.sandbox.write("t.csv", rows).ok(r#"cdm-read t.csv | cdm-write "$DB" --key a,b --mode replace
            cdm-read "$DB" --table t | cdm-write "$DB" --table u --mode replace"#);
    }
    assert_eq!(db.eval("result = sorted(db.keys())"), json!(["t:3:z", "u:3:z"]));
}

#[test]
fn a_commit_that_was_cut_short_is_not_read_until_a_replace_ends() {
    let Some(db) = Keys::new(false) else { return };
    let user = format!("u{}x{}", std::process::id(), db.number);
    db.eval(&format!(
        "db.hset('t:0', 'id', 0); db.execute_command('ACL', 'SETUSER', '{user}', 'on', '>pw', '~*', '+@all', '-rename')"
    ));
    let replace = |url: &str| format!("cdm-read t.csv | cdm-write {url} --key id --mode replace");
    let limited = db.url().replace(":testpw", &format!("{user}:pw"));
    db.sandbox.write("t.csv", "id\n1\n").fails(&replace(&limited), 3, "partly replaced");
    db.sandbox.fails(r#"cdm-read "$DB" --table t"#, 75, "--visible-only");
    db.sandbox.ok(r#"cdm-read "$DB" --table t --visible-only"#);
    db.sandbox.ok(&replace(&db.url()));
    assert_eq!(db.sandbox.ok(r#"cdm-read "$DB" --table t --plain"#), "{\"id\":\"1\"}\n");
    assert_eq!(db.eval(&format!("db.acl_deluser('{user}'); result = db.keys()")), json!(["t:1"]));
}

#[test]
fn an_account_that_has_only_its_own_keys_reads_and_writes() {
    let Some(db) = Keys::new(false) else { return };
    let user = format!("u{}x{}", std::process::id(), db.number);
    db.eval(&format!("db.execute_command('ACL', 'SETUSER', '{user}', 'on', '>pw', '~t:*', '+@all')"));
    let url = db.url().replace(":testpw", &format!("{user}:pw"));
    let script =
        format!("cdm-read t.csv | cdm-write {url} --key id --mode fail >r; cdm-read {url} --table t --plain");
    assert_eq!(db.sandbox.write("t.csv", "id\n1\n").ok(&script), "{\"id\":\"1\"}\n");
    db.eval(&format!("db.acl_deluser('{user}')"));
}

#[test]
fn choosing_columns_keeps_the_expiry() {
    let Some(db) = Keys::new(false) else { return };
    db.eval("db.hset('h:1', mapping={'id': 1, 'a': 2, 'b': 3}); db.expire('h:1', 6000)");
    for (table, stages, expires) in [
        ("x", "--columns id,a", true),
        ("y", "| cdm-map --select id,a", true),
        ("z", "| cdm-map --select id,a --drop _redis_expiry", false),
    ] {
        db.sandbox.ok(&format!(r#"cdm-read "$DB" --table h {stages} | cdm-write "$DB" --table {table}"#));
        let found =
            db.eval(&format!("result = [db.hgetall('{table}:1'), 3000 < db.ttl('{table}:1') <= 6000]"));
        assert_eq!(found, json!([{"id": "1", "a": "2"}, expires]), "{stages}");
    }
    assert_eq!(db.sandbox.ok(r#"cdm-read "$DB" --table h --columns a | cdm-write - --format csv"#), "a\n2\n");
}

#[test]
fn fields_that_expire_by_themselves_still_do_in_a_copy() {
    let (Some(old), Some(new)) = (Keys::new(false), server("redis8")) else { return };
    let sandbox = Sandbox::new()
        .env("DB", format!("redis://:testpw@127.0.0.1:{}", new.port))
        .env("OLD", old.url())
        .env("CLI", new.directory.join("cli").display())
        .env("T", old.table("t"));
    sandbox.ok("$CLI hset $T:1 id 1 token x name y; $CLI hexpire $T:1 6000 fields 1 token; $CLI hset $T:2 id 2 token z");
    for mode in ["append", "upsert", "replace"] {
        sandbox.ok(&format!(
            r#"cdm-read "$DB" --table $T | cdm-map --rename token=t | cdm-write "$DB" --table {mode}$T --mode {mode}"#
        ));
        let left =
            sandbox.ok(&format!("$CLI httl {mode}$T:1 fields 2 t name; $CLI httl {mode}$T:2 fields 1 t"));
        let left: Vec<i64> = left.lines().map(|line| line.parse().unwrap()).collect();
        assert!((3000..=6001).contains(&left[0]) && left[1..] == [-1, -1], "{mode} {left:?}");
    }
    assert_eq!(
        sandbox.ok(
            r#"cdm-read "$DB" --table $T | cdm-write - --format csv | sed -n 1p | tr , "\n" | sort | xargs"#
        ),
        "id name token\n"
    );
    let drop = "cdm-map --drop _redis_field_expiries";
    sandbox.fails(r#"cdm-read "$DB" --table $T | cdm-write "$OLD" --table c --mode replace"#, 1, drop);
    sandbox.ok(&format!(r#"cdm-read "$DB" --table $T | {drop} | cdm-write "$OLD" --table c"#));
    assert_eq!(old.eval("result = db.hgetall('c:1')"), json!({"id": "1", "token": "x", "name": "y"}));
}

#[test]
fn an_upsert_of_whole_keys_removes_the_expiry_that_the_source_has_lost() {
    let Some(db) = Keys::new(false) else { return };
    db.eval(
        "db.hset('h:1', mapping={'id': 1, 'a': 2})
for key in ['x:1', 'y:1']: db.hset(key, mapping={'id': 1, 'gone': 1}); db.expire(key, 60000)",
    );
    db.sandbox.ok(r#"cdm-read "$DB" --table h | cdm-write "$DB" --table x --mode upsert
        cdm-read "$DB" --table h --columns id,a | cdm-write "$DB" --table y --mode upsert"#);
    assert_eq!(
        db.eval("result = [[db.hgetall(key), db.ttl(key) > 0] for key in ['x:1', 'y:1']]"),
        json!([[{"id": "1", "a": "2", "gone": "1"}, false], [{"id": "1", "a": "2", "gone": "1"}, true]])
    );
}

#[test]
fn verify_compares_bytes_and_expiries() {
    let Some(db) = Keys::new(false) else { return };
    // The first two expire a minute apart, on both sides of a multiple of five minutes.
    db.eval(
        r"at = 4200000000
for name, value, time in [('t', b'\xff', at - 30), ('near', b'\xff', at + 30), ('far', b'\xff', at + 9000), ('never', b'\xff', 0), ('text', '/w==', at - 30)]:
    db.hset(name + ':1', mapping={'id': 1, 'v': value})
    if time: db.expireat(name + ':1', time)",
    );
    let statuses = db.sandbox.ok(r#"cdm-read "$DB" --table t >dump
        for name in near far never text; do cdm-verify dump "$DB" --table $name >r && echo 0 || echo $?; done
        cdm-verify dump "$DB" --table never --exclude-column _redis_expiry
        cdm-write out/ --format csv <dump >r; cdm-verify dump <(cdm-read out/)"#);
    assert_eq!(statuses, "0\n1\n1\n1\n");
}

#[test]
fn strings_come_back_from_a_file_as_strings() {
    let Some(keys) = Keys::new(false) else { return };
    keys.eval(r"db.set('s:1', 'a\tb')");
    for format in ["parquet", "avro", "orc", "csv", "ndjson"] {
        keys.sandbox.ok(&format!(
            r#"cdm-read "$DB" --table s | cdm-write s.{format}; cdm-read s.{format} | cdm-write "$DB" --table {format}"#
        ));
    }
    assert_eq!(
        keys.eval("result = db.mget('parquet:1', 'avro:1', 'orc:1', 'csv:1', 'ndjson:1')"),
        json!(vec!["a\tb"; 5])
    );
    let verify =
        |copy: &str| format!(r#"cdm-verify <(cdm-read "$DB" --table s) <(cdm-read "$DB" --table {copy})"#);
    keys.sandbox.ok(&verify("parquet"));
    keys.sandbox.ok(r#"cdm-read s.csv | cdm-write "$DB" --table hash --redis-layout hash"#);
    keys.sandbox.fails(&verify("hash"), 2, "those of B are hashes");
}

#[test]
fn a_hidden_field_does_not_stay_in_the_key() {
    let Some(keys) = Keys::new(false) else { return };
    keys.eval("db.hset('u:eu:ann', mapping={'zone': 'eu', 'name': 'ann', 'note': 'an'})");
    let job = |stages: &str| format!(r#"cdm-read "$DB" --table u {stages} | cdm-write - --format csv"#);
    for stages in ["| cdm-convert --mask name=0,0", "| cdm-convert --expr 'name=1'", "| cdm-map --drop name"]
    {
        keys.sandbox.fails(&job(stages), 2, r#"the key in "_key" would still show "name""#);
    }
    for (stages, row) in [
        ("| cdm-convert --mask name=0,0 --mask _key=0,0", "******,***,an"),
        ("| cdm-convert --expr _key=value | cdm-convert --mask name=0,0", "eu:ann,***,an"),
        ("| cdm-convert --mask note=0,0", "eu:ann,ann,**"),
        ("--columns _key,name,note", "eu:ann,ann,an"),
    ] {
        let csv = keys.sandbox.ok(&job(&format!("{stages} | cdm-map --select _key,name,note")));
        assert_eq!(csv, format!("_key,name,note\n{row}\n"));
    }
}

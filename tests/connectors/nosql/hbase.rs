use serde_json::{Value, json};

use super::{CUT_STREAM, python, serial, sorted_lines, turns};
use crate::connectors::row_stores::{Row, Store, conformance};
use crate::support::{Sandbox, Server, server};

/// A namespace of the double: `$DB` in its sandbox, and happybase's `db` in Python.
pub struct Namespace {
    pub server: Server,
    pub name: String,
    sandbox: Sandbox,
}

/// Three versions of one cell, and a second family.
pub const HISTORY: &str = "
db.create_table('t', {'a': {'max_versions': 5, 'compression': 'GZ'}, 'b': {'max_versions': 1}})
for time, value in [(1000, b'one'), (2000, b'two'), (3000, b'three')]:
    db.table('t').put(b'r1', {b'a:x': value}, timestamp=time)
db.table('t').put(b'r2', {b'a:x': b'early', b'b:y': b'why'}, timestamp=1999)";

impl Namespace {
    pub fn new() -> Option<Self> {
        let (server, name) = (server("hbase")?, format!("p{}x{}", std::process::id(), serial()));
        let sandbox = Sandbox::new().env("DB", format!("hbase://127.0.0.1:{}/{name}", server.port));
        Some(Self { server, name, sandbox })
    }

    fn client(&self, code: &str, args: Value) -> Value {
        let prelude = format!(
            "import happybase\ndb = happybase.Connection('127.0.0.1', {}, 300000, table_prefix='{}', table_prefix_separator=b':')",
            self.server.port, self.name
        );
        python(&self.sandbox, &format!("{}/python", self.server.directory.display()), &prelude, code, args)
    }

    pub fn eval(&self, code: &str) -> Value {
        self.client(code, Value::Null)
    }

    /// Each byte is the character of its number.
    pub fn dump(&self, table: &str) -> Value {
        let code = "result = {k.decode('latin1'): {c.decode(): v.decode('latin1') for c, v in row.items()} \
                    for k, row in db.table(args).scan()}";
        self.client(code, json!(table))
    }

    fn read(&self, flags: &str) -> String {
        self.sandbox.ok(&format!(r#"cdm-read "$DB" --table t --plain {flags}"#))
    }
}

impl Store for Namespace {
    fn url(&self) -> String {
        format!("hbase://127.0.0.1:{}/{}?family=cf&row_key=id", self.server.port, self.name)
    }

    fn insert(&self, table: &str, rows: &[Row]) {
        let code = "
if args[0].encode() not in db.tables():
    db.create_table(args[0], {'cf': {}})
with db.table(args[0]).batch() as batch:
    for id, n, name in args[1]:
        cells = {c: str(v) for c, v in [('cf:n', n), ('cf:name', name)] if v is not None}
        batch.put(str(id), cells or {'cf:id': str(id)})";
        self.client(code, json!([table, rows]));
    }

    fn select(&self, table: &str, columns: &[&str]) -> Option<Vec<Vec<Option<String>>>> {
        let code = "
if args[0].encode() in db.tables():
    rows = [{**row, b'cf:id': key} for key, row in db.table(args[0]).scan()]
    values = [[row.get(b'cf:' + c.encode()) for c in args[1]] for row in rows]
    result = [[v if v is None else v.decode() for v in row] for row in values]";
        serde_json::from_value(self.client(code, json!([table, columns]))).unwrap()
    }

    fn name_is_parameter(&self) -> Vec<&'static str> {
        vec!["SingleColumnValueFilter('cf', 'name', =, 'binary:%{v}')"]
    }

    fn at_least(&self, column: &str, least: i64) -> String {
        format!("SingleColumnValueFilter('cf', '{column}', >=, 'binary:{least}')")
    }

    /// Bytes read back only with `--hbase-type`, and HBase refuses the awkward table name.
    fn holds(&self, case: &str) -> bool {
        !matches!(case, "bytes" | "names")
    }
}

conformance!(
    Namespace::new(),
    lacks: statements, replace_where, transactions, columns, time_cursor, cursor, names
);

#[test]
fn the_double_keeps_versions_and_delete_markers_for_happybase() {
    let Some(db) = Namespace::new() else { return };
    db.eval(HISTORY);
    let seen = db.eval(
        "t = db.table('t')
result = [t.cells(b'r1', b'a:x', timestamp=3000), [k for k, _ in t.scan(row_stop=b'r2')], dict(t.scan(timestamp=1001))]
t.delete(b'r1', [b'a:x'])
t.put(b'r1', {b'a:x': b'hidden'}, timestamp=4000)
result = repr(result + [t.row(b'r1')])",
    );
    assert_eq!(seen, "[[b'two', b'one'], [b'r1'], {b'r1': {b'a:x': b'one'}}, {}]");
}

#[test]
fn families_columns_rows_and_times_narrow_a_read() {
    let Some(db) = Namespace::new() else { return };
    db.eval(HISTORY);
    let (first, second) = (r#"{"_key":"r1","a:x":"three"}"#, r#"{"_key":"r2","a:x":"early","b:y":"why"}"#);
    let (since, until) = ("--since 1970-01-01T00:00:02Z", "--until 1970-01-01T00:00:03Z");
    for (flags, records) in [
        ("", &[first, second][..]),
        ("--hbase-columns b", &[r#"{"_key":"r2","b:y":"why"}"#]),
        ("--hbase-columns a,a:other --hbase-stop-row r2", &[first]),
        ("--hbase-start-row 'r\\x32'", &[second]),
        ("--hbase-stop-row r2", &[first]),
        (&format!("{since} {until}"), &[r#"{"_key":"r1","a:x":"two"}"#]),
    ] {
        assert_eq!(sorted_lines(&db.read(flags)), records, "{flags}");
    }
    let cells = |flags: &str| db.read(&format!("--hbase-layout cells --hbase-type _value=string {flags}"));
    let cell =
        |time, value| format!(r#"{{"_key":"r1","_column":"a:x","_timestamp":{time},"_value":"{value}"}}"#);
    assert_eq!(cells("").lines().count(), 5);
    assert_eq!(sorted_lines(&cells(&format!("{since} {until}"))), [cell(2000, "two")]);
    assert_eq!(
        sorted_lines(&cells("--hbase-versions 2 --hbase-stop-row r2")),
        [cell(2000, "two"), cell(3000, "three")]
    );
    assert_eq!(db.read("--since '${dateformat(yyyy-MM-dd HH:mm:ss, -1, DAY)}'"), "");
    db.sandbox.fails(r#"cdm-read "$DB" --table t --hbase-columns c"#, 2, "the table has a, b");
}

#[test]
fn a_copy_of_cells_keeps_families_versions_and_bytes() {
    let Some(db) = Namespace::new() else { return };
    db.eval(&format!("{HISTORY}\ndb.table('t').put(b'\\xff\\0', {{b'b:': b'\\x80'}}, timestamp=7)"));
    db.sandbox.fails(r#"cdm-read "$DB" --table t"#, 1, "--hbase-type");
    let read = r#"cdm-read "$DB" --hbase-layout cells --hbase-type _key=bytes --table"#;
    let copy = format!(r#"{read} t | cdm-write "$DB" --table u"#);
    assert!(db.sandbox.ok(&copy).contains(r#""written":6"#));
    assert!(db.sandbox.ok(&copy).contains(r#""skipped":6"#));
    db.sandbox.fails(&format!("{copy} --mode replace"), 2, "--recreate");
    db.sandbox.ok(&format!("{copy} --recreate --parallel 2; cdm-verify <({read} t) <({read} u)"));
    assert_eq!(db.dump("u"), db.dump("t"));
    let kept = db.eval(
        "u = db.table('u')
result = [u.families() == db.table('t').families(), [t for _, t in u.cells(b'r1', b'a:x', include_timestamp=True)]]
u.delete(b'r2')
db.create_table('short', {'a': {'max_versions': 1}, 'b': {}})",
    );
    assert_eq!(kept, json!([true, [3000, 2000, 1000]]));
    db.sandbox.fails(&copy, 1, "HBase hides the cell");
    db.sandbox.fails(&format!(r#"{read} t | cdm-write "$DB" --table short"#), 1, "keeps 1 of the 5 versions");
}

#[test]
fn numbers_are_laid_out_as_java_does_and_keys_stay_text() {
    let Some(db) = Namespace::new() else { return };
    db.sandbox.write("t.csv", "id,zone,s,i,l,f,d,m\n7,eu,-2,258,-9007199254740993,1.5,-0.1,-1.28\n");
    let types = "s=int16 i=int32 l=int64 f=float32 d=float64 m=decimal";
    let each = |flag: &str| String::from_iter(types.split(' ').map(|pair| format!(" {flag} {pair}")));
    db.sandbox.ok(&format!(
        r#"cdm-read t.csv {} | cdm-write "$DB?separator=_" --key id,zone --hbase-match-types \
           --hbase-key-redundancy --hbase-no-wal --hbase-compression SNAPPY"#,
        each("--type")
    ));
    let stored = db.eval(
        "result = {c.decode(): v.hex() for c, v in db.table('t').row(b'7_eu').items()}
result['codec'] = db.table('t').families()[b'cf']['compression'].decode()",
    );
    let expected = json!({
        "cf:id": "37", "cf:zone": "6575", "cf:s": "fffe", "cf:i": "00000102", "cf:l": "ffdfffffffffffff",
        "cf:f": "3fc00000", "cf:d": "bfb999999999999a", "cf:m": "0000000280", "codec": "SNAPPY",
    });
    assert_eq!(stored, expected);
    let unlogged = std::fs::read_to_string(db.server.directory.join("no-wal")).unwrap();
    assert!(unlogged.contains(&format!("{}:t\n", db.name)));
    let read = r#"cdm-read "$DB?family=cf&row_key=id,zone&separator=_" --table t --plain"#;
    assert_eq!(
        db.sandbox.ok(&format!("{read} {}", each("--hbase-type"))).trim(),
        r#"{"id":"7","zone":"eu","d":-0.1,"f":1.5,"i":258,"l":-9007199254740993,"m":-1.28,"s":-2}"#
    );
    db.sandbox.fails(&format!("{read} --hbase-type '*=int32'"), 1, "not a Java int32");
    db.sandbox.fails(&format!("{read} --hbase-type zome=int32"), 2, "zone");
}

#[test]
fn what_hbase_would_lose_is_a_reject() {
    let Some(db) = Namespace::new() else { return };
    let long = "x".repeat(40_000);
    db.sandbox.write(
        "t.csv",
        format!("a,b,v\nk,1,first\nk,1,second\nk,1,first\nk 1,2,x\n,3,x\nk,{long},x\nk,4,{long}\nk,5,\n"),
    );
    for mode in ["append", "replace"] {
        let receipt = db.sandbox.ok(&format!(
            r#"cdm-read t.csv --max-errors 5 | cdm-write "$DB" --key a,b --hbase-max-cell-size 1000 --mode {mode}"#
        ));
        let receipt: Value = serde_json::from_str(&receipt).unwrap();
        assert_eq!(
            ["written", "skipped", "rejected"].map(|count| receipt[count].as_u64().unwrap()),
            [2, 1, 5]
        );
        assert_eq!(db.dump("t"), json!({"k 1": {"cf:v": "first"}, "k 5": {"cf:a": "k", "cf:b": "5"}}));
    }
    db.sandbox.fails(
        r#"cdm-read t.csv | cdm-write "$DB?family=other" --key a"#,
        1,
        "not one of the table's (cf)",
    );
    db.sandbox.fails(r#"cdm-read t.csv | cdm-write "$DB" --key a --table 'a b'"#, 2, "allows no table");
}

#[test]
fn a_value_that_follows_a_null_is_not_hidden_by_its_delete() {
    let Some(db) = Namespace::new() else { return };
    db.sandbox.write("t.csv", "id,v,w\n1,old,w\n1,,w\n1,new,w\n2,old,w\n2,,w\n");
    db.sandbox.ok(r#"cdm-read t.csv | cdm-write "$DB" --key id --mode upsert"#);
    assert_eq!(db.dump("t"), json!({"1": {"cf:v": "new", "cf:w": "w"}, "2": {"cf:w": "w"}}));
}

#[test]
fn a_failed_load_leaves_the_old_table_or_says_what_it_changed() {
    let Some(db) = Namespace::new() else { return };
    db.insert("t", &[(1, Some(9), None)]);
    assert_ne!(
        db.sandbox.run(&format!(r#"{CUT_STREAM} | cdm-write "$DB" --key id --mode replace"#)).status,
        0
    );
    let load = r#"cdm-read t.csv | cdm-write "$DB" --key id"#;
    db.sandbox.fails(&format!("{load} --recreate --hbase-compression lzo"), 1, "failed test");
    assert_eq!(db.dump("t"), json!({"1": {"cf:n": "9"}}));
    db.sandbox.fails(&format!("{load} --table full --mode replace"), 3, "partly replaced");
    db.sandbox.fails(r#"cdm-read "$DB" --table full"#, 75, "cut short");
    assert_eq!(db.eval("result = [name.decode() for name in db.tables()]"), json!(["full", "t"]));
}

#[test]
fn a_scan_resumes_after_a_lost_page_or_scanner() {
    let Some(db) = Namespace::new() else { return };
    db.insert("flaky", &crate::connectors::row_stores::numbered(1..=300));
    let records = db.sandbox.ok(r#"cdm-read "$DB" --table flaky --plain"#);
    let mut records = sorted_lines(&records);
    assert_eq!(records.len(), 300);
    records.dedup();
    assert_eq!(records.len(), 300);
}

#[test]
fn a_scan_outlives_the_gateways_connection_to_its_cluster() {
    let Some(db) = Namespace::new() else { return };
    db.insert("slow", &crate::connectors::row_stores::numbered(1..=1000));
    let count = r#"cdm-read "$DB" --table slow --plain >rows; wc -l <rows; sort -u rows | wc -l"#;
    assert_eq!(db.sandbox.ok(count), "1000\n1000\n");
}

#[test]
fn a_link_speaks_framed_and_compact() {
    let Some(db) = Namespace::new() else { return };
    let settings = "transport=framed&protocol=compact&family=cf&row_key=id";
    let url = format!("hbase://127.0.0.1:{}/{}?{settings}", db.server.port + 1, db.name);
    db.sandbox.ok(&format!(
        "(echo id,n; seq -f '%g,1' 500) >t.csv; cdm-link add h '{url}'; cdm-link test h
         cdm-read t.csv | cdm-write @h --parallel 3; cdm-verify t.csv @h --table t"
    ));
    assert_eq!(db.dump("t")["500"], json!({"cf:n": "1"}));
}

#[test]
fn a_field_dates_the_row_and_is_not_stored() {
    let Some(db) = Namespace::new() else { return };
    db.sandbox.write("t.csv", "a,b,at,x,y\n1,2,5,v,\n");
    let write = r#"cdm-read t.csv | cdm-write "$DB" --key a,b --hbase-separator - --hbase-timestamp at"#;
    db.sandbox.fails(write, 2, "--mode upsert");
    db.sandbox.ok(&format!("{write} --mode upsert --hbase-nulls empty"));
    assert_eq!(
        db.eval("result = repr(list(db.table('t').scan(include_timestamp=True)))"),
        "[(b'1-2', {b'cf:x': (b'v', 5), b'cf:y': (b'', 5)})]"
    );
}

turns::cases!(Namespace::new());
turns::cases!(@ Namespace::new(), appends_take_turns, a_rival_is_kept_out("--mode append"));
turns::cases!(@ Namespace::new(), skips_take_turns, a_rival_is_kept_out("--mode skip"));

#[test]
fn shards_that_bring_one_key_write_it_once() {
    let Some(db) = Namespace::new() else { return };
    db.insert("t", &[(0, Some(0), None)]);
    db.sandbox.ok(
        r#"mkdir in; for n in 1 2 3 4 5 6 7 8; do (echo id,n; seq -f "%g,$n" 300) >in/$n.csv; done
        for i in 0 1 2; do
          cdm-read in/ --shard $i/3 --as-table t | cdm-write "$DB" --key id --mode skip >receipt$i & jobs="$jobs $!"
        done
        for job in $jobs; do wait $job; done"#,
    );
    let written = |shard| {
        let text = db.sandbox.read(&format!("receipt{shard}"));
        let mut lines = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        lines.find_map(|line| line["written"].as_u64()).unwrap()
    };
    assert_eq!((0..3).map(written).sum::<u64>(), 300);
}

#[test]
fn versions_past_a_familys_limit_and_keys_that_run_together_are_rejects() {
    let Some(db) = Namespace::new() else { return };
    db.eval("db.create_table('t', {'cf': {'max_versions': 1}})");
    let write = r#"cdm-read t.csv --max-errors 1 | cdm-write "$DB" --mode upsert"#;
    db.sandbox.write("t.csv", "_key,_column,_timestamp,_value\nr,cf:a,1,x\nr,cf:a,2,y\n");
    db.sandbox.fails(write, 0, "--hbase-versions 1");
    assert!(db.sandbox.ok(&format!("{write} --hbase-versions 1")).contains(r#""rejected":0"#));
    db.sandbox.write("t.csv", "a,b,v\n1,23,x\n12,3,y\n");
    db.sandbox.fails(&format!("{write} --key a,b --hbase-separator ''"), 0, "the same row key");
    assert_eq!(db.dump("t"), json!({"r": {"cf:a": "y"}, "123": {"cf:v": "x"}}));
}

#[test]
fn an_account_that_is_denied_claims_adds_rows_only_if_it_is_alone() {
    let Some(mut db) = Namespace::new() else { return };
    db.name.insert_str(0, "denied");
    db.eval("db.create_table('cdm_claims', {'c': {}}); db.create_table('t', {'cf': {}})");
    let load = |id: u32, read: &str, write: &str| {
        db.sandbox.write("t.csv", format!("id,n\n{id},1\n"));
        format!("cdm-read t.csv {read} | cdm-write '{}' {write}", db.url())
    };
    for (id, read, write) in [(1, "", ""), (2, "", "--mode skip"), (3, "--shard 0/1", "--mode skip")] {
        let outcome = db.sandbox.run(&load(id, read, write));
        assert!(outcome.status != 0 && outcome.stderr.contains("--hbase-unclaimed"), "{outcome:?}");
        assert_eq!(db.dump("t")[id.to_string()], Value::Null);
        db.sandbox.ok(&load(id, read, &format!("{write} --hbase-unclaimed")));
    }
    db.sandbox.ok(&load(4, "", "--mode upsert"));
    let row = json!({"cf:n": "1"});
    assert_eq!(db.dump("t"), json!({"1": row, "2": row, "3": row, "4": row}));
}

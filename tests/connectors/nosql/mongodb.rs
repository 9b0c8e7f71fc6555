use serde_json::{Value, json};

use super::{CUT_STREAM, python, serial, sorted_lines, turns};
use crate::connectors::row_stores::{Row, Store, conformance};
use crate::support::{Sandbox, Server, server};

/// A new database, which is `$DB` in its sandbox and `db` in Python.
struct Database {
    server: Server,
    name: String,
    sandbox: Sandbox,
}

impl Database {
    fn new() -> Option<Self> {
        let name = format!("test{}_{}", std::process::id(), serial());
        let mut database = Self { server: server("mongodb")?, name, sandbox: Sandbox::new() };
        database.sandbox = Sandbox::new().env("DB", database.url());
        Some(database)
    }

    fn client(&self, code: &str, args: Value) -> Value {
        let prelude = format!(
            "import datetime, pymongo, uuid\nfrom bson import *\nfrom bson.raw_bson import RawBSONDocument\n\
             db = pymongo.MongoClient('{}', datetime_conversion='DATETIME_AUTO').get_database()",
            self.url()
        );
        python(&self.sandbox, &format!("{}/python", self.server.directory.display()), &prelude, code, args)
    }

    fn eval(&self, code: &str) -> Value {
        self.client(code, Value::Null)
    }
}

impl Store for Database {
    fn url(&self) -> String {
        format!("mongodb://root:testpw@127.0.0.1:{}/{}?authSource=admin", self.server.port, self.name)
    }

    fn insert(&self, table: &str, rows: &[Row]) {
        let code = "db[args[0]].create_index('id', unique=True)\n\
                    db[args[0]].insert_many({'id': Int64(i), 'n': n, 'name': name} for i, n, name in args[1])";
        self.client(code, json!([table, rows]));
    }

    fn select(&self, table: &str, columns: &[&str]) -> Option<Vec<Vec<Option<String>>>> {
        let code = "if args[0] in db.list_collection_names():\n  \
                    result = [[None if d.get(c) is None else str(d[c]) for c in args[1]] for d in db[args[0]].find()]";
        serde_json::from_value(self.client(code, json!([table, columns]))).unwrap()
    }

    fn name_is_parameter(&self) -> Vec<&'static str> {
        vec![
            r#"{name: "%{v}"}"#,
            "{name: '%{v}'}",
            "{name: %{v}}",
            "{name: /^%{v}$/}",
            r#"{$where: "this.name == '%{v}'"}"#,
        ]
    }

    fn at_least(&self, column: &str, least: i64) -> String {
        format!("{{{column}: {{$gte: {least}}}}}")
    }

    /// The suite's times have microseconds, its widest decimal has 38 digits, and a date comes back as an instant.
    fn holds(&self, case: &str) -> bool {
        !["timestamp", "timestamptz", "date", "decimal(38,10)", "json"].contains(&case)
    }
}

conformance!(
    Database::new(),
    lacks: statements, replace_where, transactions, columns, time_cursor, shared_zone_rules
);

#[test]
fn a_copy_keeps_every_type_byte_for_byte() {
    let Some(db) = Database::new() else { return };
    db.eval(
        "values = [ObjectId('0' * 22 + 'aa'), '0' * 22 + 'aa', 1, Int64(1), 2**40, 1.0, -0.0, 1e300, float('inf'), None, True,
  Decimal128('1.10'), Decimal128('1E+3'), Decimal128('NaN'), datetime.datetime(1969, 1, 2, 3, 4, 5, 6000), DatetimeMS(-2**62),
  b'\\0\\xff', Binary(b'old', 2), Binary(b'x', 0x80), Binary.from_uuid(uuid.UUID(int=7)), Regex('a.b', 'i'), Timestamp(4, 5),
  Code('f()'), Code('f()', {'x': Int64(1)}), MinKey(), MaxKey(), {'_cdm': 'null'}, {'a.b': [Int64(2), {'c': 1.0}]}, []]
db.a.insert_many({'_id': i, 'mixed': v, 'nested': [v], f'own{i}': v} for i, v in enumerate(values))
db.a.insert_many({'_id': v} for v in values[:2])",
    );
    db.sandbox.ok(r#"cdm-read "$DB" --table a | cdm-write "$DB" --table b
        cdm-read "$DB" --table a --parallel 4 | cdm-write "$DB" --table c --mode upsert --parallel 2
        cdm-verify <(cdm-read "$DB" --table a) <(cdm-read "$DB" --table b)"#);
    let raw = "raw = lambda name: sorted(d.raw for d in db.get_collection(name, CodecOptions(RawBSONDocument)).find())";
    assert_eq!(
        db.eval(&format!("{raw}\nresult = [len(raw('a')), raw('a') == raw('b'), raw('a') == raw('c')]")),
        json!([31, true, true])
    );
}

#[test]
fn no_field_is_lost_and_values_become_natural() {
    let Some(db) = Database::new() else { return };
    db.eval(
        "db.t.insert_many([{'_id': ObjectId('0' * 24), 'a': 1, 'b': 2}] + [{'_id': i, 'a': Int64(4)} for i in range(1500)]
  + [{'_id': 'last', 'a': 7, 'late': {'at': datetime.datetime(2024, 3, 1), 'price': Decimal128('1.10')}}])",
    );
    let csv = db.sandbox.ok(r#"cdm-read "$DB" --table t | cdm-write - --format csv | sed -n '1,3p;$p'"#);
    let late = r#""{""at"":""2024-03-01T00:00:00Z"",""price"":1.10}""#;
    assert_eq!(csv, format!("_id,a,b,late\n{},1,2,\n0,4,,\nlast,7,,{late}\n", "0".repeat(24)));
    db.sandbox
        .ok(r#"cdm-read "$DB" --table t | cdm-write sqlite:copy; cdm-verify "$DB" sqlite:copy --table t"#);
    db.sandbox.fails(r#"cdm-read "$DB" --table t --mongo-sample 1 >/dev/null"#, 1, "--mongo-sample");
}

#[test]
fn the_shells_filters_and_time_macros_select() {
    let Some(db) = Database::new() else { return };
    db.eval("db.t.insert_many({'_id': h, 'x': 'john' if h else 'ann', 'z': h * 2, 'ts': datetime.datetime(2024, 3, 1, h)} for h in range(3))");
    let read = |filter: &str| {
        db.sandbox
            .write("filter", filter)
            .ok(r#"cdm-read "$DB" --table t --now '2024-03-01 03:00' --where "$(cat filter)" --plain"#)
    };
    assert_eq!(read(r#"{ x : "john" }, { z : 1 }"#), "{\"_id\":1,\"z\":2}\n{\"_id\":2,\"z\":4}\n");
    let last_hour =
        r#"{"ts":{$gte:ISODate("${dateformat(yyyy-MM-dd'T'HH:mm:ss.SSS'Z',-1,HOUR)}")}}, {_id: 1}"#;
    assert_eq!(read(last_hour), "{\"_id\":2}\n");
}

#[test]
fn a_file_of_mongoexport_gives_the_values_that_it_spells() {
    let Some(db) = Database::new() else { return };
    let line = r#"{"_id":{"$oid":"0000000000000000000000aa"},"at":{"$date":"2024-03-01T08:00:00Z"},"l":[{"n":{"$numberLong":"5"}}]}"#;
    db.sandbox.write("t.json", line);
    for mode in ["append", "upsert"] {
        db.sandbox.ok(&format!(r#"cdm-read t.json | cdm-write "$DB" --mode {mode}"#));
        let found = db.eval("result = [[repr(d['_id']), d['at'].hour, d['l']] for d in db.t.find()]");
        assert_eq!(found, json!([["ObjectId('0000000000000000000000aa')", 8, [{"n": 5}]]]));
    }
    db.eval("db.u.insert_one({**db.t.find_one(), '_id': '0000000000000000000000aa'}); result = 0");
    let verify = r#"cdm-verify <(cdm-read "$DB" --table t) <(cdm-read "$DB" --table u) --key at"#;
    db.sandbox.fails(verify, 1, "is ObjectId in A and string in B");
    assert!(db.sandbox.ok(&format!("{verify} || true")).contains(r#""a_type":"ObjectId","b_type":"string""#));
}

#[test]
fn an_upsert_of_a_csv_export_keeps_documents_arrays_and_object_ids() {
    let Some(db) = Database::new() else { return };
    db.eval(
        "db.t.insert_one({'name': 'old', 'sub': {'city': 'Ulm', 'at': datetime.datetime(2024, 3, 1), 'x': 1.0}, \
         'tags': ['a', ObjectId()], 'owner': ObjectId(), 'note': '[1]'})",
    );
    let stored = || db.eval("result = repr(list(db.t.find()))").as_str().unwrap().to_string();
    let expected = stored().replace("'old'", "'new'");
    db.sandbox.ok(r#"cdm-read "$DB" --table t | cdm-write t.csv; sed -i s/,old,/,new,/ t.csv"#);
    let upsert =
        |read: &str, write: &str| format!(r#"cdm-read t.csv {read} | cdm-write "$DB" --mode upsert {write}"#);
    for flags in ["", "--mongo-replace"] {
        db.sandbox.ok(&upsert("", flags));
        assert_eq!(stored(), expected);
    }
    db.sandbox.ok("sed -i s/Ulm/Bonn/ t.csv");
    assert!(db.sandbox.run(&upsert("", "")).stderr.contains("text would replace the document"));
    assert_eq!(stored(), expected);
    db.sandbox.ok(&upsert("--type sub=json", ""));
    assert_eq!(db.eval("result = db.t.find_one()['sub']['city']"), "Bonn");
}

#[test]
fn a_guessed_type_gives_way_to_the_collections() {
    let Some(db) = Database::new() else { return };
    db.eval(
        "db.t.insert_many([{'_id': n, 'zip': '12345', 'at': '2024-03-01 10:00:00', 'flag': 'true', 'n': 1, 'x': 1.5, \
         'b': b'hi', 'any': any} for n, any in [('a', 5), ('b', '6')]])",
    );
    let stored = || {
        db.eval("result = [[[k, type(v).__name__, str(v)] for k, v in d.items()] for d in db.t.find().sort('_id')]")
    };
    let expected = stored();
    db.sandbox
        .ok(r#"cdm-read "$DB" --table t | cdm-write t.csv; cdm-read "$DB" --table t | cdm-write t.ndjson
        cdm-read t.csv --zone Asia/Shanghai | cdm-write "$DB" --mode upsert"#);
    assert_eq!(stored(), expected);
    db.sandbox.ok(r#"cdm-read t.ndjson | cdm-write "$DB" --mode replace"#);
    assert_eq!(stored(), expected);
    db.sandbox.write("t.csv", "_id,zip,n,x\n3,777,5000000000,0.12345678901234567890123\n");
    db.sandbox.write("u.ndjson", "{\"_id\":4,\"zip\":777}\n").write("v.csv", "_id,zip\n5,777\n");
    db.sandbox.ok(
        r#"cdm-read t.csv | cdm-write "$DB"; cdm-read v.csv --type zip=int32 | cdm-write "$DB" --table t"#,
    );
    assert_eq!(db.eval("result = db.t.delete_many({'_id': 5, 'zip': 777}).deleted_count"), 1);
    db.sandbox.ok(r#"cdm-read u.ndjson | cdm-write "$DB" --table t"#);
    assert_eq!(
        db.eval("result = [[d['zip'], d.get('n'), str(d.get('x'))] for d in db.t.find({'_id': {'$gt': 2}}).sort('_id')]"),
        json!([["777", 5_000_000_000_i64, "0.12345678901234567890123"], [777, null, "None"]])
    );
}

#[test]
fn times_and_documents_are_stored_exactly_or_rejected() {
    let Some(db) = Database::new() else { return };
    let rows =
        "id,at,doc\n1,2024-03-31 02:30:00.125,\"{\"\"$oid\"\":1.5}\"\n2,2024-03-31 02:30:00.000789,{}\n";
    let load = r#"TZ=Europe/Berlin cdm-read t.csv --type at=timestamp --type doc=json --max-errors 1 | cdm-write "$DB""#;
    db.sandbox.write("t.csv", rows).fails(load, 0, "finer than the milliseconds");
    assert_eq!(
        db.eval("result = list(db.t.find({}, {'_id': 0}))"),
        json!([{"id": 1, "at": "2024-03-31 02:30:00.125000", "doc": {"$oid": 1.5}}])
    );
    let back = db
        .sandbox
        .ok(r#"cdm-read "$DB" --table t --where '{}, {at: 1, _id: 0}' --type at=timestamp --plain"#);
    assert_eq!(back, "{\"at\":\"2024-03-31 02:30:00.125\"}\n");
}

#[test]
fn each_refused_document_is_a_reject_and_a_rerun_adds_nothing() {
    let Some(db) = Database::new() else { return };
    db.eval("db.create_collection('t', validator={'n': {'$lt': 100}}).create_index('id', unique=True)");
    db.sandbox.write("t.csv", "id,n\n1,1\n2,200\n3,3\n1,4\n");
    let load = r#"cdm-read t.csv --max-errors 2 | cdm-write "$DB" --key id"#;
    assert!(db.sandbox.ok(load).contains(r#""written":2,"filtered":0,"rejected":2,"skipped":0"#));
    assert!(db.sandbox.ok(load).contains(r#""written":0,"filtered":0,"rejected":2,"skipped":2"#));
}

#[test]
fn an_upsert_takes_names_and_values_literally() {
    let Some(db) = Database::new() else { return };
    db.eval("db.t.insert_one({'_id': 1, 'id': 'kept', 'other': 1})");
    let records = "{\"id\":{\"$ne\":0},\"v\":1}\n{\"id\":\"kept\",\"a.b\":\"$other\"}\n";
    db.sandbox.write("t.ndjson", records).ok(r#"cdm-read t.ndjson | cdm-write "$DB" --mode upsert --key id"#);
    assert_eq!(
        db.eval("result = db.t.find_one({'_id': 1})"),
        json!({"_id": 1, "id": "kept", "other": 1, "a.b": "$other"})
    );
}

#[test]
fn a_failed_replace_leaves_the_collection_and_a_whole_one_keeps_its_indexes() {
    let Some(db) = Database::new() else { return };
    db.eval("db.t.insert_one({'id': 0}); db.t.create_index('n', name='by_n')");
    let state =
        "result = [db.list_collection_names(), db.t.count_documents({}), sorted(db.t.index_information())]";
    db.sandbox.fails(
        &format!(r#"{CUT_STREAM} | cdm-write "$DB" --mode replace"#),
        1,
        "nothing was committed",
    );
    assert_eq!(db.eval(state), json!([["t"], 1, ["_id_", "by_n"]]));
    db.sandbox.ok(r#"cdm-read t.csv | cdm-write "$DB" --mode replace"#);
    assert_eq!(db.eval(state), json!([["t"], 3000, ["_id_", "by_n"]]));
}

#[test]
fn workers_split_ids_of_mixed_types() {
    let Some(db) = Database::new() else { return };
    db.eval("db.t.insert_many({'_id': [i, str(i), ObjectId()][i % 3], 'n': i} for i in range(90))");
    let read = |flags| db.sandbox.ok(&format!(r#"cdm-read "$DB" --table t --columns n --plain {flags}"#));
    assert_eq!(sorted_lines(&read("--parallel 7")), sorted_lines(&read("")));
}

#[test]
fn tls_is_verified_and_passwords_stay_secret() {
    let Some(db) = Database::new() else { return };
    db.eval("db.t.insert_one({'_id': 1})");
    let read = |ca: &str| {
        let url = db.url().replace("127.0.0.1", "localhost");
        format!(
            "cdm-read '{url}&tls=true&timeout=15s&ca={}/{ca}.pem' --table t --plain",
            db.server.directory.display()
        )
    };
    assert_eq!(db.sandbox.ok(&read("ca")), "{\"_id\":1}\n");
    db.sandbox.fails(&read("other-ca"), 1, "certificate");
    let stderr = db.sandbox.fails(&read("ca").replace("testpw", "wrongpw"), 1, "Authentication failed");
    assert!(!stderr.contains("wrongpw"));
}

#[test]
fn an_object_that_repeats_a_key_is_a_reject() {
    let Some(db) = Database::new() else { return };
    db.sandbox.fails(r#"echo '{"j":{"a":1,"a":2}}' | cdm-write "$DB" --table t"#, 1, "repeats a key");
}

turns::cases!(Database::new());

#[test]
fn ids_that_look_alike_stay_apart_in_any_target() {
    let Some(db) = Database::new() else { return };
    db.eval(
        "hex = '0' * 22 + 'aa'
ids = [1, '1', 1.5, '1.5', ObjectId(hex), hex, 'k', {'a': ObjectId(hex)}, {'a': hex}]
db.t.insert_many({'_id': id, 'n': n} for n, id in enumerate(ids)); db.u.insert_many({'_id': id} for id in ids[:6])",
    );
    db.sandbox.ok(r#"cdm-read "$DB" --table t --table u | cdm-write sqlite:copy --mode upsert
        cdm-verify "$DB" sqlite:copy --table t --table u
        cdm-read "$DB" --table t | cdm-write "$DB" --table same --mode upsert"#);
    assert_eq!(db.sandbox.ok("cdm-read sqlite:copy --table '*' --plain | wc -l"), "15\n");
    assert_eq!(db.eval("result = list(db.t.find().sort('n')) == list(db.same.find().sort('n'))"), true);
    let texts = db.sandbox.ok(r#"cdm-read "$DB" --table u --type _id=string --plain | head -n 5"#);
    let expected =
        [r#"1"#, r#"{\"$string\":\"1\"}"#, "1.5", r#"{\"$string\":\"1.5\"}"#, "0000000000000000000000aa"];
    assert_eq!(texts, expected.map(|id| format!("{{\"_id\":\"{id}\"}}\n")).concat());
}

#[test]
fn a_collation_does_not_merge_keys() {
    let Some(db) = Database::new() else { return };
    db.eval("db.create_collection('t', collation={'locale': 'en', 'strength': 1}).insert_one({'_id': 'é.a', 'n': 0})");
    for mode in ["upsert", "skip"] {
        let load = format!(r#"cdm-read t.csv --max-errors 1 | cdm-write "$DB" --mode {mode}"#);
        assert!(db.sandbox.write("t.csv", "_id,n\né.a,1\nE.A,2\n").ok(&load).contains(r#""rejected":1"#));
        assert_eq!(db.eval("result = list(db.t.find())"), json!([{"_id": "é.a", "n": 1}]));
    }
}

#[test]
fn a_new_collection_gets_the_options_and_indexes_that_still_hold() {
    let Some(db) = Database::new() else { return };
    db.eval(
        "now = datetime.datetime.now()
t = db.create_collection('t', validator={'n': {'$gte': Int64(0)}}, collation={'locale': 'fr', 'strength': 2})
t.create_index('mail', unique=True); t.create_index('at', expireAfterSeconds=10**6)
t.insert_one({'n': 1, 'mail': 'a', 'at': now})
db.create_collection('c', capped=True, size=4096, max=5).insert_one({'n': 1})
db.create_collection('k', clusteredIndex={'key': {'_id': 1}, 'unique': True}).insert_one({'n': 1})
db.create_collection('s', timeseries={'timeField': 'at', 'metaField': 'm'}, expireAfterSeconds=10**6).insert_one({'at': now, 'm': 1})",
    );
    db.sandbox.ok(
        r#"cdm-read "$DB" --table '*' | cdm-write "$DB" --table '${tableName}2'
        cdm-read "$DB" --table t | cdm-map --rename mail=email --drop n,at | cdm-write "$DB" --table t3 --mode replace"#,
    );
    let found = db.eval(
        "made = lambda name: [db[name].options(), db[name].index_information() if name[0] == 't' else None, db[name].count_documents({})]
result = [made(name) == made(name + '2') for name in 'tcks'] + [sorted(db.t3.options()), sorted(db.t3.index_information())]",
    );
    assert_eq!(found, json!([true, true, true, true, ["collation"], ["_id_", "email_1"]]));
}

#[test]
fn the_files_of_gridfs_are_not_read_without_their_chunks() {
    let Some(db) = Database::new() else { return };
    db.eval("import gridfs; gridfs.GridFS(db).put(b'content', _id=1)");
    db.sandbox.fails(r#"cdm-read "$DB" --table fs.files"#, 1, "--table fs.chunks");
    db.sandbox.ok(r#"cdm-read "$DB" --table fs.files --visible-only
        cdm-read "$DB" --table fs.files --table fs.chunks | cdm-write "$DB" --table 'x${tableName}'"#);
    assert_eq!(db.eval("import gridfs; result = gridfs.GridFS(db, 'xfs').get(1).read().decode()"), "content");
}

#[test]
fn an_account_with_the_role_read_write_replaces() {
    let Some(db) = Database::new() else { return };
    db.eval("db.command('createUser', 'etl', pwd='pw', roles=['readWrite'])");
    let url = format!(
        "mongodb://etl:pw@127.0.0.1:{}/{}?readPreference=secondaryPreferred",
        db.server.port, db.name
    );
    let load = format!("cdm-read t.csv | cdm-write '{url}' --mode replace >r");
    let script = format!("{load}; {load}; cdm-read '{url}' --table '*' --columns id --plain");
    assert_eq!(db.sandbox.write("t.csv", "id\n1\n").ok(&script), "{\"id\":1}\n");
    assert_eq!(db.eval("result = db.list_collection_names()"), json!(["t"]));
}

#[test]
fn an_account_with_one_collection_reads_it_but_is_not_told_that_it_has_all() {
    let Some(db) = Database::new() else { return };
    db.eval(
        "db.t.insert_one({'_id': 1}); db.u.insert_one({'_id': 2})
db.command('createRole', 'one', roles=[], privileges=[{'resource': {'db': db.name, 'collection': 't'}, 'actions': ['find']}])
db.command('createUser', 'etl', pwd='pw', roles=['one'])",
    );
    let read = format!("cdm-read mongodb://etl:pw@127.0.0.1:{}/{} --plain --table", db.server.port, db.name);
    db.sandbox.fails(&format!("{read} '*'"), 1, "--visible-only");
    assert_eq!(db.sandbox.ok(&format!("{read} t; {read} '*' --visible-only")), "{\"_id\":1}\n".repeat(2));
    let copy = |flag| format!(r#"{} t {flag} | cdm-write "$DB" --table copy"#, read.replace("--plain ", ""));
    db.sandbox.fails(&copy(""), 1, "may not see the options and indexes");
    db.sandbox.ok(&format!("{}; {}", copy("--visible-only"), copy("")));
    assert_eq!(db.eval("result = list(db.copy.find())"), json!([{"_id": 1}]));
}

#[test]
fn a_cursor_over_mixed_types_loses_no_document() {
    let Some(db) = Database::new() else { return };
    let run = "cdm-read $DB --table t --cursor _id --state s | tee sent | cdm-write lake/ --format ndjson --mode append \
               | cdm-mark done --state s; grep -c '^{\"_id' sent";
    for (ids, count) in [("['k', *range(1500)]", "1501\n"), ("[1500, 'a', Int64(1501), ObjectId()]", "4\n")] {
        db.eval(&format!("db.t.insert_many({{'_id': id}} for id in {ids})"));
        assert!(db.sandbox.ok(run).ends_with(count));
    }
}

/// Starts a primary and a secondary of its own, which end with the script.
const REPLICA_SET: &str = "import atexit, os, subprocess, time
program, ports = db.client.admin.command('getCmdLineOpts')['argv'][0], [db.client.address[1] + n for n in (11, 12)]
flags = '--replSet rs --bind_ip 127.0.0.1 --nounixsocket --wiredTigerCacheSizeGB 0.25 --oplogSize 10'.split()
for port in ports: os.mkdir(str(port))
servers = [subprocess.Popen([program, *flags, '--port', str(port), '--dbpath', str(port)], stdout=subprocess.DEVNULL) for port in ports]
atexit.register(lambda: [(server.kill(), server.wait()) for server in servers])
members = [pymongo.MongoClient('127.0.0.1', port, directConnection=True, serverSelectionTimeoutMS=300000) for port in ports]
members[1].admin.command('ping')
hosts = [{'_id': n, 'host': f'127.0.0.1:{port}', 'priority': 1 - n, 'votes': 1 - n} for n, port in enumerate(ports)]
members[0].admin.command('replSetInitiate', {'_id': 'rs', 'members': hosts})
while not (members[0].is_primary and members[1].admin.command('hello')['secondary']): time.sleep(0.2)
";

#[test]
fn a_read_goes_to_the_member_that_read_preference_names() {
    let Some(db) = Database::new() else { return };
    let reads = db.eval(&format!(
        "{REPLICA_SET}members[0].d.t.with_options(write_concern=pymongo.WriteConcern(2)).insert_one({{'_id': 1}})
for member in members: member.d.command('profile', 2)
url = f'mongodb://127.0.0.1:{{ports[0]}}/d?replicaSet=rs&readPreference=secondary'
rows = subprocess.check_output(['cdm-read', url, '--table', 't', '--plain'], text=True)
result = [rows] + [member.d.system.profile.count_documents({{'command.find': 't'}}) > 0 for member in members]"
    ));
    assert_eq!(reads, json!(["{\"_id\":1}\n", false, true]));
}

#[test]
fn a_look_alike_id_that_comes_later_overwrites_nothing() {
    let Some(db) = Database::new() else { return };
    db.eval("db.t.insert_one({'_id': '1', 'n': 1})");
    let run =
        r#"cdm-read "$DB" --table t --cursor n --state s | cdm-write sqlite:copy | cdm-mark done --state s"#;
    let copied = || db.sandbox.ok("cdm-read sqlite:copy --table t --columns n --plain | sort");
    db.sandbox.ok(run);
    db.eval("db.t.insert_one({'_id': 1, 'n': 2})");
    db.sandbox.fails(run, 1, "remove the state file");
    let window = r#"cdm-read "$DB" --table t --where '{n: 2}' | cdm-write sqlite:copy --mode upsert"#;
    db.sandbox.fails(window, 1, "select both");
    assert_eq!(copied(), "{\"n\":1}\n");
    let other = db.sandbox.ok(r#"cdm-read "$DB" --table t --where '{n: 1}' --columns _id --plain"#);
    assert!(other.contains("$string"), "{other}");
    db.sandbox.ok(&format!("rm s copy; {run}; {run}"));
    assert_eq!(copied(), "{\"n\":1}\n{\"n\":2}\n");
}

#[test]
fn a_time_cursor_finds_a_late_row_however_old_its_time() {
    let Some(db) = Database::new() else { return };
    let add = |day: u32, count: u32| {
        db.eval(&format!(
            "db.t.insert_many({{'at': datetime.datetime(2024, 3, {day})}} for _ in range({count}))"
        ));
        db.sandbox.ok(
            r#"cdm-read "$DB" --table t --cursor at --state s | cdm-write out/ --format csv --mode append |
            cdm-mark done --state s"#,
        );
    };
    add(1, 1);
    add(3, 1500);
    add(2, 1);
    assert_eq!(
        db.sandbox.ok("tail -qn +2 out/*.csv | wc -l; cat out/*.csv | grep -c 2024-03-02"),
        "1502\n1\n"
    );
}

#[test]
fn times_without_a_zone_are_in_the_one_that_is_given() {
    let Some(db) = Database::new() else { return };
    db.sandbox.write("t.csv", "_id,at\n1,2024-03-01 10:00:00\n");
    for mode in ["append", "upsert", "replace"] {
        db.sandbox.ok(&format!(
            r#"cdm-read t.csv --zone Asia/Shanghai | cdm-write "$DB" --table {mode} --mode {mode}"#
        ));
        assert_eq!(
            db.eval(&format!("result = db['{mode}'].find_one()['at']")),
            "2024-03-01 02:00:00",
            "{mode}"
        );
    }
    let read = r#"cdm-read "$DB" --table append --type at=timestamp --zone Asia/Shanghai --plain"#;
    assert_eq!(db.sandbox.ok(read), "{\"_id\":1,\"at\":\"2024-03-01 10:00:00\"}\n");
}

#[test]
fn an_export_that_is_loaded_back_finds_its_documents() {
    let Some(db) = Database::new() else { return };
    db.eval(
        "ids = [ObjectId(), 7, 'k', Binary.from_uuid(uuid.UUID(int=7)), b'\\xff', datetime.datetime(2020, 1, 1), {'a': 1}]
db.t.insert_many({'_id': id, 'v': 'old'} for id in ids)",
    );
    let receipts = db.sandbox.ok(r#"cdm-read "$DB" --table t | cdm-write t.csv >r
        for mode in append skip; do cdm-read t.csv | cdm-write "$DB" --mode $mode; done
        sed -i s/old/new/ t.csv
        cdm-read t.csv | cdm-write "$DB" --mode upsert >r
        cdm-read t.csv | cdm-write "$DB" --mode upsert --mongo-replace >r"#);
    assert_eq!(
        receipts.matches(r#""written":0,"filtered":0,"rejected":0,"skipped":7"#).count(),
        2,
        "{receipts}"
    );
    assert_eq!(db.eval("result = [d['v'] for d in db.t.find()]"), json!(["new"; 7].to_vec()));
}

#[test]
fn a_key_whose_guessed_type_changes_is_still_one_key() {
    let Some(db) = Database::new() else { return };
    let load = |table: &str, key: &str, rows: &str| {
        format!(
            r#"printf 'n,code,v\n{rows}\n' >{table}.csv; cdm-read {table}.csv | cdm-write "$DB" --mode upsert --key {key}"#
        )
    };
    let (numbers, texts) = (r"1,123,a", r"1,123,b\n1,0123,c");
    for step in
        [("t", "code", numbers), ("t", "code", texts), ("u", "n,code", texts), ("u", "n,code", numbers)]
    {
        db.sandbox.ok(&load(step.0, step.1, step.2));
    }
    assert_eq!(
        db.eval("result = [[[d['code'], d['v']] for d in c.find().sort('v')] for c in (db.t, db.u)]"),
        json!([[[123, "b"], ["0123", "c"]], [["123", "a"], ["0123", "c"]]])
    );
    db.eval("db.t.insert_one({'code': '123'})");
    db.sandbox.fails(&load("t", "code", numbers), 1, "either of two stored ones");
}

#[test]
fn an_increment_of_whole_documents_removes_what_the_source_has_lost() {
    let Some(db) = Database::new() else { return };
    db.eval("db.t.insert_one({'_id': 1, 'ts': 2, 'v': 3})\nfor name in 'abcde': db[name].insert_one({'_id': 1, 'ts': 1, 'mail': 'x'})");
    db.sandbox.ok(r#"increment() { cdm-read "$DB" --table t --cursor ts --state "$@"; }
        increment a | cdm-write "$DB" --table a >r
        increment b --columns _id,ts | cdm-write "$DB" --table b >r
        increment c --where '{}, {ts: 1}' | cdm-write "$DB" --table c >r
        increment d | cdm-map --drop v | cdm-write "$DB" --table d >r
        cdm-read "$DB" --table t | cdm-write "$DB" --table e --mode upsert"#);
    let merged = json!({"_id": 1, "ts": 2, "mail": "x"});
    assert_eq!(
        db.eval("result = [db[name].find_one() for name in 'abcde']"),
        json!([{"_id": 1, "ts": 2, "v": 3}, merged, merged, merged, {"_id": 1, "ts": 2, "v": 3, "mail": "x"}])
    );
}

#[test]
fn verify_tells_a_value_from_its_text() {
    let Some(db) = Database::new() else { return };
    db.eval(
        "hex = '5f' * 12
row = lambda **other: {'_id': 1, 'o': ObjectId(hex), 'at': datetime.datetime(2020, 1, 1), 'in': [ObjectId(hex)], **other}
for name, other in dict(t={}, o={'o': hex}, at={'at': '2020-01-01T00:00:00Z'}, nested={'in': [hex]}).items(): db[name].insert_one(row(**other))",
    );
    let statuses = db.sandbox.ok(r#"cdm-read "$DB" --table t >dump
        for name in t o at nested; do cdm-verify dump "$DB" --table $name >r && echo 0 || echo $?; done
        cdm-verify dump "$DB" --table o --exclude-column o
        cdm-read "$DB" --table t | cdm-write sqlite:copy >r; cdm-verify dump sqlite:copy"#);
    assert_eq!(statuses, "0\n1\n1\n1\n");
}

#[test]
fn a_new_document_from_csv_gets_the_types_of_the_others() {
    let Some(db) = Database::new() else { return };
    let hex = "5f".repeat(12);
    db.sandbox.write("t.csv", format!("_id,sub,owner,note\n2,\"[1,2]\",{hex},[3]\n"));
    for mode in ["append", "skip", "upsert", "replace"] {
        db.eval("db.t.drop(); db.t.insert_one({'_id': 1, 'sub': [0], 'owner': ObjectId(), 'note': 'text'})");
        let load = |read: &str| format!(r#"cdm-read t.csv {read} | cdm-write "$DB" --mode {mode}"#);
        db.sandbox.fails(&load(""), 1, "belongs in \"sub\"");
        db.sandbox.ok(&load("--type sub=json"));
        let found = db.eval("d = db.t.find_one(2); result = [d['sub'], repr(d['owner']), d['note']]");
        assert_eq!(found, json!([[1, 2], format!("ObjectId('{hex}')"), "[3]"]), "{mode}");
    }
}

#[test]
fn an_account_that_may_not_read_neither_doubles_a_key_nor_flattens_a_value() {
    let Some(db) = Database::new() else { return };
    db.eval(
        "db.t.insert_many([{'_id': ObjectId('5f' * 12), 'v': 'old'}, {'_id': 'k', 'v': [1]}])
actions = ['insert', 'update', 'listCollections']
db.command('createRole', 'w', roles=[], privileges=[{'resource': {'db': db.name, 'collection': ''}, 'actions': actions}])
db.command('createUser', 'etl', pwd='pw', roles=['w'])",
    );
    let load = |row: &str| {
        db.sandbox.write("t.csv", format!("_id,v\n{row}\n"));
        format!(
            "cdm-read t.csv | cdm-write mongodb://etl:pw@127.0.0.1:{}/{} --mode upsert",
            db.server.port, db.name
        )
    };
    let twin = format!("{},new", "5f".repeat(12));
    for row in [&twin, "k,[1]"] {
        let outcome = db.sandbox.run(&load(row));
        assert!(outcome.status != 0 && outcome.stderr.contains("--mongo-unchecked"), "{outcome:?}");
    }
    db.sandbox.ok(&load("ann@x,plain"));
    db.sandbox.ok(&format!("{} --mongo-unchecked", load("7,seven")));
    db.eval("db.command('grantRolesToUser', 'etl', roles=['read'])");
    db.sandbox.ok(&load(&twin));
    assert_eq!(
        db.eval("result = [d['v'] for d in db.t.find().sort('_id')]"),
        json!(["seven", "plain", [1], "new"])
    );
}

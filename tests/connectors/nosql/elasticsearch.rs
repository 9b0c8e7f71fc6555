use serde_json::{Value, json};

use super::{CUT_STREAM, python, serial, sorted_lines, turns};
use crate::connectors::row_stores::{Row, Store, conformance};
use crate::support::{Sandbox, Server, repository, server};

/// Indices with a prefix of their own. In the sandbox `$DB` is the server and `$T` an index; in Python that is `t`.
struct Indices {
    server: Server,
    prefix: String,
    sandbox: Sandbox,
}

const PRELUDE: &str = "
import http.client
def ask(method, path, body=None):
    connection = http.client.HTTPConnection('127.0.0.1', port)
    connection.request(method, path, body if isinstance(body, (bytes, type(None))) else json.dumps(body), {'content-type': 'application/json'})
    return json.loads(connection.getresponse().read(), parse_float=str)
def hits(index):
    page = ask('POST', f'/{index}/_search?scroll=1m', {'size': 10000})
    while page['hits']['hits']:
        yield from page['hits']['hits']
        page = ask('POST', '/_search/scroll', {'scroll': '1m', 'scroll_id': page['_scroll_id']})
def documents(index):
    return {hit['_id']: hit['_source'] for hit in hits(index)}
";

impl Indices {
    fn new() -> Option<Self> {
        let prefix = format!("p{}x{}x", std::process::id(), serial());
        let mut indices = Self { server: server("opensearch")?, prefix, sandbox: Sandbox::new() };
        indices.sandbox = Sandbox::new().env("DB", indices.url()).env("T", indices.table("t"));
        Some(indices)
    }

    fn client(&self, code: &str, args: Value) -> Value {
        let prelude = format!("port, t = {}, '{}'{PRELUDE}", self.server.port, self.table("t"));
        python(&self.sandbox, "python3", &prelude, code, args)
    }

    fn eval(&self, code: &str) -> Value {
        self.client(code, Value::Null)
    }

    /// The script, with `$DB` leading through a proxy that has a quirk, on port `$PROXY`.
    fn through(&self, quirk: &str, script: &str) -> String {
        let (proxy, Server { port, directory }) =
            (repository().join("tests/connectors/nosql/search_proxy.py"), &self.server);
        format!(
            "coproc python3 {} {port} {quirk} {} 2>/dev/null; read -r PROXY <&${{COPROC[0]}}\nDB=elasticsearch://127.0.0.1:$PROXY\n{script}\nexit",
            proxy.display(),
            directory.display()
        )
    }
}

impl Store for Indices {
    fn url(&self) -> String {
        format!("opensearch://127.0.0.1:{}?timeout=5m", self.server.port)
    }

    fn insert(&self, table: &str, rows: &[Row]) {
        let code = "lines = [json.dumps(line) + '\\n' for i, n, name in args[1] for line in [{'index': {'_id': str(i)}}, {'id': i, 'n': n, 'name': name}]]\n\
                    assert not ask('POST', f'/{args[0]}/_bulk', ''.join(lines).encode())['errors']";
        self.client(code, json!([table, rows]));
    }

    fn select(&self, table: &str, columns: &[&str]) -> Option<Vec<Vec<Option<String>>>> {
        let code = "if 'error' not in ask('POST', f'/{args[0]}/_refresh'):\n  \
                    result = [[None if d.get(c) is None else str(d[c]) for c in args[1]] for d in documents(args[0]).values()]";
        serde_json::from_value(self.client(code, json!([table, columns]))).unwrap()
    }

    fn name_is_parameter(&self) -> Vec<&'static str> {
        vec![
            r#"{"match_phrase": {"name": "%{v}"}}"#,
            r#"name:"%{v}""#,
            "name:%{v}",
            r#"{"bool": {"filter": [{"match_all": {}}, {"query_string": {"query": "name:%{v}"}}]}}"#,
            r#"{"query_string": {"query": "name:\"%{v}\""}}"#,
        ]
    }

    fn at_least(&self, column: &str, least: i64) -> String {
        json!({"range": {column: {"gte": least}}}).to_string()
    }

    /// An index's name has few characters to choose from, and a document has one kind of null.
    fn holds(&self, case: &str) -> bool {
        !["names", "json"].contains(&case)
    }

    fn table(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }
}

conformance!(
    Indices::new(),
    lacks: statements, replace_where, transactions, columns, time_cursor, cursor, names
);

const LOAD: &str = r#"cdm-read t.csv | cdm-write "$DB" --table $T"#;

#[test]
fn the_four_operations_differ_on_taken_and_free_keys() {
    let Some(db) = Indices::new() else { return };
    db.sandbox.write("t.csv", "id,n\n1,1\n2,2\n");
    for (operation, expected) in [
        ("INDEX", json!({"1": {"id": 1, "n": 1}, "2": {"id": 2, "n": 2}})),
        ("CREATE", json!({"1": {"old": true}, "2": {"id": 2, "n": 2}})),
        ("UPDATE", json!({"1": {"old": true, "id": 1, "n": 1}})),
        ("UPSERT", json!({"1": {"old": true, "id": 1, "n": 1}, "2": {"id": 2, "n": 2}})),
    ] {
        db.eval("ask('DELETE', f'/{t}/_doc/2'); ask('PUT', f'/{t}/_doc/1', {'old': True})");
        let receipt = db.sandbox.ok(&format!("{LOAD} --key id --max-errors 1 --es-operation {operation}"));
        assert_eq!(receipt.contains(r#""rejected":1"#), ["CREATE", "UPDATE"].contains(&operation));
        assert_eq!(db.eval("result = documents(t)"), expected, "{operation}");
    }
}

#[test]
fn an_upsert_replaces_an_object_whole_and_rounds_nothing() {
    let Some(db) = Indices::new() else { return };
    db.eval("ask('PUT', f'/{t}/_doc/1', {'doc': {'stale': 1}})");
    db.sandbox.write("t.ndjson", r#"{"id":1,"doc":{"new":2},"n":0.12345678901234567890123}"#);
    db.sandbox.ok(r#"cdm-read t.ndjson | cdm-write "$DB" --table $T --key id --mode upsert"#);
    assert_eq!(
        db.eval("result = documents(t)['1']"),
        json!({"id": 1, "doc": {"new": 2}, "n": "0.12345678901234567890123"})
    );
}

#[test]
fn a_pipeline_routing_and_a_period_shape_a_new_index() {
    let Some(db) = Indices::new() else { return };
    db.eval("ask('PUT', f'/_ingest/pipeline/{t}', {'processors': [{'uppercase': {'field': 'region'}}]})");
    db.sandbox.write("t.csv", "id,region,at,price\n1,eu,2024-03-01 10:00:00.5,1.10\n");
    let flags = "--es-pipeline $T --es-routing region --es-index-period day --now '2018-12-17 09:00'";
    db.sandbox.ok(&format!(r#"cdm-read t.csv --type at=timestamp | cdm-write "$DB" --table $T {flags}"#));
    let found = db.eval(
        "t += '20181217'\nfields = ask('GET', f'/{t}')[t]['mappings']['properties']\n\
         result = [[hit['_routing'], hit['_source']['region'], hit['_source']['price']] for hit in hits(t)] + [fields[f]['type'] for f in sorted(fields)]",
    );
    assert_eq!(found, json!([["eu", "EU", "1.1"], "date", "long", "double", "text"]));
    db.sandbox.fails(&format!("{LOAD} --key id --mode upsert --es-pipeline $T"), 2, "--es-operation index");
}

#[test]
fn a_copy_keeps_ids_routing_and_field_types() {
    let Some(db) = Indices::new() else { return };
    db.eval(
        "ask('PUT', f'/{t}', {'mappings': {'properties': {'ip': {'type': 'ip'}}}})\n\
         ask('PUT', f'/{t}/_doc/a%2Fb?routing=r', b'{\\n \"ip\": [\"10.0.0.1\"], \"n\": 1.10\\n}')",
    );
    db.sandbox.ok(r#"cdm-read "$DB" --table $T --where 'n:>1' | cdm-write "$DB" --table ${T}2"#);
    let copy = db.eval("t += '2'\nresult = [[hit['_routing'] for hit in hits(t)], documents(t), ask('GET', f'/{t}')[t]['mappings']['properties']['ip']]");
    assert_eq!(copy, json!([["r"], {"a/b": {"ip": ["10.0.0.1"], "n": "1.10"}}, {"type": "ip"}]));
}

#[test]
fn an_index_made_with_meta_version_1_reads_with_its_types() {
    let Some(db) = Indices::new() else { return };
    let sample: Value = serde_json::from_str(include_str!("../../samples/index-mapping-v1.json")).unwrap();
    db.client(
        "ask('PUT', f'/{t}', {'mappings': args}); ask('PUT', f'/{t}/_doc/1', b'{\"amount\":1.10,\"id\":1}')",
        sample,
    );
    let stream = db.sandbox.ok(r#"cdm-read "$DB" --table $T"#);
    assert!(
        stream.contains(r#""key":["id"]"#)
            && stream.contains("decimal(10,2)")
            && stream.contains("\n{\"id\":1,\"amount\":1.10}\n"),
        "{stream}"
    );
}

#[test]
fn a_failed_replace_leaves_the_index_and_a_whole_one_keeps_its_settings_and_aliases() {
    let Some(db) = Indices::new() else { return };
    db.eval("ask('PUT', f'/{t}', {'settings': {'number_of_shards': 2}, 'aliases': {t + 'also': {}}}); ask('PUT', f'/{t}/_doc/0?refresh', {})");
    let state = "result = [ask('GET', f'/{t}also/_count')['count']] + [i['settings']['index']['number_of_shards'] for i in ask('GET', f'/{t}*').values()]";
    db.sandbox.fails(
        &format!(r#"{CUT_STREAM} | cdm-write "$DB" --table $T --mode replace"#),
        1,
        "nothing was committed",
    );
    assert_eq!(db.eval(state), json!([1, "2"]));
    for _ in 0..2 {
        db.sandbox.ok(&format!("{LOAD} --mode replace --parallel 2"));
        assert_eq!(db.eval(state), json!([3000, "2"]));
    }
}

#[test]
fn only_a_busy_item_is_resent_and_a_refused_one_is_a_reject() {
    let Some(db) = Indices::new() else { return };
    db.eval("ask('PUT', f'/{t}', {'mappings': {'properties': {'n': {'type': 'byte'}}}})");
    db.sandbox.write("t.csv", "id,n\n1,1\n2,2\n3,300\n");
    db.sandbox.fails(
        &db.through("busy", &format!("{LOAD} --key id --max-errors 1")),
        0,
        "line 4: the server refused it",
    );
    assert_eq!(db.sandbox.ok("awk '/_bulk/ {print $3}' requests"), "6\n2\n");
    assert_eq!(db.eval("result = sorted(documents(t))"), json!(["1", "2"]));
}

#[test]
fn a_lost_reply_or_a_small_request_limit_makes_no_duplicates() {
    for (quirk, key) in [("lost-reply", ""), ("lost-reply", "--key id"), ("small", "")] {
        let Some(db) = Indices::new() else { return };
        let receipt = db.sandbox.ok(&db.through(quirk, &format!("(echo id; seq 20) >t.csv; {LOAD} {key}")));
        assert!(receipt.contains(r#""written":20"#), "{receipt}");
        assert_eq!(db.eval("result = len(documents(t))"), 20);
    }
}

#[test]
fn a_failed_shard_or_a_time_out_fails_the_read() {
    let Some(db) = Indices::new() else { return };
    db.sandbox.write("t.csv", "id\n1\n").ok(LOAD);
    db.sandbox.fails(&db.through("failed-shard", r#"cdm-read "$DB" --table $T"#), 75, "shards failed");
    db.sandbox.fails(&db.through("timed-out", r#"cdm-read "$DB" --table $T"#), 75, "timed out");
}

#[test]
fn a_dead_host_is_passed_over() {
    let Some(db) = Indices::new() else { return };
    let hosts = format!("DB=opensearch://127.0.0.1:{},127.0.0.1:{}", db.server.port + 49, db.server.port);
    let rows = db
        .sandbox
        .write("t.csv", "id\n1\n2\n")
        .ok(&format!(r#"{hosts}; {LOAD} >/dev/null; cdm-read "$DB" --table $T --plain"#));
    assert_eq!(sorted_lines(&rows), [r#"{"id":1}"#, r#"{"id":2}"#]);
}

#[test]
fn a_server_before_version_7_is_given_the_type() {
    let Some(db) = Indices::new() else { return };
    let both_ways =
        format!(r#"{LOAD} --es-type item >/dev/null; cdm-read "$DB" --table $T --es-type item --plain"#);
    assert_eq!(db.sandbox.write("t.csv", "id\n1\n").ok(&db.through("version-6", &both_ways)), "{\"id\":1}\n");
    db.sandbox.fails(&both_ways, 2, "no document types");
}

#[test]
fn tls_is_verified_and_passwords_stay_secret() {
    let Some(db) = Indices::new() else { return };
    let load = |password: &str, ca: &str| {
        let url = format!(
            "elasticsearch://admin:{password}@localhost:$PROXY?tls=true&ca={}/{ca}.pem",
            db.server.directory.display()
        );
        db.through("secure", &format!("DB=\"{url}\"; {LOAD}"))
    };
    db.sandbox.write("t.csv", "id\n1\n").ok(&load("testpw", "ca"));
    db.sandbox.fails(&load("testpw", "other-ca"), 1, "certificate");
    assert!(!db.sandbox.fails(&load("wrongpw", "ca"), 1, "401").contains("wrongpw"));
    assert_eq!(db.eval("result = len(documents(t))"), 1);
}

turns::cases!(Indices::new());

#[test]
fn a_new_index_gets_the_settings_that_still_hold() {
    let Some(db) = Indices::new() else { return };
    db.eval(
        "fields = {'a': {'type': 'text', 'analyzer': 'own'}, 'n': {'type': 'long'}, 'also': {'type': 'alias', 'path': 'n'}}
settings = {'number_of_shards': 2, 'analysis': {'analyzer': {'own': {'tokenizer': 'whitespace'}}}, 'sort.field': ['n'], 'mapping.depth.limit': 7, 'codec': 'best_compression'}
assert 'error' not in ask('PUT', f'/{t}', {'settings': settings, 'mappings': {'dynamic': False, '_routing': {'required': True}, 'properties': fields}})
ask('PUT', f'/{t}/_doc/1?routing=r', {'a': 'x', 'n': 1, 'free': 1}); ask('PUT', f'/{t}/_doc/2?routing=r', {'n': 2, 'free': {'b': 1}})",
    );
    db.sandbox.ok(r#"cdm-read "$DB" --table $T | cdm-write "$DB" --table ${T}2
        cdm-read "$DB" --table $T | cdm-map --rename n=m | cdm-write "$DB" --table ${T}3 --mode replace
        cdm-read "$DB" --table $T | cdm-map --drop n | cdm-write "$DB" --table ${T}4"#);
    let found = db.eval(
        "def made(name):
    [index] = ask('GET', f'/{name}').values()
    index['mappings'].pop('_meta', None)
    settings = index['settings']['index']
    return [index['mappings'], *(settings.get(k) for k in ['sort', 'analysis', 'mapping', 'number_of_shards', 'codec']), documents(name)]
result = [made(t) == made(t + '2')] + [[made(t + n)[0]['properties'].get('also'), made(t + n)[1]] for n in '34']",
    );
    assert_eq!(found, json!([true, [{"type": "alias", "path": "m"}, {"field": ["m"]}], [null, null]]));
}

#[test]
fn a_template_outranks_cdms_types_and_its_alias_waits_for_the_commit() {
    let Some(db) = Indices::new() else { return };
    db.eval(
        "template = {'mappings': {'properties': {'ip': {'type': 'ip'}}}, 'aliases': {'all' + t: {}}}
ask('PUT', f'/_index_template/{t}', {'index_patterns': [t + '*'], 'template': template})",
    );
    db.sandbox.write("t.csv", "ip\n10.0.0.1\n").ok(&format!("{LOAD} --mode replace; {LOAD} --recreate"));
    let found = db.eval(
        "result = [len(documents('all' + t))] + [i['mappings']['properties']['ip'] for i in ask('GET', f'/{t}*').values()]",
    );
    assert_eq!(found, json!([1, {"type": "ip"}]));
}

#[test]
fn fields_that_source_leaves_out_fail_a_read_and_an_update() {
    let Some(db) = Indices::new() else { return };
    db.eval("ask('PUT', f'/{t}', {'mappings': {'_source': {'excludes': ['big*']}}}); ask('PUT', f'/{t}/_doc/1', {'n': 1, 'big': 2})");
    let read = r#"cdm-read "$DB" --table $T --plain"#;
    db.sandbox.fails(read, 1, "--visible-only");
    db.sandbox.fails(&format!("{read} --columns big"), 1, "--visible-only");
    assert_eq!(db.sandbox.ok(&format!("{read} --columns n")), "{\"n\":1}\n");
    assert_eq!(db.sandbox.ok(&format!("{read} --visible-only")), "{\"_id\":\"1\",\"n\":1}\n");
    db.sandbox.write("t.csv", "_id,n\n1,5\n").fails(
        &format!("{LOAD} --mode upsert"),
        1,
        "--es-operation index",
    );
    db.sandbox.ok(&format!("{LOAD} --mode upsert --es-operation index"));
}

#[test]
fn one_id_in_two_indices_of_an_alias_is_a_reject() {
    let Some(db) = Indices::new() else { return };
    db.eval("for n in 'ab': ask('PUT', f'/{t}{n}', {'aliases': {t: {}}}); ask('PUT', f'/{t}{n}/_doc/1', {'n': n})");
    db.sandbox.fails(r#"cdm-read "$DB" --table $T"#, 1, "another document has its _id");
    assert_eq!(db.sandbox.ok(r#"cdm-read "$DB" --table $T --columns n --plain"#).lines().count(), 2);
}

#[test]
fn a_data_stream_is_created_by_its_template_and_is_listed() {
    let Some(db) = Indices::new() else { return };
    db.eval("ask('PUT', f'/_index_template/{t}', {'index_patterns': [t + '*'], 'data_stream': {}})");
    db.sandbox.write("t.csv", "@timestamp\n2024-03-01T00:00:00Z\n").ok(&format!("{LOAD} --mode fail"));
    assert_eq!(db.sandbox.ok(r#"cdm-read "$DB" --table "$T*" --plain"#).lines().count(), 1);
}

#[test]
fn recent_servers_give_their_vectors_and_own_up_to_their_failure_store() {
    let Some(db) = Indices::new() else { return };
    db.eval("ask('PUT', f'/{t}/_doc/1', {'vector': [1]})");
    let read = r#"cdm-read "$DB" --table $T --plain"#;
    assert_eq!(db.sandbox.ok(&db.through("version-9.2", read)), "{\"_id\":\"1\",\"vector\":[1]}\n");
    db.sandbox.write("t.csv", "id\n1\n").fails(&db.through("failure-store", LOAD), 1, "failure store");
    db.sandbox.ok(&db.through("no-monitor", &format!("{LOAD}; {read}")));
}

const DATE_FIELDS: &str = "ask('PUT', f'/{t}', {'mappings': {'properties': {
    'plain': {'type': 'date'},
    'local': {'type': 'date', 'format': 'yyyy-MM-dd HH:mm:ss||yyyy-MM-dd||epoch_millis'},
    'epoch': {'type': 'date', 'format': 'epoch_second'},
    'day': {'type': 'date', 'format': 'dd/MM/yyyy'},
    'flag': {'type': 'boolean'},
    'doc': {'properties': {'at': {'type': 'date', 'format': 'basic_date'}}}}}})";

#[test]
fn digits_of_a_csv_file_are_text_in_a_text_field() {
    let Some(db) = Indices::new() else { return };
    db.eval("ask('PUT', f'/{t}', {'mappings': {'properties': {'zip': {'type': 'keyword'}}}})");
    db.sandbox.write("t.csv", "id,zip,n\n1,12345,7\n").ok(&format!("{LOAD} --key id"));
    assert_eq!(db.eval("result = documents(t)['1']"), json!({"id": 1, "zip": "12345", "n": 7}));
}

#[test]
fn values_are_written_as_the_mapping_spells_them() {
    let Some(db) = Indices::new() else { return };
    db.eval(DATE_FIELDS);
    let header = "id,plain,local,epoch,day,flag,doc\n";
    let row = r#"1,2024-03-01 10:00:00,2024-03-01T10:00:00Z,2024-03-01T10:00:00Z,2024-03-01,1,"{""at"":[""2024-03-01""]}""#;
    db.sandbox.write("t.csv", format!("{header}{row}\n")).ok(&format!("{LOAD} --key id"));
    let mut expected = json!({"id": 1, "plain": "2024-03-01T10:00:00", "local": 1_709_287_200_000_i64,
        "epoch": 1_709_287_200, "day": "01/03/2024", "flag": true, "doc": {"at": ["20240301"]}});
    assert_eq!(db.eval("result = documents(t)['1']"), expected);

    db.sandbox.ok(&format!("{LOAD} --key id --mode upsert --zone Asia/Shanghai"));
    (expected["plain"], expected["local"]) =
        (json!("2024-03-01T10:00:00+08:00"), json!("2024-03-01 18:00:00"));
    assert_eq!(db.eval("result = documents(t)['1']"), expected);

    db.sandbox.write("t.csv", "epoch\n2024-03-01 10:00:00\n").fails(LOAD, 1, "--zone");
    db.sandbox.write("t.csv", "day\n2024-03-01 10:00:00\n").fails(LOAD, 1, "cannot hold");
}

#[test]
fn times_are_read_by_their_format_and_copied_as_they_were() {
    let Some(db) = Indices::new() else { return };
    db.eval(&format!(
        "{DATE_FIELDS}
ask('PUT', f'/{{t}}/_doc/1', {{'plain': 1709287200000, 'local': '2024-03-01 10:00:00', 'epoch': '1709287200', 'day': '01/03/2024'}})
ask('PUT', f'/{{t}}/_doc/2', {{'plain': '2024-03-01T10:00:00.000', 'local': 1709287200000, 'epoch': '0', 'day': None}})"
    ));
    let script = r#"cdm-read "$DB" --table $T --zone Asia/Shanghai | cdm-write out.csv >receipt; sort out.csv
        cdm-read "$DB" --table $T --parallel 2 --zone Asia/Shanghai | cdm-write "$DB" --table ${T}2 >receipt"#;
    assert_eq!(
        db.sandbox.ok(script),
        "1,2024-03-01,,2024-03-01T10:00:00Z,,2024-03-01 10:00:00,2024-03-01T10:00:00Z\n\
         2,,,1970-01-01T00:00:00Z,,2024-03-01 10:00:00,2024-03-01T10:00:00Z\n\
         _id,day,doc,epoch,flag,local,plain\n"
    );
    assert_eq!(db.eval("result = documents(t + '2')"), db.eval("result = documents(t)"));
    let as_stored =
        db.sandbox.ok(r#"cdm-read "$DB" --table $T --columns day --type day=string --where '_id:1' --plain"#);
    assert_eq!(as_stored, "{\"day\":\"01/03/2024\"}\n");
}

#[test]
fn a_field_that_is_sometimes_an_array_loads_into_a_table() {
    let Some(db) = Indices::new() else { return };
    db.eval(
        "docs = [{'n': 1, 's': 'a', 'all': [1], 'cut': 1}] * 1100 + [{'n': [2, 3], 's': ['b'], 'all': [], 'cut': 1.5}]
ask('POST', f'/{t}/_bulk', ''.join(json.dumps({'index': {'_id': str(i)}}) + '\\n' + json.dumps(d) + '\\n' for i, d in enumerate(docs)).encode())",
    );
    let stream = db.sandbox.ok(
        r#"cdm-read "$DB" --table $T | tee stream | cdm-write sqlite:db --table t >receipt; head -2 stream"#,
    );
    for (name, kind) in [("n", "json"), ("s", "json"), ("all", "list<int64>"), ("cut", "decimal")] {
        assert!(stream.contains(&format!(r#"{{"name":"{name}","type":"{kind}""#)), "{stream}");
    }
    let stored = db.eval("import sqlite3; result = list(map(str, sqlite3.connect('db').execute('SELECT n, s, cut FROM t WHERE _id = 1100').fetchone()))");
    assert_eq!(stored, json!(["[2,3]", "[\"b\"]", "1.5"]));
    db.sandbox.fails(
        r#"cdm-read "$DB" --table $T --es-sample 5 | cdm-write sqlite:db --table u"#,
        1,
        "line 1101",
    );
}

#[test]
fn a_server_before_version_7_takes_an_upsert_of_an_object() {
    let Some(db) = Indices::new() else { return };
    db.eval("ask('PUT', f'/{t}/_doc/1', {'doc': {'stale': 1}})");
    let upsert = r#"cdm-read t.ndjson | cdm-write "$DB" --table $T --key id --mode upsert --es-type item"#;
    db.sandbox.write("t.ndjson", r#"{"id":1,"doc":{"new":2}}"#).ok(&db.through("version-6", upsert));
    assert_eq!(db.eval("result = documents(t)['1']"), json!({"id": 1, "doc": {"new": 2}}));
}

#[test]
fn security_that_hides_documents_or_fields_fails_a_read() {
    let Some(db) = Indices::new() else { return };
    db.eval("ask('PUT', f'/{t}/_doc/1', {'n': 1})");
    let read = r#"cdm-read "$DB" --table $T --columns n --plain"#;
    for quirk in ["elasticsearch-dls", "opensearch-dls"] {
        db.sandbox.fails(&db.through(quirk, read), 1, "document-level security");
        assert_eq!(db.sandbox.ok(&db.through(quirk, &format!("{read} --visible-only"))), "{\"n\":1}\n");
    }
    let grant = |name: &str, privilege: &str, fields: Value| json!({"names": [name], "privileges": [privilege], "field_security": fields});
    let limited = grant("p*x?", "read", json!([{"grant": ["*"], "except": ["ssn"]}]));
    for (grants, is_whole) in [
        (json!([limited]), false),
        (json!([limited, grant("*", "write", Value::Null), grant("other", "all", Value::Null)]), false),
        (json!([limited, grant(&db.table("t"), "all", json!([{"grant": ["*"]}]))]), true),
        (json!([grant("other*", "read", json!([{"grant": ["n"]}]))]), true),
    ] {
        db.sandbox.write("privileges.json", json!({ "indices": grants }).to_string());
        let (status, message) = if is_whole { (0, "") } else { (1, "field-level security") };
        db.sandbox.fails(&db.through("privileges", read), status, message);
    }
    for (fields, status, message) in [("n", 1, "field-level security"), ("*", 0, "")] {
        let role = json!({ "indices": [grant("p*", "read", json!({ "grant": [fields] }))] });
        db.sandbox.write("privileges.json", role.to_string());
        db.sandbox.fails(&db.through("api-key", read), status, message);
    }
}

#[test]
fn a_field_that_only_the_clusters_state_has_fails_a_read() {
    let Some(db) = Indices::new() else { return };
    let read = r#"cdm-read "$DB" --table $T --columns n --plain"#;
    db.eval("ask('PUT', f'/{t}/_doc/1', {'n': 1, 'in': {'a': 1}})");
    assert_eq!(db.sandbox.ok(&db.through("opensearch-fls", read)), "{\"n\":1}\n");
    db.eval("ask('PUT', f'/{t}/_doc/1', {'n': 1, 'in': {'a': 1, 'ssn': 2}})");
    for quirk in ["opensearch-fls", "owner-fls"] {
        db.sandbox.fails(&db.through(quirk, read), 1, "field-level security");
    }
    let visible = db.through("opensearch-fls", &format!("{read} --visible-only"));
    assert_eq!(db.sandbox.ok(&visible), "{\"n\":1}\n");
}

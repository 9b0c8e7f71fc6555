use serde_json::{Value, json};

use super::Instance;
use crate::connectors::row_stores::sealed;

/// The table of DataWorks' examples of ranges.
#[test]
fn ranges_take_prefixes_splits_and_either_direction() {
    let Some(it) = Instance::new() else { return };
    it.run(
        "names = ['Hundreds', 'Tens', 'Ones']
create('t', [(name, 'INTEGER') for name in names])
put('t', [(list(zip(names, map(int, f'{n:03}'))), [('n', n)]) for n in range(1000)])
faults(page_rows=70, empty_pages=5)",
    );
    let numbers = |flags: &str| -> Vec<i64> {
        let number = |line: &String| serde_json::from_str::<Value>(line).unwrap()["n"].as_i64().unwrap();
        it.read(flags).iter().map(number).collect()
    };
    assert_eq!(numbers("--ots-begin 3,4 --ots-end 5,6"), Vec::from_iter(340..=569));
    assert_eq!(numbers("--ots-begin 3,4,5 --ots-end 5,6,7"), Vec::from_iter(345..=566));
    assert_eq!(numbers("--ots-begin 9,INF_MIN"), Vec::from_iter(900..=999));
    assert_eq!(numbers("--ots-end '${dateformat(M)}' --now 2024-01-05"), Vec::from_iter(0..=199));
    assert_eq!(numbers("--ots-begin 5,6 --ots-end 3,4 --ots-split 5,4"), Vec::from_iter((340..=569).rev()));
    assert_eq!(numbers("--ots-begin INF_MAX --ots-end INF_MIN --limit 2"), [999, 998]);
    for flags in [
        "--ots-begin 1,5 --ots-end 8 --ots-split 1,2,5,8",
        "--ots-begin 1,5 --ots-end 8",
        "--ots-begin 8 --ots-end 1,5",
    ] {
        let mut found = numbers(&format!("{flags} --parallel 3"));
        found.sort();
        assert_eq!(found, Vec::from_iter(150..=899), "{flags}");
    }
    for (flags, message) in [
        ("--ots-begin x", "not a number"),
        ("--ots-begin 1,2,3 --ots-end 1,2,3", "empty"),
        ("--ots-end 3 --ots-split 4", "--ots-split"),
        ("--since 2024-01-01", "--since does not apply"),
        ("--ots-layout timeseries", "kind of table"),
    ] {
        it.sandbox.fails(&format!(r#"cdm-read "$DB" --table t {flags}"#), 2, message);
    }
}

#[test]
fn a_copy_keeps_the_type_of_every_value_even_past_the_sample() {
    let Some(it) = Instance::new() else { return };
    it.run(
        "create('u', [('k', 'BINARY'), ('id', 'INTEGER')])
key = lambda n: [('k', bytearray(b'hello')), ('id', n)]
values = [3, 3.0, float('-inf'), True, 'NaN', 'aGk=', bytearray(b'hi')]
put('u', [(key(n), list(zip('idfbsty', values)) + [('mixed', values[n % 7])]) for n in range(1000)])
put('u', [(key(1000 + n), [(name, value) for name in [*'idfbsty', 'late']]) for n, value in enumerate(values)])",
    );
    assert_eq!(it.write(r#"cdm-read "$DB" --table u"#, "--parallel 2"), [1007, 0, 0]);
    assert_eq!(it.eval("rows('t') == rows('u')"), true);
    it.sandbox.fails(r#"cdm-read "$DB" --table t --columns late"#, 2, "--ots-columns");
    let constant = "--ots-begin aGVsbG8=,999 --ots-end aGVsbG8=,1001 --ots-columns late";
    let records =
        it.sandbox.ok(&format!(r#"cdm-read "$DB" --table t {constant} | cdm-map --add from=DataX --plain"#));
    assert_eq!(
        Vec::from_iter(records.lines()),
        [
            r#"{"k":"aGVsbG8=","id":999,"from":"DataX"}"#,
            r#"{"k":"aGVsbG8=","id":1000,"late":3,"from":"DataX"}"#
        ]
    );
}

#[test]
fn put_overwrites_and_update_deletes_the_columns_that_are_null() {
    let Some(it) = Instance::new() else { return };
    it.sandbox
        .write("a.csv", "gid,uid,col1,col2,col3,col4,col5\n1,7,5,1.5,9,aGk=,true\n2,7,6,2,9,aGk=,false\n");
    it.write(
        "cdm-read a.csv",
        "--key gid,uid --ots-type uid=STRING --ots-type col3=string --ots-type col4=binary",
    );
    let first = "gid=1 uid='7' col1=5 col2=1.5 col3='9' col4=b'hi' col5=True";
    assert_eq!(
        it.eval("rows('t')"),
        json!([first, "gid=2 uid='7' col1=6 col2=2.0 col3='9' col4=b'hi' col5=False"])
    );
    it.sandbox.write("b.csv", "gid,uid,col1,col2\n1,7,,0.5\n2,7,,\n3,7,,\n");
    assert_eq!(it.write("cdm-read b.csv", "--ots-operation UPDATE"), [3, 0, 0]);
    let updated = [
        "gid=1 uid='7' col2=0.5 col3='9' col4=b'hi' col5=True",
        "gid=2 uid='7' col3='9' col4=b'hi' col5=False",
    ];
    assert_eq!(it.eval("rows('t')"), json!([updated[0], updated[1], "gid=3 uid='7'"]));
    assert_eq!(it.write("cdm-read b.csv", "--max-errors 2"), [0, 1, 2]);
    assert_eq!(it.write("cdm-read b.csv", "--ots-operation put"), [3, 0, 0]);
    assert_eq!(it.eval("rows('t')"), json!(["gid=1 uid='7' col2=0.5", "gid=2 uid='7'", "gid=3 uid='7'"]));
}

#[test]
fn the_server_fills_an_auto_increment_key_and_no_row_is_resent() {
    let Some(it) = Instance::new() else { return };
    it.run("create('t', [('k', 'STRING'), ('serial', 'INTEGER', ots.PK_AUTO_INCR)])\nfaults(busy_rows=2)");
    it.sandbox.write("a.csv", "k,v\na,1\na,1\na,2\n");
    let write = r#"cdm-read a.csv | cdm-write "$DB" --table t"#;
    it.sandbox.fails(write, 1, "--ots-auto-increment");
    assert_eq!(it.write("cdm-read a.csv", "--ots-auto-increment"), [3, 0, 0]);
    it.run("faults(lose_reply='BatchWriteRow')");
    it.sandbox.fails(&format!("{write} --ots-auto-increment"), 3, "would double them");
    assert_eq!(it.eval("len(rows('t'))"), 6);
    it.write("cdm-read a.csv", "--ots-auto-increment --mode replace");
    assert_eq!(it.eval("sorted(row.attribute_columns[0][1] for row in scan('t'))"), json!([1, 1, 2]));
}

#[test]
fn a_record_past_a_limit_is_a_reject_and_each_limit_can_be_moved() {
    let Some(it) = Instance::new() else { return };
    let mut wide = json!({"k": "wide"});
    (0..1025).for_each(|n| wide[format!("c{n}")] = n.into());
    let records = [
        json!({"k": "k".repeat(1024)}),
        json!({"k": "k".repeat(1025)}),
        json!({"k": "value", "v": "v".repeat((2 << 20) + 1)}),
        wide,
        json!({"k": "row", "v": "v".repeat(1 << 20)}),
    ];
    it.sandbox.write("in", records.map(|record| format!("{record}\n")).concat());
    assert_eq!(it.write("cat in", "--key k --max-errors 4 --rejects bad"), [1, 0, 4]);
    for (line, limit) in it.sandbox.read("bad").lines().filter(|line| line.contains("reason")).zip([
        "key-size",
        "value-size",
        "columns",
        "row-size",
    ]) {
        assert!(line.contains(&format!("see --ots-max-{limit}")), "{limit}");
    }
    // Past the service's own limits, the server refuses.
    let raised = "--ots-max-key-size 2K --ots-max-value-size 3M --ots-max-columns 2000 --ots-max-row-size 4M";
    assert_eq!(
        it.write("cat in", &format!("--mode skip --max-errors 3 --rejects worse {raised}")),
        [1, 1, 3]
    );
    assert_eq!(it.sandbox.read("worse").matches("the server answered OTSParameterInvalid").count(), 3);
}

#[test]
fn what_tablestore_cannot_hold_is_refused() {
    let Some(it) = Instance::new() else { return };
    let write = |record: &str, flags: &str| format!(r#"echo '{record}' | cdm-write "$DB" {flags}"#);
    for (record, flags, status, message) in [
        (r#"{"id":1}"#, "--table a-b --key id", 2, "cannot name a table"),
        (r#"{"id":1}"#, "--table t", 2, "--key"),
        (r#"{"id":1,"a b":2}"#, "--table t --key id", 1, "cdm-map --rename"),
        (r#"{"id":1,"n":18446744073709551615}"#, "--table t --key id", 1, "--ots-type"),
        (r#"{"id":null}"#, "--table t", 1, "must have a value"),
        (r#"{"other":1}"#, "--table t", 1, "--key"),
        (r#"{"id":1}"#, "--table t --ots-tags id", 2, "does not apply"),
    ] {
        it.sandbox.fails(&write(record, flags), status, message);
    }
    assert_eq!(it.eval("[db.list_table(), rows('t')]"), json!([["t"], []]));
}

#[test]
fn text_after_the_sample_keeps_its_spelling_or_is_no_key() {
    let Some(it) = Instance::new() else { return };
    let guessed = |name| json!({"name": name, "type": "int64", "guessed": true});
    let table =
        json!({"_cdm": "table", "name": "t", "key": ["id"], "columns": [guessed("id"), guessed("code")]});
    let lines = [table, json!({"id": 1, "code": "00420"}), json!({"id": "007", "code": 7})];
    it.sandbox.write("in", sealed(&lines.map(|line| line.to_string())));
    assert_eq!(it.write("cat in", "--max-errors 1"), [1, 0, 1]);
    assert_eq!(it.eval("rows('t')"), json!(["id=1 code='00420'"]));
}

#[test]
fn a_new_table_gets_the_sources_options_or_says_why_not() {
    let Some(it) = Instance::new() else { return };
    it.run(
        "create('u', [('k', 'STRING'), ('n', 'INTEGER', ots.PK_AUTO_INCR)], time_to_live=10**6, max_version=3, max_time_deviation=500)
put('u', [([('k', 'a'), ('n', ots.PK_AUTO_INCR)], [('v', 1)])])",
    );
    let source = r#"cdm-read "$DB" --table u"#;
    it.sandbox.fails(&format!(r#"{source} | cdm-write "$DB" --table t"#), 1, "--ots-type n=int");
    it.write(source, "--ots-type n=int");
    let options =
        "[(o := db.describe_table('t').table_options).time_to_live, o.max_version, o.max_time_deviation]";
    assert_eq!(it.eval(&format!("[{options}, rows('t') == rows('u')]")), json!([[1_000_000, 3, 500], true]));
}

#[test]
fn a_pattern_does_not_pass_over_tables_that_the_key_may_not_list() {
    let Some(it) = Instance::new() else { return };
    it.run("create('t', [('k', 'STRING')]); faults(refused={'ListTimeseriesTable': [403, 'OTSNoPermissionAccess']})");
    it.sandbox.fails(r#"cdm-read "$DB" --table '*'"#, 1, "--visible-only");
    it.sandbox.ok(r#"cdm-read "$DB" --table '*' --visible-only"#);
}

#[test]
fn an_upsert_of_a_csv_export_keeps_text_and_bytes() {
    let Some(it) = Instance::new() else { return };
    it.run(
        "for name in 'tu':
    create(name, [('id', 'INTEGER')])
    put(name, [([('id', 1)], [('zip', '12345'), ('flag', 'true'), ('b', bytearray(b'hi')), ('n', 7)])])",
    );
    it.sandbox.ok(r#"cdm-read "$DB" --table t | cdm-write t.csv"#);
    assert_eq!(it.write("cdm-read t.csv", "--mode upsert"), [1, 0, 0]);
    assert_eq!(it.eval("rows('t') == rows('u')"), true);
}

use serde_json::json;

use super::Instance;

/// DataWorks' examples of writing.
#[test]
fn tags_come_from_the_list_and_from_fields() {
    let Some(it) = Instance::new() else { return };
    let example = "_m_name\t_data_source\t_tags\t_time\tstring_1\ttag3\n\
                   mName1\tsource1\t[\"tag1=A\",\"tag2=B\"]\t1677763080000000\tfield_value\tC\n";
    it.sandbox.write("a.csv", example);
    it.write(r"cdm-read a.csv --delimiter $'\t'", "--ots-tags tag3");
    let found = it.eval("points('t', 'mName1', 'source1', {'tag1': 'A', 'tag2': 'B', 'tag3': 'C'})");
    assert_eq!(found, json!(["1677763080000000 string_1='field_value'"]));

    let phone = r#"echo '{"_m_name":"m","_tags":["phone=xiaomi","camera=LEICA","RAM=8G"],"price":6499,"_time":60000,"v":1}'"#;
    for unit in ["NANOSECONDS", "microseconds", "milliseconds", "seconds", "minutes"] {
        it.write(phone, &format!("--ots-tags price --ots-time-unit {unit}"));
    }
    let found =
        it.eval("points('t', 'm', '', {'phone': 'xiaomi', 'camera': 'LEICA', 'RAM': '8G', 'price': '6499'})");
    assert_eq!(found, json!(["60 v=1", "60000 v=1", "60000000 v=1", "60000000000 v=1", "3600000000000 v=1"]));
    assert_eq!(
        it.read("--ots-measurement m --ots-tags phone,camera --columns _tags,phone,camera --limit 1"),
        [
            r#"{"_tags":"[\"RAM=8G\",\"camera=LEICA\",\"phone=xiaomi\",\"price=6499\"]","phone":"xiaomi","camera":"LEICA"}"#
        ]
    );
}

#[test]
fn a_table_is_read_by_measurement_and_time_and_copied_exactly() {
    let Some(it) = Instance::new() else { return };
    it.run(
        "create_series('u')
fields = lambda n: {'double_0': n / 2, 'string_0': '订单', 'long_0': -n, 'binary_0': bytearray([n, 255]), 'bool_0': n % 2 == 0}
for host in 'abc':
    assert not put_points('u', [(f'measurement_{n % 2}', host, {'tagA': 'c:\\\\'}, n * 1000, fields(n)) for n in range(150)])
faults(page_rows=40, empty_pages=4, busy_rows=97)",
    );
    assert_eq!(it.write(r#"cdm-read "$DB" --table u --parallel 3"#, "--parallel 2"), [450, 0, 0]);
    let [copy, original] = ["t", "u"]
        .map(|table| it.eval(&format!(r"points('{table}', 'measurement_1', 'b', {{'tagA': 'c:\\'}})")));
    assert_eq!((&copy, original.as_array().unwrap().len()), (&original, 75));
    it.sandbox
        .ok(r#"cdm-read "$DB" --table '*' --exclude-table t >u; cdm-verify u <(cdm-read "$DB" --table t)"#);
    let window =
        "--since 1970-01-01T00:00:00.003Z --until 1970-01-01T00:00:00.005Z --ots-measurement measurement_1";
    let mut found = it.read(&format!("{window} --ots-columns binary_0,double_0"));
    found.sort();
    let first = r#"{"_m_name":"measurement_1","_data_source":"a","_tags":"[\"tagA=c:\\\\\"]","_time":3000,"binary_0":"A/8=","double_0":1.5}"#;
    assert_eq!((found.len(), found[0].as_str()), (3, first));
    it.sandbox.fails(r#"cdm-write "$DB" --table t --mode replace <u"#, 2, "--recreate");
    it.write(&format!(r#"cdm-read "$DB" --table u {window}"#), "--recreate");
    assert_eq!(it.read("").len(), 3);
}

#[test]
fn a_point_that_cannot_be_stored_exactly_is_a_reject() {
    let Some(it) = Instance::new() else { return };
    it.run("faults(poison='bad')");
    let records = [
        json!({"_m_name": "m", "_time": "1970-01-01T08:00:01+08:00", "v": "good"}),
        json!({"_m_name": "m", "_time": 1500, "v": "finer than a microsecond"}),
        json!({"_m_name": "m", "_time": -1000, "v": "before 1970"}),
        json!({"_m_name": "m 2", "_time": 0, "v": "a space"}),
        json!({"_m_name": "m", "_time": 0, "_tags": "a=1", "v": "no list"}),
        json!({"_m_name": "m", "_time": 0, "_tags": ["a=1", "a=2"], "v": "two values"}),
        json!({"_m_name": "m", "_time": 0, "v": null}),
        json!({"_m_name": "m", "_time": 0, "v": "bad"}),
    ];
    it.sandbox.write("in", records.map(|record| format!("{record}\n")).concat());
    assert_eq!(it.write("cat in", "--ots-time-unit nanoseconds --max-errors 7"), [1, 0, 7]);
    assert_eq!(it.eval("points('t', 'm', '', {})"), json!(["1000000 v='good'"]));
}

#[test]
fn the_attributes_of_a_series_go_with_its_points() {
    let Some(it) = Instance::new() else { return };
    it.run(
        "create_series('u')
assert not put_points('u', [('m', host, {'dir': 'c:\\\\'}, time, {'v': 1}) for host in 'abc' for time in (1, 2)])
meta = ots.TimeseriesMeta(ots.TimeseriesKey('m', 'c', {'dir': 'c:\\\\'}), {'os': 'linux'})
db.update_timeseries_meta(ots.UpdateTimeseriesMetaRequest('u', [meta]))",
    );
    assert_eq!(it.write(r#"cdm-read "$DB" --table u"#, ""), [6, 0, 0]);
    let found = it.run(
        "page = db.query_timeseries_meta(ots.QueryTimeseriesMetaRequest('t', nextToken=b'1'))
result = [[meta.timeseries_key.data_source, meta.attributes or None] for meta in page.timeseriesMetas]",
    );
    assert_eq!(found, json!([["b", null], ["c", {"os": "linux"}]]));
    let carriers = || it.read("--visible-only").iter().filter(|line| line.contains("os=linux")).count();
    assert_eq!(carriers(), 2);
    it.run("faults(refused={'QueryTimeseriesMeta': [403, 'OTSNoPermissionAccess']})");
    it.sandbox.fails(r#"cdm-read "$DB" --table t"#, 1, "--visible-only");
    assert_eq!((carriers(), it.read("--ots-columns v").len()), (0, 6));
}

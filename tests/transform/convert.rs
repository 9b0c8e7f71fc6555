use super::*;

#[test]
fn each_converter_gives_the_right_value() {
    for (value, steps, expected) in [
        ("12345678910", "--mask a=3,4", r#""123****8910""#),
        (r#""12345678""#, "--mask a=3,4,某", r#""123某5678""#),
        ("176.10", "--mask a=1,1,,", r#""1,,,,0""#),
        (r#""1234567""#, "--mask a=3,4", r#""*******""#),
        (r#""王小明""#, "--mask a=1,0,某", r#""王某某""#),
        (r#""e\u0301\"👍🏽z""#, "--mask 'a=2,1,\"'", "\"e\u{301}\\\"\\\"z\""),
        (r#"{"k":1}"#, "--mask a=0,0", r#""*******""#),
        (r#""\u3000 a b\t""#, "--trim a", r#""a b""#),
        (r#""\u0041""#, "--trim a", r#""\u0041""#),
        (r#""ab👍🏽""#, "--reverse a", r#""👍🏽ba""#),
        ("120", "--reverse a", r#""021""#),
        (r#""a.b.c""#, "--replace a . -", r#""a-b-c""#),
        (r#""a-b""#, "--replace a - '' --replace a b '%{dateformat(yyyy)}' --now 2024-03-01", r#""a2024""#),
        (r#""a\r\nb\n""#, "--strip-newlines a", r#""ab""#),
        (r#"{" k ":[" \" ",1]}"#, "--trim a", r#"{" k ":["\"",1]}"#),
        (r#"" ab""#, "--mask a=1,0 --trim a", r#""**""#),
        (r#"" ab""#, "--trim a --mask a=1,0", r#""a*""#),
        ("null", "--mask a=0,0 --trim a --reverse a --replace a null x --strip-newlines a", "null"),
        ("null", "--expr 'a=StringUtils.upperCase(value)'", "null"),
        ("null", r#"--expr 'a=empty value ? "none" : value'"#, r#""none""#),
    ] {
        let out = given(format!("{{\"a\":{value}}}")).ok(&format!("cdm-convert {steps} --plain < in"));
        assert_eq!(out, format!("{{\"a\":{expected}}}\n"), "{value} {steps}");
    }
}

#[test]
fn the_table_line_describes_the_converted_values() {
    let sandbox = given(sealed(&ORDERS));
    let out =
        sandbox.ok("cdm-convert --trim '*' --replace '*' zz y --replace day - / --expr 'amount=id > 1' < in");
    assert_eq!(columns(&out), "id:int64 name:string amount:bool day:string");
    assert_eq!(records(&out)[2], r#"{"id":3,"amount":true,"day":"2024/03/01"}"#);
    let table = &control(&out, "table")[0];
    assert_eq!((&table["key"], &table["columns"][1]["native"]), (&json!(["id"]), &Value::Null));

    let masked = sandbox.ok("cdm-convert --mask id,name=0,0 < in");
    assert_eq!(columns(&masked), "id:string name:string(20) amount:decimal(19,2) day:date");
    assert_eq!(control(&masked, "table")[0]["key"], Value::Null);
}

#[test]
fn an_expression_sees_what_earlier_steps_made() {
    let out = given(r#"{"a":"secret","b":"x"}"#).ok("cdm-convert --mask a=1,0 --expr b=a --plain < in");
    assert_eq!(out, "{\"a\":\"s*****\",\"b\":\"s*****\"}\n");
}

#[test]
fn bytes_and_extended_json_are_not_edited_as_text() {
    let table = r#"{"_cdm":"table","columns":[{"name":"raw","type":"bytes"},{"name":"doc","type":"bson"}]}"#;
    let record = r#"{"raw":"aaaa","doc":[{"$binary":{"base64":"aaaa","subType":"0a"}},"aaaa"]}"#;
    let sandbox = given(sealed(&[table, record]));
    assert_eq!(
        records(&sandbox.ok("cdm-convert --replace '*' a b < in")),
        [record.replace("aaaa\"]", "bbbb\"]")]
    );
    sandbox.fails("cdm-convert --reverse raw < in", 2, "holds bytes");
}

#[test]
fn nothing_slips_past_a_mask() {
    let sandbox = given(with_late_record(r#"{"a":"xx"}"#, r#"{"a":12,"A":"yy","ssn":"zz","n":5}"#));
    let last = |steps| sandbox.ok(&format!("cdm-convert {steps} --plain < in | tail -n 1"));
    assert_eq!(last("--mask '*=0,0'"), lines(&[r#"{"a":"**","A":"**","ssn":"**","n":"*"}"#]));
    assert_eq!(last("--mask a,ssn=0,0"), lines(&[r#"{"a":"**","A":"**","ssn":"**","n":5}"#]));
    assert_eq!(last("--expr 'n=value + 1'"), lines(&[r#"{"a":12,"A":"yy","ssn":"zz","n":6}"#]));
}

#[test]
fn a_misspelt_field_of_an_open_table_fails_with_no_record_out() {
    let outcome = given(r#"{"phone":"12345"}"#).run("cdm-convert --mask phoen=1,1 --plain < in");
    assert_eq!((outcome.status, outcome.stdout.as_str()), (2, ""));
    assert!(outcome.stderr.contains(r#"nearest: "phone""#));
}

#[test]
fn rejects_leave_a_mask_without_their_content() {
    let sandbox = given(lines(&[r#"{"a":"secret1","n":"x"}"#, "secret2", r#"{"a":"secret3","n":"1"}"#]));
    let outcome =
        sandbox.run("cdm-convert --mask a=0,0 --expr 'n=value * 2' --max-errors 2 --rejects saved < in");
    assert!(!format!("{outcome:?}").contains("secret"), "{outcome:?}");
    let positions: Vec<Value> =
        control(&outcome.stdout, "reject").iter().map(|reject| reject["line"].clone()).collect();
    assert_eq!((positions, totals(&outcome.stdout)), (vec![json!(1), json!(2)], [3, 0, 2]));
    assert!(sandbox.read("saved").contains("secret1"));
}

#[test]
fn malformed_steps_are_refused() {
    let sandbox = given(sealed(&ORDERS));
    for (steps, message) in [
        ("--mask name", "expected --mask"),
        ("--mask name=1", "two counts"),
        ("--mask name=1,1,ab", "one character"),
        ("--replace name '' x", "OLD is empty"),
        ("--trim name,", "empty name"),
        ("--expr 'name=StringUtils.uperCase(value)'", "upperCase"),
    ] {
        sandbox.fails(&format!("cdm-convert {steps} < in"), 2, message);
    }
}

#[test]
fn a_repeated_value_gets_an_earlier_result_only_where_that_is_its_own() {
    let lines: String = (0..4).map(|id| format!("{{\"id\":{id},\"a\":\"x\"}}\n")).collect();
    let sandbox = given(lines);
    for (expression, distinct) in [
        ("StringUtils.upperCase(value)", 1),
        ("id", 4),
        ("row[value == \"x\" ? \"id\" : \"a\"]", 4),
        ("CommonUtils.randomUUID()", 4),
    ] {
        let out =
            sandbox.ok(&format!("cdm-convert --expr 'a={expression}' < in | cdm-map --select a --plain"));
        assert_eq!(out.lines().collect::<std::collections::HashSet<_>>().len(), distinct, "{expression}");
    }
}

#[test]
fn records_keep_their_values_and_order_where_new_values_stop_being_as_long() {
    let record = |a: &str, b: &str| format!("{{\"a\":\"{a}\",\"b\":\"{b}\"}}\n");
    let given_values = [("ab", "c"), ("de", "f"), ("gh", " i"), ("jk", "l")];
    let out = given(given_values.map(|(a, b)| record(a, b)).concat())
        .ok("cdm-convert --mask a=1,0 --trim b --plain < in");
    assert_eq!(out, [("a*", "c"), ("d*", "f"), ("g*", "i"), ("j*", "l")].map(|(a, b)| record(a, b)).concat());
}

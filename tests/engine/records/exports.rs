//! An export reads back as it was written, and new parts fit those that stay.

use super::{PEOPLE, files, stream, with_people};
use crate::support::{Sandbox, repository};

const TABLES: &str = r#"{"_cdm":"begin","version":1}
{"_cdm":"table","name":"colour","key":["id"],"columns":[{"name":"id","type":"int32","nullable":false},{"name":"pic","type":"bytes"},{"name":"code","type":"string"},{"name":"at","type":"date"},{"name":"n","type":"decimal(5,2)"}]}
{"id":1,"pic":"3q2+7w==","code":"12","at":"2024-03-01","n":1.50}
{"id":2,"pic":null,"code":"é;null","at":null,"n":null}
{"_cdm":"table","name":"size","columns":[{"name":"id","type":"int64","native":"sqlite:INTEGER"},{"name":"name","type":"string"}]}
{"id":2,"name":""}
{"_cdm":"end","records":3}
"#;

#[test]
fn tables_types_keys_and_bytes_come_back_with_no_flags() {
    let sandbox = Sandbox::new();
    sandbox.write("in", TABLES);
    let brief = |text: &str| -> Vec<serde_json::Value> {
        let lines = text.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
        let brief = |line: serde_json::Value| match line["_cdm"].as_str() {
            None => Some(line),
            Some("table") => Some(serde_json::json!([line["name"], line["key"], line["columns"]])),
            Some(_) => None,
        };
        lines.filter_map(brief).collect()
    };
    for target in [
        "o/",
        "'o/${tableName}.csv'",
        "'o/x_${tableName}.ndjson.gz'",
        "'o/${tableName}/' --format text --escape '\\'",
        "o/ --null null --no-header --delimiter ';' --encoding latin1 --date-format dd/MM/yyyy --decimal-comma",
        "o/ --excel",
    ] {
        let back = sandbox.ok(&format!("rm -rf o; cdm-write {target} <in >/dev/null; cdm-read o/"));
        assert_eq!(brief(&back), brief(TABLES), "{target}");
    }
}

#[test]
fn a_named_file_has_no_record_and_its_sidecar_keeps_the_dialect() {
    let sandbox = with_people();
    sandbox.ok("cdm-read people.csv | cdm-write out/p.csv --meta --no-header --delimiter '|'");
    assert_eq!(sandbox.ok("LC_ALL=C ls -A out"), "_p.csv.cdm-meta.json\np.csv\n");
    assert_eq!(sandbox.ok("cdm-read out/p.csv | cdm-write -"), PEOPLE);
    let sample = std::fs::read(repository().join("tests/samples/meta-v2.json")).unwrap();
    sandbox.write("out/_p.csv.cdm-meta.json", sample).write("out/p.csv", "12|null\n");
    assert_eq!(sandbox.ok("cdm-read out/p.csv --plain"), "{\"zip\":\"12\",\"note\":null}\n");
}

#[test]
fn a_file_that_is_overwritten_by_name_leaves_the_record() {
    let sandbox = with_people();
    sandbox.ok("cdm-read people.csv | cdm-write 'out/${tableName}.csv' --no-header
                cdm-read people.csv | cdm-write out/people.csv");
    assert_eq!(sandbox.ok("ls -A out; cdm-read out/ | cdm-write -"), format!("people.csv\n{PEOPLE}"));
}

#[cfg(feature = "parquet")]
#[test]
fn footers_keep_the_tables_of_a_database_apart() {
    let sandbox = Sandbox::new();
    sandbox.write("in", TABLES.replace(r#""int32","#, r#""int32","native":"sqlite:INT","#));
    sandbox.ok("cdm-write 'o/${tableName}.parquet' <in; rm o/.cdm-commit");
    assert_eq!(sandbox.ok("cdm-read o/ --table size --plain"), "{\"id\":2,\"name\":\"\"}\n");
}

#[cfg(feature = "parquet")]
#[test]
fn guessed_types_follow_the_parts_that_stay_with_or_without_a_record() {
    for forget in ["", "rm o/.cdm-commit"] {
        let sandbox = Sandbox::new();
        let night = |day: u32, row: &str| {
            format!(
                "printf 'zip,n,day\\n{row},{day}\\n' >{day}.csv
                 cdm-read {day}.csv | cdm-write o/ --format parquet --partition-by day --mode replace --file-prefix z"
            )
        };
        sandbox.ok(&format!("{}; {forget}", night(1, "02134,1.25")));
        sandbox.ok(&night(2, "10001,2"));
        sandbox.fails(&night(3, "10001,0.125"), 1, "the parts that stay");
        let alone = "cdm-read o/day=2/ --format binary | cdm-write - >2.parquet; cdm-read 2.parquet --plain";
        assert_eq!(sandbox.ok(alone), "{\"zip\":\"10001\",\"n\":2.00}\n");
    }
}

#[cfg(feature = "parquet")]
fn night(day: u32, rows: &str) -> String {
    format!(
        "printf 'n,day\\n{rows}\\n' >{day}.csv
         cdm-read {day}.csv | cdm-write o/ --format parquet --partition-by day --mode replace --file-prefix z"
    )
}

#[cfg(feature = "parquet")]
#[test]
fn a_night_that_outgrows_the_first_nights_guess_names_a_command_that_widens_it() {
    for (first, second, all) in [
        ("10,1", "10.5,2\\n0.25,2", "10.00,1 10.50,2 0.25,2\n"),
        ("1.5,1", "2.25,2", "1.50,1 2.25,2\n"),
        ("10001,1", "02134,2", "10001,1 02134,2\n"),
        ("2024-03-01,1", "soon,2", "2024-03-01,1 soon,2\n"),
    ] {
        for forget in ["", "rm o/.cdm-commit"] {
            let sandbox = Sandbox::new();
            sandbox.ok(&format!("printf 'x\\n1\\n' >other.csv; cdm-read other.csv | cdm-write o/ --format parquet; {}; {forget}", night(1, first)));
            let said = sandbox.fails(&night(2, second), 1, "to widen them");
            sandbox.ok(said.split_once("format flags: ").unwrap().1.lines().next().unwrap());
            sandbox.ok(&night(2, second));
            assert_eq!(
                sandbox.ok("cdm-read 'o/day=*/*.parquet' --columns n,day | cdm-write - --no-header | xargs"),
                all
            );
            assert_eq!(
                files(&sandbox, "o"),
                "day=1/z-part00000.parquet day=2/z-part00000.parquet other-part00000.parquet"
            );
        }
    }
}

#[cfg(feature = "parquet")]
#[test]
fn a_guess_does_not_outlast_the_parts_that_have_it() {
    let sandbox = Sandbox::new();
    for (rows, all) in [
        ("10,1", "{\"n\":10,\"day\":1}\n"),
        ("10.25,1", "{\"n\":10.25,\"day\":1}\n"),
        ("7,1", "{\"n\":7.00,\"day\":1}\n"),
        ("007,1\\n8,2", "{\"n\":\"007\",\"day\":1}\n{\"n\":\"8\",\"day\":2}\n"),
    ] {
        sandbox.ok(&night(1, rows));
        assert_eq!(sandbox.ok("cdm-read o/ --plain"), all);
    }
}

#[test]
fn an_append_takes_the_columns_that_are_there_or_is_refused() {
    for forget in ["", "rm out/.cdm-commit"] {
        let sandbox = with_people();
        sandbox.ok(&format!("cdm-read people.csv | cdm-write out/; {forget}"));
        let append = |text: &str, flags: &str| {
            format!("printf '{text}' >people.csv; cdm-read people.csv | cdm-write out/ --mode append {flags}")
        };
        sandbox.fails(&append("id,city,age\\n5,Rome,9\\n", ""), 1, "--add-columns");
        for flags in ["--delimiter ';'", "--format ndjson", "--partition-by city"] {
            sandbox.fails(&append("id,city\\n5,Rome\\n", flags), 1, "would not fit out/people-part00000.csv");
        }
        sandbox.ok(&append("city,id\\nRome,4\\n", ""));
        assert_eq!(sandbox.ok("cat out/people-part00001-*"), "id,city\n4,Rome\n");
        sandbox.ok(&append("id,age\\n5,9\\n", "--add-columns"));
        assert_eq!(
            sandbox.ok("cdm-read out/ | cdm-write - | sed -n '1p;5,$p'"),
            "id,city,age\n4,Rome,\n5,,9\n"
        );
    }
}

#[test]
fn declared_types_widen_in_text_and_never_change() {
    let sandbox = Sandbox::new();
    let append = |kind: &str, record: &str| {
        format!(
            "echo '{}' | cdm-write o/ --mode append",
            stream(&[("t", &format!("x:{kind}"), &[record])]).trim()
        )
    };
    sandbox.ok(&append("int8", r#"{"x":1}"#));
    sandbox.ok(&append("int64", r#"{"x":1000}"#));
    sandbox.fails(&append("date", r#"{"x":"2024-03-01"}"#), 1, "--cast 'x=int64'");
    sandbox.fails(
        "printf 'x\\n007\\n' >t.csv; cdm-read t.csv | cdm-write o/ --mode append",
        1,
        "have it as int64",
    );
    assert_eq!(sandbox.ok("cdm-read o/ --plain"), "{\"x\":1}\n{\"x\":1000}\n");
}

#[test]
fn snapshots_that_repeat_a_key_do_not_claim_it() {
    let sandbox = Sandbox::new();
    sandbox.write("in", TABLES).ok(
        "cdm-write a/ <in; cdm-write a/ --mode append <in; for d in 1 2; do cdm-write b/dt=$d/ <in; done",
    );
    assert!(!sandbox.ok("cdm-read a/; cdm-read b/").contains("\"key\""));
}

#[test]
fn an_empty_delivery_does_not_empty_a_named_file() {
    let sandbox = with_people();
    sandbox.write("out.csv", "a\n1\n").write("zero.csv", "").write("head.csv", "id,city\n").ok("mkdir none");
    for source in ["zero.csv", "head.csv", "none/", "zero.csv --format binary"] {
        sandbox.fails(&format!("cdm-read {source} | cdm-write out.csv"), 1, "--allow-empty");
    }
    sandbox.fails(
        "cdm-read people.csv --type city=int32 --max-errors 9 | cdm-write out.csv",
        1,
        "was rejected",
    );
    assert_eq!(sandbox.read("out.csv"), "a\n1\n");
    sandbox.ok("cdm-read head.csv | cdm-write out.csv --allow-empty; cdm-read head.csv | cdm-write out.csv");
    assert_eq!(files(&sandbox, "."), "head.csv out.csv people.csv zero.csv");
}

#[test]
fn json_values_come_back_as_they_were() {
    let values =
        ["null", r#"{"_cdm":"null"}"#, r#""5""#, r#""x""#, r#""""#, r#""null ""#, "5", "true", "[null]"];
    let records: Vec<String> = values.iter().map(|value| format!(r#"{{"n":1,"j":{value}}}"#)).collect();
    let sandbox = Sandbox::new();
    sandbox
        .write("in", stream(&[("t", "n:int32 j:json", &Vec::from_iter(records.iter().map(String::as_str)))]));
    for format in ["ndjson", "json", "xlsx", "csv"] {
        let read =
            sandbox.ok(&format!("cdm-write {format}/ --format {format} <in >&2; cdm-read {format}/ --plain"));
        assert_eq!(Vec::from_iter(read.lines()), records, "{format}");
    }
}

#[test]
fn a_table_named_like_a_shard_of_another_is_its_own() {
    let sandbox = Sandbox::new();
    let (table, other) =
        (("t", "n:int32", &[r#"{"n":1}"#][..]), ("t-shard0of2", "n:int32", &[r#"{"n":2}"#][..]));
    sandbox.write("both", stream(&[table, other])).write("one", stream(&[table]));
    sandbox.ok("cdm-write o/ <both; cdm-write o/ --mode replace <both; cdm-write o/ --mode replace <one");
    assert_eq!(sandbox.ok("cdm-read o/ --table t-shard0of2 --plain"), "{\"n\":2}\n");
    assert_eq!(sandbox.ok("cdm-read o/ --table t --plain"), "{\"n\":1}\n");
}

#[test]
fn a_refreshed_copy_reads_as_its_source_does() {
    let sandbox = with_people();
    let copy = "cdm-read o/ --format binary | cdm-write m/";
    let refresh = |source: &str, flags: &str| {
        sandbox.ok(&format!(
            "cdm-read {source} | cdm-write o/ --file-prefix t --mode replace {flags}; {copy}; {copy}"
        ));
        assert_eq!(sandbox.ok("cdm-read m/ --plain"), sandbox.ok("cdm-read o/ --plain"), "{source} {flags}");
        sandbox.ok("diff -r o m");
    };
    for (source, flags) in [
        ("people.csv", "--max-file-size 16 --md5"),
        ("people.csv", "--md5"),
        ("people.csv", "--max-file-size 16 --md5"),
        ("people.csv", "--partition-by city --replace-scope all"),
    ] {
        refresh(source, flags);
    }
}

#[test]
fn a_copy_removes_only_the_parts_that_its_source_has_replaced() {
    let sandbox = with_people();
    let copy = "cdm-read o/ --format binary --skip-existing m/ | cdm-write m/";
    sandbox.ok(&format!(
        "cdm-read people.csv | cdm-write o/ --max-file-size 1; {copy}; echo mine >m/people-part00007.csv
        cdm-read people.csv | cdm-write o/ --mode replace"
    ));
    assert!(sandbox.ok(&format!("{copy} --dry-run 2>&1")).contains("remove m/people-part00002.csv"));
    assert!(sandbox.exists("m/people-part00002.csv"));
    sandbox.ok(copy);
    assert_eq!(sandbox.ok("cat m/*"), format!("{PEOPLE}mine\n"));
}

#[test]
fn old_parts_stay_until_their_successors_have_come() {
    for (format, read) in [
        ("ndjson", "| cdm-filter --exclude '*.ndjson'"),
        ("ndjson", "--limit 1"),
        ("csv", "--exclude '*.csv'"),
        ("csv", "--md5-suffix .md5 --max-errors 1"),
    ] {
        let sandbox = with_people();
        sandbox.ok(&format!(
            "cdm-read people.csv | cdm-write o/ --max-file-size 1; touch -d 2020-01-01 o/*
            cdm-read o/ --format binary | cdm-write m/; cp -r m before
            cdm-read people.csv | cdm-write o/ --mode replace --format {format}
            printf %032d 0 >o/people-part00000.csv.md5"
        ));
        let refusal = sandbox.run(&format!("cdm-read o/ --format binary {read} | cdm-write m/")).stderr;
        assert!(refusal.contains("has not been copied"), "{read}: {refusal}");
        sandbox.ok("diff -r -x '*.md5' before m; rm -f [om]/*.md5");
        // The successor may come in one run, and the record in the next.
        sandbox.ok("cdm-read o/ --format binary --exclude .cdm-commit | cdm-write m/
            cdm-read o/ --format binary --skip-existing m/ | cdm-write m/; diff -r o m");
    }
}

#[test]
fn a_successor_that_the_copy_already_has_need_not_come_again() {
    let sandbox = with_people();
    let copy = "cdm-read o/ --format binary --skip-existing m/ --compare md5 | cdm-write m/";
    for source in ["cat", "head -2"] {
        sandbox.ok(&format!(
            "{source} people.csv >t.csv; cdm-read t.csv | cdm-write o/ --max-file-size 1 --mode replace; {copy}"
        ));
    }
    assert_eq!(sandbox.ok("cat m/*"), sandbox.read("t.csv"));
}

#[test]
fn a_copy_of_an_export_that_was_made_anew_has_no_old_parts() {
    let sandbox = with_people();
    let copy = "cdm-read o/ --format binary | cdm-write m/";
    sandbox.ok(&format!("cdm-read people.csv | cdm-write o/ --max-file-size 1; {copy}; rm -r o"));
    sandbox.ok(&format!("cdm-read people.csv | cdm-write o/; {copy}"));
    assert_eq!(sandbox.ok("cat m/*"), PEOPLE);
}

#[test]
fn a_new_layout_does_not_remove_an_archives_history() {
    let sandbox = Sandbox::new();
    let job = |day: u32, columns: &str| {
        format!(
            r"printf 'id,kind,day\n0,a,{day}\n' >t.csv
            cdm-read t.csv | cdm-write o/ --mode replace --replace-scope all --partition-by {columns} >r
            cdm-read o/ --format binary | cdm-write archive/"
        )
    };
    sandbox.ok(&job(1, "day"));
    sandbox.ok(&job(2, "day"));
    sandbox.fails(&job(2, "day,kind"), 1, "if this copy is its archive");
    sandbox.ok(&format!("{} --replace-scope partitions", job(2, "day,kind")));
    assert_eq!(
        sandbox.ok("cd archive; find day=* -type f | sort"),
        "day=1/t-part00000.csv\nday=2/kind=a/t-part00000.csv\n"
    );
}

#[test]
fn an_archive_of_a_rolling_export_keeps_its_history() {
    for flags in ["--file-prefix t_$day --replace-files t_", "--partition-by day --replace-scope all"] {
        let days = Sandbox::new().ok(&format!(
            r"for day in 1 2 3; do
              printf 'id,day\n0,%s\n' $day >t.csv; cdm-read t.csv | cdm-write o/ --mode replace {flags} >r
              cdm-read o/ --format binary | cdm-write archive/ >r
            done; cdm-read archive/ --as-table t --columns day --plain | tr -dc 0-9"
        ));
        assert_eq!(days, "123", "{flags}");
    }
}

#[test]
fn a_job_does_not_read_its_own_output_again() {
    for (read, write, excluded) in [
        ("in/", "in/all.csv", "all.csv"),
        ("'in/*.csv'", "./in/../in/all.csv", "all.csv"),
        ("in", "in/out/ --mode replace", "out/**"),
        ("in/", "in/ --mode replace", "in-*part*"),
        ("in/ --format binary", "in/out/", "out/**"),
        ("in/*.csv", "in/all.csv", "all.csv"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("in/people.csv", PEOPLE).ok(&format!("cdm-read {read} | cdm-write {write}"));
        let (rows, remedy) = ("cat $(find in -name '*.csv') | wc -l", format!("--exclude '{excluded}'"));
        sandbox.fails(&format!("cdm-read {read} | cdm-write {write}"), 2, &remedy);
        sandbox.ok(&format!("cdm-read {read} {remedy} | cdm-write {write}"));
        assert_eq!(sandbox.ok(rows), "8\n", "{write}");
    }
    for stages in [
        "--format binary | cdm-read stream: | cdm-write in/all.csv",
        "| cdm-write stream:all.csv | cdm-write in/",
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("in/people.csv", PEOPLE).ok(&format!("cdm-read in/ {stages}"));
        let refusal = sandbox.run(&format!("cdm-read in/ {stages}")).stderr;
        assert!(refusal.contains("--exclude 'all.csv'"), "{refusal}");
        assert_eq!(sandbox.read("in/all.csv"), PEOPLE);
        sandbox.ok(&format!("cdm-read in/ --exclude all.csv {stages}"));
    }
    let sandbox = with_people();
    sandbox.write("all.csv", "id,city\n9,Rome\n").ok("cdm-read all.csv people.csv | cdm-write all.csv");
    assert_eq!(sandbox.read("all.csv").lines().count(), 5);
    sandbox.ok("cdm-read people.csv | cdm-write o/; cdm-read o/ | cdm-write o/ --mode replace
        cdm-read o/ people.csv --as-table people | cdm-write o/ --mode replace; cdm-read people.csv | cdm-write people.csv");
    assert_eq!(sandbox.ok("cdm-read o/ --table people --plain | wc -l"), "6\n");
}

//! A parameter stays a value, and a schedule's windows meet across a change of the clocks.

use super::workplace;
use crate::support::Sandbox;

fn run(sandbox: &Sandbox, pipeline: &str, value: &str) -> String {
    sandbox.write("pipeline", pipeline).write("value", value);
    sandbox.ok(
        r#"cdm-job add j "$(cat pipeline)" -p v --overwrite; cdm-job run j -p "v=$(cat value)" | tr -dc 0-9"#,
    )
}

#[test]
fn a_parameter_is_a_value_in_every_language() {
    let sandbox = workplace();
    sandbox.write("query", "SELECT id FROM ${tableName} -- it's %{v}\nWHERE name = '%{v}'");
    sandbox.write("names.csv", "id,name\n1,O'Fallon\n2,a\\\n3,${tableName} #{id}\n4,\"say \"\"hi\"\"\"\n");
    sandbox.ok(r#"cdm-read names.csv | cdm-write sqlite:db --table "it's t""#);
    let (table, ids) = (r#"cdm-read sqlite:db --table "it's t" --plain"#, "| cdm-map --select id --plain");
    for pipeline in [
        format!(r#"{table} --columns id --where "name = '%{{v}}'""#),
        format!(r#"{table} --columns id --where 'name = %{{v}}'"#),
        format!("{table} --query-file query"),
        format!(r#"cdm-read names.csv | cdm-filter "name == '%{{v}}'" {ids}"#),
        format!(r#"cdm-read names.csv | cdm-filter 'name == %{{v}}' {ids}"#),
        format!(r#"cdm-read names.csv | cdm-map --derive 'is=name == "%{{v}}"' | cdm-filter is {ids}"#),
        format!(r#"cdm-read names.csv | cdm-map --add 'v=%{{v}}' | cdm-filter 'name == v' {ids}"#),
    ] {
        for (value, wanted) in [
            ("O'Fallon", "1"),
            ("a\\", "2"),
            ("${tableName} #{id}", "3"),
            ("say \"hi\"", "4"),
            ("x' or 'a'='a", ""),
            ("x\" or \"a\"==\"a", ""),
        ] {
            assert_eq!(run(&sandbox, &pipeline, value), wanted, "{pipeline} with {value}");
        }
    }
}

#[test]
fn a_parameter_may_be_a_name_a_number_a_list_or_a_time() {
    let sandbox = workplace();
    sandbox.ok("cdm-read in.csv | cdm-write sqlite:db --table t_1");
    for (query, value, wanted) in [
        ("SELECT id FROM %{v}", "t_1", "123"),
        ("SELECT id FROM t_%{v}", "1", "123"),
        ("SELECT %{v} FROM t_1", "id", "123"),
        ("SELECT id FROM t_1 WHERE id > 1-%{v}", "-1", "3"),
        ("SELECT id FROM t_1 WHERE id IN (%{v})", "1, 3", "13"),
        ("SELECT id FROM t_1 WHERE name IN (%{v})", "'bob','cy'", "23"),
        ("SELECT id FROM t_1 WHERE id = %{v}", "1 OR 1=1", ""),
        ("SELECT id FROM t_1 WHERE id * 10000 > %{v}", "${dateformat(yyyy)}0", "3"),
    ] {
        let pipeline = format!("cdm-read sqlite:db --now 2024-03-01 --plain --query '{query}'");
        assert_eq!(run(&sandbox, &pipeline, value), wanted, "{query}");
    }
    for (pipeline, value, message) in [
        ("cdm-read sqlite:db --table %{v}", "*", "pattern"),
        ("cdm-read %{v}", "-q", "flag"),
        ("cdm-read sqlite:db --table t_1 --where \"id > 0 AND %{v}\"", "id = 1", "not a condition"),
    ] {
        sandbox.ok(&format!("cdm-job add j '{pipeline}' -p v --overwrite"));
        sandbox.fails(&format!("cdm-job run j -p 'v={value}'"), 2, message);
    }
}

#[test]
fn a_time_macro_in_a_value_gives_a_value_or_is_escaped() {
    let sandbox = workplace();
    sandbox
        .write("t.csv", "id,name\n1,%{dateformat(yyyy)}\n2,O'2024\n")
        .ok("cdm-read t.csv | cdm-write sqlite:db");
    sandbox.write("in/[2024]", "id\n2\n").write("in/4", "id\n3\n");
    let read = |pipeline: &str, value: &str| {
        sandbox.write("pipeline", pipeline).write("value", value).ok(
            r#"cdm-job add j "$(cat pipeline)" -p v --overwrite; cdm-job run j --now 2024-03-01 -p "v=$(cat value)""#,
        )
    };
    for pipeline in [
        r#"cdm-read sqlite:db --table t --columns id --where "name = '%{v}'" --plain"#,
        r#"cdm-read t.csv | cdm-filter "name == '%{v}'" | cdm-map --select id --plain"#,
    ] {
        assert_eq!(read(pipeline, "%%{dateformat(yyyy)}"), "{\"id\":1}\n");
        assert_eq!(read(pipeline, "O'%{dateformat(yyyy)}"), "{\"id\":2}\n");
    }
    assert_eq!(
        read("cdm-read in/ --format csv --include %{v} --plain", "[%{dateformat(yyyy)}]"),
        "{\"id\":2}\n"
    );
}

#[test]
fn a_parameter_bounds_what_is_replaced() {
    let sandbox = workplace();
    sandbox.ok("cdm-read in.csv | cdm-write sqlite:db --table t");
    let pipeline = r#"cdm-read in.csv --columns id | cdm-filter 'id == 1' | cdm-map --add 'name=%{v}' |
        cdm-write sqlite:db --table t --replace-where "name = '%{v}'" --post-sql "DELETE FROM t WHERE id > 1 AND name = '%{v}'""#;
    run(&sandbox, pipeline, "x' or 'a'='a");
    assert_eq!(sandbox.ok("./sql db 'SELECT count(*) FROM t'"), "4\n");
    let parts =
        "cdm-read in.csv | cdm-map --add 'k=%{v}' | cdm-write lake/ --partition-by k --replace-where k=%{v}";
    run(&sandbox, parts, "O'Fallon/k=x");
    assert_eq!(sandbox.ok("cdm-read lake/ --columns k --plain | uniq"), "{\"k\":\"O'Fallon/k=x\"}\n");
}

#[test]
fn windows_meet_across_a_change_of_the_clocks() {
    let wall =
        "wall >= '%{dateformat(yyyy-MM-dd HH:mm:ss, -STEP)}' AND wall < '%{dateformat(yyyy-MM-dd HH:mm:ss)}'";
    let instant = "millis >= %{timestamp(-STEP)} AND millis < %{timestamp()}";
    let named = "'lake/%{dateformat(HHmm)}/' --mode replace --allow-empty";
    for (day, shift) in [("2024-10-27", "iif(i < 18, 2, 1)"), ("2024-03-31", "iif(i < 18, 1, 2)")] {
        for (every, step, condition, target) in [
            ("hour", "1, HOUR", instant, "lake/ --mode append"),
            ("hour", "1, HOUR", instant, named),
            ("hour --at 30", "1, HOUR", wall, named),
            ("'30 minutes'", "30, MINUTE", wall, named),
            ("'2 hours'", "2, HOUR", instant, "lake/ --mode append"),
        ] {
            let sandbox = workplace();
            // A row every ten minutes, from three hours before the change at 01:00 UTC.
            sandbox.ok(&format!(
                "./sql db \"CREATE TABLE t AS WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 35), \
                 m AS (SELECT i, strftime('%s', '{day}') - 7200 + i * 600 AS s FROM n) \
                 SELECT i, s * 1000 AS millis, datetime(s + 3600 * {shift}, 'unixepoch') AS wall FROM m WHERE i > 11\""
            ));
            let condition = condition.replace("STEP", step);
            sandbox.write("pipeline", format!("cdm-read sqlite:db --table t --columns i --type i=int64 --where \"{condition}\" | cdm-write {target} --format csv"));
            let read = sandbox.ok(&format!(
                "cdm-job add j \"$(cat pipeline)\" --zone Europe/Berlin --every {every}
                 cdm-job backfill j --since {day} --until '{day} 06:45' >/dev/null
                 find lake -name '*.csv' | xargs tail -qn +2 | sort -n | xargs"
            ));
            let wanted: Vec<String> = (12..36).map(|row| row.to_string()).collect();
            assert_eq!(read.trim(), wanted.join(" "), "{day} every {every}: {condition} | {target}");
        }
    }
}

#[test]
fn a_name_and_a_bound_tell_the_halves_of_a_doubled_hour_apart() {
    let sandbox = workplace();
    let listed = sandbox.ok(
        "mkdir in; cp in.csv in/a.csv; touch -d 2024-10-27T00:30Z in/a.csv; cp in.csv in/b.csv; touch -d 2024-10-27T01:30Z in/b.csv
         for hour in 1 2; do
           cdm-read in/ --format binary --zone Europe/Berlin --now 2024-10-27T0$hour:00:00Z \
             --since '%{dateformat(yyyy-MM-dd HH:mm, -1, HOUR)}' --until '%{dateformat(yyyy-MM-dd HH:mm)}' |
           cdm-write 'out/%{dateformat(HH, -1, HOUR)}/' >/dev/null
           cdm-read in.csv --zone Europe/Berlin --now 2024-10-27T0$hour:00:00Z |
           cdm-write 'out/%{dateformat(HH, -1, HOUR)}.csv' --mode replace >/dev/null
         done
         find out -name '*.csv' | LC_ALL=C sort | xargs",
    );
    assert_eq!(listed, "out/02+0100.csv out/02+0100/b.csv out/02.csv out/02/a.csv\n");
}

#[test]
fn arithmetic_keeps_the_null_of_a_named_field() {
    let sandbox = workplace();
    sandbox.write("p.csv", "qty,price\n2,\n2,3\n");
    let first = |stage: &str| sandbox.ok(&format!("cdm-read p.csv | {stage} --plain | sed -n 1p"));
    for (expression, wanted) in [
        ("qty * price", "null"),
        ("-price", "null"),
        ("round(abs(row[\"price\"] + 1) / 2)", "null"),
        ("qty / price", "null"),
        ("row[0] + price", "null"),
        ("price * 2 <= price * 3", "false"),
        ("price + 1 == null", "true"),
        ("qty + row[1]", "2"),
    ] {
        assert_eq!(
            first(&format!("cdm-map --derive 'x={expression}' --select x")),
            format!("{{\"x\":{wanted}}}\n")
        );
    }
    assert_eq!(first("cdm-convert --expr 'price=value + 1'"), "{\"qty\":2,\"price\":1}\n");
    assert_eq!(first("cdm-filter 'qty * price < 10'"), "{\"qty\":2,\"price\":3}\n");
}

#[test]
fn a_value_cannot_end_the_quotes_of_another_programs_language() {
    let sandbox = workplace();
    for job in [r#"echo "city = '%{v}'""#, r#"sh -c "echo \"city = '%{v}'\"""#] {
        sandbox.write("job", job).ok(r#"cdm-job add j "$(cat job)" -p v --overwrite"#);
        assert_eq!(sandbox.ok(r#"cdm-job run j -p 'v=New "York"'"#), "city = 'New \"York\"'\n");
        sandbox.fails(r#"cdm-job run j -p "v=x' or 'a'='a""#, 2, "an argument of its own");
    }
    sandbox
        .write("job", r#"echo name=%{v} "it's %{v}""#)
        .ok(r#"cdm-job add j "$(cat job)" -p v --overwrite"#);
    assert_eq!(sandbox.ok(r#"cdm-job run j -p "v=O'Fallon""#), "name=O'Fallon it's O'Fallon\n");
}

#[test]
fn a_value_stays_one_behind_a_wrapper() {
    let sandbox = workplace();
    sandbox.write("t.csv", "city\nO'Fallon\nUlm\n").ok("cdm-read t.csv | cdm-write sqlite:t.db");
    for job in [
        r#"nice -n 1 cdm-read sqlite:t.db --table t --where "city = '%{v}'" | cdm-write -"#,
        r#"cdm-read t.csv | env A=1 cdm-filter "city == '%{v}'" | cdm-write -"#,
    ] {
        sandbox.write("job", job).ok(r#"cdm-job add j "$(cat job)" -p v --overwrite"#);
        assert_eq!(sandbox.ok(r#"cdm-job run j -p "v=O'Fallon""#), "city\nO'Fallon\n");
        assert_eq!(sandbox.ok(r#"cdm-job run j -p "v=x' or 'a'='a""#), "city\n");
    }
    sandbox.ok(r#"cdm-job add j "env A=1 sh -c 'echo %{v}'" -p v --overwrite"#);
    assert_eq!(sandbox.ok("cdm-job run j -p 'v=a; echo b'"), "a; echo b\n");
}

#[test]
fn a_value_is_quoted_in_a_script_that_another_program_hands_to_a_shell() {
    let sandbox = workplace();
    // The real ones need root or a terminal. These run their last argument, as those would.
    for program in ["su", "runuser", "script"] {
        sandbox.write(program, "#!/bin/sh\nfor last; do :; done\nexec sh -c \"${last#--command=}\"\n");
    }
    sandbox.ok("chmod +x su runuser script");
    for job in [
        "flock lock -c 'echo -c %{v}'",
        "nice flock -w 60 lock --command 'echo -c %{v}'",
        "flock lock echo -c %{v}",
        "./su - app -c 'echo -c %{v}'",
        "env A=1 ./runuser app --command='echo -c %{v}'",
        "./script -qc 'echo -c %{v}'",
    ] {
        sandbox.write("job", job).ok(r#"cdm-job add j "$(cat job)" -p v --overwrite"#);
        assert_eq!(sandbox.ok("SHELL=/bin/sh cdm-job run j -p 'v=a; echo b'"), "-c a; echo b\n", "{job}");
    }
}

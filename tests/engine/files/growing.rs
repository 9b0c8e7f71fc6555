//! Files that change between two runs of `--state`.

use crate::support::{Sandbox, repository};

/// Appends what is new in `in/` to `out/`, and gives all that is there, as sorted lines.
fn load(flags: &str) -> String {
    format!(
        "cdm-read in/ --state s {flags} | cdm-write out/ --format csv --mode append --rejects bad | cdm-mark done --state s \
         && tail -qn +2 out/*.csv | sort | paste -sd ' '"
    )
}

#[test]
fn a_file_that_has_grown_gives_only_its_new_records() {
    for (name, first, second) in [
        ("a.csv", r"printf 'id,v\n1,a\n2,b\n'", r"printf '3,c\n'"),
        ("a.csv", r"printf 'id,v\r\n1,a\r\n2,b'", r"printf '\r\n3,c'"),
        ("a.csv.gz", r"printf 'id,v\n1,a\n2,b\n' | gzip", r"printf '3,c\n' | gzip"),
        ("a.ndjson", r#"printf '{"id":1,"v":"a"}\n{"id":2,"v":"b"}\n'"#, r#"echo '{"id":3,"v":"c"}'"#),
    ] {
        let sandbox = Sandbox::new();
        assert_eq!(sandbox.ok(&format!("mkdir in; {first} >in/{name}; {}", load(""))), "1,a 2,b\n");
        assert_eq!(sandbox.ok(&format!("{second} >>in/{name}; {}", load(""))), "1,a 2,b 3,c\n", "{first}");
        assert_eq!(sandbox.ok(&format!("touch -d yesterday in/*; {}", load(""))), "1,a 2,b 3,c\n", "{first}");
    }
}

#[test]
fn a_large_file_that_has_grown_repeats_no_record_and_no_reject() {
    let sandbox = Sandbox::new();
    let job = "cdm-read in/ --state s --parallel 2 --max-errors 1 | cdm-write out/ --format csv --mode append --rejects bad \
        | cdm-mark done --state s";
    sandbox.ok(&format!(
        "mkdir in; (echo id,v; echo too,many,fields; seq -f '%.0f,x' 100000) >in/a.csv; {job}
        (seq -f '%.0f,x' 100001 150000; echo one) >>in/a.csv; {job}
        tail -qn +2 out/*.csv | sort -n | cmp - <(seq -f '%.0f,x' 150000)"
    ));
}

#[test]
fn a_last_line_that_is_being_written_waits() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a.csv", "id,v\n1,a\n").ok(&load(""));
    let grow = |text: &str| sandbox.ok(&format!("printf '{text}' >>in/a.csv; {}", load("")));
    assert_eq!(
        [grow(r"2,b\n3,hal"), grow(""), grow(r"f\n4,d")],
        ["1,a 2,b\n", "1,a 2,b\n", "1,a 2,b 3,half\n"]
    );
    assert_eq!(sandbox.ok(&format!("touch -d '1 hour ago' in/a.csv; {}", load(""))), "1,a 2,b 3,half 4,d\n");
}

#[test]
fn a_changed_file_is_not_appended_again() {
    for (flags, before, after) in [
        ("", "id,v\n1,a\n2,b\n", "id,v\n1,a\n2,B\n3,c\n"),
        ("", "id,v\n1,a\n2,b", "id,v\n1,a\n2,bb\n"),
        (r"--regex '(?<id>\d),(?<v>.*)' --join-lines", "1,a\n2,b\n", "1,a\n2,b\n more\n"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("in/a.csv", before).ok(&load(flags));
        sandbox.write("in/a.csv", after).fails(&load(flags), 1, "could double rows");
        assert_eq!(sandbox.ok("tail -qn +2 out/*.csv"), "1,a\n2,b\n");
        sandbox.write("in/a.csv", if flags.is_empty() { "id,v\n7,x\n" } else { "7,x\n" });
        assert_eq!(sandbox.ok(&load(&format!("{flags} --allow-changed"))), "1,a 2,b 7,x\n");
    }
}

#[test]
fn a_changed_file_is_upserted_also_through_a_hop() {
    let sandbox = Sandbox::new();
    let job = |flags: &str| {
        format!(
            "cdm-read in/ --format binary --state s | cdm-read stream: | cdm-write sqlite:o.db --table t {flags} \
             | cdm-mark done --state s"
        )
    };
    sandbox.write("in/a.csv", "id,v\n1,a\n").ok(&job("--mode upsert --key id"));
    sandbox.write("in/a.csv", "id,v\n1,A\n2,b\n").fails(&job("--mode append"), 1, "could double rows");
    sandbox.ok(&job("--mode upsert --key id"));
    assert_eq!(sandbox.ok("cdm-read sqlite:o.db --table t | cdm-write - --format csv"), "id,v\n1,A\n2,b\n");
}

#[test]
fn a_saved_state_and_a_saved_journal_open() {
    let sandbox = Sandbox::new();
    let sample = |name: &str| {
        let text = std::fs::read_to_string(repository().join("tests/samples").join(name)).unwrap();
        text.replace("/data/in", sandbox.path("in").canonicalize().unwrap().to_str().unwrap())
    };
    sandbox.write("in/a.csv", "id,v\n1,a\n").ok("touch -d 2024-03-01 in/a.csv");
    sandbox.write("in/.cdm-tmp-delivered", sample("delivered-files-v1.ndjson"));
    assert_eq!(sandbox.ok("cdm-read in/ --track-files --plain"), "");
    sandbox.ok("sed -i s/journal.:1/journal\\\":2/ in/.cdm-tmp-delivered");
    sandbox.fails("cdm-read in/ --track-files", 1, "version 2");
    sandbox.write("in/a.csv", "id,v\n1,a\n2,b\n").write("s", sample("state-grown-files-v2.ndjson"));
    assert_eq!(sandbox.ok("cdm-read in/ --state s --plain"), "{\"id\":2,\"v\":\"b\"}\n");
}

#[test]
fn the_last_line_of_a_new_file_waits_while_the_file_is_open_for_writing() {
    let sandbox = Sandbox::new();
    let loaded = sandbox.ok(&format!(
        r"mkdir in; exec 3>in/a.csv; printf 'id,v\n1,a\n2,hal' >&3; printf 'id,v\n7,whole' >in/b.csv; touch -d -5sec in/*
        {0}; cdm-read in/ --track-files >/dev/null || echo $?; printf 'f\n' >&3; {0}",
        load("")
    ));
    assert_eq!(loaded, "1,a 7,whole\n75\n1,a 2,half 7,whole\n");
}

#[test]
fn a_rotated_log_gives_each_line_once() {
    for rotate in [
        "[ ! -e app.log.1 ] || mv app.log.1 app.log.2; mv app.log app.log.1",
        "[ ! -e app.log.1 ] || gzip <app.log.1 >app.log.2.gz; cp app.log app.log.1",
        "mv app.log app.2024-03-0$n.log",
        "gzip <app.log >app.log-2024030$n.gz",
    ] {
        let loaded = Sandbox::new().ok(&format!(
            r#"load() {{ {}; }}; rotate() {{ (n=$1; cd in; {rotate}; : >app.log); }}; say() {{ echo $1 >>in/app.log; }}
            mkdir in; say 1; load
            say 2; rotate 1; load
            say 3; load
            rotate 2; say 4; say 5; load; load"#,
            load(r"--regex '(?<n>\d)'")
        ));
        assert_eq!(loaded, "1\n1 2\n1 2 3\n1 2 3 4 5\n1 2 3 4 5\n", "{rotate}");
    }
}

#[test]
fn a_renamed_file_is_not_new_and_a_delivery_that_repeats_another_is() {
    let loaded = Sandbox::new().ok(&format!(
        r"load() {{ {}; }}; mkdir in; printf 'v\nx\n' >in/day_1.csv; touch -d yesterday in/*; load
        mv in/day_1.csv in/renamed.csv; load
        mv in/renamed.csv in/day_2.csv; touch in/*; load
        cp -p in/day_2.csv in/day_2.1.csv; load",
        load("")
    ));
    assert_eq!(loaded, "x\nx\nx x\nx x x\n");
}

#[test]
fn an_old_total_does_not_become_a_record() {
    let (sandbox, job) = (Sandbox::new(), load("--skip-footer 1"));
    // What ends a file that is half there is a record after all.
    assert_eq!(sandbox.write("in/a.csv", "k,n\na,1\nb,2\n").ok(&job), "a,1\n");
    assert_eq!(sandbox.ok(&format!("echo Total,3 >>in/a.csv; {job}")), "a,1 b,2\n");
    sandbox.fails(&format!(r"printf 'c,4\nTotal,7\n' >>in/a.csv; {job}"), 1, "grown past the total");
    assert_eq!(sandbox.ok(&load(r#"--skip-footer 0 | cdm-filter 'k != "Total"'"#)), "a,1 b,2 c,4\n");
}

#[test]
fn a_delivered_file_is_known_inside_an_archive() {
    let (sandbox, job) = (Sandbox::new(), load(""));
    assert_eq!(sandbox.write("in/a.csv", "v\n1\n").write("in/b.csv", "v\n2\n").ok(&job), "1 2\n");
    sandbox.write("in/b.csv", "v\n3\n33\n").write("in/c.csv", "v\n1\n");
    assert_eq!(sandbox.ok(&format!("tar czf in/old.tgz in/?.csv --remove-files; {job}")), "1 1 2 3 33\n");
    sandbox.write("a.csv", "v\n1\n4\n").ok("tar cf in/grown.tar a.csv");
    sandbox.fails(&job, 1, "unpack it");
    assert_eq!(sandbox.ok(&format!("tar xf in/grown.tar -C in; rm in/grown.tar; {job}")), "1 1 2 3 33 4\n");
}

#[test]
fn a_twin_from_another_folder_is_not_taken_for_a_delivered_file() {
    let (sandbox, job) = (Sandbox::new(), load(""));
    assert_eq!(sandbox.write("in/north/a.csv", "v\n1\n").ok(&job), "1\n");
    assert_eq!(sandbox.ok(&format!("tar cf in/old.tar in/north; {job}")), "1\n");
    sandbox.write("south/a.csv", "v\n1\n").ok("tar cf in/new.tar south");
    sandbox.fails(&job, 1, "delivered from another folder");
    assert_eq!(sandbox.ok(&format!("tar xf in/new.tar -C in; rm in/new.tar; {job}")), "1 1\n");
}

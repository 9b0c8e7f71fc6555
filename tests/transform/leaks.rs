//! What a stage hides shows in no log, and in no later `--rejects` file.

use crate::support::Sandbox;

const SECRET: &str = "13800000002";
/// Line 3 has an `n` that is no integer.
const PEOPLE: &str = "id,phone,n\n1,13800000001,1\n2,13800000002,1.5\n";
/// Each rejects line 3: as text that never was a record, and as a record.
const SOURCES: [&str; 2] = [
    "cdm-read p.csv --type n=int32 --max-errors 1",
    "cdm-read p.csv --max-errors 1 | cdm-map --cast n=int32",
];

fn people() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("p.csv", PEOPLE);
    sandbox
}

#[test]
fn a_message_quotes_data_only_on_a_terminal() {
    let script = "cdm-read p.csv --type n=int32 | cdm-convert --mask phone=3,4 | cdm-write out.csv";
    let outcome = people().run(script);
    assert!(outcome.status == 1 && outcome.stderr.contains(r#"p.csv, line 3, field "n""#), "{outcome:?}");
    assert!(outcome.stderr.contains("only when standard error is a terminal"), "{outcome:?}");
    assert!(!(outcome.stderr + &outcome.stdout).contains(SECRET));
    let outcome = people().on_terminal().run(script);
    assert!(outcome.stderr.contains("text: 2,13800000002,1.5") && !outcome.stdout.contains(SECRET));

    let script = "cdm-read p.csv | cdm-map --exec 'tr -d {'";
    assert!(!people().fails(script, 1, "line 1 of the output").contains("138"));
    people().on_terminal().fails(script, 1, "13800000001");
}

#[test]
fn a_reject_loses_the_fields_that_a_later_stage_hides() {
    let sandbox = people();
    for source in SOURCES {
        for stages in [
            "cdm-convert --expr 'phone=sha256(value)'",
            "cdm-map --derive 'phone=sha256(phone)'",
            "cdm-map --derive 'h=sha256(phone)' --drop phone",
            "cdm-map --drop PHONE",
            "cdm-map --select id,n",
            "cdm-map --rename phone=tel | cdm-map --drop tel",
            "cdm-map --names phone,id,n | cdm-convert --expr 'id=sha256(value)'",
            "cdm-convert --trim '*' | cdm-map --cast phone=string --drop phone",
        ] {
            sandbox.ok(&format!("{source} | {stages} | cdm-write out.csv --rejects bad"));
            let saved = sandbox.read("bad");
            assert!(!saved.contains(SECRET) && saved.contains("1.5"), "{source} | {stages}\n{saved}");
        }
        sandbox.ok(&format!("{source} | cdm-map --exec cat | cdm-write out.csv --rejects bad"));
        assert!(!sandbox.read("bad").contains(SECRET));
        sandbox.ok(&format!(
            "{source} | cdm-map --rename phone=tel --derive m=n | cdm-write out.csv --rejects bad"
        ));
        assert!(sandbox.read("bad").contains(SECRET), "no stage hides it");
    }
    sandbox.ok(&format!("{} --columns id,n --rejects own | cdm-write out.csv --rejects bad", SOURCES[0]));
    assert!(sandbox.read("own").contains(SECRET) && !sandbox.read("bad").contains(SECRET));
}

#[test]
fn a_member_that_is_dropped_after_flattening_stays_out_of_rejects() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "in.ndjson",
        "{\"n\":1,\"u\":{\"a\":1,\"ssn\":\"x\"}}\n{\"n\":1.5,\"u\":{\"a\":2,\"ssn\":\"SECRET\"}}\n",
    );
    for stages in ["cdm-map --flatten --drop u.ssn", "cdm-map --flatten | cdm-map --drop u.ssn"] {
        sandbox.ok(&format!(
            "cdm-read in.ndjson --max-errors 1 | cdm-map --cast n=int32 | {stages} | cdm-write out.csv --rejects bad"
        ));
        assert!(!sandbox.read("bad").contains("SECRET") && sandbox.read("bad").contains("1.5"), "{stages}");
    }
}

#[test]
fn a_reject_without_a_dropped_field_is_saved_and_replays() {
    let sandbox = people();
    for (index, source) in SOURCES.iter().enumerate() {
        let source = source.replace("p.csv", &format!("p.csv --state s{index}"));
        sandbox.ok(&format!(
            "{source} | cdm-map --drop phone | cdm-write sqlite:db{index} --rejects bad | cdm-mark done --state s{index}"
        ));
    }
    let replayed = sandbox.ok("cdm-read bad --format rejects | cdm-map --drop phone --plain");
    assert_eq!(replayed, "{\"id\":2,\"n\":1.5}\n");
}

#[test]
fn a_reject_that_lost_what_a_replay_needs_is_not_saved_until_the_right_stage_saves_it() {
    let sandbox = people();
    let source = SOURCES[1].replace("p.csv", "p.csv --state s");
    for (before, hiding) in [
        ("cat", "cdm-convert --expr 'phone=sha256(value)'"),
        ("cdm-filter 'phone > 0'", "cdm-map --drop phone"),
    ] {
        let job = |flag: &str| {
            format!(
                "rm -f s db .cdm-state-*; {source} | {before} | {hiding} {flag} | cdm-write sqlite:db --rejects bad | cdm-mark done --state s"
            )
        };
        let outcome = sandbox.run(&job(""));
        let remedy = format!("give --rejects to {}", hiding.split(' ').next().unwrap());
        assert!(
            outcome.status != 0 && outcome.stderr.contains(&remedy) && !sandbox.exists("s"),
            "{outcome:?}"
        );
        sandbox.fails("cdm-read bad --format rejects", 1, "cannot be replayed");
        sandbox.ok(&job("--rejects own"));
        assert!(sandbox.read("own").contains(SECRET) && !sandbox.read("bad").contains(SECRET));
    }
}

#[test]
fn a_line_that_has_no_fields_does_not_pass_a_stage_that_drops_one() {
    let sandbox = Sandbox::new();
    sandbox.write("p.csv", "id,phone\n1,2\n2,SECRET,surplus\n");
    sandbox.ok("cdm-read p.csv --max-errors 1 | cdm-map --drop phone | cdm-write out.csv --rejects bad");
    assert!(!sandbox.read("bad").contains("SECRET") && sandbox.read("bad").contains(r#""line":3"#));
}

#[test]
fn a_hash_replaces_its_field_in_any_letter_case() {
    let out = people().ok("cdm-read p.csv | cdm-map --derive 'PHONE=sha256(PHONE)' --plain");
    assert!(out.contains("PHONE") && !out.contains(SECRET), "{out}");
}

#[test]
fn two_fields_never_become_one() {
    let sandbox = Sandbox::new();
    sandbox.write("t.ndjson", "{\"a\":{\"b\":1},\"a.b\":2,\"c\":3}\n");
    for steps in ["--flatten", "--rename c=a.b", "--names x,x,y", "--select c,C"] {
        sandbox.fails(&format!("cdm-read t.ndjson | cdm-map {steps}"), 2, "two fields named");
    }
    sandbox.write("t.ndjson", "{\"a\":{\"b.c\":1,\"b\":{\"c\":2}}}\n");
    sandbox.fails("cdm-read t.ndjson | cdm-map --flatten", 1, "two values flatten to this name");
}

#[test]
fn a_cast_does_not_make_one_key_of_two() {
    let sandbox = Sandbox::new();
    let cast = |ids: &str| {
        format!(
            "printf 'id\\n{ids}' >t.csv; cdm-read t.csv | cdm-write sqlite:db --key id --recreate
            cdm-read sqlite:db --table t | cdm-map --cast id=int64"
        )
    };
    sandbox.ok(&cast("01\\n2\\n"));
    sandbox.fails(&cast("01\\n1\\n"), 1, "makes this key equal");
}

#[test]
fn a_misplaced_argument_does_not_show_its_password() {
    let sandbox = people();
    for script in [
        "cdm-read p.csv | cdm-write out.csv 'postgres://u:hunter2@127.0.0.1:1/db'",
        "cdm-verify p.csv p.csv 'mysql://u@127.0.0.1:1/db?password=hunter2'",
        "cdm-read p.csv --limit='redis://:hunter2 x@127.0.0.1:1'",
        "cdm-read p.csv | cdm-map --select 'postgres://u:hunter2@127.0.0.1:1/db'",
        "cdm-job 'postgres://u:hunter2@127.0.0.1:1/db'",
    ] {
        let outcome = sandbox.run(script);
        assert!(outcome.status == 2 && outcome.stderr.contains("***"), "{outcome:?}");
        assert!(!(outcome.stderr + &outcome.stdout).contains("hunter2"), "{script}");
    }
}

#[test]
fn a_job_keeps_no_password_and_its_records_are_private() {
    let sandbox = people();
    for stage in [
        "env PGPASSWORD=hunter2 cdm-read p.csv",
        "env DATABASE_URL=postgres://u:hunter2@h/db true",
        r#"sh -c "MYSQL_PWD=hunter2 true""#,
        r#"psql "host=h password=hunter2""#,
        "mysql -phunter2",
        "mysql --password=hunter2",
    ] {
        let said = sandbox.fails(&format!("cdm-job add j '{stage}'"), 2, "holds a password");
        assert!(!said.contains("hunter2"), "{said}");
    }
    sandbox.ok("umask 022; mkdir -p .local/state/cdm
        cdm-job add j 'env PGPASSFILE=f TZ=UTC cdm-read p.csv | cdm-map --rename phone=password | cdm-convert --mask password=0,0'
        sed 's/PGPASSFILE=f/PGPASSWORD=hunter2/' .config/cdm/jobs/j.toml >by-hand.toml
        cdm-job run j; cdm-job run ./by-hand.toml");
    assert_eq!(sandbox.ok("grep -rl hunter2 . || true"), "./by-hand.toml\n");
    assert_eq!(sandbox.ok("find .local/state -name '*.db' -printf '%m\n' | sort -u"), "600\n");
}

#[test]
fn a_later_run_removes_the_rejects_that_a_killed_one_left_unsaved() {
    let sandbox = people();
    sandbox.write(".cdm-rejects-abcdef", SECRET).ok("cdm-read p.csv --rejects bad");
    assert!(!sandbox.exists(".cdm-rejects-abcdef"));
}

#[test]
fn a_field_is_hidden_however_a_record_spells_it() {
    let sandbox = Sandbox::new();
    sandbox.ok(r#"cdm-encrypt --generate-key >key
        (echo '{"id":1,"ssn":"secret"}'; echo '{"id":2,"SSN":"secret"}') >early.ndjson
        (seq -f "{\"id\":%.0f,\"ssn\":\"secret$(printf %0300d 0)\"}" 8000; echo '{"id":0,"SSN":"secret"}') >late.ndjson"#);
    for stage in [
        "cdm-map --drop ssn",
        "cdm-convert --mask ssn=1,1",
        "cdm-convert --expr 'ssn=md5(value)'",
        "cdm-encrypt --key-file key --field ssn",
    ] {
        for (file, id) in [("early", 2), ("late", 0)] {
            let out = sandbox.ok(&format!("cdm-read {file}.ndjson | {stage} --plain"));
            assert!(!out.contains("secret") && out.contains(&format!("{{\"id\":{id}")), "{file} | {stage}");
        }
    }
    let through = |stages: &str| sandbox.ok(&format!("cdm-read early.ndjson | {stages} --plain"));
    assert_eq!(
        through("cdm-encrypt --key-file key --field ssn | cdm-encrypt --key-file key --field ssn --decrypt"),
        sandbox.read("early.ndjson")
    );
    assert_eq!(
        through(r#"cdm-convert --expr 'ssn=md5(value)' --expr 'SSN=md5(value)'"#),
        "{\"id\":1,\"ssn\":\"5ebe2294ecd0e0f08eab7690d2a6ee69\"}\n{\"id\":2,\"SSN\":\"5ebe2294ecd0e0f08eab7690d2a6ee69\"}\n"
    );
    assert_eq!(sandbox.ok(r#"echo '{"a":1,"A":2}' | cdm-map --drop a --plain"#), "{\"A\":2}\n");
}

#[test]
fn a_log_does_not_quote_a_first_record_that_was_taken_for_the_header() {
    let sandbox = Sandbox::new();
    sandbox.write("p.csv", "Ann,hunter2\nBob,letmein\n");
    for stage in ["| cdm-convert --mask password=1,1", "| cdm-filter 'password == 1'", "--columns password"] {
        let script = format!("cdm-read p.csv {stage} >/dev/null");
        assert!(!sandbox.fails(&script, 2, "--describe lists the fields").contains("hunter2"));
    }
    people().on_terminal().fails("cdm-read p.csv --columns password", 2, "\"phone\"");
}

#[test]
fn a_partition_column_that_is_hidden_stays_out_of_paths() {
    for hiding in [
        "| cdm-convert --mask phone=0,0",
        "| cdm-map --rename phone=p | cdm-map --drop p",
        "| cdm-encrypt --field phone --key-file <(printf %064d 7)",
        "--columns id",
    ] {
        let sandbox = Sandbox::new();
        let folder = format!("in/day=7/phone={SECRET}");
        let job = format!("cdm-read in/ --state s {hiding} | cdm-write sqlite:db | cdm-mark done --state s");
        sandbox.write(&format!("{folder}/a.csv"), "id\n1\n").ok(&job);
        // The state still knows a file that has moved and grown.
        sandbox.ok(&format!("{job}; mv {folder}/a.csv {folder}/a.1.csv; echo 2 >>{folder}/a.1.csv; {job}"));
        assert_eq!(sandbox.ok("cdm-read sqlite:db --table '*' --columns id | cdm-write -"), "id\n1\n2\n");
        assert!(!sandbox.read("s").contains(SECRET), "{hiding}");

        sandbox.write(&format!("{folder}/b.csv"), "id\n3,4\n");
        let log = sandbox
            .run(&format!("CDM_QUIET= cdm-read in/ --max-errors 1 {hiding} | cdm-write o.csv --rejects bad"))
            .stderr;
        assert!(log.contains("phone=*/b.csv, line 2") && !log.contains(SECRET), "{log}");
        let bad = sandbox.read("bad");
        assert!(bad.contains("phone=*/b.csv") && !bad.contains(SECRET), "{bad}");
        assert_eq!(bad.contains("day=7"), hiding != "--columns id", "{bad}");
    }
}

#[test]
fn a_file_in_a_hidden_partition_can_still_be_deleted() {
    let sandbox = Sandbox::new();
    sandbox.write(&format!("in/phone={SECRET}/a.csv"), "id\n1\n");
    sandbox.ok("cdm-read in/*/ --state s | cdm-convert --mask phone=0,0 | cdm-write o.csv | cdm-mark done --state s --delete-source in/");
    assert_eq!(sandbox.ok("find in -type f; cdm-read in/*/ --state s --allow-missing --plain"), "");
    assert!(!sandbox.read("s").contains(SECRET));

    sandbox.write(&format!("in/phone={SECRET}/b.csv"), "id\n2\n");
    let write = "cdm-convert --mask phone=0,0 | cdm-write sqlite:db --table t";
    sandbox.ok(&format!(
        "cdm-read in/*/ --track-files | tee late | {write} | cdm-mark done --delete-source in/"
    ));
    sandbox.fails(&format!("<late {write}"), 75, "phone=*/b.csv");
    assert_eq!(sandbox.ok(&format!("find in -type f; grep -rl {SECRET} .local || true")), "");
}

#[test]
fn a_name_that_the_header_repeats_is_not_hidden_by_half() {
    let sandbox = Sandbox::new();
    sandbox.write("p.csv", format!("id,phone,phone\n1,{SECRET},{SECRET}\n"));
    let job = |stages: &str| format!("cdm-read p.csv | {stages} | cdm-write -");
    for stage in ["cdm-convert --mask phone=0,1", "cdm-map --drop phone"] {
        sandbox.fails(&job(stage), 2, "\"phone_2\" is one of them");
    }
    let masked = sandbox.ok(&job("cdm-convert --mask phone=0,1 --mask phone_2=0,1"));
    assert_eq!(masked, "id,phone,phone_2\n1,**********2,**********2\n");
    assert_eq!(
        sandbox.ok(&job("cdm-map --rename phone_2=fax --drop phone")),
        format!("id,fax\n1,{SECRET}\n")
    );
    sandbox.write("p.csv", "id,phone,phone_2\n1,2,3\n");
    assert_eq!(sandbox.ok(&job("cdm-map --drop phone")), "id,phone_2\n1,3\n");
}

#[test]
fn a_masked_partition_does_not_stay_in_the_file_column() {
    let sandbox = Sandbox::new();
    sandbox.write("in/phone=x1/a.csv", "id\n1\n");
    let job = |stages: &str| format!("cdm-read in/ --file-column f | {stages} | cdm-write -");
    for stages in [
        "cdm-convert --mask phone=0,0",
        "cdm-map --drop phone",
        "cdm-map --select id,f",
        "cdm-map --rename phone=p --rename f=g | cdm-convert --expr 'p=md5(value)'",
        "cdm-encrypt --field phone --key-file <(printf %064d 7)",
    ] {
        sandbox.fails(&job(stages), 2, "which is one of its folders");
    }
    for (stages, row) in [
        ("cdm-convert --mask phone=0,0 --mask f=0,5", "1,**,*********a.csv"),
        ("cdm-convert --expr f=value | cdm-convert --mask phone=0,0", "1,**,phone=x1/a.csv"),
        ("cdm-convert --mask id=0,0", "*,x1,phone=x1/a.csv"),
    ] {
        assert_eq!(sandbox.ok(&job(stages)), format!("id,phone,f\n{row}\n"));
    }
    assert_eq!(sandbox.ok(&job("cdm-map --drop phone,f")), "id\n1\n");
    assert_eq!(sandbox.ok(&job("cdm-map --select id")), "id\n1\n");
    sandbox.fails("cdm-read in/ --file-column f --columns id,f", 2, "which is one of its folders");
    assert_eq!(
        sandbox.ok("cdm-read in/ --file-column f --columns phone,f | cdm-write -"),
        "phone,f\nx1,phone=x1/a.csv\n"
    );
    assert_eq!(
        sandbox.ok(&job("cdm-convert --expr f=value | cdm-map --drop phone")),
        "id,f\n1,phone=x1/a.csv\n"
    );
}

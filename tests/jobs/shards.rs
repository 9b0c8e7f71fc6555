use super::{logged, workplace};
use crate::support::{Sandbox, repository, server};

const SOURCE: &str = "cdm-read sqlite:a.db --table t";
const TOTALS: &str = "300|300|45150\n";

fn with_source() -> Sandbox {
    let sandbox = workplace();
    sandbox.ok("./sql a.db 'CREATE TABLE t (id INTEGER PRIMARY KEY)' \
        'WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 300) INSERT INTO t SELECT i FROM n'");
    sandbox
}

fn totals_of_parts(sandbox: &Sandbox, directory: &str) -> String {
    sandbox.ok(&format!(
        "tail -qn +2 {directory}/*.csv | awk '{{ n++; u += !seen[$1]++; s += $1 }} END {{ print n \"|\" u \"|\" s }}'"
    ))
}

#[test]
fn a_failed_shard_is_repeated_and_the_state_waits_for_all() {
    let sandbox = with_source();
    sandbox.write("once", "if mkdir failed 2>/dev/null || test -e never; then head -n 5; else exec cat; fi");
    sandbox.ok(&format!(
        "cdm-job add j '{SOURCE} --cursor id --state s | sh once | cdm-write sqlite:b.db --mode upsert | cdm-mark done ok --state s'"
    ));
    assert_ne!(sandbox.run("touch never; cdm-job run j --shards 3").status, 0);
    assert!(!sandbox.exists("ok") && !sandbox.exists("s"));
    sandbox.ok("rm -r never failed; cdm-job run j --shards 3; test -e ok");
    assert_eq!(sandbox.ok("./sql b.db 'SELECT count(*), count(DISTINCT id), sum(id) FROM t'"), TOTALS);
    sandbox.ok("cdm-job run j --shards 3");
    assert_eq!(
        logged(&sandbox, "--action receipt --limit 3", "message"),
        ["0 written to sqlite:b.db of 0 read"; 3]
    );
}

#[test]
fn parts_carry_their_shard_and_a_repeat_replaces_them() {
    let sandbox = with_source();
    sandbox.ok(&format!(
        "cdm-job add j '{SOURCE} | cdm-write out/ --mode replace --rejects bad'; cdm-job run j --shards 2"
    ));
    assert_eq!(totals_of_parts(&sandbox, "out"), TOTALS);
    sandbox.ok("cdm-job run j --shards 2; cdm-job run j --shard 1/2 --now 2024-03-01");
    assert_eq!(sandbox.ok("ls out"), "t-shard0of2-part00000.csv\nt-shard1of2-part00000.csv\n");
    assert_eq!(totals_of_parts(&sandbox, "out"), TOTALS);
    sandbox.fails("cdm-job run j --shard 0/2", 2, "--now");
}

#[test]
fn an_old_part_beside_new_ones_fails_the_job() {
    let sandbox = workplace();
    sandbox.ok("mkdir in; for n in 1 2 3 4 5 6; do printf 'id,day\\n%s,mon\\n' $n >in/$n.csv; done");
    let write = "cdm-write out/ --mode replace --partition-by day";
    sandbox.ok(&format!("cdm-job add j 'cdm-read in/ | {write}'"));
    sandbox.ok("cdm-job run j --shards 2; cdm-job run j --shards 2");

    let second_shard = sandbox.ok("tail -n +2 out/day=mon/in-shard1of2-part00000.csv");
    second_shard.lines().for_each(|id| _ = sandbox.ok(&format!("sed -i s/mon/tue/ in/{id}.csv")));
    let stale = "day=mon/in-shard1of2-part*";
    let outcome = sandbox.run("cdm-job run j --shards 2");
    assert!(outcome.status != 0 && outcome.stderr.contains("out/day=mon/ would stay"), "{outcome:?}");
    let by_hand = |scope: &str| {
        format!(
            "for i in 0 1; do cdm-read in/ --shard $i/2 --now 2024-03-01 | {write} --replace-scope {scope}; done |
             cdm-mark done ok --shards 2"
        )
    };
    sandbox.fails(&by_hand("partitions"), 3, stale);
    assert!(!sandbox.exists("ok"));

    sandbox.ok(&format!("{}; test -e ok; cdm-job run j --shards 2", by_hand("all")));
    assert_eq!(sandbox.ok("cdm-read out/ --plain | wc -l"), "6\n");
}

#[test]
fn what_a_repeat_or_another_shard_would_spoil_is_refused() {
    let sandbox = with_source();
    for (write, message) in [
        ("sqlite:b.db", "upsert or skip"),
        ("sqlite:b.db --mode replace", "upsert or skip"),
        ("sqlite:b.db --replace-where id=1", "delete the rows of the others"),
        ("sqlite:b.db --mode upsert --pre-sql x", "would run it"),
        ("out/ --mode append", "--mode replace"),
        ("out.csv --mode replace", "overwrite the other shards"),
        ("-", "cannot be sharded"),
    ] {
        sandbox.ok(&format!("cdm-job add j '{SOURCE} | cdm-write {write}' --overwrite"));
        sandbox.fails("cdm-job run j --shards 2", 2, message);
    }
    assert!(!sandbox.exists("b.db") && !sandbox.exists("out") && !sandbox.exists("out.csv"));
}

#[test]
fn the_example_runs_under_make() {
    let sandbox = workplace();
    sandbox.ok(&format!("cp '{}'/examples/shards/[!o]* .; make -j 4 NOW=2024-03-01", repository().display()));
    assert_eq!(totals_of_parts(&sandbox, "out/2024-03-01/parts"), "1000|1000|500500\n");
    assert!(sandbox.exists("out/2024-03-01/done"));
}

#[test]
fn spark_repeats_a_task_that_is_killed_after_its_commit() {
    let Some(spark) = server("spark") else { return };
    let sandbox = with_source()
        .env("SPARK_HOME", spark.directory.join("home").display())
        .env("SPARK_CONF_DIR", spark.directory.join("conf").display())
        .env("SPARK_LOCAL_IP", "127.0.0.1");
    // The first writer to finish kills its task, so Spark never hears of that commit.
    sandbox.write(
        "cdm-write",
        "#!/bin/sh\n\"$(dirname \"$(readlink /proc/$PPID/exe)\")/cdm-write\" \"$@\" || exit\n\
        ./note committed; if mkdir killed 2>/dev/null; then kill -9 $PPID; fi\n",
    );
    sandbox.ok(&format!(
        "chmod +x cdm-write; cdm-job add j '{SOURCE} | ./cdm-write out/ --mode replace | cdm-mark done ok'
        cdm-job run j --shards 3 --on spark --master spark://127.0.0.1:{}; test -e ok",
        spark.port
    ));
    assert_eq!(sandbox.read("notes").lines().count(), 4);
    assert_eq!(logged(&sandbox, "--action receipt", "name").len(), 3);
    assert_eq!(totals_of_parts(&sandbox, "out"), TOTALS);
}

#[test]
fn a_key_that_files_of_two_shards_change_fails_the_job() {
    let sandbox = workplace();
    sandbox.ok(
        "mkdir in; for n in 1 2 3 4 5; do printf 'id,v\\n0,same\\n%s,old\\n%s,new\\n' $n $n >in/d$n.csv; done
        ./sql o.db 'CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT)'
        cdm-job add j 'cdm-read in/ | cdm-write sqlite:o.db --table t --mode upsert | cdm-mark done ok'
        cdm-job run j --shards 3; rm ok",
    );
    assert_eq!(sandbox.ok("./sql o.db \"SELECT count(*) FROM t WHERE v = 'new'\""), "5\n");
    // One shard guesses that the column holds numbers, and another text.
    sandbox.write("mixed/a.csv", "id,v\n20,2\n").write("mixed/b.csv", "id,v\n20,2\n21,x\n");
    sandbox.ok("cdm-job add m 'cdm-read mixed/ | cdm-write sqlite:o.db --table t --mode upsert'; cdm-job run m --shards 5");
    sandbox.ok("for n in 1 2 3 4 5; do echo 9,day$n >>in/d$n.csv; done");
    sandbox.fails("cdm-job run j --shards 3", 3, "again with --shards 1");
    assert!(!sandbox.exists("ok"));
    assert_eq!(
        sandbox.ok("cdm-job run j --shards 1 >&2; ./sql o.db 'SELECT v FROM t WHERE id = 9'"),
        "day5\n"
    );
}

#[test]
fn spark_compares_the_keys_of_its_tasks() {
    let Some(spark) = server("spark") else { return };
    let sandbox = workplace()
        .env("SPARK_HOME", spark.directory.join("home").display())
        .env("SPARK_CONF_DIR", spark.directory.join("conf").display())
        .env("SPARK_LOCAL_IP", "127.0.0.1");
    sandbox.ok("mkdir in; for n in 1 2 3 4 5; do printf 'id,v\\n9,day%s\\n' $n >in/d$n.csv; done
        ./sql o.db 'CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT)'
        cdm-job add j 'cdm-read in/ | cdm-write sqlite:o.db --table t --mode upsert | cdm-mark done ok'");
    sandbox.fails("cdm-job run j --shards 3 --on spark --master local", 3, "again with --shards 1");
    assert!(!sandbox.exists("ok"));
}

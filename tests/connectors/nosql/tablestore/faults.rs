use serde_json::json;

use super::Instance;

const SOURCE: &str = "(echo id,v; seq -f '%g,x' 450) >a.csv; cdm-read a.csv";

#[test]
fn throttling_and_a_table_that_is_loading_cost_no_row() {
    let Some(it) = Instance::new() else { return };
    it.run("faults(slow_creation=True, busy_requests=4, busy_rows=7, page_rows=100)");
    assert_eq!(it.write(SOURCE, "--key id --parallel 2"), [450, 0, 0]);
    assert_eq!(it.write(SOURCE, ""), [0, 450, 0]);
    assert_eq!(it.read("").len(), 450);
    let changes = "(echo id,v; seq -f '1,%g' 20) >b.csv; cdm-read b.csv";
    assert_eq!(it.write(changes, "--mode upsert"), [20, 0, 0]);
    assert_eq!(it.eval("rows('t')[0]"), "id=1 v='20'");
}

#[test]
fn a_lost_or_damaged_reply_is_asked_for_again() {
    let Some(it) = Instance::new() else { return };
    it.run("faults(lose_reply='BatchWriteRow', damage_reply='GetRange')");
    assert_eq!(it.write(SOURCE, "--key id"), [450, 0, 0]);
    assert_eq!(it.read("--columns v").len(), 450);
    it.run("faults(unsigned=True)");
    it.sandbox.fails(r#"cdm-read "$DB" --table '*'"#, 1, "not signed");
}

#[test]
fn a_refused_row_is_a_reject_and_a_refused_table_ends_the_job() {
    let Some(it) = Instance::new() else { return };
    it.run("faults(poison='bad')");
    it.sandbox.write("b.csv", "id,v\n1,a\n2,bad\n3,c\n");
    assert_eq!(it.write("cdm-read b.csv", "--key id --max-errors 1"), [2, 0, 1]);
    let write = r#"cdm-read b.csv | cdm-write "$DB" --table t --max-errors 9"#;
    it.sandbox.fails(&format!("{write} --mode replace"), 3, "partly replaced");
    it.run("faults(refused={'BatchWriteRow': [403, 'OTSNoPermissionAccess']})");
    it.sandbox.fails(write, 3, "OTSNoPermissionAccess");
    it.run("faults(refused={'GetRange': [503, 'OTSServerBusy']})");
    it.sandbox.fails(r#"cdm-read "${DB/5m/3s}" --table t"#, 75, "127.0.0.1");
}

#[test]
fn a_replace_changes_nothing_before_its_commit() {
    let Some(it) = Instance::new() else { return };
    it.sandbox.write("b.csv", "id,v\n1,old\n999,old\n").write("twice.csv", "id,v\n1,a\n1,b\n");
    it.write("cdm-read b.csv", "--key id");
    for source in [&format!("{SOURCE} | head -n -1"), "cdm-read twice.csv"] {
        it.sandbox.fails(
            &format!(r#"{source} | cdm-write "$DB" --table t --mode replace"#),
            1,
            "nothing was committed",
        );
    }
    assert_eq!(it.eval("rows('t')"), json!(["id=1 v='old'", "id=999 v='old'"]));
    assert_eq!(it.write(SOURCE, "--mode replace --parallel 3"), [450, 0, 0]);
    assert_eq!(it.eval("rows('t') == [f\"id={n} v='x'\" for n in range(1, 451)]"), true);
}

#[test]
fn keys_come_from_a_link_or_variables_and_tls_is_verified() {
    let Some(it) = Instance::new() else { return };
    it.write(SOURCE, "--key id");
    it.sandbox
        .ok(r#"cdm-link add shop "$DB"; cdm-link test shop; cdm-verify a.csv @shop --table t --key id"#);
    let secure = format!("tablestore://localhost:{}/{}", it.server.port + 1, it.name);
    let read = |secret: &str, settings: &str| {
        format!(
            "ALIBABA_CLOUD_ACCESS_KEY_ID=STS.testid ALIBABA_CLOUD_ACCESS_KEY_SECRET={secret} ALIBABA_CLOUD_SECURITY_TOKEN=testtoken \
             cdm-read '{secure}?timeout=5m&ca={}/{settings}' --table t --limit 1 --plain",
            it.server.directory.display()
        )
    };
    assert_eq!(it.sandbox.ok(&read("testsecret", "ca.pem")), "{\"id\":1,\"v\":\"x\"}\n");
    it.sandbox.fails(&read("testsecret", "other-ca.pem"), 1, "certificate");
    assert!(!it.sandbox.fails(&read("hunter2", "ca.pem"), 1, "OTSAuthFailed").contains("hunter2"));
}

#[test]
fn a_recreate_deletes_the_indexes_first_and_only_if_it_may_delete_the_table() {
    let Some(it) = Instance::new() else { return };
    it.run(
        "create('t', [('old', 'INTEGER')])
db.create_secondary_index('t', ots.SecondaryIndexMeta('by_old', ['old'], []), False)
db.create_search_index('t', 'search', ots.SearchIndexMeta([ots.FieldSchema('old', ots.FieldType.LONG)]))
faults(refused={'DeleteTable': [403, 'OTSNoPermissionAccess']})",
    );
    let indexes = "len(db.describe_table('t').secondary_indexes) + len(db.list_search_index('t'))";
    let recreate = format!(r#"{SOURCE} | cdm-write "$DB" --table t --key id --recreate"#);
    it.sandbox.fails(&recreate, 1, "OTSNoPermissionAccess");
    assert_eq!(it.eval(indexes), 2);
    it.run("faults()");
    it.sandbox.ok(&recreate);
    assert_eq!((it.eval(indexes), it.read("").len()), (json!(0), 450));
}

//! Judged by pymongo.

use super::{FOLLOW, pipeline, reader, unique_name};
use crate::support::{Sandbox, server};

const ALL: &str = "--table '*'";

/// In scripts, `./python` runs its argument with `source` and `target` as the two databases.
struct Pair(Sandbox);

impl Pair {
    fn new(setup: &str) -> Option<Self> {
        let (server, name) = (server("mongodb_replica")?, unique_name());
        let url = format!("mongodb://127.0.0.1:{}/{name}", server.port);
        let sandbox = Sandbox::new().env("SOURCE", &url).env("TARGET", format!("{url}_to"));
        let connect = format!(
            "import pymongo; client = pymongo.MongoClient('127.0.0.1', {}); source, target = client.{name}, client.{name}_to",
            server.port
        );
        let python = server.directory.join("python");
        sandbox
            .write("python", format!("#!/bin/sh\nexec {} -c \"{connect}\n$1\"\n", python.display()))
            .ok("chmod +x python");
        let pair = Self(sandbox);
        pair.python(setup);
        Some(pair)
    }

    #[track_caller]
    fn python(&self, code: &str) -> String {
        self.0.write("code", code).ok("./python \"$(cat code)\"")
    }

    /// Runs the pipeline, and returns how many documents both sides then have.
    #[track_caller]
    fn carries(&self, flags: &str) -> usize {
        self.0.ok(&pipeline(flags));
        let compare = "
def everything(database):
    return {(name, repr(d['_id'])): repr(sorted(d.items())) for name in source.list_collection_names() for d in database[name].find()}
ours, theirs = everything(source), everything(target)
assert ours == theirs, (str(ours)[:999], str(theirs)[:999])
print(len(ours))";
        self.python(compare).trim().parse().unwrap()
    }
}

impl Drop for Pair {
    fn drop(&mut self) {
        _ = self.0.command("./python 'client.drop_database(source); client.drop_database(target)'").output();
    }
}

#[test]
fn documents_converge_whatever_became_of_their_fields() {
    let Some(pair) = Pair::new("source.c.insert_many([{'_id': i, 'n': 1, 'gone': 'x'} for i in range(4)])")
    else {
        return;
    };
    assert_eq!(pair.carries(ALL), 4);
    pair.python(
        "
c = source.c
c.update_one({'_id': 0}, {'$set': {'n': 2}}); c.update_one({'_id': 0}, {'$set': {'n': 3}, '$unset': {'gone': 1}})
c.update_one({'_id': 1}, {'$set': {'n': 2}}); c.delete_one({'_id': 1})
c.replace_one({'_id': 2}, {'other': [1, {'a': None}]})
c.insert_one({'_id': 'text', 'n': 'of another type', 'fleeting': 1.5}); c.delete_one({'_id': 'text'})
source.fresh.insert_one({'a': 1})
with client.start_session() as session, session.start_transaction():
    c.insert_many([{'_id': i} for i in range(10, 310)], session=session)
with client.start_session() as session, session.start_transaction():
    c.insert_one({'_id': -1}, session=session); session.abort_transaction()",
    );
    assert_eq!(pair.carries(ALL), 304);
    pair.0.ok(&reader(ALL));
    assert!(!pair.0.read("stream").contains("{\"_id\""));
    pair.python("source.c.delete_many({})");
    assert_eq!(pair.carries(ALL), 1);
    pair.python("source.c.insert_one({'_id': 1})");
    assert_eq!(pair.carries(ALL), 2);
}

#[test]
fn a_large_field_can_be_replaced() {
    let Some(pair) = Pair::new("source.c.insert_one({'_id': 1, 'big': 'a'})") else { return };
    pair.carries(ALL);
    pair.python("source.c.update_one({'_id': 1}, {'$set': {'big': 'b' * 9_000_000}})");
    assert_eq!(pair.carries(ALL), 1);
}

#[test]
fn a_dropped_collection_stops_the_job_until_it_is_copied_again() {
    let Some(pair) = Pair::new("source.c.insert_one({'_id': 1}); source.d.insert_one({'_id': 1})") else {
        return;
    };
    pair.carries(ALL);
    pair.python("source.c.drop(); source.c.insert_one({'_id': 2}); source.d.insert_one({'_id': 2})");
    pair.0.fails(&reader(ALL), 1, "--copy-again c");
    assert_eq!(pair.carries("--table '*' --copy-again c"), 3);
    pair.python("source.c.insert_one({'_id': 3})");
    assert_eq!(pair.carries(ALL), 4);
}

#[test]
fn follow_delivers_until_sigterm() {
    let Some(pair) = Pair::new("source.c.insert_one({'_id': 1})") else { return };
    pair.0.ok(&format!(
        "{FOLLOW}\n./python 'source.c.insert_one(dict(_id=2, n=1))'\nawait ./python 'assert target.c.find_one(2)'\nfinish"
    ));
    assert_eq!(pair.carries(ALL), 2);
}

#[test]
fn a_cursor_stays_behind_an_open_transaction() {
    let Some(pair) = Pair::new("source.c.insert_one({'_id': 0})") else { return };
    pair.0.write(
        "job",
        r#"cdm-read "$SOURCE" --table c --cursor _id --cursor-lookback 1 --state s |
        cdm-write out/ --format csv --mode append | cdm-mark done --state s"#,
    );
    pair.python(
        "
import subprocess
run = lambda: subprocess.run(['sh', 'job'], check=True)
run()
with client.start_session() as session, session.start_transaction():
    source.c.insert_one({'_id': 1}, session=session)
    source.c.insert_many({'_id': i} for i in range(2, 1500))
    run(); run()
run(); run()",
    );
    assert_eq!(pair.0.ok("tail -qn +2 out/*.csv | sort -n"), pair.0.ok("seq 0 1499"));
    assert!(!pair.0.read("s").contains(r#""floor":null"#));
}

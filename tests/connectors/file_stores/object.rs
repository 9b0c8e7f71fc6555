use super::targets::{self, Target};
use crate::support::repository;

const NO_KEYS: &str =
    r#"unset "${!AWS_ACCESS@}" "${!AWS_SECRET@}" AWS_SESSION_TOKEN AWS_PROFILE "${!OBS_@}" "${!OSS_@}""#;

#[test]
fn a_kms_key_encrypts_small_and_large_objects() {
    for store in [targets::s3(), targets::obs()].iter().flatten() {
        store.write("in/small", "a").write("in/large", vec![7; 6 << 20]);
        let write = r#"cdm-read in/ --format binary | cdm-write "$AT/$Q&part_size=5MiB" --kms-key"#;
        store.ok(&format!("{write} testkms; ./fetch; diff -r in got"));
        for name in ["small", "large"] {
            assert!(store.ok(&format!("$CLIENT head {name}")).contains("aws:kms:testkms"));
        }
        assert_ne!(store.run(&format!("{write} unknown")).status, 0);
    }
}

#[test]
fn keys_come_from_variables_a_profile_or_a_token_service() {
    let Some(store) = targets::s3() else { return };
    store.write("in/a.csv", "id\n1\n").ok("./seed in");
    store.write(
        ".aws/credentials",
        "[work]\naws_access_key_id = testkey\naws_secret_access_key = testsecret\n",
    );
    let read = |scheme: &str, before: &str, settings: &str| {
        format!(r#"{NO_KEYS}; {before} cdm-read "{scheme}://tests/$PREFIX/$Q{settings}" --plain"#)
    };
    for script in [
        read("s3", "AWS_ACCESS_KEY_ID=testkey AWS_SECRET_ACCESS_KEY=testsecret", ""),
        read("obs", "OBS_ACCESS_KEY_ID=testkey OBS_SECRET_ACCESS_KEY=testsecret", ""),
        read("s3", "AWS_PROFILE=work", ""),
        read("s3", "", "&profile=work"),
        read("s3", "export $($CLIENT temporary_keys -);", ""),
    ] {
        assert_eq!(store.ok(&script), "{\"id\":1}\n");
    }
    for scheme in ["s3", "obs", "oss"] {
        store.fails(&read(scheme, "", "&region=r"), 1, "found no usable keys");
    }
    store.fails(&read("s3", "", "&anonymous=true"), 1, "AccessDenied");
    let wrong = read("s3", "AWS_ACCESS_KEY_ID=testkey AWS_SECRET_ACCESS_KEY=hunter2", "");
    assert!(!store.fails(&wrong, 1, "SignatureDoesNotMatch").contains("hunter2"));
    store.fails(r#"cdm-read "${AT/@tests/@absent}/$Q" --list --allow-missing"#, 1, "NoSuchBucket");
}

#[test]
fn a_listing_goes_past_its_first_page() {
    let Some(store) = targets::s3() else { return };
    store.ok(r#"mkdir in; (cd in; touch {1..1005}); cdm-read in/ --format binary | cdm-write "$AT/$Q""#);
    for at in ["$AT", "${AT/s3/obs}"] {
        assert_eq!(store.ok(&format!(r#"cdm-read "{at}/$Q" --list --plain"#)).lines().count(), 1005);
    }
}

#[test]
fn a_prefix_that_starts_with_a_space_is_listed_copied_and_emptied() {
    let Some(store) = targets::s3() else { return };
    let counts = store.ok(r#"AT="${AT/@tests\//@tests/ }"; mkdir -p 'in/d +'; (cd in; touch {1..1002}; echo a >'d +/a+b %20é ')
        cdm-read in/ --format binary | cdm-write "$AT/$Q" >receipt
        cdm-read "$AT/$Q" --list --plain | wc -l
        cdm-read "$AT/d*/*$Q" --format binary --track-files | cdm-write out/ | cdm-mark done --delete-source "$AT/$Q"
        diff -r 'in/d +' 'out/d +'
        cdm-read "$AT/$Q" --list --plain | wc -l"#);
    assert_eq!((counts.lines().next(), counts.lines().last()), (Some("1003"), Some("1002")));
}

/// Runs a script beside the double of OBS or OSS. `$AT` is its bucket, and `log` its record of requests.
fn with_double(store: &Target, scheme: &str, fault: &str, script: &str) -> String {
    let double = repository().join("tests/connectors/file_stores/object_double.py");
    store.ok(&format!(
        r#"coproc {{ exec "$PYTHON" {} {scheme} {fault} 2>double.err; }}; trap 'kill $COPROC_PID; cat double.err >&2' EXIT
        read -r port <&"${{COPROC[0]}}"
        AT={scheme}://key:secret@bucket Q="?endpoint=http://127.0.0.1:$port&region=cn-test-1&session_token=t%2Bk&part_size=5MiB"
        {script}"#,
        double.display()
    ))
}

#[test]
fn obs_and_oss_requests_are_signed_as_their_sdks_sign_them() {
    let Some(store) = targets::s3() else { return };
    store.write("in/a b/100%25+数据=~.csv", "a").write("in/empty", "").write("in/large", vec![7; 6 << 20]);
    for (scheme, settings, expected) in [
        (
            "obs",
            "&kms_project=p1",
            ["x-amz-sse-kms-key-project-id: p1", "x-amz-server-side-encryption-aws-kms-key-id: k1"],
        ),
        ("oss", "&storage_class=IA", ["x-oss-storage-class: IA", "x-oss-server-side-encryption-key-id: k1"]),
    ] {
        let script = format!(
            r#"rm -rf out log
            cdm-read in/ --format binary | cdm-write "$AT/d/$Q{settings}" --kms-key k1 --mode fail
            cdm-read "$AT/d/$Q" --format binary | cdm-write out/; diff -r in out
            cdm-read in/ --format binary --skip-existing "$AT/d/$Q" | grep '"files":0'
            cdm-mark clear "$AT/d/empty$Q"; [ "$(cdm-read "$AT/d/$Q" --list --plain | wc -l)" = 2 ]
            if cdm-read "${{AT/secret/wrong}}/d/$Q" --list; then exit 1; fi"#
        );
        with_double(&store, scheme, "none", &script);
        let log = store.read("log");
        assert!(
            expected.iter().all(|header| log.contains(header)) && log.contains("security-token: t+k"),
            "{log}"
        );
    }
}

#[test]
fn a_passing_fault_in_an_upload_loses_and_doubles_nothing() {
    let Some(store) = targets::s3() else { return };
    store.write("in/large", (0..3_000_000u32).flat_map(u32::to_le_bytes).collect::<Vec<_>>());
    store.write("in/small", "a");
    for fault in ["damaged-part", "error-in-200", "lost-reply", "lost-put-reply"] {
        let script = r#"rm -rf out log; cdm-read in/ --format binary | cdm-write "$AT/$Q" --mode fail
            cdm-read "$AT/$Q" --format binary | cdm-write out/; diff -r in out; grep FAULT log"#;
        with_double(&store, "oss", fault, script);
    }
}

#[test]
fn a_key_that_is_no_path_is_rejected_and_not_renamed() {
    let Some(store) = targets::s3() else { return };
    for scheme in ["obs", "oss"] {
        let script = r#"rm -rf out; cdm-read "$AT/$Q" --format binary --max-errors 9 | cdm-write out/"#;
        let receipt = with_double(&store, scheme, "odd-keys", script);
        assert!(receipt.contains(r#""written":2"#) && receipt.contains(r#""rejected":4"#), "{receipt}");
        assert_eq!([store.read("out/a"), store.read("out/ a ")], ["a", " a "]);
    }
}

#[test]
fn odd_keys_are_told_apart_below_any_prefix() {
    let Some(store) = targets::s3() else { return };
    for (scheme, prefix) in [("obs", "p"), ("oss", "p"), ("obs", " p"), ("oss", "q//p")] {
        let script = format!(
            r#"rm -rf out; cdm-read "$AT/{prefix}/$Q" --format binary --max-errors 9 | cdm-write out/"#
        );
        let receipt = with_double(&store, scheme, "odd-keys-below", &script);
        assert!(receipt.contains(r#""written":2"#) && receipt.contains(r#""rejected":4"#), "{receipt}");
        assert_eq!([store.read("out/a"), store.read("out/ a ")], ["a", " a "]);
    }
}

#[test]
fn a_copy_keeps_headers_and_metadata() {
    let Some(store) = targets::s3() else { return };
    let head = |name: &str| -> serde_json::Value {
        serde_json::from_str(&store.ok(&format!("$CLIENT head {name}"))).unwrap()
    };
    store.write("new/index.html", "a").write("new/a.csv.gz", "a").ok(
        r#"printf a | $CLIENT put_with_headers in/small; head -c 6000000 /dev/zero | $CLIENT put_with_headers in/large
        Q="$Q&part_size=5MiB"; cdm-encrypt --generate-key >key
        cdm-read new/ --format binary | cdm-write "$AT/new/$Q"
        cdm-read "$AT/in/$Q" --format binary --include small | cdm-encrypt --key-file key | cdm-write "$AT/sealed/$Q"
        cdm-read "$AT/sealed/$Q" --format binary | cdm-encrypt --decrypt --key-file key | cdm-write "$AT/opened/$Q"
        cdm-read "$AT/in/$Q" --format binary | cdm-write "$AT/copy/$Q"
        cdm-read "$AT/in/$Q" --format binary --track-files | cdm-write "$AT/copy/$Q" --mode skip | tee receipt \
          | cdm-mark done --move-source "$AT/in/$Q" "$AT/moved/$Q"
        grep '"skipped":2' receipt"#,
    );
    for name in ["copy/small", "copy/large", "moved/small", "moved/large", "opened/small"] {
        let head = head(name);
        let names =
            ["ContentType", "ContentEncoding", "ContentDisposition", "ContentLanguage", "CacheControl"];
        let expected =
            ["text/x-mine; charset=gbk", "gzip", "attachment; filename=\"a b.txt\"", "zh-CN", "max-age=60"];
        assert_eq!(names.map(|name| head[name].as_str().unwrap_or_default()), expected, "{name}");
        assert_eq!([&head["Metadata"]["owner"], &head["Metadata"]["mtime"]], ["Ann Lee", "12.5"], "{name}");
    }
    for (name, kind) in [
        ("sealed/small", "application/octet-stream"),
        ("new/index.html", "text/html"),
        ("new/a.csv.gz", "application/gzip"),
    ] {
        let head = head(name);
        assert!(head["ContentType"] == kind && head["ContentEncoding"].is_null(), "{head}");
    }
}

#[test]
fn an_object_is_read_at_the_version_that_was_listed() {
    let Some(store) = targets::s3() else { return };
    store.write("in/a", vec![7; 8 << 20]).write("in/b", "old").write("later/b", "new").ok("./seed in");
    // The first chunk shows that the listing is over, and the reader is then stuck in the first file.
    let script = r#"cdm-read "$AT/$Q" --format binary --parallel 1 \
        | { head -c 1000 >start; ./seed later; cat start -; } | cdm-write out/"#;
    store.fails(script, 3, "changed while it was being read");
    assert!(!store.exists("out/b"));
}

#[test]
fn a_directory_that_answers_as_an_object_is_listed_and_a_window_waits_for_its_uploads() {
    let Some(store) = targets::s3() else { return };
    let script = r#"cdm-read "$AT/orders$Q" --plain
        cdm-read "$AT/orders/$Q" --plain --since '2024-01-02 03:01:00' --until 2024-01-03
        cdm-read "$AT/orders/$Q" --plain --since 2024-01-02 --until 2024-01-03 2>error || echo $?
        grep -o 'b.csv is still being uploaded' error"#;
    let expected = "{\"id\":1}\n{\"id\":1}\n75\nb.csv is still being uploaded\n";
    assert_eq!(with_double(&store, "obs", "directories", script), expected);
}

#[test]
fn a_domain_of_ones_own_takes_the_bucket_in_neither_host_nor_path() {
    let Some(store) = targets::s3() else { return };
    store.write("in/a b/数据.csv", "a").write("in/large", vec![7; 6 << 20]);
    let script = r#"rm -rf out; cdm-read "$AT/$Q" --list >error || grep -o cname=true error; Q="$Q&cname=true"
        cdm-read in/ --format binary | cdm-write "$AT/d/$Q" --mode replace >receipt
        cdm-read "$AT/d/$Q" --format binary | cdm-write out/ >receipt; diff -r in out"#;
    assert_eq!(with_double(&store, "oss", "own-domain", script), "cname=true\n");
}

#[test]
fn a_symbolic_link_of_oss_is_read_as_its_target() {
    let Some(store) = targets::s3() else { return };
    let script = r#"cdm-read "$AT/links/$Q" --format binary --max-errors 1 2>error | cdm-write out/ >receipt 2>>error
        cat out/good; grep -o -m1 'target is missing' error"#;
    assert_eq!(with_double(&store, "oss", "links", script), "the content of the target\ntarget is missing\n");
}

#[test]
fn obs_takes_its_own_names_of_storage_classes() {
    let Some(store) = targets::s3() else { return };
    let script = r#"for class in WARM COLD; do cdm-read in/ --format binary | cdm-write "$AT/$class/$Q&storage_class=$class" >receipt; done
        grep ^x-amz-storage-class log | sort -u"#;
    store.write("in/a", "a");
    let sent = with_double(&store, "obs", "none", script);
    assert_eq!(sent, "x-amz-storage-class: GLACIER\nx-amz-storage-class: STANDARD_IA\n");
}

#[test]
fn runs_take_turns_in_an_oss_bucket_that_keeps_versions() {
    let Some(store) = targets::s3() else { return };
    let script = r#"mkfifo held; cdm-read in/ --format binary >stream
        cdm-write "$AT/d/$Q" --mode replace <held >receipt & first=$!
        exec 7>held; head -n -1 stream >&7; until grep -qs forbid-overwrite log; do sleep 0.1; done
        cdm-write "$AT/d/$Q" --mode replace --wait 1s <stream >error || echo $?
        tail -n 1 stream >&7; exec 7>&-; wait $first"#;
    store.write("in/a", "a").write("in/b", "b");
    assert_eq!(with_double(&store, "oss", "versions", script), "75\n");
}

#[test]
fn runs_take_turns_on_obs_by_an_append_where_the_bucket_takes_one() {
    let Some(store) = targets::s3() else { return };
    let script = r#"rm -f held log said; mkfifo held; cdm-read in/ --format binary >stream
        cdm-write "$AT/d/$Q" -v <held >receipt 2>said & first=$!
        exec 7>held; head -n -1 stream >&7; until grep -qs wrote said; do kill -0 $first; sleep 0.1; done
        cdm-write "$AT/d/$Q" --wait 0s <stream >error || echo $?
        tail -n 1 stream >&7; exec 7>&-; wait $first; grep -c APPENDED log || true"#;
    store.write("in/a", "a").write("in/b", "b");
    for (bucket, seen) in [("none", "75\n1\n"), ("replicated", "75\n0\n"), ("file-system", "75\n0\n")] {
        assert_eq!(with_double(&store, "obs", bucket, script), seen, "{bucket}");
    }
    // As an S3 server, the double takes no notice of conditions.
    assert_eq!(with_double(&store, "obs", "none", &format!("AT=${{AT/obs/s3}}; {script}")), "75\n0\n");
}

#[test]
fn a_replace_of_many_partitions_leaves_only_the_new_parts() {
    let Some(store) = targets::s3() else { return };
    let write =
        r#"cdm-read t.csv | cdm-write "$AT/$Q" --partition-by a,b --mode replace --replace-scope all"#;
    store
        .write("t.csv", "n,a,b\n1,x&<y>,1\n2,x&<y>,1\n3,z,1\n4,z,2\n")
        .ok(&format!("{write} --max-file-size 1"));
    store.write("t.csv", "n,a,b\n5,x&<y>,1\n6,z,2\n").ok(write);
    let left =
        store.ok("./fetch; cd got; find . -type f ! -name .cdm-commit | sort | xargs -d '\\n' grep -H [0-9]");
    assert_eq!(left, "./a=x&<y>/b=1/t-part00000.csv:5\n./a=z/b=2/t-part00000.csv:6\n");
}

use super::targets;
use crate::support::{Sandbox, server};

const LIST: &str = r#"list() { cdm-read "$AT/?$1" --list --plain; }; echo x >"$DISK/a""#;

#[test]
fn a_host_must_be_known_before_anything_is_sent() {
    let Some(store) = targets::sftp() else { return };
    let key = r#"identity=$KEYS/client_key"#;
    let refusal = store.fails(&format!("{LIST}; list {key}"), 1, "is not known");
    let fingerprint = store.ok(r#"ssh-keygen -lf "$KEYS/host_key.pub" | cut -d' ' -f2"#);
    assert!(refusal.contains(fingerprint.trim()), "{refusal}");
    store.ok(&format!(r#"{LIST}; list "{key}&host_key={}""#, fingerprint.trim()));
    let trust = |key: &str| {
        format!(r#"mkdir -p .ssh; echo "[127.0.0.1]:$PORT $(cat "$KEYS/{key}.pub")" >.ssh/known_hosts"#)
    };
    store.fails(&format!("{LIST}; {}; list {key}", trust("client_key")), 1, "not the one expected");
    // Hashed, and not the server's first kind of key.
    store.ok(&format!("{LIST}; {}; ssh-keygen -Hf .ssh/known_hosts; list {key}", trust("other_host_key")));
}

#[test]
fn logs_in_with_a_locked_key_the_usual_key_or_the_agent() {
    let Some(store) = targets::sftp() else { return };
    store.ok(r#"mkdir .ssh; cp "$KEYS/known_hosts" .ssh"#);
    store.fails(&format!("{LIST}; list"), 1, "no key or password was found");
    store.fails(&format!("{LIST}; list identity=$KEYS/locked_key"), 1, "cannot log in");
    store.ok(&format!(r#"{LIST}; list "identity=$KEYS/locked_key&passphrase=open%20sesame""#));
    store.ok(r#"ssh-agent bash -ec 'ssh-add "$KEYS/client_key"; cdm-read "$AT/" --list'"#);
    store.ok(&format!(r#"{LIST}; cp "$KEYS/client_key" .ssh/id_ed25519; list"#));
}

#[test]
fn takes_each_kind_of_key_in_each_form_that_ssh_keygen_saves() {
    let Some(store) = targets::sftp() else { return };
    store.ok(r#"mkdir .ssh; cp "$KEYS/known_hosts" .ssh"#);
    store.ok(&format!(
        r#"{LIST}
        for kind in locked_key curve_key; do for form in RFC4716 PEM PKCS8; do for phrase in '' sesame; do
          [ "$kind $form $phrase" != 'curve_key PEM sesame' ] || continue
          cp "$KEYS/$kind" key; ssh-keygen -p -m $form -P 'open sesame' -N "$phrase" -f key
          list "identity=key${{phrase:+&passphrase=$phrase}}"
        done; done; done"#
    ));
}

#[test]
fn logs_in_to_another_make_of_server_with_a_password() {
    let (Some(store), Some(minio)) = (targets::s3(), server("minio")) else { return };
    let read = |password: &str| {
        let (port, key) = (minio.port + 1, minio.directory.join("host_key.pub"));
        format!(
            r#"echo "* $(cat {})" >hosts
            cdm-read "sftp://testkey:{password}@127.0.0.1:{port}/tests/$PREFIX/?known_hosts=hosts" --plain"#,
            key.display()
        )
    };
    store.write("in/a.csv", "id\n1\n").ok("./seed in");
    assert_eq!(store.ok(&read("testsecret")), "{\"id\":1}\n");
    assert!(!store.fails(&read("hunter2"), 1, "cannot log in as testkey").contains("hunter2"));
}

#[test]
fn a_server_that_has_seen_too_many_keys_is_not_tried_again() {
    let Some(store) = targets::sftp() else { return };
    store.ok(r#"mkdir .ssh; cp "$KEYS/known_hosts" .ssh; for n in $(seq 7); do ssh-keygen -q -t ed25519 -N '' -f k$n; done"#);
    let read = r#"ssh-agent bash -ec 'ssh-add -q k?; cdm-read "$AT/" --list'"#;
    assert!(store.fails(read, 1, "Too many authentication failures").contains("?identity="));
}

#[test]
fn a_file_that_is_replaced_keeps_its_mode() {
    let Some(store) = targets::sftp() else { return };
    let modes = store.write("a", "new").ok(r#"for mode in 600 666; do
          echo old >"$DISK/a"; chmod $mode "$DISK/a"
          cdm-read a --format binary | cdm-write "$AT/$Q" >/dev/null
          cmp a "$DISK/a"; stat -c %a "$DISK/a"
        done"#);
    assert_eq!(modes, "600\n666\n");
}

#[test]
fn a_file_in_the_way_of_a_directory_is_named() {
    let Some(store) = targets::sftp() else { return };
    let write = r#"echo x >"$DISK/a"; cdm-read b --format binary | cdm-write "$AT/a/b$Q""#;
    store.write("b", "b").fails(write, 1, "a file has that name");
}

#[test]
fn keeps_times_and_can_sync() {
    let Some(store) = targets::sftp() else { return };
    store
        .write("a", "a")
        .ok(r#"touch -d @1000000000 a; cdm-read a --format binary | cdm-write "$AT/$Q&fsync=true""#);
    assert_eq!(store.ok(r#"stat -c %Y "$DISK/a""#), "1000000000\n");
}

#[test]
fn what_cannot_be_read_is_rejected_and_a_link_to_a_file_is_followed() {
    let Some(store) = targets::sftp() else { return };
    let receipt = store.ok(
        r#"(cd "$DISK"; echo x >a; ln -s a b; ln -s . loop; ln -s nowhere broken; mkfifo pipe; echo x >$'\xff')
        cdm-read "$AT/$Q" --format binary --max-errors 9 | cdm-write out/"#,
    );
    assert!(receipt.contains(r#""written":2"#) && receipt.contains(r#""rejected":4"#), "{receipt}");
}

#[test]
fn a_silent_server_times_out() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let read = format!("cdm-read 'sftp://u@{}/a.csv?timeout=100ms'", silent.local_addr().unwrap());
    Sandbox::new().fails(&read, 75, "cannot start SSH");
}

#[test]
fn a_rewrite_within_one_second_is_seen_though_the_servers_clock_is_behind() {
    let Some(store) = targets::sftp() else { return };
    store.ok(r#"time=$(date -d -1min +%F\ %R:30)
        for content in 1 2; do
          printf $content >"$DISK/a"; touch -d "$time" "$DISK/a"
          cdm-read "$AT/$Q" --format binary | cdm-write out/ --mode skip
        done"#);
    assert_eq!(store.read("out/a"), "2");
}

#[test]
fn a_copy_that_was_made_within_its_files_second_is_compared_by_content_ever_after() {
    let Some(store) = targets::sftp() else { return };
    // The stream is made to say what it says of a file that is read within the second of its last change.
    let read = store.ok(r#"mkdir "$DISK/in"; put() { printf $1 >"$DISK/in/a"; touch -d @1000000007 "$DISK/in/a"; }
        for to in out/ "$AT/out/$Q"; do
          sync() { cdm-read "$AT/in/$Q" --format binary --skip-existing "$to" | cdm-write "$to" | grep -o '"read":.'; }
          put 1; cdm-read "$AT/in/$Q" --format binary | sed 's/"mtime":/"fresh":true,&/' | cdm-write "$to" >receipt
          sync; put 2; sync; sync
        done | tr -dc 0-9"#);
    assert_eq!(read, "010010");
    assert_eq!(store.ok(r#"cat out/a "$DISK/out/a"; stat -c %Y "$DISK/out/a""#), "221000000007\n");
}

//! The splitter against the `csv` crate, and every reader against the edges of its buffers.

use fastrand::Rng;

use crate::harness::{decode, decode_on, text};

#[test]
fn the_splitter_agrees_with_the_csv_crate() {
    let mut random = Rng::with_seed(1);
    let bare = ["a", "12", " ", "x\"", "\\", "\t", "订", "sixteen bytes or more"];
    let quoted = ["a", ",", "\"\"", "\n", "\r", "\r\n", "\\", "订", "sixteen bytes or more"];
    for _ in 0..1500 {
        let mut file = String::from("a,b,c");
        for _ in 0..random.usize(..6) {
            file += random.choice(["\n", "\r\n", "\r", "\n\n"]).unwrap();
            let mut field = |_| match random.bool() {
                true => text(&mut random, &bare, 3),
                false => format!("\"{}\"", text(&mut random, &quoted, 3)),
            };
            file += &[0; 3].map(&mut field).join(",");
        }
        file += random.choice(["", "\n", "\r", "\r\n"]).unwrap();
        let records = csv::Reader::from_reader(file.as_bytes()).into_records();
        let expected: Vec<Vec<String>> =
            records.map(|row| row.unwrap().iter().map(Into::into).collect()).collect();
        let ours = decode(
            &["--empty-rows", "skip", "--header-rows", "1", "--skip-footer", "0"],
            file.as_bytes(),
            random.usize(1..100),
        )
        .unwrap();
        let has_text = |row: &Vec<String>| row.iter().any(|field| !field.is_empty());
        let rows = ours.rows.into_iter().map(|row| row.into_iter().map(Option::unwrap_or_default).collect());
        assert_eq!(
            (rows.filter(has_text).collect::<Vec<_>>(), ours.rejects),
            (expected.into_iter().filter(has_text).collect(), vec![]),
            "{file:?}"
        );
    }
}

#[test]
fn no_result_depends_on_where_reads_end() {
    let delimited = ["a", "1", ",", ",", "|+|", "|", "\"", "\\", " ", "#", "\n", "\r", "\r\n", "訂"];
    let json =
        [r#"{"a":"#, r#"{"b":1}"#, r#""m":"#, "[", "]", "}", ",", "\"", "\\", "2", " ", "\n", "\r\n", "訂"];
    let cases: [(&[&str], &str, &[&str]); 8] = [
        (&[], "a,b\n", &delimited),
        (&["--no-header", "--delimiter", ","], "", &delimited),
        (&["--trim-fields", "--escape", r"\", "--comment", "#", "--excel"], "a,b\n", &delimited),
        (&["--format", "text", "--delimiter", "|+|", "--line-end", r"\r\n"], "a|+|b\r\n", &delimited),
        (&["--regex", "(a|1)(.*)", "--join-lines"], "", &delimited),
        (&["--format", "ndjson"], "", &json),
        (&["--format", "json"], "", &json),
        (&["--record-path", "a", "--outer-field", "m"], r#"{"a":[{"b":1}],"m":2}"#, &json),
    ];
    let mut random = Rng::with_seed(2);
    for (words, start, pieces) in cases {
        for _ in 0..400 {
            let file = format!("{start}{}", text(&mut random, pieces, 14));
            let read = |piece| decode(words, file.as_bytes(), piece).map_err(|error| error.to_string());
            assert_eq!(read(1), read(1 << 20), "{words:?}: {file:?}");
        }
    }
}

#[test]
fn lines_taken_whole_give_what_split_ones_give() {
    let numbers = [
        "0",
        "7",
        "-12",
        "-0",
        "007",
        "1.50",
        "1.",
        "1e3",
        "",
        "x",
        "\"5\"",
        "999999999999999999",
        "9999999999999999999",
    ];
    let texts =
        ["a", "Total", "订", " ", "\"", "\"\"", "\\", ",", "\t", "\r", "\n", "sixteen bytes or more", "n"];
    let flags: [&[&str]; 4] = [
        &[],
        &["--escape", r"\"],
        &["--format", "text"],
        &["--no-header", "--skip-rows", "1", "--min-fields", "2"],
    ];
    let mut random = Rng::with_seed(4);
    for words in flags {
        let header = "n,amount,a column with a name longer than a block,b\n";
        // The types are guessed from these.
        let mut file = format!("{header}{}", format!("1,2.5,{},b\n", "a".repeat(2000)).repeat(1100));
        for _ in 0..6000 {
            let mut fields = vec![];
            for column in 0..if random.usize(..40) == 0 { random.usize(1..6) } else { 4 } {
                fields.push(match random.usize(..8) {
                    0 => format!("\"{}\"", text(&mut random, &texts, 3).replace('"', "\"\"")),
                    1 => text(&mut random, &texts, 3).replace('"', "x\""),
                    _ if column < 2 => random.choice(numbers).unwrap().into(),
                    _ => text(&mut random, &["a", "订", "sixteen bytes or more"], 9),
                });
            }
            file += &fields.join(",");
            file += random.choice(["\n", "\n", "\n", "\r\n", "\n,,,\n", &format!("\n{header}")]).unwrap();
        }
        file += &"1,2.5,a,b\n".repeat(40);
        // A dialect with comments is always split.
        let read = |more: &[&str]| {
            decode(&[words, &["--delimiter", ","], more].concat(), file.as_bytes(), 1 << 20).unwrap()
        };
        let whole = read(&[]);
        assert!(whole.rows.len() > 4000 && whole == read(&["--comment", "#"]), "{words:?}");
    }
}

#[test]
fn rows_keep_their_order_and_lines_past_the_sample() {
    let padding = "x".repeat(1000);
    let rows: String = (0..3000).map(|number| format!("{number}|+|\"{padding}\n\"\r\n")).collect();
    let read = decode(&["--delimiter", "|+|"], format!("n|+|text\r\n{rows}").as_bytes(), 70_000).unwrap();
    assert!(read.rows.iter().map(|row| row[0].clone()).eq((0..3000).map(|number| Some(number.to_string()))));
    assert!(read.lines.into_iter().eq((0..3000).map(|number| 2 + 2 * number)));
}

#[test]
fn no_result_depends_on_the_number_of_threads() {
    let long = "x".repeat(300);
    let many_lines = format!("1,\"{}\",b\n", "2,a,b\n".repeat(50_000));
    // The last looks like rows, and is longer than a share.
    let untidy = [
        "\n",
        "1,a\n",
        ",,\n",
        "x,a,b\n",
        "1,5\" disk,b\n",
        "1,\"a\"b,c\n",
        "# \"\n",
        "1,a\\\r\n,b\n",
        &many_lines,
    ];
    let tidy =
        [format!("1,{long},订\n"), format!("2,\"{long}\n3,a,b\n\",\r\n"), format!("4,\"\"\"{long}\",b\r")];
    let flags: [&[&str]; 4] =
        [&[], &["--comment", "#", "--escape", r"\"], &["--format", "text"], &["--line-end", r"\n"]];
    let mut random = Rng::with_seed(3);
    for (words, rarity) in flags.into_iter().flat_map(|words| [(words, 300), (words, 5000)]) {
        let mut file = String::from("n,a,b\n");
        while file.len() < 8 << 20 {
            file += match random.usize(..rarity) {
                0 if file.len() > 3 << 20 => random.choice(untidy).unwrap(),
                _ => random.choice(&tidy).unwrap(),
            };
        }
        let words = [words, &["--delimiter", ","]].concat();
        let read = |threads| decode_on(threads, &words, file.as_bytes(), 1 << 20).unwrap();
        let alone = read(1);
        assert!(alone.rows.len() > 5000 && alone == read(2) && alone == read(3), "{words:?}, {rarity}");
    }
}

//! Files as people and spreadsheets save them.

use super::{csv, records, with};
use crate::support::Sandbox;

const CLEAN: &str = "{'sku':'A1','qty':2} {'sku':'B2','qty':3}";

#[test]
fn ordinary_mess_reads_as_the_clean_file_does() {
    for content in [
        "\u{feff}sku,qty\nA1,2\nB2,3",
        "sku;qty\r\nA1;2\r\nB2;3\r\n",
        "sku\tqty\rA1\t2\rB2\t3\r",
        "sku|qty\nA1|2\nB2|3\n",
        "sep=:\nsku:qty\nA1:2\nB2:3\n",
        "\n,\nsku,qty\n\nA1,2\n  \nB2,3\n\n\n",
        "sku,qty,\nA1,2,\nB2,3,\n",
        "sku,qty\nA1,2,\nB2,3,\n",
        "sku,qty,\nA1,2\nB2,3\n",
        "sku,qty\r\nA1,2\r\n,\r\nB2,3\r\n,\r\n,\r\n",
        "sku, qty\nA1, 2\nB2, 3\n",
        "sku,qty\nA1,2\n\u{feff}sku,qty\nB2,3\n",
        "sku,qty\r\nA1,2\r\nB2,3\r\n\x1a",
        "\"sku\";\"qty\"\n\"A1\";\"2\"\n\"B2\";\"3\"\n",
    ] {
        assert_eq!(csv(content, ""), CLEAN, "{content:?}");
    }
    assert_eq!(records(&with("A.CSV", "sku,qty\nA1,2\nB2,3\n"), "A.CSV"), CLEAN);
}

#[test]
fn a_title_above_a_plain_header_is_passed_over() {
    for title in [
        "Stock\n\n",
        "Stock\nMarch\n",
        "Stock,\n,\n",
        "Account:,12345\n",
        "Stock,2024-03-01\n\n",
        "# Exported: 2024-03-01\n# By: me\n",
    ] {
        let content = format!("{title}sku,qty\nA1,2\nB2,3\n");
        assert_eq!(csv(&content, ""), CLEAN, "{title:?}");
        assert_eq!(csv(&content, &format!("--skip-rows {}", title.lines().count())), CLEAN);
    }
    assert_eq!(csv("Stock, March\nsku;qty\nA1;2\nB2;3\n", ""), CLEAN);
    assert_eq!(csv("Population,,\nland,2020,2021\nDE,83,84\n", ""), "{'land':'DE','2020':83,'2021':84}");
    assert_eq!(csv("Sales,,2024-03-01\nid,name,sum\n1,a,2.5\n", ""), "{'id':1,'name':'a','sum':2.5}");
    assert_eq!(
        csv("Item,,,Stock\nsku,name,size,qty\nA1,x,y,2\n", ""),
        "{'sku':'A1','name':'x','size':'y','qty':2}"
    );
}

#[test]
fn what_may_be_no_record_fails_with_flags_that_work() {
    for (content, flags) in [
        ("sku,qty\nA1,2\nB2,3\nTotal,5\n", "--skip-footer 1"),
        ("sku,qty\nA1,2\nB2,3\n合计,5\n,\nBy me,\n", "--skip-footer 3"),
        ("sku,qty\nA1,2\nB2,3\nTotal,5\nAverage,2.5\n", "--skip-footer 2"),
        ("sku,qty\nA1,2\nB2,3\n,\nSource: stock,\n", "--skip-footer 1"),
        ("sku,qty\nA1,2\nB2,3\nExported by me,\n", "--skip-footer 1"),
        ("sku,qty\n,pcs\nA1,2\nB2,3\n", "--header-rows 2"),
        ("Item,Stock\nsku,qty\nA1,2\nB2,3\n", "--skip-rows 1"),
        ("sku  qty\nA1     2\nB2     3\n", "--widths, such as 5,3"),
        ("sku qty\nA1 2\nB2 3\n", "--delimiter ' '"),
    ] {
        with("a.csv", content).fails("cdm-read a.csv", 1, flags);
        assert_eq!(csv(content, &flags.replace(", such as", "")), CLEAN, "{content:?}");
    }
    assert_eq!(csv("sku,qty\nA1,2\nB2,3\nTotal,5\n\n", "--skip-footer 1"), CLEAN);
    assert_eq!(
        csv("name,n\nShell,2\nTotal,3\n", "--skip-footer 0"),
        "{'name':'Shell','n':2} {'name':'Total','n':3}"
    );
    with("a.csv", "A1,2\nB2,3\n").fails("cdm-read a.csv", 1, "give --no-header, or --header-rows 1");
    assert_eq!(csv("age,10\nx,3\n", "--header-rows 1"), "{'age':'x','10':3}");
    with("a.csv", "id,n\n1,2\nSubtotal,2\n3,4\n").fails("cdm-read a.csv", 1, "line 3 looks like a total");
    with("a.csv", "Cities,\nname,land\nBonn,DE\n").fails("cdm-read a.csv", 1, "give --skip-rows 1");
}

#[test]
fn subtotals_and_bare_sums_are_no_records() {
    let report = |label: &str| format!("area,sku,qty\nN,a,1\nN,b,2\n{label},,3\nS,a,4\n");
    for label in ["N Total", "Total N", "Subtotal", "Total"] {
        let sandbox = with("a.csv", report(label));
        sandbox.ok("cdm-read a.csv --skip-footer 0 | cdm-write a.xlsx");
        for name in ["a.csv", "a.xlsx"] {
            sandbox.fails(&format!("cdm-read {name}"), 1, "line 4 looks like a subtotal");
            let job = format!("cdm-read {name} --type area=string | cdm-filter 'sku != null' | cdm-write -");
            assert_eq!(sandbox.ok(&job), "area,sku,qty\nN,a,1\nN,b,2\nS,a,4\n");
        }
    }
    let rows = "sku,qty\nA,0.1\nB,0.2\nC,4\n";
    let sandbox = with("a.csv", format!("{rows},4.3\n"));
    sandbox.fails("cdm-read a.csv", 1, "line 5 looks like a total");
    assert_eq!(sandbox.ok("cdm-read a.csv --skip-footer 1 | cdm-write -"), rows);
    for ordinary in
        [report("Colgate Total"), format!("{rows},4.4\n"), "a,b,n\nBP,UK,1\nTotal,FR,1\nEni,,\n".into()]
    {
        assert_eq!(with("a.csv", &ordinary).ok("cdm-read a.csv | cdm-write -"), ordinary);
    }
}

#[test]
fn what_other_programs_put_between_lines_is_no_record() {
    assert_eq!(csv("n\r\r\na\r\r\nb\r\r\n", ""), "{'n':'a'} {'n':'b'}");
    with("a.csv", "name,city\n----,----\nA,x\n").fails("cdm-read a.csv", 1, "--header-rows 2");
}

#[test]
fn a_total_or_a_header_is_noticed_after_the_sample_too() {
    let sandbox = Sandbox::new();
    sandbox
        .ok("(echo id,n; seq -f %g,1 300000) > a.csv; cat a.csv a.csv > b.csv; echo Total,600000 >> b.csv");
    sandbox.fails("cdm-read b.csv --parallel 2 >/dev/null", 1, "line 600003 looks like a total");
    assert_eq!(
        sandbox.ok("cdm-read b.csv --parallel 2 --skip-footer 1 --plain | grep -c '\"n\":1}'; true"),
        "600000\n"
    );
}

#[test]
fn quotes_in_a_text_file_are_never_kept_unasked() {
    let sandbox = with("a.txt", "id\tname\n1\t\"Smith\tA\"\n");
    sandbox.fails("cdm-read a.txt", 1, "give --format csv");
    assert_eq!(records(&sandbox, "a.txt --format csv"), "{'id':1,'name':'Smith\\tA'}");
    assert_eq!(
        records(&with("a.txt", "id,name\n1,\"A\"\n"), "a.txt --format text"),
        "{'id':1,'name':'\\'A\\''}"
    );
}

#[test]
fn thousands_are_never_taken_for_a_fraction() {
    let content = "id,n\n1,\"1,250\"\n2,980\n";
    with("a.csv", content).fails("cdm-read a.csv", 0, "--thousands , (1,250 as 1250) or --decimal-comma");
    assert_eq!(csv(content, "--thousands ,"), "{'id':1,'n':1250} {'id':2,'n':980}");
    for (typed, flags) in
        [("1,250.50", "--thousands ,"), ("1 250.50", "--thousands ' '"), ("1.250,50", "--decimal-comma")]
    {
        let content = format!("id;n\n1;{typed}\n");
        with("a.csv", &content).fails("cdm-read a.csv", 0, &format!("see {flags}\n"));
        with("a.csv", &content).fails("cdm-read a.csv --type n=decimal", 1, &format!("see {flags}"));
        assert_eq!(csv(&content, flags), "{'id':1,'n':1250.50}");
    }
}

#[test]
fn fixed_widths_go_both_ways() {
    let sandbox = with("a.csv", "id,name\n1,张三\n22,\n,b c\n");
    sandbox
        .ok("cdm-read a.csv | cdm-write a.dat --format fixed --widths 3,6 --width-unit bytes --encoding gbk");
    assert_eq!(sandbox.ok("iconv -f gbk -t utf-8 a.dat"), "id name  \n  1张三  \n 22      \n   b c   \n");
    sandbox.fails("cdm-read a.dat --widths 3,6 --encoding gbk", 1, "give --width-unit");
    let read = "cdm-read a.dat --widths 3,6 --encoding gbk --width-unit bytes | cdm-write -";
    assert_eq!(sandbox.ok(read), sandbox.read("a.csv"));
    sandbox.fails(
        "cdm-read a.csv | cdm-write b.dat --format fixed --widths 2,2 --no-header",
        1,
        "wider than its field",
    );
}

#[test]
fn content_that_belies_its_name_is_named() {
    let sandbox = with("a.csv", "a\n1\n");
    sandbox.ok("gzip -c a.csv > gz.csv; cp a.csv a.parquet; cp a.csv a.xlsx; cp a.csv a.xml");
    sandbox.write("lfs.csv", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 4\n");
    sandbox.fails("cdm-read gz.csv", 1, "give --compression gzip");
    sandbox.fails("cdm-read lfs.csv", 1, "Git LFS pointer");
    sandbox.fails("cdm-read a.parquet", 1, "it holds text");
    sandbox.fails("cdm-read a.xlsx", 1, "it holds text");
    sandbox.fails("cdm-read a.xml", 2, "is XML");
    sandbox.fails("cdm-read a.csv | cdm-write b.csv.7z --format csv", 2, "7z");
    sandbox.fails("cdm-read a.csv --encoding cp037", 2, "windows-1250 to windows-1258");
}

#[test]
fn files_that_windows_saves_are_read_as_typed() {
    let sandbox = with("a.csv", "k\nDE\n");
    sandbox.write("key", format!("\u{feff}{}\r\n", "ab".repeat(32)));
    sandbox.ok("cdm-read a.csv | cdm-encrypt --key-file key --field k >/dev/null");
    let certutil =
        "printf 'MD5 hash of a.csv:\\r\\n%s\\r\\nCertUtil: done.\\r\\n' $(md5sum < a.csv | cut -c-32)";
    sandbox.ok(&format!(
        "{certutil} | iconv -t utf-16 > a.csv.md5; cdm-read a.csv --md5-suffix .md5 >/dev/null"
    ));
    sandbox.ok("md5sum key a.csv > a.csv.md5; cdm-read a.csv --md5-suffix .md5 >/dev/null");
    sandbox.write("list", b"a.csv\n\xb6\xa9.csv\n");
    sandbox.fails("cdm-read ./ --files-from list", 1, "line 2 is not valid UTF-8; save the file as UTF-8");
    sandbox.write("codes.csv", b"Codes\ncode,name\nDE ,\xb5\xc2\xb9\xfa\n");
    let lookup =
        r#"n=lookup(k, "codes.csv", "code", "name", null, "--skip-rows 1 --encoding gbk --trim-fields")"#;
    assert_eq!(
        sandbox.ok(&format!("cdm-read a.csv | cdm-map --derive '{lookup}' | cdm-write -")),
        "k,n\nDE,德国\n"
    );
}

#[test]
fn two_possible_delimiters_name_the_flag() {
    let sandbox = with("a.csv", "1,5;2,5\n3,5;4,5\n");
    sandbox.fails("cdm-read a.csv --no-header", 1, "give --delimiter");
    assert_eq!(
        csv("name;price, net\nx;1\ny;2\n", ""),
        "{'name':'x','price, net':1} {'name':'y','price, net':2}"
    );
}

#[test]
fn a_word_for_null_stays_text_with_a_warning() {
    let sandbox = with("a.csv", "sku,qty\nA1,2\nB2,n/a\n");
    sandbox.fails("cdm-read a.csv", 0, "see --null");
    assert!(!sandbox.run("cdm-read a.csv --null n/a").stderr.contains("warning"));
    assert_eq!(csv("n\n2\nn/a\n", ""), "{'n':'2'} {'n':'n/a'}");
}

#[test]
fn rows_of_nulls_and_a_row_like_the_header_read_back() {
    let sandbox = Sandbox::new();
    let (nulls, names) = (r#"{"a":null,"b":null}"#, r#"{"a":"a","b":"b"}"#);
    let other = r#"{"a":"x","b":null}"#;
    for rows in [&[other, nulls][..], &[nulls, nulls, other, names, nulls, names], &[nulls]] {
        sandbox.write("in.ndjson", rows.join("\n") + "\n");
        for flags in ["", "--excel", "--quote-all"] {
            let back = sandbox.ok(&format!(
                "cdm-read in.ndjson | cdm-write a.csv {flags} >/dev/null; cdm-read a.csv --plain"
            ));
            assert_eq!(back, sandbox.read("in.ndjson"), "{flags}");
        }
    }
}

#[test]
fn empty_and_repeated_names_lose_no_value() {
    assert_eq!(csv(",a,a,\n1,2,3,4\n", ""), "{'column_1':1,'a':2,'a_2':3,'column_4':4}");
}

#[test]
fn empty_rows_can_be_skipped_or_kept() {
    let (content, nulls) = ("a,b\n\n,\n1,2\n", "{'a':null,'b':null}");
    assert_eq!(csv(content, ""), "{'a':1,'b':2}");
    assert_eq!(csv(content, "--empty-rows skip"), "{'a':1,'b':2}");
    assert_eq!(csv(content, "--empty-rows keep"), format!("{nulls} {nulls} {{'a':1,'b':2}}"));
    assert_eq!(csv("a\n1\n\n2\n", ""), "{'a':1} {'a':null} {'a':2}");
}

#[test]
fn the_files_of_a_table_are_matched_by_column_name() {
    let sandbox = with("in/1.csv", "sku,qty\nA1,2\n");
    sandbox.write("in/2.csv", "").write("in/3.csv", "Qty ;SKU\n3;B2\n");
    assert_eq!(records(&sandbox, "in/"), CLEAN);
    sandbox.write("in/4.csv", "sku,note\nC3,new\n");
    assert_eq!(records(&sandbox, "in/"), format!("{CLEAN} {{'sku':'C3','note':'new'}}"));
    sandbox.fails("cdm-read in/", 0, "lacks the column \"note\"");
    sandbox.write("in/5.csv", "code,n\nE5,6\n");
    sandbox.fails("cdm-read in/", 1, "5.csv, line 1: the header shares no column");
}

#[test]
fn a_header_with_unnamed_columns_is_not_taken_for_a_title() {
    let content = "name,,\nAnn,Rome,x\nBob,Oslo,1\nCy,Bern,2\n";
    with("a.csv", content).fails("cdm-read a.csv", 1, "--skip-rows 0 if line 1 is the header");
    assert_eq!(
        csv(content, "--skip-rows 0 --header-rows 1 --columns name"),
        "{'name':'Ann'} {'name':'Bob'} {'name':'Cy'}"
    );
    for title in ["Staff list,,\n", "staff list,,\n", "Staff,,\n", "staff,,\n\n"] {
        assert_eq!(
            csv(format!("{title}Name,City,Age\nBob,Oslo,1\n"), ""),
            "{'Name':'Bob','City':'Oslo','Age':1}"
        );
    }
}

#[test]
fn an_end_mark_is_no_record() {
    for (rows, end, count) in [
        ("a,b,c\nx,y,z\n", "EOF,,\n", 1),
        ("a,b\nx,y\n", "<EOF>,1\n", 1),
        ("name\nAnn\nBob\nCy\n", "(3 rows)\n", 1),
        ("id\n1\n", "(1 row affected)\n\n", 2),
        ("name\nAnn\nBob\n", "2 rows selected.\n", 1),
    ] {
        let (sandbox, flag) = (with("a.csv", format!("{rows}{end}")), format!("--skip-footer {count}"));
        sandbox.fails("cdm-read a.csv", 1, &flag);
        assert_eq!(sandbox.ok(&format!("cdm-read a.csv {flag} | cdm-write -")), rows);
    }
}

#[test]
fn records_that_only_resemble_totals_and_notes_are_read() {
    for ordinary in [
        "title,genre,year\nAlien,scifi,1979\nTotal Recall,,1990\n",
        "firm,land,n\nBP,UK,1\nTotal,,7\nEni,IT,3\n",
        "key,value\ntax,1\nsubtotal,7\nshipping,3\n",
        "name,n\nA,0\nB,0\nC,5\n,5\n",
        "title,tag\nUp,x\nCopyright Law,\n",
        "title,tag\nUp,x\nGenerated Art,\n",
        "term,meaning\nCR,return\nEOF,end\n",
        "term\nEOF\nTotal\nNote: x\n",
    ] {
        assert_eq!(with("a.csv", ordinary).ok("cdm-read a.csv | cdm-write -"), ordinary);
    }
    with("a.csv", "sku,area,n\nA,x,1000\nB,y,990\nTotal sales,,1990\n").fails(
        "cdm-read a.csv",
        1,
        "looks like a total",
    );
}

#[test]
fn a_trailer_or_a_margin_is_no_record() {
    let rows = "sku,qty\nA,1\nB,2\nC,4\n";
    for end in ["TRL,3", "TRAILER,000009", "Records,3", "All,7", "All items,7"] {
        let sandbox = with("a.csv", format!("{rows}{end}\n"));
        sandbox.fails("cdm-read a.csv", 1, "line 5 looks like a total");
        assert_eq!(sandbox.ok("cdm-read a.csv --skip-footer 1 | cdm-write -"), rows);
    }
    for end in ["Trailer,9", "TRL,0.5", "All,8", "All,7\nD,1"] {
        let ordinary = format!("{rows}{end}\n");
        assert_eq!(with("a.csv", &ordinary).ok("cdm-read a.csv | cdm-write -"), ordinary);
    }
}

#[test]
fn a_second_table_is_not_read_as_records_of_the_first() {
    let first = (1..=50).fold("sku,qty\n".to_string(), |rows, number| rows + &format!("A,{number}\n"));
    for gap in ["\n", ",\nStaff,\n"] {
        let (sandbox, line) =
            (with("a.csv", format!("{first}{gap}name,age\nAnn,30\n")), 52 + gap.lines().count());
        sandbox.fails("cdm-read a.csv", 1, &format!("line {line} looks like the header of a second table"));
        assert_eq!(records(&sandbox, &format!("a.csv --skip-rows {}", line - 1)), "{'name':'Ann','age':30}");
        assert_eq!(sandbox.ok(&format!("cdm-read a.csv --skip-footer {} | cdm-write -", line - 50)), first);
    }
    for above in ["\"two\nlines\",1", "A,", "short"] {
        let sandbox = with("a.csv", format!("{first}{above}\nB,unknown\n"));
        assert_eq!(sandbox.ok("cdm-read a.csv --max-errors 1 | cdm-write - | tail -1"), "B,unknown\n");
    }
}

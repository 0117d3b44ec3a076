//! Which line names the columns, and what parts them. No row is lost to a guess.

use omega::data::table::{Reader, Table};

use crate::support::{assert_refused, assert_says, dump, fixture, read, read_with};

#[track_caller]
fn assert_reads(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        for text in [text.to_string(), text.replace('\n', "\r\n"), text.trim_end().into()] {
            let read = read_with(&Reader::new(), &text).map(|table| dump(&table).join("; "));
            assert_eq!(read.map_err(|error| error.to_string()).as_deref(), Ok(*expected), "{text:?}");
        }
    }
}

fn dumped(name: &str) -> Vec<String> {
    dump(&Table::read(fixture(name)).unwrap())
}

#[test]
fn spare_columns_do_not_move_the_header() {
    let expected = [
        "label text: ok|ok|junk|ok|junk",
        "text text: see you at noon|bring the keys|win a boat|running late|free lamps",
        "column_3 text: ||reply now||",
        "column_4 text: ||offer ends soon||",
        "column_5 number: ||||",
    ];
    assert_eq!(dumped("spare_columns.csv"), expected);
    assert_reads(&[
        ("text,,\na,b,c\nd,,\ne,,\nf,,\n", "text text: a|d|e|f; column_2 text: b|||; column_3 text: c|||"),
        ("a,,\nx,y,z\nu\n", "a text: x|u; column_2 text: y|; column_3 text: z|"),
        ("a,b,\nx,y,z\nu,v,w\n", "a text: x|u; b text: y|v; column_3 text: z|w"),
        ("a,,\nx,1,2\ny,3,4\n", "a text: x|y; column_2 integer: 1|3; column_3 integer: 2|4"),
        ("text,\ngood,a\nbad,b\nfine,a\n", "text text: good|bad|fine; column_2 text: a|b|a"),
        ("text,\ngood,a\nbad,b\n", "text text: good|bad; column_2 text: a|b"),
        ("Reviews,\ntext,label\ngood,a\nfine,a\n", "text text: good|fine; label text: a|a"),
        (",x\na,yes\nb,no\n", "column_1 text: a|b; x text: yes|no"),
    ]);
}

#[test]
fn runs_of_spaces_part_columns() {
    let aligned =
        ["column_1 number: 0.25|1.5|12.75", "column_2 number: 10|2|0.5", "column_3 integer: 3|14|5"];
    assert_eq!(dumped("aligned.data"), aligned);
    assert_reads(&[
        ("x y\n100 200\n", "x integer: 100; y integer: 200"),
        ("# made up\n# x y\n1 2\n3 4\n", "x integer: 1|3; y integer: 2|4"),
        ("x  y\n1,5  2,5\n3,5  4,5\n", "x number: 1.5|3.5; y number: 2.5|4.5"),
        ("1  2\t\"a b\"\n3  ?\t\"c\"\n", "column_1 integer: 1|3; column_2 integer: 2|; column_3 text: a b|c"),
        ("x\ty\n1\t\t2\n3\t4\n", "x integer: 1|3; y integer: 2|4"),
        ("price\n1 200\n2 500\n", "price integer: 1200|2500"),
        ("full name\nred fox\nsnowy owl\n", "full name text: red fox|snowy owl"),
        ("review\nI gave 5\nI gave 4\n", "review text: I gave 5|I gave 4"),
        ("start date\n15 Jan 2019\n16 Jan 2019\n", "start date time: 2019-01-15|2019-01-16"),
        ("pet name\tage\nred fox\t3\n", "pet name text: red fox; age integer: 3"),
    ]);
    assert_refused("x y\n1 2\n3\n4 5\n", &["line 3, column 2"]);
}

#[test]
fn the_row_names_that_r_writes_need_no_name() {
    let expected = "column_1 integer: 1|2; x number: 0.5|; y text: a b|c";
    assert_reads(&[
        ("\"x\" \"y\"\n\"1\" 0.5 \"a b\"\n\"2\" NA \"c\"\n", expected),
        ("\"x\",\"y\"\n\"1\",0.5,\"a b\"\n\"2\",NA,\"c\"\n", expected),
        ("x\ty\n1\t0.5\ta b\n2\tNA\tc\n", expected),
        ("\"x\"\n\"1\" 200\n\"2\" 300\n", "column_1 integer: 1|2; x integer: 200|300"),
        ("s t\ng 1 2\nh 3 4\n", "column_1 text: g|h; s integer: 1|3; t integer: 2|4"),
    ]);
    assert_eq!(dump(&read("\"x\",\"y\"\n\"1\",2,3\n\"2\",4,5\n"))[2], "y integer: 3|5");
    assert_refused("name,price\nash,1,5\nelm,2,5\n", &["line 2, column 3"]);
}

#[test]
fn numbers_can_be_names() {
    assert_eq!(dumped("year_header.csv"), ["region text: north|south", "2021 number: 1.5|-2.5"]);
    let numbered = ["column_1 text: a|b", "1 number: 0.5|3.5", "2 number: 1.5|4.5", "3 number: 2.5|5.5"];
    assert_eq!(dumped("r_numbered_header.csv"), numbered);
    assert_reads(&[
        ("id,400,410\n1,5,6\n2,7,8\n", "id integer: 1|2; 400 integer: 5|7; 410 integer: 6|8"),
        ("land,1/22/20\nx,5\ny,7\n", "land text: x|y; 1/22/20 integer: 5|7"),
        (",0.5,0.25\na,1,2\nb,3,4\n", "column_1 text: a|b; 0.5 integer: 1|3; 0.25 integer: 2|4"),
    ]);
    for unclear in ["north,2021\nsouth,1500\n", "name,10,20\nash,1.5,2.5\n", "gene,1,2\na,0.5,3\n"] {
        assert_refused(unclear, &["line 1", "`names`", "`header_line`"]);
    }
}

#[test]
fn comments_above_the_header_are_left_out_but_a_header_may_start_with_a_hash() {
    let expected = "a integer: 1|3; b text: x|y";
    let many = "# one, two, three\n".repeat(300) + "a,b\n1,x\n3,y\n";
    assert_reads(&[
        ("# made up\n# by hand, twice\na,b\n1,x\n3,y\n", expected),
        ("#one;two;three\n#four;five;six\n#\n#;;\na,b\n1,x\n3,y\n", expected),
        (&many, expected),
        ("# by hand, twice\na,b\nu,x\nv,y\n", "a text: u|v; b text: x|y"),
        ("# made up\na\n1\n2\n", "a integer: 1|2"),
        ("# made up\n1,x\n3,y\n", "column_1 integer: 1|3; column_2 text: x|y"),
        ("#,b\n1,x\n3,y\n", "# integer: 1|3; b text: x|y"),
        ("#id,b\nu,x\nv,y\n", "#id text: u|v; b text: x|y"),
        ("colour,n\n#f00,1\n#0f0,2\n", "colour text: #f00|#0f0; n integer: 1|2"),
    ]);
    assert_says(&read(&many).notes()[0], &["line 301", "300 lines"]);
}

#[test]
fn a_file_without_a_header_loses_no_row() {
    let words = [
        "column_1 text: red|blue|red|blue",
        "column_2 text: small|small|large|large",
        "column_3 text: no|yes|no|yes",
    ];
    assert_eq!(dumped("headerless_words.csv"), words);
    assert_reads(&[
        (
            "ok\thello\njunk\twin\nok\tlate\nok\tsoon\n",
            "column_1 text: ok|junk|ok|ok; column_2 text: hello|win|late|soon",
        ),
        ("1,2,3\n4,5,6\n", "column_1 integer: 1|4; column_2 integer: 2|5; column_3 integer: 3|6"),
        ("ash,1990\nelm,1985\n", "column_1 text: ash|elm; column_2 integer: 1990|1985"),
        ("?,3,x\n1,2,y\n", "column_1 integer: |1; column_2 integer: 3|2; column_3 text: x|y"),
    ]);
    let text = "5.1,3.5,setosa\n4.9,3,setosa\n";
    assert_eq!(dump(&read(text))[0], "column_1 number: 5.1|4.9");
    assert_says(&read(text).notes()[0], &["line 1", "looks like data", "`names`"]);
    assert_eq!(
        dump(&read_with(&Reader::new().names(["a", "b", "c"]), text).unwrap())[0],
        "a number: 5.1|4.9"
    );
    assert_eq!(dump(&read_with(&Reader::new().header_line(1), text).unwrap())[0], "5.1 number: 4.9");
}

use omega::data::Samples;
use omega::data::text::{Tokenizer, Vocabulary};
use omega::loss::IGNORE;
use omega::models::{ChatTemplate, Instructions, Message, Role};

use super::*;

fn read(text: impl AsRef<[u8]>) -> omega::Result<Instructions> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("data.jsonl"), text).unwrap();
    Instructions::read(folder.path().join("data.jsonl"))
}

fn letters() -> Tokenizer {
    Vocabulary::characters().fit(&"<>\nabcdefghijklmnopqrstuvwxyz").unwrap()
}

#[test]
fn every_form_gives_the_same_conversation() {
    let lines = [
        "\u{feff}{\"prompt\": \"a\\n\\nb\", \"completion\": \"c\", \"id\": 7}",
        "",
        r#"{"instruction": "a", "input": "b", "output": "c"}"#,
        r#"{"instruction": "a\n\nb", "context": "", "response": "c", "system": null}"#,
        r#"{"messages": [{"role": "user", "content": "a\n\nb"}, {"role": "assistant", "content": "c"}]}"#,
    ];
    let wanted = [Message::new(Role::User, "a\n\nb"), Message::new(Role::Assistant, "c")];
    assert_eq!(read(lines.join("\r\n")).unwrap().conversations().collect::<Vec<_>>(), [&wanted; 4]);
}

#[test]
fn alpaca_sharegpt_parts_and_history_are_read() {
    let texts = |name: &str| {
        let all = Instructions::read(stored("instructions").join(name)).unwrap();
        assert_eq!(all.notes(), [""; 0]);
        let turn = |message: &Message| format!("{:?}: {}", message.role, message.content);
        all.conversations().map(|messages| messages.iter().map(turn).collect()).collect::<Vec<Vec<_>>>()
    };
    let tree = ["User: Name a tree.", "Assistant: Oak."];
    assert_eq!(texts("alpaca.json"), [tree, ["User: Double it.\n\n4", "Assistant: 8"]]);
    assert_eq!([texts("sharegpt.jsonl"), texts("content_parts.jsonl")], [[tree]; 2]);
    let four =
        ["User: Say hello in French", "Assistant: Bonjour", "User: And in German?", "Assistant: Hallo"];
    assert_eq!(texts("history.jsonl"), [four]);

    assert_error(
        read("[{\"prompt\": \"a\", \"output\": \"b\"},\n{\"prompt\": \"a\"}]"),
        &["record 2: there is no reply"],
    );
    assert_error(read("[\n{\"prompt\": }]"), &["line 2"]);
    assert_eq!(read("{\n\"prompt\": \"a\",\n\"output\": 8\n}").unwrap().conversations().len(), 1);
}

#[test]
fn an_encoding_is_followed_and_what_is_left_out_is_noted() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("old.jsonl");
    fs::write(&path, b"{\"prompt\": \"caf\xe9\", \"output\": \"b\", \"topic\": 1}").unwrap();
    let all = Instructions::read_as(&path, "windows-1252").unwrap();
    assert_eq!(all.conversations().next().unwrap()[0].content, "café");
    assert_eq!(all.notes(), [r#"the keys ["topic"] are not used"#]);
}

#[test]
fn a_reply_of_weight_0_is_no_target() {
    let turn = |text, weight| {
        format!(
            r#"{{"role": "user", "content": "q"}}, {{"role": "assistant", "content": "{text}", "weight": {weight}}}"#
        )
    };
    let all = read(format!(r#"{{"messages": [{}, {}]}}"#, turn("bad", 0), turn("good", 1))).unwrap();
    // What the tokenizer would add has no place between turns.
    let (tokenizer, template) =
        (letters().with_special_tokens().with_max_len(3), ChatTemplate::new("<", ">"));
    let (ids, targets) = all.encode(&tokenizer, &template, 99).unwrap().batch(&Samples::eval([0])).unwrap();
    let whole = "<user\nq>\n<assistant\nbad>\n<user\nq>\n<assistant\ngood";
    assert_eq!(tokenizer.decode_with_special_tokens(&ids.to_vec()).unwrap(), whole);
    let targets: Vec<_> = targets.to_vec().into_iter().filter(|&id| id != IGNORE).collect();
    assert_eq!(tokenizer.decode(&targets).unwrap(), "good>");
}

#[test]
fn a_bad_line_is_named() {
    for (line, problem) in [
        (r#"{"prompt": "a", "completion": "b""#, "one whole object on each line"),
        (r#"["a", "b"]"#, "does not start with `{`"),
        (r#"{"prompt": "a", "answer": "b"}"#, "there is no reply"),
        (r#"{"text": "a"}"#, "there is no prompt"),
        (r#"{"prompt": "a", "completion": true}"#, "expected a string"),
        (r#"{"messages": [{"role": "user", "content": [{"type": "image"}]}]}"#, "message 1: only text"),
        (r#"{"messages": [{"role": "assistant", "content": "a", "weight": 0.5}]}"#, "0 or 1"),
        (r#"{"messages": [{"role": "assistant", "content": "", "tool_calls": [{}]}]}"#, "`tool_calls`"),
        (r#"{"prompt": "a", "output": "b", "response": "c"}"#, "duplicate field"),
        (r#"{"messages": [{"role": "robot", "content": "a"}]}"#, "`robot`"),
        (r#"{"messages": [{"role": "user", "content": "a"}]}"#, "nothing to learn"),
    ] {
        let text = format!("{}\n\n{line}", r#"{"prompt": "a", "completion": "b"}"#);
        assert_error(read(text), &["data.jsonl: line 3: ", problem]);
    }
    assert_error(read("\n"), &["the file is empty"]);
    assert_error(read(b"\n{\"prompt\": \"\xe9\"}"), &["line 2 is not UTF-8"]);
}

#[test]
fn only_replies_are_targets() {
    let turns = |texts: &[&str]| {
        let roles = [Role::User, Role::Assistant].into_iter().cycle();
        roles.zip(texts).map(|(role, &text)| Message::new(role, text)).collect()
    };
    let all = Instructions::new([turns(&["a", "bc"]), turns(&["d", "e", "f", "g", "unanswered"])]).unwrap();
    let (tokenizer, template) = (letters(), ChatTemplate::new("<", ">"));
    let shown = |ids: &Ids, row| {
        let letter = |id| if id == IGNORE { "-".into() } else { tokenizer.decode(&[id]).unwrap() };
        ids.select(Batch, row).to_vec().into_iter().map(letter).collect::<String>()
    };
    let (ids, targets) =
        all.encode(&tokenizer, &template, 99).unwrap().batch(&Samples::eval([0, 1])).unwrap();
    assert_eq!(shown(&ids, 0), "<user\na>\n<assistant\nbc");
    assert_eq!(shown(&ids, 1), "<user\nd>\n<assistant\ne>\n<user\nf>\n<assistant\ng");
    let gap = |len| "-".repeat(len);
    assert_eq!(shown(&targets, 0), format!("{}bc>{}", gap(19), gap(22)));
    assert_eq!(shown(&targets, 1), format!("{}e>{}g>", gap(19), gap(21)));

    let short = all.encode(&tokenizer, &template, 22).unwrap();
    assert_eq!((short.cut(), short.batch(&Samples::eval([1])).unwrap().0.dims()), (1, &[1, 22][..]));
    assert_error(all.encode(&tokenizer, &template, 19), &["conversation 1", "20 tokens", "within 19"]);
}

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
fn a_bad_line_is_named() {
    for (line, problem) in [
        (r#"{"prompt": "a", "completion": "b""#, "one whole object on each line"),
        (r#"["a", "b"]"#, "does not start with `{`"),
        (r#"{"prompt": "a", "answer": "b"}"#, "there is no reply"),
        (r#"{"text": "a"}"#, "there is no prompt"),
        (r#"{"prompt": "a", "completion": 4}"#, "expected a string at column 31"),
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

#[test]
fn a_chat_template_is_read_from_its_jinja_and_written_back() {
    let folder = tempfile::tempdir().unwrap();
    copy("gpt2", folder.path());
    let read = || ChatTemplate::of(&Pretrained::open(&folder).unwrap());
    assert_eq!(read().unwrap(), None);

    let template = ChatTemplate::new("<|im_start|>", "<|im_end|>").system(r"It's a \ test");
    template.save(&folder).unwrap();
    assert_eq!(read().unwrap(), Some(template.clone()));
    assert_eq!(
        template.prompt(&[Message::new(Role::User, "Hi")]),
        "<|im_start|>system\nIt's a \\ test<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    );
    let own = template.prompt(&[Message::new(Role::System, "Mine")]);
    assert_eq!(own, "<|im_start|>system\nMine<|im_end|>\n<|im_start|>assistant\n");

    fs::write(folder.path().join("chat_template.jinja"), "{{ bos_token }}[INST]").unwrap();
    assert_error(read(), &["not of ChatML's form"]);
}

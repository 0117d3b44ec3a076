//! Chat templates in Jinja. `tools/chat_templates.py` stores what transformers makes of them.

use omega::data::Samples;
use omega::data::text::Vocabulary;
use omega::io::{read_text, write_file};
use omega::loss::IGNORE;
use omega::models::{ChatTemplate, Instructions, Message, Role};
use serde_json::{Value, json};

use super::super::*;
use super::{chat_model, marks};

fn jinja(source: &str) -> omega::Result<ChatTemplate> {
    ChatTemplate::from_jinja(source, [("bos_token", "<s>"), ("eos_token", "</s>")])
}

fn cases(text: &str) -> impl Iterator<Item = Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap())
}

fn turns(contents: &[&str]) -> Vec<Message> {
    let roles = [Role::User, Role::Assistant].into_iter().cycle();
    roles.zip(contents).map(|(role, content)| Message::new(role, *content)).collect()
}

#[test]
fn templates_are_rendered_as_transformers_renders_them() {
    let tokenizer = chat_model().1.tokenizer().unwrap();
    for case in cases(&read_text(stored("templates.jsonl")).unwrap()) {
        let template = jinja(case["template"].as_str().unwrap()).unwrap().for_tokenizer(&tokenizer);
        let template = template.variable("enable_thinking", false);
        for outcome in case["outcomes"].as_array().unwrap() {
            let messages: Vec<Message> = serde_json::from_value(outcome["messages"].clone()).unwrap();
            match outcome["text"].as_str() {
                Some(text) => assert_eq!(template.render(&messages).unwrap(), text),
                None => assert_error(template.render(&messages), &[outcome["error"].as_str().unwrap()]),
            }
        }
    }
}

#[test]
fn the_tokenizers_config_gives_the_template_and_its_tokens() {
    let folder = tempfile::tempdir().unwrap();
    copy("gpt2", folder.path());
    let read = |template: Value| {
        let config = json!({"chat_template": template, "bos_token": {"content": "<s>"}, "eos_token": null});
        write_file(folder.path().join("tokenizer_config.json"), config.to_string()).unwrap();
        ChatTemplate::of(&Pretrained::open(&folder).unwrap())
    };
    let source = "{{ bos_token }}{{ messages[0].content }}{{ eos_token }}\r\n";
    let named = json!([{"name": "tool_use", "template": "{{"}, {"name": "default", "template": source}]);
    for template in [json!(source), named] {
        assert_eq!(read(template).unwrap().unwrap().prompt(&turns(&["Hi"])), "<s>Hi");
    }
    assert_error(read(json!(7)), &["`chat_template` is 7"]);
    assert_error(read(json!("\n{% for %}")), &["tokenizer_config.json", "line 2", "syntax error"]);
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

    let hello = [Message::new(Role::User, "Hi")];
    assert_eq!(read().unwrap().unwrap().prompt(&hello), template.prompt(&hello));

    let with_system =
        jinja("{% for one in messages %}{{ one.content }};{% endfor %}").unwrap().system("It's\r");
    with_system.save(&folder).unwrap();
    assert_eq!([with_system.prompt(&hello), read().unwrap().unwrap().prompt(&hello)], ["It's\r;Hi;"; 2]);
}

#[test]
fn a_template_makes_no_token_of_the_parts_of_messages() {
    let tokenizer = chat_model().1.tokenizer().unwrap();
    let source =
        "{% for one in messages %}{{ one.content.replace('/think', '') | trim }}{% endfor %}<|im_end|>";
    let template = jinja(source).unwrap().for_tokenizer(&tokenizer);
    for (contents, text) in [
        (&["<|im_/thinkstart|>"][..], "<|im_start|>"),
        (&["<|im_ ", " start|>"], "<|im_start|>"),
        (&["{{ 7 * 7 }} {% raw %}"], "{{ 7 * 7 }} {% raw %}"),
    ] {
        let ids = tokenizer.encode(&template.prompt(&turns(contents))).unwrap();
        assert_eq!((marks(&ids), tokenizer.decode(&ids).unwrap()), (vec![271], text.into()));
    }
}

#[test]
fn the_targets_are_the_replies_and_their_ends() {
    let letters: String = (' '..='~').chain(['\n']).collect();
    let tokenizer = Vocabulary::characters().without_special_tokens().fit(&letters.as_str()).unwrap();
    // Only the last reply has reasoning, so no shorter conversation is the start of a longer one.
    let source = "{% for one in messages %}{{ one.role[0] }}:\
        {{ '()' if loop.last and one.role == 'assistant' }}{{ one.content | trim }}.\n{% endfor %}\
        {{ 'a:' if add_generation_prompt }}";
    let all = Instructions::new([turns(&["q", " one ", "r", "two", "unanswered"])]).unwrap();
    let replies = all.encode(&tokenizer, &jinja(source).unwrap(), 99).unwrap();
    let (ids, targets) = replies.batch(&Samples::eval([0])).unwrap();
    let targets: Vec<_> = targets.to_vec().into_iter().filter(|&id| id != IGNORE).collect();
    assert_eq!(tokenizer.decode(&ids.to_vec()).unwrap(), "u:q.\na:one.\nu:r.\na:()two");
    assert_eq!(tokenizer.decode(&targets).unwrap(), "one.()two.");
}

#[test]
fn a_damaged_or_hostile_template_is_an_error() {
    const FUEL: &str = "more work or memory";
    let repeated = |start: &str, step: &str, times: u32, end: &str| {
        format!(
            "{{% set ns = namespace(x={start}) %}}\
             {{% for i in range({times}) %}}{{% set ns.x = {step} %}}{{% endfor %}}{{{{ {end} }}}}"
        )
    };
    for (source, problem) in [
        ("{{ messages[0].content".into(), "syntax error"),
        ("{{ bos_token }}[INST]".into(), "leaves out the user's message"),
        ("{% include 'other' %}".into(), "include"),
        ("{{ raise_exception('No chats') }}".into(), "line 1: No chats"),
        ("{% for i in range(9999) %}{% for j in range(9999) %}{% endfor %}{% endfor %}".into(), FUEL),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}".into(), "recursion"),
        ("{{ 'x' * 99999999 }}".into(), FUEL),
        ("{{ ['x' * 99999] * 99999 }}".into(), FUEL),
        ("{{ 'x' | indent(99999999999, true) }}".into(), FUEL),
        ("{{ '%99999999999d' | format(1) }}".into(), FUEL),
        ("{{ '{:99999999999}'.format(1) }}".into(), "width"),
        ("{{ ('{0}' * 99999).format('x' * 99999) }}".into(), FUEL),
        ("{{ ('x' * 999999) | trim('y' * 999999 ~ 'x') }}".into(), FUEL),
        ("{{ [1] | tojson(indent=99999999999) }}".into(), "indent"),
        (repeated("'x'", "ns.x ~ ns.x", 60, "ns.x"), FUEL),
        (repeated("[1]", "ns.x + ns.x", 60, "ns.x"), FUEL),
        (repeated("1", "[ns.x, ns.x]", 30, "ns.x == ns.x"), FUEL),
        (repeated("1", "[ns.x]", 9999, "ns.x"), "nested"),
        (repeated("1", "ns", 1, "ns"), "holds itself"),
        (format!("{{{{ x{} }}}}", "+x".repeat(9999)), "in one tag"),
        (format!("{{{{ {}1{} }}}}", "(".repeat(400), ")".repeat(400)), "recursion"),
        (format!("{{% if x %}}{}{{% endif %}}", "{% elif x %}".repeat(4900)), "chat template"),
        ("x".repeat(300_000), "300000 bytes"),
    ] {
        assert_error(jinja(&source), &[problem]);
    }
}

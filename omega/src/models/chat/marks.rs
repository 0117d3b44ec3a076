//! Templates that put a start-of-turn and an end-of-turn token around each turn, as ChatML does.

use super::{Message, Role};

#[derive(Clone, Debug)]
pub(super) struct Marks {
    pub opening: String,
    pub closing: String,
}

impl Marks {
    pub fn tokens(&self) -> impl Iterator<Item = String> {
        [&self.opening, &self.closing].into_iter().map(|mark| mark.trim().into())
    }

    pub fn heading(&self, role: Role) -> String {
        format!("{}{}\n", self.opening, role.name())
    }

    pub fn turn(&self, message: &Message) -> String {
        format!("{}{}{}\n", self.heading(message.role), message.content, self.closing)
    }

    pub fn to_jinja(&self, system: Option<&Message>) -> String {
        let system = system.map_or(String::new(), |system| {
            let turn = quoted(&self.turn(system));
            format!(
                "{{% if loop.first and messages[0]['role'] != 'system' %}}{{{{ '{turn}' }}}}{{% endif %}}"
            )
        });
        let [opening, closing] = [&self.opening, &self.closing].map(|mark| quoted(mark));
        format!(
            "{{% for message in messages %}}{system}\
             {{{{'{opening}' + message['role'] + '\n' + message['content'] + '{closing}' + '\n'}}}}{{% endfor %}}\
             {{% if add_generation_prompt %}}{{{{ '{opening}assistant\n' }}}}{{% endif %}}"
        )
    }
}

/// `text` as the inside of one of Jinja's strings.
pub(super) fn quoted(text: &str) -> String {
    text.replace('\\', r"\\").replace('\'', r"\'").replace('\r', r"\r")
}

/// What looks like `<|mark|>` or `<start_of_turn>` in a template. Tags such as `<think>` are part of a message.
pub(super) fn tokens_in(source: &str) -> impl Iterator<Item = &str> {
    let tags = source.split_inclusive('>').filter_map(|piece| Some(&piece[piece.rfind('<')?..]));
    tags.filter(|tag| tag.contains(['|', '｜']) || tag.ends_with("_turn>"))
}

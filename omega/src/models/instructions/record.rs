//! One conversation as a file has it, in any of the usual forms.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::models::{Message, Role};

pub(super) const FORMS: &str =
    "a record needs `prompt` and `completion`, `instruction` and `output`, `messages` or `conversations`";

type OtherKeys = BTreeMap<String, IgnoredAny>;

#[derive(Deserialize)]
#[serde(expecting = "an object")]
pub(super) struct Record {
    #[serde(alias = "conversations", alias = "conversation")]
    messages: Option<Vec<Turn>>,
    #[serde(alias = "system_prompt")]
    system: Option<String>,
    /// Alpaca's earlier requests, each with its reply.
    history: Option<Vec<[String; 2]>>,
    #[serde(alias = "instruction")]
    prompt: Option<Value>,
    #[serde(alias = "context")]
    input: Option<String>,
    #[serde(alias = "output", alias = "response")]
    completion: Option<Value>,
    tools: Option<Value>,
    #[serde(flatten)]
    others: OtherKeys,
}

#[derive(Deserialize)]
#[serde(expecting = "a message with a `role` and its `content`")]
struct Turn {
    #[serde(alias = "from")]
    role: String,
    #[serde(alias = "value")]
    content: Option<Value>,
    #[serde(alias = "train", alias = "training")]
    weight: Option<Value>,
    #[serde(alias = "function_call")]
    tool_calls: Option<Value>,
    #[serde(flatten)]
    others: OtherKeys,
}

impl Record {
    /// The conversation. `unused` is given each key that has no part in it.
    pub fn messages(self, unused: &mut dyn FnMut(String)) -> Result<Vec<Message>, String> {
        let Self { messages, system, history, prompt, input, completion, tools, others } = self;
        refuse_tools("tools", tools)?;
        others.into_keys().for_each(&mut *unused);
        let input = input.filter(|input| !input.is_empty());
        let system =
            system.filter(|content| !content.is_empty()).map(|content| Message::new(Role::System, content));
        let history = history.into_iter().flatten().flat_map(|[request, reply]| {
            [Message::new(Role::User, request), Message::new(Role::Assistant, reply)]
        });
        let mut all: Vec<_> = system.into_iter().chain(history).collect();
        match (messages, prompt, completion) {
            (Some(turns), prompt, None) => {
                prompt
                    .map(|_| "prompt")
                    .into_iter()
                    .chain(input.map(|_| "input"))
                    .for_each(|key| unused(key.into()));
                all.extend(each_message(turns, unused)?);
            }
            (Some(_), ..) => return Err("there are `messages` and also a reply outside them".into()),
            (None, Some(Value::String(prompt)), Some(reply)) => {
                let parts: Vec<_> =
                    [prompt].into_iter().filter(|prompt| !prompt.is_empty()).chain(input).collect();
                all.push(Message::new(Role::User, parts.join("\n\n")));
                all.extend(text_or_turns(reply, Role::Assistant, unused)?);
            }
            (None, Some(prompt), Some(reply)) => {
                input.into_iter().for_each(|_| unused("input".into()));
                // Replies inside a prompt are only its context.
                all.extend(text_or_turns(prompt, Role::User, unused)?.into_iter().map(Message::context_only));
                all.extend(text_or_turns(reply, Role::Assistant, unused)?);
            }
            (None, None, Some(reply)) if input.is_some() => {
                all.extend(input.map(|input| Message::new(Role::User, input)));
                all.extend(text_or_turns(reply, Role::Assistant, unused)?);
            }
            (None, Some(_), None) => return Err(format!("there is no reply; {FORMS}")),
            (None, None, _) => return Err(format!("there is no prompt; {FORMS}")),
        }
        Ok(all)
    }
}

fn text_or_turns(value: Value, role: Role, unused: &mut dyn FnMut(String)) -> Result<Vec<Message>, String> {
    match value {
        Value::Array(_) => each_message(Vec::deserialize(value).map_err(|error| error.to_string())?, unused),
        other => Ok(vec![Message::new(role, text(other)?)]),
    }
}

fn each_message(turns: Vec<Turn>, unused: &mut dyn FnMut(String)) -> Result<Vec<Message>, String> {
    let message = |(number, turn): (usize, Turn)| {
        turn.message(unused).map_err(|why| format!("message {number}: {why}"))
    };
    (1..).zip(turns).map(message).collect()
}

impl Turn {
    fn message(self, unused: &mut dyn FnMut(String)) -> Result<Message, String> {
        refuse_tools("tool_calls", self.tool_calls)?;
        self.others.into_keys().for_each(unused);
        let role = match self.role.trim().to_lowercase().as_str() {
            "system" | "developer" => Role::System,
            "user" | "human" => Role::User,
            "assistant" | "gpt" | "chatgpt" | "model" | "bot" => Role::Assistant,
            _ => {
                return Err(format!(
                    "the role `{}` is not the system's, the user's or the assistant's",
                    self.role
                ));
            }
        };
        let message = Message::new(role, text(self.content.ok_or("there is no `content`")?)?);
        match self.weight.map(|weight| (weight.as_bool().map(f64::from).or(weight.as_f64()), weight)) {
            None | Some((Some(1.0), _)) => Ok(message),
            Some((Some(0.0), _)) => Ok(message.context_only()),
            Some((_, weight)) => Err(format!("the `weight` is {weight}, but it must be 0 or 1")),
        }
    }
}

/// A string, a whole number as a spreadsheet leaves it, or a list of parts that are all text.
fn text(content: Value) -> Result<String, String> {
    let part = |part: &Value| match (part["type"].as_str(), part.as_str().or(part["text"].as_str())) {
        (None | Some("text" | "input_text" | "output_text"), Some(text)) => Ok(text.to_owned()),
        _ => Err(format!("only text can be learned, but a part is {:.60}", part.to_string())),
    };
    match content {
        Value::String(text) => Ok(text),
        Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
        Value::Array(parts) => parts.iter().map(part).collect(),
        other => Err(format!("expected a string, but found {:.60}", other.to_string())),
    }
}

/// A conversation without its tools would teach replies that come from nowhere.
fn refuse_tools(key: &str, value: Option<Value>) -> Result<(), String> {
    match value {
        Some(value) if value != "" && value != "[]" && value != Value::Array(Vec::new()) => {
            Err(format!("there are `{key}`, which a chat template cannot write"))
        }
        _ => Ok(()),
    }
}

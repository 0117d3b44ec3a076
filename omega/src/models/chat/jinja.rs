//! Jinja as transformers sets it up.

use std::collections::BTreeMap;
use std::fmt::Write;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Environment, Error, ErrorKind, State, Value, filters};
use minijinja_contrib::pycompat;
use serde_json::Value as Json;

use super::{Message, limits};

/// The most of a template's own complaint that is shown, in characters.
const LONGEST_COMPLAINT: usize = 500;
const WIDEST_INDENT: usize = 16;

pub(super) fn render(
    source: &str,
    variables: &BTreeMap<String, Json>,
    messages: &[&Message],
    asks_reply: bool,
) -> crate::Result<String> {
    let turns =
        messages.iter().map(|one| Value::from_pairs([("role", one.role.name()), ("content", &one.content)]));
    let mut context = BTreeMap::from([("tools", Value::from(())), ("documents", Value::from(()))]);
    context.extend(variables.iter().map(|(name, json)| (name.as_str(), value(json))));
    context.extend([("messages", turns.collect()), ("add_generation_prompt", asks_reply.into())]);

    let bytes = messages.iter().map(|message| message.content.len()).sum();
    let fuel = limits::fuel(messages.len(), bytes);
    limits::render(environment(), &without_generation_tags(source), Value::from_pairs(context), fuel).map_err(
        |error| {
            let line = error.line().map_or(String::new(), |line| format!(" at line {line}"));
            let detail = error.detail().unwrap_or_default().chars().take(LONGEST_COMPLAINT);
            let problem = match (error.kind(), String::from_iter(detail)) {
                (ErrorKind::OutOfFuel, _) => "it takes more work or memory than a template may".into(),
                (kind, detail) if detail.is_empty() => kind.to_string(),
                (ErrorKind::InvalidOperation, detail) => detail,
                (kind, detail) => format!("{kind}: {detail}"),
            };
            crate::Error::Invalid(format!("the chat template fails{line}: {problem}"))
        },
    )
}

fn value(json: &Json) -> Value {
    match json {
        Json::Null => ().into(),
        Json::Bool(flag) => (*flag).into(),
        Json::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Value::from),
        Json::String(text) => text.into(),
        Json::Array(items) => items.iter().map(value).collect(),
        Json::Object(entries) => Value::from_pairs(entries.iter().map(|(key, json)| (key, value(json)))),
    }
}

/// `{% generation %}` only marks the replies, so a block that does nothing takes its place.
fn without_generation_tags(source: &str) -> String {
    let pieces = source.split_inclusive("%}").map(|piece| {
        let (text, tag) = piece.split_at(piece.rfind("{%").unwrap_or(piece.len()));
        match tag.trim_matches(|character: char| "{%-+}".contains(character) || character.is_whitespace()) {
            "generation" | "endgeneration" => text.to_owned() + &tag.replace("generation", "with"),
            _ => piece.into(),
        }
    });
    pieces.collect()
}

fn environment() -> Environment<'static> {
    let mut jinja = Environment::new();
    let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
    jinja.set_syntax(syntax.expect("the delimiters are the usual ones"));
    jinja.remove_global("debug");
    jinja.set_unknown_method_callback(python_method);
    jinja.add_function("raise_exception", |message: &str| Err::<Value, _>(limits::refusal(message)));
    jinja.add_function("strftime_now", |format: &str| {
        let mut date = String::new();
        let written = write!(date, "{}", chrono::Local::now().format(format));
        written.map(|()| date).map_err(|_| limits::refusal("`strftime_now` is given no format of a date"))
    });
    jinja.add_filter("tojson", to_json);
    jinja.add_filter("trim", |state: &mut State, text: &Value, characters: Option<Value>| {
        python_method(state, &text.to_string().into(), "strip", characters.as_slice())
    });
    jinja.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
    jinja.add_test("sequence", |value: &Value| {
        use ValueKind::{Iterable, Map, Seq, String, Undefined};
        matches!(value.kind(), Iterable | Map | Seq | String | Undefined)
    });
    jinja
}

fn python_method(state: &mut State, value: &Value, method: &str, args: &[Value]) -> Result<Value, Error> {
    limits::charge_method(state, value, method, args)?;
    pycompat::unknown_method_callback(state, value, method, args)
}

/// Python's `json.dumps`, which unlike Jinja's filter leaves HTML's characters alone.
fn to_json(value: &Value, options: Kwargs) -> Result<String, Error> {
    let indent = options.get::<Option<usize>>("indent")?;
    if options.get::<Option<bool>>("ensure_ascii")? == Some(true) || indent > Some(WIDEST_INDENT) {
        return Err(limits::refusal("`tojson` takes neither `ensure_ascii` nor so wide an indent"));
    }
    let json = filters::tojson(value, indent.map(Value::from), options)?.to_string();
    let escapes = [(r"\u003c", "<"), (r"\u003e", ">"), (r"\u0026", "&"), (r"\u0027", "'")];
    let plain = |part: &str| escapes.iter().fold(part.to_owned(), |part, (from, to)| part.replace(from, to));
    Ok(json.split_inclusive(r"\\").map(plain).collect())
}

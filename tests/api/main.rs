//! Compares rustdoc's account of the public API with `listing.txt`. `tests/api/check` runs it.

use std::collections::{BTreeSet, HashMap};
use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

use public_api::Builder;
use public_api::tokens::Token;

const LISTING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/api/listing.txt");

/// Traits that come with any type, and those that only omega and its macros can name.
const UNLISTED_TRAITS: [&str; 10] = [
    "marker::Freeze",
    "marker::StructuralPartialEq",
    "marker::Unpin",
    "marker::UnsafeUnpin",
    "unwind_safe::",
    "bytemuck::",
    "module::check::",
    "module::run::",
    "shape::number::",
    "sealed::",
];

/// One line for each item. A trait's impl has its associated types, but not the methods that the trait lists.
fn items(json: &Path) -> Result<BTreeSet<String>, Box<dyn Error>> {
    let api = Builder::from_rustdoc_json(json).omit_blanket_impls(true).build()?;
    let traits: HashMap<_, _> =
        api.items().filter_map(|item| Some((item.id(), implemented_trait(item.tokens())?))).collect();
    let is_listed = |name: &String| !UNLISTED_TRAITS.iter().any(|unlisted| name.contains(unlisted));
    let lines = api.items().filter_map(|item| {
        let line = item.to_string();
        let wanted = match (traits.get(&item.id()), item.parent_id().and_then(|id| traits.get(&id))) {
            (Some(name), _) => is_listed(name),
            (None, Some(name)) => is_listed(name) && line.starts_with("pub type"),
            (None, None) => !line.starts_with("impl"),
        };
        wanted.then(|| shortened(&line))
    });
    Ok(lines
        .filter(|line| !line.contains("__X") && !line.contains("!Send") && !line.contains("!Sync"))
        .collect())
}

/// What stands before the `for` of a trait's impl, less its generics.
fn implemented_trait<'a>(mut tokens: impl Iterator<Item = &'a Token>) -> Option<String> {
    tokens.next().filter(|first| first.text() == "impl")?;
    let (mut depth, mut name) = (0, String::new());
    for text in tokens.map(Token::text) {
        match text {
            "<" => depth += 1,
            ">" => depth -= 1,
            "for" if depth == 0 => return Some(name),
            "where" => break,
            _ if depth == 0 => name += text,
            _ => {}
        }
    }
    None
}

/// Drops the paths of the standard library and of the kernels, which may move, and the bounds that no user can name.
fn shortened(line: &str) -> String {
    let is_internal =
        |bounds: &str| ["typenum", "shape::number", "'__any"].iter().any(|name| bounds.contains(name));
    let line =
        line.split_once(" where ").filter(|(_, bounds)| is_internal(bounds)).map_or(line, |(item, _)| item);
    let is_elsewhere = |path: &str| {
        ["core::", "alloc::", "std::", "omega_kernels::"].iter().any(|root| path.starts_with(root))
    };
    let words = line.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_' && c != ':');
    let from_type = |word: &'_ str| {
        word.match_indices("::").map(|(at, _)| at + 2).find(|&at| {
            word[at..].starts_with(char::is_uppercase)
                || word[at..].starts_with("bf16")
                || !word[at..].contains("::")
        })
    };
    words.map(|word| &word[from_type(word).filter(|_| is_elsewhere(word)).unwrap_or(0)..]).collect()
}

fn listing(folder: &Path) -> Result<BTreeSet<String>, Box<dyn Error>> {
    let mut lines = items(&folder.join("omega.json"))?;
    // The kernels' crate is not API, except for the items that omega passes on.
    let passed_on: Vec<_> =
        lines.iter().filter_map(|line| line.strip_prefix("pub use omega::")).map(str::to_owned).collect();
    let is_passed_on = |line: &String| {
        let subject = match line.split_once(" for ") {
            Some((_, subject)) => subject,
            None => line.split(['(', '<']).next().unwrap_or(line).split(": ").next().unwrap_or(line),
        };
        let subject = subject.trim_start_matches("#[non_exhaustive] ");
        let path = subject
            .split(' ')
            .find(|word| !["pub", "const", "fn", "type", "enum", "struct", "trait"].contains(word));
        path.and_then(|path| path.split("::").next())
            .is_some_and(|name| passed_on.iter().any(|item| item == name))
    };
    lines.extend(items(&folder.join("omega_kernels.json"))?.into_iter().filter(is_passed_on));

    // A layer's options, such as `Dropout(p = ..)`, are methods of a type that has no path. The macros document them.
    let json: serde_json::Value = serde_json::from_str(&std::fs::read_to_string(folder.join("omega.json"))?)?;
    let items = json["index"].as_object().ok_or("the JSON has no index")?.values();
    let docs = items.filter_map(|item| item["docs"].as_str()).flat_map(str::lines);
    lines.extend(docs.filter_map(|line| Some(format!("option of {}", line.strip_prefix("- Option of ")?))));
    Ok(lines)
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let found = listing(Path::new(arguments.first().ok_or("give the folder of rustdoc's JSON")?))?;
    let mut listed: BTreeSet<String> = std::fs::read_to_string(LISTING)?.lines().map(str::to_owned).collect();
    if arguments.iter().any(|argument| argument == "--add") {
        listed.extend(found.iter().cloned());
        std::fs::write(LISTING, listed.iter().map(|line| format!("{line}\n")).collect::<String>())?;
    }
    listed.difference(&found).for_each(|line| println!("removed or changed, which breaks programs: {line}"));
    found.difference(&listed).for_each(|line| println!("new, so run `tests/api/check --add`: {line}"));
    Ok(if found == listed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

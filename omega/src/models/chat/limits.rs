//! Running a template that nobody vouches for, within limits on work, memory and stack.
//!
//! minijinja's fuel pays for instructions and for new strings and lists. It does not pay for what a value holds: a list
//! that holds itself twice, sixty times over, is cheap to make and endless to print. So before each instruction that
//! may walk through its operands, they are measured and paid for.

use std::collections::BTreeMap;
use std::thread;

use minijinja::machinery::{self, CodeGenerator, Instruction, Instructions, Token};
use minijinja::value::ValueKind;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, State, Value};

const MOST_BYTES: usize = 1 << 18;
/// With these, the syntax tree is shallow enough for the stack.
const MOST_TOKENS: usize = 20_000;
const MOST_TOKENS_IN_TAG: usize = 1000;
const DEEPEST_VALUE: usize = 32;
/// The most digits of a width in `str.format`.
const LONGEST_WIDTH: usize = 2;

/// What one unit of fuel buys, as minijinja counts.
const BYTES_PER_FUEL: usize = 64;
const BASE_STACK: usize = 64 << 20;
/// Dropping a chain of namespaces takes stack for each link, and a link takes dozens of units to make.
const STACK_PER_FUEL: usize = 16;

/// A filter that no template can name, or replace.
const MEASURE: &str = "(measure)";
/// Filters and tests that look only at the outside of a value.
const SHALLOW: [&str; 9] =
    ["length", "count", "defined", "undefined", "none", "string", "mapping", "iterable", "sequence"];

/// What a conversation of this size may use.
pub(super) fn fuel(messages: usize, bytes: usize) -> usize {
    200_000 + 4000 * messages + 2 * bytes
}

pub(super) fn refusal(problem: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, problem.into())
}

pub(super) fn render(
    mut jinja: Environment<'static>,
    source: &str,
    context: Value,
    fuel: usize,
) -> Result<String, Error> {
    jinja.set_fuel(Some(fuel as u64));
    jinja.add_filter(MEASURE, |state: &State, operands: Value| {
        // The engine itself pays for a string that is an operand.
        for operand in operands.try_iter()?.filter(|operand| operand.as_str().is_none()) {
            charge(state, &operand, 0)?;
        }
        Ok::<_, Error>(operands)
    });
    let run = || {
        check_size(source, &jinja)?;
        let mut compiler = CodeGenerator::new("template", source);
        compiler.compile_stmt(&machinery::parse(source, "template", jinja.syntax().clone())?);
        let (program, blocks, mut text) = (measured(&compiler.finish().0), BTreeMap::new(), String::new());
        let mut output = machinery::make_string_output(&mut text);
        machinery::eval(&jinja, &program, context, &blocks, &mut output, AutoEscape::None)?;
        drop(output);
        Ok(text)
    };
    // The limits must not depend on how much stack the caller has left.
    let thread = thread::Builder::new().stack_size(BASE_STACK + STACK_PER_FUEL * fuel);
    thread::scope(|scope| match thread.spawn_scoped(scope, run) {
        Ok(running) => running.join().unwrap_or_else(|_| Err(refusal("the engine cannot run it"))),
        Err(cause) => Err(refusal(format!("there is no thread to run it on: {cause}"))),
    })
}

fn check_size(source: &str, jinja: &Environment<'_>) -> Result<(), Error> {
    if source.len() > MOST_BYTES {
        return Err(refusal(format!("it has {} bytes, and the limit is {MOST_BYTES}", source.len())));
    }
    let (tokens, mut tag_start) = (machinery::tokenize(source, false, jinja.syntax().clone()), 0);
    // The parser reports a bad token, with its line.
    for (at, (token, _)) in tokens.map_while(Result::ok).enumerate() {
        if matches!(token, Token::BlockStart | Token::VariableStart | Token::TemplateData(_)) {
            tag_start = at;
        }
        if at >= MOST_TOKENS || at - tag_start >= MOST_TOKENS_IN_TAG {
            let limits = format!("{MOST_TOKENS} tokens of Jinja, or {MOST_TOKENS_IN_TAG} in one tag");
            return Err(refusal(format!("it has more than {limits}")));
        }
    }
    Ok(())
}

/// `program` with the operands of its instructions passed through [`MEASURE`].
fn measured<'a>(program: &Instructions<'a>) -> Instructions<'a> {
    use Instruction::*;
    let (mut new, mut places, mut len) = (Instructions::new(program.name(), program.source()), Vec::new(), 0);
    for (at, instruction) in (0..).map_while(|at| Some((at, program.get(at)?))) {
        // `Some(None)` is a number of operands that is itself on the stack.
        let operands = match *instruction {
            PerformTest(name, Some(1), _) if SHALLOW.contains(&name) => None,
            ApplyFilter(name, Some(1), _) if SHALLOW[..2].contains(&name) => None,
            Emit | GetItem => Some(Some(1)),
            // A sum or a product of lists is lazy, and costs no fuel for its length.
            Add | Mul => Some(Some(2)),
            Eq | Ne | Gt | Gte | Lt | Lte | In | CompareAndPreserve(_) | StringConcat | Rem => Some(Some(2)),
            BuildList(count) | BuildTuple(count) => Some(count),
            BuildMap(pairs) | BuildKwargs(pairs) => Some(Some(2 * pairs)),
            MergeKwargs(count) => Some(Some(count)),
            ApplyFilter(_, count, _) | PerformTest(_, count, _) => Some(count.map(usize::from)),
            CallFunction(_, count) | CallMethod(_, count) | CallObject(count) => Some(count.map(usize::from)),
            _ => None,
        };
        let measuring = operands.into_iter().flat_map(|count| {
            let steps = [BuildList(count), ApplyFilter(MEASURE, Some(1), !0), UnpackLists(1)];
            steps.into_iter().chain(count.map(|_| DiscardTop))
        });
        places.push(len);
        for step in measuring.chain([instruction.clone()]) {
            len = new.add_with_line(step, program.get_line(at).unwrap_or(1) as u16) + 1;
        }
    }
    places.push(len);
    for at in 0..len {
        if let Some(
            Jump(target)
            | JumpIfFalse(target)
            | JumpIfFalseOrPop(target)
            | JumpIfTrueOrPop(target)
            | Iterate(target)
            | BuildMacro(_, target, _),
        ) = new.get_mut(at)
        {
            *target = places.get(*target as usize).copied().unwrap_or(len);
        }
    }
    new
}

/// Pays for all that `value` holds.
fn charge(state: &State, value: &Value, depth: usize) -> Result<(), Error> {
    if depth > DEEPEST_VALUE {
        return Err(refusal(format!("a value holds itself, or is nested more than {DEEPEST_VALUE} deep")));
    }
    let Some(items) = value.as_object().and_then(|object| object.try_iter()) else {
        return state.consume_fuel((value.as_str().map_or(0, str::len) / BYTES_PER_FUEL) as u64);
    };
    for item in items {
        state.consume_fuel(1)?;
        charge(state, &item, depth + 1)?;
        if value.kind() == ValueKind::Map {
            charge(state, &value.get_item(&item)?, depth + 1)?;
        }
    }
    Ok(())
}

/// Pays for those of Python's string methods whose work is the product of their operands' sizes.
pub(super) fn charge_method(state: &State, value: &Value, method: &str, args: &[Value]) -> Result<(), Error> {
    let (Some(text), arguments) = (value.as_str(), || args.iter().map(|arg| arg.to_string().len()).sum())
    else {
        return Ok(());
    };
    let times = match method {
        "strip" | "lstrip" | "rstrip" => text.len(),
        "format" => {
            let fields = text.split('{').skip(1).filter_map(|field| field.split('}').next());
            let mut numbers =
                fields.flat_map(|field| field.split(|character: char| !character.is_ascii_digit()));
            if numbers.any(|number| number.len() > LONGEST_WIDTH) {
                return Err(refusal("`format` is given too great a width"));
            }
            text.matches('{').count()
        }
        _ => return Ok(()),
    };
    state.consume_fuel((times.saturating_mul(arguments()) / BYTES_PER_FUEL) as u64)
}

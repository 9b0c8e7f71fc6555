//! Puts the values of parameters into a stage, so that each stays a value.
//!
//! The stage was split first, so a value stays inside its word whatever it holds.

use cdm_base::{Context, FlagSet, Result, usage};
use cdm_clock::{Clock, Escape, Filling, Quote, Quoting, macro_length};
use cdm_stage::Common;
use cdm_stream::Narrowing;

use crate::parameters::{Binding, replace};
use crate::{Stage, shell};

/// What a word of a cdm command is written in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Language {
    /// The store's own. Only the stage knows the store, so it is given the value with `--param`.
    Store,
    Expression,
    /// `NAME=EXPRESSION`
    Assignment,
    /// `NAME=TEXT`, with `#{expressions}` in the text.
    Template,
    /// `year=2020,place='a,b'`
    Partition,
    /// A location or a table, in which `*` is a pattern.
    Star,
    Glob,
    /// Text in which the stage expands macros.
    Text,
    /// A word of another program.
    Foreign,
}

const PARTITION: Quoting = Quoting::of(&[Quote::new("'", Escape::Doubled)]);
const PARTITION_MARKS: [char; 2] = [',', '\''];
const GLOB_MARKS: [char; 7] = ['?', '[', ']', '{', '}', '\\', '!'];

fn language(stage: &Stage, flag: Option<&str>) -> Language {
    match flag {
        _ if stage.is_foreign() => Language::Foreign,
        Some("where" | "query" | "each-query" | "replace-where" | "pre-sql" | "post-sql") => Language::Store,
        Some("derive" | "expr") => Language::Assignment,
        Some(flag) if cdm_schemes::ALL.iter().any(|scheme| scheme.partition_flags.contains(&flag)) => {
            Language::Partition
        }
        Some("add") => Language::Template,
        Some("include" | "exclude" | "for-table") => Language::Glob,
        Some("exec") => Language::Foreign,
        _ if stage.is("cdm-filter") && flag.is_none_or(is_filter_switch) => Language::Expression,
        None | Some("table" | "exclude-table") if stage.is("cdm-read") => Language::Star,
        _ => Language::Text,
    }
}

/// Whether a flag of `cdm-filter` takes no value, and so may come just before its condition.
fn is_filter_switch(flag: &str) -> bool {
    flag == "invert" || FlagSet::of::<Common>().has_switch(flag)
}

/// A value's time macros are left to the stage, unless their result must be quoted here.
pub(crate) fn bind(stage: &Stage, binding: &Binding, clock: Option<&Clock>) -> Result<Stage> {
    if let Some((wrapper, inner)) = stage.unwrapped().filter(|_| !binding.is_empty()) {
        let (mut bound, inner) = (bind(&wrapper, binding, clock)?, bind(&inner, binding, clock)?);
        bound.push(inner.program());
        // A wrapper may keep the job's clock from the command.
        for word in inner.arguments() {
            bound.push(clock.map_or_else(|| word.clone(), |clock| with_times(word, clock)));
        }
        return Ok(bound);
    }
    let mut passed: Vec<&String> = binding.keys().filter(|_| stage.has("query-file")).collect();
    let mut previous = String::new();
    let mut bound = stage.rewrite(|word| {
        let before = std::mem::replace(&mut previous, word.clone());
        let (flag, start) = match word.strip_prefix("--").and_then(|flag| flag.split_once('=')) {
            Some((flag, _)) if !flag.contains([' ', '\n']) => (Some(flag), flag.len() + "--=".len()),
            _ => (before.strip_prefix("--").filter(|flag| !flag.is_empty() && !flag.contains('=')), 0),
        };
        let language = language(stage, flag);
        let is_script = shell::reads_word(stage, &before)
            || shell::handed_script(stage) == Some(word)
            || stage.is("cdm-map") && flag == Some("exec");
        let text = replace(&word[start..], |name, before, after| {
            let Some((name, value)) = binding.get_key_value(name) else { return Ok(None) };
            // A parameter that is the whole script is not inside one.
            if is_script && (stage.is("ssh") || !before.is_empty() || !after.is_empty()) {
                let value = clock.map_or_else(|| value.clone(), |clock| with_times(value, clock));
                return shell::spell(&value, before)
                    .with_context(|| format!("the parameter {name}"))
                    .map(Some);
            }
            if language == Language::Foreign {
                let plain = any_clock().expand_times(value);
                shell::check_inside_quotes(&plain, &without_macros(before))
                    .with_context(|| format!("the parameter {name}"))?;
            }
            let is_quoted_here = is_quoted_here(language, value);
            let (value, text) = match clock {
                Some(clock) if is_quoted_here => {
                    let value = clock.expand_times(value);
                    let text = value.replace("${", "$${").replace("%{", "%%{");
                    (value, text)
                }
                _ if language == Language::Foreign || is_quoted_here && has_time_macro(value) => {
                    return Ok(Some(value.clone()));
                }
                _ => (value.clone(), as_text(value)),
            };
            let spelled = spell(language, &value, text, before, after)
                .with_context(|| format!("the parameter {name}"))?;
            passed.extend(spelled.is_none().then_some(name));
            Ok(spelled)
        })?;
        let text = match clock {
            Some(clock) if stage.is_foreign() => with_times(&text, clock),
            _ => text,
        };
        let is_flag =
            |word: &str| word.starts_with('-') && !word[1..].starts_with(|next: char| next.is_ascii_digit());
        if start == 0 && is_flag(&text) && !is_flag(word) && (text != "-" || flag.is_none()) {
            usage!(
                "the value of {word} would be taken for a flag; write --FLAG={word}, or ./{word} for a file"
            );
        }
        Ok(format!("{}{text}", &word[..start]))
    })?;
    passed.sort();
    passed.dedup();
    for name in passed {
        bound.add_flag(format!("--param={name}={}", binding[name]));
    }
    if clock.is_some()
        && let Some(name) = lasting_name(stage, binding)?
    {
        bound.add_flag(format!("--state-as={name}"));
    }
    bound.check().map(|()| bound)
}

/// For a filter that is given another time in each run: a digest of it that has the macro instead.
fn lasting_name(stage: &Stage, binding: &Binding) -> Result<Option<String>> {
    let filters = stage.is("cdm-filter") || stage.is("cdm-map") && stage.has("exec-filters");
    if !filters || stage.has("state-as") {
        return Ok(None);
    }
    let (mut typed, mut previous) = (String::new(), String::new());
    stage.rewrite(|word| {
        let before = std::mem::replace(&mut previous, word.clone());
        let is_condition = match stage.is("cdm-filter") {
            true => !word.starts_with("--") && before.strip_prefix("--").is_none_or(is_filter_switch),
            false => before == "--exec" || word.starts_with("--exec="),
        };
        let mut has_time = false;
        let text = replace(word, |name, _, _| {
            has_time |= binding.get(name).is_some_and(|value| has_time_macro(value));
            Ok(binding.get(name).cloned())
        })?;
        if is_condition && has_time {
            typed += &text;
        }
        Ok(text)
    })?;
    Ok(if typed.is_empty() { None } else { Narrowing::new("", [typed]).terms.pop_first() })
}

/// Whether the value, with its times, gets quotes or escapes that the stage could not add.
fn is_quoted_here(language: Language, value: &str) -> bool {
    match language {
        Language::Expression | Language::Assignment | Language::Template => true,
        Language::Partition => any_clock().expand_times(value).contains(PARTITION_MARKS),
        Language::Glob => any_clock().expand_times(value).contains(GLOB_MARKS),
        Language::Store | Language::Star | Language::Text | Language::Foreign => false,
    }
}

/// `text` is the value as a stage that expands macros must get it. `None` leaves the reference to the stage.
fn spell(language: Language, value: &str, text: String, before: &str, after: &str) -> Result<Option<String>> {
    // A parameter that is the whole condition is not inside one.
    let expression = |before: &str| match (before, after) {
        ("", "") => Ok(text.clone()),
        _ => Quoting::EXPRESSION.spell(&text, Filling::Parameter, &without_macros(before), after),
    };
    Ok(Some(match (language, before.split_once('=')) {
        (Language::Store, _) if before.is_empty() && after.is_empty() => text,
        // It may be an argument of a macro, which is no place for a quote.
        _ if is_in_macro(before)
            && value.chars().all(|letter| letter.is_alphanumeric() || " -_:./".contains(letter)) =>
        {
            text
        }
        (Language::Store, _) => return Ok(None),
        (Language::Expression, _) => expression(before)?,
        (Language::Assignment, Some((_, before))) => expression(before)?,
        (Language::Template, Some((_, before))) => match open_expression(before) {
            Some(before) => expression(before)?,
            None => text.replace("#{", "##{"),
        },
        (Language::Partition, _) if !before.is_empty() && is_quoted_here(language, value) => {
            PARTITION.spell(&text, Filling::Parameter, &without_macros(before), after)?
        }
        (Language::Star | Language::Glob, _) if value.contains('*') => {
            usage!(
                "its * would be taken for a pattern; write the * in the job, or give a value for each name"
            )
        }
        (Language::Glob, _) if is_quoted_here(language, value) => {
            let escape = |letter: char| {
                if GLOB_MARKS.contains(&letter) { format!("\\{letter}") } else { letter.into() }
            };
            value.chars().map(escape).collect()
        }
        _ => text,
    }))
}

/// An escaped macro stays as it is, for a cdm command that the program may start.
fn with_times(text: &str, clock: &Clock) -> String {
    let between = |text: &str, mark: &str, change: &dyn Fn(&str) -> String| {
        text.split(mark).map(change).collect::<Vec<_>>().join(mark)
    };
    between(text, "%%{", &|part| between(part, "$${", &|part| clock.expand_times(part)))
}

fn any_clock() -> Clock {
    Clock::at(Default::default(), cdm_clock::Zone::UTC)
}

pub(crate) fn has_time_macro(text: &str) -> bool {
    with_times(text, &any_clock()) != text
}

/// Escapes whatever looks like a macro, but for those that give a time, which keep an escape that they have.
fn as_text(value: &str) -> String {
    let (mut text, mut rest) = (String::new(), value);
    while let Some(letter) = rest.chars().next() {
        if let Some(length) = macro_length(rest).filter(|&length| has_time_macro(&rest[..length])) {
            text += &rest[..length];
            rest = &rest[length..];
            continue;
        }
        if rest.starts_with("${") || rest.starts_with("%{") {
            text.push(letter);
        }
        text.push(letter);
        rest = &rest[letter.len_utf8()..];
    }
    text
}

fn is_in_macro(before: &str) -> bool {
    let last = before.rfind("${").max(before.rfind("%{"));
    last.is_some_and(|at| !before[..at].ends_with(['$', '%']) && macro_length(&before[at..]).is_none())
}

/// A macro's date pattern may hold quotes, which are not the expression's.
fn without_macros(text: &str) -> String {
    cdm_clock::mask_macros(text).unwrap_or_else(|_| text.into())
}

/// The start of the `#{expression}` that is open at the end of a template.
fn open_expression(mut text: &str) -> Option<&str> {
    loop {
        let (literal, inside) = text.split_once("#{")?;
        text = inside;
        if literal.ends_with('#') {
            continue;
        }
        let is_end = |&(at, _): &(usize, &str)| {
            !is_in_macro(&inside[..at])
                && Quoting::EXPRESSION.open_at_end(&without_macros(&inside[..at])).is_none()
        };
        match inside.match_indices('}').find(is_end) {
            Some((at, _)) => text = &inside[at + 1..],
            None => return Some(inside),
        }
    }
}

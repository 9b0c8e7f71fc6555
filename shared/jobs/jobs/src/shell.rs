//! Keeps a parameter's value one piece of text inside a script that a shell or another program will read.

use cdm_base::{Result, usage};

use crate::Stage;

const SHELLS: [&str; 5] = ["sh", "bash", "dash", "ksh", "zsh"];
/// After these, the quotes that are open cannot be told without a shell's whole grammar.
const NESTING: [&str; 4] = ["$(", "`", "<<", "$'"];

/// Whether a shell reads the word that follows `previous`.
pub(crate) fn reads_word(stage: &Stage, previous: &str) -> bool {
    let letters = previous.strip_prefix('-').filter(|letters| !letters.starts_with('-'));
    if stage.is("ssh") {
        // It joins all but its own options into a script for the other side.
        return letters.is_none_or(|letters| !["i", "F", "o"].contains(&letters));
    }
    is_shell(stage) && letters.is_some_and(|letters| letters.contains('c'))
}

/// The argument that `flock`, `su`, `runuser` or `script` hands to a shell.
pub(crate) fn handed_script(stage: &Stage) -> Option<&String> {
    let words = stage.arguments();
    if stage.is("flock") {
        // Only just after the file is `-c` its own, and not that of a command that it starts.
        let mut file = 0;
        while let Some(flag) = words.get(file).filter(|word| word.starts_with('-')) {
            let takes_value = ["--wait", "--timeout", "--conflict-exit-code"].contains(&flag.as_str())
                || is_short_flag(flag, 'w')
                || is_short_flag(flag, 'E');
            file += 1 + usize::from(takes_value);
        }
        return words.get(file + 2).filter(|_| ["-c", "--command"].contains(&words[file + 1].as_str()));
    }
    if !["su", "runuser", "script"].iter().any(|program| stage.is(program)) {
        return None;
    }
    for (at, word) in words.iter().enumerate() {
        let is_long = ["--command", "--session-command"].contains(&word.split('=').next()?);
        if word.starts_with("-u") || word.starts_with("--user") {
            // `runuser` then starts a command with no shell.
            return None;
        } else if is_long && word.contains('=') || word.starts_with("-c") && word != "-c" {
            return Some(word);
        } else if is_long || is_short_flag(word, 'c') {
            return words.get(at + 1);
        }
    }
    None
}

/// Also as the last of several, as in `-qc`.
fn is_short_flag(word: &str, letter: char) -> bool {
    word.starts_with('-') && !word.starts_with("--") && word.ends_with(letter)
}

pub(crate) fn is_shell(stage: &Stage) -> bool {
    SHELLS.iter().any(|shell| stage.is(shell))
}

/// Only the program knows how its quotes are escaped. `before` is its argument up to the value.
pub(crate) fn check_inside_quotes(value: &str, before: &str) -> Result<()> {
    let (mut open, mut previous) = (None, ' ');
    for letter in before.chars() {
        match open {
            // After a letter it is an apostrophe.
            None if matches!(letter, '\'' | '"') && !previous.is_alphanumeric() => open = Some(letter),
            Some(quote) if quote == letter => open = None,
            _ => {}
        }
        previous = letter;
    }
    if open.is_some_and(|quote| value.contains([quote, '\\'])) {
        usage!(
            "its value could end the quotes that it stands in, and only that program knows how to escape it; \
             pass it as an argument of its own, as in psql -v name=%{{NAME}}"
        );
    }
    Ok(())
}

/// `before` is the script up to the value.
pub(crate) fn spell(value: &str, before: &str) -> Result<String> {
    if value.chars().all(|letter| letter.is_alphanumeric() || "_-./:,=+@".contains(letter)) {
        return Ok(value.into());
    }
    let (mut open, mut is_escaped, mut is_unclear) = (None, false, false);
    // The start of the argument that the value is in, as its program will get it.
    let mut word = String::new();
    for (at, letter) in before.char_indices() {
        if std::mem::take(&mut is_escaped) {
            word.push(letter);
            continue;
        }
        if open != Some('\'') {
            is_escaped = letter == '\\';
            is_unclear |= NESTING.iter().any(|start| before[at..].starts_with(start));
        }
        match (open, letter) {
            (None, '\'' | '"') => open = Some(letter),
            (None, '#') => is_unclear |= before[..at].chars().next_back().is_none_or(char::is_whitespace),
            (Some(quote), _) if quote == letter => open = None,
            (None, _) if letter.is_whitespace() => word.clear(),
            _ if is_escaped => {}
            _ => word.push(letter),
        }
    }
    if is_unclear || is_escaped {
        usage!(
            "its value cannot be quoted at that place in the script; \
             pass it as an argument, as in sh -c 'echo \"$1\"' sh %{{NAME}}"
        );
    }
    check_inside_quotes(value, &word)?;
    let in_single_quotes = value.replace('\'', r"'\''");
    Ok(match open {
        None => format!("'{in_single_quotes}'"),
        Some('\'') => in_single_quotes,
        Some(_) => format!("\"'{in_single_quotes}'\""),
    })
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::spell;

    #[test]
    fn a_shell_prints_the_value_that_it_was_given() {
        for value in
            ["plain", "O'Fallon", "a  b", "\"; echo no #", "$(echo no) `echo no` $HOME", "a\\", "*\n*"]
        {
            for (before, after) in [("<", ">"), ("'<", ">'"), ("\"<", ">\""), ("\"\"'<'", "'>'")] {
                let escape = |text: &str| if text.len() == 1 { format!("\\{text}") } else { text.into() };
                let start = format!("printf %s {}", escape(before));
                let script = format!("{start}{}{}", spell(value, &start).unwrap(), escape(after));
                let printed = Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
                assert_eq!(String::from_utf8(printed).unwrap(), format!("<{value}>"), "{script}");
            }
        }
    }

    #[test]
    fn only_a_plain_value_goes_where_the_quotes_are_unclear() {
        for before in ["echo \"$(cat ", "cat <<E\n", "# it's\necho "] {
            assert!(spell("a b", before).is_err(), "{before}");
            assert_eq!(spell("orders", before).unwrap(), "orders");
        }
    }
}

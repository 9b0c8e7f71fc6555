//! One command line, split as a shell would split it but with nothing expanded.

use std::fmt;

use cdm_base::{Error, Result, usage};
use serde::{Deserialize, Serialize};

const CLOCK_READERS: [&str; 7] =
    ["cdm-read", "cdm-filter", "cdm-map", "cdm-convert", "cdm-encrypt", "cdm-write", "cdm-mark"];
/// Programs that start the command in their last arguments, and pass those on as they are.
const WRAPPERS: [&str; 13] = [
    "env", "nice", "ionice", "nohup", "timeout", "flock", "time", "stdbuf", "chrt", "taskset", "setsid",
    "sudo", "runuser",
];
/// How the names of the programs start that take a password as `-pSECRET`.
const PASSWORD_AFTER_P: [&str; 2] = ["mysql", "mariadb"];

/// A program and its arguments; never empty.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Stage(Vec<String>);

/// A pipeline, and the single commands that `&&` joins to it.
#[derive(Debug, Clone, Default)]
pub struct Line {
    pub before: Vec<Stage>,
    pub stages: Vec<Stage>,
    pub after: Vec<Stage>,
}

impl Stage {
    pub fn new(program: &str) -> Self {
        Self(vec![program.into()])
    }

    pub fn push(&mut self, word: impl Into<String>) -> &mut Self {
        self.0.push(word.into());
        self
    }

    /// Adds `--name value`, in a spelling that keeps the value from being taken for a flag.
    pub fn flag(&mut self, name: &str, value: impl ToString) -> &mut Self {
        match value.to_string() {
            value if value.starts_with('-') => self.push(format!("--{name}={value}")),
            value => self.push(format!("--{name}")).push(value),
        }
    }

    pub fn program(&self) -> &str {
        &self.0[0]
    }

    pub fn arguments(&self) -> &[String] {
        &self.0[1..]
    }

    pub fn is(&self, command: &str) -> bool {
        self.program().rsplit('/').next() == Some(command)
    }

    pub fn has(&self, name: &str) -> bool {
        self.position(name).is_some()
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        let at = self.position(name)?;
        self.0[at].split_once('=').map(|(_, value)| value).or(self.0.get(at + 1).map(String::as_str))
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.0
            .iter()
            .position(|word| word.split('=').next().and_then(|flag| flag.strip_prefix("--")) == Some(name))
    }

    /// Gives a flag this value, in place of any that it has.
    pub(crate) fn set(&mut self, name: &str, value: impl fmt::Display) {
        let word = format!("--{name}={value}");
        match self.position(name) {
            Some(at) if self.0[at].contains('=') => self.0[at] = word,
            Some(at) => drop(self.0.splice(at..(at + 2).min(self.0.len()), [word])),
            None => self.add_flag(word),
        }
    }

    /// Adds a word after the other flags.
    pub(crate) fn add_flag(&mut self, word: String) {
        self.0.insert(self.0.iter().position(|word| word == "--").unwrap_or(self.0.len()), word);
    }

    pub(crate) fn switch_on(&mut self, name: &str) {
        if !self.has(name) {
            self.0.insert(1, format!("--{name}"));
        }
    }

    pub(crate) fn reads_clock(&self) -> bool {
        CLOCK_READERS.iter().any(|command| self.is(command))
    }

    /// Whether it leaves the macros in its arguments to `cdm-job`.
    pub(crate) fn is_foreign(&self) -> bool {
        !self.reads_clock() && !self.is("cdm-verify")
    }

    /// `nice -n 5`, and the cdm command or the shell that it starts.
    pub(crate) fn unwrapped(&self) -> Option<(Self, Self)> {
        if !WRAPPERS.iter().any(|wrapper| self.is(wrapper)) {
            return None;
        }
        let start = (1..self.0.len()).find(|&at| {
            let inner = Self::new(&self.0[at]);
            // After a flag it may be that flag's value, as in `rsync -e ssh`.
            let follows_flag = self.0[at - 1].starts_with('-') && self.0[at - 1] != "--";
            !inner.is_foreign()
                || !follows_flag && (crate::shell::is_shell(&inner) || inner.is("ssh"))
                || crate::shell::handed_script(&Self(self.0[at..].into())).is_some()
        })?;
        Some((Self(self.0[..start].into()), Self(self.0[start..].into())))
    }

    pub(crate) fn rewrite(&self, change: impl FnMut(&String) -> Result<String>) -> Result<Self> {
        self.0.iter().map(change).collect::<Result<_>>().map(Self)
    }

    /// A stage is saved, shown, logged and visible to `ps`, so its secrets belong in links.
    pub(crate) fn check(&self) -> Result<()> {
        for word in &self.0 {
            if word.contains('\0') {
                usage!("{}: an argument holds a NUL character", self.program());
            }
            let value = word
                .strip_prefix("--")
                .and_then(|flag| flag.split_once('='))
                .map_or(&word[..], |flag| flag.1);
            if holds_secret(value) {
                usage!(
                    "{}: a URL holds a password or key; save it with cdm-link add NAME URL, and write @NAME",
                    self.program()
                );
            }
        }
        Ok(())
    }

    /// Refuses a secret for another program, such as `env PGPASSWORD=...`, in a job that is to be saved or exported.
    pub fn check_saveable(&self) -> Result<()> {
        let is_ours = |word: &str| word.rsplit('/').next().is_some_and(|name| CLOCK_READERS.contains(&name));
        let foreign = &self.0[..self.0.iter().position(|word| is_ours(word)).unwrap_or(self.0.len())];
        let is_password_flag = |pair: &[String]| pair[0] == "--password" && !pair[1].starts_with('-');
        let takes_p = foreign.iter().any(|word| PASSWORD_AFTER_P.iter().any(|name| word.starts_with(name)));
        let is_secret = |word: &String| {
            cdm_base::secret::holds_secret(word) || takes_p && word.len() > 2 && word.starts_with("-p")
        };
        let command = self.value("exec").filter(|_| self.is("cdm-map"));
        if foreign.iter().any(is_secret)
            || foreign.windows(2).any(is_password_flag)
            || command.is_some_and(cdm_base::secret::holds_secret)
        {
            usage!(
                "{}: an argument holds a password or key, which would be saved and logged; \
                 save it with cdm-link add NAME URL and write @NAME, or set the variable where cdm-job runs",
                self.program()
            );
        }
        Ok(())
    }

    /// Splits `a && b | c && d`. Where there is no pipe, the last command stands for the pipeline.
    pub fn split_line(text: &str) -> Result<Line> {
        let (mut line, mut start, mut is_past) = (Line::default(), 0, false);
        for (at, operator) in operators(text)? {
            let stage = Self::from_words(&text[start..at])?;
            start = at + operator.len();
            match operator {
                "|" if is_past => usage!(
                    "a job is one pipeline, with single commands before and after it; \
                     make the second a job of its own, with --depends-on"
                ),
                "|" => line.stages.push(stage),
                _ if is_past => line.after.push(stage),
                _ if line.stages.is_empty() => line.before.push(stage),
                _ => {
                    line.stages.push(stage);
                    is_past = true;
                }
            }
        }
        let last = Self::from_words(&text[start..])?;
        if is_past { &mut line.after } else { &mut line.stages }.push(last);
        Ok(line)
    }

    fn from_words(text: &str) -> Result<Self> {
        match shlex::split(text) {
            None => usage!("a stage has an open quote"),
            Some(words) if words.first().is_none_or(String::is_empty) => usage!("a stage is empty"),
            Some(words) if words[0].contains('=') => {
                usage!("a stage cannot set a variable; put env before it")
            }
            Some(words) => Ok(Self(words)),
        }
    }
}

fn holds_secret(word: &str) -> bool {
    let Some((scheme, rest)) = word.split_once("://") else { return false };
    if !scheme.chars().all(|next| next.is_ascii_alphanumeric() || matches!(next, '+' | '-')) {
        return false;
    }
    // Macros and parameters make a URL unparsable, so each part that can hold a secret is judged alone.
    let login = rest.rsplit_once('@').map_or("", |(login, _)| login);
    let has_password = login.split('/').next().is_some_and(|user| user.contains(':'));
    let mut names =
        rest.split(['?', '&', '#']).skip(1).filter_map(|setting| Some(setting.split_once('=')?.0));
    has_password || names.any(cdm_links::is_secret_setting)
}

/// The length of a macro that is one word without quotes, whose brackets therefore mean nothing to a shell.
fn bare_macro(text: &str) -> Option<usize> {
    let is_plain = |letter: char| letter.is_alphanumeric() || "%{}(),-+_:./".contains(letter);
    cdm_clock::macro_length(text).filter(|&length| text[..length].chars().all(is_plain))
}

/// Finds `|` and `&&`, and refuses whatever else a shell would act on.
fn operators(line: &str) -> Result<Vec<(usize, &'static str)>> {
    let (mut found, mut quote, mut starts_word) = (Vec::new(), None, true);
    let mut characters = line.char_indices().peekable();
    while let Some((at, character)) = characters.next() {
        let next = characters.peek().map(|&(_, next)| next);
        let is_variable = next.is_some_and(|next| next.is_ascii_alphabetic() || matches!(next, '_' | '('));
        let is_special = match (quote, character) {
            (Some(open), _) if open == character => quote.take().is_none(),
            (Some('\''), _) => false,
            (_, '\\') => characters.next().is_none(),
            (_, '$') => is_variable,
            (_, '`') => true,
            (Some(_), _) => false,
            (None, '\'' | '"') => quote.replace(character).is_some(),
            (None, '|') => {
                found.push((at, "|"));
                false
            }
            (None, '&') if next == Some('&') => {
                found.push((at, "&&"));
                characters.next().is_none()
            }
            (None, '%') if let Some(length) = bare_macro(&line[at..]) => {
                while characters.next_if(|&(next, _)| next < at + length).is_some() {}
                false
            }
            (None, '#' | '~') => starts_word,
            (None, _) => "&;<>()".contains(character),
        };
        if is_special {
            let start = line[..at].rfind([' ', '\t', '\n']).map_or(0, |space| space + 1);
            let word = line[start..at].split([':', '?', '=']).next().unwrap_or_default();
            usage!(
                "no shell runs a job, so {character} would not work as it does there; inside the pipeline, put the argument that starts with {word:?} in single quotes"
            );
        }
        starts_word = character.is_whitespace() || matches!(character, '|' | '&');
    }
    Ok(found)
}

/// A word as a POSIX shell takes it. Unlike `shlex`, it keeps to one pair of quotes where that will do.
pub fn quote(word: &str) -> String {
    let is_plain = |next: char| next.is_alphanumeric() || "@%_-+=:,./".contains(next);
    match word {
        _ if !word.is_empty() && word.chars().all(is_plain) => word.into(),
        _ if word.contains('\'') && !word.contains(['"', '$', '`', '\\', '!']) => format!("\"{word}\""),
        _ => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" "))
    }
}

impl From<Stage> for String {
    fn from(stage: Stage) -> Self {
        stage.to_string()
    }
}

impl TryFrom<String> for Stage {
    type Error = Error;

    fn try_from(line: String) -> Result<Self> {
        match operators(&line)?.first() {
            Some((_, operator)) => {
                usage!("a stage is one command; make two of it, or put {operator} in quotes")
            }
            None => Self::from_words(&line),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_words_survive_being_written_and_read() {
        let alphabet = ["a", " ", "'", "\"", "\\", "$", "`", "|", "&", "#", "~", "\n", "!", "é", "*", "{"];
        for first in alphabet {
            for (second, third) in alphabet.iter().flat_map(|second| alphabet.map(|third| (second, third))) {
                let mut stage = Stage::new("x");
                stage.push(format!("{first}{second}{third}")).push("");
                assert_eq!(Stage::try_from(stage.to_string()).unwrap(), stage);
            }
        }
    }

    #[test]
    fn what_needs_a_shell_is_refused() {
        for line in [
            "a > b",
            "a; b",
            "a $HOME",
            "a \"$HOME\"",
            "a ~/x",
            "a #x",
            "a &",
            "a || b",
            "a | b && c | d",
            "A=1 b",
        ] {
            assert!(Stage::split_line(line).is_err(), "{line}");
        }
        let Line { before, stages, .. } = Stage::split_line("a && b '|' \"${x}\" c#d|e").unwrap();
        assert_eq!(
            (before.len(), stages.len(), stages[0].arguments().join(" ")),
            (1, 2, "| ${x} c#d".into())
        );
    }

    #[test]
    fn a_secret_is_found_in_any_url() {
        for url in
            ["mysql://u:p@h/%{db}", "redis://:p@h", "mysql://u:a/b@h", "s3://b/?a=1&session_token=%{t}"]
        {
            assert!(holds_secret(url), "{url}");
        }
        for text in ["sftp://u@h:22/%{dateformat(HH:mm)}", "https://h/a?page=2", "url == 'a://u:p@h'"] {
            assert!(!holds_secret(text), "{text}");
        }
    }
}

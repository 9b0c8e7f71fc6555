//! Puts a parameter or a table's name into a condition, query or expression so that it stays a value.
//!
//! What comes before the macro tells whether it stands inside quotes, and which.

use std::fmt::Write;

use cdm_base::{Result, usage};

use crate::macro_length;

/// How a language quotes. Each row store declares its own.
#[derive(Debug)]
pub struct Quoting {
    /// Strings, quoted names and comments. The first is the string that a bare value becomes.
    pub quotes: &'static [Quote],
    /// The quote of a name. Without one, a bare word is text like any other.
    pub name: Option<Quote>,
    /// A time may end in an offset, which a column without a zone ignores.
    pub takes_offsets: bool,
    /// The language of a text that does not start with `{`, if that is another.
    pub unbraced: Option<&'static Quoting>,
    /// Strings that hold another language: the name of their object, or none for any, and their own.
    pub embedded: &'static [(&'static str, &'static str, &'static Quoting)],
}

#[derive(Debug, Clone, Copy)]
pub struct Quote {
    pub open: &'static str,
    pub close: &'static str,
    pub escape: Escape,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Escape {
    /// The quote is doubled.
    Doubled,
    /// The quote and the backslash are doubled.
    DoubledAndBackslash,
    /// A backslash before the quote and the backslash.
    Backslash,
    /// The same, and `\u` for control characters.
    Json,
    /// Three octal digits for whatever the server could act on.
    Octal,
    /// A backslash before all that a pattern could act on.
    Pattern,
    /// `$tag$ ... $tag$`, which has no escapes and usually holds code.
    Tagged,
    Comment,
}

/// What a macro gives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Filling {
    /// Outside quotes it may be a name, a number or a list of those.
    Parameter,
    TableName,
}

impl Quote {
    pub const fn new(mark: &'static str, escape: Escape) -> Self {
        Self { open: mark, close: mark, escape }
    }

    pub const fn comment(open: &'static str, close: &'static str) -> Self {
        Self { open, close, escape: Escape::Comment }
    }

    fn escaped(self, value: &str) -> Result<String> {
        let mut out = String::new();
        for letter in value.chars() {
            let is_close = self.close.starts_with(letter);
            match self.escape {
                Escape::Doubled if is_close && self.open != self.close => {
                    usage!("a name in {}{} cannot hold {letter}", self.open, self.close)
                }
                Escape::Doubled if is_close => out.extend([letter, letter]),
                Escape::DoubledAndBackslash if is_close || letter == '\\' => out.extend([letter, letter]),
                Escape::Backslash | Escape::Json if is_close || letter == '\\' => out.extend(['\\', letter]),
                Escape::Json if letter < ' ' => write!(out, "\\u{:04x}", u32::from(letter))?,
                Escape::Octal if letter < ' ' || "'\"\\$;".contains(letter) => {
                    write!(out, "\\{:03o}", u32::from(letter))?;
                }
                Escape::Pattern if letter.is_ascii() && !is_word(letter) => out.extend(['\\', letter]),
                Escape::Tagged if !is_word(letter) && !"-.:".contains(letter) || value.contains("--") => {
                    usage!("between dollar quotes a value can only be a word, a number or a date")
                }
                Escape::Comment if !is_word(letter) => out.push('_'),
                _ => out.push(letter),
            }
        }
        Ok(out)
    }

    fn around(self, value: &str) -> Result<String> {
        Ok(format!("{}{}{}", self.open, self.escaped(value)?, self.close))
    }

    /// The length of what is quoted, with the closing mark; `None` if it is not closed.
    fn length(self, text: &str, close: &str) -> Option<usize> {
        let has_backslashes = !matches!(self.escape, Escape::Doubled | Escape::Tagged | Escape::Comment);
        let has_doubles = matches!(self.escape, Escape::Doubled | Escape::DoubledAndBackslash);
        let mut letters = text.char_indices();
        while let Some((at, letter)) = letters.next() {
            let after = text[at..].strip_prefix(close);
            if has_backslashes && letter == '\\'
                || has_doubles && after.is_some_and(|after| after.starts_with(close))
            {
                letters.next();
            } else if after.is_some() {
                return Some(at + close.len());
            }
        }
        None
    }
}

fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn is_number(text: &str) -> bool {
    text.ends_with(|last: char| last.is_ascii_digit())
        && !text.starts_with('+')
        && text.parse::<f64>().is_ok()
}

/// `orders` or `ods.orders`.
fn is_name(text: &str) -> bool {
    let is_part =
        |part: &str| part.starts_with(|first: char| !first.is_ascii_digit()) && part.chars().all(is_word);
    text.split('.').all(is_part)
}

impl Quoting {
    pub const SQL: Self = Self {
        quotes: &[
            Quote::new("'", Escape::Doubled),
            Quote::new("\"", Escape::Doubled),
            Quote::comment("--", "\n"),
            Quote::comment("/*", "*/"),
        ],
        name: Some(Quote::new("\"", Escape::Doubled)),
        takes_offsets: false,
        unbraced: None,
        embedded: &[],
    };

    pub const JSON: Self = Self::of(&[Quote::new("\"", Escape::Json)]);

    /// That of cdm-expressions(7). A name in it is never quoted.
    pub const EXPRESSION: Self = Self {
        name: Some(Quote::new("\"", Escape::Backslash)),
        ..Self::of(&[Quote::new("\"", Escape::Backslash), Quote::new("'", Escape::Backslash)])
    };

    /// A language with no names.
    pub const fn of(quotes: &'static [Quote]) -> Self {
        Self { quotes, name: None, takes_offsets: false, unbraced: None, embedded: &[] }
    }

    pub(crate) fn language_of(&self, text: &str) -> &Self {
        self.unbraced.filter(|_| !text.trim_start().starts_with('{')).unwrap_or(self)
    }

    /// The quote that is open at the end of `text`.
    pub fn open_at_end(&self, text: &str) -> Option<Quote> {
        let mut at = 0;
        while let Some(letter) = text[at..].chars().next() {
            let (before, rest) = text.split_at(at);
            // `E'` and `$` open a quote only at the start of a word.
            let is_in_word =
                before.ends_with(|last| is_word(last) || last == '$') && (is_word(letter) || letter == '$');
            let quote = self.quotes.iter().find(|quote| !is_in_word && rest.starts_with(quote.open));
            let marks = quote.and_then(|quote| match quote.escape {
                Escape::Tagged => {
                    let tag = rest[1..]
                        .split_once('$')
                        .map(|(tag, _)| tag)
                        .filter(|tag| tag.is_empty() || is_name(tag))?;
                    Some((quote, tag.len() + 2, &rest[..tag.len() + 2]))
                }
                _ => Some((quote, quote.open.len(), quote.close)),
            });
            at += match marks {
                Some((quote, opening, close)) => match quote.length(&rest[opening..], close) {
                    Some(length) => opening + length,
                    None => return Some(*quote),
                },
                None if letter == '\\' => rest.chars().take(2).map(char::len_utf8).sum(),
                None => letter.len_utf8(),
            };
        }
        None
    }

    /// The language of the string that is open at the end of `text`, and that string so far.
    fn embedded_at_end(&self, text: &str) -> Option<(&Self, String)> {
        let is_in_name = |letter: char| is_word(letter) || letter == '$';
        let (mut objects, mut member, mut word, mut rest) = (Vec::new(), "", "", text);
        let inside = loop {
            let letter = rest.chars().next()?;
            let mut length = letter.len_utf8();
            if let Some(quote) = self.quotes.iter().find(|quote| rest.starts_with(quote.open)) {
                let inside = &rest[quote.open.len()..];
                let Some(quoted) = quote.length(inside, quote.close) else { break inside };
                (word, length) = (&inside[..quoted - quote.close.len()], quote.open.len() + quoted);
            } else if is_in_name(letter) {
                length = rest.find(|letter| !is_in_name(letter)).unwrap_or(rest.len());
                word = &rest[..length];
            } else if letter == ':' {
                member = word;
            } else if letter == '{' {
                objects.push(member);
            } else if letter == '}' {
                member = objects.pop()?;
            }
            rest = &rest[length..];
        };
        let (.., language) = self.embedded.iter().find(|(object, name, _)| {
            *name == member && (object.is_empty() || objects.last() == Some(object))
        })?;
        let (mut plain, mut letters) = (String::new(), inside.chars());
        while let Some(letter) = letters.next() {
            plain.push(match letter {
                '\\' => letters.next().filter(|escaped| !"nrt".contains(*escaped)).unwrap_or(' '),
                _ => letter,
            });
        }
        Some((*language, plain))
    }

    /// `value` as it must be written between `before`, which is final, and `after`, which is not.
    pub fn spell(&self, value: &str, filling: Filling, before: &str, after: &str) -> Result<String> {
        if let Some(quote) = self.open_at_end(before) {
            let backslashes = before.chars().rev().take_while(|&letter| letter == '\\').count();
            if backslashes % 2 == 1 && !matches!(quote.escape, Escape::Doubled | Escape::Comment) {
                usage!("the backslash before it would escape its first character; write two");
            }
            return match self.embedded_at_end(before) {
                // One that is the whole string is the query or the script itself.
                Some((language, start)) if !start.is_empty() || !after.starts_with(quote.close) => {
                    quote.escaped(&language.spell(value, filling, &start, after)?)
                }
                _ => quote.escaped(value),
            };
        }
        let joins = |letter: char| is_word(letter) || letter == '.';
        let is_part = before.ends_with(joins) || after.starts_with(joins) || macro_length(after).is_some();
        // In a query string, quotes would make a wildcard beside the value plain text.
        let is_in_pattern =
            self.name.is_none() && (before.ends_with(['*', '?']) || after.starts_with(['*', '?']));
        if (is_part || is_in_pattern) && value.chars().all(joins) {
            return Ok(value.into());
        }
        let is_whole_part = !before.ends_with(is_word) && !after.starts_with(is_word);
        match self.name {
            Some(name) if is_part && is_whole_part => name.around(value),
            _ if is_part => {
                usage!("the value is part of a word, and is no word itself; put the whole in quotes")
            }
            Some(_) if is_name(value) && (filling == Filling::Parameter || !value.contains('.')) => {
                Ok(value.into())
            }
            Some(name) if filling == Filling::TableName => name.around(value),
            _ if filling == Filling::TableName => self.quotes[0].around(value),
            _ => self.bare(value, before),
        }
    }

    fn bare(&self, value: &str, before: &str) -> Result<String> {
        if self.is_list(value) {
            // Two dashes would start a comment.
            return Ok(if before.ends_with('-') { format!(" {value}") } else { value.into() });
        }
        let lower = before.to_lowercase();
        let mut words = lower.trim_end_matches([' ', '\t', '\n', '(']).rsplit(|letter| !is_word(letter));
        let previous = words.next().unwrap_or_default();
        let ends_range = words.take_while(|word| *word != "and").any(|word| word == "between");
        match (self.name, previous) {
            (Some(name), "from" | "join" | "into" | "update" | "table" | "truncate") => name.around(value),
            // As a string it would be false in some servers, and nothing would be read.
            (Some(_), "" | "where" | "and" | "or" | "not" | "on" | "having")
                if value.contains(['=', '<', '>', ' '])
                    && !ends_range
                    && (!previous.is_empty() || before.trim().is_empty()) =>
            {
                usage!(
                    "a parameter is a value, not a condition; write the condition in the job, or put the value in quotes"
                )
            }
            _ => self.quotes[0].around(value),
        }
    }

    /// One or more numbers, names or strings that need no escapes, with commas between them.
    fn is_list(&self, value: &str) -> bool {
        let is_string = |item: &str| {
            self.quotes.iter().filter(|quote| matches!(quote.open, "'" | "\"")).any(|quote| {
                let inside = item.strip_prefix(quote.open).and_then(|rest| rest.strip_suffix(quote.close));
                inside.is_some_and(|inside| quote.escaped(inside).is_ok_and(|same| same == inside))
            })
        };
        let is_item = |item: &str| {
            is_number(item)
                || is_string(item)
                || matches!(item, "true" | "false")
                || self.name.is_some() && is_name(item)
        };
        value.split(',').all(|item| is_item(item.trim_matches(' ')))
    }
}

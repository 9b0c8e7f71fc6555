//! Notices a total, or a note, that ends a table.

use super::Class;

const TOTALS: [&str; 24] = [
    "total",
    "totals",
    "grand total",
    "subtotal",
    "sum",
    "summe",
    "gesamt",
    "gesamtsumme",
    "gesamtergebnis",
    "insgesamt",
    "totaal",
    "totale",
    "totalt",
    "total général",
    "total general",
    "suma",
    "razem",
    "Итого",
    "Всего",
    "合计",
    "总计",
    "小计",
    "合計",
    "합계",
];

/// The first field of the control record that ends a batch file, in capitals only.
const TRAILERS: [&str; 5] = ["TRL", "TRLR", "TLR", "TRAILER", "TRAIL"];

/// How a note under a table starts, in any letter case.
const NOTES: [&str; 16] = [
    "source:",
    "sources:",
    "note:",
    "notes:",
    "printed on",
    "end of report",
    "end of file",
    "quelle:",
    "hinweis:",
    "* ",
    "©",
    "注：",
    "备注：",
    "说明：",
    "数据来源",
    "资料来源",
];

/// These also start titles, like `Copyright Law`, so the next word decides.
const NOTE_VERBS: [&str; 3] = ["generated", "exported", "copyright"];
const AFTER_VERBS: [&str; 8] = ["by", "on", "at", "from", "with", "for", "(c)", "©"];

/// What may follow a total without being a record.
const STATISTICS: [&str; 9] =
    ["average", "avg", "mean", "median", "count", "min", "max", "minimum", "maximum"];

/// Every row is asked. It knows how each note and end mark starts that [`may_start_total`] does not cover.
#[inline]
fn may_start_note(text: &[u8]) -> bool {
    let [first, second, ..] = text else { return false };
    matches!(first, b'(' | b'<' | b'[' | b'*' | b'#')
        || matches!(
            &[first | 0x20, second | 0x20],
            b"no" | b"ex" | b"pr" | b"co" | b"en" | b"eo" | b"qu" | b"hi"
        )
}

fn is_note(text: &str) -> bool {
    let after = |start: &str| {
        text.split_at_checked(start.len())
            .filter(|(own, _)| own.eq_ignore_ascii_case(start))
            .map(|(_, rest)| rest)
    };
    let goes_on = |rest: &str| {
        let next = rest.split_whitespace().next().unwrap_or_default();
        next.starts_with(|first: char| first.is_ascii_digit() || first == ':')
            || AFTER_VERBS.iter().any(|word| word.eq_ignore_ascii_case(next.trim_end_matches(':')))
    };
    NOTES.iter().any(|note| after(note).is_some())
        || NOTE_VERBS.iter().any(|verb| after(verb).is_some_and(goes_on))
}

/// What a program prints after its last record: `EOF`, `(3 rows)`, `(3 rows affected)` or `3 rows selected.`
#[inline]
fn is_end_mark(text: &str) -> bool {
    let text = text.trim_ascii_end();
    let is_count = |text: &str, endings: &[&str]| {
        let Some((number, rest)) = text.split_once(" row") else { return false };
        number.parse::<u64>().is_ok()
            && endings.contains(&rest.trim_start_matches("(s)").trim_start_matches('s'))
    };
    match text.as_bytes() {
        [b'(', .., b')'] => is_count(&text[1..], &[")", " affected)"]),
        [b'0'..=b'9', .., b'.'] => is_count(text, &[" selected."]),
        [b'E' | b'<' | b'[' | b'*' | b'#', ..] => {
            text.trim_matches(['<', '>', '[', ']', '*', '#', ' ']) == "EOF"
        }
        _ => false,
    }
}

/// Whether a line of a file, whatever its delimiter, looks like a total or a note.
pub fn is_footer_line(line: &str) -> bool {
    let cells = line.split([',', ';', '\t', '|']).flat_map(|cell| cell.split("  "));
    let cells: Vec<&str> = cells.map(|cell| cell.trim_matches([' ', '"'])).collect();
    let has_no_label = cells[0].is_empty() && cells.iter().all(|text| Class::of(text) != Class::Word);
    has_no_label || Footer::new(false).matches(cells.iter().copied().chain([""]))
}

/// Like `Total sales`, but also like `Total Recall`.
pub(super) fn begins_total(label: &str) -> bool {
    label.len() > 6 && label.get(..6).is_some_and(is_total_label)
}

#[inline]
fn may_start_total(first: u8) -> bool {
    !first.is_ascii() || matches!(first.to_ascii_uppercase(), b' ' | b'T' | b'G' | b'S' | b'I' | b'R')
}

#[inline]
pub(super) fn is_total_label(text: &str) -> bool {
    // Every row is asked, so most are told by their first byte.
    if !text.bytes().next().is_some_and(may_start_total) {
        return false;
    }
    let label = text.trim_ascii().trim_end_matches([':', '：']);
    TOTALS.iter().any(|total| total.eq_ignore_ascii_case(label))
}

#[derive(Debug, Clone, Default)]
pub struct Footer {
    /// The table's first column holds numbers or dates, so a word there is no record's.
    starts_with_values: bool,
    /// Where the rows start that would be a footer if the table ended here.
    line: Option<u64>,
}

impl Footer {
    pub fn new(starts_with_values: bool) -> Self {
        Self { starts_with_values, line: None }
    }

    /// Whether a row whose first cell starts with these bytes could be part of a footer.
    #[inline]
    pub fn may_start_with(&self, text: &[u8]) -> bool {
        text.first().is_some_and(|&first| {
            !first.is_ascii_digit()
                && (self.starts_with_values || may_start_total(first) || may_start_note(text))
        })
    }

    /// Whether a row could be part of a footer. Empty cells are given as such.
    #[inline]
    pub fn matches<'a>(&self, cells: impl Iterator<Item = &'a str> + Clone) -> bool {
        let mut filled = cells.clone().enumerate().filter(|(_, text)| !text.is_empty());
        let Some((column, label)) = filled.next() else { return false };
        if column == 0 && is_end_mark(label) {
            return filled.all(|(_, text)| Class::of(text) != Class::Word);
        }
        if cells.clone().nth(1).is_none() || label.starts_with(|c: char| c.is_ascii_digit()) {
            return false;
        }
        if column == 0 && TRAILERS.contains(&label.trim_ascii_end()) {
            let is_count = |text: &str| text.trim_ascii().parse::<u64>().is_ok();
            return filled.clone().any(|(_, text)| is_count(text))
                && filled.all(|(_, text)| Class::of(text) != Class::Word);
        }
        if filled.clone().next().is_none() && column == 0 && is_note(label) {
            return true;
        }
        let has_gap = || cells.clone().any(str::is_empty);
        let is_total = is_total_label(label) && filled.clone().next().is_some();
        // A year or a date is no sum. One that only looks like it is left to `Totals`.
        let is_dated = || {
            let mut classes = filled.clone().map(|(_, text)| Class::of(text)).peekable();
            classes.peek().is_some()
                && classes.all(|class| matches!(class, Class::Year | Class::Moment | Class::Truth))
        };
        let begins_total = || begins_total(label) && has_gap() && !is_dated();
        let is_stray =
            || self.starts_with_values && column == 0 && Class::of(label) == Class::Word && has_gap();
        (is_total || begins_total() || is_stray()) && filled.all(|(_, text)| Class::of(text) != Class::Word)
    }

    #[inline]
    pub fn see<'a>(&mut self, line: u64, cells: impl Iterator<Item = &'a str> + Clone) {
        if self.matches(cells.clone()) {
            self.line.get_or_insert(line);
        } else if self.line.is_some() {
            let is_one_column = cells.clone().nth(1).is_none();
            let mut filled = cells.filter(|text| !text.is_empty());
            let label = filled.next().unwrap_or_default().trim().trim_end_matches(':');
            let is_statistic = STATISTICS.iter().any(|word| word.eq_ignore_ascii_case(label));
            if is_one_column || filled.next().is_some() && !is_statistic {
                self.line = None;
            }
        }
    }

    /// Whether the rows that were seen last would be a footer if the table ended here.
    pub fn has_begun(&self) -> bool {
        self.line.is_some()
    }

    /// At the end of a table whose file ends with `last_line`.
    pub fn check(&self, last_line: u64) -> Result<(), String> {
        let Some(line) = self.line else { return Ok(()) };
        Err(format!(
            "line {line} looks like a total or a note, and not like a record; \
             give --skip-footer {}, or --skip-footer 0 if it is a record",
            (last_line + 1).saturating_sub(line)
        ))
    }
}

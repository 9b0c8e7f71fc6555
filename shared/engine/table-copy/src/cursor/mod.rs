//! `--cursor`: reads what is new since the last run.
//!
//! The state has a floor, below which every row has been delivered and no other can appear, and a
//! fingerprint of every row that the next run will select again: those from the floor on, and those
//! that have no place in the order. So the floor can stay far behind, and nothing is repeated.

mod horizon;
mod identity;
mod late;
mod position;
mod refill;
mod saved;
mod sketch;
mod window;

use cdm_base::units::count;
use cdm_base::{Context, Error, Result, fail, usage};
use cdm_clock::Clock;
use cdm_rows::{CursorBound, RowReadArgs};
use cdm_stage::messages;
use cdm_stream::{Raw, Record, Table, Type, Value, number};
use chrono::Utc;
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64;

pub use self::horizon::survey;
use self::horizon::{LOOKBACK, Mark};
use self::identity::{Print, Repeats, Tickets, identity};
use self::position::{DAY, Distance, HOUR, Order, Position};
use self::refill::Evidence;
use self::saved::{Passed, Saved, SavedMark};
use self::sketch::{Difference, Sketch};
use self::window::{Limit, Limits, Summary, Window};

/// The one position of the rows that have none.
const NO_PLACE: Position = Position::Whole(0);

/// Most runs read a table once. See [`Cursor::needs_another_pass`].
#[derive(Debug)]
enum Pass {
    Main,
    /// Delivers the new rows among those that the state had only a sketch of.
    Summarised {
        placed: Option<(Position, Difference)>,
        unplaced: Option<Difference>,
    },
    /// Delivers nothing, and finds out whether the rows below the floor are still the same.
    Comparing,
    /// Delivers the rows below the floor.
    Refilled,
    /// Delivers the rows that were taken for repeats, and may be new after all.
    Withheld(Tickets),
    Done,
}

/// What a cursor goes on from.
#[derive(Debug)]
pub struct Basis<'a> {
    pub saved: Option<&'a RawValue>,
    /// The target would keep a row that comes again beside the earlier one.
    pub appends: bool,
    /// See [`cdm_rows::RowSource::key_spelling`].
    pub key_spelling: Option<String>,
}

#[derive(Debug)]
pub struct Cursor {
    table: String,
    name: String,
    selection: String,
    columns: String,
    column: usize,
    key: Vec<usize>,
    /// The column tells rows apart, so a row with a value that was delivered is that row, or has taken its place.
    is_id: bool,
    key_spelling: Option<String>,
    appends: bool,
    kind: Type,
    order: Order,
    /// Without an order, every run reads every row.
    is_ordered: bool,
    lookback: Option<Distance>,
    is_lookback_given: bool,
    start: Option<Position>,
    /// The least value that this run reads.
    floor: Option<Position>,
    greatest: Option<Position>,
    /// Text has a place in the order only if it is shaped like this.
    model: Option<Position>,
    /// By the machine's clock, since `--now` may name any time.
    present: Option<Position>,
    today: String,
    marks: Vec<Mark>,
    /// Where open transactions stop the floor, before the look-back.
    horizon: Limit,
    is_cautious: bool,
    limits: Limits,
    delivered: Tickets,
    /// The floor of a column of numbers that has since become text.
    delivered_below: Option<Position>,
    repeats: Repeats,
    earlier_placed: Option<Summary>,
    earlier_unplaced: Option<Sketch>,
    /// The saved floor, and what was below it then.
    earlier_passed: Option<(Position, Passed)>,
    passed: Option<Passed>,
    placed: Window,
    unplaced: Window,
    null_rows: u64,
    evidence: Evidence,
    pass: Pass,
}

/// The condition and the query. A parameter counts with its value, unquoted, so that a state serves one.
fn typed(args: &RowReadArgs, query: Option<&str>) -> String {
    let mut typed = [args.r#where.as_deref(), query].map(Option::unwrap_or_default).join("\0");
    for (name, value) in &args.param {
        typed = typed.replace(&format!("%{{{name}}}"), value).replace(&format!("${{{name}}}"), value);
    }
    typed
}

fn digest(text: &str) -> String {
    format!("{:016x}", xxh3_64(text.as_bytes()))
}

impl Cursor {
    /// `is_ordered` is false for a column whose values the store orders in a way of its own.
    /// With no `column`, the table is read whole on every run.
    pub fn new(
        column: Option<usize>,
        is_ordered: bool,
        table: &Table,
        args: &RowReadArgs,
        query: Option<&str>,
        clock: &Clock,
        basis: Basis<'_>,
    ) -> Result<Self> {
        let (name, kind) = column.map_or((String::new(), Type::TEXT), |at| {
            (table.columns[at].name.clone(), table.columns[at].kind.clone())
        });
        if !Position::can_order(&kind) {
            usage!("--cursor needs a time, a number or text, and {name:?} is {kind}");
        }
        let given = args
            .cursor_lookback
            .as_ref()
            .filter(|_| column.is_some())
            .map(|text| Distance::parse(text, &kind).map_err(Error::usage));
        let given = given.transpose().context("--cursor-lookback")?;
        let start =
            args.cursor_start.as_ref().filter(|_| column.is_some()).map(|text| start(text, &kind, clock));
        let start = start.transpose().context("--cursor-start")?;
        if start.is_some() && !is_ordered {
            usage!("--cursor-start: only the server knows the order of {name:?}; use --where");
        }
        let (order, now) = (Order::of(&kind), clock.zone.at(Utc::now()));
        let columns: String =
            table.columns.iter().map(|column| format!("{}\0{}\0", column.name, column.kind)).collect();
        let key: Vec<usize> = table.key.iter().filter_map(|part| table.position(part)).collect();
        let mut cursor = Self {
            is_id: column.is_some_and(|at| key == [at] || table.columns[at].auto_increment),
            key,
            key_spelling: basis.key_spelling,
            appends: basis.appends,
            is_lookback_given: given.is_some(),
            table: table.name.clone(),
            selection: digest(&typed(args, query)),
            columns: digest(&columns),
            lookback: lookback(order, given.clone()),
            floor: start.clone(),
            greatest: None,
            model: None,
            present: match order {
                Order::Instant => Some(Position::time(now.naive_utc())),
                Order::Wall => Some(Position::time(now.naive_local())),
                Order::Date => Some(Position::time(now.date_naive().into())),
                Order::Number | Order::Text => None,
            },
            today: now.date_naive().to_string(),
            marks: Vec::new(),
            horizon: Limit::Anywhere,
            is_cautious: false,
            limits: Limits { firm: Limit::Nowhere, precaution: Limit::Anywhere },
            delivered: Tickets::default(),
            delivered_below: None,
            repeats: Repeats::default(),
            earlier_placed: None,
            earlier_unplaced: None,
            earlier_passed: None,
            passed: None,
            placed: Window::default(),
            unplaced: Window::default(),
            null_rows: 0,
            evidence: Evidence::default(),
            pass: Pass::Main,
            name,
            column: column.unwrap_or_default(),
            kind,
            order,
            is_ordered,
            start,
        };
        if let Some(saved) = basis.saved {
            let saved = Saved::read(saved, &cursor.name, &cursor.selection)?;
            cursor.restore(&saved, given.as_ref(), query.is_some())?;
        }
        cursor.placed = Window::above(cursor.floor.clone());
        Ok(cursor)
    }

    fn restore(&mut self, saved: &Saved, given: Option<&Distance>, is_query: bool) -> Result<()> {
        if saved.key_spelling != self.key_spelling {
            fail!(
                "ids that look alike, such as 1 and \"1\", have come or gone since the last run, so the target has some \
                 under another spelling; remove the state file, and load everything into an empty target"
            );
        }
        self.delivered = Tickets::new(saved::decode(&saved.delivered)?);
        // Otherwise a row that looks different has changed, perhaps twice within one tick of its cursor.
        let has_same_columns = saved.columns.as_ref() == Some(&self.columns);
        if self.appends && (self.is_id || !has_same_columns) {
            self.repeats = Repeats::new(saved::decode(&saved.identities)?, has_same_columns);
        }
        self.earlier_unplaced = saved.unplaced.as_deref().map(saved::sketch).transpose()?;
        let position = |json| saved::position(json, &self.kind);
        let greatest = position(saved.value.as_ref());
        let floor = if saved.version.is_some() { &saved.floor } else { &saved.value };
        let is_alike = self.is_ordered && saved.order.is_none_or(|order| order == self.order);
        let doubt = if !is_alike || greatest.is_none() && saved.value.is_some() {
            Some("has changed its type, or holds several")
        } else if saved.version.is_none() && greatest.as_ref().is_some_and(|value| self.is_future(value)) {
            Some("had reached a value in the future")
        } else {
            None
        };
        if let Some(doubt) = doubt {
            let earlier_order = saved.order.filter(|&order| order != self.order && saved.value.is_some());
            if (earlier_order, self.order) == (Some(Order::Number), Order::Text) && saved.summary.is_none() {
                self.delivered_below = saved::position(floor.as_ref(), &Type::Decimal(None));
            } else if self.appends
                && (floor.is_some() || saved.summary.is_some() || earlier_order.is_some_and(Order::is_time))
            {
                fail!(
                    "the cursor {:?} {doubt}, so the target would get its rows twice; remove the state file, \
                     and go on with --cursor-start or load everything into an empty target",
                    self.name
                );
            } else if floor.is_some() {
                let (table, name) = (&self.table, &self.name);
                messages::warn(format_args!("{table}: the cursor {name:?} {doubt}, so it starts again"));
            }
            return Ok(());
        }
        let floor = position(floor.as_ref());
        self.start = match saved.version {
            Some(_) => position(saved.start.as_ref()),
            None if floor.is_some() => self.start.take().min(floor.clone()),
            None => self.start.take(),
        };
        self.earlier_passed = floor.clone().zip(saved.passed.clone());
        // A look-back that was given, or made longer, reaches below the saved floor. Those rows come again,
        // so for a target that would keep both, the floor only stays until it is that far behind.
        let reach = given.filter(|_| !self.appends || saved.version.is_none());
        let asked = greatest.as_ref().map(|greatest| greatest.back(reach));
        self.floor = floor.min(asked).max(self.start.clone());
        let mark = |mark: &SavedMark| {
            Some(Mark {
                position: saved::position(Some(&mark.value), &self.kind)?,
                at: mark.at,
                open: mark.open.clone(),
            })
        };
        self.marks = saved.marks.iter().filter_map(mark).collect();
        if let Some((to, sketch)) = &saved.summary
            && let Some(to) = position(Some(to))
        {
            self.earlier_placed = Some(Summary { to, sketch: saved::sketch(sketch)? });
        }
        // A query may give a column that differs in every run.
        let is_comparable = !is_query && has_same_columns;
        self.evidence =
            Evidence::new(greatest.clone(), is_comparable.then_some(saved::decode(&saved.sample)?));
        self.model.clone_from(&greatest);
        self.greatest = greatest;
        Ok(())
    }

    /// What the coming pass selects.
    pub fn bound(&self) -> Option<CursorBound> {
        let least =
            if matches!(self.pass, Pass::Comparing | Pass::Refilled) { &self.start } else { &self.floor };
        Some(CursorBound { column: self.column, from: least.as_ref()?.to_json(&self.kind)? })
    }

    fn is_future(&self, position: &Position) -> bool {
        position.is_after(self.present.as_ref(), &self.today)
    }

    /// `None` for a value that the cursor must not go by.
    fn place(&mut self, position: Option<Position>) -> Option<Position> {
        let position = position.filter(|position| self.is_ordered && !self.is_future(position))?;
        if let Position::Text(text) = &position {
            // Only version 7 of UUIDs grows with time.
            let is_random = self.kind == Type::Uuid && text.as_bytes().get(14) != Some(&b'7');
            if is_random
                || !text.is_ascii()
                || !position.is_shaped_like(self.model.get_or_insert_with(|| position.clone()))
            {
                return None;
            }
        }
        Some(position)
    }

    /// Whether a record is to be delivered.
    pub fn admit(&mut self, record: Record<'_>) -> bool {
        let value = record.get(self.column).filter(|value| !value.is_null());
        let position = value.and_then(|value| Position::of(value, &self.kind));
        if position.is_some() && position < self.start {
            return false;
        }
        let mut position = self.place(position);
        let is_below = position.is_some() && position < self.floor;
        let fingerprint = xxh3_64(record.json().as_bytes());
        let print =
            Print { fingerprint, identity: value.and_then(|value| identity(record, &self.key, value)) };
        match self.pass {
            Pass::Withheld(ref mut due) => return due.take(fingerprint),
            Pass::Comparing => {
                self.evidence.compare(fingerprint);
                return false;
            }
            Pass::Refilled => {
                if is_below {
                    self.remember(position, print);
                }
                return is_below && !self.delivered.take(fingerprint);
            }
            // The store's collation selected it, so it may be new.
            _ if is_below && self.order == Order::Text => position = None,
            _ if is_below => return false,
            _ => {}
        }
        if let Pass::Summarised { placed, unplaced } = &self.pass {
            let difference = match &position {
                Some(position) => placed.as_ref().filter(|(to, _)| position <= to).map(|(_, found)| found),
                None => unplaced.as_ref(),
            };
            return difference.is_some_and(|difference| difference.may_hold(fingerprint));
        }
        self.null_rows += u64::from(value.is_none());
        let was_delivered =
            self.delivered.take(fingerprint) || value.is_some_and(|value| self.was_passed(value));
        let is_repeat = self.repeats.knows(print);
        let sketch = match &position {
            Some(position) => self
                .earlier_placed
                .as_mut()
                .filter(|earlier| *position <= earlier.to)
                .map(|earlier| &mut earlier.sketch),
            None => self.earlier_unplaced.as_mut(),
        };
        let is_deferred = !was_delivered && sketch.map(|sketch| sketch.remove(fingerprint)).is_some();
        if let Some(position) = &position {
            // A table that is filled again has the same ids.
            self.evidence.observe(position, was_delivered || is_repeat && !self.is_id);
            if was_delivered {
                self.repeats.note_unchanged(position);
            }
        }
        let is_due = !was_delivered && !is_deferred;
        if is_due && is_repeat {
            self.repeats.withhold(print, position.clone());
        }
        self.remember(position, print);
        is_due && !is_repeat
    }

    /// Whether it is a number that earlier runs had left behind, when the column had only numbers.
    fn was_passed(&self, value: Raw<'_>) -> bool {
        let Some(floor) = &self.delivered_below else { return false };
        let text = value.text();
        number::is_json(&text)
            && Position::of(Raw::trusted(&text), &Type::Decimal(None)).is_some_and(|number| number < *floor)
    }

    fn remember(&mut self, position: Option<Position>, print: Print) {
        let Some(position) = position else { return self.unplaced.add(NO_PLACE, print, &Limits::NONE) };
        if self.greatest.as_ref().is_none_or(|greatest| position > *greatest) {
            self.greatest = Some(position.clone());
            if self.lookback.is_some() {
                self.set_limits();
            }
        }
        self.evidence.sample(print.fingerprint);
        self.placed.add(position, print, &self.limits);
    }

    /// After each pass: whether the table must be read again, within [`Self::bound`].
    pub fn needs_another_pass(&mut self) -> Result<bool> {
        let table = &self.table;
        if matches!(self.pass, Pass::Main) {
            let placed = self.earlier_placed.take().map(|earlier| (earlier.to, earlier.sketch.difference()));
            let unplaced = self.earlier_unplaced.take().map(Sketch::difference);
            self.evidence.has_known_row |= placed.as_ref().is_some_and(|(_, found)| found.is_exact());
            let differences = || placed.iter().map(|(_, found)| found).chain(&unplaced);
            if !differences().all(Difference::is_exact) {
                if self.appends {
                    fail!(
                        "too many rows have changed to tell which, so the target would get some twice; remove the \
                         state file, and go on with --cursor-start or load everything into an empty target"
                    );
                }
                messages::warn(format_args!(
                    "{table}: too many rows have changed to tell which, so some are delivered again"
                ));
            }
            if !differences().all(Difference::is_empty) {
                self.pass = Pass::Summarised { placed, unplaced };
                return Ok(true);
            }
        }
        let may_be_refilled = (self.floor > self.start || self.repeats.has_withheld())
            && self.evidence.suggests_refill(self.order);
        self.pass = match self.pass {
            Pass::Main | Pass::Summarised { .. } if may_be_refilled => Pass::Comparing,
            Pass::Comparing if self.evidence.confirms_refill() => {
                messages::warn(format_args!(
                    "{table}: the rows of earlier runs are gone, so the cursor {:?} starts again",
                    self.name
                ));
                self.start_again();
                Pass::Refilled
            }
            _ => self.repeats.release(matches!(self.pass, Pass::Refilled)).map_or(Pass::Done, Pass::Withheld),
        };
        Ok(!matches!(self.pass, Pass::Done))
    }

    fn start_again(&mut self) {
        self.marks.clear();
        self.earlier_passed = None;
        self.greatest = self.evidence.greatest.clone();
        if self.placed.floor == self.floor {
            self.placed.floor.clone_from(&self.start);
        }
        // The limits were for the table as it was.
        self.limits.precaution = Limit::Nowhere;
        self.set_limits();
    }

    /// What to remember, after the last pass.
    pub fn finish(mut self) -> Saved {
        if self.null_rows > 0 && !self.name.is_empty() {
            let (table, name, rows) = (&self.table, &self.name, count(self.null_rows, "row"));
            messages::warn(format_args!(
                "{table}: {rows} with no cursor value in {name:?}; such rows are read on every run, and delivered when new or changed"
            ));
        }
        if self.is_cautious {
            self.mark(self.greatest.clone(), Vec::new());
        }
        let json = |position| saved::json(position, &self.kind);
        let mark = |mark: &Mark| {
            Some(SavedMark {
                value: saved::json(Some(&mark.position), &self.kind)?,
                at: mark.at,
                open: mark.open.clone(),
            })
        };
        let summary = self.placed.summary.as_ref();
        let prints = || self.placed.prints().chain(self.unplaced.prints());
        let delivered = saved::encode(prints().map(|print| print.fingerprint));
        let identities = saved::encode(prints().filter_map(|print| print.identity).map(u64::from));
        Saved {
            version: Some(saved::VERSION),
            columns: Some(self.columns),
            order: Some(self.order),
            value: json(self.greatest.as_ref()),
            floor: json(self.placed.floor.as_ref()),
            start: json(self.start.as_ref()),
            marks: self.marks.iter().filter_map(mark).collect(),
            delivered,
            identities,
            key_spelling: self.key_spelling,
            sample: saved::encode(self.evidence.sampled()),
            summary: summary.and_then(|summary| Some((json(Some(&summary.to))?, summary.sketch.encode()))),
            unplaced: self.unplaced.summary.as_ref().map(|summary| summary.sketch.encode()),
            passed: self.passed,
            cursor: self.name,
            selection: self.selection,
        }
    }
}

/// Times always have one, since an application may stamp a row before its transaction starts.
fn lookback(order: Order, given: Option<Distance>) -> Option<Distance> {
    let nanos = match given {
        Some(Distance::Whole(nanos)) => nanos,
        _ => LOOKBACK,
    };
    match order {
        Order::Number | Order::Text => given,
        Order::Instant => Some(Distance::Whole(nanos)),
        // In autumn the clocks go back an hour, and the column does not say in which zone.
        Order::Wall => Some(Distance::Whole(nanos + HOUR)),
        Order::Date => Some(Distance::Whole((nanos + DAY - 1) / DAY * DAY)),
    }
}

fn start(text: &str, kind: &Type, clock: &Clock) -> Result<Position> {
    let text = clock.expand(text, &[])?;
    let value = match (Value::parse(text.as_str().into(), kind), kind) {
        (Ok(value), _) => value,
        (Err(_), Type::TimestampTz) => Value::TimestampTz(clock.parse_time(&text)?),
        (Err(reason), _) => usage!("the value is {reason}"),
    };
    Position::of(Raw::trusted(&value.to_json()), kind)
        .ok_or_else(|| Error::usage("the value has no place in the column's order; use --where"))
}

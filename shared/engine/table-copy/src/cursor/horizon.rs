//! How far the floor may rise while transactions that hold earlier values may still commit.
//!
//! A mark is the greatest value at some moment, with the transactions that were open just after it.
//! Any other transaction had ended, or drew its values later. So once those have ended, a read sees
//! every row that will ever be below the mark.

use std::time::{Duration, Instant};

use cdm_base::{Result, interrupt};
use cdm_rows::{OpenTransaction, RowSource, Selection, Writers};
use cdm_stage::messages;
use cdm_stream::{Raw, Table};
use chrono::{TimeDelta, Utc};

use super::Cursor;
use super::position::{Order, Position, SECOND};
use super::window::Limit;

/// How long a transaction is taken to last, where the server will not say.
pub const LOOKBACK: i128 = 600 * SECOND;
/// Most transactions end within this, and waiting for them spares the next run much reading.
const PATIENCE: Duration = Duration::from_secs(1);
/// MySQL lists transactions anew only after a tenth of a second without a look.
const PAUSE: Duration = Duration::from_millis(120);
const MOST_MARKS: usize = 16;
/// No zone's clocks are further behind UTC.
const WESTMOST: TimeDelta = TimeDelta::hours(12);

#[derive(Debug)]
pub struct Mark {
    pub position: Position,
    /// In epoch seconds.
    pub at: i64,
    /// Empty where the server would not say.
    pub open: Vec<String>,
}

/// One table's cursor, with what it reads.
pub type Reading<'a> = (&'a mut Cursor, &'a Selection, &'a Table);

/// Sets the limits of each cursor. It must come before the store's first read, which takes the snapshot.
pub fn survey(store: &mut dyn RowSource, mut readings: Vec<Reading<'_>>) -> Result<()> {
    readings.retain(|(cursor, ..)| cursor.is_ordered);
    if readings.is_empty() {
        return Ok(());
    }
    let mut tops = Vec::new();
    for (cursor, selection, table) in &mut readings {
        let json = store.greatest(selection, table, cursor.column)?;
        let top = json.and_then(|json| Position::of(Raw::trusted(&json), &cursor.kind));
        tops.push(match top {
            Some(top) if cursor.is_future(&top) => cursor.present.clone().or(cursor.greatest.clone()),
            Some(top) if cursor.model.as_ref().is_none_or(|model| top.is_shaped_like(model)) => Some(top),
            _ => cursor.greatest.clone(),
        });
    }
    let marks = readings.iter().flat_map(|(cursor, ..)| &cursor.marks);
    let lasting: Vec<&String> = marks.flat_map(|mark| &mark.open).collect();
    let writers = outlasting(store, &lasting)?;
    for ((cursor, selection, table), top) in readings.into_iter().zip(tops) {
        match &writers {
            Writers::OneAtATime => {}
            Writers::Listed(open) => cursor.keep_behind(open, top),
            Writers::Partly(open) if !open.is_empty() => {
                cursor.keep_behind(open, top);
                cursor.take_precautions();
            }
            Writers::Partly(_) | Writers::Unknown => {
                cursor.take_precautions();
                // The rows themselves may show what the server will not say.
                let behind = top.as_ref().map(|top| Limit::To(top.back(cursor.lookback.as_ref())));
                let further = behind.clone().map(|behind| behind.min(cursor.limits.precaution.clone()));
                let mut limits = vec![behind, further];
                limits.dedup();
                for limit in limits.into_iter().flatten() {
                    let Limit::To(position) = &limit else { continue };
                    let Some(json) = position.to_json(&cursor.kind) else { continue };
                    if !store.has_uncommitted(selection, table, cursor.column, &json)? {
                        if cursor.horizon == Limit::Nowhere {
                            cursor.horizon = limit;
                        }
                        break;
                    }
                    cursor.horizon = Limit::Nowhere;
                }
            }
        }
        if cursor.order == Order::Text {
            cursor.take_precautions();
        }
        cursor.set_limits();
    }
    Ok(())
}

/// The transactions that are open now, and still are after a short wait. Those in `lasting` are not waited for.
fn outlasting(store: &mut dyn RowSource, lasting: &[&String]) -> Result<Writers> {
    let (mut open, is_all) = match store.writers()? {
        Writers::Listed(open) => (open, true),
        Writers::Partly(open) => (open, false),
        other => return Ok(other),
    };
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline && open.iter().any(|one| !lasting.contains(&&one.id)) {
        interrupt::check()?;
        std::thread::sleep(PAUSE);
        let (Writers::Listed(later) | Writers::Partly(later)) = store.writers()? else { break };
        open = later
            .into_iter()
            .filter(|one| one.is_prepared || open.iter().any(|old| old.id == one.id))
            .collect();
    }
    Ok(if is_all { Writers::Listed(open) } else { Writers::Partly(open) })
}

impl Cursor {
    fn keep_behind(&mut self, open: &[OpenTransaction], top: Option<Position>) {
        if open.is_empty() {
            self.marks.retain(|mark| mark.open.is_empty());
            self.horizon = top.map_or(Limit::Nowhere, Limit::To);
            return;
        }
        // Preparing a transaction changes its id, so it could be that of any mark.
        let holds = |mark: &Mark| open.iter().any(|one| one.is_prepared || mark.open.contains(&one.id));
        let passed = self.marks.iter().filter(|mark| !mark.open.is_empty() && !holds(mark));
        let mut horizon = passed.map(|mark| mark.position.clone()).max();
        self.marks.retain(|mark| mark.open.is_empty() || holds(mark));
        let day_ago = (Utc::now() - TimeDelta::days(1)).timestamp();
        if self.marks.iter().any(|mark| !mark.open.is_empty() && mark.at < day_ago) {
            messages::warn(format_args!(
                "{}: a transaction has been open for over a day, and each run reads again all that came after it",
                self.table
            ));
        }
        let began = open.iter().map(|one| one.began).min().flatten().map(|began| began.naive_utc());
        let began = match self.order {
            Order::Instant => began,
            Order::Wall => began.map(|began| began - WESTMOST),
            Order::Number | Order::Date | Order::Text => None,
        };
        // A transaction may stamp its rows with a time before its start, so only many rows make the floor go by that.
        let began = began.map(Position::time).min(top.clone());
        if began > horizon {
            let behind =
                std::mem::replace(&mut horizon, began).map(|passed| passed.back(self.lookback.as_ref()));
            self.limits.precaution = behind.map_or(Limit::Nowhere, Limit::To);
        }
        self.horizon = horizon.map_or(Limit::Nowhere, Limit::To);
        self.mark(top, open.iter().map(|one| one.id.clone()).collect());
    }

    /// Looks back to the greatest value of an earlier run. A number or a text tells no time, and nor does
    /// a time that is not the present when it is written.
    fn take_precautions(&mut self) {
        if self.is_lookback_given || self.is_cautious {
            return;
        }
        self.is_cautious = true;
        // Text may be a time without a zone, and an hour of those comes twice.
        let age = (LOOKBACK / SECOND) as i64 + if self.order == Order::Text { 3600 } else { 0 };
        let until = Utc::now().timestamp() - age;
        let passed =
            self.marks.iter().filter(|mark| mark.at <= until).map(|mark| mark.position.clone()).max();
        self.marks.retain(|mark| mark.at > until || !mark.open.is_empty() && self.horizon != Limit::Anywhere);
        self.limits.precaution =
            passed.map_or(Limit::Nowhere, |passed| Limit::To(passed.back(self.lookback.as_ref())));
    }

    pub(super) fn mark(&mut self, position: Option<Position>, open: Vec<String>) {
        let alike = self.marks.iter().filter(|mark| mark.open.is_empty() == open.is_empty());
        if let Some(position) = position.filter(|_| alike.count() < MOST_MARKS) {
            self.marks.push(Mark { position, at: Utc::now().timestamp(), open });
        }
    }

    /// After a change to the horizon or the greatest value.
    pub(super) fn set_limits(&mut self) {
        let Some(lookback) = &self.lookback else { return self.limits.firm.clone_from(&self.horizon) };
        self.limits.firm = match (&self.horizon, &self.greatest) {
            (Limit::Nowhere, _) | (_, None) => Limit::Nowhere,
            (Limit::To(horizon), Some(greatest)) => Limit::To(horizon.min(greatest).back(Some(lookback))),
            (Limit::Anywhere, Some(greatest)) => Limit::To(greatest.back(Some(lookback))),
        };
    }
}

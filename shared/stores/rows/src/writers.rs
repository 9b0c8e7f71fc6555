//! What a store can say about the transactions that may yet commit rows behind a cursor.

use chrono::{DateTime, Utc};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Writers {
    /// One transaction writes at a time, so rows commit in the order in which their values were drawn.
    OneAtATime,
    /// Every transaction of others that is open now, even one that has not written yet.
    Listed(Vec<OpenTransaction>),
    /// Some that are open now. There may be others, and a row may get its value before its write begins.
    Partly(Vec<OpenTransaction>),
    /// The store will not say, or its rows are written elsewhere, as on a replica.
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OpenTransaction {
    /// The same for as long as it is open, also to another connection, until it is prepared.
    pub id: String,
    pub began: Option<DateTime<Utc>>,
    /// It waits for the second phase of its commit.
    pub is_prepared: bool,
}

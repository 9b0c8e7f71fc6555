//! Sends unordered bulk writes, and reads the answer for each document.

use std::collections::HashSet;

use cdm_base::retry::retry;
use cdm_base::{Error, Mode, Result};
use cdm_bulk::{Outcome, RowWriter};
use mongodb::bson::spec::ElementType;
use mongodb::bson::{Bson, Document, RawDocument, RawDocumentBuf, doc};

use crate::ID;
use crate::encode::{document, element, fixed, push_string};
use crate::server::{DUPLICATE_KEY, Server, integer, is_passing};
use crate::stored_keys::{Match, StoredKeys};
use crate::stored_values::{self, GuessedText};

/// The server's codes for a full disk or quota, which concern the job and not a document.
const OUT_OF_SPACE: [i64; 3] = [12501, 14031, 8000];
const AMBIGUOUS: &str = "its key could be either of two stored ones, such as 1 and \"1\"; remove one of those, or give another --key";

pub struct BulkWrites {
    pub server: Server,
    pub collection: String,
    pub mode: Mode,
    /// The fields that identify a document.
    pub key: Vec<String>,
    /// For a collection that may hold a key under another type.
    pub stored_keys: Option<StoredKeys>,
    pub guessed_text: GuessedText,
    /// Whether the stream has no `_id`, so that each run makes its own.
    pub makes_ids: bool,
    /// A time series has none, so it would store a document that is sent again twice.
    pub has_unique_ids: bool,
    /// The rows are statements that delete, and that may find nothing.
    pub deletes: bool,
}

impl BulkWrites {
    fn command(&self, rows: &[&[u8]]) -> Result<RawDocumentBuf> {
        let (verb, list) = if self.deletes {
            ("delete", "deletes")
        } else if matches!(self.mode, Mode::Upsert | Mode::Skip) {
            ("update", "updates")
        } else {
            ("insert", "documents")
        };
        let concern = RawDocumentBuf::try_from(&self.server.write_concern)?;
        let mut bytes = Vec::with_capacity(rows.iter().map(|row| row.len() + 8).sum::<usize>() + 1024);
        let encoded = document(&mut bytes, |out| {
            element(out, verb, |out| Ok(push_string(out, &self.collection)))?;
            element(out, "ordered", |out| fixed(out, &[0], ElementType::Boolean))?;
            element(out, "writeConcern", |out| {
                fixed(out, concern.as_bytes(), ElementType::EmbeddedDocument)
            })?;
            element(out, list, |out| {
                let item = |out: &mut Vec<u8>, index: usize| {
                    element(out, &index.to_string(), |out| {
                        fixed(out, rows[index], ElementType::EmbeddedDocument)
                    })
                };
                document(out, |out| (0..rows.len()).try_for_each(|index| item(out, index)))
                    .map(|_| ElementType::Array)
            })
        });
        encoded.map_err(Error::failed)?;
        Ok(RawDocumentBuf::from_bytes(bytes)?)
    }

    fn attempt(&self, rows: &[&[u8]], is_resend: bool) -> Result<Vec<Outcome>> {
        let reply = self.server.run_raw(self.command(rows)?)?;
        let entries = |name| {
            let entries = reply.get_array(name).into_iter().flatten().filter_map(Bson::as_document);
            entries.filter_map(|entry| {
                Some((
                    usize::try_from(integer(entry.get("index"))?).ok().filter(|&at| at < rows.len())?,
                    entry,
                ))
            })
        };
        let mut outcomes =
            vec![if self.mode == Mode::Skip { Outcome::Skipped } else { Outcome::Written }; rows.len()];
        entries("upserted").for_each(|(index, _)| outcomes[index] = Outcome::Written);
        let (mut duplicates, mut refused) = (Vec::new(), 0);
        for (index, error) in entries("writeErrors") {
            let (code, message) =
                (integer(error.get("code")).unwrap_or(0), error.get_str("errmsg").unwrap_or_default());
            let reason = match code {
                _ if is_passing(code) => return Err(Error::temporary(message)),
                _ if OUT_OF_SPACE.contains(&code) => return Err(Error::failed(message)),
                DUPLICATE_KEY => "its key is taken by other content; see --mode upsert".into(),
                _ => format!("the server refused it with code {code}"),
            };
            duplicates.extend(
                (code == DUPLICATE_KEY && !matches!(self.mode, Mode::Upsert | Mode::Skip)).then_some(index),
            );
            outcomes[index] = Outcome::Rejected { reason, detail: Some(message.into()) };
            refused += 1;
        }
        if !self.deletes && integer(reply.get("n")) != Some(rows.len() as i64 - refused) {
            return Err(Error::failed(
                "the server's count of written documents does not agree with its errors",
            ));
        }
        for group in duplicates.chunks(500) {
            for index in self.already_there(rows, group)? {
                outcomes[index] = if is_resend { Outcome::Written } else { Outcome::Skipped };
            }
        }
        Ok(outcomes)
    }

    /// Those of the refused rows that the collection holds exactly, from an earlier run or a lost reply.
    fn already_there(&self, rows: &[&[u8]], refused: &[usize]) -> Result<Vec<usize>> {
        let mut filters = Vec::new();
        for &index in refused {
            let row: Document = RawDocument::from_bytes(rows[index])?.try_into()?;
            let equal = |name: &String| (name.clone(), doc! { "$eq": row.get(name) }.into());
            filters.push(self.key.iter().map(equal).collect::<Document>());
        }
        let mut stored = HashSet::new();
        self.server.each(&doc! { "find": &self.collection, "filter": { "$or": filters } }, |found| {
            stored.insert(self.content(found.as_bytes()).to_vec());
            Ok(())
        })?;
        Ok(refused.iter().copied().filter(|&index| stored.contains(self.content(rows[index]))).collect())
    }

    /// A document's elements, apart from an `_id` that was made for it. That always comes first.
    fn content<'a>(&self, document: &'a [u8]) -> &'a [u8] {
        let made_id = [&[ElementType::ObjectId as u8], ID.as_bytes(), &[0]].concat();
        let elements = &document[4..];
        elements.strip_prefix(&made_id[..]).filter(|_| self.makes_ids).map_or(elements, |rest| &rest[12..])
    }

    fn send(&self, rows: &[&[u8]]) -> Result<Vec<Outcome>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        if !self.has_unique_ids {
            return self.attempt(rows, false);
        }
        let mut is_resend = false;
        retry(|| self.attempt(rows, std::mem::replace(&mut is_resend, true)))
    }
}

impl RowWriter for BulkWrites {
    fn write(&mut self, rows: &[&[u8]]) -> Result<Vec<Outcome>> {
        let are_statements = self.deletes || matches!(self.mode, Mode::Upsert | Mode::Skip);
        let mut matches = match &self.stored_keys {
            Some(keys) => retry(|| keys.match_rows(&self.server, &self.collection, rows, are_statements))?,
            None => rows.iter().map(|_| Match::AsItIs).collect(),
        };
        stored_values::keep(self, rows, &mut matches)?;
        let sent = Vec::from_iter(rows.iter().zip(&matches).filter_map(|(&row, found)| match found {
            Match::AsItIs => Some(row),
            Match::Retyped(row) => Some(&row[..]),
            Match::Ambiguous | Match::Flattens(_) => None,
        }));
        let mut outcomes = self.send(&sent)?.into_iter();
        let outcome = |found: &Match| match found {
            Match::Ambiguous => Some(Outcome::Rejected { reason: AMBIGUOUS.into(), detail: None }),
            Match::Flattens(name) => {
                let reason = format!(
                    "text would replace the document or array that belongs in {name:?}; give cdm-read --type with that \
                     column as json, or as string if it is text"
                );
                Some(Outcome::Rejected { reason, detail: None })
            }
            _ => outcomes.next(),
        };
        Ok(matches.iter().filter_map(outcome).collect())
    }
}

//! A record as the two lines of a bulk action.

use std::collections::{BTreeMap, HashMap};

use cdm_base::{Context, Mode, Result, fail, usage};
use cdm_bulk::Encoder;
use cdm_clock::Zone;
use cdm_rows::Target;
use cdm_stream::{Column, Raw, RawKind, Record, Reject, Type, Value, json, zones};

use crate::date_field::Provenance;
use crate::date_format::Format;
use crate::flags::{Operation, WriteArgs};
use crate::respell::Respeller;
use crate::{FORMATS, ID, MADE_ID, ROUTING, definition, mapping};

const MAX_ID_BYTES: usize = 512;
/// A partial `doc` would be merged into nested objects, and leave their old members behind.
/// The fields are one parameter, since before version 7 the parameters also hold the script's own context.
const REPLACE_FIELDS: &str = r#"{"script":{"source":"ctx._source.putAll(params.fields)","params":{"fields":"#;
/// A stream cannot make the cache of formats grow without end.
const MOST_FORMATS: usize = 1000;

/// The id of a document whose key has these values.
pub fn id_of<'a>(mut parts: impl ExactSizeIterator<Item = Option<Raw<'a>>>) -> Option<String> {
    let mut texts = Vec::with_capacity(parts.len());
    parts.try_for_each(|part| part.filter(|value| !value.is_null()).map(|value| texts.push(value.text())))?;
    match &texts[..] {
        [only] => Some(only.to_string()),
        _ => Some(
            texts
                .iter()
                .map(|text| text.replace('\\', "\\\\").replace('|', "\\|"))
                .collect::<Vec<_>>()
                .join("|"),
        ),
    }
}

pub struct Actions {
    pub operation: Operation,
    pub key: Vec<usize>,
    routing: Option<usize>,
    has_pipeline: bool,
    /// Unique to this run and table, so that an action which is sent twice makes one document.
    made_id_prefix: String,
    made_ids: u64,
    source: String,
    respeller: Respeller,
    zone: Option<Zone>,
    /// See [`definition::formats`].
    source_formats: BTreeMap<String, String>,
    /// Those that the stream has named.
    formats: HashMap<String, Vec<Format>>,
}

impl Actions {
    pub fn new(target: &Target, args: &WriteArgs) -> Result<Self> {
        let operation = match (target.mode, args.es_operation) {
            (Mode::Upsert, None) => Operation::Upsert,
            (_, None) | (Mode::Skip, Some(Operation::Create)) => Operation::Create,
            (Mode::Skip, Some(_))
            | (Mode::Upsert, Some(Operation::Create))
            | (Mode::Replace | Mode::Fail, Some(Operation::Update)) => {
                usage!("--es-operation contradicts --mode {}", target.mode)
            }
            (_, Some(operation)) => operation,
        };
        let updates = matches!(operation, Operation::Update | Operation::Upsert);
        if updates && args.es_pipeline.is_some() {
            usage!(
                "an update does not pass through --es-pipeline; use --es-operation index to store whole documents"
            );
        }
        let table = &target.table;
        let key = if target.key.is_empty() {
            table.names().position(|name| name == ID).into_iter().collect()
        } else {
            target.key.clone()
        };
        if key.is_empty()
            && !table.columns.is_empty()
            && (updates || target.needs_key() || args.es_operation == Some(Operation::Create))
        {
            fail!("this write needs a key, and the stream has none; give --key");
        }
        let routing = args
            .es_routing
            .as_ref()
            .filter(|_| !table.columns.is_empty())
            .map(|name| table.find(name))
            .transpose()
            .context("--es-routing")?;
        let made_id_prefix = format!("{MADE_ID}{}~", &uuid::Uuid::new_v4().simple().to_string()[12..]);
        Ok(Self {
            operation,
            key,
            routing,
            has_pipeline: args.es_pipeline.is_some(),
            made_id_prefix,
            made_ids: 0,
            source: String::new(),
            respeller: Respeller::default(),
            zone: None,
            source_formats: definition::formats(table)?,
            formats: HashMap::new(),
        })
    }

    pub fn respell_for(&mut self, respeller: Respeller, zone: Option<Zone>) {
        (self.respeller, self.zone) = (respeller, zone);
    }

    pub fn updates(&self) -> bool {
        matches!(self.operation, Operation::Update | Operation::Upsert)
    }
}

impl Encoder for Actions {
    fn encode(&mut self, record: Record<'_>, out: &mut Vec<u8>) -> Result<(), Box<Reject>> {
        let updates = self.updates();
        let has_objects = self.make_source(record, updates || self.has_pipeline)?;
        let named = |wanted: &str| {
            record.fields().find(|(name, value)| *name == wanted && !value.is_null()).map(|field| field.1)
        };
        let id = match record.extras().find(|(name, _)| *name == ID) {
            Some((_, own)) => id_of([Some(own)].into_iter()),
            None if self.key.is_empty() => {
                self.made_ids += 1;
                Some(format!("{}{:010x}", self.made_id_prefix, self.made_ids))
            }
            None => id_of(self.key.iter().map(|&part| record.get(part))),
        };
        let Some(id) = id.filter(|id| (1..=MAX_ID_BYTES).contains(&id.len())) else {
            return Err(record
                .reject("its key is null, empty, or longer than the 512 bytes of an id")
                .into());
        };
        if named(ID).is_some_and(|own| own.text() != id) {
            let reason = "differs from the key, and a document has only one id; see cdm-map --rename";
            return Err(record.reject(reason).field(ID, named(ID).map(Raw::json)).into());
        }
        let verb = match self.operation {
            Operation::Index => "index",
            Operation::Create => "create",
            Operation::Update | Operation::Upsert => "update",
        };
        let mut put = |parts: &[&str]| parts.iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
        put(&["{\"", verb, "\":{\"_id\":", &json::quote(&id)]);
        let routing = self
            .routing
            .map_or_else(|| named(ROUTING), |column| record.get(column).filter(|value| !value.is_null()));
        if let Some(routing) = routing.map(Raw::text).filter(|routing| !routing.is_empty()) {
            put(&[",\"routing\":", &json::quote(&routing)]);
        }
        put(&[if updates { ",\"retry_on_conflict\":5}}\n" } else { "}}\n" }]);
        match (self.operation, has_objects) {
            (Operation::Index | Operation::Create, _) => put(&[&self.source, "\n"]),
            (Operation::Update, false) => put(&["{\"doc\":", &self.source, "}\n"]),
            (Operation::Upsert, false) => put(&["{\"doc_as_upsert\":true,\"doc\":", &self.source, "}\n"]),
            (Operation::Update, true) => put(&[REPLACE_FIELDS, &self.source, "}}}\n"]),
            (Operation::Upsert, true) => {
                put(&[REPLACE_FIELDS, &self.source, "}},\"upsert\":", &self.source, "}\n"])
            }
        }
        Ok(())
    }
}

impl Actions {
    /// Returns whether a field is an object.
    fn make_source(&mut self, record: Record<'_>, is_rewritten: bool) -> Result<bool, Box<Reject>> {
        self.source.clear();
        let columns = record.table().columns.iter().zip(record.values());
        let mut named = record.table().names().zip(record.values());
        let own_formats =
            named.find(|(name, _)| *name == FORMATS).and_then(|(_, formats)| formats?.members());
        let columns = columns.filter_map(|(column, value)| Some((&*column.name, Some(column), value?)));
        let fields = columns.chain(record.extras().map(|(name, value)| (name, None, value)));
        let mut has_objects = false;
        // Unlike JSON, a CSV file spells the text `12345` like the number.
        let is_untyped = record.table().store.is_none() && !record.table().open;
        let may_be_text = |column: &Column| {
            is_untyped
                && column.guessed
                && matches!(column.kind, Type::Int64 | Type::Decimal(None) | Type::Bool)
        };
        for (name, column, value) in fields.filter(|(name, ..)| ![ID, ROUTING, FORMATS].contains(name)) {
            let reject = |reason: &str| record.reject(reason).field(name, Some(value.json()));
            let respelled = self.respell(name, column, value, own_formats.as_deref().unwrap_or_default());
            let mut respelled = respelled.map_err(|reason| reject(&reason))?;
            if column.is_some_and(may_be_text)
                && matches!(value.kind(), RawKind::Number | RawKind::Bool)
                && self.respeller.is_text(name)
            {
                respelled = Some(json::quote(value.json()));
            }
            let (value, column) =
                respelled.as_deref().map_or((value, column), |json| (Raw::trusted(json), None));
            self.source.push(if self.source.is_empty() { '{' } else { ',' });
            json::push_string(&mut self.source, name);
            self.source.push(':');
            has_objects |= value.kind() == RawKind::Object;
            push_value(&mut self.source, value, column, is_rewritten).map_err(reject)?;
        }
        self.source.push_str(if self.source.is_empty() { "{}" } else { "}" });
        Ok(has_objects)
    }

    fn respell(
        &mut self,
        name: &str,
        column: Option<&Column>,
        value: Raw<'_>,
        own_formats: &[(String, Raw<'_>)],
    ) -> Result<Option<String>, String> {
        let is_typed = column.is_some_and(|column| zones::is_dated(&column.kind));
        let mut from = Provenance { is_typed, zone: self.zone, spelling: None };
        if let Some(column) = column.filter(|column| mapping::native(column).is_some()) {
            let was = column.source_name.as_deref().unwrap_or(name);
            let own = own_formats.iter().find(|(field, _)| field == was).map(|(_, format)| format.text());
            if let Some(format) = own.as_deref().or(self.source_formats.get(was).map(String::as_str)) {
                if self.formats.len() < MOST_FORMATS && !self.formats.contains_key(format) {
                    self.formats.insert(format.into(), Format::named(format));
                }
                from.spelling = self.formats.get(format).and_then(|formats| formats.first());
            }
        }
        let is_json = column.is_some_and(|column| column.kind == Type::Json) && !value.is_null();
        let document = is_json.then(|| json::value_to_document(value));
        let value = document.as_deref().map_or(value, Raw::trusted);
        // An index has its own rule for a time with no zone, so a copy converts only what it must.
        if column.and_then(mapping::native).is_some()
            && let Ok(respelled) = self.respeller.respell(name, value, Provenance { zone: None, ..from })
        {
            return Ok(respelled);
        }
        self.respeller.respell(name, value, from)
    }
}

fn push_value(
    out: &mut String,
    value: Raw<'_>,
    column: Option<&Column>,
    is_rewritten: bool,
) -> Result<(), &'static str> {
    let kind = column.map(|column| &column.kind);
    match value.kind() {
        // The mapping that cdm makes knows fractions of 3, 6 and 9 digits.
        RawKind::String
            if kind == Some(&Type::Timestamp)
                && column.and_then(mapping::native).is_none()
                && value.json().contains('.') =>
        {
            match Value::fit(value, &Type::Timestamp) {
                Ok(time) => time.push_json(out),
                Err(_) => out.push_str(value.json()),
            }
        }
        RawKind::Number if is_rewritten && !survives_rewriting(value) => json::push_string(out, value.json()),
        RawKind::Array | RawKind::Object if is_rewritten && !survives_rewriting(value) => {
            return Err("holds a number that the server would round in an update or a pipeline");
        }
        _ if kind == Some(&Type::Json) => out.push_str(&json::value_to_document(value)),
        _ => out.push_str(value.json()),
    }
    Ok(())
}

/// An update or a pipeline parses the document, with doubles for its numbers, and writes it anew.
fn survives_rewriting(value: Raw<'_>) -> bool {
    match value.kind() {
        RawKind::Number => value.json().parse::<i64>().is_ok() || Value::fit(value, &Type::Float64).is_ok(),
        RawKind::Array => value.items().into_iter().flatten().all(survives_rewriting),
        RawKind::Object => {
            value.members().into_iter().flatten().all(|(_, member)| survives_rewriting(member))
        }
        _ => true,
    }
}

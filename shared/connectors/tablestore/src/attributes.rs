//! The attributes of a time series. The server keeps them apart from its points, and each record carries them.

use std::collections::HashMap;

use cdm_base::{Error, Result};

use crate::claim::is_denial;
use crate::client::Client;
use crate::failure::{Cause, Failure};
use crate::messages::*;
use crate::plain::{Datum, Row};
use crate::series;

/// The server's own name for them, which no field of a point may have.
pub const FIELD: &str = "_attributes";
const MOST_UPDATES: usize = 100;

/// By measurement, data source and tags.
pub type Attributes = HashMap<[String; 3], String>;

pub fn series_of(point: &Row<'_>) -> [String; 3] {
    [0, 1, 2].map(|at| point.key[at].value.as_ref().and_then(Datum::as_str).unwrap_or_default().into())
}

/// Those of the series that have any.
pub fn load(client: &Client, table: &str, visible_only: bool) -> Result<Attributes> {
    let mut found = Attributes::new();
    let mut request = QueryTimeseriesMetaRequest {
        table_name: table.into(),
        token: None,
        supported_table_version: TABLE_VERSION,
    };
    loop {
        let page: QueryTimeseriesMetaResponse = match client.retrying("QueryTimeseriesMeta", &request)? {
            Ok(page) => page,
            // A table without an index of its series shows their attributes to nobody.
            Err(failure) if failure.cause == Cause::Content && request.token.is_none() => return Ok(found),
            Err(failure) => {
                return match Error::from(failure) {
                    error if !is_denial(&error) => Err(error),
                    _ if visible_only => Ok(found),
                    error => Err(error.context(
                        "this key may not read the attributes of series; allow QueryTimeseriesMeta, or give --visible-only",
                    )),
                };
            }
        };
        for TimeseriesMeta { time_series_key: key, attributes } in page.timeseries_metas {
            if !matches!(&*attributes, "" | "[]") {
                let tags =
                    series::tag_list(&key.tag_list.iter().map(|tag| (&*tag.name, &*tag.value)).collect());
                found.insert([key.measurement, key.source, tags], attributes);
            }
        }
        if page.next_token.is_empty() {
            return Ok(found);
        }
        request.token = Some(page.next_token);
    }
}

/// Takes them out of a point that is to be written.
pub fn take(point: &mut Row<'_>) -> Option<String> {
    let at = point.cells.iter().position(|cell| cell.name == FIELD)?;
    let attributes = point.cells[at].value.as_ref()?.as_str()?.to_string();
    point.cells.remove(at);
    Some(attributes).filter(|attributes| !attributes.is_empty())
}

pub fn store(client: &Client, table: &str, attributes: Attributes) -> Result<()> {
    let meta = |([measurement, source, tags], attributes): ([String; 3], String)| {
        let tags = series::stored_tags(&tags).unwrap_or_default().into_iter();
        let tag_list =
            tags.map(|(name, value)| TimeseriesTag { name: name.into(), value: value.into() }).collect();
        TimeseriesMeta { time_series_key: TimeseriesKey { measurement, source, tag_list }, attributes }
    };
    for some in Vec::from_iter(attributes.into_iter().map(meta)).chunks(MOST_UPDATES) {
        let request = UpdateTimeseriesMetaRequest {
            table_name: table.into(),
            timeseries_meta: some.to_vec(),
            supported_table_version: TABLE_VERSION,
        };
        let mut patience = client.patience();
        while let Some(row) =
            client.call::<PutTimeseriesDataResponse>("UpdateTimeseriesMeta", &request)?.failed_rows.first()
        {
            patience.wait(Failure::from_code(&row.error_code, &row.error_message))?;
        }
    }
    Ok(())
}

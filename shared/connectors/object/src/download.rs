//! Reads an object at the version that was listed, with its headers.

use std::io;

use bytes::Bytes;
use cdm_base::{Result, fail};
use cdm_files::{Entry, Headers, Opened, changed_meanwhile};
use cdm_net::headers;
use cdm_net::http::ChunkReader;
use http::{Method, StatusCode};

use crate::Bucket;

impl Bucket {
    pub(crate) fn fetch(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let response = self.call_plain(Method::GET, &self.service.url(key))?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        self.transport.client.read_body(self.accepted(response)?).map(Some)
    }

    pub(crate) fn download(&self, key: &str, offset: u64, listed: &Entry) -> Result<Opened> {
        if offset > 0 && listed.size == Some(offset) {
            return Ok(Opened { content: Box::new(io::empty()), headers: Headers::default() });
        }
        let mut conditions = Vec::new();
        conditions.extend(listed.version.as_ref().map(|tag| ("if-match".into(), format!("\"{tag}\""))));
        conditions.extend((offset > 0).then(|| ("range".into(), format!("bytes={offset}-"))));
        let response = self.call(Method::GET, &self.service.url(key), &conditions, &Bytes::new())?;
        let response = match response.status() {
            StatusCode::PRECONDITION_FAILED => return Err(changed_meanwhile()),
            StatusCode::NOT_FOUND => fail!("there is no such object"),
            StatusCode::OK if offset > 0 => fail!("the server does not honour ranges"),
            _ => self.accepted(response)?,
        };
        // Not every server honours a condition.
        if !headers::same_tag(listed.version.as_deref(), response.headers()) {
            return Err(changed_meanwhile());
        }
        let headers = headers::kept(response.headers());
        Ok(Opened { content: ChunkReader::boxed(self.transport.client.body(response)), headers })
    }
}

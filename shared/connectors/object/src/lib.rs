//! `s3://`, `obs://` and `oss://`. It touches one bucket, and a metadata address only when asked to.
//!
//! OpenDAL lists (but for OSS) and removes. Its writer can neither send Content-MD5 with parts nor leave an upload waiting
//! to be completed, and its reader drops headers, so transfers are made here. One [`Transport`] signs both.

mod claim;
mod copy;
mod credentials;
mod download;
mod headers;
mod list;
mod remove;
mod service;
mod transport;
mod upload;

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use cdm_base::{Result, fail};
use cdm_files::{Capabilities, Entry, Mtimes, NewFile, Opened, Store, Upload, path};
use cdm_links::Location;
use cdm_net::http::Response;
use cdm_net::runtime;
use cdm_spec::{ConnectorSpec, FileStore, Holds};
use chrono::DateTime;
use http::{HeaderMap, Method, Request, StatusCode};
use opendal::{HttpTransporter, OperationContext, Operator};

use service::Service;
use transport::Transport;

/// The user metadata that holds a file's own time, in seconds, as rclone reads and writes it.
const MTIME: &str = "mtime";
/// Holds it instead in the copy of an object that brings its own [`MTIME`].
const SOURCE_MTIME: &str = "cdm-mtime";
const PARALLEL_CALLS: usize = 128;

pub const SPEC: ConnectorSpec = ConnectorSpec {
    scheme: &cdm_spec::schemes::OBJECT,
    holds: Holds::Files(FileStore { open, defaults: service::defaults, reads_one_version: true }),
};

fn open(location: &Location) -> Result<Arc<dyn Store>> {
    let service = Service::new(location)?;
    let transport = Transport::new(location, &service)?;
    let context = OperationContext::new().with_http_transport(HttpTransporter::new(transport.clone()));
    let operator = service.operator()?.map(|operator| operator.with_context(context));
    let heeds_conditions = service.is_at_amazon().into();
    Ok(Arc::new(ObjectStore(Arc::new(Bucket { service, transport, operator, heeds_conditions }))))
}

struct Bucket {
    service: Service,
    transport: Transport,
    operator: Option<Operator>,
    /// Some servers that speak S3 ignore `If-None-Match`, so any but Amazon's must show that it does not.
    heeds_conditions: AtomicBool,
}

impl Bucket {
    /// `None` where OpenDAL would ask for another key: it trims white space and collapses `//`. At the top
    /// of a bucket it would list `/a` as `a`.
    fn operator_for(&self, key: &str) -> Option<&Operator> {
        if key.is_empty() || key.trim() != key || key.contains("//") { None } else { self.operator.as_ref() }
    }

    fn call(
        &self,
        method: Method,
        url: &str,
        headers: &[(String, String)],
        body: &Bytes,
    ) -> Result<Response> {
        let mut request = Request::builder().method(method).uri(url);
        for (name, value) in headers {
            request = request.header(name, value);
        }
        runtime().block_on(self.transport.send(request.body(body.clone())?))
    }

    fn call_plain(&self, method: Method, url: &str) -> Result<Response> {
        self.call(method, url, &[], &Bytes::new())
    }

    fn accepted(&self, response: Response) -> Result<Response> {
        runtime().block_on(self.transport.accepted(response))
    }

    fn head(&self, key: &str) -> Result<Option<HeaderMap>> {
        let response = self.call_plain(Method::HEAD, &self.service.url(key))?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        Ok(Some(self.accepted(response)?.headers().clone()))
    }

    fn metadata<'a>(&self, headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
        headers.get(self.service.header(&format!("meta-{name}")))?.to_str().ok()
    }

    fn stat(&self, key: &str) -> Result<Option<Entry>> {
        let Some(headers) = self.head(key)? else { return Ok(None) };
        let text = |name: &str| headers.get(name)?.to_str().ok();
        let size = text("content-length").and_then(|size| size.parse().ok());
        let mtime = text("last-modified").and_then(|time| DateTime::parse_from_rfc2822(time).ok());
        let original = self.metadata(&headers, SOURCE_MTIME).or(self.metadata(&headers, MTIME));
        let entry = file_entry(path::split(key).1, size, mtime.map(Into::into), text("etag"));
        Ok(Some(Entry { original_mtime: original.and_then(parse_seconds), ..entry }))
    }
}

fn key(path: &str) -> Result<&str> {
    let key = path.strip_prefix('/').unwrap_or(path);
    // On the way to the server, each of these would turn into another key.
    if key.starts_with('/') || key.split('/').any(|part| matches!(part, "." | "..")) {
        fail!("a key that starts with / or has a part . or .. cannot be addressed");
    }
    Ok(key)
}

fn file_entry(name: &str, size: Option<u64>, mtime: Option<SystemTime>, etag: Option<&str>) -> Entry {
    // A listing gives milliseconds, and HEAD does not.
    let seconds = mtime.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).map(|since| since.as_secs());
    Entry {
        name: name.into(),
        size,
        mtime: seconds.map(|seconds| UNIX_EPOCH + Duration::from_secs(seconds)),
        version: etag.map(|tag| tag.trim_matches('"').into()),
        ..Entry::default()
    }
}

fn parse_seconds(text: &str) -> Option<SystemTime> {
    let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
    let nanoseconds = Duration::from_nanos(format!("{fraction:0<9.9}").parse().ok()?);
    UNIX_EPOCH.checked_add(Duration::from_secs(seconds.parse().ok()?))?.checked_add(nanoseconds)
}

struct ObjectStore(Arc<Bucket>);

impl Store for ObjectStore {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            write: true,
            list: true,
            flat: true,
            read_from_offset: true,
            rename: false,
            kms: true,
            mtimes: Mtimes::Metadata,
            mtime_step: Duration::from_secs(1),
            parallel: 8,
        }
    }

    fn parallel_calls(&self) -> usize {
        PARALLEL_CALLS
    }

    fn list(&self, directory: &str, deep: bool, visit: &mut dyn FnMut(Entry) -> Result<()>) -> Result<bool> {
        self.0.list(key(directory)?, deep, visit)
    }

    fn stat(&self, path: &str) -> Result<Option<Entry>> {
        let key = key(path)?;
        if key.is_empty() || key.ends_with('/') {
            return Ok(None);
        }
        self.0.stat(key)
    }

    fn read(&self, path: &str, offset: u64, size: Option<u64>) -> Result<Box<dyn Read + Send>> {
        Ok(self.open(path, offset, &Entry { size, ..Entry::default() })?.content)
    }

    fn open(&self, path: &str, offset: u64, listed: &Entry) -> Result<Opened> {
        self.0.download(key(path)?, offset, listed)
    }

    fn fetch(&self, path: &str) -> Result<Option<Vec<u8>>> {
        self.0.fetch(key(path)?)
    }

    fn unfinished_uploads(&self, directory: &str) -> Result<Vec<Entry>> {
        self.0.unfinished_uploads(key(directory)?)
    }

    fn stage(&self, file: &NewFile<'_>) -> Result<Box<dyn Upload>> {
        let path = path::as_directory(file.root) + file.name;
        Ok(Box::new(upload::Object::new(self.0.clone(), key(&path)?, file)?))
    }

    fn reopen(&self, file: &NewFile<'_>, token: &str, offset: u64) -> Result<Option<Box<dyn Upload>>> {
        let path = path::as_directory(file.root) + file.name;
        let mut object = upload::Object::new(self.0.clone(), key(&path)?, file)?;
        Ok(if object.take_up(token, offset)? { Some(Box::new(object)) } else { None })
    }

    fn discard(&self, file: &NewFile<'_>, token: &str) -> Result<()> {
        let path = path::as_directory(file.root) + file.name;
        upload::Object::new(self.0.clone(), key(&path)?, file)?.discard(token)
    }

    fn remove(&self, path: &str) -> Result<()> {
        match key(path)? {
            // That request would remove the bucket.
            "" => fail!("the path names no object"),
            key => self.0.remove(key),
        }
    }

    fn remove_together(&self, paths: &[String]) -> Result<()> {
        self.0.remove_together(&paths.iter().map(|path| key(path)).collect::<Result<Vec<_>>>()?)
    }

    fn copy(&self, from: &str, to: &str) -> Result<()> {
        self.0.copy(key(from)?, key(to)?)
    }

    fn create_claim(&self, claim: &NewFile<'_>, content: &[u8]) -> Result<bool> {
        self.0.create_claim(key(&format!("{}{}", claim.root, claim.name))?, claim.kms_key, content)
    }

    /// Uploads leave no temporary names.
    fn sweep(&self, _directory: &str) -> Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_time_keeps_its_fraction() {
        assert_eq!(parse_seconds("12.05"), Some(UNIX_EPOCH + Duration::from_millis(12_050)));
        assert_eq!(parse_seconds("12"), Some(UNIX_EPOCH + Duration::from_secs(12)));
        assert_eq!((parse_seconds("soon"), parse_seconds("18446744073709551615")), (None, None));
    }
}

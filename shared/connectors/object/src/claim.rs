//! An object that only one of several runs can create.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use bytes::Bytes;
use cdm_base::{Result, interrupt};
use http::header::ETAG;
use http::{Method, StatusCode};

use crate::Bucket;
use crate::service::Vendor;
use crate::transport::{element, error_in};
use crate::upload::{Headers, checksum};

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);

impl Bucket {
    pub(crate) fn create_claim(&self, key: &str, kms_key: Option<&str>, content: &[u8]) -> Result<bool> {
        let mut headers = self.service.storage_headers(kms_key)?;
        headers.retain(|(name, _)| *name != self.service.header("storage-class"));
        headers.push(checksum(content));
        let body = Bytes::copy_from_slice(content);
        if self.service.vendor == Vendor::Huawei
            && let Some(is_ours) = self.claim_by_appending(key, &headers, &body)?
        {
            return Ok(is_ours);
        }
        self.claim_by_putting(key, headers, &body, self.service.if_absent_header())
    }

    /// OBS appends at position 0 only where there is no object. `None` if the bucket takes no appends, as a
    /// parallel file system, or one that is replicated or locked.
    fn claim_by_appending(&self, key: &str, headers: &Headers, body: &Bytes) -> Result<Option<bool>> {
        let url = self.service.url(key) + "?append&position=0";
        // A claim that has been renewed gets the same answer as such a bucket, and may be gone a moment later.
        for _ in 0..3 {
            let response = self.call(Method::POST, &url, headers, body)?;
            let status = response.status();
            if status.is_success() {
                return Ok(Some(true));
            }
            let xml = self.transport.client.read_body(response)?;
            match element(&xml, "Code").as_deref() {
                Some("PositionNotEqualToLength") => return Ok(Some(false)),
                Some("ObjectNotAppendable") if self.head(key)?.is_some() => return Ok(Some(false)),
                Some("ObjectNotAppendable") => {}
                _ => {
                    let error = error_in(status, &xml);
                    let is_passing = error.is_temporary() && status != StatusCode::NOT_IMPLEMENTED;
                    return if is_passing { Err(error) } else { Ok(None) };
                }
            }
        }
        Ok(None)
    }

    fn claim_by_putting(
        &self,
        key: &str,
        headers: Headers,
        body: &Bytes,
        condition: Option<(String, String)>,
    ) -> Result<bool> {
        // Where no condition is heeded, rivals that all found the name free write it, and the last one wins.
        // The pause below outlasts the time between a rival's look and its write.
        let started = Instant::now();
        let is_s3 = self.service.vendor == Vendor::Amazon && condition.is_some();
        let is_heeded = is_s3 && self.heeds_conditions.load(Ordering::Relaxed);
        match if is_heeded { Ok(None) } else { self.head(key) } {
            Ok(Some(_)) => return Ok(false),
            Err(error) if error.is_temporary() || !is_s3 => return Err(error),
            // To someone who may not list, S3 says "forbidden" for "missing".
            Ok(None) | Err(_) => {}
        }
        let conditional: Headers = headers.iter().cloned().chain(condition.clone()).collect();
        let put = || self.call(Method::PUT, &self.service.url(key), &conditional, body);
        let is_refusal = |status| matches!(status, StatusCode::PRECONDITION_FAILED | StatusCode::CONFLICT);
        let response = put()?;
        // So says a server that speaks S3 and knows no conditions.
        if condition.is_some() && response.status() == StatusCode::NOT_IMPLEMENTED {
            return self.claim_by_putting(key, headers, body, None);
        }
        if condition.is_some() && is_refusal(response.status()) {
            return Ok(false);
        }
        let response = self.accepted(response)?;
        if is_heeded || is_s3 && put().is_ok_and(|again| is_refusal(again.status())) {
            self.heeds_conditions.store(true, Ordering::Relaxed);
            return Ok(true);
        }
        if !is_s3 && condition.is_some() && !response.headers().contains_key("x-oss-version-id") {
            return Ok(true);
        }
        let own = response.headers().get(ETAG).and_then(|tag| tag.to_str().ok());
        interrupt::sleep((4 * started.elapsed()).max(SHORTEST_PAUSE))?;
        let found = self.stat(key)?;
        Ok(found.is_some_and(|found| found.version.as_deref() == own.map(|tag| tag.trim_matches('"'))))
    }
}

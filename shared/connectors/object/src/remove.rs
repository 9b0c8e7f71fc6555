//! Removes objects, singly or many at once.

use bytes::Bytes;
use cdm_base::{Result, fail};
use cdm_net::runtime;
use http::{Method, StatusCode};
use roxmltree::Document;

use crate::Bucket;
use crate::service::Vendor;
use crate::transport::from_opendal;
use crate::upload::checksum;

impl Bucket {
    pub(crate) fn remove(&self, key: &str) -> Result<()> {
        if let Some(operator) = self.operator_for(key) {
            return runtime().block_on(operator.delete(key)).map_err(from_opendal);
        }
        let response = self.call_plain(Method::DELETE, &self.service.url(key))?;
        if response.status() == StatusCode::NOT_FOUND { Ok(()) } else { self.accepted(response).map(drop) }
    }

    /// S3's `DeleteObjects`.
    pub(crate) fn remove_together(&self, keys: &[&str]) -> Result<()> {
        // A server's XML parser may take such a key for another.
        let is_odd = |key: &&str| key.trim() != *key || key.contains(char::is_control);
        if self.service.vendor != Vendor::Amazon || keys.iter().any(is_odd) {
            fail!("these objects are removed one at a time");
        }
        let mut xml = String::from("<Delete><Quiet>true</Quiet>");
        for key in keys {
            let key = key.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            xml.extend(["<Object><Key>", key.as_str(), "</Key></Object>"]);
        }
        let body = Bytes::from(xml + "</Delete>");
        let headers = [("content-type".into(), "application/xml".into()), checksum(&body)];
        let response = self.call(Method::POST, &(self.service.url("") + "?delete"), &headers, &body)?;
        let reply = String::from_utf8(self.transport.client.read_body(self.accepted(response)?)?)?;
        let document = Document::parse(reply.trim_start())?;
        // The status is 200 even if no key went.
        if document.root_element().tag_name().name() != "DeleteResult"
            || document.descendants().any(|node| node.tag_name().name() == "Error")
        {
            fail!("the server did not remove every object");
        }
        Ok(())
    }
}

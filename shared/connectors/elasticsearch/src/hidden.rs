//! Document- and field-level security, which thin a search and do not say so.

use cdm_base::{Result, fail};
use serde_json::Value;

use crate::cluster::{Cluster, escaped};
use crate::indices;

/// Both servers refuse to profile a search under document-level security: the words of Elasticsearch, and of OpenSearch.
const REFUSALS: [&str; 2] = ["document level security is enabled", "when DLS is activated"];
const PROFILED: &[u8] = br#"{"size":0,"profile":true,"query":{"match_none":{}}}"#;

/// Fails if this account is shown only a part of the `indices` that `name` stands for.
pub fn check<'a>(cluster: &Cluster, name: &'a str, mut indices: impl Iterator<Item = &'a str>) -> Result<()> {
    let reply = cluster.asking("POST", &format!("/{}/_search", escaped(name)), PROFILED)?;
    let said = String::from_utf8_lossy(&reply.body);
    if reply.status >= 400 && REFUSALS.iter().any(|refusal| said.contains(refusal)) {
        fail!(
            "document-level security hides documents from this account; use a role without it, \
             or give --visible-only for those that it is shown"
        );
    }
    // Only Elasticsearch has this API, and only with its security on.
    let privileges = cluster.asking("GET", "/_security/user/_privileges", b"")?.json().unwrap_or_default();
    let mut any_hides = |grants: &[Value]| indices.any(|index| hides_fields(grants, [name, index]));
    let is_thinned = if let Some(grants) = privileges["indices"].as_array() {
        any_hides(grants)
    } else if let Some(grants) = grants_of_api_key(cluster)? {
        // The limits of the key's owner hold too, and it is not told those.
        any_hides(&grants) || has_thinned_mapping(cluster, name)?
    } else {
        cluster.asking("GET", "/_plugins/_security/authinfo", b"")?.status == 200
            && has_thinned_mapping(cluster, name)?
    };
    if is_thinned {
        fail!(
            "field-level security hides fields from this account; use a role without it, \
             or give --visible-only for those that it is shown"
        );
    }
    Ok(())
}

/// A key with roles of its own is not told its privileges, but it may always look itself up.
fn grants_of_api_key(cluster: &Cluster) -> Result<Option<Vec<Value>>> {
    let account = cluster.asking("GET", "/_security/_authenticate", b"")?.json().unwrap_or_default();
    let Some(id) = account["api_key"]["id"].as_str() else { return Ok(None) };
    let path = format!("/_security/api_key?id={}", escaped(id));
    let keys = cluster.asking("GET", &path, b"")?.json().unwrap_or_default();
    let roles =
        keys["api_keys"][0]["role_descriptors"].as_object().into_iter().flat_map(|roles| roles.values());
    Ok(Some(roles.filter_map(|role| role["indices"].as_array()).flatten().cloned().collect()))
}

/// An index's mapping comes without the hidden fields. The cluster's state has all, for an account that may monitor.
fn has_thinned_mapping(cluster: &Cluster, name: &str) -> Result<bool> {
    let path = format!("/_cluster/state/metadata/{}?filter_path=metadata.indices.*.mappings", escaped(name));
    let state = cluster.asking("GET", &path, b"")?.json().unwrap_or_default();
    // In this order, a field that is added meanwhile does not seem hidden.
    let shown = indices::behind(cluster, name)?;
    Ok(shown.iter().any(|(index, about)| {
        let mut types = state["metadata"]["indices"][index]["mappings"].as_object().into_iter().flatten();
        // Before version 7, both name the type.
        types.any(|(kind, whole)| {
            lacks_field(about["mappings"].get(kind).unwrap_or(&about["mappings"]), whole)
        })
    }))
}

fn lacks_field(shown: &Value, whole: &Value) -> bool {
    let mut fields = whole["properties"].as_object().into_iter().flatten();
    fields.any(|(name, field)| shown["properties"].get(name).is_none_or(|shown| lacks_field(shown, field)))
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// Grants add up, so one that has every field lifts the limits of the others.
fn hides_fields(grants: &[Value], names: [&str; 2]) -> bool {
    let mut is_limited = false;
    for grant in grants {
        let reads = |privilege: &str| {
            matches!(privilege, "read" | "all") || matches(privilege.as_bytes(), b"indices:data/read/search")
        };
        if !texts(&grant["privileges"]).any(reads) {
            continue;
        }
        let is_named = texts(&grant["names"])
            .any(|pattern| names.iter().any(|name| matches(pattern.as_bytes(), name.as_bytes())));
        let limits = match &grant["field_security"] {
            Value::Array(limits) => &limits[..],
            // As a role spells it.
            limit @ Value::Object(_) => std::slice::from_ref(limit),
            _ => &[],
        };
        let has_every_field = |limit: &Value| {
            texts(&limit["grant"]).any(|field| field == "*") && texts(&limit["except"]).count() == 0
        };
        if limits.is_empty() || limits.iter().any(has_every_field) {
            if is_named {
                return false;
            }
        } else {
            // One of Lucene's regular expressions is taken to match.
            is_limited |= is_named || texts(&grant["names"]).any(|pattern| pattern.starts_with('/'));
        }
    }
    is_limited
}

/// With the wildcards `*` and `?`.
fn matches(pattern: &[u8], name: &[u8]) -> bool {
    let (mut at, mut next, mut star) = (0, 0, None);
    while next < name.len() {
        match (pattern.get(at), star) {
            (Some(b'*'), _) => (at, star) = (at + 1, Some((at + 1, next))),
            (Some(&byte), _) if byte == b'?' || byte == name[next] => (at, next) = (at + 1, next + 1),
            (_, Some((after, from))) => (at, next, star) = (after, from + 1, Some((after, from + 1))),
            (_, None) => return false,
        }
    }
    pattern[at..].iter().all(|&byte| byte == b'*')
}

//! Which service a location means, where its bucket is, and how the three differ.

use cdm_base::{Result, units, usage};
use cdm_links::Location;
use cdm_net::http::Url;
use cdm_net::{Baseline, TLS_SETTINGS, Tls};
use opendal::{Operator, services};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::transport::from_opendal;

const COMMON_SETTINGS: [&str; 9] = [
    "endpoint",
    "cname",
    "region",
    "path_style",
    "session_token",
    "anonymous",
    "storage_class",
    "part_size",
    "timeout",
];

const S3_ENDPOINT: [&str; 2] = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"];
const OSS_ENDPOINT: [&str; 1] = ["OSS_ENDPOINT"];

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const RESERVED_IN_KEYS: &AsciiSet = &RESERVED.remove(b'/');

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Vendor {
    Amazon,
    /// Through its S3 interface, where it takes checksums and KMS keys.
    Huawei,
    Alibaba,
}

#[derive(Debug)]
pub struct Service {
    pub vendor: Vendor,
    pub bucket: String,
    pub region: String,
    pub part_size: Option<usize>,
    pub tls: Option<Tls>,
    /// The endpoint is the bucket's own domain, and so requests name the bucket nowhere.
    pub is_cname: bool,
    endpoint: Url,
    path_style: bool,
    /// With no `/` at its end.
    bucket_url: String,
    storage_class: Option<String>,
    kms_project: Option<String>,
}

pub fn escaped(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

pub fn variable(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

/// Spelled as [`Location::identity`] spells the setting.
pub fn defaults(location: &Location) -> Option<String> {
    let endpoint = match location.scheme.as_str() {
        _ if location.setting("endpoint").is_some() => None,
        "s3" => variable(&S3_ENDPOINT),
        "oss" => variable(&OSS_ENDPOINT),
        _ => None,
    }?;
    Some(format!("endpoint={}", endpoint.rsplit('@').next()?.trim_end_matches('/')))
}

impl Service {
    pub fn new(location: &Location) -> Result<Self> {
        let (vendor, own_settings): (_, &[&str]) = match location.scheme.as_str() {
            "obs" => (Vendor::Huawei, &["kms_project"]),
            "oss" => (Vendor::Alibaba, &["instance_role"]),
            _ => (Vendor::Amazon, &["instance_role", "profile"]),
        };
        location.check_settings(&[&COMMON_SETTINGS, own_settings, &TLS_SETTINGS].concat())?;
        let bucket = location.host()?.to_string();
        if !bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte)) {
            usage!("{location}: {bucket:?} is not a bucket's name; a server's address goes in ?endpoint=");
        }
        let (endpoint, region) = endpoint_and_region(location, vendor)?;
        let baseline = match endpoint.scheme() {
            "https" => Baseline::Required,
            _ => Baseline::Impossible("an http:// endpoint"),
        };
        let tls = cdm_net::tls(location, baseline)?;
        let host = endpoint.host_str().unwrap_or_default();
        let vendor_domains = [".amazonaws.com", ".amazonaws.com.cn", ".myhuaweicloud.com", ".aliyuncs.com"];
        let fits_a_host_name = bucket.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        let hosted = match vendor {
            Vendor::Amazon => fits_a_host_name && vendor_domains.iter().any(|domain| host.ends_with(domain)),
            _ => endpoint.domain().is_some_and(|domain| domain.contains('.')),
        };
        let base = endpoint.as_str().trim_end_matches('/');
        let path_style = location.flag("path_style")?.unwrap_or(!hosted);
        let is_cname = location.flag("cname")?.unwrap_or(false);
        if is_cname && (location.setting("endpoint").is_none() || location.setting("path_style").is_some()) {
            usage!(
                "{location}: cname=true needs the bucket's own domain as endpoint, and takes no path_style"
            );
        }
        let bucket_url = match path_style {
            _ if is_cname => base.into(),
            true => format!("{base}/{bucket}"),
            false => base.replacen("://", &format!("://{bucket}."), 1),
        };
        let part_size = match location.setting("part_size").map(units::parse_size) {
            None => None,
            Some(Ok(size)) if (5 << 20..=1 << 30).contains(&size) => Some(size as usize),
            Some(_) => usage!("{location}: the setting part_size must be from 5MiB to 1GiB"),
        };
        // OBS's S3 interface has Amazon's names for its classes.
        let storage_class = location.setting("storage_class").map(|class| match (vendor, class) {
            (Vendor::Huawei, "WARM") => "STANDARD_IA".into(),
            (Vendor::Huawei, "COLD") => "GLACIER".into(),
            _ => class.into(),
        });
        let kms_project = location.setting("kms_project").map(Into::into);
        Ok(Self {
            vendor,
            bucket,
            region,
            part_size,
            tls,
            is_cname,
            endpoint,
            path_style,
            bucket_url,
            storage_class,
            kms_project,
        })
    }

    /// One that signs nothing, and so never looks for credentials. `None` where OpenDAL would go to another
    /// address than the bucket's.
    pub fn operator(&self) -> Result<Option<Operator>> {
        let (bucket, host) = (&self.bucket, self.endpoint.host_str().unwrap_or_default());
        let is_rewritten = self.is_cname
            || host.starts_with(&format!("{bucket}."))
            || host == "s3.amazonaws.com"
            || self.endpoint.path() != "/"
            || bucket.ends_with("--x-s3")
            || !self.path_style && bucket.contains('.');
        if is_rewritten {
            return Ok(None);
        }
        let endpoint = self.endpoint.as_str();
        let operator = if self.vendor == Vendor::Alibaba {
            let style = if self.path_style { "path" } else { "virtual" };
            let oss = services::Oss::default().bucket(bucket).endpoint(endpoint).addressing_style(style);
            Operator::new(oss.skip_signature())
        } else {
            let mut s3 = services::S3::default().bucket(bucket).endpoint(endpoint).region(&self.region);
            if !self.path_style {
                s3 = s3.enable_virtual_host_style();
            }
            if self.vendor == Vendor::Huawei {
                s3 = s3.disable_list_objects_v2();
            }
            Operator::new(s3.disable_config_load().disable_ec2_metadata().skip_signature())
        };
        operator.map(Some).map_err(from_opendal)
    }

    pub fn is_at_amazon(&self) -> bool {
        self.vendor == Vendor::Amazon
            && self.endpoint.host_str().is_some_and(|host| host.ends_with(".amazonaws.com"))
    }

    pub fn bucket_url(&self) -> &str {
        &self.bucket_url
    }

    pub fn url(&self, key: &str) -> String {
        format!("{}/{}", self.bucket_url, utf8_percent_encode(key, RESERVED_IN_KEYS))
    }

    /// The vendor's spelling of one of its own headers.
    pub fn header(&self, name: &str) -> String {
        format!("x-{}-{name}", if self.vendor == Vendor::Alibaba { "oss" } else { "amz" })
    }

    /// How a new object is to be stored.
    pub fn storage_headers(&self, kms_key: Option<&str>) -> Result<Vec<(String, String)>> {
        let (method, key_header) = match self.vendor {
            Vendor::Alibaba => ("KMS", "server-side-encryption-key-id"),
            _ => ("aws:kms", "server-side-encryption-aws-kms-key-id"),
        };
        if self.kms_project.is_some() && kms_key.is_none() {
            usage!("the setting kms_project needs --kms-key");
        }
        let headers = [
            ("storage-class", self.storage_class.as_deref()),
            ("server-side-encryption", kms_key.and(Some(method))),
            (key_header, kms_key),
            ("sse-kms-key-project-id", self.kms_project.as_deref()),
        ];
        Ok(headers.into_iter().filter_map(|(name, value)| Some((self.header(name), value?.into()))).collect())
    }

    /// The header that makes the server refuse to overwrite. OBS has none, and OSS ignores its own in a bucket
    /// that keeps versions.
    pub fn if_absent_header(&self) -> Option<(String, String)> {
        match self.vendor {
            Vendor::Amazon => Some(("if-none-match".into(), "*".into())),
            Vendor::Alibaba => Some((self.header("forbid-overwrite"), "true".into())),
            Vendor::Huawei => None,
        }
    }
}

/// The endpoint and the region, either of which may follow from the other.
fn endpoint_and_region(location: &Location, vendor: Vendor) -> Result<(Url, String)> {
    let (endpoint_variables, region_variables): (&[&str], &[&str]) = match vendor {
        Vendor::Amazon => (&S3_ENDPOINT, &["AWS_REGION", "AWS_DEFAULT_REGION"]),
        Vendor::Huawei => (&[], &[]),
        Vendor::Alibaba => (&OSS_ENDPOINT, &["OSS_REGION"]),
    };
    let endpoint = location.setting("endpoint").map(String::from).or_else(|| variable(endpoint_variables));
    let region = (location.setting("region").map(String::from))
        .or_else(|| region_in(endpoint.as_deref()?).map(String::from))
        .or_else(|| variable(region_variables));
    let region = match (region, vendor, &endpoint) {
        (Some(region), ..) => region,
        (None, Vendor::Amazon, _) | (None, Vendor::Huawei, Some(_)) => "us-east-1".into(),
        _ => usage!(
            "{location} needs its region, like ?region={}",
            if vendor == Vendor::Huawei { "cn-north-4" } else { "cn-hangzhou" }
        ),
    };
    if !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
        usage!("{location}: the region must be made of letters, digits and dashes");
    }
    let endpoint = endpoint.unwrap_or_else(|| match vendor {
        Vendor::Amazon if region.starts_with("cn-") => format!("s3.{region}.amazonaws.com.cn"),
        Vendor::Amazon => format!("s3.{region}.amazonaws.com"),
        Vendor::Huawei => format!("obs.{region}.myhuaweicloud.com"),
        Vendor::Alibaba => format!("oss-{region}.aliyuncs.com"),
    });
    let scheme = if endpoint.contains("://") { "" } else { "https://" };
    match Url::parse(&format!("{scheme}{endpoint}")) {
        Ok(url)
            if matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && url.query().is_none() =>
        {
            Ok((url, region))
        }
        _ => usage!("{location}: the endpoint must be like https://HOST:PORT"),
    }
}

fn region_in(endpoint: &str) -> Option<&str> {
    let host = endpoint.rsplit("://").next()?.split([':', '/']).next()?;
    match host.split('.').collect::<Vec<_>>()[..] {
        ["s3", region, "amazonaws", ..] | ["obs", region, "myhuaweicloud", _] => Some(region),
        [label, "aliyuncs", "com"] => Some(label.strip_prefix("oss-")?.trim_end_matches("-internal"))
            .filter(|region| !region.starts_with("accelerate")),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_is_addressed_as_its_server_expects() {
        for (location, url, region) in [
            (
                "s3://b/?endpoint=s3.eu-west-1.amazonaws.com",
                "https://b.s3.eu-west-1.amazonaws.com",
                "eu-west-1",
            ),
            (
                "s3://a.b/?endpoint=s3.eu-west-1.amazonaws.com",
                "https://s3.eu-west-1.amazonaws.com/a.b",
                "eu-west-1",
            ),
            ("s3://minio/?endpoint=http://minio.test:9000/&region=r", "http://minio.test:9000/minio", "r"),
            ("obs://b/?region=cn-north-4", "https://b.obs.cn-north-4.myhuaweicloud.com", "cn-north-4"),
            (
                "oss://b/?endpoint=oss-cn-beijing-internal.aliyuncs.com",
                "https://b.oss-cn-beijing-internal.aliyuncs.com",
                "cn-beijing",
            ),
        ] {
            let service = Service::new(&Location::parse(location).unwrap()).unwrap();
            assert_eq!((service.url("a b/+"), service.region.as_str()), (format!("{url}/a%20b/%2B"), region));
        }
    }
}

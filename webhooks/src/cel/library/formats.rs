//! Named formats, which validate a string.

use admitd_core::k8s::names::{is_dns_label, is_dns_subdomain, is_label_key, is_label_value};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use jiff::Timestamp;
use jiff::civil::Date;

use super::urls::Url;
use super::{Library, Text};

#[derive(Clone, Debug, PartialEq, Eq)]
struct Format(String);
opaque!(Format, "kubernetes.NamedFormat");

pub(super) fn declare(env: &mut Library) {
    macro_rules! named {
        ($($name:literal)*) => {$(
            declare!(env, Function concat!("format.", $name), | | Format($name.into()));
        )*};
    }
    named!("dns1123Label" "dns1123Subdomain" "dns1035Label" "qualifiedName" "labelValue");
    named!("dns1123LabelPrefix" "dns1123SubdomainPrefix" "dns1035LabelPrefix");
    named!("uri" "uuid" "byte" "date" "datetime");
    declare!(env, Function "format.named", |name: Text| is_valid(&name, "").map(|_| Format(name.to_string())));
    declare!(env, Method "validate", |format: Format, text: Text| {
        (!is_valid(&format.0, &text)?).then(|| vec![format!("it is no valid {}", format.0)])
    });
}

/// `None` if there is no such format.
fn is_valid(format: &str, text: &str) -> Option<bool> {
    Some(match format {
        "dns1123Label" => is_dns_label(text),
        "dns1123Subdomain" => is_dns_subdomain(text),
        "dns1035Label" => is_dns_label(text) && text.starts_with(char::is_alphabetic),
        "dns1123LabelPrefix" | "dns1123SubdomainPrefix" | "dns1035LabelPrefix" => {
            let stem = text.strip_suffix('-').filter(|stem| !stem.is_empty());
            let completed = stem.map_or(text.into(), |stem| format!("{stem}a"));
            is_valid(format.trim_end_matches("Prefix"), &completed)?
        }
        "qualifiedName" => is_label_key(text),
        "labelValue" => is_label_value(text),
        "uri" => Url::parse(text).is_some(),
        "uuid" => is_uuid(text),
        "byte" => !text.is_empty() && BASE64_STANDARD.decode(text).is_ok(),
        "date" => text.parse().is_ok_and(|date: Date| date.to_string() == text),
        "datetime" => {
            text.get(10..11).is_some_and(|mark| mark.eq_ignore_ascii_case("T")) && text.parse::<Timestamp>().is_ok()
        }
        _ => return None,
    })
}

/// Each of its dashes may be left out.
fn is_uuid(text: &str) -> bool {
    let mut rest = text;
    for (index, length) in [8, 4, 4, 4, 12].into_iter().enumerate() {
        rest = rest.strip_prefix('-').filter(|_| index > 0).unwrap_or(rest);
        match rest.split_at_checked(length) {
            Some((digits, after)) if digits.bytes().all(|byte| byte.is_ascii_hexdigit()) => rest = after,
            _ => return false,
        }
    }
    rest.is_empty()
}

//! The part of OTLP's JSON encoding that we send.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

pub const SPAN_KIND_SERVER: u8 = 2;
const MAX_ATTRIBUTE_CHARS: usize = 253;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Span {
    pub trace_id: String,
    /// Empty for the first span of a trace.
    pub parent_span_id: String,
    pub span_id: String,
    pub name: Arc<str>,
    pub kind: u8,
    /// OTLP writes 64-bit numbers as strings.
    pub start_time_unix_nano: String,
    pub end_time_unix_nano: String,
    pub attributes: Vec<Attribute>,
}

#[derive(Serialize)]
pub struct Attribute {
    key: &'static str,
    value: AnyValue,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AnyValue {
    string_value: String,
}

impl Attribute {
    pub fn new(key: &'static str, value: &str) -> Self {
        let string_value = value.chars().take(MAX_ATTRIBUTE_CHARS).collect();
        Self {
            key,
            value: AnyValue { string_value },
        }
    }
}

/// The body of a call to the collector.
pub fn export_request(spans: &[Span]) -> Value {
    let service = [
        Attribute::new("service.name", "admitd"),
        Attribute::new("service.version", env!("CARGO_PKG_VERSION")),
    ];
    json!({
        "resourceSpans": [{
            "resource": {"attributes": service},
            "scopeSpans": [{"scope": {"name": "admitd"}, "spans": spans}],
        }],
    })
}

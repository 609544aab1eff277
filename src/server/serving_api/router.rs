//! The paths of the serving API.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Query, Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router, middleware};
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use serde::Serialize;
use serde_json::{Value, json};
use tower_http::set_header::SetResponseHeaderLayer;

use crate::controller::kserve::serving_api::error::HttpError;
use crate::controller::kserve::serving_api::gateways::{self, GatewayListener};
use crate::controller::kserve::serving_api::samples;
use crate::kube::Cluster;
use crate::server::scrapers::bearer_token;

struct GatewaySource {
    cluster: Cluster,
    label_selector: String,
}

#[derive(Serialize)]
struct GatewayList {
    gateways: Vec<GatewayListener>,
}

/// A map, since a struct would refuse a repeated parameter, and with an error that is not JSON.
type Parameters = HashMap<String, String>;

pub fn router(cluster: Cluster, label_selector: String) -> Router {
    let no_store = SetResponseHeaderLayer::overriding(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Router::new()
        .route("/healthz", get(health))
        .route("/readyz", get(health))
        .route("/api/v1/gateways", get(list_gateways))
        .route("/api/v1/samples/llm-d", get(sample))
        .fallback(not_found)
        .layer(middleware::map_request(only_get))
        .layer(no_store)
        .with_state(Arc::new(GatewaySource {
            cluster,
            label_selector,
        }))
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        (self.status, Json(json!({"error": self.message}))).into_response()
    }
}

async fn only_get(request: Request) -> Result<Request, HttpError> {
    if request.method() != Method::GET {
        return Err(HttpError::new(StatusCode::METHOD_NOT_ALLOWED, "only GET is served"));
    }
    Ok(request)
}

async fn not_found() -> HttpError {
    HttpError::new(StatusCode::NOT_FOUND, "there is no such path")
}

async fn health() -> Json<Value> {
    Json(json!({"status": "ok"}))
}

async fn list_gateways(
    State(source): State<Arc<GatewaySource>>,
    Query(query): Query<Parameters>,
    headers: HeaderMap,
) -> Result<Json<GatewayList>, HttpError> {
    let token = bearer_token(&headers).unwrap_or_default();
    let namespace = parameter(&query, "namespace");
    let gateways = gateways::usable(&source.cluster, token, namespace, &source.label_selector).await?;
    Ok(Json(GatewayList { gateways }))
}

async fn sample(Query(query): Query<Parameters>) -> Result<impl IntoResponse, HttpError> {
    let yaml = samples::yaml(parameter(&query, "type"), parameter(&query, "topology"))?;
    Ok(([(header::CONTENT_TYPE, "application/yaml")], yaml))
}

/// Empty if it is missing.
fn parameter<'a>(query: &'a Parameters, name: &str) -> &'a str {
    query.get(name).map_or("", String::as_str)
}

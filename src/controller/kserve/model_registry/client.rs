//! The REST API of a Kubeflow model registry. No error here quotes the token or a body.

use std::path::Path;

use admitd_core::k8s::json::{drop_nulls, get_str, slot};
use anyhow::{Context, Result, ensure};
use http::Method;
use serde_json::{Value, json};

use crate::outside::{Answer, HttpClient, form, path_segment};

/// What the registry should know of an InferenceService.
#[derive(Clone, Hash)]
pub struct Served {
    pub environment: String,
    pub name: String,
    /// That of its record, once there is one.
    pub id: Option<String>,
    pub model_id: Option<String>,
    pub version_id: Option<String>,
    pub runtime: Option<String>,
    pub url: Option<String>,
    pub is_deployed: bool,
}

pub struct Registry {
    http: HttpClient,
    root: String,
    bearer: Option<String>,
}

impl Registry {
    /// Reads the token and the CAs anew, since both are rotated.
    pub fn new(http: HttpClient, base_url: &str, token_file: Option<&Path>, ca_file: Option<&Path>) -> Result<Self> {
        let mut bearer = None;
        if let Some(path) = token_file {
            let token = std::fs::read_to_string(path).context("cannot read tokenFile")?;
            bearer = Some(format!("Bearer {}", token.trim()));
        }
        Ok(Self {
            http: http.trusting(ca_file)?,
            root: format!("{}/api/model_registry/v1alpha3", base_url.trim_end_matches('/')),
            bearer,
        })
    }

    /// Brings the record into line, and returns its id.
    pub async fn sync(&self, served: &Served) -> Result<String> {
        let environment_id = self.ensure_environment(&served.environment).await?;
        let record = match self.find_record(served, &environment_id).await? {
            Some(record) => record,
            None if served.is_deployed => self.create_record(served, &environment_id).await?,
            None => return Ok(String::new()),
        };
        // The id is a tenant's label, and could be that of anyone's record.
        ensure!(
            record["servingEnvironmentId"] == environment_id,
            "the record with that id belongs to another namespace"
        );
        let id = id_of(&record)?;
        if let Some(patch) = patch_for(&record, served) {
            self.write(Method::PATCH, &record_path(&id), patch).await?;
        }
        Ok(id)
    }

    /// The id of the serving environment of this name, which is made if need be.
    async fn ensure_environment(&self, name: &str) -> Result<String> {
        let query = form(&[("name", name)]);
        if let Some(found) = self.find(&format!("serving_environment?{query}")).await? {
            return id_of(&found);
        }
        let created = self
            .write(Method::POST, "serving_environments", json!({"name": name}))
            .await?;
        id_of(&created)
    }

    async fn find_record(&self, served: &Served, environment_id: &str) -> Result<Option<Value>> {
        if let Some(id) = &served.id {
            let record = self.find(&record_path(id)).await?;
            ensure!(record.is_some(), "the registry has no record with the id in the label");
            return Ok(record);
        }
        let query = form(&[("name", &served.name), ("parentResourceId", environment_id)]);
        self.find(&format!("inference_service?{query}")).await
    }

    async fn create_record(&self, served: &Served, environment_id: &str) -> Result<Value> {
        let mut record = json!({
            "name": served.name,
            "servingEnvironmentId": environment_id,
            "registeredModelId": served.model_id,
            "modelVersionId": served.version_id,
            "runtime": served.runtime,
            "desiredState": "DEPLOYED",
            "customProperties": {},
        });
        drop_nulls(&mut record);
        self.write(Method::POST, "inference_services", record).await
    }

    fn headers(&self) -> Vec<(&str, &str)> {
        match &self.bearer {
            Some(bearer) => vec![("authorization", bearer)],
            None => Vec::new(),
        }
    }

    /// Only a 404 means that there is none.
    async fn find(&self, path: &str) -> Result<Option<Value>> {
        let url = format!("{}/{path}", self.root);
        let answer = self.http.get(&url, &self.headers()).await?;
        if answer.status == 404 {
            return Ok(None);
        }
        accepted(answer).map(Some)
    }

    async fn write(&self, method: Method, path: &str, body: Value) -> Result<Value> {
        let url = format!("{}/{path}", self.root);
        let answer = self.http.send_json(method, &url, &self.headers(), &body).await?;
        accepted(answer)
    }
}

fn record_path(id: &str) -> String {
    format!("inference_services/{}", path_segment(id))
}

fn id_of(record: &Value) -> Result<String> {
    let id = get_str(record, &["id"]).context("the registry gave a record without an id")?;
    Ok(id.into())
}

/// What has to change in the record, if anything.
fn patch_for(record: &Value, served: &Served) -> Option<Value> {
    if !served.is_deployed {
        return Some(json!({"desiredState": "UNDEPLOYED"}));
    }
    let url = served.url.as_deref()?;
    if record["customProperties"]["url"]["string_value"] == url {
        return None;
    }
    // A patch replaces all the properties.
    let mut properties = record["customProperties"].clone();
    *slot(&mut properties, &["url"]) = json!({"metadataType": "MetadataStringValue", "string_value": url});
    Some(json!({"customProperties": properties}))
}

fn accepted(Answer { status, json }: Answer) -> Result<Value> {
    ensure!(
        (200..300).contains(&status),
        "the registry answered with status {status}"
    );
    Ok(json)
}

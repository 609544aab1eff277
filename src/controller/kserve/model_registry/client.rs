//! The REST API of a Kubeflow model registry. No error here quotes the token or a body.

use admitd_webhooks::k8s::json::{drop_nulls, slot};
use anyhow::{Context, Result, bail, ensure};
use http::Method;
use serde_json::{Value, json};

use super::ModelRegistry;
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
    outside: HttpClient,
    root: String,
    bearer: Option<String>,
}

fn id_of(record: &Value) -> Result<String> {
    record["id"]
        .as_str()
        .filter(|id| !id.is_empty())
        .map(String::from)
        .context("the registry gave a record without an id")
}

impl Registry {
    /// Reads the token and the CAs anew, since both are rotated.
    pub fn new(outside: HttpClient, base: &str, settings: &ModelRegistry) -> Result<Self> {
        let token = settings
            .token_file
            .as_ref()
            .map(|path| std::fs::read_to_string(path).context("cannot read tokenFile"))
            .transpose()?;
        Ok(Self {
            outside: outside.trusting(settings.ca_file.as_deref())?,
            root: format!("{}/api/model_registry/v1alpha3", base.trim_end_matches('/')),
            bearer: token.map(|token| format!("Bearer {}", token.trim())),
        })
    }

    /// Brings the record into line, and returns its id.
    pub async fn sync(&self, served: &Served) -> Result<String> {
        let environment = self
            .find(&format!(
                "serving_environment?{}",
                form(&[("name", &served.environment)])
            ))
            .await?;
        let environment = id_of(&match environment {
            Some(found) => found,
            None => {
                self.write(
                    Method::POST,
                    "serving_environments",
                    json!({"name": served.environment}),
                )
                .await?
            }
        })?;
        let by_name = || {
            format!(
                "inference_service?{}",
                form(&[("name", &served.name), ("parentResourceId", &environment)])
            )
        };
        let by_id = |id: &str| format!("inference_services/{}", path_segment(id));
        let record = match (
            self.find(&served.id.as_deref().map_or_else(by_name, by_id)).await?,
            &served.id,
        ) {
            (Some(record), _) => record,
            (None, Some(_)) => bail!("the registry has no record with the id in the label"),
            (None, None) if !served.is_deployed => return Ok(String::new()),
            (None, None) => {
                let mut new = json!({
                    "name": served.name,
                    "servingEnvironmentId": environment,
                    "registeredModelId": served.model_id,
                    "modelVersionId": served.version_id,
                    "runtime": served.runtime,
                    "desiredState": "DEPLOYED",
                    "customProperties": {},
                });
                drop_nulls(&mut new);
                self.write(Method::POST, "inference_services", new).await?
            }
        };
        // The id is a tenant's label, and could be that of anyone's record.
        ensure!(
            record["servingEnvironmentId"] == environment,
            "the record with that id belongs to another namespace"
        );
        let id = id_of(&record)?;
        if !served.is_deployed {
            self.write(Method::PATCH, &by_id(&id), json!({"desiredState": "UNDEPLOYED"}))
                .await?;
        } else if let Some(url) = served
            .url
            .as_ref()
            .filter(|url| record["customProperties"]["url"]["string_value"] != **url)
        {
            // A patch replaces all the properties.
            let mut properties = record["customProperties"].clone();
            *slot(&mut properties, &["url"]) = json!({"metadataType": "MetadataStringValue", "string_value": url});
            self.write(Method::PATCH, &by_id(&id), json!({"customProperties": properties}))
                .await?;
        }
        Ok(id)
    }

    fn headers(&self) -> Vec<(&str, &str)> {
        self.bearer
            .iter()
            .map(|bearer| ("authorization", bearer.as_str()))
            .collect()
    }

    /// Only a 404 means that there is none.
    async fn find(&self, path: &str) -> Result<Option<Value>> {
        let answer = self
            .outside
            .get(&format!("{}/{path}", self.root), &self.headers())
            .await?;
        if answer.status == 404 {
            Ok(None)
        } else {
            accepted(answer).map(Some)
        }
    }

    async fn write(&self, method: Method, path: &str, body: Value) -> Result<Value> {
        accepted(
            self.outside
                .send_json(method, &format!("{}/{path}", self.root), &self.headers(), &body)
                .await?,
        )
    }
}

fn accepted(Answer { status, json }: Answer) -> Result<Value> {
    ensure!(
        (200..300).contains(&status),
        "the registry answered with status {status}"
    );
    Ok(json)
}

//! NVIDIA's NGC. No error here quotes a key, a token or a body.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use futures::StreamExt;
use serde_json::{Value, json};

use crate::outside::{Answer, HttpClient, form, path_segment};

const MAX_PAGES: u64 = 100;
const CONCURRENT_LOOKUPS: usize = 8;
const MODEL_FIELDS: [&str; 7] = [
    "name",
    "displayName",
    "shortDescription",
    "namespace",
    "tags",
    "latestTag",
    "updatedDate",
];

pub struct Urls {
    pub api: String,
    pub auth: String,
    pub registry: String,
}

pub struct Ngc {
    pub outside: HttpClient,
    pub urls: Urls,
    pub key: String,
}

/// A container image in the catalog. The parts of its ID are ready to go into a path.
struct Image {
    name: String,
    id: [String; 3],
    tag: String,
}

impl Image {
    fn of(resource: &Value) -> Option<Self> {
        let tag = resource["attributes"]
            .as_array()?
            .iter()
            .find(|attribute| attribute["key"] == "latestTag")?["value"]
            .as_str()?;
        let id = resource["resourceId"]
            .as_str()?
            .split('/')
            .map(path_segment)
            .collect::<Vec<_>>()
            .try_into()
            .ok()?;
        Some(Self {
            name: resource["name"].as_str()?.into(),
            id,
            tag: path_segment(tag),
        })
    }
}

/// Whether an answer accepts the key. An error means that it does not say.
fn accepts(status: u16) -> Result<bool> {
    match status {
        200 => Ok(true),
        400..500 if status != 429 => Ok(false),
        _ => bail!("NGC answered with status {status}"),
    }
}

fn token_in(answer: &Answer) -> Result<String> {
    let token = answer.json["token"].as_str().filter(|_| answer.status == 200);
    token
        .map(|token| format!("Bearer {token}"))
        .with_context(|| format!("NGC answered with status {} and no token", answer.status))
}

impl Ngc {
    fn is_personal(&self) -> bool {
        self.key.starts_with("nvapi-")
    }

    pub async fn check_key(self) -> Result<bool> {
        let Urls { api, registry, .. } = &self.urls;
        if self.is_personal() {
            let (url, bearer) = (format!("{api}/v3/keys/get-caller-info"), format!("Bearer {}", self.key));
            return accepts(
                self.outside
                    .post_form(&url, &[("authorization", &bearer)], &[("credentials", &self.key)])
                    .await?
                    .status,
            );
        }
        // An older key can only be tried: on an image that is not embargoed here.
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("$oauthtoken:{}", self.key)));
        for Image { id, tag, .. } in self.catalog().await? {
            let id = id.join("/");
            let query = form(&[
                ("account", "$oauthtoken"),
                ("offline_token", "true"),
                ("scope", &format!("repository:{id}:pull")),
            ]);
            let mut answer = self
                .outside
                .get(&format!("{registry}/proxy_auth?{query}"), &[("authorization", &basic)])
                .await?;
            if answer.status == 200 {
                let headers = [
                    ("authorization", &*token_in(&answer)?),
                    ("accept", "application/vnd.oci.image.index.v1+json"),
                ];
                answer = self
                    .outside
                    .get(&format!("{registry}/v2/{id}/manifests/{tag}"), &headers)
                    .await?;
            }
            if answer.status != 451 {
                return accepts(answer.status);
            }
        }
        bail!("NGC offers no image to try the key on")
    }

    /// The JSON of each model by its name; of those in `only`, unless that is empty.
    pub async fn models(self, only: Vec<String>) -> Result<BTreeMap<String, String>> {
        let mut images = self.catalog().await?;
        images.retain(|image| only.is_empty() || only.contains(&image.name));
        let bearer = if self.is_personal() {
            format!("Bearer {}", self.key)
        } else {
            let url = format!("{}/token?service=ngc", self.urls.auth);
            token_in(
                &self
                    .outside
                    .get(&url, &[("authorization", &format!("ApiKey {}", self.key))])
                    .await?,
            )?
        };
        let lookups: Vec<_> = images.iter().map(|image| self.model(image, &bearer)).collect();
        let found: Vec<_> = futures::stream::iter(lookups)
            .buffered(CONCURRENT_LOOKUPS)
            .collect()
            .await;
        let models: BTreeMap<_, _> = found.into_iter().flatten().collect();
        ensure!(!models.is_empty(), "no model could be read from NGC");
        Ok(models)
    }

    async fn model(
        &self,
        Image {
            id: [org, team, image], ..
        }: &Image,
        bearer: &str,
    ) -> Option<(String, String)> {
        let url = format!(
            "{}/v2/org/{org}/team/{team}/repos/{image}?resolve-labels=true",
            self.urls.api
        );
        let model = self
            .outside
            .get(&url, &[("authorization", bearer)])
            .await
            .ok()
            .filter(|answer| answer.status == 200)?
            .json;
        // One name that cannot be a ConfigMap's key would lose all the others.
        let is_key = |name: &&str| {
            name.starts_with(char::is_alphanumeric)
                && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._".contains(&b))
        };
        let fields: Value = MODEL_FIELDS
            .into_iter()
            .map(|field| (field, model[field].clone()))
            .collect();
        Some((model["name"].as_str().filter(is_key)?.into(), fields.to_string()))
    }

    async fn catalog(&self) -> Result<Vec<Image>> {
        let mut images = Vec::new();
        for page in 0..MAX_PAGES {
            let query = form(&[(
                "q",
                &json!({"query": "orgName:nim", "page": page, "pageSize": 1000}).to_string(),
            )]);
            let Answer { status, json } = self
                .outside
                .get(
                    &format!("{}/v2/search/catalog/resources/CONTAINER?{query}", self.urls.api),
                    &[],
                )
                .await?;
            let pages = json["resultPageTotal"].as_u64().filter(|_| status == 200);
            let pages = pages.with_context(|| format!("NGC answered with status {status} and no catalog"))?;
            let containers = json["results"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|group| group["groupValue"] == "CONTAINER");
            images.extend(
                containers
                    .filter_map(|group| group["resources"].as_array())
                    .flatten()
                    .filter_map(Image::of),
            );
            if page + 1 >= pages {
                break;
            }
        }
        Ok(images)
    }
}

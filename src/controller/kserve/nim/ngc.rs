//! NVIDIA's NGC. No error here quotes a key, a token or a body.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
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
    http: HttpClient,
    urls: Urls,
    key: String,
}

/// A container image in the catalog. All but its name is ready to go into a path.
struct Image {
    name: String,
    org: String,
    team: String,
    repository: String,
    tag: String,
}

impl Image {
    fn of(resource: &Value) -> Option<Self> {
        let attributes = resource["attributes"].as_array()?;
        let latest_tag = attributes.iter().find(|attribute| attribute["key"] == "latestTag")?;
        let id: Vec<&str> = resource["resourceId"].as_str()?.split('/').collect();
        let [org, team, repository] = id[..] else {
            return None;
        };
        Some(Self {
            name: resource["name"].as_str()?.into(),
            org: path_segment(org),
            team: path_segment(team),
            repository: path_segment(repository),
            tag: path_segment(latest_tag["value"].as_str()?),
        })
    }
}

impl Ngc {
    pub fn new(http: HttpClient, urls: Urls, key: &str) -> Self {
        Self {
            http,
            urls,
            key: key.into(),
        }
    }

    fn is_personal(&self) -> bool {
        self.key.starts_with("nvapi-")
    }

    pub async fn check_key(self) -> Result<bool> {
        if self.is_personal() {
            let url = format!("{}/v3/keys/get-caller-info", self.urls.api);
            let bearer = self.bearer().await?;
            let headers = [("authorization", bearer.as_str())];
            let answer = self
                .http
                .post_form(&url, &headers, &[("credentials", &self.key)])
                .await?;
            return accepts(answer.status);
        }
        // An older key can only be tried: on an image that is not embargoed here.
        for image in self.catalog().await? {
            let status = self.try_to_pull(&image).await?;
            if status != 451 {
                return accepts(status);
            }
        }
        bail!("NGC offers no image to try the key on")
    }

    /// Logs in to the registry and asks for the image's manifest. Returns the last status.
    async fn try_to_pull(&self, image: &Image) -> Result<u16> {
        let registry = &self.urls.registry;
        let path = format!("{}/{}/{}", image.org, image.team, image.repository);
        let query = form(&[
            ("account", "$oauthtoken"),
            ("offline_token", "true"),
            ("scope", &format!("repository:{path}:pull")),
        ]);
        let url = format!("{registry}/proxy_auth?{query}");
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("$oauthtoken:{}", self.key)));
        let login = self.http.get(&url, &[("authorization", &basic)]).await?;
        if login.status != 200 {
            return Ok(login.status);
        }

        let url = format!("{registry}/v2/{path}/manifests/{}", image.tag);
        let bearer = bearer_in(&login)?;
        let headers = [
            ("authorization", bearer.as_str()),
            ("accept", "application/vnd.oci.image.index.v1+json"),
        ];
        let manifest = self.http.get(&url, &headers).await?;
        Ok(manifest.status)
    }

    /// The `authorization` header for the API.
    async fn bearer(&self) -> Result<String> {
        if self.is_personal() {
            return Ok(format!("Bearer {}", self.key));
        }
        let url = format!("{}/token?service=ngc", self.urls.auth);
        let api_key = format!("ApiKey {}", self.key);
        let answer = self.http.get(&url, &[("authorization", &api_key)]).await?;
        bearer_in(&answer)
    }

    /// The JSON of each model by its name; of those in `only`, unless that is empty.
    pub async fn models(self, only: Vec<String>) -> Result<BTreeMap<String, String>> {
        let mut images = self.catalog().await?;
        images.retain(|image| only.is_empty() || only.contains(&image.name));
        let bearer = self.bearer().await?;
        let lookups: Vec<_> = images.iter().map(|image| self.model(image, &bearer)).collect();
        let found: Vec<_> = futures::stream::iter(lookups)
            .buffered(CONCURRENT_LOOKUPS)
            .collect()
            .await;
        let models: BTreeMap<_, _> = found.into_iter().flatten().collect();
        ensure!(!models.is_empty(), "no model could be read from NGC");
        Ok(models)
    }

    /// A model's name and JSON.
    async fn model(&self, image: &Image, bearer: &str) -> Option<(String, String)> {
        let url = format!(
            "{}/v2/org/{}/team/{}/repos/{}?resolve-labels=true",
            self.urls.api, image.org, image.team, image.repository
        );
        let answer = self.http.get(&url, &[("authorization", bearer)]).await.ok()?;
        let name = answer.json["name"].as_str()?;
        // One name that cannot be a ConfigMap's key would lose all the others.
        if answer.status != 200 || !is_config_map_key(name) {
            return None;
        }
        let mut model = json!({});
        for field in MODEL_FIELDS {
            model[field] = answer.json[field].clone();
        }
        Some((name.into(), model.to_string()))
    }

    async fn catalog(&self) -> Result<Vec<Image>> {
        let mut images = Vec::new();
        for page in 0..MAX_PAGES {
            let search = json!({"query": "orgName:nim", "page": page, "pageSize": 1000});
            let query = form(&[("q", &search.to_string())]);
            let url = format!("{}/v2/search/catalog/resources/CONTAINER?{query}", self.urls.api);
            let Answer { status, json } = self.http.get(&url, &[]).await?;
            let pages = match json["resultPageTotal"].as_u64() {
                Some(pages) if status == 200 => pages,
                _ => bail!("NGC answered with status {status} and no catalog"),
            };
            images.extend(images_in(&json));
            if page + 1 >= pages {
                break;
            }
        }
        Ok(images)
    }
}

fn images_in(page: &Value) -> Vec<Image> {
    let mut images = Vec::new();
    for group in page["results"].as_array().into_iter().flatten() {
        if group["groupValue"] == "CONTAINER"
            && let Some(resources) = group["resources"].as_array()
        {
            images.extend(resources.iter().filter_map(Image::of));
        }
    }
    images
}

/// Whether an answer accepts the key. An error means that it does not say.
fn accepts(status: u16) -> Result<bool> {
    match status {
        200 => Ok(true),
        400..500 if status != 429 => Ok(false),
        _ => bail!("NGC answered with status {status}"),
    }
}

fn bearer_in(answer: &Answer) -> Result<String> {
    match answer.json["token"].as_str() {
        Some(token) if answer.status == 200 => Ok(format!("Bearer {token}")),
        _ => bail!("NGC answered with status {} and no token", answer.status),
    }
}

fn is_config_map_key(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    name.starts_with(char::is_alphanumeric) && name.bytes().all(is_allowed)
}

//! Listing sets of objects.

mod items;

use std::time::Duration;

use futures::{AsyncBufRead, AsyncBufReadExt};
use kube::api::ListParams;
use serde::Deserialize;

use self::items::ItemSplitter;
use super::client::Cluster;
use super::collection::Collection;
use super::error::{ApiError, ApiResult, decode, within};

pub(crate) const PAGE_SIZE: u32 = 500;
/// How long a list may pause. A page of large objects takes as long as it takes.
const STALL: Duration = Duration::from_secs(30);

/// What a list says beside its items.
pub struct Listed {
    /// The kind of its items.
    pub kind: String,
    pub version: u64,
    continue_token: Option<String>,
}

impl Cluster {
    /// A consistent list. `each` gets the JSON of one object at a time.
    pub async fn list(&self, of: &Collection, each: impl FnMut(&str)) -> ApiResult<Listed> {
        self.list_in_pages(of, PAGE_SIZE, each).await
    }

    pub(super) async fn list_in_pages(
        &self,
        of: &Collection,
        page_size: u32,
        mut each: impl FnMut(&str),
    ) -> ApiResult<Listed> {
        let mut page = self.page(of, page_size, None, &mut each).await?;
        while page.continue_token.is_some() {
            page = self.page(of, page_size, page.continue_token, &mut each).await?;
        }
        Ok(page)
    }

    /// The version that a list would have now, at the cost of one object's metadata.
    pub(super) async fn current_version(&self, of: &Collection) -> ApiResult<u64> {
        let page = self.page(&of.clone().metadata(), 1, None, |_| {}).await?;
        Ok(page.version)
    }

    async fn page(
        &self,
        of: &Collection,
        size: u32,
        continue_token: Option<String>,
        each: impl FnMut(&str),
    ) -> ApiResult<Listed> {
        let params = ListParams {
            label_selector: of.label_selector(),
            field_selector: of.field_selector(),
            limit: Some(size),
            continue_token,
            ..ListParams::default()
        };
        let call = if of.metadata_only {
            of.request().list_metadata(&params)
        } else {
            of.request().list(&params)
        };
        let body = self.pool.send(call, STALL).await?;
        read_page(body, each).await
    }
}

async fn read_page(mut body: impl AsyncBufRead + Unpin, mut each: impl FnMut(&str)) -> ApiResult<Listed> {
    #[derive(Deserialize)]
    struct Envelope {
        #[serde(default)]
        kind: String,
        metadata: Metadata,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Metadata {
        resource_version: String,
        r#continue: String,
    }

    let mut splitter = ItemSplitter::default();
    loop {
        let chunk = within(STALL, body.fill_buf()).await?.map_err(ApiError::unanswered)?;
        if chunk.is_empty() {
            break;
        }
        splitter.feed(chunk, |item| each(&String::from_utf8_lossy(item)));
        let length = chunk.len();
        body.consume_unpin(length);
    }
    let Envelope { kind, metadata } = decode(&String::from_utf8_lossy(&splitter.into_envelope()))?;
    Ok(Listed {
        kind: kind.trim_end_matches("List").into(),
        version: metadata.resource_version.parse().unwrap_or(0),
        continue_token: Some(metadata.r#continue).filter(|token| !token.is_empty()),
    })
}

//! GETs by name on behalf of tenants, who choose how many there are and how large their answers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use admitd_core::admission::review;
use admitd_core::k8s::resource::{Key, Resource};
use k8s_openapi::api::authentication::v1::UserInfo;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until};

use crate::kube::access::Action;
use crate::kube::{ApiResult, Cluster, Collection, decode};

const CONCURRENT: usize = 32;
/// One object's JSON can take 9 MB.
const CONCURRENT_LARGE: usize = 2;
/// While reviews queue up for one object, this lets more of them share each GET.
const BETWEEN_GETS: Duration = Duration::from_millis(8);

type Target = (Collection, String);
type Answer = ApiResult<Option<Arc<str>>>;
/// The latest answer about one object, and when it was asked for. It is locked during a GET.
type Latest = Arc<tokio::sync::Mutex<Option<(Instant, Answer)>>>;

pub struct Lookups {
    cluster: Cluster,
    permits: Semaphore,
    large_answers: Semaphore,
    /// Only objects that someone is asking for.
    wanted: Mutex<HashMap<Target, Latest>>,
}

impl Lookups {
    pub fn new(cluster: Cluster) -> Self {
        Self {
            cluster,
            permits: Semaphore::new(CONCURRENT),
            large_answers: Semaphore::new(CONCURRENT_LARGE),
            wanted: Mutex::default(),
        }
    }

    /// An object's JSON, from a GET that began after this call. Those who wait for one object share the next GET.
    pub async fn get(&self, at: Collection, name: &str) -> Answer {
        let asked = Instant::now();
        let interest = Interest::new(self, (at.clone(), name.into()));
        let mut latest = interest.latest.lock().await;
        if let Some((started, answer)) = &*latest {
            if *started > asked {
                return answer.clone();
            }
            sleep_until(*started + BETWEEN_GETS).await;
        }
        let _permit = self.permits.acquire().await;
        let started = Instant::now();
        let text = self.cluster.get_limited(&at, name, Some(&self.large_answers)).await;
        let answer = text.map(|text| text.map(Arc::from));
        *latest = Some((started, answer.clone()));
        answer
    }

    /// Whether `user` may do `verb` to an object; to all of `resource` if the key is empty.
    pub async fn allows(
        &self,
        user: &review::UserInfo<'_>,
        verb: &str,
        resource: &Resource,
        key: &Key,
    ) -> ApiResult<bool> {
        let user = UserInfo {
            username: Some(user.username.to_string()),
            uid: Some(user.uid.to_string()),
            groups: Some(user.groups.clone()),
            extra: user.extra.map(|extra| decode(extra.get())).transpose()?,
        };
        let action = Action::OnResource {
            verb,
            resource,
            namespace: &key.namespace,
            name: Some(key.name.as_str()).filter(|name| !name.is_empty()),
        };
        let _permit = self.permits.acquire().await;
        self.cluster.allows(user, action).await
    }
}

/// Keeps an object among the wanted ones.
struct Interest<'a> {
    lookups: &'a Lookups,
    target: Target,
    latest: Latest,
}

impl<'a> Interest<'a> {
    fn new(lookups: &'a Lookups, target: Target) -> Self {
        let latest = lookups.wanted.lock().entry(target.clone()).or_default().clone();
        Self {
            lookups,
            target,
            latest,
        }
    }
}

impl Drop for Interest<'_> {
    fn drop(&mut self) {
        let mut wanted = self.lookups.wanted.lock();
        // Under the lock, so that of two who leave together, the second sees that it is the last.
        drop(std::mem::take(&mut self.latest));
        if wanted
            .get(&self.target)
            .is_some_and(|latest| Arc::strong_count(latest) == 1)
        {
            wanted.remove(&self.target);
        }
    }
}

#[cfg(test)]
mod tests {
    use admitd_core::k8s::core::CONFIG_MAPS;
    use admitd_testkit::objects::config_map;
    use admitd_testkit::{ControlPlane, wait_until};
    use futures::future::join_all;
    use serde_json::json;

    use super::*;
    use crate::kube::testing::connect;

    #[tokio::test]
    async fn those_who_wait_share_a_get_but_nobody_gets_an_old_answer() {
        let plane = ControlPlane::bare();
        let lookups = Lookups::new(connect(plane.kubeconfig("admitd")).await);
        let get = || lookups.get(Collection::of(&CONFIG_MAPS).within("team"), "large");
        for answer in join_all((0..50).map(|_| get())).await {
            assert_eq!(answer.unwrap(), None);
        }

        let value = "x".repeat(900_000);
        plane.create(&config_map("team", "large", json!({"key": value}))).ok();
        assert!(get().await.unwrap().unwrap().contains(&value));
        wait_until("the audit log", || {
            plane.audit_log().iter().any(|event| event.code == 200)
        });
        assert_eq!(plane.audit_log().iter().filter(|event| event.code == 404).count(), 2);
        assert!(lookups.wanted.lock().is_empty());
    }
}

//! Asking the API server who the owner of a token is, and what a user may do.

use admitd_core::k8s::resource::Resource;
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, UserInfo};
use k8s_openapi::api::authorization::v1::{
    NonResourceAttributes, ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};

use super::client::Cluster;
use super::collection::Collection;
use super::error::{ApiResult, decode};
use super::permission::Permission;

const TOKEN_REVIEWS: Resource =
    Resource::built_in("authentication.k8s.io", "tokenreviews", "TokenReview").cluster_scoped();
const ACCESS_REVIEWS: Resource =
    Resource::built_in("authorization.k8s.io", "subjectaccessreviews", "SubjectAccessReview").cluster_scoped();

pub fn permissions() -> Vec<Permission> {
    vec![
        Permission::new(&TOKEN_REVIEWS, &["create"]),
        Permission::new(&ACCESS_REVIEWS, &["create"]),
    ]
}

/// Something that a user may be allowed to do.
pub enum Action<'a> {
    OnResource {
        verb: &'a str,
        resource: &'a Resource,
        namespace: &'a str,
        /// `None` asks about every object.
        name: Option<&'a str>,
    },
    Described(&'a ResourceAttributes),
    /// A GET of a path that is no resource, such as `/metrics`.
    GetPath(&'a str),
}

impl Cluster {
    /// The owner of a bearer token, if it is valid.
    pub async fn authenticate(&self, token: &str) -> ApiResult<Option<UserInfo>> {
        if token.is_empty() {
            return Ok(None);
        }
        let review = TokenReview {
            spec: TokenReviewSpec {
                token: Some(token.into()),
                audiences: None,
            },
            ..Default::default()
        };
        let answer = self.swap(&Collection::of(&TOKEN_REVIEWS), &review).await?;
        let status = decode::<TokenReview>(&answer)?.status.unwrap_or_default();
        Ok(status.user.filter(|_| status.authenticated == Some(true)))
    }

    /// Whether the cluster's authorizers let `user` do `action`.
    pub async fn allows(&self, user: UserInfo, action: Action<'_>) -> ApiResult<bool> {
        let mut spec = SubjectAccessReviewSpec {
            user: user.username,
            uid: user.uid,
            groups: user.groups,
            extra: user.extra,
            ..Default::default()
        };
        match action {
            Action::OnResource {
                verb,
                resource,
                namespace,
                name,
            } => {
                // RBAC writes a subresource after its resource, as in `workloads/status`.
                let mut path = resource.plural.split('/').map(String::from);
                spec.resource_attributes = Some(ResourceAttributes {
                    verb: Some(verb.into()),
                    group: Some(resource.group.into()),
                    resource: path.next(),
                    subresource: path.next(),
                    namespace: Some(namespace.into()),
                    name: name.map(String::from),
                    ..Default::default()
                });
            }
            Action::Described(attributes) => spec.resource_attributes = Some(attributes.clone()),
            Action::GetPath(path) => {
                spec.non_resource_attributes = Some(NonResourceAttributes {
                    verb: Some("get".into()),
                    path: Some(path.into()),
                });
            }
        }
        let review = SubjectAccessReview {
            spec,
            ..Default::default()
        };
        let answer = self.swap(&Collection::of(&ACCESS_REVIEWS), &review).await?;
        let status = decode::<SubjectAccessReview>(&answer)?.status;
        Ok(status.is_some_and(|status| status.allowed))
    }
}

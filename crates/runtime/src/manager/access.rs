//! Asks the API server who a caller is and whether they may read a path.

use http::{HeaderMap, StatusCode, header::AUTHORIZATION};
use k8s_openapi::api::{
    authentication::v1::{TokenReview, TokenReviewSpec},
    authorization::v1::{NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
};
use kube::{Api, api::PostParams};

use crate::{Cluster, Error};

pub(super) async fn may_get(cluster: &Cluster, headers: &HeaderMap, path: &str) -> Result<(), StatusCode> {
    let header = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let token = header.filter(|(scheme, token)| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty());
    let (_, token) = token.ok_or(StatusCode::UNAUTHORIZED)?;
    let unanswered = |error: kube::Error| {
        tracing::warn!(error = %Error::from(error), "a metrics request could not be checked");
        StatusCode::INTERNAL_SERVER_ERROR
    };

    let spec = TokenReviewSpec { token: token.to_owned().into(), audiences: None };
    let review = TokenReview { spec, ..TokenReview::default() };
    let review =
        Api::all(cluster.client()).create(&PostParams::default(), &review).await.map_err(unanswered)?;
    let user =
        review.status.filter(|status| status.authenticated == Some(true)).and_then(|status| status.user);
    let user = user.ok_or(StatusCode::UNAUTHORIZED)?;

    let spec = SubjectAccessReviewSpec {
        user: user.username,
        uid: user.uid,
        groups: user.groups,
        extra: user.extra,
        non_resource_attributes: Some(NonResourceAttributes {
            path: Some(path.into()),
            verb: Some("get".into()),
        }),
        resource_attributes: None,
    };
    let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
    let review =
        Api::all(cluster.client()).create(&PostParams::default(), &review).await.map_err(unanswered)?;
    if review.status.is_some_and(|status| status.allowed) { Ok(()) } else { Err(StatusCode::FORBIDDEN) }
}

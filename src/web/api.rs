//! The REST API, and the OpenAPI description that is made from it.

use axum::body::Body;
use axum::extract::{Path, RawQuery};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::{IntoParams, OpenApi, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Node;
use super::access::{Administrator, Caller};
use super::error::Answer;
use super::requests::{self, JobId, LARGEST_PAGE, ResendRequest, RetryRequest, Search};
use crate::admin::Status;
use crate::failure::Failure;
use crate::jobs::{AuditEntry, Filter, JobDetail, JobState, JobSummary, Retried};

#[derive(OpenApi)]
#[openapi(info(title = "suvnode"), components(schemas(JobState)), security(("token" = [])))]
struct Description;

pub fn routes() -> Router<Node> {
    let (router, mut description) = OpenApiRouter::with_openapi(Description::openapi())
        .routes(routes!(list))
        .routes(routes!(show))
        .routes(routes!(download))
        .routes(routes!(retry))
        .routes(routes!(resend))
        .routes(routes!(cancel))
        .routes(routes!(purge))
        .routes(routes!(prioritise))
        .routes(routes!(pause))
        .routes(routes!(resume))
        .routes(routes!(export))
        .routes(routes!(status))
        .routes(routes!(audit))
        .split_for_parts();
    let scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description.components.get_or_insert_default().add_security_scheme("token", scheme);
    router.route("/api/v1/openapi.json", get(async move || Json(description)))
}

#[derive(utoipa::IntoResponses)]
#[expect(dead_code, reason = "it only describes `Refusal`")]
enum Refused {
    /// Refused, with a stable code and the remedy
    #[response(status = "4XX")]
    Request(#[to_schema] Failure),
    /// The database or the spool is away
    #[response(status = "5XX")]
    Node(#[to_schema] Failure),
}

#[derive(Serialize, ToSchema)]
struct JobPage {
    jobs: Vec<JobSummary>,
    /// The path of the next page; null on the last.
    next: Option<String>,
}

/// Find jobs, the newest first
#[utoipa::path(get, path = "/api/v1/jobs",
    params(Filter, ("limit" = Option<u32>, Query, description = "Default 50", minimum = 1, maximum = 1000)),
    responses((status = OK, description = "A page of jobs", body = JobPage), Refused))]
async fn list(caller: Caller, search: Search) -> Answer<Json<JobPage>> {
    let (jobs, next) = search.page(&caller).await?;
    Ok(Json(JobPage { jobs, next: next.map(|query| format!("/api/v1/jobs?{query}")) }))
}

/// One job: its series, report, deliveries and history
#[utoipa::path(get, path = "/api/v1/jobs/{id}", params(("id" = i64, Path)),
    responses((status = OK, description = "The job", body = JobDetail), Refused))]
async fn show(caller: Caller, JobId(id): JobId) -> Answer<Json<JobDetail>> {
    Ok(Json(caller.admin().show(id).await?))
}

/// One of a job's result files
#[utoipa::path(get, path = "/api/v1/jobs/{id}/files/{name}", params(("id" = i64, Path), ("name" = String, Path)),
    responses((status = OK, description = "The file", content(("application/dicom"), ("image/png"), ("application/json"))), Refused))]
async fn download(caller: Caller, JobId(id): JobId, path: Path<(String, String)>) -> Answer {
    let (_, name) = path.0;
    let bytes = caller.admin().download(id, &name).await?;
    let (kind, disposition) = match name.rsplit('.').next() {
        Some("png") => ("image/png", "inline"),
        Some("json") => ("application/json", "attachment"),
        _ => ("application/dicom", "attachment"),
    };
    // The name is that of a result, and so is our own.
    Ok((
        [
            (CONTENT_TYPE, kind.into()),
            (CONTENT_DISPOSITION, format!("{disposition}; filename=\"job-{id}-{name}\"")),
        ],
        bytes,
    )
        .into_response())
}

/// Run a job again, with corrections or other recipes
#[utoipa::path(post, path = "/api/v1/jobs/{id}/retry", params(("id" = i64, Path)), request_body = Option<RetryRequest>,
    responses((status = OK, description = "What was started", body = Retried), Refused))]
async fn retry(Administrator(caller): Administrator, JobId(id): JobId, body: Bytes) -> Answer<Json<Retried>> {
    Ok(Json(caller.admin().retry(id, &requests::json::<RetryRequest>(&body)?.checked()?).await?))
}

/// Send a job's results again, as they are
#[utoipa::path(post, path = "/api/v1/jobs/{id}/resend", params(("id" = i64, Path)), request_body = Option<ResendRequest>,
    responses((status = OK, description = "What was started", body = Retried), Refused))]
async fn resend(
    Administrator(caller): Administrator,
    JobId(id): JobId,
    body: Bytes,
) -> Answer<Json<Retried>> {
    let ResendRequest { destination } = requests::json(&body)?;
    Ok(Json(Retried::Resending(caller.admin().resend(id, destination.as_deref()).await?)))
}

fn done(outcome: Result<(), Failure>) -> Answer<StatusCode> {
    Ok(outcome.map(|()| StatusCode::NO_CONTENT)?)
}

/// Stop a job, and give up its deliveries
#[utoipa::path(post, path = "/api/v1/jobs/{id}/cancel", params(("id" = i64, Path)),
    responses((status = NO_CONTENT, description = "Done"), Refused))]
async fn cancel(Administrator(caller): Administrator, JobId(id): JobId) -> Answer<StatusCode> {
    done(caller.admin().cancel(id).await)
}

/// Delete the images and results of a job's study
#[utoipa::path(post, path = "/api/v1/jobs/{id}/purge", params(("id" = i64, Path)),
    responses((status = NO_CONTENT, description = "Done"), Refused))]
async fn purge(Administrator(caller): Administrator, JobId(id): JobId) -> Answer<StatusCode> {
    done(caller.admin().purge(id).await)
}

/// Let a job that has not started go first
#[utoipa::path(post, path = "/api/v1/jobs/{id}/prioritise", params(("id" = i64, Path)),
    responses((status = NO_CONTENT, description = "Done"), Refused))]
async fn prioritise(Administrator(caller): Administrator, JobId(id): JobId) -> Answer<StatusCode> {
    done(caller.admin().raise_priority(id).await)
}

/// Start no more jobs
#[utoipa::path(post, path = "/api/v1/queue/pause", responses((status = NO_CONTENT, description = "Done"), Refused))]
async fn pause(Administrator(caller): Administrator) -> Answer<StatusCode> {
    done(caller.admin().set_paused(true).await)
}

/// Start jobs again
#[utoipa::path(post, path = "/api/v1/queue/resume", responses((status = NO_CONTENT, description = "Done"), Refused))]
async fn resume(Administrator(caller): Administrator) -> Answer<StatusCode> {
    done(caller.admin().set_paused(false).await)
}

/// The measurements of every job that is found
#[utoipa::path(get, path = "/api/v1/measurements.csv", params(Filter),
    responses((status = OK, description = "A row for each organ and lesion", content_type = "text/csv"), Refused))]
async fn export(caller: Caller, search: Search) -> Answer {
    csv(&caller, search, "").await
}

pub async fn csv(caller: &Caller, search: Search, prefix: &str) -> Answer {
    let pieces = stream::iter([Ok(prefix.into())]).chain(caller.admin().export(search.filter).await?);
    let headers = [
        (CONTENT_TYPE, "text/csv; charset=utf-8"),
        (CONTENT_DISPOSITION, "attachment; filename=\"measurements.csv\""),
    ];
    Ok((headers, Body::from_stream(pieces)).into_response())
}

/// The queue, the destinations and the processes
#[utoipa::path(get, path = "/api/v1/status", responses((status = OK, description = "The status", body = Status), Refused))]
async fn status(caller: Caller) -> Answer<Json<Status>> {
    Ok(Json(Status::read(&caller.node.database, &caller.node.config).await?))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AuditQuery {
    /// Only for this job
    pub job: Option<i64>,
    /// Only entries with a lower ID: the next page
    pub before: Option<i64>,
    /// Default 100, and at most 1000
    limit: Option<u32>,
}

impl AuditQuery {
    pub async fn answer(caller: &Caller, query: Option<String>) -> Answer<(Self, Vec<AuditEntry>)> {
        let query: Self = requests::fields(query.unwrap_or_default().as_bytes())?;
        let entries = caller
            .admin()
            .audit_trail(query.job, query.before, query.limit.unwrap_or(100).min(LARGEST_PAGE))
            .await?;
        Ok((query, entries))
    }
}

/// Who viewed or changed what, the newest first
#[utoipa::path(get, path = "/api/v1/audit", params(AuditQuery),
    responses((status = OK, description = "The entries", body = Vec<AuditEntry>), Refused))]
async fn audit(
    Administrator(caller): Administrator,
    RawQuery(query): RawQuery,
) -> Answer<Json<Vec<AuditEntry>>> {
    Ok(Json(AuditQuery::answer(&caller, query).await?.1))
}

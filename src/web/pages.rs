//! The dashboard's pages. The templates escape every value, and the pages hold no script of their own.

use askama::Template;
use axum::Router;
use axum::extract::RawQuery;
use axum::http::header::CONTENT_TYPE;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use bytesize::ByteSize;
use chrono::{DateTime, Local, Utc};
use clap::ValueEnum;

use super::Node;
use super::access::{Administrator, Caller};
use super::api::{self, AuditQuery};
use super::error::{Answer, Refusal};
use super::requests::{JobId, Search};
use crate::admin::Status;
use crate::config::Access;
use crate::failure::Failure;
use crate::jobs::{AuditEntry, JobDetail, JobState, JobSummary};
use crate::results::{EncodeError, Report};

const LESIONS_SHOWN: usize = 200;

pub fn routes() -> Router<Node> {
    let asset = |kind: &'static str, text: &'static str| get(async move || ([(CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/", get(jobs))
        .route("/jobs/{id}", get(async |caller, JobId(id)| job_page(&caller, id, None).await))
        .route("/audit", get(audit))
        // Excel needs the byte order mark to read other scripts.
        .route("/measurements.csv", get(async |caller, search| api::csv(&caller, search, "\u{feff}").await))
        .route("/assets/style.css", asset("text/css; charset=utf-8", include_str!("assets/style.css")))
        .route("/assets/live.js", asset("text/javascript; charset=utf-8", include_str!("assets/live.js")))
        .route("/assets/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
}

pub fn render(page: &impl Template) -> Response {
    match page.render() {
        Ok(html) => Html(html).into_response(),
        Err(error) => Refusal::from(EncodeError::EncodingFailed("a page", error.to_string())).into_response(),
    }
}

/// What surrounds every page.
#[derive(Default)]
pub struct Frame {
    /// Set if there is a session to end.
    pub who: Option<String>,
    pub may_read: bool,
    pub may_change: bool,
}

impl Frame {
    fn of(caller: &Caller) -> Self {
        let who = (!caller.node.config.http.tokens.is_empty()).then(|| caller.actor.who.clone());
        Self { who, may_read: true, may_change: caller.access == Access::Admin }
    }

    fn time(&self, at: &DateTime<Utc>) -> String {
        at.with_timezone(&Local).format("%F %T").to_string()
    }

    fn age(&self, seconds: &f64) -> String {
        match *seconds {
            ..90.0 => format!("{seconds:.0} s"),
            ..5400.0 => format!("{:.0} min", seconds / 60.0),
            _ => format!("{:.0} h", seconds / 3600.0),
        }
    }

    fn bytes(&self, bytes: &u64) -> String {
        ByteSize(*bytes).to_string()
    }

    fn name(&self, written: &str) -> String {
        written.split('^').filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ")
    }
}

#[derive(Template)]
#[template(path = "jobs.html")]
struct Jobs {
    frame: Frame,
    search: Search,
    jobs: Vec<JobSummary>,
    next: Option<String>,
    status: Status,
    states: &'static [JobState],
}

async fn jobs(caller: Caller, search: Search) -> Answer {
    let (page, status) =
        tokio::join!(search.page(&caller), Status::read(&caller.node.database, &caller.node.config));
    let (jobs, next) = page?;
    Ok(render(&Jobs {
        frame: Frame::of(&caller),
        search,
        jobs,
        next,
        status: status?,
        states: JobState::value_variants(),
    }))
}

#[derive(Template)]
#[template(path = "job.html")]
struct Job {
    frame: Frame,
    job: JobDetail,
    report: Option<Report>,
    recipes: Vec<String>,
    destinations: Vec<String>,
    /// Why the action that led here was refused.
    refusal: Option<Failure>,
}

impl Job {
    fn is(&self, states: &str) -> bool {
        states.split(' ').any(|state| state == self.job.summary.state.to_string())
    }

    fn pictures(&self) -> impl Iterator<Item = &String> {
        self.job.files.iter().filter(|name| name.ends_with(".png"))
    }
}

pub async fn job_page(caller: &Caller, id: i64, refusal: Option<Failure>) -> Answer {
    let (job, recipes) = (caller.admin().show(id).await?, caller.admin().recipes().await?);
    let destinations =
        caller.node.config.destinations.iter().map(|destination| destination.name.clone()).collect();
    Ok(render(&Job {
        frame: Frame::of(caller),
        report: job.parsed_report(),
        job,
        recipes,
        destinations,
        refusal,
    }))
}

#[derive(Template)]
#[template(path = "audit.html")]
struct Audit {
    frame: Frame,
    job: Option<i64>,
    entries: Vec<AuditEntry>,
}

async fn audit(Administrator(caller): Administrator, RawQuery(query): RawQuery) -> Answer {
    let (query, entries) = AuditQuery::answer(&caller, query).await?;
    Ok(render(&Audit { frame: Frame::of(&caller), job: query.job, entries }))
}

#[derive(Template)]
#[template(path = "problem.html")]
struct Problem<'a> {
    frame: Frame,
    failure: &'a Failure,
}

pub fn problem(failure: &Failure) -> Response {
    render(&Problem { frame: Frame::default(), failure })
}

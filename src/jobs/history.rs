//! One job, as an administrator reads it.

use chrono::{DateTime, Utc};
use serde::Serialize;
use sqlx::types::Json;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Database, DatabaseError, Filter, JobSummary, Result};
use crate::failure::Failure;
use crate::results::Report;
use crate::scan::suv::Corrections;
use crate::study::Choice;

#[derive(Serialize, ToSchema)]
pub struct JobDetail {
    #[serde(flatten)]
    pub summary: JobSummary,
    pub replaces: Option<i64>,
    /// The series that were chosen and passed over, and the recipes.
    #[schema(value_type = Option<Object>)]
    pub choice: Option<Json<Choice>>,
    #[schema(value_type = Object)]
    pub corrections: Json<Corrections>,
    pub lost_tries: i32,
    pub has_files: bool,
    /// The results that can be downloaded.
    pub files: Vec<String>,
    /// The content of `report.json`.
    pub report: Option<serde_json::Value>,
    pub deliveries: Vec<DeliveryLine>,
    pub events: Vec<Event>,
}

/// One result, or all the source objects that fared alike.
#[derive(Serialize, ToSchema)]
pub struct DeliveryLine {
    pub destination: String,
    pub name: String,
    pub files: i64,
    pub state: String,
    pub tries: i32,
    #[schema(value_type = Option<Failure>)]
    pub remark: Option<Json<Failure>>,
}

#[derive(Serialize, ToSchema)]
pub struct Event {
    pub at: DateTime<Utc>,
    pub text: String,
}

impl JobDetail {
    pub fn parsed_report(&self) -> Option<Report> {
        serde_json::from_value(self.report.clone()?).ok()
    }
}

impl Database {
    pub async fn result_key(&self, job_id: i64, name: &str) -> Result<Uuid> {
        let key = sqlx::query_scalar!(
            "select spool_key from results where job_id = $1 and name = $2",
            job_id,
            name
        );
        key.fetch_optional(&self.pool).await?.flatten().ok_or(DatabaseError::NoResults(job_id))
    }

    /// Those of these jobs that have a report, each with it.
    pub async fn reports(&self, job_ids: &[i64]) -> Result<Vec<(i64, Report)>> {
        let rows = sqlx::query!(
            r#"select id, report as "report!: Json<Report>" from jobs where id = any ($1) and report is not null"#,
            job_ids
        );
        Ok(rows.fetch_all(&self.pool).await?.into_iter().map(|row| (row.id, row.report.0)).collect())
    }

    pub async fn job_summary(&self, id: i64) -> Result<JobSummary> {
        self.jobs(&Filter { id: Some(id), ..Filter::default() }, 1)
            .await?
            .pop()
            .ok_or(DatabaseError::JobNotFound(id))
    }

    pub async fn job(&self, id: i64) -> Result<JobDetail> {
        let summary = self.job_summary(id).await?;
        let files = sqlx::query_scalar!(
            "select name from results where job_id = $1 and spool_key is not null order by id",
            id
        );
        let job = sqlx::query!(
            r#"select study_id, replaces, choice as "choice: Json<Choice>", corrections as "corrections: Json<Corrections>", lost_tries, has_files, report
               from jobs join studies on studies.id = study_id where jobs.id = $1"#,
            id,
        );
        let job = job.fetch_one(&self.pool).await?;
        let deliveries = sqlx::query_as!(
            DeliveryLine,
            r#"select destination, case when job_id is null then 'source objects' else name end as "name!", count(*) as "files!",
                      state::text as "state!", max(tries) as "tries!", remark as "remark: _"
               from deliveries where study_id = $1 and (job_id = $2 or job_id is null)
               group by destination, 2, state, remark order by destination, min(id)"#,
            job.study_id,
            id,
        );
        let events =
            sqlx::query_as!(Event, "select at, text from job_events where job_id = $1 order by id", id);
        Ok(JobDetail {
            summary,
            replaces: job.replaces,
            choice: job.choice,
            corrections: job.corrections,
            lost_tries: job.lost_tries,
            has_files: job.has_files,
            files: files.fetch_all(&self.pool).await?,
            report: job.report,
            deliveries: deliveries.fetch_all(&self.pool).await?,
            events: events.fetch_all(&self.pool).await?,
        })
    }
}

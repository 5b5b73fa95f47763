//! Jobs as an administrator reads them.

use chrono::{DateTime, Utc};
use serde::Serialize;
use sqlx::types::Json;

use super::{Database, DatabaseError, JobState, Result};
use crate::failure::Failure;
use crate::progress::StageTime;
use crate::scan::suv::Corrections;
use crate::study::{Choice, SeriesName};

#[derive(Serialize)]
pub struct JobSummary {
    pub id: i64,
    pub state: JobState,
    pub revision: i32,
    pub created_at: DateTime<Utc>,
    pub patient_id: String,
    pub accession_number: String,
    pub study_uid: String,
    pub sender: String,
    /// `None` while the study has no usable PET.
    pub pet: Option<Json<SeriesName>>,
    pub ct: Option<Json<SeriesName>>,
    pub provider: Option<String>,
    pub headline: Option<String>,
    /// Why it waits, failed or was skipped, or else what holds up a delivery.
    pub reason: Option<Json<Failure>>,
    pub timings: Json<Vec<StageTime>>,
}

#[derive(Serialize)]
pub struct JobDetail {
    #[serde(flatten)]
    pub summary: JobSummary,
    pub replaces: Option<i64>,
    pub choice: Option<Json<Choice>>,
    pub corrections: Json<Corrections>,
    pub lost_tries: i32,
    pub has_files: bool,
    pub report: Option<serde_json::Value>,
    pub deliveries: Vec<DeliveryLine>,
    pub events: Vec<Event>,
}

/// One result, or all the source objects that fared alike.
#[derive(Serialize)]
pub struct DeliveryLine {
    pub destination: String,
    pub name: String,
    pub files: i64,
    pub state: String,
    pub tries: i32,
    pub remark: Option<Json<Failure>>,
}

#[derive(Serialize)]
pub struct Event {
    pub at: DateTime<Utc>,
    pub text: String,
}

impl Database {
    /// The newest first.
    pub async fn jobs(&self, state: Option<JobState>, limit: u32) -> Result<Vec<JobSummary>> {
        self.summaries(i64::MAX, state, limit).await
    }

    async fn summaries(&self, newest: i64, state: Option<JobState>, limit: u32) -> Result<Vec<JobSummary>> {
        let jobs = sqlx::query_as!(
            JobSummary,
            r#"select jobs.id, state as "state: _", revision, created_at, patient_id, accession_number, uid as study_uid, sender,
                      choice -> 'pet' as "pet: _", nullif(choice -> 'ct', 'null') as "ct: _",
                      report -> 'provider' ->> 'name' as provider, report ->> 'headline' as headline, timings as "timings: _",
                      coalesce(reason, (
                          select jsonb_set(remark, '{message}', to_jsonb(destination || ': ' || (remark ->> 'message')))
                          from deliveries
                          where deliveries.study_id = studies.id and (job_id = jobs.id or job_id is null)
                            and deliveries.state in ('pending', 'committing', 'failed') and remark is not null limit 1
                      )) as "reason: _"
               from jobs join studies on studies.id = study_id
               where jobs.id <= $1 and ($2::job_state is null or state = $2) order by jobs.id desc limit $3"#,
            newest,
            state as Option<JobState>,
            i64::from(limit),
        );
        Ok(jobs.fetch_all(&self.pool).await?)
    }

    pub async fn job(&self, id: i64) -> Result<JobDetail> {
        let summary = self
            .summaries(id, None, 1)
            .await?
            .pop()
            .filter(|job| job.id == id)
            .ok_or(DatabaseError::JobNotFound(id))?;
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
            report: job.report,
            deliveries: deliveries.fetch_all(&self.pool).await?,
            events: events.fetch_all(&self.pool).await?,
        })
    }
}

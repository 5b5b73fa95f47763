//! Finds jobs. Every condition has an index, so a search costs its page and not the history.

use chrono::{DateTime, Local, NaiveDate, NaiveTime, TimeZone, Utc};
use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use utoipa::{IntoParams, ToSchema};

use super::{Database, JobProgress, JobState, LEASE, Result};
use crate::failure::{Failure, reported_as_failure};
use crate::progress::StageTime;
use crate::study::SeriesName;

/// Why a job that is ready has not started.
#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Obstacle {
    #[error("the queue is paused; run `suvnode jobs resume`")]
    QueuePaused,
    #[error(
        "no running worker holds all of its recipes; start one that does, or retry it with another recipe"
    )]
    NoWorker,
}
reported_as_failure!(Obstacle);

/// Each condition that is given must hold. Text is compared whole, in any case.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// A patient ID, family name, accession number or study UID
    #[arg(value_name = "TEXT")]
    pub q: Option<String>,
    /// Only jobs in this state
    #[arg(long)]
    pub state: Option<JobState>,
    /// Only this patient ID
    #[arg(long, alias = "patient", value_name = "ID")]
    pub patient_id: Option<String>,
    /// Only this accession number
    #[arg(long = "accession", alias = "accession-number", value_name = "NUMBER")]
    #[serde(alias = "accession")]
    pub accession_number: Option<String>,
    /// Only this Study Instance UID
    #[arg(long, alias = "study", value_name = "UID")]
    pub study_uid: Option<String>,
    /// Only from this AE title, in its own case
    #[arg(long, value_name = "AE_TITLE")]
    pub sender: Option<String>,
    /// Received on this day or later, as YYYY-MM-DD in the node's time zone
    #[arg(long, value_name = "DATE")]
    pub from: Option<NaiveDate>,
    /// Received on this day or earlier
    #[arg(long, value_name = "DATE")]
    pub until: Option<NaiveDate>,
    /// Only those listed after the job with this ID: the next page
    #[arg(long, value_name = "ID")]
    pub before: Option<i64>,
    /// Only the job with this ID
    #[arg(skip)]
    pub id: Option<i64>,
}

#[derive(Serialize, ToSchema)]
pub struct JobSummary {
    pub id: i64,
    pub state: JobState,
    pub revision: i32,
    /// 1 if raised, and -1 for a fetched study.
    pub priority: i16,
    pub created_at: DateTime<Utc>,
    pub patient_id: String,
    pub patient_name: String,
    pub accession_number: String,
    pub study_uid: String,
    pub sender: String,
    /// Null while the study has no usable PET.
    #[schema(value_type = Option<SeriesName>)]
    pub pet: Option<Json<SeriesName>>,
    #[schema(value_type = Option<SeriesName>)]
    pub ct: Option<Json<SeriesName>>,
    pub provider: Option<String>,
    pub headline: Option<String>,
    /// Why it waits, failed or was skipped, or else what holds up a delivery.
    #[schema(value_type = Option<Failure>)]
    pub reason: Option<Json<Failure>>,
    #[schema(value_type = Option<JobProgress>)]
    pub progress: Option<Json<JobProgress>>,
    #[schema(value_type = Vec<StageTime>)]
    pub timings: Json<Vec<StageTime>>,
}

/// When `day` begins here. Where the clocks skip midnight, that is an hour later.
fn start_of(day: NaiveDate) -> Option<DateTime<Utc>> {
    let day = day.clamp(NaiveDate::from_ymd_opt(1970, 1, 1)?, NaiveDate::from_ymd_opt(9999, 1, 1)?);
    let at = |hour| Local.from_local_datetime(&day.and_time(NaiveTime::from_hms_opt(hour, 0, 0)?)).earliest();
    Some(at(0).or_else(|| at(1))?.to_utc())
}

impl Database {
    /// The newest first.
    pub async fn jobs(&self, filter: &Filter, limit: u32) -> Result<Vec<JobSummary>> {
        // Postgres cannot hold a NUL, and so nothing matches one.
        let text = |text: &Option<String>| text.as_ref().map(|text| text.trim().replace('\0', "\u{fffd}"));
        let mut transaction = self.planned_afresh().await?;
        let jobs = sqlx::query_as!(
            JobSummary,
            r#"with page as materialized (
                   select jobs.* from jobs left join studies on studies.id = study_id
                   where ($1::job_state is null or state = $1) and ($2::text is null or jobs.sender = $2) and ($3::bigint is null or jobs.id = $3)
                     and ($4::timestamptz is null or created_at >= $4) and ($5::timestamptz is null or created_at < $5)
                     and ($6::bigint is null or (created_at, jobs.id) < ((select created_at from jobs where id = $6), $6))
                     and ($7::text is null or lower(patient_id) = lower($7))
                     and ($8::text is null or lower(accession_number) = lower($8))
                     and ($9::text is null or uid = $9)
                     and ($10::text is null or uid = $10 or lower(patient_id) = lower($10) or lower(accession_number) = lower($10)
                          or lower(split_part(patient_name, '^', 1)) = lower($10))
                   order by created_at desc, jobs.id desc limit $11
               )
               select page.id as "id!", state as "state!: _", revision as "revision!", priority as "priority!", created_at as "created_at!",
                      patient_id, patient_name, accession_number, uid as study_uid, studies.sender,
                      choice -> 'pet' as "pet: _", nullif(choice -> 'ct', 'null') as "ct: _", progress as "progress: _",
                      report -> 'provider' ->> 'name' as provider, report ->> 'headline' as headline, timings as "timings!: _",
                      coalesce(
                          case when state <> 'queued' then null
                               when (select paused from node) then $12::jsonb
                               when not exists (
                                   select from processes where 'worker' = any (roles) and seen_at > now() - make_interval(secs => $14)
                                     and (refusal is not null or choice -> 'recipes' <@ to_jsonb(processes.recipes))
                               ) then $13::jsonb end,
                          reason,
                          (select jsonb_set(remark, '{message}', to_jsonb(destination || ': ' || (remark ->> 'message')))
                           from deliveries
                           where deliveries.study_id = studies.id and (job_id = page.id or job_id is null)
                             and deliveries.state in ('pending', 'committing', 'failed') and remark is not null limit 1)
                      ) as "reason: _"
               from page join studies on studies.id = study_id order by created_at desc, page.id desc"#,
            filter.state as Option<JobState>,
            text(&filter.sender),
            filter.id,
            filter.from.and_then(start_of),
            filter.until.and_then(|day| start_of(day.succ_opt()?)),
            filter.before,
            text(&filter.patient_id),
            text(&filter.accession_number),
            text(&filter.study_uid),
            text(&filter.q),
            i64::from(limit),
            super::json(Failure::from(Obstacle::QueuePaused)),
            super::json(Failure::from(Obstacle::NoWorker)),
            LEASE.as_secs_f64(),
        );
        let jobs = jobs.fetch_all(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(jobs)
    }
}

//! The outbox: which files are due for a destination, and what became of each.

use std::time::Duration;

use sqlx::PgConnection;
use uuid::Uuid;

use super::{Database, LEASE, Result, json, lock_study};
use crate::dimse::{DimseError, commitment};
use crate::failure::Failure;

const BATCH: i64 = 500;
/// Tries go on for ever, and are never further apart than this.
pub(super) const LONGEST_WAIT: Duration = Duration::from_mins(5);
/// Without a report by then, the objects are sent and asked about again.
const COMMITMENT_TIMEOUT: Duration = Duration::from_hours(1);

/// One job's results, or one study's source objects, for one destination.
pub struct Batch {
    study_id: i64,
    pub study_uid: String,
    pub job_id: Option<i64>,
    pub parcels: Vec<Parcel>,
}

pub struct Parcel {
    pub id: i64,
    pub name: String,
    pub spool_key: Uuid,
}

#[derive(Clone, Debug)]
pub enum Settlement {
    /// With the warning that it was taken with, if any.
    Done(Option<Failure>),
    /// Taken, and waiting for the report on this Storage Commitment transaction.
    Committing(String),
    Retry(Failure),
    Failed(Failure),
}

impl Database {
    /// Nothing leaves until the assembler has seen the study's last image and the quiet has
    /// passed. Results also wait for the source objects that go to the same destination.
    pub async fn claim_batch(&self, destination: &str, source_quiet: Duration) -> Result<Option<Batch>> {
        let mut transaction = self.pool.begin().await?;
        let due = sqlx::query!(
            "select studies.id, studies.uid, job_id
             from deliveries join studies on studies.id = deliveries.study_id left join jobs on jobs.id = job_id
             where destination = $1 and deliveries.state in ('pending', 'committing') and due_at <= now() and not changed
               and (delivery_began_at is not null or last_image_at + coalesce(quiet, make_interval(secs => $2)) <= now())
               and (job_id is null or not exists (
                   select from deliveries as source
                   where source.study_id = studies.id and source.destination = $1 and source.job_id is null and source.state = 'pending'))
             order by only_destinations is not null, due_at limit 1 for no key update of studies skip locked",
            destination,
            source_quiet.as_secs_f64(),
        );
        let Some(due) = due.fetch_optional(&mut *transaction).await? else {
            return Ok(None);
        };
        let parcels = sqlx::query_as!(
            Parcel,
            r#"with claimed as (
                   update deliveries set due_at = now() + make_interval(secs => $4) where id in (
                       select id from deliveries
                       where study_id = $1 and job_id is not distinct from $2 and destination = $3
                         and state in ('pending', 'committing') and due_at <= now()
                       order by id limit $5)
                   returning id, name, spool_key
               ), began as (
                   update jobs set delivery_began_at = now() where id = $2 and delivery_began_at is null and exists (select from claimed)
               )
               select id, name, spool_key from claimed order by id"#,
            due.id,
            due.job_id,
            destination,
            LEASE.as_secs_f64(),
            BATCH,
        );
        let parcels = parcels.fetch_all(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(Some(Batch { study_id: due.id, study_uid: due.uid, job_id: due.job_id, parcels })
            .filter(|batch| !batch.parcels.is_empty()))
    }

    /// False once the batch has been cancelled or thrown away.
    pub async fn renew_batch(&self, batch: &Batch) -> Result<bool> {
        let ids: Vec<_> = batch.parcels.iter().map(|parcel| parcel.id).collect();
        let wanted = sqlx::query_scalar!(
            r#"with renewed as (
                   update deliveries set due_at = greatest(due_at, now() + make_interval(secs => $2))
                   where id in (select id from deliveries where id = any ($1) and state in ('pending', 'committing') for no key update skip locked)
               )
               select exists (select from deliveries where id = any ($1) and state <> 'cancelled') as "wanted!""#,
            &ids,
            LEASE.as_secs_f64(),
        );
        Ok(wanted.fetch_one(&self.pool).await?)
    }

    pub async fn settle(&self, batch: &Batch, settlements: &[(i64, Settlement)]) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        lock_study(&mut transaction, batch.study_id).await?;
        for (id, settlement) in settlements {
            settle_one(&mut transaction, *id, settlement).await?;
        }
        conclude(&mut transaction, batch.study_id).await?;
        Ok(transaction.commit().await?)
    }

    /// Remembers how the last exchange with a destination went.
    pub async fn note_destination(&self, name: &str, failure: Option<&Failure>) -> Result<()> {
        sqlx::query!(
            "insert into destination_health (name, last_success_at, failure) values ($1, case when $2::jsonb is null then now() end, $2)
             on conflict (name) do update
             set failure = $2, last_success_at = coalesce(excluded.last_success_at, destination_health.last_success_at)",
            name,
            failure.map(json),
        )
        .execute(&self.pool)
        .await?;
        Ok(())
    }

    /// An object that the peer will not commit to is sent again, unless it never could be.
    pub async fn record_commitment(&self, report: &commitment::Report) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        let asked = sqlx::query!(
            "select id, study_id, sop_uid from deliveries where transaction_uid = $1 and state = 'committing'",
            report.transaction_uid
        );
        let asked = asked.fetch_all(&mut *transaction).await?;
        let Some(study_id) = asked.first().map(|delivery| delivery.study_id) else {
            return Ok(());
        };
        lock_study(&mut transaction, study_id).await?;
        for delivery in asked {
            let uid = delivery.sop_uid.unwrap_or_default();
            let settlement = match report.failed.iter().find(|(failed, _)| *failed == uid) {
                Some((_, status)) => {
                    let may_mend = status.is_transient() || status.code == commitment::NO_SUCH_OBJECT;
                    let failure = DimseError::NotCommitted(status.clone()).into();
                    if may_mend { Settlement::Retry(failure) } else { Settlement::Failed(failure) }
                }
                None if report.committed.contains(&uid) => Settlement::Done(None),
                None => continue,
            };
            settle_one(&mut transaction, delivery.id, &settlement).await?;
        }
        conclude(&mut transaction, study_id).await?;
        Ok(transaction.commit().await?)
    }

    /// Says why deliveries wait whose destination is no longer among `configured`.
    pub async fn flag_orphaned_deliveries(&self, configured: &[String], reason: &Failure) -> Result<()> {
        sqlx::query!("update deliveries set remark = $2 where state in ('pending', 'committing') and destination <> all ($1)", configured, json(reason))
            .execute(&self.pool)
            .await?;
        Ok(())
    }
}

async fn settle_one(connection: &mut PgConnection, id: i64, settlement: &Settlement) -> Result<()> {
    let (state, remark, transaction_uid) = match settlement {
        Settlement::Done(warning) => ("done", warning.as_ref(), None),
        Settlement::Committing(uid) => ("committing", None, Some(uid)),
        Settlement::Retry(failure) => ("pending", Some(failure), None),
        Settlement::Failed(failure) => ("failed", Some(failure), None),
    };
    sqlx::query!(
        "update deliveries set state = $2::text::delivery_state, remark = $3, transaction_uid = $4,
             tries = tries + (state = 'pending')::int,
             done_at = case when $2 = 'done' then now() end,
             due_at = now() + make_interval(secs => case when $2 = 'committing' then $5 else least(power(2, least(tries, 20)), $6) end)
         where id = $1 and (state in ('pending', 'committing') or (state = 'cancelled' and $2 = 'done'))",
        id,
        state,
        remark.map(json),
        transaction_uid,
        COMMITMENT_TIMEOUT.as_secs_f64(),
        LONGEST_WAIT.as_secs_f64(),
    )
    .execute(connection)
    .await?;
    Ok(())
}

/// Ends the study's delivering jobs that have nothing left to send.
async fn conclude(connection: &mut PgConnection, study_id: i64) -> Result<()> {
    sqlx::query!(
        "with study as (update studies set active_at = now() where id = $1),
         ended as (
             select jobs.id, (
                 select jsonb_set(remark, '{message}', to_jsonb(name || ' to ' || destination || ': ' || (remark ->> 'message')))
                 from deliveries where job_id = jobs.id and state = 'failed' order by id limit 1
             ) as failure
             from jobs where study_id = $1 and state = 'delivering'
               and not exists (select from deliveries where job_id = jobs.id and state in ('pending', 'committing'))
         )
         update jobs set reason = failure, state = case when failure is null then 'done' else 'failed' end::job_state,
             timings = jsonb_path_query_array(timings, '$[*] ? (@.stage != \"deliver\")')
                 || jsonb_build_object('stage', 'deliver', 'seconds', round(extract(epoch from now() - delivery_began_at)::numeric, 3))
         from ended where jobs.id = ended.id",
        study_id,
    )
    .execute(connection)
    .await?;
    Ok(())
}

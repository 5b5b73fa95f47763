//! The record of received objects.

use sqlx::PgExecutor;
use sqlx::types::Json;
use uuid::Uuid;

use super::{Database, Result, json};
use crate::failure::Failure;
use crate::study::Header;

#[derive(Clone, Copy, Debug, PartialEq, Eq, sqlx::Type)]
#[sqlx(type_name = "image_role", rename_all = "snake_case")]
pub enum Role {
    Used,
    Conflict,
    SetAside,
}

/// What is already known of an object's UID.
pub enum Known {
    Nothing,
    OwnResult,
    /// These very bytes are held.
    Identical,
    /// Other bytes are held, or the file has been purged.
    Earlier {
        id: i64,
        spool_key: Option<Uuid>,
        header: Box<Header>,
    },
}

pub struct Arrival<'a> {
    pub header: &'a Header,
    pub digest: &'a [u8],
    pub spool_key: Uuid,
    pub sender: &'a str,
    pub role: Role,
    pub conflict: Option<&'a Failure>,
    pub forward_to: &'a [String],
}

pub struct StoredImage {
    pub spool_key: Option<Uuid>,
    pub header: Json<Header>,
    pub conflict: Option<Json<Failure>>,
}

impl Database {
    pub async fn known(&self, header: &Header, digest: &[u8]) -> Result<Known> {
        let row = sqlx::query!(
            r#"select exists (select from results where object ->> 'sop_uid' = $3) as "is_result!",
                      image.id as "id?", image.spool_key, image.digest = $4 as same, image.header as "header?: Json<Header>"
               from (select) as one_row left join lateral (
                   select images.* from images join series on series.id = series_id join studies on studies.id = study_id
                   where studies.uid = $1 and series.uid = $2 and sop_uid = $3 and (digest = $4 or role = 'used')
                   order by digest = $4 desc limit 1
               ) as image on true"#,
            header.study_uid,
            header.series_uid,
            header.sop_uid,
            digest,
        )
        .fetch_one(&self.pool)
        .await?;
        Ok(match row.id.zip(row.header) {
            _ if row.is_result => Known::OwnResult,
            None => Known::Nothing,
            Some(_) if row.same == Some(true) && row.spool_key.is_some() => Known::Identical,
            Some((id, header)) => Known::Earlier { id, spool_key: row.spool_key, header: header.0.into() },
        })
    }

    /// Records an object and queues its forwarding in one statement. Returns false if another
    /// association recorded its UID first.
    pub async fn record(&self, arrival: &Arrival<'_>) -> Result<bool> {
        let header = arrival.header;
        let recorded = sqlx::query_scalar!(
            r#"with study as (
                   insert into studies (uid, patient_id, patient_name, accession_number, sender, only_destinations, look_at)
                   values ($1, $2, $13, $3, $4, (select destinations from fetches where study_uid = $1 and expires_at > now()),
                           now() + interval '300 ms')
                   on conflict (uid) do update
                   set last_image_at = now(), active_at = now(), changed = true, has_files = true,
                       look_at = case when studies.look_at < now() then studies.look_at else excluded.look_at end
                   returning id, only_destinations
               ), own_series as (
                   insert into series (study_id, uid) select id, $5 from study
                   on conflict (study_id, uid) do update set released = false
                   returning id
               ), image as (
                   insert into images (series_id, sop_uid, digest, role, spool_key, header, conflict)
                   select id, $6, $7, $8, $9, $10, $11 from own_series
                   on conflict do nothing
                   returning id
               ), forwards as (
                   insert into deliveries (study_id, destination, name, sop_uid, spool_key)
                   select study.id, destination, image.id || '.dcm', $6, $9 from study, image, unnest($12::text[]) as destination
                   where only_destinations is null or destination = any (only_destinations)
               )
               select exists (select from image) as "recorded!""#,
            header.study_uid,
            header.patient.id,
            header.accession_number,
            arrival.sender,
            header.series_uid,
            header.sop_uid,
            arrival.digest,
            arrival.role as Role,
            arrival.spool_key,
            json(header),
            arrival.conflict.map(json),
            arrival.forward_to,
            header.patient.name,
        );
        Ok(recorded.fetch_one(&self.pool).await?)
    }

    /// Gives a purged image a file again. That starts nothing, but lets a retry run.
    pub async fn restore(&self, image_id: i64, spool_key: Uuid, digest: &[u8]) -> Result<bool> {
        let restored = sqlx::query!(
            "with study as (
                 update studies set has_files = true, active_at = now()
                 where id = (select study_id from series join images on series.id = series_id where images.id = $1)
                 returning id
             )
             update images set spool_key = $2, digest = $3 from study where images.id = $1 and spool_key is null",
            image_id,
            spool_key,
            digest,
        );
        Ok(restored.execute(&self.pool).await?.rows_affected() > 0)
    }

    /// Notes that an association which brought these series ended in good order.
    pub async fn mark_released(&self, study_uid: &str, series_uids: &[String]) -> Result<()> {
        sqlx::query!(
            "with study as (
                 update studies set look_at = now()
                 where uid = $1 and exists (select from series where study_id = studies.id and series.uid = any ($2) and not released)
                 returning id
             )
             update series set released = true from study where study_id = study.id and uid = any ($2)",
            study_uid,
            series_uids,
        )
        .execute(&self.pool)
        .await?;
        Ok(())
    }

    pub async fn mark_receiving_resumed(&self) -> Result<()> {
        sqlx::query!("update node set receiving_since = now()").execute(&self.pool).await?;
        Ok(())
    }
}

/// The images in use and the conflicting copies, in the order that they came.
pub(super) async fn of_study(executor: impl PgExecutor<'_>, study_id: i64) -> Result<Vec<StoredImage>> {
    let images = sqlx::query_as!(
        StoredImage,
        r#"select spool_key, header as "header: _", case when role = 'conflict' then conflict end as "conflict: _"
           from images join series on series.id = series_id
           where study_id = $1 and role <> 'set_aside' order by role, images.id"#,
        study_id,
    );
    Ok(images.fetch_all(executor).await?)
}

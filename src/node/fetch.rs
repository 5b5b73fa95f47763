//! Pulls earlier studies from a PACS into a running node, without crowding out live work.

use std::time::Duration;

use chrono::NaiveDate;
use itertools::Itertools;

use crate::config::Config;
use crate::dicom::{Attributes, Charset, DataSet, tags};
use crate::dimse::{Client, Peer, Proposal, query};
use crate::failure::Failure;
use crate::jobs::Database;
use crate::spool::Spool;

/// Fetched studies that may be queued or running at once.
const IN_HAND: i64 = 3;

pub enum Search {
    Dates { from: NaiveDate, until: NaiveDate },
    Accession(String),
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Hold {
    #[strum(to_string = "paused: the disk is low")]
    Disk,
    #[strum(to_string = "waiting behind live work")]
    LiveWork,
    #[strum(to_string = "waiting for fetched studies to finish")]
    InHand,
}

pub struct Fetcher<'a> {
    pub config: &'a Config,
    pub database: &'a Database,
    pub client: &'a Client,
    pub pacs: &'a Peer,
    /// The only destinations that results go to.
    pub destinations: &'a [String],
}

/// The UIDs of the matching studies that hold PET, the oldest first.
pub async fn find(client: &Client, pacs: &Peer, search: &Search) -> Result<Vec<String>, Failure> {
    let keys = DataSet::new().with(tags::STUDY_INSTANCE_UID, "").with(tags::MODALITIES_IN_STUDY, "PT");
    let (dates, accession) = match search {
        Search::Dates { from, until } => {
            (format!("{}-{}", from.format("%Y%m%d"), until.format("%Y%m%d")), "")
        }
        Search::Accession(number) => (String::new(), number.as_str()),
    };
    let mut association = client.open(pacs, &[Proposal::implicit(query::FIND)]).await?;
    let matches = association
        .find_studies(keys.with(tags::STUDY_DATE, dates).with(tags::ACCESSION_NUMBER, accession))
        .await?;
    association.release().await;
    // A PACS may ignore an optional key, and takes * and ? as wildcards, so each match is checked.
    let wanted = matches.iter().filter(|study| {
        let modalities = study.terms(tags::MODALITIES_IN_STUDY);
        (modalities.is_empty() || modalities.iter().any(|modality| modality == "PT"))
            && (accession.is_empty()
                || Charset::of(*study).text(*study, tags::ACCESSION_NUMBER).eq_ignore_ascii_case(accession))
    });
    let by_date = wanted.sorted_by_key(|study| study.text(tags::STUDY_DATE));
    Ok(by_date.filter_map(|study| study.text(tags::STUDY_INSTANCE_UID)).unique().map(str::to_owned).collect())
}

impl Fetcher<'_> {
    /// Returns once there is room for another study, telling `on_hold` what it waits for.
    pub async fn wait_for_room(&self, on_hold: impl Fn(Hold)) -> Result<(), Failure> {
        loop {
            let disk_is_low = Spool::open(self.config)?.space()?.is_low(self.config.storage.reserve.as_u64());
            on_hold(match self.database.load().await? {
                _ if disk_is_low => Hold::Disk,
                (true, _) => Hold::LiveWork,
                (false, fetched) if fetched >= IN_HAND => Hold::InHand,
                _ => return Ok(()),
            });
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    /// False if the node has this study already.
    pub async fn pull(&self, study_uid: &str) -> Result<bool, Failure> {
        let mut association = self.client.open(self.pacs, &[Proposal::implicit(query::MOVE)]).await?;
        let is_new = self.database.announce_fetch(study_uid, self.destinations).await?;
        if is_new {
            association.move_study(study_uid, &self.config.dicom.ae_title).await?;
            self.database.end_fetch(study_uid).await?;
        }
        association.release().await;
        Ok(is_new)
    }
}

//! Measurements as CSV: a row for each organ, lesion and total of each job.

use std::collections::HashMap;

use futures_util::{Stream, StreamExt, stream};
use itertools::chain;

use crate::failure::Failure;
use crate::jobs::{Database, Filter, JobState, JobSummary};
use crate::results::{EncodeError, Report};

const PAGE: u32 = 200;
const COLUMNS: [&str; 19] = [
    "job",
    "revision",
    "state",
    "received",
    "patient_id",
    "patient_name",
    "accession_number",
    "study_uid",
    "pet_series",
    "research",
    "recipe",
    "kind",
    "name",
    "volume_ml",
    "suv_max",
    "suv_mean",
    "suv_peak",
    "glycolysis_g",
    "site",
];

/// It reads a page at a time, so its memory does not grow with the history. A revision that was
/// replaced is left out unless it is asked for by its state or ID.
pub fn measurements(database: Database, filter: Filter) -> impl Stream<Item = Result<Vec<u8>, Failure>> {
    let pages = stream::try_unfold((database, filter), |(database, mut filter)| async move {
        let mut jobs = database.jobs(&filter, PAGE).await?;
        let Some(last) = jobs.last() else {
            return Ok(None);
        };
        filter.before = Some(last.id);
        jobs.retain(|job| job.state != JobState::Superseded || filter.state.is_some() || filter.id.is_some());
        let ids: Vec<_> = jobs.iter().map(|job| job.id).collect();
        let reports: HashMap<_, _> = database.reports(&ids).await?.into_iter().collect();
        let page = encoded(jobs.iter().filter_map(|job| Some(rows(job, reports.get(&job.id)?))).flatten())?;
        Ok(Some((page, (database, filter))))
    });
    stream::iter([encoded([COLUMNS.map(String::from).into()])]).chain(pages)
}

fn encoded(rows: impl IntoIterator<Item = Vec<String>>) -> Result<Vec<u8>, Failure> {
    let failed = |why: String| Failure::from(EncodeError::EncodingFailed("the CSV", why));
    let mut writer = csv::Writer::from_writer(Vec::new());
    rows.into_iter()
        .try_for_each(|row| writer.write_record(row))
        .map_err(|error| failed(error.to_string()))?;
    writer.into_inner().map_err(|error| failed(error.to_string()))
}

/// A spreadsheet would run a cell that starts like a formula. Some split cells at a semicolon.
fn inert(text: &str) -> String {
    let guarded = |part: &str| match part
        .trim_start_matches([' ', '"'])
        .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
    {
        true => format!("'{part}"),
        false => part.to_owned(),
    };
    text.split_inclusive(';').map(guarded).collect()
}

fn rows(job: &JobSummary, report: &Report) -> Vec<Vec<String>> {
    let series = job.pet.as_ref().map(|pet| pet.description.clone()).unwrap_or_default();
    let about_job = chain![
        [
            job.id.to_string(),
            job.revision.to_string(),
            job.state.to_string(),
            job.created_at.format("%FT%TZ").to_string()
        ],
        [&job.patient_id, &job.patient_name, &job.accession_number, &job.study_uid, &series]
            .map(|text| inert(text)),
        [report.research.to_string()]
    ];
    let mut rows = Vec::new();
    for recipe in &report.recipes {
        let mut add = |kind: &str, name: &str, figures: [Option<f64>; 5], site: String| {
            let figures = figures.map(|figure| figure.map(|value| value.to_string()).unwrap_or_default());
            rows.push(
                chain![about_job.clone(), [&recipe.name, kind, name].map(inert), figures, [inert(&site)]]
                    .collect(),
            );
        };
        let metabolic = |glycolysis: f64| (!recipe.gross_volumes).then_some(glycolysis);
        for organ in &recipe.organs {
            let uptake = organ.uptake;
            add(
                "organ",
                &organ.name,
                [Some(uptake.volume_ml), Some(uptake.suv_max), Some(uptake.suv_mean), None, None],
                String::new(),
            );
        }
        for lesion in &recipe.lesions {
            let (figures, uptake) = (&lesion.figures, lesion.figures.uptake);
            let [ml, max, mean, peak] =
                [uptake.volume_ml, uptake.suv_max, uptake.suv_mean, figures.suv_peak].map(Some);
            add(
                if recipe.gross_volumes { "gross tumour" } else { "lesion" },
                &format!("{}_{:02}", lesion.label, lesion.number),
                [ml, max, mean, peak, metabolic(figures.glycolysis_g)],
                figures.site.as_ref().map(ToString::to_string).unwrap_or_default(),
            );
        }
        if let Some(totals) = recipe.totals {
            let figures =
                [Some(totals.total_volume_ml), None, None, None, metabolic(totals.total_glycolysis_g)];
            add("total", &format!("{} lesion(s)", totals.lesion_count), figures, String::new());
        }
    }
    rows
}

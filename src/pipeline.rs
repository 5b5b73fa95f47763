//! From a scan to its results: one synchronous function, with no database or socket in it.
//! The node's worker and `suvnode segment` both call it.

use crate::config;
use crate::failure::Failure;
use crate::inference::Engine;
use crate::progress::{Progress, Stopwatch};
use crate::recipe::{Recipe, RecipeError, Runner};
use crate::results::{self, Findings, Report, ResultFile, Revision};
use crate::scan::Scan;
use crate::study::{Choice, Tracer};
use crate::volume::Volume;

pub struct Task<'a> {
    pub scan: &'a Scan,
    /// `None` for a scan read from NIfTI.
    pub choice: Option<&'a Choice>,
    pub recipes: &'a [&'a Recipe],
    pub options: config::Results,
    pub revision: &'a Revision,
    pub label_maps: bool,
}

pub struct Output {
    pub report: Report,
    /// `report.json` is the last.
    pub files: Vec<ResultFile>,
    /// By recipe name, if the task asked for them.
    pub label_maps: Vec<(String, Volume<u8>)>,
}

/// Refuses a scan whose tracer suits none of the recipes.
pub fn check_tracer(recipes: &[&Recipe], tracer: Option<&Tracer>) -> Result<(), RecipeError> {
    match recipes.iter().map(|recipe| recipe.objection_to(tracer)).collect::<Option<Vec<_>>>() {
        Some(objections) => Err(RecipeError::TracerNotSupported(objections.join("; "))),
        None => Ok(()),
    }
}

pub fn process(
    task: &Task,
    engine: &mut Engine,
    stopwatch: &mut Stopwatch,
    progress: Progress,
) -> Result<Output, Failure> {
    let Task { scan, recipes, .. } = *task;
    check_tracer(recipes, scan.tracer.as_ref())?;
    let provider = engine.report().clone();
    engine.take_network_time();
    let mut runner = Runner::new(engine, scan, progress);
    let mut runs = Vec::new();
    for &recipe in recipes {
        runs.push((
            recipe,
            recipe
                .objection_to(scan.tracer.as_ref())
                .map_or_else(|| runner.run(recipe).map(Ok), |why| Ok(Err(why)))?,
        ));
    }
    drop(runner);
    stopwatch.lap("segment");

    progress("measuring", 0, 0);
    let findings = Findings::measure(scan, &runs, task.options.lesion_segments);
    let mut report = Report::new(scan, task.choice, &findings, provider, task.revision);
    stopwatch.lap("measure");

    progress("encoding", 0, 0);
    let mut files = results::encode(scan, &findings, &mut report, task.options, task.revision)?;
    let label_maps: Vec<_> = (runs.iter().filter(|_| task.label_maps))
        .filter_map(|(recipe, run)| Some((recipe.name.clone(), run.as_ref().ok()?.label_map(&recipe.labels))))
        .collect();
    stopwatch.lap("encode");

    report.files = files.iter().map(|file| file.name.clone()).collect();
    report.files.extend(label_maps.iter().map(|(recipe, _)| label_map_name(recipe)));
    report.timings = stopwatch.stages.clone();
    report.network_seconds = engine.take_network_time().as_millis() as f64 / 1000.0;
    files.push(ResultFile::json(&report)?);
    Ok(Output { report, files, label_maps })
}

pub fn label_map_name(recipe: &str) -> String {
    format!("{recipe}.nii.gz")
}

/// Applies `inference.threads` to the whole process. Call it before any parallel work.
pub fn limit_threads(settings: &config::Inference) {
    let threads = settings.threads.map_or(0, Into::into);
    drop(rayon::ThreadPoolBuilder::new().num_threads(threads).build_global());
}

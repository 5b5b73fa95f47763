//! `suvnode segment`

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::CommandError;
use super::options::StudyArgs;
use super::terminal::{Bar, print_report, say, stage_times};
use crate::config::{Config, LesionSegments, Precision, Provider, Tiling};
use crate::failure::{AtPath, Failure};
use crate::inference::{Engine, Trial};
use crate::models::Model;
use crate::pipeline::{self, Output, Task};
use crate::progress::{Progress, SILENT, Stopwatch};
use crate::recipe::{Recipe, RecipeError};
use crate::results::{REPORT_FILE, Report, Revision};
use crate::scan::suv::Corrections;
use crate::scan::{CtNeeds, Scan, converted};
use crate::study::{Choice, Folder, Modality, Study, Tracer};
use crate::volume::nifti;

#[derive(clap::Args)]
pub struct Args {
    /// A recipe's name or file; may be repeated [default: by the rules, organs and lesions]
    #[arg(long, value_name = "NAME|FILE")]
    recipe: Vec<String>,
    /// Run the model in this folder as its own recipe
    #[arg(long, value_name = "DIR")]
    model: Option<PathBuf>,
    /// Also write each recipe's label map, as <recipe>.nii.gz
    #[arg(long)]
    nifti: bool,
    /// What runs the models [default: auto]
    #[arg(long)]
    provider: Option<Provider>,
    /// The models' arithmetic [default: auto]
    #[arg(long)]
    precision: Option<Precision>,
    /// What the sliding windows cover [default: body]
    #[arg(long)]
    tiling: Option<Tiling>,
    /// How lesions are divided into segments [default: numbered]
    #[arg(long)]
    lesion_segments: Option<LesionSegments>,
    /// Write each SEG as probabilities
    #[arg(long)]
    fractional: bool,
    #[command(flatten)]
    study: StudyArgs,
}

pub fn run(args: Args, mut config: Config) -> Result<(), Failure> {
    config.inference.provider = args.provider.unwrap_or(config.inference.provider);
    config.inference.precision = args.precision.unwrap_or(config.inference.precision);
    config.inference.tiling = args.tiling.unwrap_or(config.inference.tiling);
    config.results.lesion_segments = args.lesion_segments.unwrap_or(config.results.lesion_segments);
    config.results.fractional |= args.fractional;
    pipeline::limit_threads(&config.inference);

    let mut named = Recipe::load_all(&args.recipe, &config.models_dir)?;
    named.extend(
        args.model.as_deref().map(Model::from_folder).transpose()?.map(Recipe::of_model).transpose()?,
    );
    let bar = Bar::new();
    let mut session = Session {
        args: &args,
        config: &config,
        bar: &bar,
        named,
        engine: None,
        stopwatch: Stopwatch::start(),
    };
    let (folder, corrections) = (&args.study.study, args.study.corrections.corrections());
    if !is_converted(folder) {
        return args.study.for_each_pet(&config, &bar, |study, choice, out| {
            session.segment(Some(choice), out, |ct_needs, progress| {
                Scan::load(study, choice, &corrections, ct_needs, progress)
            })
        });
    }
    if corrections != Corrections::default() {
        return Err(CommandError::AlreadyConverted.into());
    }
    session.segment(None, &args.study.out, |ct_needs, _| {
        let scan = converted::read(folder, ct_needs)?;
        Ok(Scan {
            tracer: args.study.tracer.as_deref().map(Tracer::supplied).or(scan.tracer.clone()),
            ..scan
        })
    })
}

/// A study that was converted into its own folder is still read from its DICOM.
fn is_converted(folder: &Path) -> bool {
    let has_pet = |study: &Study| study.series.iter().any(|series| series.facts().modality == Modality::Pet);
    folder.join(converted::SUV_FILE).exists()
        && !Folder::read(folder, SILENT).is_ok_and(|dicom| dicom.studies.iter().any(has_pet))
}

struct Session<'a> {
    args: &'a Args,
    config: &'a Config,
    bar: &'a Bar,
    /// The recipes that the command line names, which take the place of the rules'.
    named: Vec<Recipe>,
    engine: Option<Engine>,
    stopwatch: Stopwatch,
}

impl Session<'_> {
    fn segment(
        &mut self,
        choice: Option<&Choice>,
        out: &Path,
        load: impl FnOnce(CtNeeds, Progress) -> Result<Scan, Failure>,
    ) -> Result<(), Failure> {
        let by_rule = match choice {
            _ if !self.named.is_empty() => Vec::new(),
            Some(choice) if choice.recipes.is_empty() => {
                return Err(RecipeError::SkippedByRule(choice.rule.clone()).into());
            }
            Some(choice) => Recipe::load_all(&choice.recipes, &self.config.models_dir)?,
            None => Recipe::load_all(
                self.config.rules.last().into_iter().flat_map(|default| &default.recipes),
                &self.config.models_dir,
            )?,
        };
        let recipes = self.named.iter().chain(&by_rule).collect_vec();
        Recipe::check_distinct(&recipes)?;
        let bar = self.bar;
        let progress = |stage: &str, done, total| bar.show(stage, done, total);
        let scan = load(Recipe::ct_needs(&recipes), &progress)?;
        pipeline::check_tracer(&recipes, scan.tracer.as_ref())?;
        self.stopwatch.lap("read");

        progress("loading the models", 0, 0);
        let engine = match &mut self.engine {
            Some(engine) => engine,
            none => none.insert(Engine::start(
                &self.config.inference,
                &recipes.iter().flat_map(|recipe| recipe.models()).collect_vec(),
                Trial::Load,
            )?),
        };
        self.stopwatch.lap("load");

        let label_maps = self.args.nifti || scan.source.is_none();
        let task = Task {
            scan: &scan,
            choice,
            recipes: &recipes,
            options: self.config.results,
            revision: &Revision::default(),
            label_maps,
        };
        let output = pipeline::process(&task, engine, &mut self.stopwatch, &progress)?;
        write(&output, out)?;
        bar.above(|| {
            if let Some(choice) = choice {
                say!(
                    "PET {}{}",
                    choice.pet,
                    choice.ct.as_ref().map(|ct| format!(", with CT {ct}")).unwrap_or_default()
                );
                choice
                    .passed_over
                    .iter()
                    .for_each(|passed| say!("Passed over {}: {}", passed.series, passed.reason.message));
            }
            print_report(&output.report);
            say!("Time: {}\nWritten to {}", stage_times(&output.report.timings), out.display());
        });
        self.stopwatch = Stopwatch::start();
        Ok(())
    }
}

fn write(output: &Output, out: &Path) -> Result<(), Failure> {
    fs::create_dir_all(out).writing(out)?;
    // An earlier run's lesions must not be left beside a run that marked none.
    let earlier =
        fs::read(out.join(REPORT_FILE)).ok().and_then(|bytes| serde_json::from_slice::<Report>(&bytes).ok());
    for name in earlier.iter().flat_map(|report| &report.files).filter_map(|name| Path::new(name).file_name())
    {
        let path = out.join(name);
        if path.exists() {
            fs::remove_file(&path).writing(&path)?;
        }
    }
    for (recipe, map) in &output.label_maps {
        nifti::write(map, &out.join(pipeline::label_map_name(recipe)))?;
    }
    for file in &output.files {
        let path = out.join(&file.name);
        fs::write(&path, &file.bytes).writing(&path)?;
    }
    Ok(())
}

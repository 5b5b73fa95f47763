//! `suvnode evaluate`

use std::path::PathBuf;

use super::terminal::{say, table};
use crate::evaluate::{Choice, Estimate, Evaluation, METRICS, Method, evaluate};
use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Args {
    /// A NIfTI label map, a SEG, an RTSTRUCT, a folder that `segment` wrote, or a folder of those
    prediction: PathBuf,
    /// The same; in folders, cases are paired by name
    reference: PathBuf,
    /// What to compare: NAME, or PREDICTED=REFERENCE, each a list of names or numbers, or *; may be repeated
    #[arg(long)]
    label: Vec<Choice>,
    /// The recipe to take from folders that `segment` wrote
    #[arg(long, value_name = "NAME", default_value = "lesions")]
    recipe: String,
    /// Another method's predictions, for paired tests
    #[arg(long, value_name = "PREDICTION")]
    against: Option<PathBuf>,
    /// The other method's recipe; alone, it is taken from the same folders
    #[arg(long, value_name = "NAME")]
    against_recipe: Option<String>,
    /// Print every figure of every case as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let method = Method { path: &args.prediction, recipe: &args.recipe };
    let other = (args.against.is_some() || args.against_recipe.is_some()).then(|| Method {
        path: args.against.as_deref().unwrap_or(method.path),
        recipe: args.against_recipe.as_deref().unwrap_or(method.recipe),
    });
    let evaluation = evaluate(method, &args.reference, other, &args.label)?;
    match args.json {
        true => say!("{:#}", serde_json::json!(evaluation)),
        false => print(&evaluation),
    }
    Ok(())
}

fn print(evaluation: &Evaluation) {
    let number = |value: Option<f64>| value.map_or("-".into(), |value| format!("{value:.3}"));
    let cells = |estimate: Estimate| {
        let interval = estimate.interval_95.map(|[low, high]| format!("{low:.3} to {high:.3}"));
        [number(estimate.value), interval.unwrap_or_default(), estimate.cases.to_string()]
    };
    if evaluation.labels.is_empty() {
        say!("Neither the prediction nor the reference marks anything.");
    }
    for summary in &evaluation.labels {
        let means = METRICS.map(|(name, _)| (name, summary.means[name]));
        let rows = [("aggregated_dice", summary.aggregated_dice)].into_iter().chain(means).map(
            |(name, estimate)| {
                let [value, interval, cases] = cells(estimate);
                [name.to_owned(), value, interval, cases]
            },
        );
        say!("{}\n", table([&format!("label {}", summary.label), "mean", "95% interval", "cases"], rows));
    }
    let rows = evaluation.comparisons.iter().map(|test| {
        let [difference, interval, cases] = cells(test.difference);
        let [t, wilcoxon] = [test.t_test_p, test.wilcoxon_p]
            .map(|p| p.map_or("-".into(), |p| if p < 1e-3 { format!("{p:.1e}") } else { number(Some(p)) }));
        [test.label.clone(), test.metric.to_owned(), difference, interval, cases, t, wilcoxon]
    });
    if !evaluation.comparisons.is_empty() {
        say!(
            "{}",
            table(
                ["label", "metric", "minus the other", "95% interval", "cases", "t test p", "Wilcoxon p"],
                rows
            )
        );
    }
}

//! What people see: lines, tables and progress bars.

use std::time::Duration;

use comfy_table::Table;
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;

use crate::progress::StageTime;
use crate::results::Report;

/// `println!` that does not panic when the reader has gone, as `head` does.
macro_rules! say {
    ($($format:tt)*) => {{
        use std::io::Write;
        _ = writeln!(std::io::stdout(), $($format)*);
    }};
}

/// The same, to standard error.
macro_rules! note {
    ($($format:tt)*) => {{
        use std::io::Write;
        _ = writeln!(std::io::stderr(), $($format)*);
    }};
}
pub(super) use {note, say};

const LESIONS_SHOWN: usize = 30;

/// A progress bar on standard error, drawn only on a terminal and cleared when dropped.
pub struct Bar(ProgressBar);

impl Bar {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} {msg:32} {bar:30} {pos}/{len} {elapsed}");
        let bar = ProgressBar::new(0).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(120));
        }
        Self(bar)
    }

    pub fn show(&self, stage: &str, done: usize, total: usize) {
        if self.0.message() != stage {
            self.0.set_message(stage.to_owned());
        }
        self.0.update(|state| {
            state.set_len(total as u64);
            state.set_pos(done as u64);
        });
    }

    pub fn above(&self, print: impl FnOnce()) {
        self.0.suspend(print);
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header).add_rows(rows);
    table.trim_fmt()
}

pub fn stage_times(stages: &[StageTime]) -> String {
    stages.iter().map(|time| format!("{} {:.2}s", time.stage, time.seconds)).join(", ")
}

pub fn print_report(report: &Report) {
    say!(
        "{}. {}",
        report.headline,
        if report.research { "Research use, not reviewed." } else { "Not reviewed." }
    );
    for recipe in &report.recipes {
        let organs = recipe.organs.iter().map(|organ| {
            let [ml, mean, max] = [organ.uptake.volume_ml, organ.uptake.suv_mean, organ.uptake.suv_max]
                .map(|value| format!("{value:.1}"));
            [organ.name.clone(), ml, mean, max]
        });
        if !recipe.organs.is_empty() {
            say!("\n{}", table(["organ", "mL", "SUVmean", "SUVmax"], organs));
        }
        let lesions = recipe.lesions.iter().take(LESIONS_SHOWN).map(|lesion| {
            let (figures, uptake) = (&lesion.figures, lesion.figures.uptake);
            let [ml, mean, max, peak] = [uptake.volume_ml, uptake.suv_mean, uptake.suv_max, figures.suv_peak]
                .map(|value| format!("{value:.1}"));
            [
                lesion.number.to_string(),
                ml,
                mean,
                max,
                peak,
                figures.site.as_ref().map(ToString::to_string).unwrap_or_default(),
            ]
        });
        if !recipe.lesions.is_empty() {
            say!("\n{}", table(["lesion", "mL", "SUVmean", "SUVmax", "SUVpeak", "site"], lesions));
        }
        if recipe.lesions.len() > LESIONS_SHOWN {
            say!(" and {} smaller ones, in report.json", recipe.lesions.len() - LESIONS_SHOWN);
        }
    }
    say!(
        "\nSUV: {}",
        report.suv_facts().iter().map(|(name, value)| format!("{} {value}", name.to_lowercase())).join("; ")
    );
    say!("Provider: {}", report.provider);
    report.provider.passed_over.iter().for_each(|why| say!("Provider passed over: {why}"));
    let caveats = report.recipes.iter().flat_map(|recipe| recipe.caveats());
    caveats.chain(report.warnings.clone()).for_each(|warning| say!("Note: {warning}"));
}

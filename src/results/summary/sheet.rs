//! The summary's column of figures. The lesion table takes whatever room the rest leaves.

use glam::{IVec2, Vec2};
use itertools::Itertools;

use super::mip::badge;
use super::picture::{Colour, Picture, Style};
use super::{AMBER, MUTED, NUMBERED, SLATE, TEXT};
use crate::measure::Burden;
use crate::results::report::{RecipeReport, Report};

const BODY: Style = Style::new(18.0, TEXT);
const LABEL: Style = Style::new(16.0, MUTED);
const WARNING: Style = Style::new(17.0, AMBER);
const LINE: i32 = 23;
const ROW: i32 = 26;
const HEADING: i32 = 44;
const MAX_WARNING_LINES: usize = 9;
const MAX_ORGANS: usize = 8;
/// Where the lesion table's numeric columns end.
const COLUMNS: [(&str, i32); 5] =
    [("SUVmax", 108), ("SUVpeak", 196), ("SUVmean", 290), ("mL", 366), ("TLG g", 450)];
const SITE_COLUMN: i32 = 480;

pub struct Sheet<'a> {
    picture: &'a mut Picture,
    left: i32,
    width: i32,
    y: i32,
    bottom: i32,
}

impl<'a> Sheet<'a> {
    pub fn new(picture: &'a mut Picture, left: i32, right: i32, top: i32, bottom: i32) -> Self {
        Self { picture, left, width: right - left, y: top, bottom }
    }

    pub fn write(
        &mut self,
        report: &Report,
        recipe: Option<&RecipeReport>,
        lesion_colours: &[Colour],
        organ_colours: &[Colour],
    ) {
        let warnings = self.warning_lines(report, recipe);
        let organs = report.recipes.iter().flat_map(|recipe| &recipe.organs).zip(organ_colours).collect_vec();
        let references = references(report);
        let (rule, facts): (Vec<_>, Vec<_>) =
            report.suv_facts().into_iter().partition(|(name, _)| *name == "Rule");
        let rule = rule.iter().flat_map(|(_, rule)| LABEL.wrap(rule, self.width)).collect_vec();
        let organ_lines = organs.len().min(MAX_ORGANS).div_ceil(2)
            + usize::from(organs.len() > MAX_ORGANS)
            + references.len();
        let sections = [warnings.len(), organ_lines, facts.len().div_ceil(3) + rule.len()];
        let reserved: i32 =
            sections.iter().filter(|lines| **lines > 0).map(|lines| HEADING + LINE * *lines as i32).sum();

        if let Some((recipe, totals)) = recipe
            .and_then(|recipe| Some((recipe, recipe.totals?)))
            .filter(|(recipe, _)| !recipe.lesions.is_empty())
        {
            self.totals(totals, recipe.gross_volumes);
            self.lesions(recipe, lesion_colours, self.bottom - reserved);
        }
        if !warnings.is_empty() {
            self.heading("PLEASE NOTE");
            warnings.iter().for_each(|line| self.line(line, WARNING));
        }
        if organ_lines > 0 {
            self.heading("ORGANS: VOLUME AND MEAN SUV");
        }
        for pair in organs[..organs.len().min(MAX_ORGANS)].chunks(2) {
            self.y += LINE;
            for (x, (organ, colour)) in [0, self.width / 2 + 14].into_iter().zip(pair) {
                self.picture.fill(self.at(x) - IVec2::Y * 12, IVec2::splat(12), **colour);
                self.picture.text(self.at(x + 22), &format!("{:.16}", organ.name), BODY);
                self.picture.text_ending(
                    self.at(x + 270),
                    &format!("{:.0} mL", organ.uptake.volume_ml),
                    BODY,
                );
                self.picture.text_ending(self.at(x + 335), &format!("{:.1}", organ.uptake.suv_mean), BODY);
            }
        }
        if organs.len() > MAX_ORGANS {
            self.line(&format!("and {} more in the structured report", organs.len() - MAX_ORGANS), LABEL);
        }
        references.iter().for_each(|line| self.line(line, BODY));
        self.heading("SUV BY BODY WEIGHT");
        for row in facts.chunks(3) {
            self.y += LINE;
            for (x, (name, value)) in (0..).step_by(self.width as usize / 3 + 4).zip(row) {
                self.picture.text(self.at(x), name, LABEL);
                self.picture.text(
                    self.at(x + 84),
                    &format!("{value:.20}"),
                    if value.ends_with("(supplied)") { Style { size: 16.0, ..WARNING } } else { BODY },
                );
            }
        }
        rule.iter().for_each(|line| self.line(line, LABEL));
    }

    fn at(&self, x: i32) -> IVec2 {
        IVec2::new(self.left + x, self.y)
    }

    fn line(&mut self, text: &str, style: Style) {
        self.y += LINE;
        self.picture.text(self.at(0), text, style);
    }

    fn heading(&mut self, text: &str) {
        self.y += HEADING - 8;
        self.picture.text(self.at(0), text, Style { size: 15.0, ..LABEL }.bold());
        self.y += 8;
        self.picture.fill(self.at(0), IVec2::new(self.width, 1), [58, 68, 82]);
    }

    fn warning_lines(&self, report: &Report, recipe: Option<&RecipeReport>) -> Vec<String> {
        let warnings = recipe.into_iter().flat_map(RecipeReport::caveats).chain(report.warnings.clone());
        let mut lines = warnings.flat_map(|warning| WARNING.wrap(&warning, self.width)).collect_vec();
        if lines.len() > MAX_WARNING_LINES {
            lines.truncate(MAX_WARNING_LINES - 1);
            lines.push("... the structured report has the rest.".into());
        }
        lines
    }

    fn totals(&mut self, totals: Burden, is_gross: bool) {
        let tiles = [
            ("Lesions", totals.lesion_count.to_string()),
            (
                if is_gross { "Gross volume" } else { "Total volume" },
                format!("{:.1} mL", totals.total_volume_ml),
            ),
            (
                "Total glycolysis",
                if is_gross { "-".into() } else { format!("{:.0} g", totals.total_glycolysis_g) },
            ),
            ("Greatest distance", totals.max_distance_mm.map_or("-".into(), |mm| format!("{mm:.0} mm"))),
        ];
        let step = (self.width + 10) / 4;
        for (x, (name, value)) in (0..).step_by(step as usize).zip(tiles) {
            self.picture.fill(self.at(x), IVec2::new(step - 10, 78), SLATE);
            self.picture.text(self.at(x) + IVec2::new(14, 26), name, LABEL);
            self.picture.text(self.at(x) + IVec2::new(14, 61), &value, Style { size: 29.0, ..BODY }.bold());
        }
        self.y += 78;
    }

    fn lesions(&mut self, recipe: &RecipeReport, colours: &[Colour], bottom: i32) {
        self.y += HEADING - 8;
        // The last column, glycolysis, is defined on a metabolic volume.
        let columns = &COLUMNS[..COLUMNS.len() - usize::from(recipe.gross_volumes)];
        columns.iter().for_each(|(name, end)| self.picture.text_ending(self.at(*end), name, LABEL));
        self.picture.text(self.at(SITE_COLUMN), "Nearest organ", LABEL);
        self.y += 8;
        let room = (((bottom - self.y) / ROW).max(2) as usize).min(NUMBERED + 1);
        let shown = if recipe.lesions.len() <= room.min(NUMBERED) { recipe.lesions.len() } else { room - 1 };
        for (lesion, colour) in recipe.lesions[..shown].iter().zip(colours) {
            if lesion.number % 2 == 1 {
                self.picture.fill(self.at(0), IVec2::new(self.width, ROW), SLATE);
            }
            badge(self.picture, self.at(16).as_vec2() + Vec2::Y * ROW as f32 / 2.0, lesion.number, *colour);
            self.y += ROW - 7;
            let (figures, uptake) = (&lesion.figures, lesion.figures.uptake);
            let values =
                [uptake.suv_max, figures.suv_peak, uptake.suv_mean, uptake.volume_ml, figures.glycolysis_g];
            for (value, (_, end)) in values.into_iter().zip(columns.iter().copied()) {
                self.picture.text_ending(self.at(end), &format!("{value:.1}"), BODY);
            }
            let site = figures.site.as_ref().map(ToString::to_string).unwrap_or_default();
            self.picture.text(self.at(SITE_COLUMN), &format!("{site:.28}"), BODY);
            self.y += 7;
        }
        let rest = &recipe.lesions[shown..];
        if !rest.is_empty() {
            let ml: f64 = rest.iter().map(|lesion| lesion.figures.uptake.volume_ml).sum();
            let hottest = rest.iter().map(|lesion| lesion.figures.uptake.suv_max).fold(0.0, f64::max);
            self.line(
                &format!("and {} smaller: {ml:.1} mL in all, SUVmax up to {hottest:.1}", rest.len()),
                LABEL,
            );
        }
    }
}

fn references(report: &Report) -> Vec<String> {
    let liver = report.liver_reference.map(|liver| {
        let percist = liver.percist.map(|percist| {
            format!(", SUL {:.2}; PERCIST threshold SUL {:.2}", percist.sul_mean, percist.threshold_sul)
        });
        format!(
            "Liver reference: SUV {:.2} ± {:.2}{}",
            liver.suv_mean,
            liver.suv_sd,
            percist.unwrap_or_default()
        )
    });
    liver
        .into_iter()
        .chain(report.blood_pool.map(|blood| format!("Blood pool: SUV {:.2}", blood.suv_mean)))
        .collect()
}

//! The summary image: what was marked, its figures and their provenance, on one page.
//! It shows no name or ID, so a screenshot of it identifies nobody.

mod mip;
mod picture;
mod sheet;

use glam::IVec2;
use itertools::Itertools;

pub use picture::Picture;

use super::findings::Findings;
use super::object::{Revision, SOFTWARE};
use super::report::{Outcome, RecipeReport, Report};
use crate::failure::Failure;
use crate::models::LabelKind;
use crate::study::SeriesName;
use crate::volume::Volume;
use mip::{Mark, Projections, WINDOW_SUV};
use picture::{Colour, Style};
use sheet::Sheet;

const SIZE: IVec2 = IVec2::new(1600, 1100);
const MARGIN: i32 = 28;
const HEADER: i32 = 104;
const FOOTER: i32 = 62;
const PANEL_WIDTH: i32 = 780;
const NUMBERED: usize = 30;

const BACKGROUND: Colour = [17, 21, 27];
const TEXT: Colour = [232, 236, 241];
const MUTED: Colour = [146, 157, 171];
const AMBER: Colour = [255, 196, 70];
const SLATE: Colour = [33, 41, 52];
const BLUE: Colour = [24, 72, 122];
const RED: Colour = [168, 28, 32];

/// A page and its title for each recipe that looked for lesions, or one page if none did.
pub fn pages(suv: &Volume<f32>, findings: &Findings, report: &Report) -> Vec<(String, Picture)> {
    let projections = Projections::of(suv);
    let recipes = report
        .recipes
        .iter()
        .enumerate()
        .filter(|(_, recipe)| recipe.totals.is_some())
        .map(Some)
        .collect_vec();
    let recipes = if recipes.is_empty() { vec![None] } else { recipes };
    recipes.into_iter().map(|recipe| page(&projections, findings, report, recipe)).collect()
}

fn page(
    projections: &Projections,
    findings: &Findings,
    report: &Report,
    recipe: Option<(usize, &RecipeReport)>,
) -> (String, Picture) {
    let (outcome, headline) =
        Outcome::of(recipe.and_then(|(_, recipe)| recipe.totals).map(|totals| totals.lesion_count));
    let (title, band) = match outcome {
        Outcome::NothingMarked => ("summary: nothing marked", BLUE),
        _ => ("summary", SLATE),
    };
    let series = [("PET", &report.pet), ("CT", &report.ct)]
        .into_iter()
        .filter_map(|(modality, name)| Some(format!("{modality} {}", name.as_ref()?)));
    let subtitle = series
        .chain(recipe.map(|(_, recipe)| format!("recipe {}", recipe.name)))
        .chain(replacement(report.revision, report.replaces_revision));
    let mut picture = frame(&headline, &{ subtitle }.join("  ·  "), band, report.research, &report.method());

    let organs =
        findings.sets.iter().filter(|set| set.kind == LabelKind::Organ).flat_map(|set| &set.segments);
    let lesions = recipe
        .and_then(|(index, _)| findings.set(index, LabelKind::Lesion))
        .map_or(&[][..], |set| &set.lesions);
    let mut marks = organs
        .clone()
        .map(|organ| Mark {
            region: &organ.region,
            colour: organ.label.colour,
            line_radius: 0.6,
            number: None,
        })
        .collect_vec();
    marks.extend((1..).zip(lesions).map(|(number, lesion)| Mark {
        region: &lesion.region,
        colour: lesion.label.colour,
        line_radius: 1.0,
        number: (number <= NUMBERED).then_some(number),
    }));
    let (corner, size) =
        (IVec2::new(MARGIN, HEADER + 20), IVec2::new(PANEL_WIDTH, SIZE.y - HEADER - FOOTER - 32));
    projections.draw(&mut picture, corner, size, &marks);
    let scale = format!("Maximum intensity projections, SUVbw 0 to {WINDOW_SUV}");
    picture.text(corner + IVec2::new(12, size.y - 10), &scale, Style::new(15.0, [110; 3]));

    let mut sheet =
        Sheet::new(&mut picture, PANEL_WIDTH + 2 * MARGIN, SIZE.x - MARGIN, corner.y, corner.y + size.y);
    let lesion_colours = lesions.iter().map(|lesion| lesion.label.colour).collect_vec();
    sheet.write(
        report,
        recipe.map(|(_, recipe)| recipe),
        &lesion_colours,
        &organs.map(|organ| organ.label.colour).collect_vec(),
    );
    (title.to_owned(), picture)
}

/// Red, and with no image of the patient, so that nobody can read it as a clear scan.
pub fn not_processed(pet: &SeriesName, reason: &Failure, revision: &Revision) -> Picture {
    let subtitle = [format!("PET {pet}")]
        .into_iter()
        .chain(replacement(revision.number, revision.replaces))
        .join("  ·  ");
    let mut picture = frame("NOT PROCESSED", &subtitle, RED, true, SOFTWARE);
    let mut y = 330;
    let paragraphs = [
        ("This scan was not analysed.".to_owned(), Style::new(64.0, [255, 110, 100]).bold()),
        (
            "There is no result, positive or negative. Read the images as usual.".to_owned(),
            Style::new(34.0, TEXT),
        ),
        (format!("Not processed, because {}.", reason.message), Style::new(28.0, TEXT)),
        (
            format!("For the administrator: error code {}; see `suvnode jobs list`.", reason.code),
            Style::new(22.0, MUTED),
        ),
    ];
    for (text, style) in paragraphs {
        for line in style.wrap(&text, SIZE.x - 320).iter().take(9) {
            picture.text(IVec2::new(160, y), line, style);
            y += (style.size * 1.35) as i32;
        }
        y += 36;
    }
    picture
}

fn replacement(number: u32, replaces: Option<u32>) -> Option<String> {
    replaces.map(|old| format!("REVISION {number}, REPLACES REVISION {old}"))
}

fn frame(headline: &str, subtitle: &str, band: Colour, research: bool, footer: &str) -> Picture {
    let mut picture = Picture::new(SIZE, BACKGROUND);
    picture.fill(IVec2::ZERO, SIZE.with_y(HEADER), band);
    picture.text(IVec2::new(MARGIN, 50), headline, Style::new(36.0, TEXT).bold());
    picture.text(IVec2::new(MARGIN, 84), subtitle, Style::new(19.0, [205, 213, 223]));
    let (status, style) = (
        if research { "RESEARCH USE, NOT REVIEWED" } else { "NOT REVIEWED" },
        Style::new(19.0, BACKGROUND).bold(),
    );
    let width = style.width(status) + 28;
    picture.fill(IVec2::new(SIZE.x - MARGIN - width, 20), IVec2::new(width, 38), AMBER);
    picture.text_ending(IVec2::new(SIZE.x - MARGIN - 14, 46), status, style);
    let style = Style::new(16.0, MUTED);
    for (row, line) in (0..2).zip(style.wrap(footer, SIZE.x - 2 * MARGIN)) {
        picture.text(IVec2::new(MARGIN, SIZE.y - FOOTER + 20 + 22 * row), &line, style);
    }
    picture
}

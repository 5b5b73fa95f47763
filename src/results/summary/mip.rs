//! Coronal and sagittal maximum intensity projections, with outlines and numbers.

use glam::{Affine3A, DVec3, IVec2, IVec3, Vec2, Vec3};
use itertools::Itertools;

use super::picture::{Colour, Picture, Style};
use crate::results::contour::outlines;
use crate::volume::{Grid, Region, Volume, Voxel};

/// The SUV that is drawn black.
pub const WINDOW_SUV: f32 = 7.0;
const BODY_SUV: f32 = 0.5;
const MARGIN_MM: f32 = 30.0;
const CAPTION: f32 = 32.0;
const BADGE_RADIUS: f32 = 11.0;
const WHITE: Colour = [255; 3];

pub struct Mark<'a> {
    pub region: &'a Region,
    pub colour: Colour,
    pub line_radius: f32,
    pub number: Option<usize>,
}

pub struct Projections {
    /// From the PET's voxels to cells that run to the left, the back and the feet.
    to_cells: Affine3A,
    cells: IVec3,
    cell_mm: Vec3,
    /// Seen from the front and from the left, row by row.
    views: [Vec<f32>; 2],
}

impl Projections {
    pub fn of(suv: &Volume<f32>) -> Self {
        let source = suv.grid();
        let cell = |direction: DVec3| {
            direction * (0..3).map(|axis| source.step(axis).dot(direction).abs()).sum::<f64>()
        };
        let upright: Grid = source.covering([DVec3::X, DVec3::Y, DVec3::NEG_Z].map(cell));
        let cells = upright.size;
        let mut projections = Self {
            to_cells: Affine3A::from_cols_array(
                &source.to_indices_of(&upright).to_cols_array().map(|value| value as f32),
            ),
            cells,
            cell_mm: upright.spacing_mm().as_vec3(),
            views: [0, 1].map(|axis| vec![0.0; cells[axis] as usize * cells.z as usize]),
        };
        let columns = source.size.x as usize;
        for (row, values) in suv.values().chunks(columns).enumerate() {
            let start = source.voxel(row * columns);
            for (x, value) in (0..).zip(values).filter(|(_, value)| **value > WINDOW_SUV / 255.0) {
                let cell = projections.cell(start.with_x(x));
                for (axis, view) in projections.views.iter_mut().enumerate() {
                    let brightest = &mut view[(cell.z * cells[axis] + cell[axis]) as usize];
                    *brightest = brightest.max(*value);
                }
            }
        }
        projections
    }

    fn cell(&self, voxel: Voxel) -> IVec3 {
        (self.to_cells.transform_point3(voxel.as_vec3()) + 0.5).as_ivec3().clamp(IVec3::ZERO, self.cells - 1)
    }

    /// The millimetres across a view that show the body and every mark.
    fn extent_mm(&self, axis: usize, marks: &[Mark]) -> (f32, f32) {
        let width = self.cells[axis] as usize;
        // Reconstructions leave stray hot pixels at the rim, so a column needs several.
        let occupied = |x: &usize| {
            self.views[axis][*x..].iter().step_by(width).filter(|suv| **suv > BODY_SUV).count()
                > self.cells.z as usize / 10
        };
        let marked =
            marks.iter().flat_map(|mark| mark.region.voxels()).map(|voxel| self.cell(*voxel)[axis] as usize);
        let (first, last) =
            (0..width).filter(occupied).chain(marked).minmax().into_option().unwrap_or((0, width - 1));
        (first as f32 * self.cell_mm[axis] - MARGIN_MM, (last + 1) as f32 * self.cell_mm[axis] + MARGIN_MM)
    }

    /// Draws both views, at one scale, in the box at `corner`.
    pub fn draw(&self, picture: &mut Picture, corner: IVec2, size: IVec2, marks: &[Mark]) {
        let extents = [0, 1].map(|axis| self.extent_mm(axis, marks));
        let widths_mm = Vec2::from(extents.map(|(from, to)| to - from));
        let height_mm = self.cells.z as f32 * self.cell_mm.z;
        // A whole body is larger side by side, and a chest with one view above the other.
        let room = size.as_vec2() - Vec2::Y * 2.0 * CAPTION;
        let beside = (room / Vec2::new(widths_mm.element_sum(), height_mm)).min_element();
        let above =
            ((room - Vec2::Y * CAPTION) / Vec2::new(widths_mm.max_element(), 2.0 * height_mm)).min_element();
        let per_mm = beside.max(above);
        picture.fill(corner, size, WHITE);
        for (axis, (from_mm, to_mm)) in extents.into_iter().enumerate() {
            let view_size = Vec2::new(to_mm - from_mm, height_mm) * per_mm;
            let from_middle = match (above > beside, axis) {
                (true, 0) => Vec2::new(-view_size.x / 2.0, -view_size.y - CAPTION / 2.0),
                (true, _) => Vec2::new(-view_size.x / 2.0, CAPTION / 2.0),
                (false, 0) => Vec2::new(-widths_mm.element_sum() * per_mm, -view_size.y) / 2.0,
                (false, _) => Vec2::new((widths_mm.x - widths_mm.y) * per_mm, -view_size.y) / 2.0,
            };
            let (left, view_size) = (corner + size / 2 + from_middle.as_ivec2(), view_size.as_ivec2());
            let per_cell = Vec2::new(self.cell_mm[axis], self.cell_mm.z) * per_mm;
            let shift = Vec2::new(from_mm * per_mm, 0.0);
            picture.paint(left, view_size, |at| {
                let suv = self.sample(axis, (at.as_vec2() + 0.5 + shift) / per_cell - 0.5);
                [(255.0 * (1.0 - suv / WINDOW_SUV)) as u8; 3]
            });
            self.draw_marks(
                picture,
                axis,
                marks,
                |cell| left.as_vec2() - shift + cell * per_cell,
                left.x as f32 + view_size.x as f32 / 2.0,
            );
            let (style, sides) = (Style::new(18.0, [110; 3]).bold(), [["R", "L"], ["A", "P"]][axis]);
            picture.text(left + IVec2::new(14, -8), sides[0], style);
            picture.text_ending(left + IVec2::new(view_size.x - 14, -8), sides[1], style);
        }
    }

    fn sample(&self, axis: usize, at: Vec2) -> f32 {
        let last = IVec2::new(self.cells[axis], self.cells.z) - 1;
        if at.x < -0.5 || at.x > last.x as f32 + 0.5 {
            return 0.0;
        }
        let at = at.clamp(Vec2::ZERO, last.as_vec2());
        let (low, fraction) = (at.as_ivec2(), at - at.as_ivec2().as_vec2());
        let high = (low + 1).min(last);
        let row = |y: i32| {
            let value = |x: i32| self.views[axis][(y * (last.x + 1) + x) as usize];
            value(low.x) + (value(high.x) - value(low.x)) * fraction.x
        };
        row(low.y) + (row(high.y) - row(low.y)) * fraction.y
    }

    fn draw_marks(
        &self,
        picture: &mut Picture,
        axis: usize,
        marks: &[Mark],
        place: impl Fn(Vec2) -> Vec2,
        middle_x: f32,
    ) {
        let mut numbered = Vec::new();
        for mark in marks {
            let cells =
                mark.region.voxels().iter().map(|voxel| self.cell(*voxel)).map(|cell| (cell.z, cell[axis]));
            let shadow = cells.dedup().sorted_unstable().dedup().map(|(y, x)| IVec2::new(x, y)).collect_vec();
            let loops = outlines(&shadow);
            for corners in &loops {
                let edges = corners.iter().copied().circular_tuple_windows::<(_, _)>().collect_vec();
                // A picture does not need the channels that lead to holes.
                for (from, to) in edges
                    .iter()
                    .flat_map(|(from, to)| unit_steps(*from, *to))
                    .filter(|edge| is_rim(&shadow, *edge))
                {
                    picture.stroke(place(from.as_vec2()), place(to.as_vec2()), mark.line_radius, mark.colour);
                }
            }
            let points = loops.iter().flatten().map(|corner| place(corner.as_vec2())).collect_vec();
            numbered.extend(mark.number.map(|number| (number, mark.colour, points)));
        }
        let obstacles = numbered.iter().flat_map(|(.., points)| points).copied().collect_vec();
        let mut badges: Vec<Vec2> = Vec::new();
        for (number, colour, points) in numbered {
            let (anchor, centre) = badge_place(&points, &obstacles, &badges, middle_x);
            picture.stroke(anchor, centre, 0.5, colour);
            badges.push(centre);
            badge(picture, centre, number, colour);
        }
    }
}

fn unit_steps(from: IVec2, to: IVec2) -> impl Iterator<Item = (IVec2, IVec2)> {
    let step = (to - from).signum();
    (0..(to - from).abs().element_sum()).map(move |index| (from + step * index, from + step * (index + 1)))
}

/// Whether the pixel on the edge's left is outside `shadow`, which is in row order.
fn is_rim(shadow: &[IVec2], (from, to): (IVec2, IVec2)) -> bool {
    let outside = (from + to - (to - from).perp() - 1) / 2;
    shadow.binary_search_by_key(&(outside.y, outside.x), |pixel| (pixel.y, pixel.x)).is_err()
}

/// The point on an outline that a number is tied to, and the nearest free place for the number,
/// away from the midline if there is room.
fn badge_place(outline: &[Vec2], obstacles: &[Vec2], badges: &[Vec2], middle_x: f32) -> (Vec2, Vec2) {
    let centre = outline.iter().sum::<Vec2>() / outline.len() as f32;
    let outward = if centre.x < middle_x { Vec2::NEG_X } else { Vec2::X };
    let directions =
        [0.0, 0.7, -0.7, 1.4, -1.4, 3.1, 2.3, -2.3].map(|angle| Vec2::from_angle(angle).rotate(outward));
    let candidates = itertools::iproduct!([22.0, 38.0, 56.0], directions).map(|(distance, direction)| {
        let anchor = outline
            .iter()
            .copied()
            .max_by(|a, b| a.dot(direction).total_cmp(&b.dot(direction)))
            .unwrap_or(centre);
        (anchor, anchor + direction * distance)
    });
    let is_free = |place: &Vec2| {
        badges.iter().all(|other| other.distance(*place) > 2.0 * BADGE_RADIUS + 1.0)
            && obstacles.iter().all(|point| point.distance(*place) > BADGE_RADIUS + 4.0)
    };
    { candidates }.find(|(_, place)| is_free(place)).unwrap_or((centre, centre + outward * 22.0))
}

pub fn badge(picture: &mut Picture, centre: Vec2, number: usize, colour: Colour) {
    let (text, style) = (number.to_string(), Style::new(14.0, WHITE).bold());
    picture.stroke(centre, centre, BADGE_RADIUS, colour);
    picture.text(centre.as_ivec2() + IVec2::new(-style.width(&text) / 2, 5), &text, style);
}

use glam::IVec2;
use itertools::{Itertools, iproduct};
use proptest::prelude::*;
use suvnode::results::contour::outlines;

use crate::fixtures::seeded;

/// By the edges that a ray from the pixel's centre crosses.
fn encloses(corners: &[IVec2], pixel: IVec2) -> bool {
    let crosses =
        |(a, b): &(&IVec2, &IVec2)| a.x > pixel.x && (a.y.min(b.y)..a.y.max(b.y)).contains(&pixel.y);
    corners.iter().circular_tuple_windows().filter(crosses).count() % 2 == 1
}

fn pixels_of(rows: &[&str]) -> Vec<IVec2> {
    let marked = |(y, row): (i32, &&str)| {
        (0..).zip(row.chars()).filter(|(_, c)| *c == '#').map(|(x, _)| IVec2::new(x, y)).collect_vec()
    };
    (0..).zip(rows).flat_map(marked).collect()
}

#[test]
fn a_ring_is_one_outline_and_the_island_in_it_another() {
    assert_eq!(outlines(&pixels_of(&["#####", "#...#", "#.#.#", "#...#", "#####"])).len(), 2);
}

#[test]
fn pixels_that_touch_at_a_corner_get_a_square_each() {
    assert_eq!(outlines(&pixels_of(&["#.", ".#"])).iter().map(Vec::len).collect_vec(), [4, 4]);
}

proptest! {
    #![proptest_config(seeded(500))]

    /// Exactly once, so that a reader gets the same whether it adds contours or subtracts them.
    #[test]
    fn each_marked_pixel_is_enclosed_once_and_no_other_at_all(levels in prop::collection::vec(0..10, 144), density in 1..10) {
        let all = iproduct!(-3..9, 5..17).map(|(x, y)| IVec2::new(x, y)).collect_vec();
        let marked = all.iter().zip(&levels).filter(|(_, level)| **level < density).map(|(pixel, _)| *pixel).collect_vec();
        let loops = outlines(&marked);
        for pixel in all {
            prop_assert_eq!(loops.iter().filter(|corners| encloses(corners, pixel)).count(), usize::from(marked.contains(&pixel)));
        }
    }
}

use glam::IVec3;
use proptest::prelude::*;
use suvnode::inference::tiling::{starts, window};

use crate::fixtures::seeded;

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn the_fewest_windows_cover_the_length_with_the_overlap(patch in 8..200, extra in 0..900, overlap in 0.0..0.9) {
        let starts = starts(patch + extra, patch, overlap, 1);
        let stride = (f64::from(patch) * (1.0 - overlap)).max(1.0);
        prop_assert_eq!((starts[0], starts[starts.len() - 1]), (0, extra));
        prop_assert!(starts.windows(2).all(|pair| f64::from(pair[1] - pair[0]) <= stride.ceil()));
        prop_assert!((starts.len() as f64 - 2.0) * stride < f64::from(extra));
    }

    #[test]
    fn aligned_windows_cover_the_body(
        align in 1..17, cells in 1..9, low in 0..200, length in 1..300, beyond in 0..99, overlap in 0.0..0.9,
    ) {
        let (patch, end) = (align * cells, low + length);
        let [low_corner, high, patches, aligns, whole] = [low, end - 1, patch, align, end + beyond].map(IVec3::splat);
        let (first, size) = window(low_corner, high, patches, aligns, whole);
        prop_assert!((0..=low).contains(&first.x) && (end..=whole.x).contains(&(first.x + size.x)));
        let starts: Vec<_> = starts(size.x, patch, overlap, align).iter().map(|start| first.x + start).collect();
        prop_assert!(starts.iter().all(|start| start % align == 0));
        prop_assert!((low..end).all(|at| starts.iter().any(|start| (*start..start + patch).contains(&at))));
    }
}

use proptest::prelude::*;
use suvnode::inference::tiling::starts;

use crate::fixtures::seeded;

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn the_fewest_windows_cover_the_length_with_the_overlap(patch in 8..200, extra in 0..900, overlap in 0.0..0.9) {
        let starts = starts(patch + extra, patch, overlap);
        let stride = (f64::from(patch) * (1.0 - overlap)).max(1.0);
        prop_assert_eq!((starts[0], starts[starts.len() - 1]), (0, extra));
        prop_assert!(starts.windows(2).all(|pair| f64::from(pair[1] - pair[0]) <= stride.ceil()));
        prop_assert!((starts.len() as f64 - 2.0) * stride < f64::from(extra));
    }
}

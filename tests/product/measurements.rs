//! Measurements against phantoms whose answers are known in closed form.

use std::f64::consts::PI;

use glam::{DVec3, IVec3};
use proptest::prelude::*;
use suvnode::measure::{BloodPool, Burden, LesionMeter, LiverReference};
use suvnode::scan::suv::{Body, Sex};
use suvnode::volume::{Grid, Region, Volume, components, depth_mm};

use crate::fixtures::{assert_close, seeded};

/// A cube around the origin, which is a voxel's centre.
fn grid(half_mm: f64, spacing: [f64; 3]) -> Grid {
    let spacing = DVec3::from(spacing);
    let half = (half_mm / spacing).ceil();
    Grid::new((half * 2.0 + 1.0).as_ivec3(), -half * spacing, DVec3::AXES.map(|axis| axis * spacing))
}

fn field(grid: Grid, value: impl Fn(DVec3) -> f64) -> Volume<f32> {
    Volume::from_fn(grid, |voxel| value(grid.position(voxel)) as f32)
}

fn region(grid: Grid, inside: impl Fn(DVec3) -> bool) -> Region {
    Region::new(grid, grid.voxels().filter(|voxel| inside(grid.position(*voxel)))).unwrap()
}

#[test]
fn a_parabolic_sphere_has_its_analytic_figures() {
    // The mean of r² over a ball of radius R is 3R²/5.
    let (grid, centre) = (grid(30.0, [0.5, 0.6, 0.8]), DVec3::new(3.0, -6.0, 4.0));
    let suv = field(grid, |at| 20.0 - 0.04 * at.distance_squared(centre));
    let lesion = LesionMeter::new(&suv, &[]).measure(&region(grid, |at| at.distance(centre) <= 10.0));
    let ml = 4.0 / 3.0 * PI;
    assert_close(lesion.uptake.volume_ml, ml, 0.005);
    assert_close(lesion.uptake.suv_max, 20.0, 1e-6);
    assert_close(lesion.uptake.suv_mean, 20.0 - 0.04 * 0.6 * 100.0, 0.001);
    assert_close(lesion.suv_peak, 20.0 - 0.04 * 0.6 * 6.2035f64.powi(2), 0.001);
    assert_close(lesion.glycolysis_g, ml * 17.6, 0.005);
    assert!(lesion.centroid_mm.distance(centre) < 0.02 && lesion.hottest_mm.distance(centre) < 1e-3);
}

#[test]
fn the_peak_of_one_hot_voxel_is_its_activity_spread_over_a_millilitre() {
    for spacing in [[4.0, 4.0, 4.0], [2.0, 2.0, 3.0], [5.47, 5.47, 3.27]] {
        let grid = grid(20.0, spacing);
        let is_hot = |at: DVec3| at.length() < 0.1;
        let suv = field(grid, |at| if is_hot(at) { 100.0 } else { 0.0 });
        assert_close(
            LesionMeter::new(&suv, &[]).measure(&region(grid, is_hot)).suv_peak,
            100.0 * grid.voxel_ml(),
            0.001,
        );
    }
}

#[test]
fn a_lesion_is_placed_in_or_near_an_organ_and_the_totals_add_up() {
    let grid = grid(70.0, [2.0; 3]);
    let suv = field(grid, |_| 5.0);
    let ball = |centre: DVec3| region(grid, move |at| at.distance(centre) <= 5.0);
    let liver = region(grid, |at| (5.01..=30.0).contains(&at.length()));
    let meter = LesionMeter::new(&suv, &[("Liver", &liver)]);
    let lesions = [DVec3::ZERO, DVec3::X * 60.0, DVec3::new(0.0, -44.0, 0.0)]
        .map(|centre| meter.measure(&ball(centre)));
    let sites = lesions.clone().map(|lesion| lesion.site.unwrap().to_string());
    assert_eq!(sites, ["in Liver", "30 mm from Liver", "14 mm from Liver"]);
    let totals = Burden::of(&lesions);
    assert_close(totals.max_distance_mm.unwrap(), 60f64.hypot(44.0), 1e-6);
    assert_close(totals.total_glycolysis_g, 5.0 * totals.total_volume_ml, 1e-5);
}

#[test]
fn the_percist_threshold_comes_from_a_three_centimetre_sphere_in_lean_mass() {
    // Over a ball of radius R, a linear ramp's standard deviation is its slope times R / sqrt(5).
    let grid = grid(44.0, [1.0; 3]);
    let (suv, liver) = (field(grid, |at| 2.0 + 0.02 * at.z), region(grid, |at| at.length() <= 40.0));
    let body = Body { weight_kg: Some(75.0), height_cm: Some(185.0), sex: Some(Sex::Male) };
    let (sd, lean) = (0.02 * 15.0 / 5f64.sqrt(), 62.777_574_9 / 75.0);
    let reference = LiverReference::of(&liver, &suv, &body).unwrap();
    assert_close(reference.suv_sd, sd, 0.005);
    assert_close(reference.percist.unwrap().threshold_sul, (1.5 * 2.0 + 2.0 * sd) * lean, 0.001);
    assert_eq!(LiverReference::of(&liver, &suv, &Body { height_cm: None, ..body }).unwrap().percist, None);
    assert_eq!(LiverReference::of(&region(grid, |at| at.length() <= 12.0), &suv, &body), None);
}

#[test]
fn the_blood_pool_leaves_out_the_aortas_wall() {
    let grid = grid(30.0, [2.0; 3]);
    let suv = field(grid, |at| if at.truncate().length() < 9.0 { 1.8 } else { 0.5 });
    assert_close(
        BloodPool::of(&region(grid, |at| at.truncate().length() <= 12.0), &suv).unwrap().suv_mean,
        1.8,
        1e-6,
    );
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn depths_and_components_agree_with_brute_force(levels in prop::collection::vec(0..20, 343), density in 2..20) {
        let grid = Grid::new(IVec3::splat(7), DVec3::ZERO, [DVec3::X, DVec3::Y * 2.5, DVec3::Z * 1.5]);
        let region = Region::new(grid, grid.voxels().filter(|voxel| levels[grid.offset(*voxel)] < density)).unwrap();
        let outside: Vec<_> = grid.window(IVec3::ZERO, IVec3::splat(9)).voxels().map(|voxel| voxel - 1).filter(|voxel| !region.contains(*voxel)).collect();
        for (voxel, depth) in region.voxels().iter().zip(depth_mm(&region)) {
            let nearest = outside.iter().map(|other| grid.position(*other).distance(grid.position(*voxel))).fold(f64::MAX, f64::min);
            prop_assert!((f64::from(depth) - nearest).abs() < 1e-4);
        }
        let parts = components(&region);
        prop_assert_eq!(Region::union(&parts), Some(region));
        for (index, part) in parts.iter().enumerate() {
            let mut others = parts[..index].iter().flat_map(Region::voxels);
            prop_assert!(!others.any(|a| part.voxels().iter().any(|b| (*a - *b).abs().max_element() <= 1)));
        }
    }
}

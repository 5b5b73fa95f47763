//! Values that are a known function of position must be read back at that position.

use std::sync::LazyLock;

use glam::{DQuat, DVec3, IVec3};
use proptest::prelude::*;
use suvnode::dicom::{DataSet, VR, new_uid, tags};
use suvnode::scan::AIR_HU;
use suvnode::simulation::SimulatedStudy;
use suvnode::volume::{Grid, Volume, nifti};

use crate::fixtures::*;

static STUDY: LazyLock<SimulatedStudy> = LazyLock::new(chest);

fn ramp(position: DVec3) -> f64 {
    500.0 + position.dot(DVec3::new(1.0, -2.0, 3.0))
}

/// A series of the ramp on `grid`, whose third step may be sheared. Positions are rounded as
/// scanners round them.
fn series(template: &DataSet, grid: Grid) -> Vec<DataSet> {
    let slice = |z| {
        let plane = grid.window(IVec3::Z * z, grid.size.with_z(1));
        let pixels = plane
            .voxels()
            .flat_map(|voxel| ((ramp(plane.position(voxel)) * 10.0).round() as i16).to_le_bytes());
        let cosines = [0, 1].into_iter().flat_map(|axis| grid.step(axis).normalize().to_array());
        (template
            .clone()
            .with(tags::SOP_INSTANCE_UID, new_uid())
            .without(tags::NUMBER_OF_SLICES)
            .with(tags::UNITS, "GML"))
        .with_numbers(
            tags::IMAGE_POSITION_PATIENT,
            plane.position(IVec3::ZERO).to_array().map(|mm| (mm * 100.0).round() / 100.0),
        )
        .with_numbers(tags::IMAGE_ORIENTATION_PATIENT, cosines.map(|cosine| (cosine * 1e6).round() / 1e6))
        .with_numbers(tags::PIXEL_SPACING, [grid.step(1).length(), grid.step(0).length()])
        .with_number(tags::RESCALE_SLOPE, 0.1)
        .with_grey_pixels([grid.size.x, grid.size.y], 16, true, pixels.collect())
    };
    (0..grid.size.z).map(slice).collect()
}

fn centred(size: IVec3, steps: [DVec3; 3]) -> Grid {
    let grid = Grid::new(size, DVec3::ZERO, steps);
    Grid::new(size, -grid.position(size - 1) / 2.0, steps)
}

fn axial(size: [i32; 3], mm: [f64; 3]) -> Grid {
    centred(size.into(), [DVec3::X * mm[0], DVec3::Y * mm[1], DVec3::Z * mm[2]])
}

fn worst_error(volume: &Volume<f32>) -> f64 {
    let grid = volume.grid();
    grid.voxels()
        .map(|voxel| (f64::from(volume.at(voxel)) - ramp(grid.position(voxel))).abs())
        .fold(0.0, f64::max)
}

fn pair(pet: Grid, ct: Grid) -> Vec<DataSet> {
    [series(&STUDY.pet[0], pet), series(&STUDY.ct[0], ct)].concat()
}

fn any_turn() -> impl Strategy<Value = DQuat> {
    let quarter_turns = prop::array::uniform3(0..4)
        .prop_map(|turns| turns.map(|turn| f64::from(turn) * std::f64::consts::FRAC_PI_2));
    prop_oneof![quarter_turns, prop::array::uniform3(-3.0..3.0)]
        .prop_map(|[a, b, c]| DQuat::from_euler(glam::EulerRot::XYZ, a, b, c))
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn any_orientation_order_and_pixel_shape_gives_the_same_values_in_patient_space(
        turn in any_turn(),
        [x, y, z] in prop::array::uniform3(1.5..5.0f64),
        downwards: bool,
        order in Just((0..7usize).collect::<Vec<_>>()).prop_shuffle(),
    ) {
        let steps = [DVec3::X * x, DVec3::Y * y, DVec3::Z * if downwards { -z } else { z }].map(|step| turn * step);
        let images = series(&STUDY.pet[0], centred(IVec3::new(9, 6, 7), steps));
        let scan = load(&order.into_iter().map(|index| images[index].clone()).collect::<Vec<_>>()).unwrap();
        prop_assert!(worst_error(scan.suv.volume()) < 0.12);

        let folder = tempfile::tempdir().unwrap();
        nifti::write(scan.suv.volume(), &folder.path().join("a.nii.gz")).unwrap();
        prop_assert!(worst_error(&nifti::read(&folder.path().join("a.nii.gz")).unwrap()) < 0.12);
    }

    #[test]
    fn a_ct_of_any_spacing_or_gantry_tilt_lands_on_the_pets_grid(
        turn in any_turn(),
        tilt in prop_oneof![Just(0.0), -0.4..0.4f64],
        pixel_mm in 1.5..3.0f64,
        slice_mm in 0.8..7.0f64,
    ) {
        let pet = centred(IVec3::splat(6), [DVec3::X, DVec3::Y, DVec3::Z].map(|step| turn * step * 4.0));
        let steps = [DVec3::X * pixel_mm, DQuat::from_rotation_x(tilt) * DVec3::NEG_Y * pixel_mm, DVec3::Z * slice_mm];
        let ct = centred(IVec3::new(30, 36, (44.0 / slice_mm) as i32 + 2), steps.map(|step| turn * step));
        prop_assert!(worst_error(&load(&pair(pet, ct)).unwrap().ct.unwrap()) < 0.12);
    }
}

#[test]
fn where_a_narrower_and_shorter_ct_ends_there_is_air_and_a_warning() {
    let scan = load(&pair(axial([10, 10, 10], [4.0; 3]), axial([24, 24, 12], [1.0, 1.0, 2.0]))).unwrap();
    let ct = scan.ct.unwrap();
    for voxel in ct.grid().voxels() {
        let position = ct.grid().position(voxel);
        let expected = if position.abs().max_element() < 12.0 { ramp(position) } else { AIR_HU.into() };
        assert!((f64::from(ct.at(voxel)) - expected).abs() < 0.1, "{position}");
    }
    assert!(scan.warnings.iter().any(|warning| warning.contains("the CT covers")));
}

#[test]
fn ct_padding_is_air_whether_it_is_declared_or_just_very_low() {
    for (stored, declared) in [(-3024i16, false), (32_767, true)] {
        let ct = edited(&STUDY.ct, |image| {
            let image = image.with_bytes(tags::PIXEL_DATA, VR::OW, stored.to_le_bytes().repeat(32 * 32));
            image.with_some(declared.then_some(stored), |image, value| {
                image.with_bytes(tags::PIXEL_PADDING_VALUE, VR::SS, value.to_le_bytes().to_vec())
            })
        });
        assert!(
            load(&[STUDY.pet.clone(), ct].concat())
                .unwrap()
                .ct
                .unwrap()
                .values()
                .iter()
                .all(|hu| *hu == AIR_HU)
        );
    }
}

#[test]
fn a_missing_slice_is_refused_with_its_place() {
    for index in [4, 14] {
        let mut images = both(&STUDY);
        images.remove(index);
        let failure = load(&images).err().unwrap();
        assert_eq!(failure.code, "missing-slices");
        assert!(failure.message.contains("between 470.0 and 482.0 mm"), "{failure}");
    }
}

#[test]
fn every_other_slice_is_not_taken_for_a_coarser_scan() {
    assert_eq!(refusal(&STUDY.pet.iter().step_by(2).cloned().collect::<Vec<_>>()), "missing-slices");
}

#[test]
fn a_pet_that_is_only_short_of_its_count_runs_and_says_so() {
    assert!(
        load(&STUDY.pet[..8]).unwrap().warnings.iter().any(|warning| warning.contains("8 of the 10 slices"))
    );
}

#[test]
fn a_pet_that_is_no_regular_grid_is_refused_by_name() {
    let sheared = centred(
        IVec3::splat(8),
        [DVec3::X * 4.0, DQuat::from_rotation_x(0.2) * DVec3::Y * 4.0, DVec3::Z * 4.0],
    );
    assert_eq!(refusal(&series(&STUDY.pet[0], sheared)), "gantry-tilt");
    assert_eq!(refusal(&series(&STUDY.pet[0], axial([8; 3], [0.02, 0.02, 4.0]))), "voxels-too-fine");
    let spoilt = |edit: fn(DataSet) -> DataSet| {
        [&STUDY.pet[..4], &[edit(STUDY.pet[4].clone())], &STUDY.pet[5..]].concat()
    };
    assert_eq!(
        refusal(&spoilt(|image| image.with(tags::IMAGE_POSITION_PATIENT, "-252\\-252\\477.5"))),
        "uneven-spacing"
    );
    assert_eq!(
        refusal(&spoilt(|image| image.with(tags::IMAGE_POSITION_PATIENT, "-252\\-252\\470"))),
        "repeated-position"
    );
    assert_eq!(refusal(&spoilt(|image| image.with(tags::PIXEL_SPACING, "4\\4"))), "mixed-geometry");
    assert_eq!(refusal(&spoilt(|image| image.without(tags::IMAGE_ORIENTATION_PATIENT))), "geometry-missing");
}

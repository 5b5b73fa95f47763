//! DICOM Segmentation (PS3.3 A.51) on the PET's own slices, with no empty frame.

use itertools::Itertools;

use super::findings::{Segment, SegmentSet};
use super::object::{self, Origin, PRODUCT, VERSION, series_number};
use super::report::Report;
use crate::dicom::{Code, DataSet, new_uid, tags, uids};
use crate::models::LabelKind;
use crate::scan::{Source, SourceSlice};
use crate::volume::{Grid, Voxel};

struct SegFrame<'a> {
    segment: usize,
    slice: usize,
    voxels: &'a [Voxel],
}

pub fn encode(
    origin: &Origin,
    source: &Source,
    set: &SegmentSet,
    fractional: bool,
    report: &Report,
) -> DataSet {
    let grid = set.segments[0].region.grid();
    let frames = (1..).zip(&set.segments).flat_map(|(segment, content)| {
        content.region.slices().map(move |(slice, voxels)| SegFrame { segment, slice, voxels })
    });
    let frames = frames.collect_vec();
    let used_slices = frames.iter().map(|frame| frame.slice).sorted().dedup().collect_vec();
    let per_frame = frames.iter().map(|frame| {
        frame_groups(
            frame.segment,
            1 + used_slices.partition_point(|slice| *slice < frame.slice),
            &source.pet.slices[frame.slice],
        )
    });
    let series = DataSet::new()
        .with(tags::SERIES_INSTANCE_UID, &source.pet.name.uid)
        .with_items(tags::REFERENCED_INSTANCE_SEQUENCE, object::image_references(&source.pet));
    let number = series_number::SEGMENTS + 2 * set.recipe_index + usize::from(set.kind == LabelKind::Lesion);
    let seg = (origin.object(uids::SEGMENTATION_STORAGE, "SEG", number, &format!("{} SEG", set.stem)))
        .with(tags::IMAGE_TYPE, "DERIVED\\PRIMARY")
        .with(tags::IMAGE_COMMENTS, format!("Not reviewed. {}", report.method()))
        .with(tags::CONTENT_LABEL, if set.kind == LabelKind::Organ { "ORGANS" } else { "LESIONS" })
        .with(tags::CONTENT_DESCRIPTION, format!("Recipe {}, not reviewed", set.recipe.name))
        .with(tags::CONTENT_CREATOR_NAME, "")
        .with(tags::SEGMENTS_OVERLAP, "NO")
        .with_items(
            tags::SEGMENT_SEQUENCE,
            (1..).zip(&set.segments).map(|(number, segment)| describe(number, segment, set)),
        )
        .with_item(tags::REFERENCED_SERIES_SEQUENCE, series)
        .with_item(tags::SHARED_FUNCTIONAL_GROUPS_SEQUENCE, shared_groups(grid))
        .with_items(tags::PER_FRAME_FUNCTIONAL_GROUPS_SEQUENCE, per_frame);
    let seg = origin.with_lossy_history(origin.with_frame_of_reference(with_dimensions(seg)));
    with_pixels(origin.stamped(seg, tags::CONTENT_DATE, tags::CONTENT_TIME), grid, &frames, set, fractional)
}

fn with_pixels(
    seg: DataSet,
    grid: &Grid,
    frames: &[SegFrame],
    set: &SegmentSet,
    fractional: bool,
) -> DataSet {
    let bits = if fractional { 8 } else { 1 };
    // Frames follow each other in one bit stream, lowest bit first (PS3.5 8.1.1).
    let mut pixels = vec![0u8; (frames.len() * grid.slice_len() * bits).div_ceil(8)];
    for (index, frame) in frames.iter().enumerate() {
        let confidence = set.segmentation.confidence(set.segments[frame.segment - 1].label);
        for voxel in frame.voxels {
            let position = index * grid.slice_len() + grid.offset(voxel.with_z(0));
            match fractional {
                true => pixels[position] = confidence(*voxel),
                false => pixels[position / 8] |= 1 << (position % 8),
            }
        }
    }
    let seg = match fractional {
        true => (seg.with(tags::SEGMENTATION_TYPE, "FRACTIONAL"))
            .with(tags::SEGMENTATION_FRACTIONAL_TYPE, "PROBABILITY")
            .with_number(tags::MAXIMUM_FRACTIONAL_VALUE, u8::MAX),
        false => seg.with(tags::SEGMENTATION_TYPE, "BINARY"),
    };
    seg.with_count(tags::NUMBER_OF_FRAMES, frames.len()).with_grey_pixels(
        [grid.size.x, grid.size.y],
        bits,
        false,
        pixels,
    )
}

fn describe(number: usize, segment: &Segment, set: &SegmentSet) -> DataSet {
    let label = segment.label;
    let kind = DataSet::code(&label.code).with_some(object::laterality(label), |kind, side| {
        kind.with_code(tags::SEGMENTED_PROPERTY_TYPE_MODIFIER_CODE_SEQUENCE, &side)
    });
    DataSet::new()
        .with_count(tags::SEGMENT_NUMBER, number)
        .with(tags::SEGMENT_LABEL, &segment.name)
        .with_code(tags::SEGMENTED_PROPERTY_CATEGORY_CODE_SEQUENCE, &category(label.kind))
        .with_item(tags::SEGMENTED_PROPERTY_TYPE_CODE_SEQUENCE, kind)
        .with(tags::SEGMENT_ALGORITHM_TYPE, "AUTOMATIC")
        .with(tags::SEGMENT_ALGORITHM_NAME, format!("{PRODUCT} {}", set.recipe.name))
        .with_item(tags::SEGMENTATION_ALGORITHM_IDENTIFICATION_SEQUENCE, algorithm(set))
        .with_numbers(tags::RECOMMENDED_DISPLAY_CIE_LAB_VALUE, cielab(label.colour))
        .with(tags::TRACKING_ID, &segment.name)
        .with(tags::TRACKING_UID, &segment.tracking_uid)
}

pub fn category(kind: LabelKind) -> Code {
    match kind {
        LabelKind::Organ => Code::new("SCT", "91723000", "Anatomical Structure"),
        LabelKind::Lesion => Code::new("SCT", "49755003", "Morphologically Abnormal Structure"),
    }
}

fn algorithm(set: &SegmentSet) -> DataSet {
    let models =
        set.recipe.models().map(|model| format!("{} sha256:{}", model.manifest.name, model.manifest.sha256));
    DataSet::new()
        .with_code(
            tags::ALGORITHM_FAMILY_CODE_SEQUENCE,
            &Code::new("DCM", "123110", "Artificial Intelligence"),
        )
        .with(tags::ALGORITHM_NAME, format!("{PRODUCT} {}", set.recipe.name))
        .with(tags::ALGORITHM_VERSION, VERSION)
        .with(tags::ALGORITHM_PARAMETERS, { models }.join("; "))
}

/// sRGB as CIELab scaled to 16 bits (PS3.3 C.10.7.1.1), with the D65 white that viewers assume.
fn cielab(colour: [u8; 3]) -> [f64; 3] {
    let [r, g, b] = colour.map(|value| match f64::from(value) / 255.0 {
        dark @ ..=0.04045 => dark / 12.92,
        light => ((light + 0.055) / 1.055).powf(2.4),
    });
    let xyz = [
        (0.4124 * r + 0.3576 * g + 0.1805 * b) / 0.9505,
        0.2126 * r + 0.7152 * g + 0.0722 * b,
        (0.0193 * r + 0.1192 * g + 0.9505 * b) / 1.089,
    ];
    let [x, y, z] =
        xyz.map(|value| if value > 0.008856 { value.cbrt() } else { 7.787 * value + 16.0 / 116.0 });
    [(116.0 * y - 16.0) * 655.35, (500.0 * (x - y) + 128.0) * 257.0, (200.0 * (y - z) + 128.0) * 257.0]
        .map(f64::round)
}

fn with_dimensions(seg: DataSet) -> DataSet {
    let organisation = DataSet::new().with(tags::DIMENSION_ORGANIZATION_UID, new_uid());
    let dimensions = [
        (tags::REFERENCED_SEGMENT_NUMBER, tags::SEGMENT_IDENTIFICATION_SEQUENCE, "Segment"),
        (tags::IMAGE_POSITION_PATIENT, tags::PLANE_POSITION_SEQUENCE, "Position"),
    ];
    let dimensions = dimensions.map(|(attribute, group, name)| {
        (organisation.clone())
            .with_pointer(tags::DIMENSION_INDEX_POINTER, attribute)
            .with_pointer(tags::FUNCTIONAL_GROUP_POINTER, group)
            .with(tags::DIMENSION_DESCRIPTION_LABEL, name)
    });
    seg.with_items(tags::DIMENSION_INDEX_SEQUENCE, dimensions)
        .with_item(tags::DIMENSION_ORGANIZATION_SEQUENCE, organisation)
}

fn shared_groups(grid: &Grid) -> DataSet {
    let spacing = grid.spacing_mm().map(|mm| (mm * 1e9).round() / 1e9);
    let cosines = [0, 1].into_iter().flat_map(|axis| grid.step(axis).normalize().to_array());
    let measures = DataSet::new()
        .with_numbers(tags::PIXEL_SPACING, [spacing.y, spacing.x])
        .with_number(tags::SLICE_THICKNESS, spacing.z)
        .with_number(tags::SPACING_BETWEEN_SLICES, spacing.z);
    DataSet::new()
        .with_item(
            tags::PLANE_ORIENTATION_SEQUENCE,
            DataSet::new().with_numbers(tags::IMAGE_ORIENTATION_PATIENT, cosines),
        )
        .with_item(tags::PIXEL_MEASURES_SEQUENCE, measures)
}

fn frame_groups(segment: usize, position_index: usize, source: &SourceSlice) -> DataSet {
    let purpose = Code::new("DCM", "121322", "Source image for image processing operation");
    let image = object::slice_reference(source)
        .with(tags::SPATIAL_LOCATIONS_PRESERVED, "YES")
        .with_code(tags::PURPOSE_OF_REFERENCE_CODE_SEQUENCE, &purpose);
    let derivation = DataSet::new()
        .with_item(tags::SOURCE_IMAGE_SEQUENCE, image)
        .with_code(tags::DERIVATION_CODE_SEQUENCE, &Code::new("DCM", "113076", "Segmentation"));
    let indices = [segment as f64, position_index as f64];
    DataSet::new()
        .with_item(tags::DERIVATION_IMAGE_SEQUENCE, derivation)
        .with_item(
            tags::FRAME_CONTENT_SEQUENCE,
            DataSet::new().with_numbers(tags::DIMENSION_INDEX_VALUES, indices),
        )
        .with_item(
            tags::PLANE_POSITION_SEQUENCE,
            DataSet::new().with_numbers(tags::IMAGE_POSITION_PATIENT, source.plane.origin.to_array()),
        )
        .with_item(
            tags::SEGMENT_IDENTIFICATION_SEQUENCE,
            DataSet::new().with_count(tags::REFERENCED_SEGMENT_NUMBER, segment),
        )
}

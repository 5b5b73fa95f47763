"""Masks of our choosing, painted into the SUV and carried through the product by a linear model."""

import numpy as np
import pydicom
import pytest
import SimpleITK
from judges import assert_valid, contour_volumes_ml, filled_contours, seg_masks
from programs import read_json, run, segment, suvnode
from scipy import ndimage
from scipy.spatial.transform import Rotation
from studies import linear_model, new_study, read_nifti, read_series, series, write

SPACING = (4.07, 3.5, 3.27)


def paint(mask, tmp_path, *options, ct=None, study=None, placement=None, **model):
    """Returns the PET's images and the results' folder."""
    study = study or new_study()
    pet = series(study, "PT", np.where(mask, 9, 1), SPACING, **(placement or {}))
    folder = write(pet + (series(study, "CT", **ct) if ct else []), tmp_path / "study")
    model = linear_model(tmp_path / "model", SPACING, **model)
    return pet, segment(folder, tmp_path / "out", "--model", model, *options)


@pytest.mark.parametrize("seed", range(12))
def test_random_masks_survive_seg_and_rtstruct_in_frames_that_are_no_whole_number_of_bytes(seed, tmp_path):
    rng = np.random.default_rng(seed)
    mask = rng.random((5, 23, 38)) < rng.uniform(0.05, 0.9)
    mask[rng.integers(5)] = False
    turn = (
        Rotation.random(rng=rng)
        if seed % 3 == 2
        else Rotation.from_euler("y", 180 * (seed % 3), degrees=True)
    )
    placement = {"origin": rng.uniform(-900, 900, 3), "orientation": turn.as_matrix()[:2].ravel()}
    ct = {"values": mask * 0, "spacing": SPACING, **placement} if seed % 2 else None
    pet, out = paint(mask, tmp_path, ct=ct, placement=placement)

    marked = read_nifti(out / "painted.nii.gz")[0]
    # An oblique scan is interpolated on its way through the model, which changes the mask.
    assert seed % 3 == 2 or np.array_equal(marked, mask)
    assert np.array_equal(sum(seg_masks(out / "painted.seg.dcm", pet).values()), marked)
    assert np.array_equal(sum(filled_contours(out / "rtstruct.dcm", pet).values()), marked)
    assert_valid(out)


def test_a_contour_longer_than_explicit_vr_allows_is_whole_and_each_number_fits(tmp_path):
    mask = np.ones((2, 150, 150), bool)
    mask[:, 1::2, 1::2] = False
    pet, out = paint(mask, tmp_path, placement={"origin": (-297.65625, -1 / 3, -1000 / 7)})
    contour = pydicom.dcmread(out / "rtstruct.dcm").ROIContourSequence[0].ContourSequence[0]
    text = contour.get_item("ContourData").value
    assert len(text) > 65_535 and max(map(len, text.split(b"\\"))) <= 16
    assert np.array_equal(filled_contours(out / "rtstruct.dcm", pet)["Lesion_01"], mask)


def scattered(count):
    mask = np.zeros((20, 60, 120), bool)
    for index, (z, y, x) in zip(range(count), np.ndindex(10, 10, 10), strict=False):
        mask[2 * z, 6 * y, 12 * x : 12 * x + 1 + index % 10] = True
    return mask


def test_the_thirty_largest_lesions_are_numbered_and_the_rest_share_a_segment(tmp_path):
    mask = scattered(500)
    pet, out = paint(mask, tmp_path)
    masks, (recipe,) = seg_masks(out / "painted.seg.dcm", pet), read_json(out / "report.json")["recipes"]
    assert list(masks) == [*(f"Lesion_{number:02}" for number in range(1, 31)), "Lesion_Rest"]
    assert [part.sum() for part in masks.values()] == [10] * 30 + [mask.sum() - 300]
    assert len(recipe["lesions"]) == recipe["totals"]["lesion_count"] == 500
    assert_valid(out)


def test_one_setting_gives_a_single_segment_and_another_probabilities(tmp_path):
    mask = scattered(40)
    pet, out = paint(mask, tmp_path, "--lesion-segments", "single", "--fractional", "--precision", "f32")
    (name, probabilities), *others = seg_masks(out / "painted.seg.dcm", pet).items()
    assert (name, others) == ("Lesion_All", [])
    assert np.array_equal(probabilities, mask * round(255 / (1 + np.exp(5 - 9))))
    assert_valid(out)


def balls():
    """Ellipsoids of about 11 to 130 mL, and one voxel."""
    z, y, x = np.mgrid[:60, :40, :64] * np.reshape(SPACING[::-1], (3, 1, 1, 1))
    mask = np.zeros(z.shape, bool)
    for centre, radii in [
        ((40, 40, 40), (14, 14, 14)),
        ((43, 90, 110), (9, 18, 18)),
        ((101, 45, 200), (24, 11, 11)),
        ((140, 70, 90), (35, 30, 30)),
    ]:
        mask |= (
            sum(
                ((axis - at) / radius) ** 2 for axis, at, radius in zip((z, y, x), centre, radii, strict=True)
            )
            <= 1
        )
    mask[5, 30, 55] = True
    return mask


@pytest.mark.parametrize("slice_mm", [1.0, 2.5, 3.75, 5.0])
def test_on_a_ct_of_another_spacing_plastimatch_finds_each_volume_within_three_percent(slice_mm, tmp_path):
    ct = {
        "values": np.zeros((int(200 / slice_mm), 160, 280)),
        "spacing": (0.977, 0.977, slice_mm),
        "origin": (-6, -6, -1.3),
    }
    _, out = paint(balls(), tmp_path, ct=ct)
    folder = write(read_series(tmp_path / "study", "CT"), tmp_path / "ct")
    run(
        "plastimatch",
        "convert",
        "--input",
        out / "rtstruct.dcm",
        "--referenced-ct",
        folder,
        "--output-prefix",
        tmp_path / "masks",
    )
    areas = contour_volumes_ml(out / "rtstruct.dcm", slice_mm)
    *large, speck = read_json(out / "report.json")["recipes"][0]["lesions"]
    assert len(large) == 4 and areas[f"Lesion_{speck['number']:02}"] > 0
    for lesion in large:
        name = f"Lesion_{lesion['number']:02}"
        image = SimpleITK.ReadImage(tmp_path / "masks" / f"{name}.mha")
        voxels = SimpleITK.GetArrayFromImage(image) > 0
        centroid = image.TransformContinuousIndexToPhysicalPoint(ndimage.center_of_mass(voxels)[::-1])
        assert voxels.sum() * np.prod(image.GetSpacing()) / 1000 == pytest.approx(
            lesion["volume_ml"], rel=0.03
        )
        assert areas[name] == pytest.approx(lesion["volume_ml"], rel=0.005)
        assert centroid == pytest.approx(lesion["centroid_mm"], abs=0.7)


def test_a_finding_outside_the_ct_is_reported(tmp_path):
    _, out = paint(balls(), tmp_path, ct={"values": np.zeros((25, 160, 180)), "spacing": (1, 1, 4)})
    beyond, beside = (
        warning for warning in read_json(out / "report.json")["warnings"] if "Outside the CT" in warning
    )
    assert "Lesion_01 (100%)" in beyond and "Lesion_05 (100%)" in beside
    assert "Lesion_01" not in contour_volumes_ml(out / "rtstruct.dcm", 4)
    assert beyond in pydicom.dcmread(out / "rtstruct.dcm").StructureSetDescription


def test_a_lossy_source_with_no_ratio_carries_its_flag_over(tmp_path):
    study = new_study()
    study.LossyImageCompression = "01"
    _, out = paint(balls(), tmp_path, study=study)
    assert {
        pydicom.dcmread(out / name).LossyImageCompression for name in ("painted.seg.dcm", "summary.dcm")
    } == {"01"}
    assert any("lossy" in warning for warning in read_json(out / "report.json")["warnings"])


def test_only_a_model_validated_on_patients_drops_research_and_types_a_gtv(tmp_path):
    _, out = paint(balls(), tmp_path, validated_on="patients")
    structures = pydicom.dcmread(out / "rtstruct.dcm")
    assert not structures.SeriesDescription.startswith("RESEARCH")
    assert structures.RTROIObservationsSequence[0].RTROIInterpretedType == "GTV"


def test_a_model_of_pet_and_ct_gets_its_channels_in_order_and_an_aorta_gives_the_blood_pool(tmp_path):
    hounsfield = np.zeros((60, 40, 64))
    hounsfield[:, 2:9, 44:50] = 300
    labels = [
        ("Lesion", "lesion", "52988006"),
        ("Aorta", "organ", "15825003"),
        ("Liver", "organ", "10200004"),
    ]
    model = {"inputs": ("ct", "suv"), "weights": ((0, 0), (0, 1), (1, 0), (0, 0)), "bias": (5, 0, 0, 0)}
    ct = {"values": hounsfield, "spacing": SPACING}
    pet, out = paint(balls(), tmp_path, ct=ct, labels=labels, orientation="RAI", **model)
    (name, aorta), *empty = seg_masks(out / "painted+organs.seg.dcm", pet).items()
    assert (name, empty) == ("Aorta", []) and np.array_equal(aorta, hounsfield > 0)
    assert read_json(out / "report.json")["blood_pool"]["suv_mean"] == 1
    assert_valid(out)


def test_averaged_models_vote_by_probability(tmp_path):
    suv = np.ones((4, 8, 8))
    suv[1, 1, 1], suv[1, 5, 5] = 6, 8
    study = write(series(new_study(), "PT", suv, SPACING), tmp_path / "study")
    steps = []
    for name, threshold in (("keen", 4), ("wary", 10)):
        linear_model(tmp_path / name, SPACING, bias=(threshold, 0))
        steps.append(f"name = '{name}'\ndo = 'predict'\nmodel = '{name}'")
    steps += [
        "name = 'mean'\ndo = 'average'\nfrom = ['keen', 'wary']",
        "name = 'end'\ndo = 'classify'\nfrom = 'mean'",
    ]
    (tmp_path / "vote.toml").write_text("\n[[steps]]\n".join(["name = 'vote'", *steps]))
    out = segment(study, tmp_path / "out", "--recipe", tmp_path / "vote.toml")
    assert np.array_equal(read_nifti(out / "vote.nii.gz")[0], suv == 8)


@pytest.mark.parametrize(
    ("model", "code"),
    [
        ({"bias": (np.nan, 0)}, "model-not-finite"),
        # Finite on the warm-up's blank tile, and not on the scan.
        ({"weights": ((0,), (3e38,))}, "model-not-finite"),
        ({"labels": [("Lesion", "lesion", "52988006"), ("Liver", "organ", "10200004")]}, "model-mismatch"),
        ({"inputs": ("ct",)}, "ct-required"),
    ],
)
def test_a_model_that_cannot_answer_fails_and_never_gives_an_empty_mask(model, code, tmp_path):
    study = write(series(new_study(), "PT", np.full((4, 8, 8), 9), SPACING), tmp_path / "study")
    folder = linear_model(tmp_path / "model", SPACING, **model)
    done = suvnode("segment", study, "--model", folder, "--out", tmp_path / "out", check=False)
    assert done.returncode == 1 and code in done.stderr and not (tmp_path / "out").exists()


def test_logits_that_spill_to_disk_give_the_same_labels(tmp_path):
    """Sixteen planes of 200 classes are 640 MB. The highest logit is that of the class nearest the SUV."""
    classes = np.arange(200)
    suv = np.random.default_rng(0).integers(1, 4, (20, 56, 56)).repeat(4, 1).repeat(4, 2)
    suv[::2] += 196
    labels = [(f"Part {value}", "organ", "91723000") for value in classes[1:]]
    model = linear_model(tmp_path / "model", SPACING, classes, -(classes**2) / 2, labels=labels)
    study = write(series(new_study(), "PT", suv, SPACING), tmp_path / "study")
    out = segment(study, tmp_path / "out", "--model", model, "--precision", "f32")
    assert np.array_equal(read_nifti(out / "painted.nii.gz")[0], suv)


def test_a_mask_of_noise_keeps_its_seg_and_says_why_there_is_no_rtstruct(tmp_path):
    mask = np.zeros((32, 256, 256), bool)
    mask[:, ::2, ::2] = True
    pet, out = paint(mask, tmp_path, labels=[("Liver", "organ", "10200004")])
    assert np.array_equal(sum(seg_masks(out / "painted.seg.dcm", pet).values()), mask)
    assert "524288 contours" in str(read_json(out / "report.json")["warnings"])
    assert not (out / "rtstruct.dcm").exists()

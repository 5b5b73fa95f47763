"""The bundled recipes on the two real development scans: a guard, and no measure of accuracy."""

import numpy as np
import pydicom
import pytest
from judges import assert_valid
from programs import QUICK, convert, folder_destination, read_json, real, segment, storescu
from scipy import ndimage
from studies import read_nifti, write_nifti

RECIPES = ("organs", "lesions")
#: A voxel in each tumour, and in each normal organ that is hot, as (slice, row, column).
TUMOURS = {"lung-petct": [(80, 58, 55), (116, 55, 61)], "wholebody-pet": [(28, 73, 73)]}
ORGANS = {
    "lung-petct": {"Ventricle_L", "Liver", "Kidney_L", "Kidney_R"},
    "wholebody-pet": {"Brain", "Ventricle_L", "Liver", "Kidney_L", "Kidney_R", "Bladder"},
}


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def masks(folder):
    return [read_nifti(folder / f"{recipe}.nii.gz")[0] for recipe in RECIPES]


@pytest.fixture(scope="module", params=TUMOURS)
def scan(request, tmp_path_factory):
    """Its name, SUV and spacing, and what the default recipes made of it."""
    folder = tmp_path_factory.mktemp(request.param)
    suv, to_lps = read_nifti(convert(real(request.param), folder) / "suv.nii.gz")
    return request.param, suv, np.diag(to_lps)[:3], segment(folder, folder / "out")


def segmented(suv, spacing, folder, *options):
    write_nifti(folder / "suv.nii.gz", np.float32(suv), spacing)
    return masks(segment(folder, folder / "out", *options))


def test_each_organ_is_in_place_and_each_tumour_is_found(scan):
    name, suv, _, out = scan
    (organs, lesions), report = masks(out), read_json(out / "report.json")["recipes"][0]
    centres = {
        organ["name"]: ndimage.center_of_mass(organs == report["labels"].index(organ["name"]) + 1)
        for organ in report["organs"]
    }
    assert set(centres) == ORGANS[name]
    assert (
        centres["Liver"][2] < 64 < centres["Ventricle_L"][2]
        and centres["Kidney_R"][2] < 64 < centres["Kidney_L"][2]
    )
    assert centres["Kidney_R"][0] < centres["Liver"][0] < centres["Ventricle_L"][0]
    assert all(suv[voxel] > 4 and lesions[voxel] for voxel in TUMOURS[name])
    assert not (lesions > 0)[
        ndimage.binary_dilation((organs > 0) & (organs != report["labels"].index("Liver") + 1))
    ].any()


@pytest.mark.parametrize("change", ["finer", "coarser", "noisier"])
def test_masks_hold_when_the_scan_is_resampled_or_noisier(scan, change, tmp_path):
    _, suv, spacing, out = scan
    zoom = {"finer": (1.2, 1.7, 1.7), "coarser": (0.8, 0.85, 0.85), "noisier": (1, 1, 1)}[change]
    # Cubic, since linear interpolation also blurs. onnx/models/lesions.md gives the figure for that.
    changed = ndimage.zoom(suv, zoom, order=3, grid_mode=True, mode="nearest")
    if change == "noisier":
        changed = np.maximum(
            suv + 0.2 * np.sqrt(np.maximum(suv, 0)) * np.random.default_rng(0).normal(size=suv.shape), 0
        )
    ratio = np.divide(suv.shape, changed.shape)
    for before, after in zip(masks(out), segmented(changed, spacing * ratio[::-1], tmp_path), strict=True):
        # Both are compared on the finer grid, so that rounding to voxels counts for little.
        source, target = sorted((before, after), key=np.size)
        for label in np.unique(before)[1:]:
            share = ndimage.zoom(
                np.float32(source == label),
                np.divide(target.shape, source.shape),
                order=1,
                grid_mode=True,
                mode="nearest",
            )
            agreement = dice(share >= 0.5, target == label)
            print(change, label, f"{agreement:.3f}")
            assert agreement >= 0.9


@pytest.mark.parametrize("pose", ["as scanned", "an arm out", "legs apart"])
def test_the_defaults_agree_with_f32_and_full_tiling(scan, pose, tmp_path):
    name, suv, spacing, _ = scan
    if (name, pose) == ("lung-petct", "legs apart"):
        pytest.skip("this scan ends above the legs")
    suv = np.pad(suv, [(0, 0), (0, 0), (40, 40)])
    if pose == "an arm out":
        suv[-40:-22, 55:73, :70] = np.maximum(suv[-40:-22, 55:73, :70], 0.6)
        suv[-33:-28, 62:66, 3:7] = 12
    if pose == "legs apart":
        for z in range(50):
            shift = round((50 - z) * spacing[2] / spacing[0])  # 45 degrees for each leg
            suv[z] = np.hstack([np.roll(suv[z, :, :104], -shift, 1), np.roll(suv[z, :, 104:], shift, 1)])
    quick, exact = (
        segmented(suv, spacing, tmp_path, *options)
        for options in ((), ("--precision", "f32", "--tiling", "full"))
    )
    agreements = [dice(ours > 0, theirs > 0) for ours, theirs in zip(quick, exact, strict=True)]
    print(pose, agreements)
    parts, count = ndimage.label(exact[1], np.ones((3, 3, 3)))
    assert all(
        quick[1][parts == part].any()
        for part in range(1, count + 1)
        if (parts == part).sum() * spacing.prod() > 1000
    )
    assert min(agreements) >= 0.98 and (pose != "an arm out" or quick[1][-31, 64, 5])


def test_a_truncated_ct_costs_the_defaults_no_lesion(lung, tmp_path):
    ct, to_lps = read_nifti(convert(lung, tmp_path) / "ct.nii.gz")
    ct[:, :, :45] = ct[100:] = -1024
    write_nifti(tmp_path / "ct.nii.gz", ct, np.diag(to_lps)[:3], to_lps[:3, 3])
    quick, exact = (
        read_nifti(segment(tmp_path, tmp_path / "out", "--recipe", "two-step", *options) / "two-step.nii.gz")[
            0
        ]
        > 0
        for options in ((), ("--precision", "f32", "--tiling", "full"))
    )
    print(dice(quick, exact))
    assert dice(quick, exact) >= 0.98


def test_every_lesion_recipe_runs_through_the_daemon_to_valid_objects(lung, start_node, tmp_path):
    recipes = ["autopet", "two-step", "kspc", "suv4", "max41", "percist"]
    node = start_node(
        f"{QUICK}[[rules]]\nname = 'all'\nrecipes = {recipes}\n"
        + folder_destination("archive", tmp_path / "archive")
    )
    storescu(lung / "ct", lung / "pet")
    for run in node.reaches("done")["report"]["recipes"]:
        assert pytest.approx(42.22, abs=0.01) in [lesion["suv_max"] for lesion in run["lesions"]], run["name"]
    assert "passed over" not in node.log()
    (results,) = (tmp_path / "archive").glob("*/job-1")
    assert_valid(results)
    assert {path.name for path in results.glob("*.seg.dcm")} == {f"{recipe}.seg.dcm" for recipe in recipes}
    regions = [region.ROIName for region in pydicom.dcmread(results / "rtstruct.dcm").StructureSetROISequence]
    assert {f"Tumour_01_{ending}" for ending in ("Surf", "P10", "P30", "P50", "P70", "P90")} <= set(regions)


def test_a_gross_volume_is_never_given_a_glycolysis(lung, tmp_path):
    report = (segment(lung, tmp_path, "--recipe", "kspc") / "sr.dcm").read_bytes()
    assert b"not metabolic volumes" in report and b"Glycolysis" not in report

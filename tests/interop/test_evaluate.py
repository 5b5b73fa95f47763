"""`evaluate` gives SciPy's figures, from every format."""

import json

import nibabel
import numpy as np
import pytest
from programs import real, segment, shared_data, suvnode
from rt_utils import RTStructBuilder
from scipy import ndimage, stats
from studies import linear_model, new_study, series, write, write_nifti

SPACING = (2.0, 2.5, 3.5)
VOXEL_ML = np.prod(SPACING) / 1000


def evaluate(*arguments):
    return json.loads(suvnode("evaluate", *arguments, "--json").stdout)


def refusal(*arguments):
    done = suvnode("evaluate", *arguments, check=False)
    assert done.returncode == 1, done.stdout
    return done.stderr


def blobs(seed, noise):
    field = np.random.default_rng(seed).normal(size=(20, 30, 34))
    field += noise * np.random.default_rng([seed, int(noise * 100)]).normal(size=field.shape)
    field = ndimage.gaussian_filter(field, 1.5)
    return np.uint8(field > 1.7 * field.std())


def expected(predicted, reference):
    def unmet(mask, other):
        parts, count = ndimage.label(mask, np.ones((3, 3, 3)))
        return VOXEL_ML * sum((parts == n).sum() for n in range(1, count + 1) if not other[parts == n].any())

    predicted, reference = predicted > 0, reference > 0
    edges = [mask & ~ndimage.binary_erosion(mask) for mask in (predicted, reference)]
    distances = [
        ndimage.distance_transform_edt(~to, SPACING[::-1])[start] for start, to in (edges, edges[::-1])
    ]
    both = (predicted & reference).sum()
    return {
        "dice": 2 * both / (predicted.sum() + reference.sum()),
        "iou": both / (predicted | reference).sum(),
        "precision": both / predicted.sum(),
        "recall": both / reference.sum(),
        "hd95_mm": max(np.percentile(directed, 95) for directed in distances),
        "false_positive_ml": unmet(predicted, reference),
        "false_negative_ml": unmet(reference, predicted),
    }


@pytest.mark.parametrize("count", [8, 30, 60])
def test_every_figure_interval_and_test_agrees_with_scipy(tmp_path, count):
    masks = {
        name: [blobs(seed, noise) for seed in range(count)]
        for name, noise in (("truth", 0), ("a", 0.5), ("b", 0.53))
    }
    for name, cases in masks.items():
        for index, mask in enumerate(cases):
            write_nifti(tmp_path / name / f"{index:02}.nii.gz", mask, SPACING)
    ours = evaluate(tmp_path / "a", tmp_path / "truth", "--against", tmp_path / "b")
    a, b = ([expected(*pair) for pair in zip(masks[name], masks["truth"], strict=True)] for name in "ab")
    (summary,) = ours["labels"]
    for case, figures in zip(ours["cases"], a, strict=True):
        assert {name: case["labels"][0][name] for name in figures} == pytest.approx(figures)
    assert summary["aggregated_dice"]["value"] == pytest.approx(
        expected(*map(np.vstack, (masks["a"], masks["truth"])))["dice"]
    )
    for index, test in enumerate(ours["comparisons"]):
        first, second = (np.array([figures[test["metric"]] for figures in method]) for method in (a, b))
        assert summary[test["metric"]]["value"] == pytest.approx(first.mean())
        interval = stats.bootstrap((first,), np.mean, method="percentile", rng=index).confidence_interval
        assert summary[test["metric"]]["interval_95"] == pytest.approx(interval, abs=0.06 * np.ptp(interval))
        assert test["t_test_p"] == pytest.approx(stats.ttest_rel(first, second).pvalue)
        rounded = np.round(first - second, 9)
        assert test["wilcoxon_p"] == pytest.approx(stats.wilcoxon(rounded).pvalue), test["metric"]


def test_an_empty_reference_has_no_dice_and_an_empty_prediction_has_zero(tmp_path):
    for name, mask in (("some", blobs(0, 0)), ("none", blobs(0, 0) * 0)):
        write_nifti(tmp_path / f"{name}.nii.gz", mask, SPACING)
    missed, invented = (
        evaluate(*(tmp_path / f"{name}.nii.gz" for name in pair))["cases"][0]["labels"][0]
        for pair in (("none", "some"), ("some", "none"))
    )
    volume = pytest.approx(blobs(0, 0).sum() * VOXEL_ML)
    assert (missed["dice"], missed["hd95_mm"], missed["false_negative_ml"]) == (0, None, volume)
    assert (invented["dice"], invented["false_positive_ml"]) == (None, volume)


def test_the_order_of_storage_and_the_kind_of_header_do_not_matter(tmp_path):
    write_nifti(tmp_path / "a.nii.gz", blobs(0, 0), SPACING)
    turned = nibabel.load(tmp_path / "a.nii.gz").as_reoriented([[2, -1], [0, 1], [1, -1]])
    other = nibabel.Nifti1Image(turned.get_fdata()[..., None], None)
    other.set_qform(turned.affine, code=1)
    other.to_filename(tmp_path / "b.nii")
    assert evaluate(tmp_path / "b.nii", tmp_path / "a.nii.gz")["labels"][0]["dice"]["value"] == 1


@pytest.fixture
def painted(tmp_path):
    suv = 1 + 9 * blobs(3, 0)
    study = write(series(new_study(), "PT", suv, SPACING), tmp_path / "study")
    return study, segment(study, tmp_path / "out", "--model", linear_model(tmp_path / "model", SPACING))


def test_a_seg_an_rtstruct_and_a_label_map_of_one_result_are_equal(painted):
    files = [painted[1] / name for name in ("painted.nii.gz", "painted.seg.dcm", "rtstruct.dcm")]
    for prediction in files:
        for reference in files:
            (scores,) = evaluate(prediction, reference)["cases"][0]["labels"]
            assert (scores["label"], scores["dice"]) == ("Lesion", 1)
            # Two structure sets are compared on millimetre pixels.
            assert scores["reference_ml"] == pytest.approx(blobs(3, 0).sum() * VOXEL_ML, rel=0.03)


def test_the_collections_own_contours_match_ibsis_mask_of_them(tmp_path):
    structures = real("sarcoma-dicom") / "STS_002/labels/pet/RS.dcm"
    result = evaluate(structures, shared_data("sarcoma") / "STS_002/tumour.nii.gz")
    assert result["labels"][0]["dice"]["value"] > 0.9


def test_names_that_do_not_match_are_refused_and_can_be_paired(painted, tmp_path):
    study, out = painted
    structures, mask = RTStructBuilder.create_new(str(study)), np.zeros((30, 34, 20), bool)
    mask[5:25, 5:25, 5:15] = True
    for name in ("GTV_Mass", "GTV_Edema"):
        structures.add_roi(mask, name=name)
    structures.save(str(tmp_path / "theirs.dcm"))
    ours = [out, tmp_path / "theirs.dcm", "--recipe", "painted"]
    assert "[Lesion] and the reference has [GTV_Mass, GTV_Edema]" in refusal(*ours)
    assert "labels-do-not-match" in refusal(*ours, "--label", "Lesion=GTV_Mas")
    assert 0 < evaluate(*ours, "--label", "lesion=GTV_Mass")["labels"][0]["dice"]["value"] < 1


def test_what_would_give_a_misleading_score_is_refused(tmp_path):
    for name in ("truth/1", "truth/2", "ours/1"):
        write_nifti(tmp_path / f"{name}.nii.gz", blobs(0, 0), SPACING)
    assert "no prediction for 2" in refusal(tmp_path / "ours", tmp_path / "truth")
    write_nifti(tmp_path / "soft.nii.gz", np.float32(blobs(0, 0) * 0.75), SPACING)
    assert "the value 0.75" in refusal(tmp_path / "soft.nii.gz", tmp_path / "truth/1.nii.gz")
    write_nifti(tmp_path / "far.nii.gz", blobs(0, 0), SPACING, origin=(0, 0, 900))
    assert "do not overlap" in refusal(tmp_path / "far.nii.gz", tmp_path / "truth/1.nii.gz")
    (tmp_path / "truth/dataset.json").write_text('{"labels": {"Liver": 1,}}')
    assert "dataset.json" in refusal(tmp_path / "ours/1.nii.gz", tmp_path / "truth/1.nii.gz")
    (tmp_path / "truth/dataset.json").write_text('\ufeff{"labels": {"Liver": "1", "Both": [1, 2]}}')
    assert evaluate(tmp_path / "truth/1.nii.gz", tmp_path / "truth/1.nii.gz")["labels"][0]["label"] == "Liver"

"""The results of the demo and the real studies, as outside programs read them."""

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK
from judges import assert_valid, errors, filled_contours, seg_masks
from programs import PACS, QUICK, ROOT, VENV, convert, dcmtk, read_json, run, storescu, until
from scipy import ndimage, spatial
from studies import linear_model, read_nifti, read_series, small_study


def expected_masks(out):
    """Each SEG's file name and its segments' masks, from the NIfTI label maps."""
    organs, lesions = read_json(out / "report.json")["recipes"]
    organ_map, lesion_map = (read_nifti(out / f"{name}.nii.gz")[0] for name in ("organs", "lesions"))
    parts, _ = ndimage.label(lesion_map, np.ones((3, 3, 3)))
    to_index = np.linalg.inv(read_nifti(out / "lesions.nii.gz")[1])

    def part(lesion):
        column, row, plane, _ = np.rint(to_index @ [*lesion["hottest_mm"], 1]).astype(int)
        return parts == parts[plane, row, column]

    masks = {
        "organs.seg.dcm": {
            organ["name"]: organ_map == organs["labels"].index(organ["name"]) + 1
            for organ in organs["organs"]
        },
        "lesions.seg.dcm": {f"Lesion_{lesion['number']:02}": part(lesion) for lesion in lesions["lesions"]},
    }
    assert np.array_equal(sum(masks["lesions.seg.dcm"].values()), lesion_map)
    return {name: segments for name, segments in masks.items() if segments}


def test_dciodvfy_and_dcentvfy_find_no_error(results):
    study, out = results
    source = read_series(study, "PT")[0]
    # The sarcoma's own Study ID is too long for its VR, and results must carry it unchanged.
    assert_valid(out, errors("dciodvfy", source.filename) if len(source.StudyID) > 16 else set())
    assert not errors("dcentvfy", source.filename, *out.glob("*.dcm"))


def test_highdicom_reads_each_seg_back_to_the_exact_mask(results):
    study, out = results
    pet = read_series(study, "PT")
    for name, expected in expected_masks(out).items():
        found = seg_masks(out / name, pet)
        assert list(found) == list(expected)
        assert all(np.array_equal(found[label], expected[label]) for label in expected)
        frames = sum(mask.any(axis=(1, 2)).sum() for mask in expected.values())
        assert pydicom.dcmread(out / name).NumberOfFrames == frames


def test_dcmqi_reads_each_seg_back_to_the_exact_mask(results, tmp_path):
    _, out = results
    grid = SimpleITK.ReadImage(out / "lesions.nii.gz")
    for name, expected in expected_masks(out).items():
        (tmp_path / name).mkdir()
        run(
            VENV / "segimage2itkimage",
            "--inputDICOM",
            out / name,
            "--outputDirectory",
            tmp_path / name,
            "-t",
            "nrrd",
        )
        for number, mask in enumerate(expected.values(), start=1):
            image = SimpleITK.ReadImage(tmp_path / name / f"{number}.nrrd")
            placed = SimpleITK.Resample(image, grid, interpolator=SimpleITK.sitkNearestNeighbor)
            assert np.array_equal(SimpleITK.GetArrayFromImage(placed) > 0, mask)


def test_filling_the_rtstruct_gives_the_exact_masks(results):
    study, out = results
    filled = filled_contours(out / "rtstruct.dcm", read_series(study, "PT"))
    expected = {label: mask for masks in expected_masks(out).values() for label, mask in masks.items()}
    assert list(filled) == list(expected)
    assert all(np.array_equal(filled[label], expected[label]) for label in expected)


def reported_figures(report):
    """What each segment's measurement group must hold, in its order."""
    organs, lesions = report["recipes"]
    common = ["volume_ml", "suv_max", "suv_mean"]
    figures = {organ["name"]: [organ[key] for key in common] for organ in organs["organs"]}
    for lesion in lesions["lesions"]:
        values = [lesion[key] for key in [*common, "suv_peak", "glycolysis_g"]] + lesion["centroid_mm"]
        figures[f"Lesion_{lesion['number']:02}"] = values
    return figures


def test_highdicom_parses_the_report_as_tid_1500_to_the_same_numbers(results):
    _, out = results
    report, content = read_json(out / "report.json"), highdicom.sr.srread(out / "sr.dcm").content
    assert isinstance(content, highdicom.sr.MeasurementReport)
    groups = content.get_volumetric_roi_measurement_groups()
    values = {
        group.tracking_identifier: [item.value for item in group.get_measurements()] for group in groups
    }
    assert values == reported_figures(report)
    segs = {seg.SOPInstanceUID: seg for seg in map(pydicom.dcmread, out.glob("*.seg.dcm"))}
    for group in groups:
        reference = group.referenced_segment
        segment = segs[reference.referenced_sop_instance_uid].SegmentSequence[
            reference.referenced_segment_numbers[0] - 1
        ]
        assert (segment.TrackingID, segment.TrackingUID) == (group.tracking_identifier, group.tracking_uid)

    others = {
        group.tracking_identifier: [item.value for item in group.get_measurements()]
        for group in content.get_image_measurement_groups()
    }
    assert others["Totals of lesions"] == [
        value for value in report["recipes"][1]["totals"].values() if value is not None
    ]
    if liver := report["liver_reference"]:
        assert others["Liver reference"] == [liver["suv_mean"], liver["suv_sd"], *liver["percist"].values()]


def test_dcmqi_and_dcmtk_parse_the_report_to_the_same_numbers(results, tmp_path):
    _, out = results
    run(VENV / "tid1500reader", "--inputDICOM", out / "sr.dcm", "--outputMetadata", tmp_path / "sr.json")
    groups = read_json(tmp_path / "sr.json")["Measurements"]
    values = {
        group["TrackingIdentifier"]: [float(item["value"]) for item in group["measurementItems"]]
        for group in groups
    }
    expected = reported_figures(read_json(out / "report.json"))
    assert {name: values[name] for name in expected} == expected
    dump = dcmtk("dsrdump", out / "sr.dcm")
    assert "UNVERIFIED" in dump.stdout and "E:" not in dump.stderr


def sphere(spacing, radius_mm):
    """Weights by (slice, row, column), from 15 x 15 x 15 points in each voxel."""
    reach = np.ceil(radius_mm / spacing).astype(int)
    points = [
        ((np.arange((2 * n + 1) * 15) + 0.5) / 15 - n - 0.5) * mm
        for n, mm in zip(reach, spacing, strict=True)
    ]
    inside = sum(axis**2 for axis in np.ix_(*points)) <= radius_mm**2
    return inside.reshape([size for n in reach for size in (2 * n + 1, 15)]).mean(axis=(1, 3, 5))


def test_the_measurements_match_an_independent_calculation(results, tmp_path):
    study, out = results
    report, masks = read_json(out / "report.json"), expected_masks(out)
    suv, affine = read_nifti(convert(study, tmp_path) / "suv.nii.gz")
    suv, spacing = suv.astype(float), np.linalg.norm(affine[:3, 2::-1], axis=0)
    one_ml = sphere(spacing, (3000 / 4 / np.pi) ** (1 / 3))
    peaks = ndimage.correlate(suv, one_ml, mode="constant") / ndimage.correlate(
        np.ones_like(suv), one_ml, mode="constant"
    )
    figures, centroids = reported_figures(report), []
    for name, mask in (pair for segments in masks.values() for pair in segments.items()):
        ml = mask.sum() * spacing.prod() / 1000
        assert figures[name][:3] == pytest.approx([ml, suv[mask].max(), suv[mask].mean()], rel=1e-4)
        if name.startswith("Lesion"):
            centroids.append((affine @ [*np.argwhere(mask).mean(axis=0)[::-1], 1])[:3])
            assert figures[name][3:5] == pytest.approx([peaks[mask].max(), ml * suv[mask].mean()], rel=2e-3)
            assert figures[name][5:] == pytest.approx(centroids[-1], abs=1e-2)
    totals = report["recipes"][1]["totals"]
    assert totals["total_volume_ml"] == pytest.approx(
        sum(masks["lesions.seg.dcm"].values()).sum() * spacing.prod() / 1000, rel=1e-4
    )
    if len(centroids) > 1:
        assert totals["max_distance_mm"] == pytest.approx(spatial.distance.pdist(centroids).max(), abs=1e-2)

    if liver := report["liver_reference"]:
        centre, weights = np.zeros_like(suv), sphere(spacing, 15)
        centre[tuple(np.rint(np.linalg.inv(affine) @ [*liver["centre_mm"], 1]).astype(int)[2::-1])] = 1
        weights = ndimage.convolve(centre, weights, mode="constant")
        assert weights[~masks["organs.seg.dcm"]["Liver"]].sum() < 0.001 * weights.sum()
        mean = np.average(suv, weights=weights)
        sd = np.average((suv - mean) ** 2, weights=weights) ** 0.5
        assert [liver["suv_mean"], liver["suv_sd"]] == pytest.approx([mean, sd], rel=2e-3)


def test_the_conformance_statement_names_each_results_class_and_syntax(results):
    rows = (ROOT / "docs/conformance.md").read_text().splitlines()
    for result in map(pydicom.dcmread, results[1].glob("*.dcm")):
        cells = f"| {result.SOPClassUID} | {result.file_meta.TransferSyntaxUID.name} |"
        assert any(cells in row for row in rows), cells


def test_results_claim_no_more_than_is_known(results):
    _, out = results
    assert all(pydicom.dcmread(path).SeriesDescription.startswith("RESEARCH") for path in out.glob("*.dcm"))
    structures = pydicom.dcmread(out / "rtstruct.dcm")
    assert structures.ApprovalStatus == "UNAPPROVED"
    assert {region.RTROIInterpretedType for region in structures.RTROIObservationsSequence} <= {"ORGAN", ""}


def test_nothing_marked_and_not_processed_reach_the_pacs_as_unlike_valid_images(
    tmp_path, start_node, start_orthanc
):
    linear_model(tmp_path / "model", (6, 6, 4), bias=(99, 0))
    steps = "[[steps]]\nname='a'\ndo='predict'\nmodel='model'\n[[steps]]\nname='b'\ndo='classify'\nfrom='a'"
    (tmp_path / "blind.toml").write_text(f"name='blind'\n{steps}")
    orthanc = start_orthanc()
    start_node(f"{QUICK}{PACS}[[rules]]\nname = 'all'\nrecipes = ['{tmp_path}/blind.toml']")
    storescu(small_study(tmp_path / "clear"))
    unweighed = small_study(tmp_path / "unweighed", PatientWeight=None)
    dcmtk("dcmodify", "-nb", "-m", "Units=BQML", *(image.filename for image in read_series(unweighed, "PT")))
    storescu(unweighed)

    bands = {}
    for index, data in enumerate(
        until(lambda: len(found := orthanc.files("OT")) == 2 and found, "both images")
    ):
        (folder := tmp_path / str(index)).mkdir()
        (folder / "summary.dcm").write_bytes(data)
        assert_valid(folder)
        image = pydicom.dcmread(folder / "summary.dcm")
        bands[image.SeriesDescription] = "RGB"[image.pixel_array[5, 5].argmax()]
    assert bands == {"RESEARCH summary: nothing marked, PET 3": "B", "RESEARCH NOT PROCESSED, PET 3": "R"}
    assert not orthanc.files("SEG") and not orthanc.files("RTSTRUCT") and len(orthanc.files("SR")) == 1

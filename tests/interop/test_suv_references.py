"""SUV against published reference objects, scanners' own factors, and two real scans."""

import csv

import numpy as np
import pytest
from programs import convert, read_json
from studies import new_study, read_nifti, series, write


def rows(path):
    found = list(csv.DictReader(path.read_text().splitlines()))
    assert found
    return found


@pytest.mark.parametrize(
    ("name", "factor", "suv_max"), [("lung", 4.21110e-4, 51.09), ("wholebody", 2.42903e-4, 66.52)]
)
def test_the_real_scans_have_their_known_suv(name, factor, suv_max, request, tmp_path):
    out = convert(request.getfixturevalue(name), tmp_path)
    assert read_nifti(out / "suv.nii.gz")[0].max() == pytest.approx(suv_max, rel=1e-3)
    assert read_json(out / "suv.json")["suv"]["factor"] == pytest.approx(factor, rel=1e-5)


def test_every_ibsi_reference_object_converts_within_its_tolerance(suv_data, tmp_path):
    for row in rows(suv_data / "reference-objects/expected.csv"):
        folder = suv_data / "reference-objects" / row["case"]
        suv, affine = read_nifti(convert(folder, tmp_path / row["case"]) / "suv.nii.gz")
        mask, mask_affine = read_nifti(next((folder / "mask").iterdir()))
        voxels = (
            np.linalg.inv(affine)
            @ mask_affine
            @ np.vstack([np.argwhere(mask.T).T, np.ones(np.count_nonzero(mask))])
        )
        inside = suv[tuple(np.rint(voxels[2::-1]).astype(int))]
        expected = [float(row[f"suvbw_{figure}"]) for figure in ("min", "median", "max")]
        found = [inside.min(), np.median(inside), inside.max()]
        assert found == pytest.approx(expected, abs=float(row["abs_tolerance"])), row["case"]


def with_vendor_header(image, header, maker):
    image.Manufacturer = maker
    drug = image.RadiopharmaceuticalInformationSequence[0]
    for keyword, value in header.items():
        if keyword == "PhilipsPETPrivateGroup":
            for name, offset in (("SUVScaleFactor", 0x00), ("ActivityConcentrationScaleFactor", 0x09)):
                if name in value:
                    block = image.private_block(0x7053, "Philips PET Private Group", create=True)
                    block.add_new(offset, "DS", value[name].strip())
        else:
            setattr(drug if keyword.startswith("Radio") else image, keyword, value)
    return image


def test_every_vendor_header_gives_its_scanners_own_factor(suv_data, tmp_path):
    for row in rows(suv_data / "vendor-headers/expected.csv"):
        headers = read_json(suv_data / "vendor-headers" / row["file"])
        images = series(new_study(), "PT", np.ones((len(headers), 4, 4)), (4, 4, 4))
        maker = row["manufacturer_inferred_from_case_name"]
        study = write(
            [with_vendor_header(*pair, maker) for pair in zip(images, headers, strict=True)],
            tmp_path / row["case"],
        )
        suv, _ = read_nifti(convert(study, study / "out") / "suv.nii.gz")
        expected = float(row["suvbw_factor_first_instance"])
        assert suv[0, 0, 0] == pytest.approx(expected, abs=float(row["upstream_abs_tolerance"])), row["case"]


def test_lean_mass_and_surface_area_match_their_published_values(suv_data, tmp_path):
    for index, row in enumerate(rows(suv_data / "vendor-headers/expected_body_size.csv")):
        study = new_study()
        study.PatientWeight, study.PatientSize, study.PatientSex = (
            row["weight_kg"],
            row["height_m"],
            row["sex"],
        )
        folder = write(series(study, "PT", np.ones((2, 4, 4)), (4, 4, 4)), tmp_path / str(index))
        kind = {"LBM": "lbm", "LBMJANMA": "lbm-janma", "BSA": "bsa"}[row["formula"].split()[0]]
        suv, _ = read_nifti(convert(folder, folder / "out", "--suv", kind) / "suv.nii.gz")
        assert suv[0, 0, 0] * 1000 * float(row["weight_kg"]) == pytest.approx(
            float(row["expected"]), rel=1e-6
        )

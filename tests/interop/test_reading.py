"""The real study, rewritten by outside programs, must give the same volumes in patient space."""

import copy

import highdicom
import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK
from judges import assert_valid
from programs import convert, read_json, segment, suvnode
from pydicom import Dataset, uid
from studies import SYNTAXES, axes, read_nifti, read_series, small_study, transcoded, write

#: Enough slices to hold tumour and normal tissue, and few enough to transcode quickly.
SLICES = slice(60, 84)


@pytest.fixture(scope="module")
def original(lung, tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    write(read_series(lung, "PT")[SLICES] + read_series(lung, "CT")[SLICES], folder / "study")
    convert(folder / "study", folder)
    return folder


def assert_same_in_patient_space(study, original, tmp_path, ct_tolerance=0):
    out = convert(study, tmp_path / "out")
    for name, tolerance in (("suv.nii.gz", 1e-4), ("ct.nii.gz", ct_tolerance)):
        ours, theirs = (
            nibabel.as_closest_canonical(nibabel.load(folder / name)) for folder in (out, original)
        )
        np.testing.assert_allclose(ours.affine, theirs.affine, atol=1e-3)
        np.testing.assert_allclose(ours.get_fdata(), theirs.get_fdata(), atol=tolerance)


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_each_transfer_syntax_gives_the_same_volumes(syntax, original, tmp_path):
    study = transcoded(original / "study", tmp_path / "study", *SYNTAXES[syntax])
    assert_same_in_patient_space(study, original, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "syntax", ["implicit", "big endian", "deflate", "RLE", "JPEG lossless", "JPEG-LS", "JPEG 2000"]
)
def test_the_same_holds_for_the_whole_study(syntax, lung, tmp_path):
    whole = write(read_series(lung, "PT") + read_series(lung, "CT"), tmp_path / "whole")
    study = transcoded(whole, tmp_path / "study", *SYNTAXES[syntax])
    assert_same_in_patient_space(study, convert(lung, tmp_path / "original"), tmp_path)


@pytest.mark.parametrize(
    "command",
    [
        ("pydicom", uid.JPEG2000, ("j2k_cr", [10])),
        ("dcmcjpeg", "+el", "+pt", "2"),
    ],
)
def test_lossy_streams_are_refused(command, original, tmp_path):
    study = transcoded(original / "study", tmp_path / "study", *command)
    assert "inexact-compression" in suvnode("convert", study, "--out", tmp_path, check=False).stderr


@pytest.mark.parametrize("syntax", ["RLE", "JPEG lossless", "JPEG-LS", "JPEG 2000"])
def test_a_truncated_stream_is_refused(syntax, original, tmp_path):
    study = transcoded(original / "study", tmp_path / "study", *SYNTAXES[syntax])
    image = read_series(study, "PT")[3]
    frame = next(pydicom.encaps.generate_frames(image.PixelData, number_of_frames=1))
    image.PixelData = pydicom.encaps.encapsulate([frame[: len(frame) // 4 * 2] + frame[-2:]])
    image.save_as(image.filename)
    assert "corrupt-pixels" in suvnode("convert", study, "--out", tmp_path, check=False).stderr


def reoriented(image, flip_columns, flip_rows, transpose):
    pixels, (along, down, _) = image.pixel_array, axes(image)
    origin = np.array(image.ImagePositionPatient, float)
    if flip_columns:
        pixels, origin, along = pixels[:, ::-1], origin + along * (image.Columns - 1), -along
    if flip_rows:
        pixels, origin, down = pixels[::-1], origin + down * (image.Rows - 1), -down
    if transpose:
        pixels, along, down = pixels.T, down, along
    image.PixelData = pixels.tobytes()
    image.ImagePositionPatient = [round(mm, 7) for mm in origin]
    image.ImageOrientationPatient = [
        cosine for step in (along, down) for cosine in step / np.linalg.norm(step)
    ]
    return image


@pytest.mark.parametrize("turn", list(np.ndindex(2, 2, 2))[1:], ids=str)
def test_feet_first_prone_and_decubitus_storage_give_the_same_volumes_and_findings(turn, original, tmp_path):
    images = [reoriented(pydicom.dcmread(path), *turn) for path in (original / "study").iterdir()]
    study = write(images, tmp_path / "study")
    assert_same_in_patient_space(study, original, tmp_path, ct_tolerance=1)
    ours, theirs = (
        read_json(segment(folder, tmp_path / name, "--precision", "f32") / "report.json")["recipes"][1][
            "lesions"
        ][0]
        for name, folder in (("ours", study), ("theirs", original / "study"))
    )
    assert ours["centroid_mm"] == pytest.approx(theirs["centroid_mm"], abs=0.05)
    assert ours["glycolysis_g"] == pytest.approx(theirs["glycolysis_g"], rel=1e-3)


def test_the_ct_on_the_pets_grid_is_simpleitks(original):
    reader = SimpleITK.ImageSeriesReader()
    reader.SetFileNames([image.filename for image in read_series(original / "study", "CT")])
    ct = SimpleITK.Clamp(reader.Execute(), SimpleITK.sitkFloat32, -1024)
    expected = SimpleITK.Resample(ct, SimpleITK.ReadImage(original / "suv.nii.gz"), defaultPixelValue=-1024)
    difference = np.abs(read_nifti(original / "ct.nii.gz")[0] - SimpleITK.GetArrayFromImage(expected))
    # SimpleITK spaces the slices evenly, where we follow each one's own position.
    assert difference.mean() < 0.3 and difference.max() < 15


def test_legacy_converted_multi_frame_images_give_the_same_volumes(original, tmp_path):
    classes = {
        "PT": highdicom.legacy.LegacyConvertedEnhancedPETImage,
        "CT": highdicom.legacy.LegacyConvertedEnhancedCTImage,
    }
    images = [
        kind(read_series(original / "study", modality), uid.generate_uid(), number, uid.generate_uid(), 1)
        for number, (modality, kind) in enumerate(classes.items(), start=1)
    ]
    assert_same_in_patient_space(write(images, tmp_path / "study"), original, tmp_path)


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return [dataset]


def enhanced(images):
    """One Enhanced PET or CT object, with its frames in falling order."""
    first, frames = images[0], []
    image = copy.deepcopy(first)
    for keyword in [
        *(
            "ImagePositionPatient",
            "ImageOrientationPatient",
            "PixelSpacing",
            "RescaleSlope",
            "RescaleIntercept",
        ),
        *("Units", "CorrectedImage", "DecayCorrection", "NumberOfSlices", "SeriesType", "AcquisitionTime"),
    ]:
        image.pop(keyword, None)
    image.remove_private_tags()
    for source in images[::-1]:
        frames += item(PlanePositionSequence=item(ImagePositionPatient=source.ImagePositionPatient))
        if first.Modality == "PT":
            frames[-1].RealWorldValueMappingSequence = item(
                RealWorldValueSlope=float(source.RescaleSlope),
                RealWorldValueIntercept=0.0,
                MeasurementUnitsCodeSequence=item(CodeValue="Bq/ml", CodingSchemeDesignator="UCUM"),
            )
    image.SharedFunctionalGroupsSequence = item(
        PlaneOrientationSequence=item(ImageOrientationPatient=first.ImageOrientationPatient),
        PixelMeasuresSequence=item(PixelSpacing=first.PixelSpacing),
        PixelValueTransformationSequence=item(RescaleSlope=1, RescaleIntercept=first.RescaleIntercept),
    )
    image.PerFrameFunctionalGroupsSequence = frames
    image.set_pixel_data(np.stack([source.pixel_array for source in images[::-1]]), "MONOCHROME2", 16)
    image.SOPClassUID = uid.EnhancedCTImageStorage
    if first.Modality == "PT":
        image.SOPClassUID, image.AttenuationCorrected, image.DecayCorrected = (
            uid.EnhancedPETImageStorage,
            "YES",
            "YES",
        )
        image.DecayCorrectionDateTime = first.SeriesDate + first.SeriesTime
        drug = image.RadiopharmaceuticalInformationSequence[0]
        drug.RadiopharmaceuticalStartDateTime = (
            first.SeriesDate + drug.pop("RadiopharmaceuticalStartTime").value
        )
        drug.RadionuclideTotalDose = drug.RadionuclideTotalDose / 1e6
    return image


@pytest.mark.parametrize("syntax", ["implicit", "RLE", "JPEG lossless in fragments", "JPEG 2000"])
def test_enhanced_images_give_the_same_volumes_and_are_referenced_by_frame(syntax, original, tmp_path):
    images = [enhanced(read_series(original / "study", modality)) for modality in ("PT", "CT")]
    study = transcoded(write(images, tmp_path / "plain"), tmp_path / "study", *SYNTAXES[syntax])
    assert_same_in_patient_space(study, original, tmp_path)
    out = segment(study, tmp_path / "results", "--recipe", "lesions")
    assert_valid(out)
    by_frame = highdicom.seg.segread(out / "lesions.seg.dcm").get_pixels_by_source_frame(
        images[0].SOPInstanceUID,
        range(24, 0, -1),
        combine_segments=True,
        assert_missing_frames_are_empty=True,
    )
    assert np.array_equal(by_frame > 0, read_nifti(out / "lesions.nii.gz")[0] > 0)


@pytest.mark.parametrize(
    ("charset", "name"),
    [
        ("ISO_IR 100", "Müller^Jörg"),
        ("ISO_IR 148", "Çavuşoğlu^İpek"),
        ("ISO_IR 144", "Иванов^Пётр"),
        ("ISO_IR 192", "Nguyễn^李"),
        ("GB18030", "Wang^XiaoDong=王^小东"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎=やまだ^たろう"),
        (["ISO 2022 IR 13", "ISO 2022 IR 87"], "ﾔﾏﾀﾞ^ﾀﾛｳ=山田^太郎"),
        (["", "ISO 2022 IR 149"], "Hong^Gildong=洪^吉洞=홍^길동"),
    ],
)
def test_patient_and_study_reach_every_result_byte_for_byte(charset, name, tmp_path):
    word = name.split("^")[-1]
    texts = {"PatientName": name, "ReferringPhysicianName": name, "StudyDescription": word, "PatientID": word}
    study = small_study(tmp_path / "study", SpecificCharacterSet=charset, SeriesDescription=word, **texts)
    source, out = pydicom.dcmread(next(study.iterdir())), segment(study, tmp_path / "out")
    assert read_json(out / "report.json")["pet"]["description"] == word
    results = [pydicom.dcmread(path) for path in out.glob("*.dcm")]
    assert len(results) >= 4
    for result in results:
        for keyword, text in texts.items():
            assert result.get_item(keyword).value == source.get_item(keyword).value
            assert str(result[keyword].value) == text

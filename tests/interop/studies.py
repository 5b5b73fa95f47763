"""Reads and writes studies with pydicom, and makes small ONNX models whose masks are known."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nibabel
import numpy as np
import pydicom
from programs import dcmtk
from pydicom import Dataset, uid

import onnx
from onnx import helper


def read_series(folder, modality):
    """The corrected PET or the axial CT, in the order of their slice normal."""
    images = [pydicom.dcmread(path) for path in Path(folder).rglob("*.dcm")]
    images = [
        image
        for image in images
        if image.Modality == modality
        and image.get("Units") != "PROPCNTS"
        and "LOCALIZER" not in image.ImageType
    ]
    return sorted(images, key=lambda image: np.dot(image.ImagePositionPatient, axes(image)[2]))


def axes(image):
    """The steps from column to column and from row to row, and the unit normal."""
    along, down = np.reshape(image.ImageOrientationPatient, (2, 3)).astype(float)
    return along * float(image.PixelSpacing[1]), down * float(image.PixelSpacing[0]), np.cross(along, down)


def write(images, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for image in images:
        name = hashlib.sha256(image.SOPInstanceUID.encode()).hexdigest()[:16]
        image.save_as(folder / f"{name}.dcm", enforce_file_format=True)
    return folder


def transcoded(study, folder, *command):
    def transcode(path):
        if command[0] == "pydicom":
            image = pydicom.dcmread(path)
            image.compress(command[1], generate_instance_uid=False, **dict(command[2:]))
            image.save_as(folder / path.name)
        else:
            dcmtk(*command, path, folder / path.name)

    folder.mkdir()
    with ThreadPoolExecutor(1 if command[0] == "pydicom" else 2) as pool:
        list(pool.map(transcode, study.iterdir()))
    return folder


SYNTAXES = {
    "implicit": ("dcmconv", "+ti", "-e"),
    "big endian": ("dcmconv", "+tb"),
    "deflate": ("dcmconv", "+td"),
    "no meta header": ("dcmconv", "+ti", "-F"),
    "RLE": ("dcmcrle",),
    "JPEG lossless": ("dcmcjpeg",),
    "JPEG lossless in fragments": ("dcmcjpeg", "+fs", "4", "-ot"),
    **{f"JPEG predictor {number}": ("dcmcjpeg", "+el", "+sv", str(number)) for number in range(2, 8)},
    "JPEG-LS": ("dcmcjpls",),
    "JPEG 2000": ("pydicom", uid.JPEG2000Lossless),
}


def read_nifti(path):
    """Values as (slice, row, column), and the affine from (column, row, slice) to LPS."""
    image = nibabel.load(path)
    return np.asarray(image.dataobj).T, np.diag([-1, -1, 1, 1]) @ image.affine


def write_nifti(path, values, spacing, origin=(0, 0, 0)):
    """`values` are (slice, row, column) in LPS, and `spacing` is by column, row and slice."""
    path.parent.mkdir(parents=True, exist_ok=True)
    to_lps = nibabel.affines.from_matvec(np.diag(spacing).astype(float), origin)
    nibabel.save(nibabel.Nifti1Image(values.T, np.diag([-1, -1, 1, 1]) @ to_lps), path)


def new_study():
    study = Dataset()
    study.PatientName, study.PatientID, study.PatientSex, study.PatientWeight = "Test^Only", "TEST", "F", 70
    study.StudyInstanceUID, study.FrameOfReferenceUID = uid.generate_uid(), uid.generate_uid()
    study.StudyDate, study.StudyTime, study.StudyID = "20250101", "100000", "1"
    study.PatientBirthDate = study.AccessionNumber = study.ReferringPhysicianName = ""
    return study


def series(study, modality, values, spacing, origin=(0, 0, 0), orientation=(1, 0, 0, 0, 1, 0)):
    """A CT, or an FDG PET whose stored values are SUV. `spacing` is by column, row and slice."""
    shared = Dataset()
    shared.SeriesInstanceUID, shared.Modality, shared.ImageType = (
        uid.generate_uid(),
        modality,
        ["ORIGINAL", "PRIMARY"],
    )
    shared.PixelSpacing, shared.SliceThickness = [spacing[1], spacing[0]], spacing[2]
    shared.ImageOrientationPatient = [round(float(cosine), 8) for cosine in orientation]
    shared.SOPClassUID, shared.SeriesNumber = uid.CTImageStorage, 2
    if modality == "PT":
        drug = Dataset()
        drug.Radiopharmaceutical = "FDG"
        shared.SOPClassUID, shared.SeriesNumber = uid.PositronEmissionTomographyImageStorage, 3
        shared.Units, shared.CorrectedImage, shared.NumberOfSlices = "GML", "ATTN", len(values)
        shared.RadiopharmaceuticalInformationSequence = [drug]
    images = []
    for index, plane in enumerate(values):
        image = Dataset()
        for element in [*study, *shared]:
            image.add_new(element.tag, element.VR, element.value)
        image.file_meta = pydicom.dataset.FileMetaDataset()
        image.set_pixel_data(plane.astype(np.int16), "MONOCHROME2", 16)
        image.RescaleSlope, image.RescaleIntercept, image.InstanceNumber = 1, 0, index + 1
        image.ImagePositionPatient = [round(mm, 4) for mm in origin + axes(image)[2] * spacing[2] * index]
        images.append(image)
    return images


def small_study(folder, **attributes):
    """A PET/CT of a few slices with one hot spot, for tests of transport."""
    study, suv = new_study(), np.ones((12, 32, 32))
    study.update(attributes)
    suv[4:8, 14:18, 14:18] = 15
    return write(series(study, "PT", suv, (6, 6, 4)) + series(study, "CT", suv, (6, 6, 4)), folder)


def linear_model(
    folder, spacing, weights=((0,), (1,)), bias=(5, 0), inputs=("suv",), labels=None, **manifest
):
    """A model whose logits are `weights` times each voxel's own inputs, plus `bias`.

    By default it marks SUV over 5 as lesion, so that a test can paint the mask that it wants.
    """
    constants = {"weights": np.float32(weights).reshape(len(bias), -1, 1, 1, 1), "bias": np.float32(bias)}
    node = helper.make_node("Conv", ["image", "weights", "bias"], ["logits"])
    return graph_model(
        folder, [node], constants, [len(bias), 16, 24, 32], spacing, inputs, labels, **manifest
    )


def graph_model(folder, nodes, constants, gives, spacing, inputs=("suv",), labels=None, **manifest):
    """A model of `nodes`, which go from `image` to `logits`."""
    folder.mkdir(parents=True)
    takes = [len(inputs), *(size for size in manifest.get("patch", [32, 24, 16])[::-1] if size > 1)]
    image, logits = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, *shape])
        for name, shape in (("image", takes), ("logits", gives))
    )
    tensors = [onnx.numpy_helper.from_array(values, name) for name, values in constants.items()]
    graph = helper.make_graph(nodes, "made", [image], [logits], tensors)
    model = helper.make_model(
        graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)]
    ).SerializeToString()
    (folder / "model.onnx").write_bytes(model)
    keys = {
        "name": "painted",
        "sha256": hashlib.sha256(model).hexdigest(),
        "licence": "test",
        "tracers": [],
        "validated_on": "nothing",
        "orientation": "LPS",
        "spacing_mm": [float(mm) for mm in spacing],
        "patch": [32, 24, 16],
        "overlap": 0.1,
    }
    lines = [f"{key} = {json.dumps(value)}" for key, value in (keys | manifest).items()]
    lines += [f"[[inputs]]\nimage = '{name}'\nnormalisation = {{ kind = 'none' }}" for name in inputs]
    for channel, (name, kind, code) in enumerate(labels or [("Lesion", "lesion", "52988006")], start=1):
        lines.append(
            f"[[labels]]\nchannel = {channel}\nname = '{name}'\nkind = '{kind}'\ncolour = [255, 0, 0]"
        )
        lines.append(f"code = {{ scheme = 'SCT', value = '{code}', meaning = '{name}' }}")
    (folder / "manifest.toml").write_text("\n".join(lines))
    return folder

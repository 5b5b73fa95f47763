"""Reads results back with code that shares nothing with the product."""

import highdicom
import numpy as np
import pydicom
from matplotlib.path import Path as Polygon
from programs import run
from studies import axes


def errors(*command):
    done = run(*command, check=False)
    found = {line for line in (done.stdout + done.stderr).splitlines() if "Error" in line}
    assert found or done.returncode == 0, done.stderr
    return found


def assert_valid(folder, inherited=frozenset()):
    paths = sorted(folder.glob("*.dcm"))
    assert paths
    for command in [*(["dciodvfy", path] for path in paths), ["dcentvfy", *paths]]:
        assert errors(*command) <= inherited, (command, errors(*command))


def seg_masks(path, pet):
    """Each segment's mask on the PET's slices, by name, as highdicom reads it."""
    seg = highdicom.seg.segread(path)
    stack = seg.get_pixels_by_source_instance(
        [image.SOPInstanceUID for image in pet],
        assert_missing_frames_are_empty=True,
        rescale_fractional=False,
    )
    return {segment.SegmentLabel: stack[..., index] for index, segment in enumerate(seg.SegmentSequence)}


def filled_contours(path, pet):
    """How many contours of each region enclose each PET voxel's centre, by name."""
    structures = pydicom.dcmread(path)
    along, down, normal = axes(pet[0])
    heights = np.array([np.dot(image.ImagePositionPatient, normal) for image in pet])
    rows, columns = np.mgrid[: pet[0].Rows, : pet[0].Columns]
    centres = np.column_stack([columns.ravel(), rows.ravel()])
    filled = {}
    for region, shape in zip(structures.StructureSetROISequence, structures.ROIContourSequence, strict=True):
        mask = filled[region.ROIName] = np.zeros((len(pet), *rows.shape), np.uint8)
        for contour in shape.ContourSequence:
            points = np.reshape(contour.ContourData, (-1, 3)).astype(float)
            index = np.abs(heights - points[0] @ normal).argmin()
            assert np.abs(points @ normal - heights[index]).max() < 0.05
            offsets = points - np.array(pet[index].ImagePositionPatient, float)
            flat = np.column_stack([offsets @ along / (along @ along), offsets @ down / (down @ down)])
            mask[index] += Polygon(flat).contains_points(centres).reshape(rows.shape)
    return filled


def contour_volumes_ml(path, thickness_mm):
    """Each region's area by the shoelace formula, times the slice spacing. Axial contours only."""
    structures, volumes = pydicom.dcmread(path), {}
    for region, shape in zip(structures.StructureSetROISequence, structures.ROIContourSequence, strict=True):
        outlines = (
            np.reshape(contour.ContourData, (-1, 3)).astype(float).T for contour in shape.ContourSequence
        )
        area = sum(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 for x, y, _ in outlines)
        volumes[region.ROIName] = area * thickness_mm / 1000
    return volumes

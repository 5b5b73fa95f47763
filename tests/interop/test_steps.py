"""Each recipe step gives what NumPy and SciPy give, on models whose answers are known."""

import numpy as np
import pydicom
import pytest
from judges import assert_valid
from matplotlib.path import Path as Polygon
from programs import read_json, segment, suvnode
from scipy import ndimage, special
from studies import graph_model, linear_model, new_study, read_nifti, series, write, write_nifti

from onnx import helper

MM = (4, 4, 4)
SHAPE = (40, 36, 48)
TOUCHING = np.ones((3, 3, 3))
EXACT = ("--precision", "f32", "--tiling", "full")
node = helper.make_node


def field(seed, sigma=2.0, shape=SHAPE):
    values = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma)
    return np.float32(np.exp(0.8 * values / values.std()) * 2)


def step(name, do, **keys):
    lines = (f"{key.rstrip('_')} = {value!r}" for key, value in ({"name": name, "do": do} | keys).items())
    return "[[steps]]\n" + "\n".join(lines) + "\n"


def marking(name, model=None, **keys):
    return step(f"{name} scores", "predict", model=model or name, **keys) + step(
        name, "classify", from_=f"{name} scores"
    )


@pytest.fixture
def run_recipe(tmp_path):
    def run(suv, *steps, options=EXACT):
        write_nifti(tmp_path / "scan/suv.nii.gz", suv, MM)
        (tmp_path / "recipe.toml").write_text("name = 'own'\n" + "".join(steps))
        segment(tmp_path / "scan", tmp_path / "out", "--recipe", tmp_path / "recipe.toml", *options)
        return read_nifti(tmp_path / "out/own.nii.gz")[0]

    return run


def above(folder, level, **manifest):
    return linear_model(folder, MM, bias=(level, 0), **manifest)


def centring_model(folder, **manifest):
    """Marks what is 2 above its own window's mean, so that windows disagree."""
    nodes = [
        node("GlobalAveragePool", ["image"], ["mean"]),
        node("Sub", ["image", "mean"], ["centred"]),
        node("Conv", ["centred", "weights", "bias"], ["logits"]),
    ]
    constants = {"weights": np.float32([0, 1]).reshape(2, 1, 1, 1, 1), "bias": np.float32([2, 0])}
    return graph_model(folder, nodes, constants, [2, 16, 24, 32], MM, **manifest)


@pytest.mark.parametrize("blend", ["equal", "union"])
def test_windows_are_blended_equally_or_united(tmp_path, run_recipe, blend):
    suv, sums, counts, union = field(0, 3), np.zeros(SHAPE), np.zeros(SHAPE), np.zeros(SHAPE, bool)
    for z in (0, 12, 24):
        for y in (0, 12):
            for x in (0, 16):
                window = np.s_[z : z + 16, y : y + 24, x : x + 32]
                lead = suv[window] - suv[window].mean() - 2
                sums[window] += lead
                counts[window] += 1
                # Windows of one slab meet halfway between their centres.
                nearest = np.zeros(SHAPE, bool)
                nearest[:, np.s_[18:] if y else np.s_[:19], np.s_[24:] if x else np.s_[:25]] = True
                union[window] |= (lead > 0) & nearest[window]
    assert (union != (sums > 0)).any()
    centring_model(tmp_path / "a", blend=blend, overlap=0.25)
    assert (run_recipe(suv, marking("a")) == (union if blend == "union" else sums > 0)).all()


def test_aligned_windows_give_a_strided_network_the_same_answer_under_either_tiling(tmp_path, run_recipe):
    suv = np.pad(field(7), [(0, 0), (13, 9), (23, 30)])
    nodes = [
        node("AveragePool", ["image"], ["cells"], kernel_shape=[1, 8, 8], strides=[1, 8, 8]),
        node("ConvTranspose", ["cells", "weights", "bias"], ["logits"], strides=[1, 8, 8]),
    ]
    weights = np.float32([0, 1]).reshape(1, 2, 1, 1, 1) * np.ones((1, 8, 8), np.float32)
    constants = {"weights": weights, "bias": np.float32([2.5, 0])}
    for name, align in (("aligned", [8, 8, 1]), ("anywhere", [1, 1, 1])):
        graph_model(tmp_path / name, nodes, constants, [2, 16, 24, 32], MM, align=align)
        body, full = (run_recipe(suv, marking(name), options=options) for options in (EXACT[:2], EXACT))
        assert full.any() and (body == full)[suv > 0].all() == (name == "aligned")


def test_an_average_is_of_probabilities(tmp_path, run_recipe):
    suv = field(1)
    linear_model(tmp_path / "a", MM, (0, 6), (30, 0))
    linear_model(tmp_path / "b", MM, (0, 0.5), (1, 0))
    linear_model(tmp_path / "c", MM, (0, 0.2), (2, 0))
    steps = [step(name, "predict", model=name) for name in "abc"] + [
        step("mean", "average", from_=list("abc"))
    ]
    mean = (special.expit(6 * suv - 30) + special.expit(0.5 * suv - 1) + special.expit(0.2 * suv - 2)) / 3
    wrong = run_recipe(suv, *steps, step("labels", "classify", from_="mean")) != (mean > 0.5)
    assert (mean > 0.5).any() and np.abs(mean[wrong] - 0.5).max(initial=0) < 1e-4


@pytest.mark.parametrize("by", ["voxel", "component"])
def test_intersect(tmp_path, run_recipe, by):
    suv = field(2)
    above(tmp_path / "wide", 4)
    above(tmp_path / "strict", 9)
    parts, _ = ndimage.label(suv > 4, TOUCHING)
    wanted = suv > 9 if by == "voxel" else np.isin(parts, parts[suv > 9])
    fused = run_recipe(
        suv, marking("wide"), marking("strict"), step("both", "intersect", from_=["wide", "strict"], by=by)
    )
    assert (fused == wanted).all() and 0 < wanted.sum() < (suv > 4).sum()


@pytest.mark.parametrize(("inner", "is_kept"), [(10, False), (11, True)])
def test_ends_are_cleared_and_a_tiny_prediction_is_dropped(tmp_path, run_recipe, inner, is_kept):
    suv = np.ones(SHAPE, np.float32)
    suv[:3] = suv[-3:] = suv[3, 5, :6] = suv[-4, 20, : inner - 6] = 9
    above(tmp_path / "a", 5)
    steps = (
        step("inner", "clear_ends", from_="a", slices=3),
        step("kept", "drop_if_small", from_="inner", voxels=10),
    )
    assert run_recipe(suv, marking("a"), *steps).sum() == inner * is_kept
    assert (
        "the first and last 3 slices" in read_json(tmp_path / "out/report.json")["recipes"][0]["not_assessed"]
    )


def test_a_crop_hangs_from_the_top_in_the_middle(tmp_path, run_recipe):
    suv, wanted = field(3), np.zeros(SHAPE, bool)
    above(tmp_path / "a", 4)
    wanted[-21:, 6:30, 7:41] = True
    marked = run_recipe(suv, step("head", "crop", size_mm=[132, 92, 80]), marking("a", within="head"))
    assert (marked == wanted & (suv > 4)).all()


def test_the_whole_body_is_resized_and_its_mask_is_the_next_networks_input(tmp_path, run_recipe):
    suv = field(4, 3)
    above(tmp_path / "coarse", 4, view="whole")
    small = ndimage.zoom(suv, np.divide((16, 24, 32), SHAPE), order=1, grid_mode=True, mode="nearest")
    lead = ndimage.zoom(small - 4, np.divide(SHAPE, small.shape), order=1, grid_mode=True, mode="nearest")
    assert (run_recipe(suv, marking("coarse")) == (lead > 0)).all() and ((lead > 0) != (suv > 4)).any()
    linear_model(tmp_path / "fine", MM, ((0, 0), (1, 20)), (24.5, 0), inputs=("suv", "mask"))
    assert (
        run_recipe(suv, marking("coarse"), marking("fine", mask="coarse")) == (lead > 0) & (suv > 4.5)
    ).all()


@pytest.mark.parametrize("threshold", [0.3, 0.9])
def test_the_gate_opens_if_any_projection_reaches_its_threshold(tmp_path, run_recipe, threshold):
    suv = np.minimum(field(5), 3.5)
    suv[30:38, 10:20, 10:20], suv[5:8, 5:8, 30:33] = 12, 9
    brainless, wanted, names = np.where(suv == 12, 0, suv), [], []
    for view, image in (("maximum", suv), ("maximum_without_brain", brainless)):
        for orientation, axis in (("LSP", 1), ("PSL", 2)):
            projection = image.max(axis)
            weights = np.float32(np.random.default_rng(len(names)).uniform(0, 2e-4, projection.shape))
            wanted.append(special.expit((projection * weights).sum() - 0.4))
            names.append(f"{view}-{axis}")
            nodes = [
                node("Flatten", ["image"], ["flat"]),
                node("Gemm", ["flat", "weights", "bias"], ["logits"]),
            ]
            constants = {"weights": weights.reshape(-1, 1), "bias": np.float32([-0.4])}
            patch = [*projection.shape[::-1], 1]
            graph_model(
                tmp_path / names[-1],
                nodes,
                constants,
                [1],
                MM,
                patch=patch,
                view=view,
                orientation=orientation,
            )
    above(tmp_path / "a", 5)
    gate = step("gate", "gate", models=names, threshold=threshold)
    marked = run_recipe(
        suv, gate, step("a", "predict", model="a"), step("b", "classify", from_="a", gate="gate")
    )
    (report,) = read_json(tmp_path / "out/report.json")["recipes"][0]["gates"]
    assert report["probabilities"] == pytest.approx(wanted, abs=1e-5)
    assert report["open"] == (threshold == 0.3) and (marked == (suv > 5) * report["open"]).all()
    said = suvnode(
        "segment", tmp_path / "scan", "--out", tmp_path / "out", "--recipe", tmp_path / "recipe.toml"
    ).stdout
    assert ("stayed closed" in said) != report["open"]


def peak(centre, height, sigma=2.0):
    return height * np.exp(
        -((np.moveaxis(np.indices(SHAPE), 0, -1) - centre) ** 2).sum(axis=-1) / (2 * sigma**2)
    )


def test_thresholds(tmp_path, run_recipe):
    hot, mild, bladder, beside = (
        peak((30, 10, 10), 20),
        peak((30, 26, 36), 5),
        peak((10, 18, 14), 90, 2.5),
        peak((10, 18, 26), 9, 1.2),
    )
    suv = np.float32(1 + hot + mild + bladder + beside)
    linear_model(tmp_path / "normal", MM, bias=(45, 0), labels=[("Bladder", "organ", "89837001")])
    away = np.ones(SHAPE, bool)
    away[:20, :, :23] = False
    fixed = run_recipe(suv, marking("normal"), step("hot", "threshold", suv=4.0, except_="normal"))
    assert (fixed == (suv >= 4) & away).all() and fixed[10, 18, 26]
    relative = run_recipe(suv, step("hot", "threshold", suv=4.0, share_of_max=0.41))
    assert (relative[20:] == ((suv >= 0.41 * 21) & (hot > 0.1) | (suv >= 0.41 * 6) & (mild > 0.1))[20:]).all()


def test_percist_takes_its_level_from_the_liver_or_refuses(tmp_path, run_recipe):
    suv = np.float32(0.5 + peak((32, 10, 10), 9))
    suv[2:20, 4:30, 4:40] = np.random.default_rng(0).normal(2, 0.1, (18, 26, 36))
    linear_model(tmp_path / "liver", MM, bias=(1.2, 0), labels=[("Liver", "organ", "10200004")])
    steps = marking("liver"), step("hot", "threshold", liver="liver")
    marked = run_recipe(suv, *steps) > 0
    assert suv[~marked].max() < 3.3 and suv[marked].min() > 3.1
    with pytest.raises(AssertionError, match="no-liver-reference"):
        run_recipe(np.float32(0.5 + peak((32, 10, 10), 9, 1)), *steps)


def test_batches_and_16_bit_arithmetic_give_the_same_mask(tmp_path, run_recipe):
    suv = np.float32(np.round(field(6)))
    above(tmp_path / "a", 4.5, mirror=[True, False, True])
    (tmp_path / "batch.toml").write_text("[inference]\nbatch = 5")
    for precision in ("f32", "f16"):
        options = "--provider", "cpu", "--precision", precision, "--config", tmp_path / "batch.toml"
        assert (run_recipe(suv, marking("a"), options=options) == (suv > 4.5)).all()
    # 16 bits round this weight to 1, which shows that the network was really rewritten.
    linear_model(tmp_path / "b", MM, (0, 1.0004), (5.001, 0))
    assert run_recipe(np.minimum(suv, 5), marking("b")).any()
    assert not run_recipe(np.minimum(suv, 5), marking("b"), options=options).any()


@pytest.mark.parametrize("ct_step", [4.0, 1.5])
def test_probability_contours_hold_their_shares_of_the_density_and_nest(tmp_path, ct_step):
    suv = np.round(1 + peak((20, 16, 20), 30, 2.5) + peak((23, 20, 26), 22, 2.2))
    bandwidths, low, high, level = [0.05, 0.04, 0.06], [0.2, 0.15, 0.22], [0.8, 0.83, 0.78], 7.0
    nodes = [
        node("GlobalAveragePool", ["image"], ["means"]),
        node("Flatten", ["means"], ["flat"]),
        node("Gemm", ["flat", "none", "choices"], ["logits"]),
    ]
    constants = {
        "none": np.zeros((2, 10), np.float32),
        "choices": np.float32([*bandwidths, *low, *high, level]),
    }
    graph_model(tmp_path / "kspc", nodes, constants, [10], MM, ("suv", "mask"), view="around_lesion")
    above(tmp_path / "a", 8.5)
    (tmp_path / "recipe.toml").write_text(
        "name = 'own'\n" + marking("a") + step("b", "kernel_density", from_="a", model="kspc")
    )
    study = new_study()
    ct = series(study, "CT", np.zeros((int(160 / ct_step), 36, 48)), (4, 4, ct_step))
    out = segment(
        write(series(study, "PT", suv, MM) + ct, tmp_path / "study"),
        tmp_path / "out",
        "--recipe",
        tmp_path / "recipe.toml",
    )
    assert_valid(out)

    first, last = np.argwhere(suv > 8.5).min(axis=0), np.argwhere(suv > 8.5).max(axis=0)
    extent = (last - first + 1) * 1.5 + 10
    start = (first + last - extent) / 2

    def density(*places):
        kernels = []
        for axis, at in enumerate(places):
            index, sigma = np.arange(SHAPE[axis]), bandwidths[axis] * extent[axis]
            ends = start[axis] + extent[axis] * np.array([low[axis], high[axis]])
            in_box = np.clip(np.minimum(ends[1], index + 0.5) - np.maximum(ends[0], index - 0.5), 0, 1)
            kernels.append(
                in_box * np.exp(-0.5 * ((at[:, None] - index) / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))
            )
        return np.einsum("az,by,cx,zyx->abc", *kernels, suv, optimize=True)

    assert (read_nifti(out / "own.nii.gz")[0] == (density(*map(np.arange, SHAPE)) > level)).all()
    heights, ys, xs = np.arange(len(ct)) * ct_step / 4, np.arange(0, 36, 0.125), np.arange(0, 48, 0.125)
    fine, centres = density(heights, ys, xs), np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
    structures, inside = pydicom.dcmread(out / "rtstruct.dcm"), {}
    for region, shape in zip(structures.StructureSetROISequence, structures.ROIContourSequence, strict=True):
        mask = inside[region.ROIName.removeprefix("Lesion_01")] = np.zeros(fine.shape, bool)
        for contour in shape.ContourSequence:
            points = np.reshape(contour.ContourData, (-1, 3)).astype(float) / 4
            mask[np.abs(heights - points[0, 2]).argmin()] ^= (
                Polygon(points[:, :2]).contains_points(centres).reshape(fine.shape[1:])
            )
    shares = [10, 30, 50, 70, 90]
    for share in shares:
        region = inside[f"_P{share}"]
        assert 100 * fine[region].sum() / fine.sum() == pytest.approx(share, rel=0.01)
        assert fine[region].min() > 0.98 * fine[~region].max(), (
            "it is not the smallest region with that share"
        )
    assert all((inside[f"_P{inner}"] <= inside[f"_P{inner + 20}"]).all() for inner in shares[:-1])
    assert (inside["_Surf"] != (fine > level)).sum() < 0.01 * inside["_Surf"].sum()

"""`models pull` and `models import` install a model whole, or leave nothing."""

import hashlib
import io
import os
import pickle
import zipfile

import numpy as np
import pydicom
import pytest
from programs import QUICK, SUVNODE, read_json, run, storescu
from publisher import publishing
from studies import linear_model, new_study, read_nifti, series, small_study, write

SHORT_MANIFEST = """
    orientation = "RAS"
    spacing_mm = [4, 4, 4]
    patch = [32, 24, 16]
    labels = ["liver", "spleen"]
    inputs = [{ image = "suv", normalisation = { kind = "none" } }]
"""


class Site:
    def __init__(self, folder, publisher):
        self.folder, self.publisher = folder, publisher
        (folder / "suvnode.toml").write_text("models_dir = 'models'")

    def run(self, *arguments, **options):
        environment = os.environ | {"HF_ENDPOINT": self.publisher.url, "SUVNODE_CONFIG": "suvnode.toml"}
        return run(SUVNODE, *arguments, cwd=self.folder, env=environment, **options)

    def pull(self, archive, sha256=None):
        self.publisher.files["/model.zip"] = archive
        (self.folder / "catalogue.toml").write_text(f"""
            [[models]]
            name = "published"
            about = ""
            licence = ""
            citation = ""
            channels = ["suv"]
            orientation = "LPS"
            tracers = []
            [[models.parts]]
            url = "{self.publisher.url}/model.zip"
            sha256 = "{sha256 or hashlib.sha256(archive).hexdigest()}"
            labels = {{ Lesion = 1 }}""")
        return self.run("models", "pull", "published", "--catalogue", "catalogue.toml", check=False)

    def files(self):
        return [path for path in (self.folder / "models").rglob("*") if path.name != ".downloads"]


@pytest.fixture
def site(tmp_path):
    with publishing() as publisher:
        yield Site(tmp_path, publisher)


@pytest.fixture
def network(tmp_path):
    """Liver where the SUV is 5 to 10, and spleen above that."""
    (tmp_path / "organs.toml").write_text(SHORT_MANIFEST)
    return (linear_model(tmp_path / "linear", (4, 4, 4), (0, 1, 2), (5, 0, -10)) / "model.onnx").read_bytes()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def results(checkpoint):
    plans = '{"image_reader_writer": "SimpleITKIO", "transpose_forward": [0, 1, 2], "configurations": {}}'
    return {
        "results/plans.json": plans,
        "results/dataset.json": '{"channel_names": {"0": "SUV"}, "labels": {"background": 0, "tumour": 1}}',
        "results/fold_0/checkpoint_final.pth": zipped({"checkpoint/data.pkl": checkpoint}),
    }


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_pickle_that_calls_a_function_is_refused(site, protocol):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(site.folder / "called"),)

    done = site.pull(zipped(results(pickle.dumps({"network_weights": MakesFolder()}, protocol))))
    assert done.returncode and "asks to call posix.mkdir" in done.stderr
    assert not site.files() and not (site.folder / "called").exists()


@pytest.mark.parametrize(
    "path", ["../../../plans.json", "a/../../../../plans.json", "..\\plans.json", "{}/plans.json"]
)
def test_an_escaping_path_is_refused(site, path):
    done = site.pull(zipped(results(b"") | {path.format(site.folder): "{}"}))
    assert done.returncode and "leads out of the archive" in done.stderr
    assert not site.files() and not (site.folder / "plans.json").exists()


def test_a_wrong_digest_is_refused(site):
    done = site.pull(zipped(results(b"")), sha256="0" * 64)
    assert done.returncode and "and the catalogue says 0000" in done.stderr and not site.files()


def test_a_truncated_archive_is_refused(site):
    done = site.pull(zipped(results(b""))[:-40])
    assert done.returncode and "is not a whole zip file" in done.stderr and not site.files()


@pytest.mark.parametrize("resumes", [True, False])
def test_a_broken_download_installs_nothing_and_resumes(site, network, resumes):
    publisher, name = site.publisher, "hf:owner/repository/organs.onnx"
    publisher.files["/owner/repository/resolve/main/organs.onnx"] = network
    publisher.resumes, publisher.hang_up_after = resumes, 100
    done = site.run("models", "pull", name, check=False)
    assert done.returncode and "run the command again to resume" in done.stderr
    assert [path.parent.name for path in site.files()] == [".downloads"]

    publisher.hang_up_after, digest = None, hashlib.sha256(network).hexdigest()
    assert digest in site.run("models", "pull", name).stdout and publisher.starts == [0, 100]
    assert sorted(path.name for path in site.files()) == [
        "manifest.toml",
        "model.onnx",
        "organs",
        "recipe.toml",
    ]
    assert digest in site.run("models", "list").stdout
    assert "is there already" in site.run("models", "pull", name, check=False).stderr


def test_a_network_that_does_not_fit_its_manifest_is_not_installed(site, network):
    (site.folder / "organs.onnx").write_bytes(network)
    (site.folder / "organs.toml").write_text(SHORT_MANIFEST.replace("[32, 24, 16]", "[16, 24, 32]"))
    done = site.run("models", "pull", "organs.onnx", check=False)
    assert done.returncode and "[1, 1, 32, 24, 16]" in done.stderr and not site.files()


@pytest.mark.parametrize("liver_on_left", [False, True])
def test_a_liver_left_of_the_spleen_is_flagged(site, network, liver_on_left):
    (site.folder / "organs.onnx").write_bytes(network)
    site.run("models", "pull", "organs.onnx")
    suv = np.ones((20, 30, 40))
    suv[5:15, 10:20, 5:15], suv[5:15, 10:20, 25:32] = (14, 7) if liver_on_left else (7, 14)
    write(series(new_study(), "PT", suv, (4, 4, 4)), site.folder / "study")
    site.run("segment", "study", "--out", "out", "--nifti", "--recipe", "organs")
    assert (read_nifti(site.folder / "out/organs.nii.gz")[0] == suv // 7).all()
    assert ("left of the spleen" in str(read_json(site.folder / "out/report.json"))) == liver_on_left


def test_a_rule_names_a_pulled_model_in_the_daemon(site, network, start_node):
    (site.folder / "mine.onnx").write_bytes(network)
    site.run("models", "pull", "mine.onnx", "--manifest", "organs.toml")
    archive = f"[[destinations]]\nname = 'archive'\nurl = '{(site.folder / 'archive').as_uri()}'\n"
    node = start_node(
        f"models_dir = '../models'\n{QUICK}{archive}[[rules]]\nname = 'all'\nrecipes = ['mine']"
    )
    storescu(small_study(site.folder / "study"))
    node.reaches("done")
    (seg,) = (site.folder / "archive").rglob("*seg.dcm")
    assert "Spleen" in [segment.SegmentLabel for segment in pydicom.dcmread(seg).SegmentSequence]

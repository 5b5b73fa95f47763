import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from programs import Node, Orthanc, real, segment, suvnode


@pytest.fixture(scope="session")
def lung():
    return real("lung-petct")


@pytest.fixture(scope="session")
def wholebody():
    return real("wholebody-pet")


@pytest.fixture(scope="session")
def suv_data():
    return real("suv")


@pytest.fixture(scope="session")
def sarcoma():
    return real("sarcoma-dicom") / "STS_002"


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo's study."""
    folder = tmp_path_factory.mktemp("demo")
    suvnode("demo", "--exit", "--dir", folder)
    return folder / "study"


@pytest.fixture(scope="session", params=["demo", "lung", "wholebody", "sarcoma"])
def results(request, tmp_path_factory):
    """A study, and what `segment` made of it."""
    study = request.getfixturevalue(request.param)
    return study, segment(study, tmp_path_factory.mktemp(request.param))


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start_node(tmp_path, cleanup):
    return lambda settings="", **options: cleanup.enter_context(Node(tmp_path / "node", settings, **options))


@pytest.fixture
def start_orthanc(tmp_path, cleanup):
    return lambda **settings: cleanup.enter_context(Orthanc(tmp_path / "orthanc", **settings))


@pytest.fixture
def open_folder():
    """One that any user can write in."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o777)
        yield Path(name)

"""Installed outside the checkout, and run by an ordinary user."""

import os
import re
import shutil

import pytest
from programs import QUICK, ROOT, SUVNODE, UNPRIVILEGED, Node, read_json, run, storescu
from studies import small_study

pytestmark = pytest.mark.slow

UNIT = ROOT / "systemd/suvnode.service"


def works(program, home, lung):
    options = {"cwd": home, "env": {"HOME": str(home), "PATH": "/usr/bin:/bin"}, **UNPRIVILEGED}
    assert "The model marked" in run(program, "demo", "--exit", **options).stdout
    run(program, "segment", shutil.copytree(lung, home / "lung"), "--out", "results", **options)
    assert read_json(home / "results/report.json")["outcome"] == "lesions_marked"


def forget_our_builds():
    """In one build folder, cargo takes a build of any copy of the crate for a build of this one."""
    for fingerprint in (SUVNODE.parent / ".fingerprint").glob("suvnode-*"):
        shutil.rmtree(fingerprint)


@pytest.fixture
def package():
    (path,) = (ROOT / "target/deb").glob("*.deb")
    return path


def test_the_deb_runs_the_demo_and_segments_a_study(package, open_folder, lung):
    run("dpkg-deb", "--extract", package, open_folder / "root")
    works(open_folder / "root/usr/bin/suvnode", open_folder, lung)


@pytest.mark.skipif(os.getuid() != 0, reason="installing a package takes root")
def test_the_deb_installs_a_unit_that_systemd_accepts_and_a_node_that_passes_its_doctor(package, tmp_path):
    """On overlays in a mount namespace of its own, so that the machine is left as it was."""
    script = f"""
        mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs {tmp_path}
        for top in usr etc var; do
            mkdir {tmp_path}/$top {tmp_path}/$top.work
            layers=lowerdir=/$top,upperdir={tmp_path}/$top,workdir={tmp_path}/$top.work
            mount -t overlay overlay -o $layers /$top
        done
        dpkg --install {package} >&2
        cd /; systemd-analyze verify --man=no /lib/systemd/system/suvnode.service 2>&1
        runuser -u suvnode -- suvnode doctor >&2
        dpkg --purge suvnode >&2; test ! -e /usr/bin/suvnode; test -d /var/lib/suvnode"""
    assert (
        run("unshare", "--mount", "bash", "-ec", script, env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}).stdout
        == ""
    )


def test_the_unit_is_hardened_and_allows_every_call_that_the_node_and_its_postgres_make(
    open_folder, tmp_path
):
    rating = run("systemd-analyze", "security", "--offline=true", UNIT).stdout
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", rating)[1]) <= 2.5

    def calls(group):
        names = re.findall(r"^ +(@?[\w-]+)$", run("systemd-analyze", "syscall-filter", group).stdout, re.M)
        return {call for name in names for call in (calls(name) if name.startswith("@") else [name])}

    allowed, denied = re.findall(r"SystemCallFilter=~?(\S+)", UNIT.read_text())
    shutil.copytree(SUVNODE.parent / "runtime", open_folder / "runtime")
    node = Node(open_folder, QUICK, program=shutil.copy(SUVNODE, open_folder), cwd="/", **UNPRIVILEGED)
    node.command[:0] = ["strace", "--daemonize", "--follow-forks", "--output", str(open_folder / "trace")]
    with node:
        storescu(small_study(tmp_path))
        node.reaches("done")
    trace = (open_folder / "trace").read_text(errors="replace")
    made = set(re.findall(r"^\d+ +(\w+)\(", trace, re.M))
    assert {"fsync", "shmget"} <= made <= calls(allowed) - calls(denied)
    assert set(re.findall(r" socket\((\w+)", trace)) <= set(
        re.search(r"RestrictAddressFamilies=(.*)", UNIT.read_text())[1].split()
    )


@pytest.mark.parametrize("source", ["crate", "git"])
def test_cargo_install_gives_a_program_that_works(source, open_folder, lung, tmp_path):
    if source == "crate":
        run(
            "cargo",
            "package",
            "--offline",
            "--no-verify",
            "--allow-dirty",
            "--target-dir",
            tmp_path,
            cwd=ROOT,
        )
        run("tar", "-xf", next(tmp_path.glob("package/*.crate")), "-C", tmp_path)
        origin = "--path", next(tmp_path.glob("suvnode-*")), "--offline"
    else:
        # Offline, cargo will not clone, and online it wants the registry. This clones, and stops there.
        cloned = run("cargo", "install", "--git", ROOT.as_uri(), "no-such-package", check=False)
        assert "could not find `no-such-package`" in cloned.stderr
        origin = "--git", ROOT.as_uri(), "suvnode", "--offline"
    # The checkout's own build folder has the dependencies, and gets its own program back afterwards.
    own = shutil.copy2(SUVNODE, tmp_path / "own")
    forget_our_builds()
    try:
        run(
            "cargo",
            "install",
            "--locked",
            *origin,
            "--root",
            open_folder,
            "--target-dir",
            ROOT / "target",
            timeout=3600,
        )
    finally:
        forget_our_builds()
        SUVNODE.unlink(missing_ok=True)
        shutil.copy2(own, SUVNODE)
    # There is no network here, so this stands for `suvnode runtime install`.
    shutil.copytree(SUVNODE.parent / "runtime", open_folder / ".local/share/suvnode/runtime")
    works(open_folder / "bin/suvnode", open_folder, lung)

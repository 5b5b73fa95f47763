"""DCMTK, pynetdicom and Orthanc, each as sender and as receiver, with and without TLS."""

import http.server
import json
import ssl
import subprocess
import threading
import time

import pydicom
import pynetdicom
import pytest
from programs import NODE_PORT, PACS, PACS_PORT, QUICK, WEB_PORT, Server, dcmtk, run, storescu, until
from studies import small_study

RESULTS = {"SEG", "RTSTRUCT", "SR", "OT"}


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """An authority, certificates from it for `node` and `peer`, and a self-signed `stranger`."""
    folder = tmp_path_factory.mktemp("keys")
    for name in ("ca", "node", "peer", "stranger"):
        command = (
            f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem"
        )
        if name != "ca":
            command += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        if name in ("node", "peer"):
            command += " -CA ca.pem -CAkey ca.key"
        run(*command.split(), cwd=folder)
    return folder


def tls_files(keys):
    return f"[tls]\ncertificate = '{keys}/node.pem'\nkey = '{keys}/node.key'\ntrusted = '{keys}/ca.pem'\n"


def dcmtk_tls(keys, name="peer"):
    return ["+tls", keys / f"{name}.key", keys / f"{name}.pem", "-pw", "+cf", keys / "ca.pem"]


def python_tls(keys, protocol):
    context = ssl.SSLContext(protocol)
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(keys / "ca.pem")
    context.load_cert_chain(keys / "peer.pem", keys / "peer.key")
    return context


@pytest.fixture(params=["plain", "tls"])
def tls(request):
    return request.param == "tls"


@pytest.fixture
def node(tls, keys, start_node):
    secured = f"[dicom]\ntls = true\n{tls_files(keys)}{PACS.replace('dicom://', 'dicoms://')}"
    return start_node(QUICK + (secured if tls else PACS))


def test_dcmtk_sends_and_receives(node, tls, keys, tmp_path):
    options, pacs = dcmtk_tls(keys) if tls else [], tmp_path / "pacs"
    # +xi takes Implicit VR alone, so the node has to rewrite most of its objects.
    with Server(pacs, PACS_PORT, "/usr/bin/storescp", *options, "+xi", "-fe", ".dcm", "-od", pacs, PACS_PORT):
        assert "answered" in node.run("echo", "pacs").stdout
        dcmtk("echoscu", *options, "-aec", "SUVNODE", "127.0.0.1", NODE_PORT)
        storescu(small_study(tmp_path / "study"), options=options)
        node.reaches("done")
    assert {pydicom.dcmread(path).Modality for path in pacs.glob("*.dcm")} == RESULTS


def test_pynetdicom_sends_and_receives(node, tls, keys, tmp_path, cleanup):
    received = []
    entity = pynetdicom.AE("PACS")
    entity.supported_contexts = pynetdicom.AllStoragePresentationContexts
    handlers = [(pynetdicom.evt.EVT_C_STORE, lambda event: received.append(event.dataset.Modality) or 0)]
    context = python_tls(keys, ssl.PROTOCOL_TLS_SERVER) if tls else None
    entity.start_server(("127.0.0.1", PACS_PORT), block=False, ssl_context=context, evt_handlers=handlers)
    cleanup.callback(entity.shutdown)

    entity.requested_contexts = pynetdicom.StoragePresentationContexts
    secured = (python_tls(keys, ssl.PROTOCOL_TLS_CLIENT), "127.0.0.1") if tls else None
    association = entity.associate("127.0.0.1", NODE_PORT, ae_title="SUVNODE", tls_args=secured)
    assert {association.send_c_store(path).Status for path in small_study(tmp_path / "study").iterdir()} == {
        0
    }
    association.release()
    node.reaches("done")
    assert set(received) == RESULTS


def test_orthanc_sends_and_receives(node, tls, keys, tmp_path, start_orthanc):
    secured = {
        "DicomTlsEnabled": True,
        "DicomTlsCertificate": f"{keys}/peer.pem",
        "DicomTlsPrivateKey": f"{keys}/peer.key",
        "DicomTlsTrustedCertificates": f"{keys}/ca.pem",
        "DicomModalities": {
            "node": {"AET": "SUVNODE", "Host": "127.0.0.1", "Port": NODE_PORT, "UseDicomTls": True}
        },
    }
    orthanc = start_orthanc(**(secured if tls else {}))
    orthanc.upload(small_study(tmp_path / "study"))
    orthanc.ask("/modalities/node/store", orthanc.ask("/studies"))
    node.reaches("done")
    assert all(orthanc.files(modality) for modality in RESULTS)


def test_tls_admits_no_sender_and_trusts_no_pacs_without_a_certificate_from_the_authority(
    keys, tmp_path, start_node
):
    node = start_node(f"[dicom]\ntls = true\n{tls_files(keys)}")
    attempts = {
        "known": dcmtk_tls(keys),
        "stranger": dcmtk_tls(keys, "stranger"),
        "anonymous": ["+tla", "-ic"],
        "plain": [],
    }
    for name, options in attempts.items():
        done = dcmtk("echoscu", *options, "-aec", "SUVNODE", "127.0.0.1", NODE_PORT, check=False)
        assert (done.returncode == 0) == (name == "known"), name
    with Server(tmp_path / "pacs", PACS_PORT, "/usr/bin/storescp", *dcmtk_tls(keys, "stranger"), PACS_PORT):
        assert (
            "invalid peer certificate"
            in node.run("echo", f"dicoms://PACS@127.0.0.1:{PACS_PORT}", check=False).stderr
        )


def test_pet_is_negotiated_in_a_lossless_syntax_whatever_the_sender_prefers(start_node):
    start_node()
    syntaxes, entity = pydicom.uid, pynetdicom.AE()
    pet, screenshot = syntaxes.PositronEmissionTomographyImageStorage, syntaxes.SecondaryCaptureImageStorage
    entity.add_requested_context(
        pet, [syntaxes.JPEGExtended12Bit, syntaxes.JPEG2000, syntaxes.ImplicitVRLittleEndian]
    )
    entity.add_requested_context(pet, syntaxes.JPEGExtended12Bit)
    entity.add_requested_context(screenshot, syntaxes.JPEGBaseline8Bit)
    entity.add_requested_context(pynetdicom.sop_class.StudyRootQueryRetrieveInformationModelFind)
    association = entity.associate("127.0.0.1", NODE_PORT, ae_title="SUVNODE")
    accepted = [context.transfer_syntax[0] for context in association.accepted_contexts]
    association.release()
    assert accepted == [syntaxes.ImplicitVRLittleEndian, syntaxes.JPEGBaseline8Bit]


def test_an_orthanc_that_routes_everything_back_starts_nothing(tmp_path, start_node, start_orthanc):
    script = tmp_path / "route.lua"
    script.write_text("function OnStoredInstance(id) SendToModality(id, 'node') end")
    orthanc, node = start_orthanc(LuaScripts=[str(script)]), start_node(f"{QUICK}{PACS}forward_source = true")
    storescu(small_study(tmp_path / "study"), options=["-xi"])
    job = node.reaches("done")

    def routed():
        jobs = orthanc.ask("/jobs?expand")
        return all(job["State"] == "Success" for job in jobs) and any(
            job["Type"] == "DicomModalityStore" for job in jobs
        )

    spooled = sorted((node.folder / "data/spool").rglob("*"))
    orthanc.ask("/modalities/node/store", orthanc.ask("/studies"))
    until(routed, "Orthanc to send everything back")
    time.sleep(2)
    assert node.reaches("done") == job and sorted((node.folder / "data/spool").rglob("*")) == spooled
    assert len(orthanc.ask("/instances")) == sum(line["files"] for line in job["deliveries"])


def test_a_job_is_done_only_once_orthanc_commits_to_its_objects(tmp_path, start_node, start_orthanc):
    orthanc = start_orthanc(DicomModalities={"node": ["SUVNODE", "127.0.0.1", NODE_PORT + 1]})
    node = start_node(f"{QUICK}{PACS}storage_commitment = true")
    storescu(small_study(tmp_path / "study"))
    until(lambda: orthanc.files("OT"), "the results")
    time.sleep(2)
    assert {line["state"] for line in node.reaches("delivering")["deliveries"]} == {"committing"}

    orthanc.__exit__()
    orthanc.folder.joinpath("log").unlink()
    start_orthanc()
    node.run("jobs", "retry", 1)
    assert {line["state"] for line in node.reaches("done")["deliveries"]} == {"done"}


def test_what_orthanc_will_not_commit_to_is_sent_again(tmp_path, start_node, start_orthanc):
    script = tmp_path / "lose.lua"
    script.write_text(
        "lost = false\nfunction ReceivedInstanceFilter(tags)\n"
        "  if tags.Modality == 'SR' and not lost then lost = true return false end\n  return true\nend"
    )
    orthanc, node = (
        start_orthanc(LuaScripts=[str(script)]),
        start_node(f"{QUICK}{PACS}storage_commitment = true"),
    )
    storescu(small_study(tmp_path / "study"))
    tries = {line["name"]: line["tries"] for line in node.reaches("done")["deliveries"]}
    assert (tries["sr.dcm"], tries["rtstruct.dcm"], len(orthanc.files("SR"))) == (2, 1, 1)


def test_stow_rs_reaches_orthanc_through_an_https_gate_that_wants_a_token(
    keys, tmp_path, start_node, start_orthanc, cleanup
):
    orthanc = start_orthanc()

    class Gate(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.headers["Authorization"] == "Bearer right":
                headers = {name: self.headers[name] for name in ("Content-Type", "Accept")}
                answer = orthanc.fetch(self.path, body, headers)
            else:
                answer = b"<html>Please sign in</html>"
            self.send_response(200)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

    gate = cleanup.enter_context(http.server.HTTPServer(("127.0.0.1", WEB_PORT + 1), Gate))
    gate.socket = python_tls(keys, ssl.PROTOCOL_TLS_SERVER).wrap_socket(gate.socket, server_side=True)
    threading.Thread(target=gate.serve_forever, daemon=True).start()
    cleanup.callback(gate.shutdown)
    (token := tmp_path / "token").write_text("hunter2\n")
    url = f"https://127.0.0.1:{WEB_PORT + 1}/dicom-web"
    destination = f"[[destinations]]\nname = 'web'\nurl = '{url}'\ntoken = {{ file = '{token}' }}"
    node = start_node(QUICK + tls_files(keys) + destination)
    storescu(small_study(tmp_path / "study"))
    until(lambda: "without confirming" in json.dumps(node.jobs()), "the sign-in page to be refused")
    token.write_text("right\n")
    job = node.reaches("done")
    assert all(orthanc.files(modality) for modality in RESULTS) and "hunter2" not in node.log() + json.dumps(
        job
    )


def test_fetch_pulls_by_date_and_accession_and_delivers_only_where_it_is_told(
    tmp_path, start_node, start_orthanc
):
    orthanc, folder = start_orthanc(), tmp_path / "research"
    for month in range(1, 8):
        orthanc.upload(
            small_study(tmp_path / f"study{month}", StudyDate=f"20240{month}15", AccessionNumber=f"A{month}")
        )
    node = start_node(f"{QUICK}{PACS}[[destinations]]\nname = 'research'\nurl = 'file://{folder}'")

    node.run("fetch", "pacs", "--from", "2024-02-01", "--until", "2024-06-30", "--to", "research")
    node.reaches(*["done"] * 5)
    assert [job["accession_number"] for job in node.jobs()] == ["A6", "A5", "A4", "A3", "A2"]
    again = node.run("fetch", "pacs", "--accession", "A2", "--accession", "A7").stdout
    assert "in the node already" in again and node.reaches(*["done"] * 6)["deliveries"] == []
    assert len(list(folder.rglob("report.json"))) == 5 and not orthanc.files("SR")

    node.config.write_text(f"{node.config.read_text()}\n[storage]\nreserve = '900 PiB'")
    with pytest.raises(subprocess.TimeoutExpired) as waiting:
        node.run("fetch", "pacs", "--accession", "A1", timeout=2)
    assert b"the disk is low" in waiting.value.stderr and len(node.jobs()) == 6

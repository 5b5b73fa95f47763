"""The dashboard in a real browser."""

import csv
import io
import re
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pydicom
import pytest
from playwright.sync_api import expect, sync_playwright
from programs import HTTP, HTTP_PORT, QUICK, request, storescu
from studies import read_series, small_study, write
from test_administration import ADMIN, READER, SUV4, TOKENS, api

SITE = f"http://127.0.0.1:{HTTP_PORT}"
expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_page(viewport={"width": 1440, "height": 900})
        browser.close()


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def test_find_by_accession_mend_the_weight_retry_and_download_the_seg(page, start_node, demo, tmp_path):
    node = start_node(HTTP + TOKENS + QUICK)
    pet = read_series(demo, "PT")
    for image in pet:
        image.AccessionNumber = "ACC-77"
        del image.PatientWeight
    storescu(write(pet, tmp_path / "weightless"), small_study(tmp_path / "other"))
    faults, elsewhere = [], []
    page.on("pageerror", faults.append)
    page.on("request", lambda made: made.url.startswith(SITE) or elsewhere.append(made.url))

    page.goto(SITE)
    sign_in(page, "not the token at all")
    expect(page.get_by_role("alert")).to_contain_text("not known")
    sign_in(page, ADMIN)
    expect(page.locator("#jobs tbody tr")).to_have_count(2)
    page.get_by_label("Find").fill("acc-77")
    page.keyboard.press("Enter")
    expect(page.locator("#jobs tbody tr")).to_have_count(1)
    expect(page.locator("#jobs")).to_contain_text("weight-missing")
    page.locator("#jobs a.row").click()

    page.get_by_label("Weight, kg").fill("75")
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("#state")).to_have_text("done")
    expect(page.locator("table.lesions tbody tr").first).to_be_visible()
    expect(page.locator("#findings")).to_contain_text("75.0 kg (supplied)")
    expect(page.get_by_alt_text("The summary image")).to_have_js_property("naturalWidth", 1600)
    with page.expect_download() as download:
        page.get_by_role("link", name="lesions.seg.dcm").click()
    seg = pydicom.dcmread(download.value.path())
    assert (seg.Modality, seg.AccessionNumber) == ("SEG", "ACC-77") and seg.pixel_array.any()
    assert not faults and not elsewhere

    job_page = page.url
    page.get_by_role("button", name="Sign out").click()
    page.goto(job_page)
    sign_in(page, READER)
    expect(page.locator("#state")).to_have_text("done")
    expect(page.get_by_role("button", name=re.compile("Retry|Purge|Cancel"))).to_have_count(0)
    assert "adminer" in node.run("jobs", "audit").stdout


def test_markup_formulas_and_other_scripts_stay_text(page, start_node, tmp_path):
    written = {
        "PatientName": "山田<img src=x onerror=alert(1)>^Žofie",
        "PatientID": '=HYPERLINK("x");@A1',
        "AccessionNumber": '"><b>+1</b>',
        "SeriesDescription": "-2+3 </td><script>alert(1)</script> عربي",
    }
    node = start_node(HTTP + QUICK + SUV4)
    storescu(small_study(tmp_path / "study", SpecificCharacterSet="ISO_IR 192", **written))
    node.reaches("done")
    for path in ("/", "/jobs/1", "/?q=%22%3E%3Cb%3E%2B1%3C/b%3E"):
        page.goto(SITE + path)
        shown = page.locator("main").inner_text()
        assert all(text.replace("^", ", ") in shown for text in written.values()), shown
        assert page.locator("main b, main script, main img[src=x]").count() == 0
    page.goto(SITE + "/audit")
    assert "<b>+1</b>" in page.locator("main").inner_text() and page.locator("main b").count() == 0

    row = next(csv.DictReader(io.StringIO(request("/measurements.csv")[2].decode("utf-8-sig"))))
    assert (
        row["patient_name"] == written["PatientName"]
        and row["accession_number"] == written["AccessionNumber"]
    )
    assert (
        row["patient_id"] == "'=HYPERLINK(\"x\");'@A1"
        and row["pet_series"] == "'" + written["SeriesDescription"]
    )


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_another_sites_page_can_neither_read_nor_act(page, start_node, tmp_path, cleanup, host):
    node = start_node(HTTP + QUICK + SUV4)
    storescu(small_study(tmp_path / "study"))
    node.reaches("done")
    (
        tmp_path / "index.html"
    ).write_text(f"""<img src="{SITE}/api/v1/jobs/1/files/summary.png"><iframe src="{SITE}/"></iframe>
        <form method="post" action="{SITE}/queue/pause"><button>Go</button></form>
        <a href="{SITE}/jobs/1">Link</a>""")
    other = cleanup.enter_context(
        HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    )
    threading.Thread(target=other.serve_forever, daemon=True).start()

    page.goto(f"http://{host}:{other.server_port}/")
    assert (
        page.evaluate(f"fetch('{SITE}/api/v1/jobs').then(answer => answer.text(), () => 'blocked')")
        == "blocked"
    )
    page.evaluate(
        f"fetch('{SITE}/api/v1/queue/pause', {{method: 'POST', mode: 'no-cors'}}).catch(() => null)"
    )
    assert (
        page.locator("img").evaluate("image => image.naturalWidth") == 0
        and "TEST" not in page.frames[1].content()
    )
    page.get_by_role("button").click()
    expect(page.locator("body")).to_contain_text("other-site")
    assert not api("/status")["queue"]["paused"]
    page.go_back()
    page.get_by_role("link").click()
    expect(page.locator("#state")).to_have_text("done")

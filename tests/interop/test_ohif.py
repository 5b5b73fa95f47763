"""A radiologist's view: OHIF in Chromium opens the study and its results from Orthanc."""

import http.client
import http.server
import io
import json
import shutil
import threading

import numpy as np
import pydicom
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from programs import ROOT, WEB_PORT, read_json, segment, until
from scipy import ndimage

pytestmark = pytest.mark.slow

DIST = ROOT / "target/ohif/package/dist"
SITE = f"http://127.0.0.1:{WEB_PORT + 1}"
SOURCE = {
    "namespace": "@ohif/extension-default.dataSourcesModule.dicomweb",
    "sourceName": "pacs",
    "configuration": {
        **dict.fromkeys(["qidoRoot", "wadoRoot"], "/dicom-web"),
        "imageRendering": "wadors",
        "thumbnailRendering": "wadors",
        "enableStudyLazyLoad": True,
        "omitQuotationForMultipartRequest": True,
        "bulkDataURI": {"enabled": True},
    },
}
CONFIG = {
    "extensions": [],
    "modes": [],
    "dataSources": [SOURCE],
    "defaultDataSourceName": "pacs",
    "investigationalUseDialog": {"option": "never"},
    "disableConfirmationPrompts": True,
}


class Site(http.server.SimpleHTTPRequestHandler):
    """OHIF's files and Orthanc's DICOMweb, on one origin."""

    def do_GET(self):
        if self.path.startswith("/dicom-web"):
            orthanc = http.client.HTTPConnection("127.0.0.1", WEB_PORT)
            orthanc.request(
                "GET", self.path, headers={name: self.headers[name] for name in ("Accept", "Host")}
            )
            answer = orthanc.getresponse()
            self.answer(answer.status, answer.getheader("Content-Type"), answer.read())
        elif self.path == "/app-config.js":
            self.answer(200, "text/javascript", f"window.config = {json.dumps(CONFIG)}".encode())
        elif self.path.startswith("/viewer"):
            self.answer(200, "text/html", (DIST / "index.html").read_bytes())
        else:
            self.directory = DIST
            super().do_GET()

    def answer(self, status, kind, body):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def page(cleanup):
    site = cleanup.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", WEB_PORT + 1), Site))
    threading.Thread(target=site.serve_forever, daemon=True).start()
    cleanup.callback(site.shutdown)
    browser = cleanup.enter_context(sync_playwright()).chromium.launch(
        executable_path=shutil.which("chromium"),
        args=["--use-angle=swiftshader", "--enable-unsafe-swiftshader"],
    )
    page = browser.new_page(viewport={"width": 1400, "height": 860})
    page.set_default_timeout(120_000)
    page.add_init_script("localStorage.setItem('shownTours', '[\"basicViewerTour\"]')")
    page.route(lambda url: not url.startswith(SITE), lambda route: route.abort())
    return page


VIEWPORT = """window.services.cornerstoneViewportService.getCornerstoneViewport(
    window.services.viewportGridService.getActiveViewportId())"""
SHOW = f"""async point => {{
    const viewport = {VIEWPORT};
    const planes = viewport.getImageIds().map(id => cornerstone.metaData.get('imagePlaneModule', id));
    const distances = planes.map(plane => Math.abs(plane.imagePositionPatient[2] - point[2]));
    const imageIndex = distances.indexOf(Math.min(...distances));
    await cornerstone.utilities.jumpToSlice(viewport.element, {{imageIndex}});
}}"""
PLACE = f"""point => {{
    const viewport = {VIEWPORT};
    const box = viewport.element.getBoundingClientRect(), [x, y] = viewport.worldToCanvas(point);
    return [box.top + y, box.left + x];
}}"""
IS_LOADED = f"""() => window.services?.segmentationService.getSegmentations().length > 0
    && window.services.viewportGridService.getState().viewports.values().next().value.displaySetInstanceUIDs
        .every(uid => !window.services.displaySetService.getDisplaySetByUID(uid).isOverlayDisplaySet)
    && {VIEWPORT}?.getImageIds().length > 0"""


@pytest.mark.parametrize("name", ["lung", "demo"])
def test_ohif_draws_the_seg_and_the_rtstruct_on_the_tumour(name, request, page, tmp_path, start_orthanc):
    study = request.getfixturevalue(name)
    out, orthanc = segment(study, tmp_path / "out"), start_orthanc()
    orthanc.upload(study, out)
    report = read_json(out / "report.json")
    tumour = report["recipes"][1]["lesions"][0]["hottest_mm"]

    for result in ("lesions.seg.dcm", "rtstruct.dcm"):
        description = pydicom.dcmread(out / result).SeriesDescription
        page.goto(f"{SITE}/viewer?StudyInstanceUIDs={report['study_uid']}")
        page.get_by_text(description).first.dblclick()
        page.wait_for_function(IS_LOADED)
        shot = ROOT / f"target/ohif/{name}-{result.split('.')[0]}.png"

        def is_outlined(shot=shot):
            page.evaluate(SHOW, tumour)
            page.wait_for_timeout(1500)
            at = page.evaluate(PLACE, tumour)
            red, green, blue = np.asarray(
                Image.open(io.BytesIO(page.screenshot(path=shot))).convert("RGB"), int
            ).T
            drawn = ndimage.binary_closing(((red - green > 40) & (red - blue > 40)).T)
            parts, _ = ndimage.label(ndimage.binary_fill_holes(drawn))
            part = ndimage.map_coordinates(parts, np.reshape(at, (2, 1)), order=0)[0]
            return part > 0 and 200 < (parts == part).sum() < 20_000

        until(is_outlined, f"the overlay of {result}", seconds=40)

"""Run the gallery in headless Firefox, whose WebGPU is wgpu and naga, and time a small export's `run()`.

example: python -m tools.stand_ins.firefox
"""

import json
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np

import wgpuops as wo
from wgpuops.web.gallery import export_gallery

MOST_MILLISECONDS = 25
TIMEOUT_SECONDS = 300
PREFERENCES = {
    "dom.webgpu.enabled": True,
    "gfx.webgpu.ignore-blocklist": True,
    "dom.webgpu.wgpu-backend": "vulkan",
    # Nothing but the test's own server is contacted.
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "browser.preonboarding.enabled": False,
}


class _Handler(SimpleHTTPRequestHandler):
    """Playwright drives only its own build of Firefox, so the page sends its findings here."""

    def __init__(self, findings: "queue.Queue[Any]", *args: Any, **kwargs: Any) -> None:
        self._findings = findings
        super().__init__(*args, **kwargs)

    def do_POST(self) -> None:
        self._findings.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_error(HTTPStatus.NO_CONTENT)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def findings_of(site: Path, profile: Path) -> Any:
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if program is None:
        raise FileNotFoundError("Firefox is not on PATH")
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines), "utf-8")
    findings: queue.Queue[Any] = queue.Queue()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, findings, directory=str(site))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/firefox.html"
        command = [program, "--headless", "--no-remote", "--profile", str(profile), url]
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, process_group=0
        ) as browser:
            try:
                return findings.get(timeout=TIMEOUT_SECONDS)
            finally:
                os.killpg(browser.pid, signal.SIGKILL)
                server.shutdown()


def main() -> int:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        site = Path(folder)
        shutil.copy(Path(__file__).with_name("firefox.html"), site)
        export_gallery(site / "gallery")
        wo.export(lambda x: wo.softmax(x @ x), np.eye(16, dtype=np.float32), path=site / "small")
        found = findings_of(site, Path(profile))
    if "error" in found:
        print(f"Firefox: {found['error']}")
        return 1
    middle, slowest = np.median(found["milliseconds"]), max(found["milliseconds"])
    print(found["browser"], f"gallery: {found['verdict']}", *found["failures"], sep="\n")
    print(f"run(): {middle:.1f} ms at the median and {slowest:.1f} at most; the limit is {MOST_MILLISECONDS}")
    return int(found["state"] != "passed" or middle > MOST_MILLISECONDS)


if __name__ == "__main__":
    sys.exit(main())

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.backends import require_module, require_program
from tools.browser import CHROMIUM_NAMES, chromium
from wgpuops.web.server import Server


@pytest.fixture(scope="module")
def browser():
    require_module("playwright")
    require_program(*CHROMIUM_NAMES)
    with chromium() as running:
        yield running


@pytest.fixture
def server(tmp_path):
    """Serves `tmp_path`."""
    with Server(tmp_path) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


class CachingHandler(SimpleHTTPRequestHandler):
    """Like GitHub Pages."""

    def send_header(self, keyword, value):
        super().send_header(*(("Cache-Control", "max-age=600") if keyword == "Last-Modified" else (keyword, value)))


@pytest.fixture
def caching_host(tmp_path):
    """The URL of `tmp_path` on a host that lets browsers keep its files."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(CachingHandler, directory=tmp_path)) as host:
        threading.Thread(target=host.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{host.server_port}/"
        host.shutdown()


@pytest.fixture
def page(browser, server):
    """A blank page of the server. `page.problems` collects the console's errors and warnings, and must end empty."""
    with browser.new_context(base_url=server.url) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.route(
            "**/blank", lambda route: route.fulfill(content_type="text/html", body="<link rel=icon href=data:,>")
        )
        page.goto("blank")
        page.unroute_all()
        page.problems = []
        page.on("console", lambda line: line.type in ("error", "warning") and page.problems.append(line.text))
        page.on("pageerror", lambda error: page.problems.append(str(error)))
        yield page
        assert page.problems == []

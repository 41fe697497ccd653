"""The demo page's inputs, runs and messages, with a visitor who does not wait and a server that fails."""

import numpy as np
import pytest

import wgpuops as wo
from support.backends import require_module
from support.sites import choose, visit, wait_for_pixel
from wgpuops.web import Image, Slider

pytestmark = pytest.mark.slow
GREY = np.full((1, 3, 16, 24), 0.2, np.float32)
# While `gates[name]` is a promise, that step waits for it.
GATES = """self.gates = {};
    self.hold = (name) => void (gates[name] = new Promise((open) => (gates[`open ${name}`] = open)));
    self.release = (name) => gates[`open ${name}`]();
    const [decode, { mapAsync }, { requestDevice }] = [createImageBitmap, GPUBuffer.prototype, GPUAdapter.prototype];
    self.createImageBitmap = (file) => decode(file).finally(() => gates[file.name]);
    GPUBuffer.prototype.mapAsync = async function (...given) { await gates.run; return mapAsync.apply(this, given); };
    GPUAdapter.prototype.requestDevice = async function (how) { return device = await requestDevice.call(this, how); };
"""


@pytest.fixture
def site(tmp_path):
    def negative(photo, gain):
        return {"negative": (1 - photo) * gain * np.float32([1, 1, 1]).reshape(3, 1, 1)}

    return wo.export(negative, GREY, np.array(1.0), path=tmp_path / "site", show={"gain": Slider(0, 1)})


@pytest.fixture
def demo(page, site, tmp_path):
    pillow = require_module("PIL.Image")
    pillow.new("RGB", (48, 32), (255, 55, 5)).save(tmp_path / "orange.png")
    pillow.new("RGB", (24, 16), (0, 0, 255)).save(tmp_path / "blue.png")
    (tmp_path / "notes.txt").write_text("no picture")
    page.add_init_script(GATES)
    assert visit(page, "site/") == "passed"
    return page


def wait_until(page, phase):
    page.wait_for_selector(f"body[data-run={phase}]")


def test_the_result_is_saved_from_the_keyboard(demo, tmp_path):
    choose(demo, tmp_path / "orange.png")
    wait_for_pixel(demo, 0, 200, 250)
    demo.get_by_text("Your 48 × 32 picture was shrunk to 24 × 16").wait_for()  # noqa: RUF001
    demo.get_by_role("slider").focus()
    demo.keyboard.press("Tab")
    with demo.expect_download() as download:
        demo.keyboard.press("Enter")
    assert download.value.suggested_filename == "negative.png"
    with require_module("PIL.Image").open(download.value.path()) as saved:
        assert (saved.size, saved.getpixel((3, 3))) == ((24, 16), (0, 200, 250, 255))


def test_an_old_result_dims_and_a_message_outlives_the_run(demo, tmp_path):
    demo.evaluate("hold('run')")
    choose(demo, tmp_path / "orange.png")
    demo.wait_for_function("""getComputedStyle(document.querySelector('#outputs canvas')).opacity === '0.3'
        && getComputedStyle(document.querySelector('#status'), '::before').opacity === '0'""")
    assert demo.inner_text("#outputs .phase") == "Running…"
    demo.get_by_text("picture was shrunk").wait_for()
    choose(demo, tmp_path / "notes.txt")
    demo.get_by_text("notes.txt is not a picture").wait_for()
    demo.evaluate("release('run')")
    wait_until(demo, "current")
    wait_for_pixel(demo, 0, 200, 250)
    assert demo.inner_text("#problem") == "notes.txt is not a picture that this browser can read."
    demo.get_by_role("button", name="Dismiss").click()
    assert demo.locator("#problem").is_hidden()


def test_the_photo_chosen_last_wins(demo, tmp_path):
    demo.evaluate("hold('orange.png')")
    choose(demo, tmp_path / "orange.png")
    wait_until(demo, "running")
    choose(demo, tmp_path / "blue.png")
    wait_for_pixel(demo, 255, 255, 0)
    demo.evaluate("release('orange.png'), new Promise((later) => setTimeout(later, 300))")
    assert demo.get_attribute("body", "data-run") == "current"
    wait_for_pixel(demo, 255, 255, 0, side="outputs")
    wait_for_pixel(demo, 0, 0, 255, side="inputs")


def test_on_a_phone_a_message_is_in_view_and_the_slider_can_be_touched(demo, tmp_path):
    demo.set_viewport_size({"width": 390, "height": 664})
    demo.evaluate("scrollTo(0, 500)")
    choose(demo, tmp_path / "notes.txt")
    demo.get_by_text("is not a picture").wait_for()
    box = demo.locator("#problem").bounding_box()
    assert demo.evaluate("scrollY") > 300
    assert 0 <= box["y"] < 664 - box["height"]
    assert demo.get_by_role("slider").bounding_box()["height"] >= 44


def test_a_drawing_is_a_picture_and_example_restores_everything(demo, tmp_path):
    drawing = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 3 2"><path d="M0 0h3v2H0z" fill="lime"/></svg>'
    (tmp_path / "drawing.svg").write_text(drawing)
    choose(demo, tmp_path / "drawing.svg")
    demo.get_by_role("slider").fill("0.2")
    wait_for_pixel(demo, 51, 0, 51)
    demo.get_by_role("button", name="Example").click()
    wait_for_pixel(demo, 204, 204, 204)
    assert demo.get_by_role("slider").input_value() == "1"


def test_a_diagram_that_holds_html_is_a_picture(demo, tmp_path):
    html = '<div xmlns="http://www.w3.org/1999/xhtml" style="height: 16px; background: blue"/>'
    holder = f'<foreignObject width="24" height="16">{html}</foreignObject>'
    (tmp_path / "a.svg").write_text(f'<svg xmlns="http://www.w3.org/2000/svg" width="24" height="16">{holder}</svg>')
    choose(demo, tmp_path / "a.svg")
    wait_for_pixel(demo, 255, 255, 0)


def test_a_slider_stops_only_at_what_its_dtype_holds(page, tmp_path):
    example = np.array(3), np.array(3, np.uint8), np.array(0.1), np.array(1, np.float16)
    show = dict(enumerate([Slider(0.5, 9.5), Slider(-5, 300), Slider(0, 100), Slider(0, 1e5)]))
    wo.export(lambda *given: given, *example, path=tmp_path / "site", show=show)
    assert visit(page, "site/") == "passed"
    assert page.locator(".slider span").all_inner_texts() == ["3", "3", "0.1", "1"]
    for key, wanted in [("End", ["9", "255", "100", "65504"]), ("Home", ["1", "0", "0", "0"])]:
        for slider in page.get_by_role("slider").all():
            slider.press(key)
        wait_until(page, "current")
        assert page.locator("#outputs .values").all_inner_texts() == wanted


def test_the_camera_keeps_the_focus_and_a_lost_device_ends_the_page(demo):
    demo.get_by_role("button", name="Camera").press("Enter")
    demo.get_by_text("picture was shrunk").wait_for()
    assert demo.evaluate("document.activeElement.textContent") == "Stop camera"
    demo.evaluate("device.destroy()")
    demo.wait_for_selector("body[data-state=error]")
    assert demo.get_by_role("button", name="Camera", exact=True).is_disabled()
    assert "Reload the page" in demo.inner_text("#problem")
    assert demo.inner_text("#status") == "Stopped"


def test_without_webgpu_the_page_says_what_works(page, site):
    page.add_init_script("delete Navigator.prototype.gpu")
    assert visit(page, "site/") == "error"
    assert all(word in page.inner_text("#problem") for word in ("Safari", "chrome://flags", "dom.webgpu.enabled"))
    assert page.get_by_role("button", name="Open photo").is_disabled()
    assert page.get_by_role("slider").is_disabled()


@pytest.mark.parametrize("fault", ["cut short", "503", "stalled"])
def test_an_example_that_does_not_arrive_is_not_run(page, site, fault):
    held = []
    answers = {"cut short": lambda route: route.fulfill(body="1234"), "503": lambda route: route.fulfill(status=503)}
    page.route("**/example-*", answers.get(fault, lambda route: held.append(route)))
    page.clock.install()
    page.goto("site/")
    if fault == "stalled":
        page.wait_for_function("document.querySelector('#progress').value > 0")
        assert page.inner_text("#status") == "Downloading…"
        while page.get_attribute("body", "data-state") == "loading":
            page.clock.fast_forward(31_000)
    page.wait_for_selector("body[data-state=error]")
    page.wait_for_timeout(300)
    assert page.inner_text("#status") == "Not run"
    assert page.inner_text("#problem").startswith("demo/example-")
    assert "Reload the page" in page.inner_text("#problem")
    page.problems.clear()


@pytest.mark.parametrize(("pattern", "state"), [("*.css", "passed"), ("model.js*", "error")])
def test_only_a_missing_script_is_called_one(page, site, pattern, state):
    page.route(f"**/{pattern}", lambda route: route.fulfill(status=503))
    assert visit(page, "site/") == state
    assert ("scripts is missing" in page.text_content("#problem")) == (state == "error")
    page.problems.clear()


def test_scores_move_steadily(page, tmp_path):
    def colours(sharpness):
        return np.float32([[0.6, 0.05, 0.1]]) * sharpness

    wo.export(colours, np.array(10.0), path=tmp_path / "site", labels=list("rgb"), show={0: Slider(0, 50)})
    assert visit(page, "site/") == "passed"
    for sharpness in (1, 1.5, 2):
        page.get_by_role("slider").fill(str(sharpness))
        weights = np.exp(np.array([0.6, 0.05, 0.1]) * sharpness)
        page.get_by_text(f"{weights[0] / weights.sum():.1%}").wait_for()


def test_a_typed_number_is_sent_as_it_is_or_refused(page, tmp_path):
    def function(x, half, byte, row):
        return x + half + byte, wo.take(np.float32([5, 6]), row % 4), row * 1

    wo.export(function, np.float32([1]), np.float16([1]), np.uint8([1]), np.array([0]), path=tmp_path / "site")
    assert visit(page, "site/") == "passed"

    def enter(name, text):
        page.get_by_label(f"{name}[0]").fill(text)
        page.keyboard.press("Tab")

    for name, text, dtype in [("x", "1e50", "float32"), ("half", "70000", "float16"), ("byte", "256", "uint8")]:
        enter(name, text)
        page.get_by_text(f"{text} does not fit {dtype}").wait_for()
    enter("row", str(2**60 + 1))
    page.locator("#outputs").get_by_text(str(2**60 + 1)).wait_for()
    enter("row", "3")
    page.get_by_text("take: index 3 is out of range").wait_for()
    wait_until(page, "failed")


def test_state_plays_pauses_steps_and_resets(page, tmp_path):
    level = wo.zeros((16, 24), np.uint8)

    def brighten():
        level[...] = wo.minimum(level, 240) + 10
        return level

    wo.export(brighten, path=tmp_path / "site", show={"output": Image()})
    assert visit(page, "site/") == "passed"
    wait_for_pixel(page, 250, 250, 250)
    page.get_by_role("button", name="Pause").click()
    for name, wanted in [("Reset", 10), ("Step", 20), ("Step", 30)]:
        page.get_by_role("button", name=name).click()
        wait_for_pixel(page, wanted, wanted, wanted)
    page.emulate_media(reduced_motion="reduce")
    assert visit(page, "site/") == "passed"
    page.get_by_role("button", name="Play").wait_for()
    wait_for_pixel(page, 10, 10, 10)

"""The demo page and the gallery, in Chromium."""

import numpy as np
import pytest

import wgpuops as wo
from support.backends import require_module
from support.sites import pose_as, visit, wait_for_pixel
from wgpuops.cli import main
from wgpuops.web import Image, Slider

pytestmark = pytest.mark.slow
GREY = np.full((1, 3, 16, 24), 0.2, np.float32)


def test_photos_sliders_and_the_camera(page, tmp_path):
    pillow = require_module("PIL.Image")
    mean, std = np.reshape([0.1, 0.2, 0.3], (3, 1, 1)), np.reshape([0.5, 1, 2], (3, 1, 1))

    def negative(photo, gain):
        return ((1 - (photo * std + mean)) * gain).transpose(0, 2, 3, 1)

    show = {"photo": Image(mean, std), "gain": Slider(0, 1)}
    wo.export(negative, (GREY - mean) / std, np.array(1.0), path=tmp_path / "a b" / "site", show=show)
    # Playwright starts to intercept choosers a moment after it is first asked to, and a key press can overtake that.
    page.on("filechooser", lambda chooser: None)
    assert visit(page, "a b/site/") == "passed"
    wait_for_pixel(page, 204, 204, 204)

    photo = pillow.new("RGB", (300, 50), "black")
    photo.paste((255, 55, 5), (100, 0, 200, 50))
    photo.save(tmp_path / "photo.png")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Open photo").press("Enter")
    chooser.value.set_files(tmp_path / "photo.png")
    wait_for_pixel(page, 0, 200, 250)
    page.get_by_role("slider").fill("0.2")
    wait_for_pixel(page, 0, 40, 50)
    page.get_by_role("button", name="Example").click()
    wait_for_pixel(page, 204, 204, 204)

    def drop(name):
        script = """async (name) => {
            const data = new DataTransfer();
            data.items.add(new File([await (await fetch(`/${name}`)).blob()], name));
            return data;
        }"""
        page.dispatch_event("h1", "drop", {"dataTransfer": page.evaluate_handle(script, name)})

    (tmp_path / "notes.txt").write_text("no picture")
    drop("notes.txt")
    page.get_by_text("notes.txt is not a picture").wait_for()
    drop("photo.png")
    wait_for_pixel(page, 0, 200, 250)

    picture = "document.querySelector('#outputs canvas').toDataURL()"
    before = page.evaluate(picture)
    page.get_by_role("button", name="Camera").click()
    page.wait_for_function(f"(before) => {picture} !== before", arg=before)
    page.get_by_role("button", name="Stop camera").click()
    assert page.get_by_role("button", name="Camera", exact=True).is_enabled()


@pytest.mark.parametrize("single_file", [False, True])
def test_text_stays_text_and_fits_a_phone(page, tmp_path, single_file):
    text = """</script><!--<script></title><img src=x onerror="throw 1">{{7*7}} */ é""" + "W" * 60
    logits = np.log(np.array([[0.1, 0.7, 0.2]], np.float16))
    path = wo.export(
        lambda **named: {text: named[text] + np.float16(1)},
        **{text: logits},
        path=tmp_path / "site",
        title=text,
        description=text,
        labels=["a", text, "c"],
        single_file=single_file,
    )
    page.set_viewport_size({"width": 320, "height": 600})
    assert visit(page, path.as_uri() if single_file else "site/") == "passed"
    assert page.title() == page.inner_text("h1") == page.inner_text("header p") == text
    assert page.locator(".label").all_inner_texts() == [text, "c", "a"]
    assert page.locator(".chance").all_inner_texts() == ["70.0%", "20.0%", "10.0%"]
    page.get_by_text("WGSL source").click()
    assert "@compute" in page.inner_text("pre")
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 320

    page.get_by_role("spinbutton").first.fill("50")
    page.keyboard.press("Tab")
    page.get_by_text("100.0%").wait_for()


@pytest.mark.parametrize("wrong", [1.01, np.nan])
def test_a_wrong_result_is_reported(page, tmp_path, wrong):
    site = wo.export(lambda x: x * np.ones(40), np.arange(40.0), path=tmp_path / "site")
    example = next(site.glob("demo/example-*"))
    np.concatenate([np.arange(40.0), np.arange(40.0) * wrong]).astype(np.float32).tofile(example)
    assert visit(page, "site/") == "failed"
    assert page.inner_text("#status") == "Differs from Python"


def test_a_page_that_cannot_run_says_why(page, tmp_path):
    site = wo.export(wo.relu, GREY, path=tmp_path / "site")
    assert visit(page, (site / "index.html").as_uri()) == "error"
    assert "wgpuops serve" in page.inner_text("#problem")
    page.problems.clear()
    page.add_init_script("delete Navigator.prototype.gpu")
    assert visit(page, "site/") == "error"
    assert "WebGPU is not available" in page.inner_text("#problem")


@pytest.mark.parametrize("vendor", ["nvidia", "other"])
def test_the_gallery_passes(page, tmp_path, vendor):
    pose_as(page, vendor)
    assert main(["export", "--gallery", str(tmp_path / "gallery")]) == 0
    state = visit(page, "gallery/")
    assert page.locator(".failed, .card .problem").all_inner_texts() == []
    assert state == "passed"
    assert page.locator(".passed").count() > 100
    assert "\u200b" not in page.inner_text("#families")

    page.get_by_role("button", name="conv2d, Winograd").press("Enter")
    kernels = page.locator("dialog option").all_inner_texts() if page.wait_for_selector("dialog") else []
    assert any(name.startswith("winograd") for name in kernels) and not any("stencil" in name for name in kernels)
    compiles = """async (code) => {
        const device = await (await navigator.gpu.requestAdapter()).requestDevice();
        return code.includes("@compute") && (await device.createShaderModule({ code }).getCompilationInfo()).messages;
    }"""
    assert page.evaluate(compiles, page.text_content("dialog pre")) == []

    page.add_init_script("delete Navigator.prototype.gpu")
    assert visit(page, "gallery/") == "error"
    assert set(page.locator(".tiles small").all_inner_texts()) == {"not run"}

"""The page, in headless Chromium. No test may log an error or ask for anything but the page."""

import contextlib
import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from profiling import BIN, MLP_ADAM, ODD, PYTHON, Place

FRAME = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
GUTTER = 124  # The width of the lanes' names.

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    """The system's, or where that is missing or a snap, Playwright's own."""
    program = shutil.which("chromium", path="/usr/bin")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@contextlib.contextmanager
def opened(browser, file):
    page = browser.new_page(viewport={"width": 1280, "height": 1000}, offline=True)
    page.set_default_timeout(120_000)
    faults, requests = [], []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(file.as_uri())
    page.evaluate(FRAME)
    yield page
    page.evaluate(FRAME)
    page.close()
    assert faults == []
    assert requests == [file.as_uri()]


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    place = Place(tmp_path_factory.mktemp("training"))
    options = ["--html", "p.html", "--epochs", "3", "--target", "aarch64"]
    return place.folder / "p.html", place.saved(*options, MLP_ADAM)[1]


def view(page):
    """The first and last moments that the timeline says it shows."""
    units = {"s": 1, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}
    ends = [end.split() for end in page.text_content("#view").split(" to ")]
    return [float(end[0]) * units[end[-1]] if len(end) == 2 else 0 for end in ends]


def length(page):
    begin, end = view(page)
    return end - begin


def column(page, table, number):
    return page.locator(f"#{table} tbody td:nth-child({number})").all_text_contents()


def test_kernels_sort_and_open(browser, training):
    file, saved = training
    kernels = saved["processes"][0]["kernels"]
    with opened(browser, file) as page:
        assert saved["advice"][0]["command"] == page.text_content("#advice code")
        assert len(column(page, "trials", 1)) == len(saved["trials"][0]["kernels"]) + 1
        assert len(column(page, "causes", 1)) == len(saved["processes"][0]["causes"])

        page.click("#kernels >> text=Launches")
        launches = sorted(k["compiled"]["launches"] + k["interpreted"]["launches"] for k in kernels)
        assert column(page, "kernels", 7) == [f"{n:,}" for n in reversed(launches)]
        page.click("#kernels >> text=Launches")
        assert column(page, "kernels", 7) == [f"{n:,}" for n in launches]

        page.click("#kernels >> text=Compile time")
        page.click("#kernels tbody tr:nth-child(2)")
        kernel = sorted(kernels, key=lambda each: each["compile_seconds"])[-2]
        assert kernel["id"] in page.text_content("#kernel-facts")
        program = MLP_ADAM.read_text().splitlines()
        assert page.locator("#pane .source").all_text_contents() == [
            f"mlp_adam.fuse:{source['line']}{program[source['line'] - 1].strip()}"
            for source in kernel["sources"]
        ]
        code = saved["code"][kernel["id"]]
        assert "ret" in code
        for tab, text in [
            ("Graph", kernel["graph"]),
            ("IR", kernel["ir"]),
            ("Generated code", code),
        ]:
            page.get_by_role("tab", name=tab, exact=True).click()
            assert page.text_content("#pane") == text != ""

        page.fill("#filter", kernel["id"])
        assert column(page, "kernels", 1) == [kernel["name"]]


def test_the_timeline_zooms_moves_and_leads_to_kernels(browser, training):
    file, saved = training
    [process] = saved["processes"]
    with opened(browser, file) as page:
        assert view(page)[0] < process["first_result"]["seconds"] <= view(page)[1] * 1.01
        page.click("#view-all")
        assert view(page) == pytest.approx([0, saved["seconds"]], rel=0.02)
        page.click("#zoom-in")
        assert length(page) == pytest.approx(saved["seconds"] / 2, rel=0.05)

        box = page.locator("#timeline").bounding_box()
        width, middle = box["width"] - GUTTER, box["x"] + (box["width"] + GUTTER) / 2
        before = view(page)[0]
        page.mouse.move(middle, box["y"] + 8)
        page.mouse.down()
        page.mouse.move(middle - width / 4, box["y"] + 8)
        page.mouse.up()
        assert view(page)[0] - before == pytest.approx(saved["seconds"] / 8, rel=0.1)
        shown = page.text_content("#view")
        page.mouse.wheel(0, -120)
        expect(page.locator("#view")).not_to_have_text(shown)
        page.keyboard.press("w")
        assert length(page) == pytest.approx(saved["seconds"] / 8, rel=0.05)

        # The plot's last point is the last step.
        plot = page.locator("#steps").bounding_box()
        page.click("#steps", position={"x": plot["width"] - 2, "y": 50})
        last = process["functions"][0]["buckets"][-1]
        assert "600" in page.text_content("#tip")
        assert sum(view(page)) / 2 == pytest.approx(
            last["begin"] + last["seconds"] / 2, abs=last["seconds"] / 10
        )

        # A kernel is found in the timeline, another is opened, and a click there opens it again.
        page.click("#kernels tbody tr:nth-child(2)")
        facts = page.text_content("#kernel-facts")
        page.click("#kernel-find")
        page.click("#kernels tbody tr:nth-child(1)")
        assert page.text_content("#kernel-facts") != facts
        timeline = page.locator("#timeline")
        for y in range(34, int(box["height"]), 9):
            timeline.hover(position={"x": middle - box["x"], "y": y})
            if timeline.evaluate("(canvas) => canvas.style.cursor") == "pointer":
                timeline.click(position={"x": middle - box["x"], "y": y})
                if page.text_content("#kernel-facts") == facts:
                    break
        assert page.text_content("#kernel-facts") == facts


def test_a_million_launches_cost_a_frame_no_more_than_its_pixels(browser, place):
    program = place.write("p.fuse", "fuse 1\nstate x = ones([4])\nnext x = x + 1\n")
    _, saved = place.saved("--html", "p.html", "--epochs", "1000000", program)
    assert saved["summary"]["counts"]["launches"] >= 1_000_000
    assert (place.folder / "p.html").stat().st_size < 10 << 20
    with opened(browser, place.folder / "p.html") as page:
        assert "1,000,000" in column(page, "kernels", 7)
        assert "not kept" in page.inner_text("#dropped")
        assert page.evaluate("document.querySelectorAll('*').length") < 2000
        page.evaluate("""() => {
            const prototype = CanvasRenderingContext2D.prototype, fill = prototype.fillRect;
            prototype.fillRect = function (...box) { ++window.fills; fill.apply(this, box); };
        }""")
        for button in ["#view-all", "#zoom-in", "#view-first", "#zoom-out"]:
            page.evaluate("window.fills = 0")
            page.click(button)
            page.evaluate(FRAME)
            assert 100 < page.evaluate("window.fills") < 12 * 1280


def test_odd_text_stays_text_and_each_process_can_be_shown(browser, place):
    name = ODD + "</script><script>alert(2)</script>\u2028{{profile}}"
    script = place.script(
        f"""
        def step(x):
            return x * 2  # </script><b>bold</b>
        step.__name__ = step.__qualname__ = {name!r}
        with hf.ProfileRange({name!r}):
            hf.jit(step)(np.ones(8, np.float32))
        if os.fork() == 0:
            hf.ones(3) + 1
            os._exit(0)
        os.wait()
        """,
        name=ODD + ".py",
    )
    _, saved = place.saved("--html", "p.html", *PYTHON, script, name)
    with opened(browser, place.folder / "p.html") as page:
        assert json.loads(page.text_content("#profile")) == saved
        for number, process in enumerate(saved["processes"]):
            page.select_option("#process", index=number)
            assert sorted(column(page, "kernels", 1)) == sorted(
                k["name"] for k in process["kernels"]
            )
            if process["ranges"]:
                assert f"First {name}" in page.text_content("#bars")
                assert "</script><b>bold</b>" in page.text_content("#pane")
            assert page.locator("img, #pane b").count() == 0
        assert (number, page.locator("script").count()) == (1, 2)


def test_a_program_with_no_jit_on_a_gpu_has_a_page(browser, place):
    script = place.script("print(hf.tanh(hf.asarray(np.ones(64, np.float32))))")
    standins = {"LD_LIBRARY_PATH": BIN.parent / "tests" / "standins", "HOTFUSE_DEVICE": "cuda:0"}
    place.profile("--html", "p.html", *PYTHON, script, **standins)
    with opened(browser, place.folder / "p.html") as page:
        assert not page.is_visible("#steps")
        page.click("#kernels td:text-is('tanh')")
        page.get_by_role("tab", name="Generated code").click()
        assert ".target sm_90" in page.text_content("#pane")
        page.click("#kernels td:text-is('copy from the GPU')")
        assert "A copy or a library's product has none" in page.text_content("#pane")


def test_a_command_that_never_used_hotfuse_has_a_page_that_says_so(browser, place):
    place.profile("--html", "p.html", "--", BIN / "hotfuse", "--version")
    with opened(browser, place.folder / "p.html") as page:
        expect(page.get_by_text("Hotfuse was never used")).to_be_visible()

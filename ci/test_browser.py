"""Opens reports from local files in a headless Chromium. Screenshots go to pytest's temporary directory.

Run it with ci/test-browser.
"""

import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import boostcore

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
MIN_FIGURE_WIDTH = 300  # pixels; in a narrower figure the text is illegible


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium")
    assert executable, "chromium is not on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture(scope="module", params=["classifier", "counts"])
def report(request):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"income": rng.lognormal(10, 0.5, 4000), "debt": rng.lognormal(9, 1, 4000)})
    frame[MARKUP] = rng.choice(["car", "home", MARKUP], len(frame))
    frame["opened"] = pd.to_datetime(rng.integers(1.6e9, 1.7e9, len(frame)), unit="s")
    signal = (
        np.log(frame.debt / frame.income) / 2 + (frame[MARKUP] == "car") + (frame.opened.dt.day_of_week > 4)
    )
    if request.param == "classifier":
        y = np.where(signal + rng.logistic(size=len(frame)) / 2 > 0, MARKUP, "0")
        model = boostcore.BoostClassifier(effort="low").fit(frame[::2], y[::2])
        offset = None
    else:
        y = rng.poisson(np.exp(signal))
        model = boostcore.BoostRegressor(objective="poisson", effort="low").fit(frame[::2], y[::2], offset=0)
        offset = 0.2
    X = frame[1::2]
    return boostcore.report(model, X, y[1::2], X[MARKUP], sample_weight=rng.random(len(X)), offset=offset)


def open_page(browser, path, width):
    """Return the loaded page, and a list of its errors and of its requests for anything but itself."""
    page = browser.new_page(viewport={"width": width, "height": 900}, offline=True)
    problems = []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))
    page.goto(path.as_uri())
    return page, problems


@pytest.mark.parametrize("width", [1280, 375])
def test_report_renders_within_window(browser, report, tmp_path, width):
    report.save(tmp_path / "report.html")
    page, problems = open_page(browser, tmp_path / "report.html", width)
    page.screenshot(path=tmp_path / "report.png", full_page=True)
    assert problems == []
    assert page.title().endswith(" report")
    assert MARKUP in page.inner_text("body")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator(".finding").count() == max(len(report.findings), 1)
    images = page.eval_on_selector_all(
        "img", "images => images.map(image => [image.alt, image.naturalWidth, image.width])"
    )
    assert {"Lift", "income"} <= {title for title, _, _ in images}
    assert {"Residuals", "Confusion matrix"} & {title for title, _, _ in images}
    assert all(natural_width > 0 and width >= MIN_FIGURE_WIDTH for _, natural_width, width in images)


def test_report_renders_in_notebook_frame(browser, report, tmp_path):
    path = tmp_path / "notebook.html"
    path.write_text(f'<meta charset="utf-8">{report._repr_html_()}', "utf-8")
    page, problems = open_page(browser, path, 1000)
    assert problems == []
    assert page.frame_locator("iframe").locator("h1").inner_text().startswith("Boost")

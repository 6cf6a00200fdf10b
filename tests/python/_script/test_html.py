"""The page of --html, in a real browser."""

import shutil

import pytest

pytestmark = pytest.mark.full

TRICK = '<img src=x onerror="document.title=1">'


@pytest.fixture(scope="module")
def page():
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("there is no Chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=browser).new_page()


def opened(page, file):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(file.as_uri())
    assert requests == [file.as_uri()]
    return page


def test_a_wait_cycle_is_drawn_and_a_click_shows_the_call(simulate, page, tmp_path):
    simulate(
        "dist.all_reduce(torch.ones(2, 3))\ndist.recv(torch.ones(1), (rank + 1) % size)",
        "--html",
        "page.html",
        ranks=3,
    )
    opened(page, tmp_path / "page.html")
    counts = [
        page.locator(each).count()
        for each in (
            "#timeline .wait",
            "#timeline .join",
            "#timeline a.fault",
            "text=first divergence",
        )
    ]
    assert counts == [3, 4, 3, 1]
    assert page.locator(".call:visible").count() == 0
    page.locator("#timeline a", has_text="all_reduce").first.click()
    shown = page.locator(".call:visible").inner_text()
    assert all(
        words in shown
        for words in ("float32 of shape [2, 3]", "job.py:6", "dist.all_reduce(torch.ones(2, 3))")
    )

    def brightness(scheme):
        page.emulate_media(color_scheme=scheme)
        return int(
            page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].partition(",")[0]
        )

    assert brightness("dark") < 64 < 192 < brightness("light")


def test_the_users_text_stays_text(simulate, page, tmp_path):
    simulate(f"raise ValueError({TRICK!r})", "--html", "page.html")
    assert TRICK in opened(page, tmp_path / "page.html").locator("h1").inner_text()
    assert page.locator("img").count() == 0

"""The search, the wheel and downloaded notebooks."""

import io
import re
import subprocess
import sys
import zipfile

import nbformat
import pytest
from playwright.sync_api import expect


@pytest.mark.parametrize(
    ("query", "leads_to"),
    [
        ("online softmax", "notebooks/08_softmax.html"),
        ("KV cache", "notebooks/21_"),
        ("flash attention", "notebooks/09_attention.html"),
        ("matmul", "notebooks/07_matmul.html"),
        ("View.permute", "book/reference.html#refengine.views.View.permute"),
        ("rofline", "notebooks/07_matmul.html#the-roofline"),
    ],
)
def test_a_search_leads_first_to_the_right_section(context, address, query, leads_to):
    page = context.new_page()
    page.goto(f"{address}book/setup.html")
    page.locator(".search-button-field:visible").click()
    page.keyboard.type(query)
    page.keyboard.press("Enter")
    first = page.locator("#search-results li").first
    expect(first.locator("a")).to_have_attribute("href", re.compile(f"^{leads_to}"))
    assert not re.search(r"[\\${}`]|\*\*", first.inner_text())


def test_a_search_opens_the_fold_that_it_leads_to(context, address):
    page = context.new_page()
    page.goto(f"{address}search.html?q=tinygrad carried such a box")
    page.locator('#search-results a[href*="02_masks"]').first.click()
    expect(page.locator("section > details[open]")).to_contain_text(["masks in other libraries"])
    page.goto(page.url.partition("#")[0])
    expect(page.locator("section > details[open]")).to_have_count(0)


def test_the_install_line_names_a_wheel_on_this_site(visit, address):
    page = visit("book/setup.html")
    line = page.locator("[data-wheel] pre").inner_text()
    wheel = re.fullmatch(r'pip install "refengine\[notebooks\] @ (\S+)"', line)[1]
    assert wheel.startswith(address)
    with zipfile.ZipFile(io.BytesIO(page.request.get(wheel).body())) as archive:
        assert "refengine/cli/chapters/01_strides.ipynb" in archive.namelist()


def test_a_downloaded_notebook_says_how_to_get_the_engine(visit, address, tmp_path):
    page = visit("notebooks/01_strides.html")
    with page.expect_download() as download:
        page.locator(".btn-download-source-button").dispatch_event("click")
    notebook = nbformat.read(download.value.path(), as_version=4)
    nbformat.validate(notebook)
    first = next(cell.source for cell in notebook.cells if cell.cell_type == "code")
    bare = [sys.executable, "-I", "-S", "-c", first]
    done = subprocess.run(bare, cwd=tmp_path, capture_output=True, text=True)
    assert f'%pip install "refengine[notebooks] @ {address}_static/refengine-' in done.stderr
    exec(first)  # and with the engine, it says nothing

"""The manual's snippets run in order, its links resolve, and its tables equal the records."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from benchmarks import _records, manual
from benchmarks.__main__ import BENCHMARKS, BUILDS

from unbundle.support.display import Table

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    "page",
    [
        "../README.md",
        "standalone.md",
        "api.md",
        "files.md",
        "planning.md",
        "codebooks.md",
        "algebra.md",
        "models.md",
    ],
)
def test_snippets(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    snippets = re.findall(r"```(python|sh)\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    assert snippets
    names = {}
    for language, code in snippets:
        if language == "sh":
            subprocess.run(["sh", "-ec", code], check=True)
        else:
            exec(compile(code, page, "exec"), names)


def test_the_readmes_first_command():
    assert "\nscripts/demo " in (DOCS.parent / "README.md").read_text("utf-8")
    assert "exact: 8 terms" in subprocess.check_output([DOCS.parent / "scripts/demo"], text=True)


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [DOCS.parent / "README.md", *DOCS.glob("*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            text = (page.parent / file if file else page).read_text("utf-8", "replace")
            headings = re.findall(r"(?m)^#+ (.*)", text)
            anchors = [
                re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings
            ]
            assert not anchor or anchor in anchors, (page.name, file, anchor)


@pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)
def test_tables_equal_the_records(page):
    text = page.read_text("utf-8")
    expected = manual.render_page(text, _records.load_records())
    assert text == expected, "run python -m benchmarks.manual"


def test_each_region_appears_once_and_names_a_benchmark():
    text = "".join(page.read_text("utf-8") for page in manual.PAGES)
    names = manual.REGION.findall(text)
    assert len(set(names)) == len(names) == text.count("<!-- results")
    assert set(names) - {"headline", "processors"} <= {*BENCHMARKS, *BUILDS}


def test_a_saved_record_replaces_only_its_region(tmp_path, monkeypatch):
    monkeypatch.setattr(_records, "RESULTS_DIRECTORY", tmp_path)
    table = Table("Residuals", ("N", "mean|r|"), [(8, "0.5"), (24, "1.5")])
    _records.save_record("sample", _records.Record("measure --seed=1", 1, "a processor", [table]))
    page = "before\n<!-- results: sample -->\nstale\n<!-- end -->\nafter\n"
    assert manual.render_page(page, _records.load_records()) == (
        "before\n<!-- results: sample -->\n\n*Residuals*\n\n"
        "| N | mean\\|r\\| |\n| --- | --- |\n| 8 | 0.5 |\n| 24 | 1.5 |\n\n"
        "`measure --seed=1`\n\n<!-- end -->\nafter\n"
    )

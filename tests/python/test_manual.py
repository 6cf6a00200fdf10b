"""The examples of the README and the manual run, and give what is shown there."""

import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples" / "python"


def test_the_readmes_script_gives_the_readmes_report(command, tmp_path):
    shutil.copy(EXAMPLES / "total_loss.py", tmp_path)
    readme = (ROOT / "README.md").read_text()
    ran = command("run", "--nproc-per-node", 2, "total_loss.py")
    assert (EXAMPLES / "total_loss.py").read_text().partition("\n\n")[2] in readme
    assert ran.text.partition("\nrun:")[0] in readme


def test_the_manuals_comparison_gives_the_manuals_report(command, tmp_path):
    shutil.copy(EXAMPLES / "evaluate_padded.py", tmp_path)
    page = (ROOT / "docs" / "wrong-numbers.md").read_text()
    ran = command("compare", "--ranks", 3, "evaluate_padded.py")
    assert (EXAMPLES / "evaluate_padded.py").read_text().partition("\n\n")[2] in page
    assert (ran.code, ran.text.partition("\nrun:")[0] in page) == (1, True), ran.text


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_each_link_leads_somewhere(page):
    prose = "".join(page.read_text().split("`")[::2])
    for link in (part.partition(")")[0] for part in prose.split("](")[1:]):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        if anchor:
            headings = [
                line.lstrip("# ").lower().replace(" ", "-")
                for line in target.read_text().splitlines()
                if line.startswith("#")
            ]
            assert anchor in headings, link


def test_the_manuals_checks_are_the_example_file():
    assert (EXAMPLES / "test_accuracy.py").read_text().partition("\n\n\n")[2] in (
        ROOT / "docs" / "python.md"
    ).read_text()

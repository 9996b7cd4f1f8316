import re
from pathlib import Path

import command_reference
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("*/README.md")]


def test_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == command_reference.render_page(), "run `make reference`"


def test_every_command_has_example():
    assert [name for name, text in command_reference.iterate_help_texts() if "Example" not in text] == []


def test_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target_path = page.parent / target if target else page
        assert target_path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", target_path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], anchor


def test_python_page_examples_run(files, monkeypatch):
    monkeypatch.chdir(files)
    namespace = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)), namespace)
    assert namespace["result"].metrics["overall"] > 0.8 and namespace["probabilities"].shape == (60, 4)

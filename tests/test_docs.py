"""The docs stay true: their commands run, their links lead somewhere, the reference is current."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from docs.make_reference import STUB, reference, stub

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "sample_data" / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "sample_data", tmp_path / "sample_data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def run_block(cli, block):
    lines = [line for line in block.replace("\\\n", " ").splitlines() if line[:1] not in "#"]
    if all(re.fullmatch(r"dpcli [^|<>$;&*]*", line) for line in lines):
        # Plain commands run in this process, which saves a second of start-up each.
        for line in lines:
            outcome = cli(shlex.split(line, comments=True)[1:])
            assert outcome.status == 0, f"{line}\n{outcome.err}"
    else:
        result = subprocess.run(["bash", "-eo", "pipefail", "-c", block], capture_output=True)
        assert result.returncode == 0, f"{block}\n{result.stderr.decode()}"


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "sh")], ids=lambda page: page.stem)
def test_every_command_runs(cli, scratch, page):
    for block in blocks(page, "sh"):
        # The README's one-liners install the package first, which has been done.
        block = re.sub(r"^python3 -m venv .* && \.venv/bin/", "", block, flags=re.MULTILINE)
        if not block.startswith("pytest"):
            run_block(cli, block)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.stem)
def test_every_python_example_runs(scratch, page):
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    assert "dpcli" in names


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    for path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in slugs, f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_the_command_reference_is_current():
    stored = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    assert stored == reference(), "run: python docs/make_reference.py"


def test_the_stub_for_editors_is_current():
    assert STUB.read_text(encoding="utf-8") == stub(), "run: python docs/make_reference.py"


@pytest.mark.slow
def test_one_file_and_one_entry_add_a_statistic(tmp_path):
    package = shutil.copytree(ROOT / "dpcli", tmp_path / "dpcli") / "statistics"
    (source,) = blocks(ROOT / "docs" / "architecture.md", "py")
    (package / "share.py").write_text(source, encoding="utf-8")
    registry = (package / "__init__.py").read_text(encoding="utf-8")
    registry = registry.replace(" = [", " = [share.Share,").replace(
        "import curve", "import share, curve"
    )
    (package / "__init__.py").write_text(registry, encoding="utf-8")
    (tmp_path / "t.csv").write_text("x\n" + "1\n2\n3\n9\n" * 50)
    (tmp_path / "ids.txt").write_text("a\nb\n")

    def output(*words):
        return subprocess.check_output([sys.executable, *words], cwd=tmp_path, text=True)

    flags = ["--above", "5", "--alpha", "1e6", "--value-col", "x", "--format", "plain"]
    printed = output("-m", "dpcli", "share", "t.csv", "--model", "item-cdp", *flags)
    assert float(printed.split()[1]) == pytest.approx(0.25)
    assert "above" in output("-c", "import dpcli; help(dpcli.share)")
    assert "waiting\t2" in output(
        "-m", "dpcli", "study", "open", "s", "share", "--parties", "ids.txt", *flags
    )

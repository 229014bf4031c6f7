"""The docs stay true: examples print what is shown, links lead somewhere, the reference is current.

`pytest tests/test_docs.py --refresh` writes the outputs, the figures and the reference again.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from docs.make_reference import MESSAGES, PAGE, STUB, messages, reference, stub
from tests.fixed_noise import fix_noise

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "sample_data" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FIGURES = ROOT / "docs" / "figures"
# A block of code, with its output if a block of text comes straight after it.
EXAMPLE = re.compile(
    r"(?ms)^(?P<before>```(?P<language>sh|python)\n(?P<code>.*?)^```\n(?P<output>\n```text\n)?)"
    r"(?(output)(?P<shown>.*?)^```\n)"
)
WITH_EXAMPLES = [page for page in PAGES if EXAMPLE.search(page.read_text(encoding="utf-8"))]
# The remarks under a table that the manual may leave out. A warning is not among them.
REMARK = re.compile(
    r"(?m)^(Protects|Error|Minimax|Public|Data|Bounds|Method|Budget|Note)  .*\n(?:  +.*\n)*"
)


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.fixture
def keep(request):
    """Check that a file holds this text; with --refresh, write it there."""

    def check(path, text):
        if request.config.getoption("--refresh"):
            path.write_text(text, encoding="utf-8")
        assert path.read_text(encoding="utf-8") == text, "run: pytest tests/test_docs.py --refresh"

    return check


@pytest.fixture
def run_example(cli, capsys, tmp_path, monkeypatch):
    """Run a block of the manual beside the sample tables, and return what it prints."""
    shutil.copytree(ROOT / "sample_data", tmp_path / "sample_data")
    monkeypatch.chdir(tmp_path)
    command = tmp_path / "bin" / "dpcli"
    command.parent.mkdir()
    python = shlex.quote(sys.executable)
    command.write_text(f'#!/bin/sh\nexec {python} -m tests.fixed_noise "$@"\n')
    command.chmod(0o755)
    monkeypatch.setenv("PATH", str(command.parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    names = {}

    def run(language, block):
        if language == "python":
            fix_noise([block], monkeypatch.setattr)
            exec(block, names)
            return capsys.readouterr().out
        # The README's one-liners install the package first, which has been done.
        block = re.sub(r"(?m)^python3 -m venv .* && \.venv/bin/(pytest.*)?", "", block)
        lines = [line for line in block.replace("\\\n", " ").splitlines() if line[:1] not in "#"]
        if all(re.fullmatch(r"dpcli [^|<>$;&*]*", line) for line in lines):
            # Plain commands run in this process, which saves a second of start-up each.
            return "".join(run_here(shlex.split(line, comments=True)[1:]) for line in lines)
        done = subprocess.run(["bash", "-eo", "pipefail", "-c", block], capture_output=True)
        assert done.returncode == 0, f"{block}\n{done.stderr.decode()}"
        return done.stdout.decode()

    def run_here(words):
        fix_noise(words, monkeypatch.setattr)
        outcome = cli(words)
        assert outcome.status == 0, f"{words}\n{outcome.err}"
        return outcome.out

    return run


def as_shown(printed, shown):
    """An output that ends in `...` leaves out the remarks whose label it does not show."""
    if not shown.endswith("...\n"):
        return printed
    labels = set(REMARK.findall(shown))
    kept = REMARK.sub(lambda remark: remark[0] if remark[1] in labels else "", printed)
    return re.sub(r"\n{3,}", "\n\n", kept).rstrip() + "\n...\n"


@pytest.mark.slow
@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.stem)
def test_every_example_runs_and_prints_what_is_shown(run_example, keep, request, page):
    def renewed(example):
        printed = run_example(example["language"], example["code"])
        if example["shown"] is None:
            return example[0]
        return f"{example['before']}{as_shown(printed, example['shown'])}```\n"

    keep(page, EXAMPLE.sub(renewed, page.read_text(encoding="utf-8")))
    # Figures differ between versions of matplotlib, so they are renewed but not compared.
    for figure in Path().glob("*.svg"):
        if request.config.getoption("--refresh") and (FIGURES / figure).exists():
            shutil.copy(figure, FIGURES)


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


def test_the_command_reference_is_current(keep):
    keep(PAGE, reference())


def test_the_list_of_steps_is_current(keep):
    keep(MESSAGES, messages())


def test_the_stub_for_editors_is_current(keep):
    keep(STUB, stub())


@pytest.mark.slow
def test_one_file_and_one_entry_add_a_statistic(tmp_path):
    package = shutil.copytree(ROOT / "dpcli", tmp_path / "dpcli") / "statistics"
    (source,) = blocks(ROOT / "docs" / "architecture.md", "py")
    (package / "share.py").write_text(source, encoding="utf-8")
    registry = (package / "__init__.py").read_text(encoding="utf-8")
    registry = registry.replace(" = [", " = [share.Share,").replace(" import (", " import (share,")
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

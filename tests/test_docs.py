"""The examples in the README and in docs/ run, and their links lead somewhere."""

import re
import shlex
import subprocess
import sys

import pytest
from support import ROOT, reprinted

import relaytext as rt
from relaytext.cli import COMMANDS

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    found = [
        pytest.param(block, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, block in enumerate(
            re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))
        )
    ]
    assert found
    return found


@pytest.mark.parametrize(
    "page", [p for p in PAGES if ">>>" in p.read_text("utf-8")], ids=lambda page: page.stem
)
def test_examples_give_what_they_show(page):
    # In a process of its own, since an example may register a target kind.
    doctest = [sys.executable, "-X", "utf8", "-m", "doctest", "-o", "ELLIPSIS", page]
    done = subprocess.run(doctest, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("code", blocks("python"))
def test_example_tests_pass(pytester, code):
    pytester.makepyfile(test_example=code)
    assert pytester.runpytest_subprocess("--relay-update", "--hypothesis-seed=0").ret == pytest.ExitCode.OK


@pytest.mark.parametrize("text", blocks("relay"))
def test_relay_examples_print_back(text):
    assert reprinted(text) == text


def test_the_readmes_first_command_prints_devices(command):
    (path,) = re.findall(r"bin/relaytext fmt (\S+)", (ROOT / "README.md").read_text("utf-8"))
    status, out, _ = command("fmt", ROOT / path)
    assert status == 0
    assert "virtual_device" in out


def test_the_readmes_first_job_prints_what_it_shows(command, monkeypatch):
    line, shown = re.findall(r"(?ms)^```console\n\$ relaytext (.*?)\n(.*?)^```", PAGES[0].read_text("utf-8"))[
        0
    ]
    monkeypatch.chdir(ROOT)
    assert command(*shlex.split(line))[:2] == (0, shown)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([\w./-]+\.\w+)(?:#[\w-]+)?\)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
    for name, anchor in re.findall(r"\]\(([\w./-]+\.md)?#([\w-]+)\)", page.read_text("utf-8")):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / name if name else page).read_text("utf-8"))
        assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_every_public_name_and_command_is_documented():
    api, commands = ((ROOT / f"docs/{page}.md").read_text("utf-8") for page in ("api", "commands"))
    assert [name for name in rt.__all__ if not re.search(rf"`{name}\b", api)] == []
    assert [name for name in COMMANDS if f"| `{name} " not in commands] == []

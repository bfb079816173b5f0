"""The manual's links lead somewhere, it leaves nothing out, and its generated parts are current."""

import json
import re
import subprocess
import sys
from urllib.parse import unquote, urlsplit

import pytest
from manual import BUILD, PAGES, ROOT, anchors, links, name_of

from scripts.operator_table import MARK, PAGE, table


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_to_files_and_headings(page):
    def is_broken(link):
        parts = urlsplit(link)
        if parts.scheme:
            return False
        target = page.parent / unquote(parts.path) if parts.path else page
        return not target.exists() or (parts.fragment and parts.fragment not in anchors(target))

    assert list(filter(is_broken, links(page))) == []


def test_the_readme_lists_every_page():
    assert set(map(name_of, ROOT.glob("docs/*.md"))) - set(links(ROOT / "README.md")) == set()


def test_every_command_and_flag_is_described():
    def help_of(*command):
        return subprocess.check_output([BUILD / "bin/yoke", *command, "--help"], text=True)

    commands = re.findall(r"^  ([\w-]+)  ", help_of().partition("Subcommands:")[2], re.MULTILINE)
    flags = {flag for command in commands for flag in re.findall(r"--[\w-]+", help_of(command))}
    assert "run" in commands and "--devices" in flags
    quoted = re.findall(r"`([\w-]+)", "".join(page.read_text() for page in PAGES))
    assert {*commands, *flags} - set(quoted) == set()


def test_the_operator_table():
    # In a process of its own, since other tests register operators.
    code = "import json, yoke; print(json.dumps(yoke.operators()))"
    operators = json.loads(subprocess.check_output([sys.executable, "-c", code]))

    def rows(text):
        """A newer `onnx` package may add to the missing ones."""
        return [row for row in text.splitlines() if "| missing |" not in row]

    assert rows(PAGE.read_text().partition(MARK)[2]) == rows(table(operators))

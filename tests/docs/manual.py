"""Reads the manual's pages: their blocks of code, their links and their anchors."""

import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("YOKE_BUILD", ROOT / "build/release")).absolute()
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/*.md"))]

# Before a block that cannot run in a test, such as one that installs or needs a GPU.
MARKER = re.compile(r"<!-- not run: (\S.*) -->\s*")
# A block whose first line is a comment such as `# deploy.yaml` is saved under that name.
FILE_NAME = re.compile(r"(?:#|//) ([\w-]+\.\w+)\n")


@dataclass(frozen=True)
class Block:
    page: Path
    line: int  # of its first line of code
    language: str
    code: str
    is_run: bool

    @property
    def place(self):
        return f"{name_of(self.page)}:{self.line}"

    @property
    def file_name(self):
        named = FILE_NAME.match(self.code)
        return named and named[1]


def name_of(page):
    return os.path.relpath(page, ROOT)


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def blocks(page):
    """Indented ones too, which have no language."""
    parsed = tokens(page)
    return [
        Block(page, token.map[0] + 2, token.info, token.content, not MARKER.fullmatch(before))
        for before, token in zip(["", *(token.content for token in parsed)], parsed, strict=False)
        if token.type in ("fence", "code_block")
    ]


def links(page):
    """The targets of its links and images, in Markdown or in HTML."""
    for token in (part for whole in tokens(page) for part in [whole, *(whole.children or [])]):
        if token.type.startswith("html"):
            yield from re.findall(r'(?:href|src)="([^"]*)"', token.content)
        yield from (token.attrs[key] for key in ("href", "src") if key in token.attrs)


def anchors(page):
    """Those that GitHub gives its headings."""
    seen = Counter()
    parsed = tokens(page)
    for i, token in enumerate(parsed):
        if token.type == "heading_open":
            title = "".join(part.content for part in parsed[i + 1].children)
            slug = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            yield f"{slug}-{seen[slug]}" if seen[slug] else slug
            seen[slug] += 1

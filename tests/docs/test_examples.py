"""Every block of code in the manual works, in a scratch folder with `stand_ins`' files.

`follow.py` runs a page's Python, shell and YAML. Its C and C++ is compiled and run here. A block
that cannot run in a test comes after the comment `<!-- not run: the reason -->`.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from follow import LANGUAGES
from manual import BUILD, PAGES, ROOT, blocks, name_of
from stand_ins import make_stand_ins

FOLLOW = [sys.executable, Path(__file__).with_name("follow.py")]
COMPILERS = {"c": ["cc", "-std=c99"], "cpp": ["c++", "-std=c++20"]}
NOT_CODE = ["text", "proto"]  # output, and the description of a format
INSTALLS = re.compile(r"\b(sudo|apt|apt-get|dpkg|pip3? install)\b")

BLOCKS = [block for page in PAGES for block in blocks(page)]
COMPILED = [block for block in BLOCKS if block.language in COMPILERS and block.is_run]
PROGRAMS = [block for block in COMPILED if "int main(" in block.code]
FRAGMENTS = [block for block in COMPILED if block not in PROGRAMS]


def pages_of(some):
    return list(dict.fromkeys(block.page for block in some))


def call(*command, cwd):
    """Leaves no process behind. pytest shows the output of one that fails."""
    paths = [BUILD / "bin", Path(sys.executable).parent, os.environ["PATH"]]
    env = os.environ | {"PATH": os.pathsep.join(map(str, paths))}
    with subprocess.Popen(
        command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, start_new_session=True
    ) as process:
        try:
            assert process.wait(timeout=900) == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def build_program(language, source, folder):
    (folder / f"example.{language}").write_text(source)
    includes = [f"-I{ROOT}/{part}/include" for part in ("framework", "plugin_sdk")]
    library = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lyoke"]
    call(*COMPILERS[language], f"example.{language}", *includes, *library, cwd=folder)
    return folder / "a.out"


def located(block, code):
    return f'#line {block.line} "{block.page}"\n{code}'


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand_ins")
    make_stand_ins(folder)
    return folder


@pytest.fixture
def scratch(stand_ins, tmp_path):
    return shutil.copytree(stand_ins, tmp_path / "scratch", symlinks=True)


@pytest.fixture(scope="module")
def fragments(tmp_path_factory):
    """One program for all pages, which runs the one that it is given.

    A page's blocks are statements in scopes that nest, so each sees the variables of those above.
    """
    include = re.compile(r"^#include.*", re.MULTILINE)
    source = ["#include <string_view>", "#include <yoke/yoke.hpp>"]
    source += [line for block in FRAGMENTS for line in include.findall(block.code)]
    source.append("int main(int, char** argv) {")
    for page in pages_of(FRAGMENTS):
        parts = [located(b, include.sub("", b.code)) for b in FRAGMENTS if b.page == page]
        source.append(f'if (std::string_view(argv[1]) == "{name_of(page)}") {{')
        source += ["{\n".join(parts), "return 0;" + "}" * len(parts)]
    source.append("return 1; }")
    return build_program("cpp", "\n".join(source), tmp_path_factory.mktemp("fragments"))


def test_no_block_escapes():
    known = [*LANGUAGES, *COMPILERS, *NOT_CODE]
    assert [block.place for block in BLOCKS if block.is_run and block.language not in known] == []
    # A file that a page saves is run only by the blocks that name it.
    saved = [b for b in BLOCKS if b.is_run and b.file_name and b.language in ("python", "sh")]
    for block in saved:
        later = [b.code for b in blocks(block.page) if b.is_run and b.line > block.line]
        assert Path(block.file_name).stem in "".join(later), block.place


@pytest.mark.parametrize(
    ("language", "code", "complaint"),
    [
        ("python", "x = 1\ny = z", 'page.md", line 3'),
        ("sh", "yoke run absent.onnx | cat\ntrue", "absent.onnx"),
        ("yaml", "treads: 2", "treads"),
        ("yaml", "model: model.onnx\nplacement: {nothing: cpu}", "nothing"),
        ("yaml", "name: a\nlibrary: a.so\noption: {}", 'unknown key "option"'),
    ],
)
def test_a_wrong_block_fails(language, code, complaint, scratch, capfd):
    (scratch / "page.md").write_text(f"```{language}\n{code}\n```\n")
    with pytest.raises(AssertionError):
        call(*FOLLOW, "page.md", cwd=scratch)
    assert complaint in capfd.readouterr().err


@pytest.mark.parametrize(
    "page", pages_of(block for block in BLOCKS if block.language in LANGUAGES), ids=name_of
)
def test_a_page_can_be_followed(page, scratch):
    shell = [block for block in blocks(page) if block.language == "sh" and block.is_run]
    assert [block.place for block in shell if INSTALLS.search(block.code)] == [], "mark as not run"
    call(*FOLLOW, page, cwd=scratch)


@pytest.mark.parametrize("page", pages_of(FRAGMENTS), ids=name_of)
def test_a_pages_cpp_runs(page, fragments, scratch):
    call(fragments, name_of(page), cwd=scratch)


@pytest.mark.parametrize("block", PROGRAMS, ids=lambda block: block.place)
def test_a_whole_program_runs(block, scratch):
    call(build_program(block.language, located(block, block.code), scratch), cwd=scratch)

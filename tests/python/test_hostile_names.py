"""A model's names stay text wherever yoke writes them, as other programs' parsers see it."""

import json
import os
import subprocess
import unicodedata
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
import yaml
import yoke
from onnx import helper, numpy_helper

from bench.scheduler.simulated import Simulated
from command import PROGRAM, fail, launch, on_a_terminal, report, succeed

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")

MARKUP = "]]></title></text></td><script>alert(1)</script><img src=x onerror='a()'>&lt;<!--"
TERMINAL = "\x1b]0;title\x07\x1b[2J\x9b2J\r\x7f\x08"
DATA = '"}],\n---\nplugins: [a.so] #\\\u2028 \x85'
SOURCE = "*/\n#error injected\n{0}%n"
HOSTILE = MARKUP + TERMINAL + DATA + SOURCE
NODES = [f"{HOSTILE}{index}" for index in range(2)]


def save_model(path="model.onnx", text=HOSTILE, op="Tanh"):
    """Has `text` in every name, and wherever else a model holds words."""
    x, weight, middle, y, batch = (f"{text} {name}" for name in "xwmyn")
    nodes = [
        helper.make_node("Mul", [x, weight], [middle], f"{text}0", text),
        helper.make_node(op, [middle], [y], f"{text}1"),
    ]
    ports = [[helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [batch, 4])] for n in (x, y)]
    weights = [numpy_helper.from_array(np.arange(4, dtype=np.float32), weight)]
    graph = helper.make_graph(nodes, text, *ports, weights, text)
    opsets = [helper.make_opsetid("", 21)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, producer_name=text), path)
    np.save("x.npy", np.ones((2, 4), np.float32))
    return path


@pytest.fixture
def split(tmp_path):
    """Flags that put a node on each of two devices, so that a value is copied between them."""
    device = Simulated(tmp_path, "sim", only="Tanh")
    return ["--plugins", device.manifest, "--devices", "sim,cpu", "--strategy", "first_accepts"]


def controls_in(text):
    return {c for c in text if unicodedata.category(c) == "Cc"} - {"\n"}


@pytest.mark.parametrize("as_json", [[], ["--json"]])
@pytest.mark.parametrize(
    "command",
    [
        "inspect --nodes --shapes",
        "explain --nodes",
        f"explain -o {TERMINAL[:-3]}.txt",
        "devices --nodes",
        "run x.npy",
        "verify",
        "bench --runs 1 --no-compare",
        "compile",
        "quantize --weights-only",
        f"cache --cache {TERMINAL[:-3]}",
    ],
    ids=ascii,
)
def test_no_command_prints_a_control_code(command, as_json):
    name, *flags = command.split(" ")
    model = save_model(f"{TERMINAL}.onnx")
    arguments = [PROGRAM, name, *([] if name == "cache" else [model]), *flags, *as_json]
    result = subprocess.run(
        [*arguments, "--devices", "cpu", "-v"], capture_output=True, timeout=300
    )
    assert result.stdout or name == "quantize", result.stderr
    assert not controls_in((result.stdout + result.stderr).decode())


def test_progress_shows_no_code_but_its_own():
    shown, _ = on_a_terminal("verify", save_model(), "--devices", "cpu")
    assert not controls_in(shown.decode().replace("\r\x1b[K", "").replace("\r\n", ""))


def test_an_error_is_one_line_without_codes():
    model = save_model(op=HOSTILE)
    with pytest.raises(yoke.ModelError) as raised:
        yoke.Session(model, devices="cpu")
    for message in (str(raised.value), launch("run", model, "x.npy").stderr[:-1]):
        assert MARKUP + r"\x1b]0;title\x07" in message
        assert not controls_in(message)
        assert "\n" not in message


def test_json_gives_the_names_back(split):
    plan = report("explain", save_model(), *split)
    assert [node["name"] for node in plan["nodes"]] == NODES
    succeed("run", "model.onnx", "x.npy", *split, "--trace", "trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert {node for event in events for node in event["args"].get("nodes", [])} == set(NODES)


def test_an_archive_keeps_a_name_or_refuses_it():
    succeed("run", save_model(text=f"{MARKUP}é"), "x.npy", "-o", "y.npz")
    assert "not printable UTF-8" in fail("run", save_model(), "x.npy", "-o", "y.npz")
    assert list(np.load("y.npz")) == [f"{MARKUP}é y"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.elements, self.text = set(), ""
        self.scripts = 0
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.elements.add((tag, *(name for name, _ in attrs)))
        self.scripts += tag == "script"

    def handle_data(self, data):
        self.text += data


def test_names_add_no_element_or_attribute_to_a_picture_or_a_page(split):
    for stem, text in {"plain": "plain", "hostile": HOSTILE}.items():
        for kind in ("svg", "html"):
            succeed("explain", save_model(text=text), *split, "-o", f"{stem}.{kind}")

    plain, hostile = (ElementTree.parse(f"{stem}.svg").getroot() for stem in ("plain", "hostile"))
    assert {(e.tag, *e.attrib) for e in hostile.iter()} == {
        (e.tag, *e.attrib) for e in plain.iter()
    }
    assert MARKUP in "".join(hostile.itertext())

    plain, hostile = (Page(Path(f"{stem}.html").read_text()) for stem in ("plain", "hostile"))
    assert (hostile.elements, hostile.scripts) == (plain.elements, 1)
    assert MARKUP in hostile.text


def test_names_add_no_key_to_a_saved_deployment_file(split):
    inputs = {f"{HOSTILE} x": [[2, 4]]}
    pins = {"*0": "cpu", "*1": "sim"}
    flags = ["--shapes", json.dumps(inputs), "--placement", json.dumps(pins)]
    succeed("tune", save_model(), *split[:4], *flags, "-o", "deploy.yaml")
    text = Path("deploy.yaml").read_text()
    saved = yaml.safe_load(text)
    assert not controls_in(text)
    assert (saved["shapes"], saved["plugins"]) == (inputs, ["sim.yaml"])
    assert [node["device"] for node in report("explain", "deploy.yaml")["nodes"]] == ["cpu", "sim"]


@pytest.mark.cpu_drivers
def test_no_name_reaches_a_kernels_source(tmp_path):
    """PoCL keeps each source that it is given."""
    Path("vendors").mkdir()
    Path("vendors/pocl.icd").write_text("libpocl.so.2")
    environment = os.environ | {
        "OCL_ICD_VENDORS": str(tmp_path / "vendors"),
        "POCL_CACHE_DIR": str(tmp_path / "pocl"),
        "POCL_LEAVE_KERNEL_COMPILER_TEMP_FILES": "1",
    }
    command = [PROGRAM, "run", save_model(), "x.npy", "--devices", "opencl", "--cache", "false"]
    subprocess.run(command, env=environment, check=True, capture_output=True, timeout=300)
    sources = [path.read_text() for path in Path("pocl").rglob("*.cl")]
    assert any("tanh" in source for source in sources)
    assert not any("alert" in source or "injected" in source for source in sources)

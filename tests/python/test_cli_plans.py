"""The commands that show, time and tune a plan."""

import json
from collections import defaultdict
from html.parser import HTMLParser
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
import yaml

from bench.scheduler.simulated import Simulated
from command import fail, report, succeed
from digits import MODEL, SAMPLES
from scheduling import untimed

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")

NODES = [node.name for node in onnx.load(MODEL).graph.node]
AWKWARD = ["</title><script>alert(1)</script>", "a[0]", "a0", "*", "<<", "no", 'é & "x": y #z']
QUICKLY = ["--runs", "7", "--warmup", "1"]


@pytest.fixture
def awkward():
    """The digits, with names that mean something in HTML, in YAML or as globs."""
    model = onnx.load(MODEL)
    for node, name in zip(model.graph.node, AWKWARD, strict=False):
        node.name = name
    onnx.save(model, "awkward.onnx")
    return "awkward.onnx"


@pytest.fixture
def two_devices(tmp_path):
    """Flags for the CPU and a simulated device that cannot run the digits alone."""
    device = Simulated(tmp_path, "sim", only="Conv Relu")
    return ["--plugins", device.manifest, "--devices", "sim,cpu"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.texts = defaultdict(list)
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.texts[tag].append("")

    def handle_data(self, data):
        if self.get_starttag_text() is not None and data.strip():
            self.texts[self.lasttag][-1] += data


def rows_of(trace):
    """The events of a Trace Event file, by the name of their row."""
    events = json.loads(Path(trace).read_text())["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    rows = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            rows[names[event["tid"]]].append(event)
    return rows


def test_explain_saves_what_it_would_print():
    succeed("explain", MODEL, "-o", "plan.json")
    succeed("explain", MODEL, "-o", "plan.TXT", "--nodes")
    assert untimed(json.loads(Path("plan.json").read_text())) == untimed(report("explain", MODEL))
    assert untimed(Path("plan.TXT").read_text()) == untimed(succeed("explain", MODEL, "--nodes"))


def test_the_picture_has_every_partition_and_keeps_names_as_text(awkward, two_devices):
    plan = report("explain", awkward, *two_devices, "--strategy", "first_accepts", "-o", "plan.svg")
    svg = ElementTree.parse("plan.svg").getroot()
    drawn = {group.get("data-partition") for group in svg.iterfind("{*}g[@data-partition]")}
    assert len(plan["partitions"]) > 2
    assert drawn == {str(i + 1) for i in range(len(plan["partitions"]))}
    assert AWKWARD[0] in "".join(svg.itertext())
    assert svg.find(".//{*}script") is None


def test_the_page_has_every_node_and_keeps_names_as_text(awkward):
    nodes = report("explain", awkward, "-o", "plan.html")["nodes"]
    texts = Page(Path("plan.html").read_text()).texts
    assert texts["td"][::7] == [node["name"] for node in nodes]
    assert texts["td"][6::7] == [node["reason"] for node in nodes]
    assert len(texts["script"]) == 1


def test_a_trace_has_rows_for_each_device_and_its_copies(two_devices):
    succeed("run", MODEL, SAMPLES, *two_devices, "--strategy", "first_accepts", "--trace", "t.json")
    rows = rows_of("t.json")
    assert {"cpu", "sim", "sim uploads", "sim downloads"} <= set(rows)
    worked = {node for event in rows["cpu"] + rows["sim"] for node in event["args"]["nodes"]}
    assert worked == set(NODES)


def test_concurrent_runs_never_overlap_on_a_row(two_devices):
    flags = ["--strategy", "first_accepts", "--concurrency", "4", "--no-compare"]
    succeed("bench", MODEL, *two_devices, *QUICKLY, *flags, "--trace", "t.json")
    rows = rows_of("t.json")
    starts = [e for row in rows.values() for e in row if e["cat"] == "partition"]
    assert sum(NODES[0] in event["args"]["nodes"] for event in starts) == 3 * 4
    for row in rows.values():
        for earlier, later in pairwise(row):
            assert round(1e3 * (earlier["ts"] + earlier["dur"])) <= round(1e3 * later["ts"])


def test_bench_sets_each_device_beside_the_plan(two_devices):
    flags = [*two_devices, "--memory", "sim=1GB", "--placement", "*=cpu", *QUICKLY]
    result = report("bench", MODEL, *flags)
    plan, sim, cpu, first = result["comparison"]
    assert [sim["name"], cpu["name"]] == ["sim alone", "cpu alone"]
    assert "sim" in sim["error"]
    assert plan["latency_us"] == result["latency_us"]
    assert (plan["partitions"], cpu["partitions"]) == (1, 1)
    assert first["partitions"] > 2
    for timed in (plan, cpu, first):
        assert (timed["error"], timed["runs"]) == (None, 7)
        assert timed["predicted_us"] > 0
        assert timed["speed"] == pytest.approx(
            plan["latency_us"]["p50"] / timed["latency_us"]["p50"]
        )
    assert "cannot run: " in succeed("bench", MODEL, *flags)
    assert len(report("bench", MODEL, *flags, "--no-compare")["comparison"]) == 1


def test_bench_keeps_requests_in_flight_for_throughput():
    flags = ["--devices", "cpu", "--goal", "throughput", "--threads", "1", "--queue", "1"]
    result = report("bench", MODEL, *flags, *QUICKLY)
    assert (result["concurrency"], result["runs"]) == (4, 7)
    # Little's law: the mean number in flight is the rate times the mean latency.
    assert 0 < result["runs_per_second"] * result["latency_us"]["mean"] / 1e6 <= 4


def test_tune_saves_a_file_that_repeats_its_plan(awkward, two_devices):
    Path("out").mkdir()
    steps = ["--preprocess", "image={scale: 2}"]
    result = report("tune", awkward, *two_devices, *steps, "-o", "out/deploy.yaml")
    assert result["best"] in [trial["name"] for trial in result["trials"]]
    saved = yaml.safe_load(Path("out/deploy.yaml").read_text())
    assert (saved["model"], saved["plugins"]) == ("../awkward.onnx", ["../sim.yaml"])
    for node in report("explain", "out/deploy.yaml")["nodes"]:
        assert node["device"] is None or node["reason"].startswith("pinned")
    succeed("run", "out/deploy.yaml", SAMPLES, "-o", "tuned.npy")
    succeed("run", awkward, SAMPLES, *steps, "-o", "plain.npy")
    np.testing.assert_allclose(np.load("tuned.npy"), np.load("plain.npy"), atol=1e-5)


def test_tune_never_overwrites_its_input():
    Path("deploy.yaml").write_text(f"model: {MODEL}\n")
    Path("link.yaml").symlink_to("deploy.yaml")
    for output in ["deploy.yaml", "link.yaml"]:
        assert "this run reads that file" in fail("tune", "deploy.yaml", "-o", output)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["explain", MODEL, "-o", "plan.png"], "expected a .svg or .html or .json or .txt file"),
        (["explain", MODEL, "--memory", "2GB"], "expected DEVICE=SIZE"),
        (["explain", MODEL, "--memory", "cpu=1,5GB"], "cpu: expected a size without a comma"),
        (["explain", MODEL, "--strategy", "best"], 'expected "fastest" or "first_accepts"'),
        (["explain", MODEL, "--queue", "0"], "queue: expected a whole number from 1"),
        (["explain", MODEL, "--cache", "none"], "cache: expected true, false or a folder"),
        (["run", MODEL, SAMPLES, "--trace", SAMPLES], "this run reads that file"),
        (["bench", MODEL, "--trace", "absent/t.json"], "its folder does not exist"),
        (["bench", MODEL, "--concurrency", "0"], "expected a number from 1"),
        (["tune", MODEL, "-o", "deploy.onnx"], "expected a .yaml or .yml file"),
    ],
)
def test_a_failure_is_one_clear_line(arguments, message):
    assert message in fail(*arguments)

"""`yoke check-plugin` passes sound plugins, and names the fault of each broken one."""

import json
import re

import pytest
import yoke

from command import launch, succeed

FEW = ["--types", "float32", "--cases", "2", "--graphs", "1"]


def check(*arguments):
    """The checks by name, and the details of those that failed."""
    process = launch("check-plugin", *arguments, "--json")
    report = json.loads(process.stdout)
    checks = {check["name"]: check for check in report["checks"]}
    failed = {name: c["detail"] for name, c in checks.items() if c["result"] == "failed"}
    assert process.returncode == (1 if failed else 0)
    assert report["passed"] == (not failed)
    return checks, failed


def passed(checks):
    return {name for name, check in checks.items() if check["result"] == "passed"}


@pytest.fixture
def faulty(manifest):
    return lambda fault: manifest("faulty", "tests/libyoke_faulty.so", fault=fault)


def test_the_cpu_passes_and_every_kernel_has_cases():
    checks, failed = check("cpu")
    assert not failed
    offered = {
        op
        for op, runs_as in yoke.operators().items()
        if runs_as.startswith("kernel") and "." not in op
    }
    assert offered - set(checks) == {"Shape", "Size"}  # the host always computes these
    assert not [c for c in checks.values() if "no case" in c["detail"]]
    assert {"Conv", "yoke.Attention", "random graphs", "cancellation", "leaks"} <= passed(checks)
    assert checks["optional fields"]["detail"] == "wanted, trace, take_over and leave_room"


@pytest.mark.parametrize(
    ("name", "ops"), [("example", "Add,Mul,Relu"), ("template", "LeakyRelu,MatMul,Relu")]
)
def test_the_sdks_plugins_pass(name, ops, manifest):
    checks, _ = check(manifest(name, f"tests/libyoke_{name}.so"), "--ops", f"{ops},Conv")
    assert set(checks) - passed(checks) == {"Conv"}


@pytest.mark.parametrize(("name", "kind"), [("opencl", "float32"), ("npu", "quantized")])
def test_a_few_operators_of_our_plugins_pass(name, kind):
    checks, failed = check(name, "--ops", "Add", "--types", kind, "--cases", "1", "--graphs", "0")
    assert not failed
    assert {"Add", "concurrent runs", "leaks", "session"} <= passed(checks)


@pytest.mark.full
@pytest.mark.parametrize("name", ["opencl", "npu"])
def test_our_plugins_pass(name):
    checks, failed = check(name)
    assert not failed
    assert {"Conv", "MatMul", "random graphs"} <= passed(checks)


@pytest.mark.parametrize(
    ("fault", "name", "message"),
    [
        ("list_crashes", "listing", r"crashed \(Segmentation fault\) in list.*bad firmware"),
        ("list_exits", "listing", r"ended the process \(exit status 3\) in list"),
        ("ignores_options", "options", "refused the unknown option"),
        ("claims_nothing", "claims", "it claims nothing"),
        ("wrong", "Relu", r"output 0 is wrong: element \[.*\] is .*, and the CPU's is"),
        ("overruns", "Relu", "past the end of an output"),
        ("underruns", "Relu", "before the start of an output"),
        ("writes_input", "Relu", "changed input 0, which is read-only"),
        ("keeps_graph", "Relu", "used the graph.* after compile returned"),
        ("done_twice", "Relu", "called done twice"),
        ("keeps_shapes", "Relu", "once the shapes changed, it gave output 0 the shape"),
        ("hates_empty", "Relu", "with an empty tensor, the run failed: nothing to launch"),
        ("takes_over_blindly", "Relu", "with take_over and leave_room on offer, output 0 is wrong"),
        ("ignores_room", "Relu", "with take_over and leave_room on offer, output 0 is wrong"),
        ("takes_one_node", "random graphs", "compile, of nodes that query accepted: one node"),
        ("takes_no_part", "partitions", "given a part of a graph.*all or none"),
        ("shares_state", "concurrent runs", "crashed|hung|other threads"),
        ("ignores_cancel", "cancellation", "not YOKE_CANCELLED"),
        ("never_asks", "cancellation", "never asked `cancelled`"),
        ("hides_failure", "failed runs", "the host had refused it an output"),
        ("leaks", "leaks", r"leaks \d+ bytes of memory"),
        ("leaks_files", "leaks", "leaks 8 open files"),
        ("exit_crashes", "exit", r"crashed \(Aborted\) as the process exited"),
    ],
)
def test_a_fault_is_named(fault, name, message, faulty):
    _, failed = check(faulty(fault), "--ops", "Relu", "--timeout", "20", *FEW)
    assert re.search(message, failed.pop(name))
    assert set(failed) <= ({"cancellation"} if fault == "hides_failure" else set())


def test_a_hang_is_reported(faulty):
    _, failed = check(faulty("never_done"), "--ops", "Relu", "--timeout", "2", *FEW)
    assert failed == {
        "Relu": "it hung (no answer in 2 s) after run returned YOKE_OK, before calling done"
    }


def test_the_suite_goes_on_after_a_crash_and_saves_its_case(faulty, tmp_path):
    saved = tmp_path / "models"
    saved.mkdir()
    own = [saved / name for name in ("Add.onnx", "Mul.npz", "session.onnx")]
    for path in own:
        path.write_text("mine")
    checks, failed = check(faulty("mul_crashes"), "--ops", "Add,Mul,Relu", "--save", saved, *FEW)
    assert list(failed) == ["Mul"]
    assert "crashed (Segmentation fault) in compile" in failed["Mul"]
    assert checks["Mul"]["model"].startswith("Mul(float32[")
    assert {"Add", "Relu", "random graphs", "exit"} <= passed(checks)
    case = saved / "Mul.failed.onnx", saved / "Mul.failed.npz"
    assert set(saved.iterdir()) == {*own, *case}
    assert {path.read_text() for path in own} == {"mine"}
    succeed("run", *case)


def test_the_suite_gives_up_after_three_crashes(faulty):
    checks, failed = check(faulty("overruns"), "--ops", "Add,Mul,Relu", *FEW)
    assert list(failed) == ["Add", "Mul", "Relu"]
    assert list(checks)[-1] == "the rest"


def test_another_major_version_is_refused_by_name(manifest):
    process = launch("check-plugin", manifest("future", "tests/libyoke_mock_future.so"))
    assert process.returncode == 1
    assert re.search("FAILED.*libyoke_mock_future.so .* ABI version 99", process.stdout)
    assert process.stderr == "yoke: future failed 1 check\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nothing.yaml"], "expected a manifest or an installed plugin (cpu"),
        (["cpu", "--ops", "Cnov"], 'no cases for the operator "Cnov"'),
        (["cpu", "--types", "float33"], 'no cases for the type "float33"'),
        (["cpu", "--precision", "double"], "precision"),
    ],
)
def test_a_bad_request_is_one_message(arguments, message):
    process = launch("check-plugin", *arguments)
    assert (process.returncode, process.stdout) == (1, "")
    assert message in process.stderr

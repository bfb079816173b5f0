"""The seeds of the ONNX reader's fuzzing reach every operator."""

import onnx
import yoke

from onnx_seeds import seeds


def test_each_operator_has_a_seed_that_loads():
    loaded = set()
    for seed in seeds():
        yoke.Model(seed)
        for node in onnx.load_from_string(seed).graph.node:
            loaded.add(f"{node.domain}.{node.op_type}".lstrip("."))
    domains = ("", "ai", "com")  # other tests register operators of their own
    assert {
        op for op in yoke.operators() if op.partition(".")[0] in domains or "." not in op
    } <= loaded


def test_an_output_that_no_operator_has_is_refused():
    """Operators with any number of outputs must give the new one a type."""
    refused = 0
    for seed in seeds():
        model = onnx.load_from_string(seed)
        if not model.graph.node:
            continue
        model.graph.node[-1].output.append("surplus")
        try:
            surplus = yoke.Model(model.SerializeToString()).value("surplus")
        except yoke.ModelError:
            refused += 1
        else:
            assert surplus.type != "tensor(unknown)", model.graph.node[-1].op_type
    assert refused > 100

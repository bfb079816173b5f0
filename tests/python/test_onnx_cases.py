"""The `onnx` package's own node tests, with the inputs' sizes fixed and with them symbolic."""

import dataclasses
import warnings

import numpy as np
import pytest
import yoke
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case import node

from nets import with_symbolic_sizes

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    CASES = node.collect_testcases(None)


REFUSED = {
    "test_image_decoder_": "unsupported operator: ImageDecoder",
    "test_not_": "the model has opset 1",
}
# These miss the package's own bounds because of rounding in their expected values: yoke's are
# nearer to the exact result.
ROUNDED = {
    "test_dft_inverse": {"atol": 1e-6},  # they have 1.9e-7 for an exact 0
    "test_dft_inverse_opset19": {"atol": 1e-6},
    "test_attention_4d_causal_fp16_expanded": {"rtol": 2e-3},  # two steps of float16
}


def plain(value):
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, TensorProto):
        return numpy_helper.to_array(value)
    return None if value is None else np.asarray(value)


def assert_matches(given, expected, case):
    if expected is None:
        assert given is None
    elif isinstance(expected, list):
        assert len(given) == len(expected)
        for a, b in zip(given, expected, strict=True):
            assert_matches(a, b, case)
    elif expected.dtype.kind in "OUS":
        assert given.tolist() == expected.tolist()
    else:
        assert (given.dtype, given.shape) == (expected.dtype, expected.shape)
        if "float" not in expected.dtype.name:
            np.testing.assert_array_equal(given, expected)
        else:
            # As in onnx's own runner, bfloat16 may be off by one unit in the last place.
            rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
            np.testing.assert_allclose(given.astype(float), expected.astype(float), rtol, case.atol)


@pytest.mark.parametrize("sizes", ["fixed", "symbolic"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node(case, sizes):
    model = case.model if sizes == "fixed" else with_symbolic_sizes(case.model)
    for prefix, message in REFUSED.items():
        if case.name.startswith(prefix):
            with pytest.raises(yoke.ModelError, match=message):
                yoke.backend.prepare(model)
            return
    case = dataclasses.replace(case, **ROUNDED.get(case.name, {}))
    prepared = yoke.backend.prepare(model)
    for inputs, expected in case.data_sets:
        given = prepared.run(plain(list(inputs)))
        if case.name.startswith("test_bernoulli"):
            # The expected values are one draw of numpy's; test_random_operators.py checks the odds.
            assert set(given[0].tolist()) <= {0, 1}
            assert_matches([given[0] * 0], [expected[0] * 0], case)
        else:
            assert_matches(given, plain(list(expected)), case)

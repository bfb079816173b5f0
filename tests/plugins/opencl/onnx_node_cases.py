"""Runs the `onnx` package's node tests on OpenCL alone.

It is a script, so that it can run under Oclgrind, which builds these many small kernels much faster
than PoCL does, and checks them as it goes. Its arguments are a pattern for the cases' names,
and "fixed" or "symbolic". It prints what became of each case, as a line of JSON.
"""

import dataclasses
import json
import re
import sys

import numpy as np
import yoke

from nets import with_symbolic_sizes
from test_onnx_cases import CASES, REFUSED, ROUNDED, assert_matches, plain

MOST_ELEMENTS = 5000  # an emulator takes minutes over a few of the cases


def outcome(case, model):
    if any(np.size(x) > MOST_ELEMENTS for x in case.data_sets[0][0] if isinstance(x, np.ndarray)):
        return "too large"
    try:
        session = yoke.Session(model.SerializeToString(), devices=["opencl"])
        names = [port.name for port in session.get_inputs()]
        for inputs, expected in case.data_sets:
            given = session.run(None, dict(zip(names, plain(list(inputs)), strict=False)))
            assert_matches(given, plain(list(expected)), case)
    except yoke.Error as error:
        return f"{'refused' if 'no listed device can run' in str(error) else 'failed'}: {error}"
    except AssertionError as error:
        return f"failed: {error}"
    return "passed" if session.explain()["partitions"] else "needs no device"


if __name__ == "__main__":
    for case in CASES:
        if case.name.startswith(tuple(REFUSED)) or not re.search(sys.argv[1], case.name):
            continue
        case = dataclasses.replace(case, **ROUNDED.get(case.name, {}))
        model = case.model if sys.argv[2] == "fixed" else with_symbolic_sizes(case.model)
        print(json.dumps([case.name, outcome(case, model)]), flush=True)

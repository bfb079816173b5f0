"""What to write in place of the parts of ONNX Runtime's API that yoke lacks."""

from collections.abc import Mapping

_DEVICES = (
    'Write devices=["cpu"] for CPUExecutionProvider, "opencl" for a GPU and "npu" for QNN, or '
    "leave it out for every device that is worth using."
)
_OPTIONS = "Give options as keywords of Session, such as threads=4 for intra_op_num_threads."
_BINDING = "Use session.to_device(array, device), and run(..., keep=names) for outputs."
RUN_OPTIONS = "Use the keywords of run: stop=yoke.Stop() to terminate it, timeout= and trace=."

KEYWORDS = {
    "path_or_bytes": "Give the model as the first argument.",
    "provider_options": 'Write devices=[{"name": "opencl", "options": {...}}].',
    "providers": _DEVICES,
    "sess_options": _OPTIONS,
}

MODULE_ATTRIBUTES = {
    "GraphOptimizationLevel": "Every model is optimised. yoke.verify checks the result.",
    "InferenceSession": "Use yoke.Session.",
    "OrtValue": _BINDING,
    "RunOptions": RUN_OPTIONS,
    "SessionOptions": _OPTIONS,
    "get_available_providers": "Use yoke.devices().",
    "get_device": "Use yoke.devices().",
    "set_default_logger_severity": 'Use logging.getLogger("yoke").setLevel.',
}

SESSION_ATTRIBUTES = {
    "end_profiling": "Use run(..., trace=yoke.Trace()).",
    "get_providers": 'The devices in use are in explain()["partitions"].',
    "io_binding": _BINDING,
    "run_with_iobinding": _BINDING,
    "run_with_ort_values": _BINDING,
    "set_providers": f"Make another Session. {_DEVICES}",
}


def no_attribute(owner: str, name: str, advice: Mapping[str, str]) -> AttributeError:
    message = f"{owner} has no attribute {name!r}"
    return AttributeError(f"{message}. {advice[name]}" if name in advice else message)

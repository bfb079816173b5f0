"""The table of operator cases. Each is one node, whose expected result ONNX Runtime gives."""

from dataclasses import dataclass, field

import numpy as np
from onnx import TensorProto, numpy_helper

from nets import Net

rng = np.random.default_rng(0)
INT64_MAX, INT64_MIN = 2**63 - 1, -(2**63)
BIG = 2**53 + 1  # no float holds it


@dataclass
class Fed:
    """An operand that is an input of the model. The others are constants."""

    array: np.ndarray


@dataclass
class Case:
    op: str
    operands: tuple
    opset: int = 21
    outputs: int = 1
    cpu_only: bool = False
    attributes: dict = field(default_factory=dict)


def build(case, symbolic):
    net = Net(case.opset)
    operands = []
    for i, operand in enumerate(case.operands):
        if isinstance(operand, Fed):
            dims = [f"d{i}_{axis}" for axis in range(operand.array.ndim)]
            if case.op == "GatherND" and i == 1:
                dims[-1] = operand.array.shape[-1]  # it decides the result's rank
            operand = net.input(operand.array, dims if symbolic else None)
        operands.append(operand)
    results = getattr(net, case.op)(*operands, outputs=case.outputs, **case.attributes)
    return net.bytes(results), net.feeds


def w(*shape):
    return rng.standard_normal(shape, dtype=np.float32)


def x(*shape):
    return Fed(np.asarray(w(*shape)))


def fed(values, dtype=np.float32):
    return Fed(np.array(values, dtype))


def positive(*shape):
    return Fed(np.abs(w(*shape)) + 0.1)


def ints(*shape, low=-9, high=9, dtype=np.int64):
    return Fed(rng.integers(low, high, shape).astype(dtype))


def flags(*shape):
    return Fed(rng.random(shape) < 0.5)


CASES = []


def case(op, *operands, opset=21, outputs=1, cpu_only=False, **attributes):
    CASES.append(Case(op, operands, opset, outputs, cpu_only, attributes))


EDGES = [-np.inf, -100, -20, -1, -0.0, 0, 1e-30, 0.5, 20, 100, np.inf, np.nan]

for op in [
    "Abs",
    "Neg",
    "Relu",
    "Sigmoid",
    "Tanh",
    "Erf",
    "Exp",
    "Floor",
    "Ceil",
    "Sin",
    "Cos",
    "Reciprocal",
    "HardSwish",
]:
    case(op, x(3, 37))
for op in [
    "Abs",
    "Neg",
    "Tanh",
    "Erf",
    "Exp",
    "Floor",
    "Ceil",
    "Log",
    "Sqrt",
    "Reciprocal",
    "IsNaN",
    "LeakyRelu",
]:
    case(op, fed(EDGES))
case("Relu", x())
case("Relu", x(2, 0, 3))
case("Log", positive(67))
case("Sqrt", positive(67))
case("Gelu", x(5, 33))
case("Gelu", x(5, 33), approximate="tanh")
case("HardSigmoid", x(41))
case("HardSigmoid", x(41), alpha=0.4, beta=0.3)
case("LeakyRelu", x(41), alpha=0.3)
case("PRelu", x(2, 5, 3, 3), w(5, 1, 1))
case("Clip", x(50), -0.5, 0.7)
case("Clip", x(50), None, 0.7)
case("Clip", x(50), fed(0.1), fed(0.2))
case("Clip", x(50), 0.7, -0.5)
case("Clip", x(50), opset=10, min=-0.3)
case("Clip", ints(50), -3, 4)
case("Dropout", x(4, 3))
case("Dropout", x(4, 3), 0.3, outputs=2)
case("Not", flags(9))
case("Abs", fed([-BIG, BIG], np.int64))

for op in [
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Min",
    "Max",
    "Equal",
    "Less",
    "Greater",
    "LessOrEqual",
    "GreaterOrEqual",
]:
    case(op, x(2, 3, 19), x(2, 3, 19))
    case(op, x(2, 1, 5, 1), x(3, 1, 7))
    case(op, w(19), x(4, 19))
    case(op, ints(3, 5), ints(5, low=1))
case("Add", x(), x())
case("Add", x(0, 3), x(1, 3))
case("Add", fed([BIG], np.int64), 2)
case("Div", fed([-7, 7, -7, 7], np.int32), fed([2, -2, -2, 2], np.int32))
case("Div", fed([1, -1, 0]), 0.0)
case("Equal", fed([BIG], np.int64), BIG - 1)
case("Pow", positive(3, 9), x(9))
case("Pow", x(3, 9), 2.0)
case("Pow", x(3, 9), 3.0)
case("Pow", positive(3, 9), 2)
case("Max", x(3, 1), x(4), x(2, 1, 1))
case("Sum", x(3, 1), x(4), w(2, 1, 1))
case("Min", x(3))
for op in ["And", "Or", "Xor"]:
    case(op, flags(3, 1), flags(3, 8))
case("Where", flags(2, 1, 5), x(3, 1), x(2, 3, 5))
case("Where", flags(6), ints(6), BIG)
for to in [TensorProto.INT64, TensorProto.INT32, TensorProto.BOOL]:
    case("Cast", fed([-2.7, -0.5, 0, 0.5, 2.7]), to=to)
case("Cast", ints(9), to=TensorProto.FLOAT)
case("Cast", flags(9), to=TensorProto.FLOAT)
case("Cast", fed([2**32 + 5, -1], np.int64), to=TensorProto.INT32)
case("Cast", x(9), to=TensorProto.FLOAT16)
case("Cast", ints(9, low=0, dtype=np.uint8), to=TensorProto.DOUBLE, cpu_only=True)
case("CastLike", ints(9), 1.0)

case("Reshape", x(2, 3, 4), [0, -1])
case("Reshape", x(2, 3, 4), [-1, 2, 0])
case("Reshape", x(0, 3), [3, 0], allowzero=1)
case("Reshape", x(1, 1), [])
for axis in [0, 1, -1, 3]:
    case("Flatten", x(2, 3, 4), axis=axis)
case("Squeeze", x(1, 3, 1), [-1])
case("Squeeze", x(1, 3, 1), opset=11, axes=[0])
case("Unsqueeze", x(2, 3), [-1, 0])
case("Unsqueeze", x(2, 3), opset=11, axes=[1])
case("Identity", ints(3))
case("Shape", x(2, 3, 4))
case("Shape", x(2, 3, 4), start=-2, end=9)
case("Size", x(2, 3, 4))
case("Transpose", x(2, 3, 4))
case("Transpose", x(2, 19, 5, 33), perm=[0, 2, 3, 1])
case("Transpose", x(2, 5, 33, 19), perm=[0, 3, 1, 2])
case("Transpose", flags(3, 5))
case("Expand", x(3, 1), [2, 1, 4])
case("Expand", ints(2, 3), [1])
case("ConstantOfShape", [2, 3])
case("ConstantOfShape", [300, 70], value=numpy_helper.from_array(np.array([7], np.int32)))
case("Range", 2, 300, 3)
case("Range", 10, -3, -4)
case("Range", 5, 2, 1)
case("Range", 0.0, 1.0, 0.125)
case("Concat", x(2, 3), x(2, 1), w(2, 5), axis=-1)
case("Concat", x(2, 0, 3), x(2, 4, 3), axis=1)
case("Concat", ints(2, 3), ints(1, 3), axis=0)
case("Split", x(2, 7), [2, 0, 5], outputs=3, axis=1)
case("Split", x(7, 2), outputs=3, num_outputs=3)
case("Split", x(6, 2), outputs=2, opset=11)
case("Split", x(6, 2), outputs=2, opset=11, split=[1, 5])
case("Slice", x(5, 6), [1, -4], [INT64_MAX, -1])
case("Slice", x(5, 6), [-1], [INT64_MIN], [1], [-2])
case("Slice", x(5, 6), [100], [2], [-1], [-1])
case("Slice", x(5, 6), [4], [2], [0])
case("Slice", x(5, 6), [-100], [100], [1], [4])
case("Slice", x(5, 6), opset=9, starts=[1], ends=[3], axes=[1])
case("Gather", w(9, 21), ints(2, 4))
case("Gather", x(3, 9, 2), ints(4, dtype=np.int32), axis=1)
case("Gather", x(3, 9), -1, axis=-1)
case("Gather", x(3, 9), ints(0))
case("GatherElements", x(4, 9), ints(3, 5), axis=1)
case("GatherND", x(9, 9, 3), ints(4, 2))
case("GatherND", flags(2, 9, 3), ints(2, 5, 1), batch_dims=1)

for op in ["ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceL2"]:
    case(op, x(3, 5, 37), [-1])
    case(op, x(3, 5, 37), [0, 2], keepdims=0)
    case(op, x(3, 5, 37))
    case(op, x(2, 19, 5, 3), opset=11, axes=[2, 3])
case("ReduceSum", x(3, 5), [], noop_with_empty_axes=1)
case("ReduceSum", x(3, 0), [1])
case("ReduceSum", ints(3, 5), [0])
case("ArgMax", fed([[1, 3, 3], [2, 2, 0]]), axis=1)
case("ArgMin", fed([[1, 1, 3], [2, 0, 0]]), axis=-1, select_last_index=1, keepdims=0)
case("GlobalAveragePool", x(2, 19, 5, 3))
case("GlobalMaxPool", x(2, 3, 7))
for op in ["Softmax", "LogSoftmax"]:
    case(op, x(3, 67))
    case(op, x(2, 5, 7), axis=1)
    case(op, x(2, 5, 7), opset=11)
    case(op, fed([[1e4, 1e4 - 1, -1e4]]))
case("Softmax", fed([[0, -np.inf, 1]]))
case("LayerNormalization", x(2, 3, 67), w(67), w(67))
case("LayerNormalization", x(2, 3, 5), w(3, 5), axis=1, epsilon=0.1)
case("LayerNormalization", x(4, 9), x(9), x(9), outputs=3)
case("BatchNormalization", x(2, 5, 3, 3), w(5), w(5), w(5), positive(5).array)
case("BatchNormalization", x(4, 5), x(5), x(5), x(5), positive(5), epsilon=0.1)

case("MatMul", x(13, 67), w(67, 71))
case("MatMul", x(2, 7, 33), w(33, 130))
case("MatMul", x(2, 1, 7, 9), x(3, 9, 5))
case("MatMul", w(7, 9), x(2, 9, 5))
case("MatMul", x(9), x(2, 9, 5))
case("MatMul", x(2, 5, 9), w(9))
case("MatMul", x(9), x(9))
case("MatMul", x(0, 9), w(9, 4))
case("MatMul", x(3, 0), x(0, 4))
case("Gemm", x(5, 33), w(17, 33), w(17), transB=1)
case("Gemm", x(33, 5), x(33, 17), x(5, 1), transA=1, alpha=0.5, beta=-2.0)
case("Gemm", x(5, 33), w(33, 17))
case("Gemm", x(5, 33), w(33, 17), 1.5)

case("Conv", x(2, 3, 17, 19), w(21, 3, 3, 3), w(21), pads=[1, 1, 1, 1])
case("Conv", x(1, 3, 23, 23), w(64, 3, 7, 7), strides=[2, 2], pads=[3, 3, 3, 3])
case("Conv", x(1, 35, 9, 7), w(70, 35, 1, 1), w(70))
case("Conv", x(1, 35, 9, 7), w(70, 35, 1, 1), strides=[2, 2])
case("Conv", x(1, 4, 5, 5), w(3, 4, 1, 1), pads=[2, 0, 1, 3])
case("Conv", x(1, 6, 11, 12), w(9, 2, 3, 2), w(9), group=3, dilations=[2, 3], pads=[0, 2, 1, 0])
case("Conv", x(2, 19, 9, 9), w(19, 1, 5, 5), w(19), group=19, strides=[2, 1], pads=[2, 2, 2, 2])
case("Conv", x(1, 5, 6, 6), w(15, 1, 3, 3), group=5)
case("Conv", x(2, 5, 30), w(7, 5, 4), w(7), strides=[3], pads=[2, 1])
case("Conv", x(1, 4, 6, 6), x(5, 4, 3, 3), x(5), kernel_shape=[3, 3])
case("Conv", x(0, 4, 6, 6), w(5, 4, 3, 3))
for mode in ["SAME_UPPER", "SAME_LOWER", "VALID"]:
    case("Conv", x(1, 2, 8, 7), w(3, 2, 3, 2), strides=[2, 2], auto_pad=mode)
for op in ["MaxPool", "AveragePool"]:
    case(op, x(2, 19, 9, 8), kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])
    case(op, x(1, 3, 8, 8), kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)
    case(op, x(1, 3, 5, 5), kernel_shape=[2, 2], strides=[2, 2], pads=[1, 1, 1, 1], ceil_mode=1)
    case(op, x(1, 3, 9, 9), kernel_shape=[2, 3], dilations=[2, 2])
    case(op, x(1, 3, 7, 8), kernel_shape=[3, 3], strides=[2, 2], auto_pad="SAME_LOWER")
    case(op, x(2, 3, 11), kernel_shape=[4], strides=[2])
case("AveragePool", x(1, 3, 6, 6), kernel_shape=[3, 3], pads=[1, 2, 1, 0], count_include_pad=1)

H = 19
for direction, ways in [("forward", 1), ("reverse", 1), ("bidirectional", 2)]:
    weights = (w(ways, 4 * H, 5) / 3, w(ways, 4 * H, H) / 3)
    lstm = {"hidden_size": H, "direction": direction}
    state = (x(ways, 3, H), x(ways, 3, H))
    case("LSTM", x(6, 3, 5), *weights, **lstm)
    case(
        "LSTM",
        x(6, 3, 5),
        *weights,
        w(ways, 8 * H),
        fed([6, 2, 4], np.int32),
        *state,
        outputs=3,
        **lstm,
    )

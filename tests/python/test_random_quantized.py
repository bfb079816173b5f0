"""Seeded random graphs of narrow products give ONNX Runtime's result, bit for bit.

Products read only numbers of eight bits, which bfloat16 holds too, and whose sums float32 holds.
"""

import math
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
import yoke

from nets import assert_same, reference
from quantized_nets import ISAS, QuantizedNet, can_run, cpu

WEIGHT_TYPES = [np.int8] * 4 + [np.uint8] * 2 + [ml_dtypes.int4, ml_dtypes.uint4, np.int16]


class Image(NamedTuple):
    """A value of [batch, channels, spatial...]. Those that agree in all but `name` can be added."""

    name: str
    channels: int
    strides: tuple[int, ...]  # from the model's input


class RandomNet(QuantizedNet):
    def __init__(self, seed):
        rng = np.random.default_rng([seed, 1])
        self.axes = int(rng.choice([1, 2, 2, 2, 2, 3]))
        self.largest = [90, 26, 6][self.axes - 1]
        shape = (1, int(rng.choice([1, 3, 8, 16])), *rng.integers(1, self.largest, self.axes))
        self.dims = [f"d{i}" if rng.random() < 0.6 else int(n) for i, n in enumerate(shape)]
        super().__init__(shape, rng.random() < 0.4, seed, self.dims)
        self.float_share = self.pick(0, 0.1, 0.8)
        self.sums = [Image("x", shape[1], (1,) * self.axes)]  # what may be added to a result
        self.narrow = []  # what a product may read
        self.rounded = []  # the results of dynamic quantization, which are not exact
        self.settle(self.sums[0])

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability):
        return self.rng.random() < probability

    def recent(self, images):
        return images[-1] if self.chance(0.6) else self.pick(*images)

    def width(self):
        return self.pick(1, 3, 4, 7, 8, 16, 24, 32, 33, 40, 64, 70, 96, 136)

    def coding(self):
        """Mostly the same one, so that what only selects can work on codes."""
        if self.chance(0.7):
            return self.parameters(1 / 16, 121)
        scale, zero = self.pick(1 / 8, 1 / 16, 1 / 32, -1 / 16), self.pick(0, 1, 100, 128, 255)
        if self.chance(0.3):
            return self.input(np.float32(scale)), self.input(self.type(zero % 128))
        if self.chance(0.2):
            return (self.constant(scale),)
        dtype = self.pick(np.int8, np.uint8)
        return self.constant([np.float32(scale)]), self.constant(
            [dtype(zero + np.iinfo(dtype).min)]
        )

    def requantized(self, x):
        parameters = self.coding()
        codes = self.QuantizeLinear(x, *parameters)
        if self.chance(0.1):
            codes = self.Slice(codes, [-1], [-999], [-1], [-1])
        return self.DequantizeLinear(
            codes, *(self.coding()[:1] if self.chance(0.05) else parameters)
        )

    def settle(self, image):
        name = self.Floor(image.name) if self.chance(0.1) else self.requantized(image.name)
        self.narrow.append(image._replace(name=name))
        self.sums.append(self.narrow[-1])

    def weights(self, shape, column_axis, depth_axis):
        depth = math.prod(shape) // shape[column_axis]
        # Winograd's algorithm would round.
        if self.chance(self.float_share) and max(shape[2:], default=1) < 3:
            return np.float32(self.rng.integers(-15, 16, shape) * self.scales((), depth))
        axis = self.pick(None, column_axis, column_axis, column_axis, depth_axis)
        block = self.pick(0, 4, 8, 16, 20) if axis is not None and self.chance(0.4) else 0
        grid = [n if block or i == axis else 1 for i, n in enumerate(shape)]
        if block:
            grid[axis] = -(-shape[axis] // block)
        dtype = self.pick(*WEIGHT_TYPES)
        limits = ml_dtypes.iinfo(dtype)
        zeros = self.rng.integers(limits.min, limits.max + 1, grid) * self.chance(0.5)
        spread = np.take(zeros, np.arange(shape[axis]) // block, axis) if block else zeros
        codes = np.clip(spread + self.rng.integers(-15, 16, shape), limits.min, limits.max)
        scales = self.scales(grid, depth) * self.rng.choice(np.float32([1, 1, -1, -1, 0]), grid)
        parameters = [scales, zeros.astype(dtype)][: 2 if zeros.any() or self.chance(0.5) else 1]
        if not block:
            parameters = [p.reshape(() if axis is None else -1) for p in parameters]
        codes = codes.astype(dtype)
        return self.DequantizeLinear(codes, *parameters, axis=axis or 0, block_size=block)

    def twin(self, image, images):
        twins = [other.name for other in images if other[1:] == image[1:]]
        return self.pick(*twins) if twins else image.name

    def epilogue(self, y, columns, twin=None):
        """Some nodes that a product may absorb. `columns` is the shape of a row of constants."""

        def row():
            return self.sample(self.pick(columns, columns, (1,)))

        steps = [
            lambda y: self.Add(row(), y),
            lambda y: self.Add(y, self.DequantizeLinear(np.int32(row() * 32), 1 / 64)),
            lambda y: self.Sub(*self.pick((y, row()), (row(), y))),
            lambda y: self.Mul(y, np.sign(row())),
            lambda y: self.Add(y, twin() if twin else y),
            lambda y: self.Add(twin() if twin else row(), y),
            lambda y: self.Clip(y, *self.pick((-1.3125, 2.75), (0.0, None), (1.0, -1.0))),
            lambda y: getattr(self, self.pick("Relu", "Relu", "Abs", "Neg"))(y),
            self.requantized,
            self.requantized,
        ]
        for _ in range(self.pick(0, 0, 1, 2, 3, 4)):
            y = self.pick(*steps)(y)
        return y

    def window(self, x, dilation=2):
        """Attributes that keep the size of `x` but for their strides, and the strides after."""
        kernel = [self.pick(1, 1, 2, 3, 3, 5 if self.axes < 3 else 1) for _ in x.strides]
        dilations = [self.pick(1, 1, 1, 1, dilation) for _ in kernel]
        strides = [self.pick(1, 1, 1, 1, 1, 1, 2) for _ in kernel]
        reach = [(k - 1) * d for k, d in zip(kernel, dilations, strict=True)]
        pads = [r // 2 for r in reach] + [r - r // 2 for r in reach]
        window = {"kernel_shape": kernel, "dilations": dilations, "strides": strides, "pads": pads}
        return window, tuple(a * b for a, b in zip(x.strides, strides, strict=True))

    def convolution(self, x):
        window, strides = self.window(x)
        divisors = [n for n in (2, 4, 8, x.channels) if x.channels % n == 0]
        group = self.pick(*divisors) if self.chance(0.35) else 1
        features = x.channels if self.chance(0.5) else -(-self.width() // group) * group
        shape = (features, x.channels // group, *window["kernel_shape"])
        bias = self.pick(lambda n: None, self.sample, self.bias)(features)
        y = self.Conv(x.name, self.weights(shape, 0, 1), bias, group=group, **window)
        return self.finished(Image(y, features, strides))

    def finished(self, y):
        columns = (y.channels, *[1] * self.axes)
        return y._replace(name=self.epilogue(y.name, columns, lambda: self.twin(y, self.sums)))

    def rows(self, x):
        y = self.Transpose(x.name, perm=[0, *range(2, self.axes + 2), 1])
        return self.requantized(y) if self.chance(0.7) else y

    def product(self, x):
        columns = self.pick(x.channels, self.width())
        y = self.MatMul(self.rows(x), self.weights((x.channels, columns), 1, 0))
        y = self.epilogue(y, (columns,))
        y = self.Transpose(y, perm=[0, self.axes + 1, *range(1, self.axes + 1)])
        return self.finished(x._replace(name=y, channels=columns))

    def pool(self, x):
        window, strides = self.window(x, dilation=1)
        return Image(self.MaxPool(x.name, **window), x.channels, strides)

    def concatenation(self, x):
        others = [y for y in self.narrow if y.strides == x.strides and y.channels < 100]
        parts = [x, *(self.pick(*others) for _ in range(self.pick(1, 2) if others else 0))]
        self.rng.shuffle(order := np.arange(len(parts)))
        y = self.Concat(*(parts[i].name for i in order), axis=1)
        return x._replace(name=y, channels=sum(part.channels for part in parts))

    def half(self, x):
        if x.channels < 2:
            return x
        sizes = [x.channels // 2, x.channels - x.channels // 2]
        halves = self.Split(x.name, sizes, axis=1, outputs=2)
        self.settle(x._replace(name=halves[0], channels=sizes[0]))
        return x._replace(name=halves[1], channels=sizes[1])

    def grow(self):
        layers = [self.convolution] * 6 + [self.product] * 2
        layers += [self.pool, self.concatenation, self.concatenation, self.half, self.finished]
        y = self.pick(*layers)(self.recent(self.narrow))
        if self.chance(0.1):
            self.sums.append(y)
        self.settle(y)

    def head(self):
        """A Gemm, of one row for each pixel or each image."""
        x, columns, turned = self.recent(self.narrow), self.pick(5, 64, 150, 330), self.pick(0, 1)
        y = self.Reshape(self.rows(x), [-1, x.channels])
        if self.chance(0.5):
            y = self.Slice(y, [0], [self.pick(1, 1, 2, 7)], [0])
        is_dynamic = self.chance(0.3)
        if is_dynamic:
            y = self.DequantizeLinear(*self.DynamicQuantizeLinear(y, outputs=3))
        elif self.chance(0.5):
            y = self.requantized(y)
        shape = (columns, x.channels) if turned else (x.channels, columns)
        y = self.Gemm(y, self.weights(shape, 1 - turned, turned), self.bias(columns), transB=turned)
        if is_dynamic:
            self.rounded.append(y)
        return y if is_dynamic else self.epilogue(y, (columns,))

    def new_feeds(self):
        sizes = [self.pick(1, 1, 2, 3), self.x.shape[1]]
        sizes += list(self.rng.integers(1, self.largest, self.axes))
        shape = [n if isinstance(d, str) else d for n, d in zip(sizes, self.dims, strict=True)]
        return self.feeds | {"x": self.sample(shape)}


def check(seed, second_cpu):
    net = RandomNet(seed)
    for _ in range(net.pick(2, 4, 7)):
        net.grow()
    share = net.pick(0, 0, 0.08)
    outputs = [node.output[0] for node in net.nodes if net.chance(share)]
    outputs = list(dict.fromkeys([*outputs, net.narrow[-1].name, net.head()]))
    model = net.bytes(*outputs)

    options = {"devices": [cpu(net.pick(*filter(can_run, ["auto", *ISAS])))]}
    if net.chance(0.2):
        names = [node.name for node in net.nodes if net.chance(0.3)]
        options["placement"] = {name: net.pick("cpu", "second_cpu") for name in names}
        options |= {"plugins": [second_cpu], "strategy": "first_accepts"}
        options["devices"].append("second_cpu")
    precision = "bf16" if net.chance(0.2 + net.float_share) else "exact"
    session = yoke.Session(model, threads=net.pick(1, 2, 3), precision=precision, **options)
    for feeds in (net.new_feeds(), net.new_feeds()):
        expected = dict(zip(outputs, reference(model, feeds), strict=True))
        for names in (outputs, [net.pick(*outputs)]):
            for name, given in zip(names, session.run(names, feeds), strict=True):
                if name in net.rounded:
                    assert_same([given], [expected[name]], 1e-4 if precision == "exact" else 1e-2)
                else:
                    np.testing.assert_array_equal(given, expected[name], name, strict=True)


@pytest.mark.parametrize("seed", range(150))
def test_narrow_graphs(seed, manifest):
    check(seed, manifest("second_cpu", "lib/yoke/libyoke_cpu.so"))

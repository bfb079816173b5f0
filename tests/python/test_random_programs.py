"""Seeded random programs of control flow, sequences and computed sizes match ONNX Runtime.

Every tensor is a matrix of small whole numbers, so every type is exact, and every layer is valid
for any sizes, zero included.
"""

import itertools
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pytest
import yoke
from onnx import TensorProto, helper

from nets import BOOL, INT64, Net, assert_same, reference

TYPES = [TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.INT32, INT64]


class Matrix(NamedTuple):
    name: str
    type: int
    shape: object  # matrices with the same mark have the same shape


class Program:
    def __init__(self, seed):
        self.net = Net(seed=seed)
        self.rng = self.net.rng
        self.marks = itertools.count()
        self.depth = 0
        self.matrices, self.numbers = [], []  # those in scope; a number is an int64 scalar
        self.sizes = self.pick([["m", "n"], ["m", 3], [2, 3]])
        for _ in range(2):
            kind = self.pick(TYPES)
            name = self.net.input(self.data(kind, 1, 1), self.sizes)
            self.matrices.append(Matrix(name, kind, "input"))
        self.numbers.append(self.net.input(np.int64(0), name="number"))
        weights = self.data(TensorProto.FLOAT, 2, 2)
        self.net.constant(weights, self.net.input(weights, name="default"))
        self.matrices.append(Matrix("default", TensorProto.FLOAT, "default"))
        self.grow(12)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def data(self, kind, *shape):
        return self.rng.integers(-3, 4, shape).astype(helper.tensor_dtype_to_np_dtype(kind))

    def feeds(self):
        sizes = [self.between(0, 4) if isinstance(size, str) else size for size in self.sizes]
        feeds = {x.name: self.data(x.type, *sizes) for x in self.matrices[:2]}
        feeds["number"] = self.data(INT64)
        if self.rng.random() < 0.3:
            feeds["default"] = self.data(TensorProto.FLOAT, 2, 2)
        return feeds

    def grow(self, count):
        layers = [self.elementwise, self.resized, self.resized, self.sequence]
        if self.depth < 2:
            layers.append(lambda x: self.pick([self.branch, self.loop, self.scan])(x))
        for _ in range(count):
            self.numbers.append(self.arithmetic())
            self.matrices.append(self.pick(layers)(self.pick(self.matrices[-6:])))

    def new(self, name, kind):
        return Matrix(name, kind, next(self.marks))

    def cast(self, name, to):
        # ONNX Runtime merges adjacent casts, and forgets that a body reads one.
        return self.net.Identity(self.net.Cast(name, to=to))

    def like(self, x, same_shape=True):
        """The name of some matrix, in the type of `x`."""
        other = self.pick([y for y in self.matrices if y.shape == x.shape or not same_shape] or [x])
        return self.cast(other.name, to=x.type)

    def small(self, name, kind):
        low, high = (np.array(v, helper.tensor_dtype_to_np_dtype(kind)) for v in (-9, 9))
        return self.net.Min(self.net.Max(name, low), high)

    def summed(self, name, kind, axes, keepdims=1):
        total = self.net.ReduceSum(self.cast(name, to=INT64), axes, keepdims=keepdims)
        return self.cast(self.small(total, INT64), to=kind)

    def size(self, name, axis):
        return self.net.Gather(self.net.Shape(name), axis)

    def number(self):
        return self.pick([*self.numbers[-5:], self.between(-2, 3)])

    def count(self):
        return self.net.Mod(self.number(), 4)

    def vector(self, *numbers):
        return self.net.Concat(*[self.net.Unsqueeze(n, [0]) for n in numbers], axis=0)

    def condition(self):
        return getattr(self.net, self.pick(["Less", "Equal", "GreaterOrEqual"]))(
            self.number(), self.number()
        )

    def arithmetic(self):
        net, a, b, x = self.net, self.number(), self.number(), self.pick(self.matrices[-4:]).name
        divisor = self.pick([2, 3, -2, None]) or net.Add(net.Abs(b), 1)
        forms = [
            *[lambda: self.size(x, self.between(-2, 1))] * 4,
            lambda: net.Size(x),
            lambda: self.summed(x, INT64, None, keepdims=0),
            lambda: getattr(net, self.pick(["Add", "Sub", "Min", "Max"]))(a, b),
            lambda: net.Mul(self.small(a, INT64), self.count()),
            lambda: net.Div(a, divisor),
            lambda: net.Mod(a, divisor, fmod=self.between(0, 1)),
            lambda: net.Where(self.condition(), a, net.Neg(b)),
            lambda: self.cast(self.cast(a, to=self.pick([BOOL, *TYPES])), to=INT64),
            lambda: net.ReduceProd(net.Shape(x, start=self.between(-1, 2)), keepdims=0),
        ]
        return self.pick(forms)()

    def elementwise(self, x):
        net = self.net
        if self.rng.random() < 0.25:
            kind = self.pick(TYPES)
            return x._replace(name=self.cast(x.name, to=kind), type=kind)
        operands = [
            lambda: self.like(x),
            lambda: self.data(x.type, 1),
            lambda: self.cast(self.small(self.number(), INT64), to=x.type),
            lambda: self.summed(self.like(x), x.type, [self.between(0, 1)]),
        ]
        op = getattr(net, self.pick(["Add", "Sub", "Mul"]))
        return x._replace(name=self.small(op(x.name, self.pick(operands)()), x.type))

    def resized(self, x):
        net, axis = self.net, self.between(0, 1)

        def cast(name):
            return self.cast(name, to=x.type)

        def size(axis):
            return self.size(x.name, axis)

        def ranked_by_a_run():
            return net.Flatten(net.Unsqueeze(x.name, self.vector(net.Mod(self.number(), 3))))

        def sliced():
            limits = [self.vector(self.number()) for _ in range(2)]
            return net.Slice(x.name, *limits, [axis], [self.pick([1, 1, 2, -1, -2])])

        def counted():
            steps = net.Range(self.count(), self.small(self.number(), INT64), self.pick([1, 2, -3]))
            return cast(net.Unsqueeze(steps, [axis]))

        def chosen():
            flags = net.Greater(self.summed(x.name, INT64, [1 - axis], keepdims=0), 0)
            return net.Gather(x.name, net.Squeeze(net.NonZero(flags), [0]), axis=axis)

        def largest():
            k = self.vector(net.Min(self.count(), size(axis)))
            return cast(net.TopK(self.cast(x.name, to=INT64), k, axis=axis, outputs=2)[0])

        def halved():
            first = net.Div(size(axis), 2)
            sizes = self.vector(first, net.Sub(size(axis), first))
            return self.pick(net.Split(x.name, sizes, axis=axis, outputs=2))

        def of_numbers():
            numbers = self.vector(*[self.small(self.number(), INT64) for _ in range(4)])
            return cast(net.Reshape(numbers, self.pick([[2, 2], [1, 4], [4, 1]])))

        forms = [
            largest,
            halved,
            of_numbers,
            ranked_by_a_run,
            sliced,
            sliced,
            counted,
            chosen,
            lambda: net.Transpose(x.name),
            lambda: net.Concat(x.name, self.like(x), axis=axis),
            lambda: net.Reshape(x.name, self.vector(size(1), size(0)), allowzero=1),
            lambda: net.Reshape(x.name, self.pick([[-1, 1], [1, -1], [0, 0]])),
            lambda: net.Expand(self.summed(x.name, x.type, [1]), self.vector(1, self.count())),
            lambda: net.Pad(x.name, self.vector(self.count(), 0, 1, self.count())),
            lambda: net.Tile(x.name, self.vector(self.count(), 1)),
            lambda: cast(net.ConstantOfShape(self.vector(self.count(), size(axis)))),
            lambda: cast(self.small(net.NonZero(self.cast(x.name, to=BOOL)), INT64)),
            lambda: cast(self.small(net.Unsqueeze(net.Shape(x.name), [axis]), INT64)),
            lambda: self.data(x.type, self.between(0, 3), 2),
        ]
        made = self.pick(forms)()
        return self.new(made if isinstance(made, str) else net.constant(made), x.type)

    def sequence(self, x):
        net, axis = self.net, self.between(0, 1)
        items = net.SequenceConstruct(x.name, self.like(x))
        if self.rng.random() < 0.5:
            return self.new(net.ConcatFromSequence(items, axis=axis), x.type)
        if self.depth < 2 and self.rng.random() < 0.3:
            items = self.extended(items, x.type)
        items = net.SequenceInsert(items, self.like(x, False), net.Mod(self.number(), 2))
        if self.rng.random() < 0.5:
            items = net.SequenceErase(items, net.Mod(self.number(), -3))
        self.numbers.append(net.SequenceLength(items))
        return self.new(net.SequenceAt(items, net.Mod(self.number(), 2)), x.type)

    def extended(self, items, kind):
        def step(trip, going, carried):
            self.numbers.append(trip)
            return [going, self.net.SequenceInsert(carried, self.result(kind), 0)]

        body = self.body([(INT64, 0), (BOOL, 0), (kind, 2)], step)
        body.input[2].type.CopyFrom(helper.make_sequence_type_proto(body.input[2].type))
        return self.net.Loop(self.count(), np.True_, items, body=body)

    def body(self, inputs, build):
        """`inputs` are types and ranks. What `build` adds to the scope leaves it again."""
        net = self.net
        outer = net.nodes, self.matrices, self.numbers
        net.nodes, self.matrices, self.numbers = [], self.matrices[:], self.numbers[:]
        net.scope += 1
        self.depth += 1
        ports = [
            helper.make_tensor_value_info(f"in{next(self.marks)}", kind, [None] * rank)
            for kind, rank in inputs
        ]
        outputs = [net.Identity(name) for name in build(*[port.name for port in ports])]
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(net.nodes, "body", ports, results)
        net.nodes, self.matrices, self.numbers = outer
        net.scope += 1
        self.depth -= 1
        return graph

    def result(self, kind):
        self.grow(self.between(0, 3))
        return self.cast(self.matrices[-1].name, to=kind)

    def branch(self, x):
        then, otherwise = (
            self.body([], lambda: [self.result(x.type), self.number()]) for _ in range(2)
        )
        y, number = self.net.If(
            self.condition(), then_branch=then, else_branch=otherwise, outputs=2
        )
        self.numbers.append(number)
        return self.new(y, x.type)

    def loop(self, x):
        def step(trip, _, carried):
            self.numbers.append(trip)
            self.matrices.append(self.new(carried, x.type))
            y = self.net.Slice(self.result(x.type), [0, 0], [5, 5])
            return [self.condition(), y, self.small(self.number(), INT64)]

        body = self.body([(INT64, 0), (BOOL, 0), (x.type, 2)], step)
        y, trace = self.net.Loop(self.count(), np.True_, x.name, body=body, outputs=2)
        self.matrices.append(self.new(self.net.Reshape(trace, [-1, 1]), INT64))
        return self.new(y, x.type)

    def scan(self, x):
        net = self.net

        def step(state, item):
            self.numbers += [state, item]
            total = self.summed(self.result(INT64), INT64, None, keepdims=0)
            return [total, self.vector(state, total)]

        # ONNX Runtime cannot scan an empty axis.
        items = net.Concat(self.summed(x.name, INT64, [0], keepdims=0), [1], axis=0)
        body = self.body([(INT64, 0), (INT64, 0)], step)
        for port, shape in zip(body.output, [[], [2]], strict=True):
            port.type.CopyFrom(helper.make_tensor_type_proto(INT64, shape))
        number, y = net.Scan(
            self.count(),
            net.Slice(items, [-3], [99]),
            body=body,
            num_scan_inputs=1,
            scan_input_directions=[self.between(0, 1)],
            scan_output_axes=[self.between(0, 1)],
            outputs=2,
        )
        self.numbers.append(number)
        return self.new(y, INT64)


def names_in(nodes):
    for node in nodes:
        yield node.name
        for attribute in node.attribute:
            yield from names_in(attribute.g.node)


def check(seed, devices, threads=1, **options):
    program = Program(seed)
    rng = program.rng
    made = [x.name for x in program.matrices[3:]] + program.numbers[1:]
    outputs = [name for name in made if rng.random() < 0.3 or name == program.matrices[-1].name]
    model = program.net.bytes(*outputs)
    pins = {name: program.pick(devices) for name in names_in(program.net.nodes)}
    session = yoke.Session(model, devices=devices, placement=pins, **options)

    def run(feeds, asked):
        expected = dict(zip(outputs, reference(model, feeds), strict=True))
        given = session.run(asked, feeds)
        assert_same(given, [expected[name] for name in asked or outputs], tolerance=0, floor=0)

    runs = [program.feeds() for _ in range(4 * threads)]
    subsets = [[name for name in outputs if rng.random() < 0.3] if i % 2 else [] for i in range(4)]
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(run, runs, [subset or None for subset in subsets] * threads))


@pytest.mark.parametrize("seed", range(40))
def test_on_the_cpu(seed):
    check(seed, ["cpu"])


@pytest.mark.parametrize("seed", range(40, 60))
def test_split_over_two_devices(seed, manifest):
    check(seed, ["cpu", "second"], plugins=[manifest("second", "lib/yoke/libyoke_cpu.so")])


@pytest.mark.parametrize("seed", range(60, 65))
def test_from_many_threads(seed):
    check(seed, ["cpu"], threads=4)

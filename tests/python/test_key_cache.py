"""A kept cache of keys and values has room to grow on the CPU, and no result depends on that."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import yoke
from onnx import helper

from bench.scheduler.simulated import Simulated
from nets import Net, assert_same, reference
from scheduling import preferring

HEADS, GROUP, DEPTH = 3, 2, 24
PASTS, PRESENTS = ["past.k", "past.v"], ["present.k", "present.v"]


def repeated(net, x, order="in a row"):
    """The heads, as exporters copy them for grouped queries."""
    sizes = [1, 1, GROUP, 1, 1] if order == "in a row" else [1, GROUP, 1, 1, 1]
    wide = net.Expand(net.Unsqueeze(x, [sizes.index(GROUP)]), sizes)
    shape = [net.Shape(x, end=1), [HEADS * GROUP], net.Shape(x, start=2)]
    return net.Reshape(wide, net.Concat(*shape, axis=0), allowzero=1)


class Decoder:
    """One layer of attention, whose outputs are its result, the keys and the values."""

    def __init__(self, form="plain", batch=1):
        self.form, self.batch = form, batch
        self.net = net = Net()
        feeds = self.feeds(self.empty())
        lengths = dict.fromkeys(PASTS, "past") | dict.fromkeys("qkv", "new")
        for name, x in feeds.items():
            dims = list(x.shape)
            if name in lengths:
                dims[0], dims[-2] = "batch", lengths[name]
            net.input(x, ["batch"] if name == "last" else dims, name)
        y, *presents = self.fused() if form == "fused" else self.loose()
        for present, name in zip(presents, PRESENTS, strict=True):
            net.nodes.append(helper.make_node("Identity", [present], [name]))
        self.model = net.bytes(y, *PRESENTS)

    def fused(self):
        return self.net.GroupQueryAttention(
            *"qkv", *PASTS, "last", "total",
            num_heads=HEADS * GROUP, kv_num_heads=HEADS, outputs=3, domain="com.microsoft",
        )  # fmt: skip

    def loose(self):
        net = self.net
        k, v = presents = [net.Concat(f"past.{x}", x, axis=-2) for x in "kv"]
        if self.form in ("in a row", "in turn"):
            k, v = (repeated(net, x, self.form) for x in presents)
        swap = [0, 2, 1] if self.form == "one head" else [0, 1, 3, 2]
        scores = net.MatMul("q", net.Transpose(k, perm=swap))
        y = net.MatMul(net.Softmax(net.Add(scores, net.Gather(np.float32([0, 1]), "bias"))), v)
        if self.form == "second reader":
            y = net.Add(y, net.ReduceMean(k, [2]))
        if self.form == "past read again":
            y = net.Add(y, net.ReduceSum("past.v", [2]))
        return y, *presents

    def rows(self, count, heads=HEADS):
        return self.net.random(self.batch, *[heads][self.form == "one head" :], count, DEPTH)

    def empty(self):
        return [self.rows(0), self.rows(0)]

    def feeds(self, cache, count=1):
        heads = HEADS * (GROUP if self.form in ("in a row", "in turn", "fused") else 1)
        new = {"q": self.rows(count, heads), "k": self.rows(count), "v": self.rows(count)}
        if self.form == "fused":
            total = cache[0].shape[2] + count
            new = {n: x.swapaxes(1, 2).reshape(self.batch, count, -1) for n, x in new.items()}
            new["last"] = np.full(self.batch, total - 1, np.int32)
            new["total"] = np.array([total], np.int32)
        else:
            new["bias"] = np.array([0])
        return new | dict(zip(PASTS, cache, strict=True))

    def start(self, **options):
        return yoke.Session(self.model, **{"devices": ["cpu"], **options})

    def step(self, session, cache, count=1, keep=PRESENTS, give_up=PASTS, **options):
        """Checks one step, and gives the new cache."""
        feeds = self.feeds(cache, count)
        expected = reference(self.model, {name: on_host(x) for name, x in feeds.items()})
        given = session.run(None, feeds, keep=keep, give_up=give_up, **options)
        assert_same([on_host(x) for x in given], expected)
        return given[1:]

    def warm(self, session):
        """A cache whose heads lie apart."""
        return self.step(session, self.step(session, self.empty(), 32))


def on_host(x):
    return x.numpy() if isinstance(x, yoke.DeviceTensor) else x


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize(
    "form",
    ["plain", "one head", "in a row", "in turn", "fused", "second reader", "past read again"],
)
def test_decoding(form, batch):
    decoder = Decoder(form, batch)
    session, cache = decoder.start(), decoder.empty()
    # ONNX Runtime's fused operator takes several tokens after a past only for a single sequence.
    several = [1] if (form, batch) == ("fused", 2) else [3, 11]
    for count in [9, 1, 1, 1, *several, *[1] * 12]:
        cache = decoder.step(session, cache, count)


@pytest.mark.parametrize(("form", "copies"), [("in a row", False), ("in turn", True)])
def test_heads_that_queries_share_are_not_copied(form, copies):
    decoder, trace = Decoder(form), yoke.Trace()
    decoder.step(decoder.start(), decoder.empty(), 4, trace=trace)
    kernels = [event.name for event in trace.events if event.kind == "kernel"]
    assert any(name.startswith("Expand") for name in kernels) == copies


@pytest.mark.parametrize("form", ["in a row", "fused"])
def test_shared_heads_on_any_device(form, device):
    decoder = Decoder(form)
    session = decoder.start(**preferring(device))
    decoder.step(session, decoder.step(session, decoder.empty(), 5))


@pytest.fixture(params=["plain", "fused"])
def decoder(request):
    return Decoder(request.param)


def test_a_cache_that_is_not_given_up_stays_as_it_was(decoder):
    session = decoder.start()
    cache = decoder.warm(session)
    before = [x.numpy() for x in cache]
    branches = [decoder.step(session, cache, give_up=None) for _ in range(2)]
    for branch in branches:
        decoder.step(session, branch)
    assert_same([x.numpy() for x in cache], before, 0, 0)


@pytest.mark.parametrize("order", [(1, 0), (0, 0), (1, 1)])
def test_a_cache_fed_to_another_input(decoder, order):
    session = decoder.start()
    cache = decoder.warm(session)
    decoder.step(session, decoder.step(session, [cache[i] for i in order]))


@pytest.mark.parametrize("keep", [None, PRESENTS[:1]])
def test_an_output_that_is_no_longer_kept(decoder, keep):
    session = decoder.start()
    decoder.step(session, decoder.step(session, decoder.warm(session), keep=keep))


def test_an_unwanted_cache(decoder):
    session = decoder.start()
    cache = decoder.warm(session)
    feeds = decoder.feeds(cache)
    expected = reference(decoder.model, {name: on_host(x) for name, x in feeds.items()})
    assert_same(session.run([session.get_outputs()[0].name], feeds, give_up=PASTS), expected[:1])


def test_another_session_goes_on_with_a_cache(decoder, tmp_path):
    Simulated(tmp_path, "sim", emulated=True)
    cache = decoder.warm(decoder.start())
    for devices in (["cpu"], ["sim", "cpu"], ["cpu"]):
        session = decoder.start(devices=devices, plugins=[tmp_path])
        cache = decoder.step(session, decoder.step(session, cache))


def test_a_cache_that_another_device_reads(tmp_path):
    Simulated(tmp_path, "sim", emulated=True)
    decoder = Decoder()
    session = decoder.start(
        devices=["sim", "cpu"], plugins=[tmp_path], placement={"op:Concat": "cpu"}
    )
    decoder.step(session, decoder.warm(session))


def test_a_dense_tensor_is_given_room_where_it_lies(decoder):
    net = Net()
    x = net.input(decoder.rows(33))
    maker = yoke.Session(net.bytes(net.Neg(x), net.Abs(x)), devices=["cpu"])
    session = decoder.start()
    decoder.step(session, decoder.step(session, maker.run(None, net.feeds, keep="*")))


def test_threads_continue_one_cache(decoder):
    session = decoder.start()
    cache = decoder.warm(session)

    def branch(_):
        decoder.step(session, decoder.step(session, cache, give_up=None))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(branch, range(8)))


def test_a_run_that_fails_spoils_no_cache():
    decoder = Decoder()
    session = decoder.start()
    cache, lost = decoder.warm(session), decoder.warm(session)
    for past, give_up in [(cache, None), (lost, PASTS)]:
        feeds = decoder.feeds(past) | {"bias": np.array([2])}
        with pytest.raises(yoke.Error, match="Gather"):
            session.run(None, feeds, keep=PRESENTS, give_up=give_up)
    with pytest.raises(yoke.InputError, match="given up"):
        lost[0].numpy()
    decoder.step(session, cache)


def test_sequences_that_fill_different_parts_of_a_buffer():
    decoder = Decoder("fused", 2)
    session = decoder.start()
    cache = [decoder.rows(6), decoder.rows(6)]
    for length in range(4, 12):
        feeds = decoder.feeds(cache)
        feeds |= {"last": np.int32([length - 3, length - 1]), "total": np.int32([length])}
        expected = reference(decoder.model, {name: on_host(x) for name, x in feeds.items()})
        y, *cache = session.run(None, feeds, keep=PRESENTS, give_up=PASTS)
        assert_same([y, *map(on_host, cache)], expected)

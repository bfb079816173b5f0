"""The operators of ai.onnx.ml, against ONNX Runtime or, where it departs from it, the spec."""

import numpy as np
import pytest
import yoke
from onnx import TensorProto, helper, numpy_helper

from nets import Net, assert_same, on_cpu, reference

RNG = np.random.default_rng(0)
NAN, INF = float("nan"), float("inf")
# Without BRANCH_NEQ, where ONNX Runtime sends NaN to the true branch whatever the model says.
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ"]


def floats(*shape):
    return RNG.standard_normal(shape, dtype=np.float32)


def weights(count):
    return floats(count).tolist()


def words(*items):
    return np.array(items, object)


def finish(net, op, inputs, version, attributes):
    count = 2 if op.endswith("Classifier") else 1
    results = getattr(net, op)(*inputs, outputs=count, domain="ai.onnx.ml", **attributes)
    model = net.model(results)
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", version))
    return model.SerializeToString()


def build(op, *arrays, version=3, **attributes):
    """The model, with symbolic sizes, and its feeds."""
    net = Net()
    inputs = [net.input(x, [f"d{i}_{a}" for a in range(x.ndim)]) for i, x in enumerate(arrays)]
    return finish(net, op, inputs, version, attributes), net.feeds


def run(op, *arrays, **attributes):
    model, feeds = build(op, *arrays, **attributes)
    return on_cpu(model, feeds)


def compare(op, *arrays, **attributes):
    assert_same(run(op, *arrays, **attributes), reference(*build(op, *arrays, **attributes)))


def trees(prefix, count, targets, depth=3, positive=False):
    """Complete trees on 4 features, with thresholds that the inputs of `table` often hit."""
    size, branches = 2 ** (depth + 1) - 1, 2**depth - 1
    ids = np.tile(np.arange(size), count)
    tree_ids = np.repeat(np.arange(count), size)
    is_leaf = ids >= branches
    votes = floats(is_leaf.sum())
    return {
        "nodes_treeids": tree_ids.tolist(),
        "nodes_nodeids": ids.tolist(),
        "nodes_featureids": RNG.integers(0, 4, ids.size).tolist(),
        "nodes_values": RNG.integers(-1, 2, ids.size).astype(float).tolist(),
        "nodes_modes": np.where(is_leaf, "LEAF", RNG.choice(MODES, ids.size)).tolist(),
        "nodes_truenodeids": np.where(is_leaf, 0, 2 * ids + 1).tolist(),
        "nodes_falsenodeids": np.where(is_leaf, 0, 2 * ids + 2).tolist(),
        "nodes_missing_value_tracks_true": RNG.integers(0, 2, ids.size).tolist(),
        f"{prefix}_treeids": tree_ids[is_leaf].tolist(),
        f"{prefix}_nodeids": ids[is_leaf].tolist(),
        f"{prefix}_ids": RNG.integers(0, targets, votes.size).tolist(),
        f"{prefix}_weights": (np.abs(votes) / count / 2 if positive else votes).tolist(),
    }


def table(rows):
    return RNG.choice(np.float32([-INF, -1, -0.5, 0, 0.5, 1, INF, NAN]), (rows, 4))


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize(("rows", "count"), [(1, 3), (5, 300), (203, 11)])
def test_tree_regressor(aggregate, rows, count):
    op, x, base = "TreeEnsembleRegressor", table(rows), floats(3)
    forest = trees("target", count, 3) | {"n_targets": 3, "aggregate_function": aggregate}
    # ONNX Runtime leaves out the base value of a target that gets no vote.
    (expected,) = reference(*build(op, x, **forest))
    assert_same(run(op, x, base_values=base.tolist(), **forest), [expected + base])


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"])
def test_tree_classifier(transform):
    forest = trees("class", 8, 3, positive=True) | {"classlabels_strings": ["a", "b", "c"]}
    compare("TreeEnsembleClassifier", table(40), post_transform=transform, **forest)


@pytest.mark.parametrize(
    ("positive", "attributes"),
    [
        (True, {}),
        (False, {}),
        (False, {"post_transform": "LOGISTIC"}),
        (False, {"post_transform": "LOGISTIC", "base_values": [0.3]}),
    ],
)
def test_two_classes_from_one_score(positive, attributes):
    forest = trees("class", 3, 1, positive=positive) | {"classlabels_int64s": [0, 1]}
    compare("TreeEnsembleClassifier", table(60), **forest, **attributes)


def stump(mode, split, members=None, **changes):
    """A TreeEnsemble that gives 1 where its only test holds, and else 0."""
    attributes = {
        "version": 5,
        "n_targets": 1,
        "tree_roots": [0],
        "nodes_featureids": [0],
        "nodes_modes": numpy_helper.from_array(np.uint8([mode])),
        "nodes_splits": numpy_helper.from_array(np.float64([split])),
        "nodes_truenodeids": [1],
        "nodes_trueleafs": [1],
        "nodes_falsenodeids": [0],
        "nodes_falseleafs": [1],
        "leaf_targetids": [0, 0],
        "leaf_weights": numpy_helper.from_array(np.float64([0, 1])),
    }
    if members is not None:
        attributes["membership_values"] = numpy_helper.from_array(np.float64([*members, NAN]))
    return attributes | changes


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("split", [0.1, 0.0, 1e300, -INF, INF, NAN])
def test_thresholds_are_exact(dtype, split):
    x = np.array([[0.1], [np.float32(0.1)], [-0.0], [3e38], [-INF], [INF], [NAN]], dtype)
    tests = [np.less_equal, np.less, np.greater_equal, np.greater, np.equal, np.not_equal]
    for mode, holds in enumerate(tests):
        expected = (holds(x.astype(np.float64), split) & ~np.isnan(x)).astype(dtype)
        assert_same(run("TreeEnsemble", x, **stump(mode, split)), [expected])


@pytest.mark.parametrize("missing", [0, 1])
def test_membership(missing):
    members = [7, 0, -2, 3, 3, 4.5]
    x = np.append(np.arange(-4, 9, 0.5), NAN).reshape(-1, 1)
    forest = stump(6, 0, members, nodes_missing_value_tracks_true=[missing])
    expected = np.where(np.isnan(x), missing, np.isin(x, members)).astype(np.float64)
    assert_same(run("TreeEnsemble", x, **forest), [expected])


def test_no_rows():
    assert run("TreeEnsemble", np.zeros((0, 1)), **stump(0, 0))[0].shape == (0, 1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_falseleafs": [0]}, "cycle"),
        ({"nodes_trueleafs": [0]}, "no node 1"),
        ({"nodes_truenodeids": [2]}, "no leaf 2"),
        ({"tree_roots": [-1]}, "no node -1"),
        ({"nodes_featureids": [1]}, "more features"),
        ({"nodes_featureids": [-1]}, "out of range"),
        ({"nodes_featureids": [0, 0]}, "equally long"),
        ({"leaf_targetids": [0, 1]}, "out of range"),
        ({"post_transform": 5}, "out of range"),
    ],
)
def test_broken_trees_are_refused(changes, message):
    with pytest.raises(yoke.Error, match=message):
        run("TreeEnsemble", np.zeros((2, 1)), **stump(0, 0, **changes))


def test_a_dangling_id_is_refused():
    forest = trees("target", 1, 1, depth=1) | {"n_targets": 1, "nodes_truenodeids": [9, 0, 0]}
    with pytest.raises(yoke.Error, match="tree 0 has no node 9"):
        run("TreeEnsembleRegressor", table(1), **forest)


def svm(kernel, coefficients, **attributes):
    return attributes | {
        "kernel_type": kernel,
        "kernel_params": [0.3, 0.5, 3.0],
        "support_vectors": weights(7 * 3),
        "coefficients": weights(7 * coefficients),
    }


FOUR = {"classlabels_ints": [5, 6, 7, 8], "vectors_per_class": [2, 1, 3, 1], "rho": weights(6)}
TWO = {"classlabels_strings": ["no", "yes"], "vectors_per_class": [3, 4], "rho": [0.1]}
LINEAR = {"coefficients": weights(9), "intercepts": weights(3)}
X = floats(20, 3)
CODES = RNG.integers(-1, 4, (5, 3))
NAMES = {"cats_strings": ["a", "b"], "cats_int64s": [3, 2**60]}

CASES = [
    *(("SVMClassifier", X, svm(k, 3, **FOUR)) for k in ["LINEAR", "POLY", "RBF", "SIGMOID"]),
    ("SVMClassifier", X, svm("RBF", 3, prob_a=weights(6), prob_b=weights(6), **FOUR)),
    ("SVMClassifier", X, svm("RBF", 1, **TWO)),
    ("SVMClassifier", X, svm("RBF", 1, prob_a=[-2.0], prob_b=[0.1], **TWO)),
    ("SVMRegressor", X, svm("SIGMOID", 1, n_supports=7, rho=[0.2])),
    ("SVMRegressor", X, svm("RBF", 1, n_supports=7, rho=[0.0], one_class=1)),
    ("LinearRegressor", X, LINEAR | {"targets": 3}),
    ("LinearClassifier", CODES, LINEAR | {"classlabels_ints": [4, 2, 9]}),
    ("LinearClassifier", X[0], LINEAR | {"classlabels_ints": [4, 2, 9]}),
    ("Scaler", CODES, {"offset": weights(3), "scale": weights(3)}),
    ("Scaler", X.astype(float) + 1e9, {"offset": [1e9], "scale": [2.0]}),
    ("Imputer", table(9), {"imputed_value_floats": weights(4), "replaced_value_float": NAN}),
    ("Imputer", CODES, {"imputed_value_int64s": [2**60 + 1], "replaced_value_int64": -1}),
    *(("Normalizer", np.vstack([X, 0 * X]), {"norm": norm}) for norm in ["MAX", "L1", "L2"]),
    ("Binarizer", X, {"threshold": 0.2}),
    ("OneHotEncoder", CODES, {"cats_int64s": [3, 0, 1]}),
    ("OneHotEncoder", 2 * X, {"cats_int64s": [-1, 0, 1]}),
    ("OneHotEncoder", words("b", "", "a"), {"cats_strings": ["a", "b"]}),
    ("CategoryMapper", words("b", "c"), NAMES),
    ("CategoryMapper", np.array([2**60, 2**60 + 1, 3]), NAMES),
    ("LabelEncoder", CODES, {"version": 1, "classes_strings": ["a", "b"]}),
    ("LabelEncoder", words("b", "c"), {"version": 1, "classes_strings": ["a", "b"]}),
    ("LabelEncoder", CODES, {"keys_int64s": [1, 2], "values_floats": [0.5, 1.5]}),
    ("LabelEncoder", table(9), {"version": 4, "keys_floats": [NAN, -0.0], "values_int64s": [1, 2]}),
]


@pytest.mark.parametrize(("op", "x", "attributes"), CASES, ids=[case[0] for case in CASES])
def test_operator(op, x, attributes):
    compare(op, x, **attributes)


def test_selectors():
    compare("ArrayFeatureExtractor", words("a", "b", "c"), np.array([[2], [0]]))
    compare("ArrayFeatureExtractor", floats(2, 3, 4), np.array([3, 3, 1]))
    compare("FeatureVectorizer", X, X[:, :2], X, inputdimensions=[3, 4, 1])


def test_distances_far_from_the_origin():
    model = svm("RBF", 1, n_supports=7, rho=[0.0])
    model["support_vectors"] = [x + 5000 for x in model["support_vectors"]]
    compare("SVMRegressor", X + 5000, **model)


def test_an_unknown_category_can_be_an_error():
    with pytest.raises(yoke.Error, match='unknown category "c"'):
        run("OneHotEncoder", words("a", "c"), cats_strings=["a"], zeros=0)


@pytest.mark.parametrize(
    ("op", "given", "attributes", "expected"),
    [
        ("DictVectorizer", {"b": 2.0, "z": 1.0}, {"string_vocabulary": ["a", "b"]}, [0, 2]),
        ("DictVectorizer", {7: "x"}, {"int64_vocabulary": [7, 1]}, ["x", ""]),
        ("CastMap", {5: 1.5, -1: 2.5}, {}, [2.5, 1.5]),
        ("CastMap", {5: "1.5", 1: "2"}, {"cast_to": "TO_STRING"}, ["2", "1.5"]),
        ("CastMap", {1: "1.5"}, {"map_form": "SPARSE", "max_map": 2}, [0, 1.5]),
        (
            "CastMap",
            {2: 1.5},
            {"map_form": "SPARSE", "max_map": 3, "cast_to": "TO_INT64"},
            [0, 0, 1],
        ),
    ],
)
def test_maps(op, given, attributes, expected):
    types = {str: TensorProto.STRING, int: TensorProto.INT64, float: TensorProto.FLOAT}
    key, value = (types[type(x)] for x in next(iter(given.items())))
    net = Net()
    port = helper.make_map_type_proto(key, helper.make_tensor_type_proto(value, []))
    net.inputs.append(helper.make_value_info("map", port))
    session = yoke.Session(finish(net, op, ["map"], 1, attributes), devices=["cpu"])
    assert session.run(None, {"map": given})[0].tolist() == [expected]


@pytest.mark.parametrize(("dtype", "value"), [(TensorProto.INT64, 0.5), (TensorProto.FLOAT, 1e39)])
def test_a_value_that_a_map_cannot_hold(dtype, value):
    net = Net()
    port = helper.make_map_type_proto(TensorProto.STRING, helper.make_tensor_type_proto(dtype, []))
    net.inputs.append(helper.make_value_info("map", port))
    model = finish(net, "DictVectorizer", ["map"], 1, {"string_vocabulary": ["a"]})
    session = yoke.Session(model, devices=["cpu"])
    assert session.run(None, {"map": {}})[0].tolist() == [[0]]
    with pytest.raises(yoke.InputError, match="cannot hold"):
        session.run(None, {"map": {"a": value}})

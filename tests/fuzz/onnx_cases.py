"""One small valid node for each operator that needs more than a few float matrices."""

import numpy as np
from onnx import numpy_helper

from operator_cases import Case, fed, flags, ints, w, x

CASES = []
ML, MS = {"domain": "ai.onnx.ml"}, {"domain": "com.microsoft"}


def case(op, *operands, opset=29, outputs=1, **attributes):
    CASES.append(Case(op, operands, opset, outputs, attributes=attributes))


def codes(*shape):
    return ints(*shape, low=0, dtype=np.uint8)


def table(*shape):
    return codes(*shape).array


def words(*items):
    return fed(items, object)


def tensor(*items, dtype=np.float32):
    return numpy_helper.from_array(np.array(items, dtype))


CODING = (0.5, np.uint8(3))
IMAGE, ROWS, HEADS = x(1, 2, 4, 4), x(2, 2), x(1, 2, 3, 4)
WINDOW = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 1]}

for op in ["BitwiseAnd", "BitwiseOr", "BitwiseXor", "Mod"]:
    case(op, ints(2), [3, 4])
case("BitwiseNot", ints(2))
case("BitShift", codes(2), table(2), direction="LEFT")
case("BitCast", ROWS, to=6)
case("Pack", codes(2, 4), bits=2)
case("Unpack", codes(2, 1), 4, radix=3, group_size=4)
case("DequantizePacked", codes(18), format="gguf:q4_0", shape=[1, 32])
for op in ["CumSum", "CumProd"]:
    case(op, ROWS, 1)
case("ReduceProd", ints(3), [0])
case("Einsum", x(2, 3, 3), x(3, 4), x(4), equation="...ii,ij,j->...j")
case("GroupedMatMul", ROWS, w(3, 2, 2), ints(2, 1), w(3, 2))
case("Constant", value_ints=[1, 2])
case("Constant", value_strings=["a"])
case("Dropout", ROWS, 0.5, flags(), outputs=2)
for op in ["RandomNormal", "RandomUniform"]:
    case(op, shape=[2, 3], seed=1.0)

case("Pad", ROWS, [1, -1], 0.0, [1], mode="reflect")
case("Pad", ROWS, opset=10, pads=[0, 1, 0, 1], value=1.0)
case("CenterCropPad", ROWS, [3], axes=[-1])
case("Tile", ROWS, [2, 3])
case("Tile", ints(2), [2])
case("DepthToSpace", x(1, 4, 2, 2), blocksize=2)
case("SpaceToDepth", IMAGE, blocksize=2, mode="CRD")
case("ReverseSequence", ROWS, ints(2))
case("Trilu", ROWS, 1, upper=0)
case("OneHot", ints(2), 3, w(2), axis=0)
case("Compress", ROWS, flags(2), axis=1)
case("TopK", ROWS, [1], outputs=2)
case("TopK", ROWS, outputs=2, opset=9, k=1)
case("Unique", ROWS, outputs=4, axis=0)
case("NonMaxSuppression", x(1, 3, 4), x(1, 2, 3), 2, 0.5, 0.5)
case("Scatter", ROWS, ints(1, 2), x(1, 2), opset=9)
case("ScatterElements", ints(2, 2), ints(1, 2), ints(1, 2), reduction="mean")
case("ScatterND", ROWS, ints(1, 1), x(1, 2), reduction="mean")
case("TensorScatter", HEADS, x(1, 2, 1, 4), ints(1), mode="circular")

case("Conv", IMAGE, w(2, 1, 2, 2), w(2), group=2, **WINDOW)
case("ConvTranspose", IMAGE, w(2, 1, 3, 2), w(2), group=2, output_padding=[1, 0], **WINDOW)
case("ConvTranspose", x(1, 1, 4), w(1, 1, 3), strides=[2], output_shape=[8])
case("DeformConv", IMAGE, w(1, 2, 2, 2), x(1, 8, 3, 3), w(1), x(1, 4, 3, 3), offset_group=1)
case("LpPool", IMAGE, kernel_shape=[2, 2], ceil_mode=1, **WINDOW)
case("MaxUnpool", IMAGE, ints(1, 2, 4, 4), kernel_shape=[2, 2], strides=[2, 2])
case("Col2Im", x(1, 4, 4), [3, 3], [2, 2], strides=[1, 1], pads=[0] * 4, dilations=[1, 1])
case("Resize", IMAGE, None, np.float32([2, 0.5]), axes=[2, 3], mode="linear")
case("Resize", ints(2, 2), None, None, [3, 4], mode="cubic", keep_aspect_ratio_policy="not_larger")
case("Upsample", ROWS, opset=7, scales=[1.0, 2.0])
case("GridSample", IMAGE, x(1, 2, 2, 2), mode="bilinear")
case("AffineGrid", x(1, 2, 3), [1, 1, 2, 2])
case("RoiAlign", IMAGE, x(2, 4), ints(2), output_height=2, output_width=2)
case("MaxRoiPool", IMAGE, x(2, 5), pooled_shape=[2, 2])
case("LRN", IMAGE, size=3)
case("InstanceNormalization", IMAGE, w(2), w(2))
case("BatchNormalization", IMAGE, *[w(2)] * 4, outputs=3, training_mode=1)
case("BatchNormalization", x(1, 2, 2), *[w(2, 2)] * 4, opset=7, spatial=0)
for opset in (18, 21):
    case("GroupNormalization", IMAGE, w(2), w(2), opset=opset, num_groups=2)

case("RNN", x(3, 1, 2), w(1, 1, 2), w(1, 1, 1), outputs=2, activations=["Affine"], layout=1)
case("GRU", x(3, 1, 2), w(2, 3, 2), w(2, 3, 1), w(2, 6), direction="bidirectional")
case("LSTM", x(3, 1, 2), w(1, 4, 2), w(1, 4, 1), outputs=3, hidden_size=1, clip=1.0)
case("Attention", HEADS, HEADS, HEADS, flags(3, 5), HEADS, HEADS, outputs=4, is_causal=1)
case(
    "Attention",
    x(1, 3, 4),
    x(1, 3, 2),
    x(1, 3, 2),
    x(3, 3),
    None,
    None,
    ints(1),
    q_num_heads=2,
    kv_num_heads=1,
    softcap=2.0,
    left_window_size=1,
)
case("RotaryEmbedding", HEADS, w(3, 1), w(3, 1), ints(1, 3), rotary_embedding_dim=2)
case(
    "LinearAttention",
    *[x(1, 3, 2)] * 3,
    x(1, 1, 2, 2),
    x(1, 3, 2),
    x(1, 3, 1),
    outputs=3,
    q_num_heads=1,
    kv_num_heads=1,
)
case("CausalConvWithState", x(1, 2, 3), w(2, 1, 2), w(2), x(1, 2, 1), outputs=2, dilation=1)

case("DFT", x(1, 4, 1), 4, 1, onesided=1)
case("STFT", x(1, 8, 1), 2, w(4), 4)
for op in ["HannWindow", "HammingWindow", "BlackmanWindow"]:
    case(op, 5, periodic=0)
case("MelWeightMatrix", 3, 8, 100, 0.0, 50.0)
for op in ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"]:
    case(op, ROWS, ints(2), w(2), ignore_index=1)
TRAINING = {"domain": "ai.onnx.preview.training", "norm_coefficient": 0.1}
case("Adagrad", 0.1, 1, *[ROWS] * 3, outputs=2, **TRAINING)
case("Adam", 0.1, 1, *[ROWS] * 4, outputs=3, **TRAINING)
case("Momentum", 0.1, 1, *[ROWS] * 3, outputs=2, alpha=0.9, beta=1.0, mode="nesterov", **TRAINING)

case("StringConcat", words("a"), words("b", "c"))
case("StringSplit", words("a b"), outputs=2, delimiter=" ")
case("StringNormalizer", words("a"), stopwords=["a"])
case("RegexFullMatch", words("a"), pattern="a*")
GRAMS = {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 0, "ngram_counts": [0, 1]}
GRAMS |= {"mode": "TFIDF", "ngram_indexes": [0, 1], "weights": [1.0, 2.0]}
case("TfIdfVectorizer", words("a", "b"), pool_strings=["a", "a", "b"], **GRAMS)

case("QuantizeLinear", ROWS, w(2), table(2), axis=0)
case("DequantizeLinear", codes(2, 4), w(2, 2), table(2, 2), block_size=2)
case("MatMulInteger", codes(2, 3), table(3, 2), table(2), table(2))
case("ConvInteger", codes(1, 2, 3), table(2, 2, 2), table(), table(2))
case("QLinearMatMul", codes(2, 3), *CODING, table(3, 2), w(2), table(2), *CODING)
case("QLinearConv", codes(1, 2, 3), *CODING, table(2, 2, 2), *CODING, *CODING, np.int32([1, 2]))

case("QuantizeLinear", ROWS, *CODING, **MS)
case("DequantizeLinear", codes(2), *CODING, **MS)
CODED = (codes(1, 2, 3), *CODING)
for op in ["Sigmoid", "LeakyRelu", "Softmax", "GlobalAveragePool"]:
    case(f"QLinear{op}", *CODED, *CODING, **MS)
for op in ["Add", "Mul"]:
    case(f"QLinear{op}", *CODED, *CODED, *CODING, **MS)
case("QLinearAveragePool", *CODED, *CODING, kernel_shape=[2], channels_last=1, **MS)
case("QLinearReduceMean", *CODED, *CODING, axes=[1], **MS)
case("QLinearConcat", *CODING, *CODED, *CODED, axis=1, **MS)
case("QLinearWhere", flags(3), *CODED, *CODED, *CODING, **MS)
case("QGemm", codes(2, 3), *CODING, table(3, 2), w(2), table(2), np.int32([1, 2]), *CODING, **MS)
case("QAttention", codes(1, 3, 2), table(2, 6), w(6), 0.5, 0.5, num_heads=1, **MS)
EMBEDDED = (ints(1, 2), ints(1, 2), *[table(3, 2)] * 3, table(2), table(2), ints(1, 2))
case("QEmbedLayerNormalization", *EMBEDDED, *[0.5] * 5, *[table()] * 5, outputs=2, **MS)
case(
    "DynamicQuantizeLSTM",
    x(3, 1, 2),
    table(1, 2, 4),
    table(1, 1, 4),
    *[None] * 5,
    w(1, 4),
    table(1, 4),
    w(1),
    table(1),
    **MS,
)
case("DynamicQuantizeMatMul", ROWS, table(2, 2), w(2), table(2), w(2), **MS)
case("MatMulIntegerToFloat", codes(2, 2), table(2, 2), w(2), w(2), table(2), table(2), w(2), **MS)
BLOCKS = {"K": 16, "N": 2, "block_size": 16, **MS}
case("MatMulNBits", x(1, 16), table(2, 1, 8), w(2), table(2), bits=4, **BLOCKS)
case("MatMulNBits", x(1, 16), table(2, 1, 8), w(2), w(2), ints(16), w(2), **BLOCKS)
case("MatMulBnb4", x(1, 16), table(16), w(2), quant_type=1, **BLOCKS)
case("GatherBlockQuantized", table(2, 8), ints(3), w(2, 1), table(2, 1), block_size=16, **MS)

case("BiasSoftmax", HEADS, x(1, 4), axis=3, is_inner_broadcast=1, **MS)
for op in ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"]:
    case(op, ROWS, ROWS, w(2), w(2), **MS)
case(
    "EmbedLayerNormalization",
    ints(1, 2),
    ints(1, 2),
    *[w(3, 2)] * 3,
    w(2),
    w(2),
    ints(1, 2),
    outputs=3,
    **MS,
)
case("FusedMatMul", x(2, 2, 2), x(2, 2, 2), transA=1, transBatchB=1, **MS)
case("FusedGemm", ROWS, ROWS, w(2), activation="LeakyRelu", activation_alpha=0.1, **MS)
case("FusedConv", IMAGE, w(1, 2, 2, 2), activation="Clip", activation_params=[0.0, 6.0], **MS)
TOKENS, TWO = x(1, 3, 8), {"num_heads": 2, **MS}
case(
    "Attention",
    x(1, 3, 2),
    w(2, 24),
    w(24),
    ints(2),
    x(2, 1, 2, 3, 4),
    x(1, 1, 3, 6),
    outputs=2,
    unidirectional=1,
    qkv_hidden_sizes=[8, 8, 8],
    **TWO,
)
case("MultiHeadAttention", *[TOKENS] * 3, w(24), ints(1, 6), None, HEADS, HEADS, outputs=3, **TWO)
case(
    "GroupQueryAttention",
    *[TOKENS] * 3,
    HEADS,
    HEADS,
    ints(1),
    6,
    w(6, 2),
    w(6, 2),
    ints(1, 3),
    x(1, 1, 3, 6),
    w(2),
    outputs=3,
    kv_num_heads=2,
    do_rotary=1,
    local_window_size=2,
    **TWO,
)
case("GroupQueryAttention", TOKENS, *[None] * 4, ints(1), 3, kv_num_heads=1, **TWO)
case("RotaryEmbedding", TOKENS, ints(1), w(3, 2), w(3, 2), interleaved=1, **TWO)

case("ArrayFeatureExtractor", ROWS, [1], **ML)
case("CategoryMapper", words("a"), cats_strings=["a"], cats_int64s=[1], **ML)
case("LabelEncoder", ROWS, keys_tensor=tensor(1), values_strings=["a"], **ML)
case("OneHotEncoder", ints(2), cats_int64s=[1, 2], **ML)
case("FeatureVectorizer", ROWS, ints(2, 1), inputdimensions=[1, 3], **ML)
case("Imputer", ROWS, imputed_value_floats=[1.0, 2.0], **ML)
case("Scaler", ROWS, offset=[1.0, 2.0], **ML)
case("ZipMap", ROWS, classlabels_strings=["a", "b"], **ML)
LINEAR = {"coefficients": [1.0, 2.0], "post_transform": "PROBIT", **ML}
case("LinearRegressor", ROWS, intercepts=[1.0], **LINEAR)
case("LinearClassifier", ROWS, outputs=2, classlabels_ints=[0, 1], **LINEAR)
SVM = {"support_vectors": [1.0] * 4, "rho": [0.0], "kernel_params": [1.0] * 3, **LINEAR}
case("SVMRegressor", ROWS, n_supports=2, kernel_type="POLY", **SVM)
SVM |= {"vectors_per_class": [1, 1], "prob_a": [1.0], "prob_b": [1.0], "kernel_type": "RBF"}
case("SVMClassifier", ROWS, outputs=2, classlabels_strings=["a", "b"], **SVM)
TREE = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_featureids": [1, 0, 0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
    "nodes_modes": ["BRANCH_NEQ", "LEAF", "LEAF"],
    "nodes_values_as_tensor": tensor(1, 0, 0),
    "base_values": [1.0, 2.0],
    **ML,
}
VOTES = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [1, 1], "weights": [1.0, 2.0]}
for op, prefix, own in [
    ("Regressor", "target", {"n_targets": 2}),
    ("Classifier", "class", {"classlabels_int64s": [0, 1], "outputs": 2}),
]:
    votes = {f"{prefix}_{key}": value for key, value in VOTES.items()}
    case(f"TreeEnsemble{op}", ROWS, **TREE, **votes, **own)
case(
    "TreeEnsemble",
    ROWS,
    n_targets=1,
    tree_roots=[0],
    nodes_featureids=[1],
    nodes_modes=tensor(6, dtype=np.uint8),
    nodes_splits=tensor(0),
    membership_values=tensor(1, 2, np.nan),
    nodes_truenodeids=[0],
    nodes_trueleafs=[1],
    nodes_falsenodeids=[1],
    nodes_falseleafs=[1],
    leaf_targetids=[0, 0],
    leaf_weights=tensor(1, 2),
    post_transform=3,
    **ML,
)

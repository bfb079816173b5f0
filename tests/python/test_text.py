"""Operators on strings, and strings in the operators that only move elements."""

import gc

import numpy as np
import pytest
import yoke

from nets import Net, assert_same, reference, run

WORDS = np.array([["größe", "", "a b"], ["x" * 100, "日本", "größe"]], object)


def words(*items):
    return np.array(items, object)


CASES = {
    "gather": lambda n, x: n.Gather(x, [2, -1, 0], axis=1),
    "concat": lambda n, x: n.Concat(x, WORDS[:1], x, axis=0),
    "where": lambda n, x: n.Where(n.Equal(x, words("größe")), words("same"), x),
    "slice": lambda n, x: n.Slice(x, [-1], [-9], [1], [-2]),
    "transpose": lambda n, x: n.Transpose(x),
    "expand": lambda n, x: n.Expand(x, [2, 1, 1]),
    "identity": lambda n, x: n.Identity(x),
    "folded": lambda n, x: n.StringConcat(x, n.StringConcat(words("a"), WORDS[0])),
    "joined": lambda n, x: n.StringConcat(n.StringConcat(x, x), WORDS[:, :1]),
    "match": lambda n, x: n.RegexFullMatch(x, pattern=r"\p{Han}+|gr.+|"),
    "parts": lambda n, x: n.Transpose(n.StringSplit(x, outputs=2, delimiter="ö")[0]),
    "counts": lambda n, x: n.StringSplit(x, outputs=2)[1],
    "no_cuts": lambda n, x: n.StringSplit(x, outputs=2, maxsplit=0)[0],
}


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    net = Net()
    y = CASES[name](net, net.input(WORDS, ["rows", 3]))
    given = run(net, y)
    gc.collect()  # the result outlives its session
    assert_same(given, reference(net.bytes(y), net.feeds))


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"case_change_action": "UPPER"}, ["ÄRGER", "ΔΥΟ", ""]),
        ({"case_change_action": "LOWER", "stopwords": ["ÄRGER"]}, ["δυο", ""]),
        ({"stopwords": ["ÄRGER", ""], "is_case_sensitive": 1}, ["Ärger", "δυο"]),
        ({"stopwords": ["ärger", "ΔΥΟ", ""], "locale": "de_DE"}, [""]),
    ],
)
def test_normalizer(attributes, expected):
    net = Net()
    y = net.StringNormalizer(net.input(words(["Ärger", "δυο", ""])), **attributes)
    assert run(net, y)[0].tolist() == [expected]


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize("shape", [(40,), (3, 40), (2, 1)])
def test_ngrams_of_words(mode, shape):
    net = Net()
    y = net.TfIdfVectorizer(
        net.input(net.rng.choice(words("a", "b", "c", "d"), shape)),
        mode=mode,
        min_gram_length=1,
        max_gram_length=3,
        max_skip_count=2,
        pool_strings=list("ab" + "abcaaa" + "abc"),
        ngram_counts=[0, 2, 8],
        ngram_indexes=[5, 0, 1, 3, 2, 4],
        weights=[0.5, 1.5, 2.5, 3.5, 4.5, 5.5],
    )
    assert_same(run(net, y), reference(net.bytes(y), net.feeds))


@pytest.mark.parametrize(
    ("op", "attributes", "message"),
    [
        ("RegexFullMatch", {"pattern": "(a"}, "pattern is not valid"),
        ("StringNormalizer", {"locale": "tr_TR"}, "locale tr_TR"),
        ("StringSplit", {"delimiter": "\0"}, "NUL"),
    ],
)
def test_refusals(op, attributes, message):
    net = Net()
    y = getattr(net, op)(net.input(words("a")), **attributes)
    with pytest.raises(yoke.Error, match=message):
        run(net, y)

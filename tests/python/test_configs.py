"""The example deployment files work, and their schema says what the parser does."""

import json
import re
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import yaml
import yoke

from digits import DIGITS

ROOT = Path(__file__).parents[2]
EXAMPLES = [*sorted((ROOT / "configs").glob("*.yaml")), DIGITS / "deploy.yaml"]
SCHEMA = json.loads((ROOT / "configs" / "deployment.schema.json").read_text())
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)

# Each map of fixed keys in the schema, and how to put one in a file.
RECORDS = {
    "file": (SCHEMA, lambda keys: keys),
    "device": (
        SCHEMA["definitions"]["device"]["anyOf"][1],
        lambda keys: {"devices": [{"name": "cpu"} | keys]},
    ),
    "steps": (SCHEMA["definitions"]["steps"], lambda keys: {"preprocess": {"x": keys}}),
}


@pytest.fixture
def complaint(tmp_path):
    """What the parser says of a document, or None if it takes it."""

    def parse(document):
        path = tmp_path / "deploy.yaml"
        path.write_text(json.dumps(document))
        try:
            yoke._options.deploy(path, {})
        except yoke.ConfigError as error:
            return str(error)
        return None

    return parse


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_is_valid_and_reads_the_digits(path):
    VALIDATOR.validate(yaml.safe_load(path.read_text()))
    (probabilities,) = yoke.Session(config=path).run(None, dict(np.load(DIGITS / "samples.npz")))
    np.testing.assert_array_equal(probabilities.argmax(axis=1), np.load(DIGITS / "labels.npy"))


def test_the_schema_is_one():
    VALIDATOR.check_schema(SCHEMA)


@pytest.mark.parametrize(("record", "place"), RECORDS.values(), ids=RECORDS)
def test_the_schema_has_the_parsers_keys_and_words(record, place, complaint):
    keys = re.search(r"The keys are (.*)\.", complaint(place({"?" * 30: 1})))[1]
    assert keys.split(", ") == list(record["properties"])
    for key, rule in record["properties"].items():
        if "enum" in rule:
            words = re.search("expected (.*), got", complaint(place({key: "?"})))[1]
            assert [*re.findall(r"\w+(?=\")", words), None] == rule["enum"]


@pytest.mark.parametrize(("record", "place"), RECORDS.values(), ids=RECORDS)
def test_what_the_schema_allows_the_parser_takes(record, place, complaint):
    scalars = [None, True, -1, 0, 3, 1.5, "", "cpu", "2 GiB", "1.5gb", "1,5 GB"]
    values = scalars
    for _ in range(3):
        values = [*scalars, [], *([value] for value in values), *({"x": value} for value in values)]
    for key in record["properties"]:
        allowed = [place({key: v}) for v in values if VALIDATOR.is_valid(place({key: v}))]
        assert allowed
        assert [said for said in map(complaint, allowed) if said] == []


@pytest.mark.parametrize(
    "text",
    [
        "devices: cpu",
        "devices: [{name: npu, options: {cores: 2, turbo: true}}]",
        "memory: {a: 2GB, b: 512M, c: 4096, d: 1.5 GiB}",
        "cache: false",
        "cache: ~/cache",
        "placement: [{a: cpu}, {b: cpu}]",
        "shapes: {x: [1, 3], y: [[1], [2]], z: []}",
        "preprocess: {x: {mean: 0.5, scale: [1, 2, 3], size: [8, 8]}}",
    ],
)
def test_the_documented_forms_pass_both(text, complaint):
    VALIDATOR.validate(yaml.safe_load(text))
    assert complaint(yaml.safe_load(text)) is None

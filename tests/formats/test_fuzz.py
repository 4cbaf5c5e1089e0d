"""Fuzz tests of the readers. MDPL_FUZZ sets the number of inputs per format."""

import contextlib
import io
import json
import os
import random
import re

import numpy as np
import pytest

import mdpl
from mdpl.formats.arrays.layouts import LAYOUTS
from mdpl.formats.cassandra import tokens as cassandra_tokens
from tests.formats.cassandra.test_cassandra import POMDP
from tests.formats.data_files.helpers import SAMPLES
from tests.formats.helpers import (
    create_random_model,
    get_outcome_table,
    read_content,
    write_to_bytes,
)
from tests.formats.native.test_native import JSON

CASE_COUNT = int(os.environ.get("MDPL_FUZZ", "400"))

NUMBERS = [
    *("0", "1", "2", "0.5", "-1", "1e308", "-1e308", "1e-400", "nan", "inf", "9" * 30, "9" * 5000),
    *("1/0", "1/3", "0,5", "1.000", "²", "٣"),
]
TOKENS = [
    *NUMBERS,
    *":*,;\"'\n\r\t#[]{}()%=\\\0 \ufeff\x85TRO",
    *("uniform", "identity", "reset", "start", "include", "null", "terminal", "\\ud800"),
]
JSON_VALUES = [
    *(None, True, 0, -1, 0.5, 1e308, 10**19, "", "a", "1/3", "9" * 400 + "/1", "\0"),
    *("cell(", "cell()", "cell(0, [)", "cell([], [])"),
    *([], [[]], [1, 2], ["a"], {}, {"a": {}}, {"cell": []}),
]


def mutate_tokens(rng, content):
    tokens = re.findall(rb"[\w.]+|.", content, re.DOTALL)
    for _ in range(rng.randint(1, 3)):
        index = rng.randrange(len(tokens) + 1)
        replacements = [
            [],
            [rng.choice(TOKENS).encode()],
            rng.choices(tokens or [b""], k=2),
            [rng.randbytes(1)],
        ]
        tokens[index : index + rng.choice([0, 1, 1, 1, 9])] = rng.choices(
            replacements, [2, 5, 2, 0.3]
        )[0]
    return b"".join(tokens)


def mutate_json(rng, value):
    """Return a copy of the JSON `value` with one element replaced or deleted, at any depth."""
    if not value or not isinstance(value, list | dict) or rng.random() < 0.1:
        return rng.choice(JSON_VALUES)
    mutated_value, key = (
        value.copy(),
        rng.choice(list(value) if isinstance(value, dict) else range(len(value))),
    )
    mutated_value[key] = mutate_json(rng, value[key])
    if rng.random() < 0.05:
        del mutated_value[key]
    return mutated_value


def generate_cassandra_file(rng, sample):
    lines = [f"states: {rng.choice(['a b', '2', '1'])} actions: {rng.choice(['go', '2'])}"]
    optional_statements = [
        "observations: 2",
        "start: 0",
        "start: .5 .5",
        "start exclude: *",
        "horizon: 3",
        "values: cost",
    ]
    lines += [*rng.sample(optional_statements, 2), "T: * uniform"]
    for _ in range(rng.randint(0, 4)):
        fields = " : ".join(rng.choices(["*", "*", "0", "0", "1"], k=rng.randint(1, 4)))
        numbers = " ".join(rng.choices(NUMBERS[:7], k=rng.choice([1, 1, 2, 4])))
        values = rng.choice([numbers, numbers, "uniform", "identity", "reset"])
        lines.append(f"{rng.choice('TORR')}: {fields} {values}")
    return "\n".join(lines).encode()


def generate_csv(rng, sample):
    cells = {
        "state": "ab",
        "to": "abcA",
        "action": ["go", "", "terminal"],
        "p": ["1", "1", "", *NUMBERS],
        "reward": NUMBERS,
        "cost": NUMBERS,
    }
    columns = ["state", "to", *rng.sample(list(cells)[2:], rng.randint(0, 4))]
    table = [columns] + [[rng.choice(cells[c]) for c in columns] for _ in range(rng.randint(0, 3))]
    return "\n".join(map(rng.choice(",;\t").join, table)).encode()


def generate_json(rng, sample):
    return json.dumps(mutate_json(rng, json.loads(sample))).encode()


def generate_npz(rng, sample):
    arrays, stream = dict(np.load(io.BytesIO(sample))), io.BytesIO()
    name = rng.choice(list(arrays))
    if name == "header":
        arrays[name] = np.frombuffer(generate_json(rng, arrays[name].tobytes()), np.uint8)
    else:
        arrays[name] = np.array(mutate_json(rng, arrays[name].tolist()), dtype=object)
        with contextlib.suppress(ValueError, TypeError, OverflowError), np.errstate(all="ignore"):
            arrays[name] = arrays[name].astype(
                rng.choice(["f8", "f2", "i8", "u8", "i1", "U", "S", "?"])
            )
    np.savez(stream, **arrays)
    return stream.getvalue()


GENERATORS = {
    "cassandra": generate_cassandra_file,
    "csv": generate_csv,
    "json": generate_json,
    "npz": generate_npz,
}


def check_reader(content, name):
    try:
        model = read_content(content, name, ignore_observations=True)
    except mdpl.MdplError as error:
        assert str(error).startswith("error: ")
        return False
    assert model.tensors.transition_matrix.sum(axis=1) == pytest.approx(1)
    assert np.isfinite(model.tensors.choice_rewards).all()
    assert read_content(write_to_bytes(model, "json")[0], "copy.json").states == model.states
    return True


@pytest.mark.parametrize("to", GENERATORS)
def test_reader_returns_valid_model_or_raises_mdpl_error(to):
    samples = [
        write_to_bytes(model, to)[0]
        for model in [read_content(JSON, "m"), *map(create_random_model, range(5))]
    ]
    if to == "cassandra":
        samples.append(f"{POMDP}O: * uniform R: * : a : b : dark 1".encode())
    accepted_count = 0
    for rng in map(random.Random, range(CASE_COUNT)):
        generate_input = rng.choice([mutate_tokens, GENERATORS[to]])
        accepted_count += check_reader(generate_input(rng, rng.choice(samples)), f"input.{to}")
    assert 0 < accepted_count < CASE_COUNT


DATA_SAMPLES = sorted(
    path for path in SAMPLES.iterdir() if path.suffix in (".csv", ".json", ".tra", ".npz")
)
DATA_OPTIONS = [
    *[{}] * 6,
    *({"layout": layout} for layout in LAYOUTS[::2]),
    *({"estimate": True}, {"columns": "state=1,ignore=2"}),
]


def mutate_arrays(rng, content):
    arrays, stream = dict(np.load(io.BytesIO(content))), io.BytesIO()
    name = rng.choice([*arrays, "gamma", "start", "terminal", "states", "s_indices", "a_indices"])
    array = rng.choice(list(arrays.values()))
    with contextlib.suppress(ValueError, TypeError, OverflowError), np.errstate(all="ignore"):
        arrays[name] = rng.choice(
            [
                lambda: np.array(mutate_json(rng, array.tolist())),
                lambda: array.astype(rng.choice(["f2", "i1", "u8", "?", "U", "S", "c8"])),
                lambda: array[rng.choice([0, slice(0), slice(1), None, (..., 0)])].T,
            ]
        )()
    np.savez(stream, **arrays)
    return stream.getvalue()


def mutate_sample(rng, path):
    content = path.read_bytes()
    if path.suffix == ".npz":
        return mutate_arrays(rng, content)
    if path.suffix == ".json" and rng.random() < 0.7:
        return generate_json(rng, content)
    return mutate_tokens(rng, content) if rng.random() < 0.9 else content


def check_data_file(seed, directory):
    """Load a mutated sample, with a mutated companion file. Return whether it is accepted."""
    rng = random.Random(seed)
    sample, options = rng.choice(DATA_SAMPLES), dict(rng.choice(DATA_OPTIONS))
    sibling_paths = sorted(SAMPLES.glob(f"{sample.stem}[._]*"))
    mutated_path = rng.choice(sibling_paths)
    for path in sibling_paths:
        content = mutate_sample(rng, path) if path == mutated_path else path.read_bytes()
        (directory / path.name).write_bytes(content)
        if path.stem == f"{sample.stem}_rewards":
            options["rewards"] = directory / path.name
    if rng.random() < 0.15:
        options["rewards"] = rng.choice(DATA_SAMPLES)
    try:
        model = mdpl.load(directory / sample.name, **options)
    except mdpl.MdplError:
        return False
    assert model.tensors.transition_matrix.sum(axis=1) == pytest.approx(1)
    assert np.isfinite(model.tensors.choice_rewards).all()
    return True


def test_data_file_reader_returns_valid_model_or_raises_mdpl_error(tmp_path):
    assert 0 < sum(check_data_file(seed, tmp_path) for seed in range(CASE_COUNT)) < CASE_COUNT


def test_cassandra_runs_give_same_result_as_single_entries(monkeypatch):
    def read_outcomes(content, run_length):
        monkeypatch.setattr(cassandra_tokens, "RUN_LENGTH", run_length)
        try:
            return get_outcome_table(read_content(content, "m.pomdp", ignore_observations=True))
        except mdpl.MdplError:
            return None

    samples = [write_to_bytes(create_random_model(seed), "cassandra")[0] for seed in range(5)]
    for rng in map(random.Random, range(CASE_COUNT)):
        content = rng.choice([mutate_tokens, generate_cassandra_file])(rng, rng.choice(samples))
        assert read_outcomes(content, 2) == read_outcomes(content, 1), content

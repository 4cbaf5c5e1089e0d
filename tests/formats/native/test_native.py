import io
import json
import zipfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from mdpl.core.objective import Direction, PartialObjective
from mdpl.support import limits
from tests.formats.helpers import get_error_message, read_content, snapshot_model

# Every later release must read these two files: never change them.
JSON = (Path(__file__).parent / "fixtures/version_1.json").read_bytes()
NPZ = (Path(__file__).parent / "fixtures/version_1.npz").read_bytes()


@pytest.mark.parametrize("content", [JSON, NPZ], ids=["json", "npz"])
def test_version_1_files_are_readable(content):
    model, door_state, one_third = read_content(content, "<stdin>"), "cell(0, 0)", Fraction(1, 3)
    assert snapshot_model(model) == {
        "states": [door_state, "cell(0, 1)", "draught"],
        "outcomes": [
            (
                (door_state, "push(1)"),
                {("cell(0, 1)", -3): one_third, ("draught", 0): 2 * one_third},
            ),
            ((door_state, "wait"), {(door_state, Fraction(-1, 12345678901234567891)): 1}),
            (("draught", None), {(door_state, -1): 1}),
        ],
        "start": [1, 0, 0],
        "final": [-8, 0, 0],
        "idle": [0.25, 0.75, 1],
        "settings": (
            PartialObjective(Fraction(1, 2), 2, direction=Direction.MINIMIZE),
            "A corridor",
        ),
        "annotations": ({0: "Door"}, {0: (0, 1.5)}, ("SG",)),
    }
    assert model.states.blocks[0].parameters[1].values.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "install a newer mdpl"),
        ({"format": None}, "unknown variable `format`"),
        ({"gama": 1}, "did you mean `gamma`?"),
        ({"gamma": "high"}, "`gamma` must be a number, got 'high'"),
        ({"states": 10**12}, "`states` must be a list"),
        ({"states": ["a", "a"], "transitions": []}, "2 states are named `a`"),
        ({"attributes": {}}, "`cell(0, 1)` has no action and is not terminal"),
        ({"attributes": {"draught": {"termnal": True}}}, "did you mean `terminal`?"),
        ({"transitions": [["draught", None, "drought", 1, 0]]}, "did you mean `draught`?"),
        ({"transitions": [["draught", None]]}, "transition 1 must be [state, action,"),
    ],
)
def test_json_reader_rejects_invalid_fields(change, message):
    assert message in get_error_message(
        read_content, json.dumps(json.loads(JSON) | change), "m.json"
    )


def test_json_syntax_error_has_location():
    assert "m.json:5:" in get_error_message(
        read_content, JSON.replace(b"0.5,", b"0,5,", 1), "m.json"
    )


def test_json_reader_rejects_deep_nesting():
    assert "not valid JSON" in get_error_message(
        read_content, "[" * 100_000 + "]" * 100_000, "m.json"
    )


def create_npz(**changes):
    stream = io.BytesIO()
    np.savez_compressed(stream, **{**np.load(io.BytesIO(NPZ)), **changes})
    return stream.getvalue()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reward": np.array([{}] * 4)}, "pickled data is not supported"),
        ({"reward": np.zeros(3)}, "differ in length"),
        ({"reward": np.zeros((4, 1))}, "not a one-dimensional array"),
        ({"state": np.array([0, 0, 0, 3])}, "`state` must contain integers from 0 to 2"),
        ({"probability": np.full(4, 0.5)}, "sum to 0.5"),
    ],
)
def test_npz_reader_rejects_invalid_arrays(changes, message):
    assert message in get_error_message(read_content, create_npz(**changes), "m.npz")


def test_npz_reader_checks_size_before_decompression(monkeypatch):
    monkeypatch.setattr(limits, "MAX_NPZ_BYTES", 100_000)
    assert "after decompression" in get_error_message(
        read_content, create_npz(reward=np.zeros(100_000)), "m.npz"
    )


def test_npz_reader_rejects_oversized_shape_header():
    stream = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(NPZ)) as original_archive,
        zipfile.ZipFile(stream, "w") as corrupted_archive,
    ):
        for name in original_archive.namelist():
            corrupted_archive.writestr(
                name,
                original_archive.read(name).replace(
                    b"(4,), }" + b" " * 12, b"(4%s,), }" % (b"0" * 12)
                ),
            )
    assert "bytes after decompression" in get_error_message(
        read_content, stream.getvalue(), "m.npz"
    )

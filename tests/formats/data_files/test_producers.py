"""Files written by other programs must yield the reference values or a specific error."""

import threading
from pathlib import Path

import numpy as np
import pytest

import mdpl
from mdpl.support import isolation
from tests.formats.data_files.helpers import STATES, compute_expected_values, solve_model
from tests.formats.data_files.producers import list_cases
from tests.formats.helpers import get_error_message


@pytest.fixture(autouse=True)
def disable_process_isolation(monkeypatch, tmp_path):
    (is_isolated := threading.Event()).set()
    monkeypatch.setattr(isolation, "_is_isolated", is_isolated)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("case", list_cases(), ids=lambda case: case.name)
def test_file_has_reference_values_or_is_rejected(case):
    for path, content in case.encode_files().items():
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_bytes(content)
    if isinstance(case.expected, list):
        message = get_error_message(mdpl.load, case.input_name, **case.options)
        assert all(fragment in message for fragment in case.expected), message
        return
    model = mdpl.load(case.input_name, **case.options)
    assert set(model.states[3:]) <= {"terminated"}, model.states
    order = list(map(model.states.get_index, STATES)) if "new" in model.states else slice(None)
    assert case.sign * solve_model(model)[order] == compute_expected_values(
        *map(np.array, case.expected)
    )

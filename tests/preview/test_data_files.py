import pytest

from mdpl.api.loader import ModelFile
from mdpl.formats.read_options import ReadOptions
from mdpl.preview import session as session_module
from mdpl.preview.session import PreviewSession
from tests.formats.data_files.helpers import write_files

MATRIX = ",a,b\na,0,1\nb,0,1\n"
REWARDS = "state,reward\na,1\nb,{}\n"


def poll_files_once(session, monkeypatch):
    """Run one iteration of `watch_files`, which ends at its second sleep."""
    sleeps = iter([None])
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(session_module.time, "sleep", lambda seconds: next(sleeps))
        session.watch_files()


@pytest.mark.parametrize(
    ("model_name", "files", "rewards_option", "edited_name", "template"),
    [
        (".", {"go.csv": MATRIX}, None, "rewards.csv", REWARDS),
        ("chain.csv", {"chain.csv": MATRIX}, "r.csv", "r.csv", REWARDS),
        ("m.tra", {"m.tra": "2 2\n0 1 1\n1 1 1\n"}, None, "m.srew", "2 2\n0 1\n1 {}\n"),
    ],
    ids=["directory", "reward file", "explicit files"],
)
def test_preview_reloads_when_any_input_file_changes(
    tmp_path, monkeypatch, model_name, files, rewards_option, edited_name, template
):
    write_files(tmp_path, files | {edited_name: template.format(21)})
    options = ReadOptions(rewards=rewards_option and str(tmp_path / rewards_option))
    session = PreviewSession(ModelFile(str(tmp_path / model_name), options=options), {"gamma": 0.5})
    poll_files_once(session, monkeypatch)
    assert session.version == 0
    assert "42" in session.render_view(None)["table"]  # v(b) = r / (1 − γ)
    write_files(tmp_path, {edited_name: template.format(321)})
    poll_files_once(session, monkeypatch)
    assert "642" in session.render_view(None)["table"]

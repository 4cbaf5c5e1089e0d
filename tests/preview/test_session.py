import mdpl
from mdpl.api.loader import ModelFile
from mdpl.cli.streams import ModelInput
from mdpl.preview.session import PreviewSession


def test_preview_uses_and_states_random_constants_of_seed(tmp_path):
    path = tmp_path / "random.mdp"
    path.write_text("const r ~ uniform(1, 2)\ngamma 1\nterminal T\nstate A\n-> T reward r")
    model_file = ModelInput(str(path), (), False, None, None, None, False, seed=7).open_file()
    view = PreviewSession(model_file, {}).render_view(None)
    expected = mdpl.solve(mdpl.load(path, seed=7)).value("A")
    assert f"{expected:.4f}" in view["table"]
    assert f"Random constants for seed 7: r = {expected:.6g}" in view["table"]


def test_preview_draws_backup_of_finite_horizon(tmp_path):
    (path := tmp_path / "model.mdp").write_text("horizon 3\nstate s\naction go -> s reward 7")
    view = PreviewSession(ModelFile(str(path)), {"view": "backup"}).render_view(None)
    assert "= 7 + 14 = 21" in view["figure"]

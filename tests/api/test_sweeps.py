import json
import pickle

import pytest

import mdpl

LANDLORD_MODEL = """const price = 8
gamma 0.9
start owner
terminal sold
state owner
  action sell -> sold reward price
  action rent -> owner reward 1
"""


def get_breakpoints(sweep):
    return [float(change.at) for change in sweep.changes]


def test_sweep_finds_published_breakpoints_of_four_by_three(run):
    arguments = ["examples/four_by_three.mdp", "--over", "living=-2..-0.01", "--format", "json"]
    breakpoints = [
        change["at"] for change in json.loads(run("sweep", *arguments).stdout)["changes"]
    ]
    for published_breakpoint in (-1.6497, -0.7311, -0.4526, -0.0850, -0.0273):
        assert min(abs(setting - published_breakpoint) for setting in breakpoints) < 1e-4


def test_sweep_locates_breakpoint_in_gamma():
    # 1 / (1 - γ) = 8
    sweep = mdpl.sweep(mdpl.loads(LANDLORD_MODEL), "gamma=0.5..0.99")
    assert get_breakpoints(sweep) == pytest.approx([7 / 8], abs=1e-6)
    assert sweep.changes[0].switches == (("owner", "sell", "rent"),)
    assert [point.start_value for point in sweep.points[::20]] == pytest.approx([8, 100])


def test_sweep_reports_breakpoint_on_grid_point_once():
    assert get_breakpoints(mdpl.sweep(mdpl.loads(LANDLORD_MODEL), "price=0..20")) == pytest.approx(
        [10], abs=1e-4
    )


def test_sweep_ignores_persistent_ties(example):
    # Bold play is optimal for every p below 1/2, whichever stakes tie with it.
    assert mdpl.sweep(mdpl.example("gambler", {"goal": 16}), "p", [0.2, 0.3, 0.4]).changes == ()


def test_sweep_uses_integers_for_size_constant(example):
    sweep = mdpl.sweep(example("gambler"), "goal=2..5")
    assert [point.setting for point in sweep.points] == [2, 3, 4, 5]
    assert "compared in the common states" in sweep.notes[0].message


def test_sweep_supports_horizon(example):
    # With n steps left, renting until the last one and selling then has return n - 1 + 8.
    sweep = mdpl.sweep(mdpl.loads(LANDLORD_MODEL), "horizon=1..4", gamma=1)
    assert [point.start_value for point in sweep.points] == [8, 9, 10, 11]
    assert [(change.low, change.high) for change in sweep.changes] == [(1, 2)]


def test_sweep_warns_of_setting_without_solution():
    model = mdpl.loads("state a\n -> b reward 1\nstate b\n -> a reward -1")
    sweep = mdpl.sweep(model, "gamma=0.5,1")
    assert len(sweep.points) == 1
    assert sweep.notes[0].message.startswith("at gamma = 1, ")


def test_sweep_plot_labels_breakpoint(run, tmp_path):
    options = ["--over", "gamma=0.5..0.99", "--plot", tmp_path / "s.svg"]
    run("sweep", "-", *options, input=LANDLORD_MODEL)
    assert ">0.875<" in (tmp_path / "s.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("over", ["gamma=0.5..0.9", "price=9.5..12"])
def test_sweep_gives_same_result_in_parallel(over, scheduler, monkeypatch):
    def render_sweep(**options):
        return mdpl.sweep(mdpl.loads(LANDLORD_MODEL), over, points=7, **options).report("json")

    serial_report = render_sweep()
    assert render_sweep(scheduler=scheduler) == serial_report
    monkeypatch.setattr("mdpl.analysis.sweeps.costs.PARALLEL_MIN_COST", 0)
    assert render_sweep() == serial_report


def test_rebuild_function_pickles_without_compiled_model(example):
    model = example("gambler")
    pickled_function = pickle.dumps(model.source.get_rebuild_function())
    assert len(pickled_function) < model.tensors.choice_rewards.nbytes
    assert len(pickle.loads(pickled_function)({"goal": 4}).states) == 5


def test_sweep_command_plots_policy_map(run, tmp_path):
    over = ["--over", "gamma=0.5,0.9", "--over", "price=1,5,20"]
    result = run(
        "sweep", "-", *over, "--plot", tmp_path / "m.svg", "--format", "json", input=LANDLORD_MODEL
    )
    points = json.loads(result.stdout)["points"]
    # Renting has the value 1 / (1 - γ): 2 and 10.
    assert [point["start_value"] for point in points] == pytest.approx([2, 5, 20, 10, 10, 20])
    assert [point["policy_number"] for point in points] == [1, 2, 2, 1, 1, 2]
    assert ">owner: sell<" in (tmp_path / "m.svg").read_text(encoding="utf-8")


def test_sweep_command_evaluates_policy(run, tmp_path):
    options = ["--over", "price=2,10", "--policy", "uniform", "--plot", tmp_path / "p.svg"]
    result = run("sweep", "-", *options, "--format", "json", input=LANDLORD_MODEL)
    # v = (price + 1 + 0.9 v) / 2
    values = [point["start_value"] for point in json.loads(result.stdout)["points"]]
    assert values == pytest.approx([3 / 1.1, 11 / 1.1])


def test_sweep_command_rejects_set_of_swept_constant(run):
    result = run("sweep", "-", "--over", "price=2,10", "--set", "price=3", input=LANDLORD_MODEL)
    assert "`price` is both fixed by --set and swept by --over" in result.stderr


def test_sweep_reports_no_sampled_value_of_swept_constant(run):
    text = LANDLORD_MODEL.replace("price = 8", "price in 2..9")
    assert "price = " in run("sweep", "-", "--over", "gamma=0.5,0.6", input=text).output
    assert "price = " not in run("sweep", "-", "--over", "price=2,3", input=text).output


def test_sweep_of_reachability_probability_is_certified():
    sweep = mdpl.sweep(mdpl.example("gambler", {"goal": 4}), "p=0.2,0.4", reach="capital(4)")
    assert [point.start_value for point in sweep.points] == pytest.approx([0.2, 0.4])
    assert sweep.uncertified == ()


def test_sweep_starts_each_solve_from_last_result(monkeypatch):
    start_values = []

    def record_start(model, *, initial, **options):
        start_values.append(initial and initial.start_value)
        return mdpl.solve(model, initial=initial, **options)

    monkeypatch.setattr("mdpl.api.values.solve", record_start)
    mdpl.sweep(mdpl.loads(LANDLORD_MODEL), "price=11,12,13")
    assert start_values == [None, pytest.approx(11), pytest.approx(12)]


def test_sweep_from_horizon_zero(example):
    sweep = mdpl.sweep(example("student"), "horizon=0..1")
    assert sweep.points[0].start_value == 0 and not sweep.changes

"""Lists of hyperparameters, the metrics of runs, reference values, and models that change."""

import csv
import json

import numpy as np
import pytest

import mdpl
from tests.figures.slide_parser import ParsedSlide

BANDIT_TEXT = "gamma 1\nstart S\nterminal T\nstate S\naction lose -> T\naction win -> T reward 1"


def test_combinations_follow_the_order_of_the_options(run):
    options = ("--n", "4,1", "--alpha", "0.5,0.1", "--episodes", 2, "--format", "json")
    result = run("learn", "examples/random_walk.mdp", "--method", "n-step-td,td", *options)
    entries = json.loads(result.stdout)["methods"]
    assert [(entry["method"], entry.get("n"), entry["alpha"]) for entry in entries] == [
        *(("n-step-td", n, alpha) for n in (4, 1) for alpha in ("0.5", "0.1")),
        *(("td", None, alpha) for alpha in ("0.5", "0.1")),
    ]
    assert entries[2]["rms_error"] == entries[4]["rms_error"]  # n = 1 is TD(0), on equal seeds
    assert len(entries[0]["steps"]) == len(entries[0]["optimal_action"]) == 2


def test_result_supports_indices_iteration_and_labels(example):
    learned = mdpl.learn(example("student"), ["sarsa", "q-learning"], alpha=[1, 0.5], episodes=2)
    assert list(learned) == [learned[0], learned[1], learned[2], learned[-1]]
    assert learned["q-learning alpha=0.5"] is learned[3] and len(learned) == 4
    with pytest.raises(mdpl.OptionError, match="'sarsa alpha=1'"):
        learned["sarsa"]
    rows = csv.DictReader(learned.report("csv").splitlines())
    assert {(row["method"], row["alpha"]) for row in rows} == {
        (entry.method, entry.settings["alpha"]) for entry in learned
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method sarsa --lambda 0.5", "--lambda is not an option of the method sarsa"),
        ("--method td,mc --n 2", "--n is not an option of the method td or mc"),
        ("--method sarsa --batch", "--batch is not an option of the method sarsa"),
        ("--method reinforce --epsilon 0.1", "--epsilon is not an option of the method reinforce"),
        ("--explore ucb --epsilon 0.1", "method q-learning with --explore ucb"),
        ("--ucb-c 1", "it is an option of --explore ucb"),
        ("--method sarsa --explore count-based", "SARSA, which is on-policy"),
        ("--method td-lambda --lambda 0,1.5", "from 0 to 1, got `1.5`"),
        ("--method reinforce,sarsa --alpha 2", "from 0 to 1 for the method sarsa, got `2`"),
        ("--method reinforce --beta 2", "--beta must be a number from 0 to 1"),
        ("--method reinforce --alpha 1e999", "--alpha must be a number greater than 0"),
        ("--method td-lambda --trace duch", "did you mean `dutch`"),
        ("--method n-step-td --n 0", "--n must be an integer from 1"),
        ("--method differential-sarsa --gamma 0.9", "requires the average criterion"),
        ("--change 10:p", "must be STEP:NAME=VALUE"),
        ("--change 10:p=1", "no constant `p`"),
        ("--plot a.png --y greedy-value", "requires --evaluate-every N and --x step"),
        ("--y steps", "needs --plot"),
        ("--plot a.png --y step", "did you mean `steps`"),
        ("--plot a.png --x lambda", "--x lambda is neither"),
    ],
)
def test_invalid_option_combination_error_names_options(run, options, message):
    result = run("learn", "examples/student.mdp", "--episodes", 1, *options.split())
    assert result.exit_code == 2 and message in result.stderr


def test_steps_takes_one_value_of_each_hyperparameter(example):
    with pytest.raises(mdpl.OptionError, match="n= takes one value"):
        mdpl.steps(example("student"), "n-step-td", alpha=0.5, n="1,2")


def test_optimal_action_metric_measures_first_decision():
    text = BANDIT_TEXT.replace("start S", "start A") + "\nstate A\n-> S"
    learned = mdpl.learn(mdpl.loads(text), epsilon=0.5, episodes=20, runs=30)
    assert learned.optimal_action == pytest.approx(learned.returns)  # only `win` has a reward
    assert 0.5 < learned.optimal_action.mean() < 0.9 and set(learned.steps) == {2}


def test_constant_epsilon_is_compared_with_best_soft_policy():
    # With ε = 0.4, B has value 0.8 × 10 − 0.2 × 30 = 2, so the best soft policy selects `sure`.
    text = "gamma 1\nstart A\nterminal T\nstate A\naction sure -> T reward 5\naction on -> B"
    model = mdpl.loads(f"{text}\nstate B\naction win -> T reward 10\naction fall -> T reward -30")
    learned = mdpl.learn(model, "expected-sarsa", epsilon=0.4, alpha=1, episodes=300)
    assert learned.reference_return == pytest.approx(0.8 * 5 + 0.2 * 2)
    assert learned.reference_solution.action_values("A") == pytest.approx({"sure": 5, "on": 2})
    assert learned.rms_error[-1] == pytest.approx(0, abs=1e-6) and learned.optimal_return == 10
    assert learned.report().startswith("The greedy policy of expected-sarsa is not optimal.\n")
    assert next(iter(json.loads(learned.report("json")).items())) == ("is_optimal", False)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_suboptimal_policy_is_reported_at_any_scale(scale):
    model = mdpl.loads(
        BANDIT_TEXT.replace("lose -> T", f"lose -> T reward {0.999 * scale}") + f"*{scale}"
    )
    learned = mdpl.learn(model, epsilon=0, episodes=1, runs=20)  # keeps the first action tried
    assert 0 < learned.suboptimal_runs.sum() < 20
    assert learned.suboptimal_runs.tolist() == (learned.greedy_returns < 0.9995 * scale).tolist()


def test_greedy_curve_has_the_true_value_at_each_interval():
    # Sweeping goes through the pairs in order. The greedy policy is uniform, with the value
    # (1 + 3) / 2, until the first update makes it select `small`, and the second `large`.
    text = "report cost\ngamma 1\nstart S\nterminal T\nstate S\naction small -> T cost -1"
    model = mdpl.loads(f"{text}\naction large -> T cost -3")
    learned = mdpl.learn(model, "uniform-sweeping", episodes=3, runs=2, evaluate_every=1)
    steps, values, _ = learned.greedy_curve
    assert steps.tolist() == [0, 1, 2, 3] and values == pytest.approx([-2, -1, -3, -3])
    [record] = json.loads(learned.report("json"))["methods"]
    assert record["greedy_start_values"] == pytest.approx(values)
    assert "time step  greedy policy's true value" in learned.report()
    assert "true start cost of the greedy policy" in ParsedSlide(mdpl.plot(learned)).texts


def test_labels_show_a_long_decimal_as_its_unit_fraction():
    learned = mdpl.learn(mdpl.loads(BANDIT_TEXT), alpha="1/4096,1/64,1/2", episodes=1)
    assert {"α = 1/4096", "α = 1/64", "α = 0.5"} <= set(ParsedSlide(mdpl.plot(learned)).texts)
    assert {"1/4096", "1/2"} <= set(ParsedSlide(mdpl.plot(learned, x="alpha")).texts)


def test_evaluation_does_not_change_a_run(example):
    expected, actual = (
        mdpl.learn(example("student"), episodes=20, evaluate_every=interval)
        for interval in (None, 3)
    )
    assert actual.q.tolist() == expected.q.tolist() and expected.greedy_curve is None


@pytest.mark.parametrize(
    ("x", "texts"),
    [
        ("episode", {"steps per episode", "α = 0.1, ε = 0", "α = 1, ε = 0.5"}),
        ("step", {"time step", "reward per step", "episodes completed"}),
        ("alpha", {"α", "ε = 0", "ε = 0.5", "cumulative reward"}),
    ],
)
def test_plot_shows_every_metric_on_each_axis(x, texts):
    options = {"alpha": [0.1, 1], "epsilon": [0, 0.5], "episodes": 5, "runs": 2}
    learned = mdpl.learn(mdpl.loads(BANDIT_TEXT), **options)
    y = "return,steps,rms-error,optimal-action,cumulative-reward"
    assert texts <= set(ParsedSlide(mdpl.plot(learned, x=x, y=y)).texts)


@pytest.mark.parametrize("output_format", ["table", "csv"])
def test_average_reward_learner_has_a_value_table(run, output_format):
    command = "learn examples/recycling_robot.mdp --method differential-sarsa --episodes 1"
    result = run(*command.split(), "--max-steps", 9, "--format", output_format, "--states", "low")
    assert result.exit_code == 0 and "low" in result.stdout


@pytest.mark.parametrize(
    "options", [{"initial": 10**400}, {"initial": np.array(["a", "b"])}, {"kappa": f"{10**400}/1"}]
)
def test_learn_rejects_non_finite_option(options):
    with pytest.raises(mdpl.OptionError, match=r"must be a (finite )?number"):
        mdpl.learn(mdpl.loads(BANDIT_TEXT), "dyna-q-plus", episodes=1, **options)

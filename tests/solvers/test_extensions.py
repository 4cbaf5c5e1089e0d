"""Checks metrics, stages, games, constraints and temperatures against dense NumPy solvers."""

import json
from fractions import Fraction

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import linprog
from scipy.special import logsumexp, softmax

import mdpl

STATE_COUNT, ACTION_COUNT, HORIZON = 6, 3, 5
SEEDS = range(2)
CRITERIA = [{"gamma": 0.9}, {"gamma": 1}, {"horizon": HORIZON}]
TEMPLATE = """
const W = {W}
const R = {R}
const C = {C}
start s(0)
{declarations}
state s(i in 0..6)
  terminal if i == 6
  {attribute}
  action a(k in 0..2)
    reward R[i][k]
    metric fuel = C[0][i][k]
    draw j in 0..6 weight W[i][k][j]
    metric wear = C[1][i][k] * (j == 0)
    -> s(j)
"""


class RandomProblem:
    """A random dense MDP in which every action can terminate, unless `has_exit` is false."""

    def __init__(self, seed, has_exit=True):
        rng, shape = np.random.default_rng(seed), (STATE_COUNT, ACTION_COUNT)
        weights = rng.integers(1, 9, (*shape, STATE_COUNT + 1))
        weights[..., -1] *= has_exit
        self.R, metric_rewards = rng.integers(-90, 90, shape), rng.integers(0, 90, (2, *shape))
        self.P = (weights / weights.sum(axis=2, keepdims=True))[..., :-1]
        self.metrics = {"fuel": metric_rewards[0], "wear": metric_rewards[1] * self.P[..., 0]}
        self._arrays = {"W": weights.tolist(), "R": self.R.tolist(), "C": metric_rewards.tolist()}

    def compile_model(self, declarations="", attribute=""):
        return mdpl.loads(
            TEMPLATE.format(declarations=declarations, attribute=attribute, **self._arrays)
        )

    def iterate_values(self, aggregate, gamma=1, horizon=600):
        """Run `horizon` backups with `aggregate`, which maps q to (values, policy).

        Return the values, the policy, and the total of each metric from state 0.
        """
        values, metric_totals = (
            np.zeros(STATE_COUNT),
            dict.fromkeys(self.metrics, np.zeros(STATE_COUNT)),
        )
        for _ in range(horizon):
            values, policy = aggregate(self.R + gamma * self.P @ values)
            for name, metric_rewards in self.metrics.items():
                metric_totals[name] = (
                    policy * (metric_rewards + gamma * self.P @ metric_totals[name])
                ).sum(axis=1)
        return values, policy, {name: total[0] for name, total in metric_totals.items()}

    def solve_occupancy_program(self, bounds, gamma=1, horizon=None, average=False, target=None):
        """Solve the occupancy-measure LP subject to fuel <= `bounds[0]` and wear >= `bounds[1]`."""
        stage_count, outflow = horizon or 1, np.kron(np.eye(STATE_COUNT), np.ones(ACTION_COUNT))
        shift = np.eye(stage_count, k=-1) if horizon else np.eye(1)
        inflow = np.kron(shift, gamma * self.P.reshape(-1, STATE_COUNT).T)
        flow, source = (
            np.kron(np.eye(stage_count), outflow) - inflow,
            np.eye(stage_count * STATE_COUNT)[0],
        )
        if average:
            flow, source = np.vstack([flow, np.ones(flow.shape[1])]), np.eye(STATE_COUNT + 1)[-1]
        rows = [self.R if target is None else target, self.metrics["fuel"], -self.metrics["wear"]]
        objective, *constraints = (np.tile(row.ravel(), stage_count) for row in rows)
        return linprog(-objective, constraints, [bounds[0], -bounds[1]], flow, source)


def select_actions(q, signs=1):
    actions = (np.reshape(signs, (-1, 1)) * q).argmax(axis=1)
    return q[np.arange(len(q)), actions], np.eye(q.shape[1])[actions]


def assert_result_matches(result, values, policy, metrics):
    assert result.error_bound <= 1e-6
    assert result.values[:-1].astype(float) == approx(values, abs=result.error_bound + 1e-10)
    assert result.policy.astype(float) == approx(policy.ravel(), abs=1e-6)
    assert result.metrics == approx(metrics, abs=1e-5)
    assert result.notes == ()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("criterion", CRITERIA)
def test_metrics_match_value_iteration(seed, criterion):
    problem = RandomProblem(seed)
    model, expected = problem.compile_model(), problem.iterate_values(select_actions, **criterion)
    assert_result_matches(mdpl.solve(model, **criterion), *expected)
    assert_result_matches(mdpl.solve(model, exact=True, **criterion), *expected)
    uniform_result = problem.iterate_values(lambda q: (q.mean(axis=1), 0 * q + 1 / 3), **criterion)
    assert_result_matches(mdpl.evaluate(model, "uniform", **criterion), *uniform_result)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("criterion", CRITERIA)
def test_game_matches_shapley_iteration(seed, criterion):
    problem = RandomProblem(seed)
    model = problem.compile_model(attribute="minimize if i % 2 == 1")
    expected = problem.iterate_values(lambda q: select_actions(q, [1, -1] * 3), **criterion)
    assert_result_matches(mdpl.solve(model, **criterion), *expected)
    assert_result_matches(mdpl.solve(model, exact=True, **criterion), *expected)
    evaluation = mdpl.evaluate(model, "optimal", **criterion)
    assert_result_matches(evaluation, *expected)
    assert (evaluation.greedy == (evaluation.policy == 1)).all()
    assert evaluation.best_q == approx(evaluation.values)
    assert mdpl.simulate(model, "optimal", **criterion).exact_value == approx(expected[0][0])
    assert mdpl.analyze(model, **criterion).return_mean == approx(expected[0][0])


@pytest.mark.parametrize("seed", SEEDS)
def test_strategy_iteration_needs_no_estimate(seed, monkeypatch):
    monkeypatch.setattr("mdpl.solvers.games.estimate_game_values", lambda mdp, *_: np.zeros(7))
    problem = RandomProblem(seed)
    model = problem.compile_model(attribute="minimize if i % 2 == 1")
    expected = problem.iterate_values(lambda q: select_actions(q, [1, -1] * 3))
    assert_result_matches(mdpl.solve(model, gamma=1), *expected)


@pytest.mark.parametrize("temperature", [0.01, 20])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_temperature_matches_soft_value_iteration(temperature, criterion):
    def aggregate(q):
        return temperature * logsumexp(q / temperature, axis=1), softmax(q / temperature, axis=1)

    problem = RandomProblem(4)
    result = mdpl.solve(problem.compile_model(), temperature=temperature, **criterion)
    assert_result_matches(result, *problem.iterate_values(aggregate, **criterion))


def test_temperature_bound_stays_small_over_a_long_horizon():
    result = mdpl.solve(
        mdpl.loads("state s\n action a(k in 0..1) -> s"), horizon=200, temperature=1
    )
    assert abs(result.value("s") - 200 * np.log(2)) <= result.error_bound < 1e-9


def test_temperature_at_gamma_1_is_finite_only_if_cycles_cost_more_than_their_entropy():
    model = mdpl.loads("terminal t\nstate s\n action a(k in 0..1) -> s cost 1\n action b -> t")
    expected = -np.log(1 - 2 / np.e)  # z = 2 z / e + 1, for z = exp(v)
    assert mdpl.solve(model, gamma=1, temperature=1).value("s") == approx(expected, abs=1e-9)
    with pytest.raises(mdpl.NoAnswerError, match=r"temperature=2.* gamma 1"):
        mdpl.solve(model, gamma=1, temperature=2)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("criterion", [*CRITERIA, {"average": True}])
def test_constraints_match_occupancy_program(seed, criterion):
    problem = RandomProblem(seed, has_exit="average" not in criterion)
    uniform_result = mdpl.evaluate(problem.compile_model(), "uniform", **criterion).metrics
    bounds = round(0.9 * uniform_result["fuel"], 3), round(uniform_result["wear"], 3)
    model = problem.compile_model("constraint fuel <= {}\nconstraint wear >= {}".format(*bounds))
    result = mdpl.solve(model, **criterion)
    expected = problem.solve_occupancy_program(bounds, **criterion)
    assert result.start_value == approx(-expected.fun, abs=1e-6)
    assert (result.error_bound <= 1e-6, result.notes) == (True, ())
    assert result.metrics["fuel"] <= bounds[0] + 1e-6
    assert result.metrics["wear"] >= bounds[1] - 1e-6
    prices = expected.ineqlin.marginals * [-1, 1]
    assert list(result.shadow_prices.values()) == approx(prices, abs=1e-5)
    assert mdpl.analyze(model, **criterion).return_mean == approx(-expected.fun, abs=1e-5)


def test_infeasible_constraint_reports_best_attainable_value():
    problem = RandomProblem(0)
    min_fuel = problem.solve_occupancy_program([1e9, 0], 0.9, target=-problem.metrics["fuel"]).fun
    with pytest.raises(mdpl.NoAnswerError, match="`fuel <= 1`") as raised:
        mdpl.solve(problem.compile_model("constraint fuel <= 1"), gamma=0.9)
    assert float(raised.value.diagnostics[0].message.split()[-1]) == approx(min_fuel)


@pytest.mark.parametrize("bound", [0, 1e-9, 0.05, 0.1, 1])
def test_chance_constraint_ignores_improper_policies(bound):
    source_text = f"""start s\nterminal t\nconstraint risk <= {bound}
        state s
          action wait -> s cost 1
          action fast
            metric risk = 0.1
            -> t cost 1
          action slow -> t cost 5"""
    result, fraction = mdpl.solve(mdpl.loads(source_text), gamma=1), min(bound / 0.1, 1)
    assert result.start_value == approx(4 * fraction - 5, abs=1e-12)
    assert result.action_probabilities("s").get("fast", 0) == approx(fraction, rel=1e-6)


SEASONAL_SOURCE = """
const prices = [3, 5, 2, 8]
const price = prices[stage]
def chance(k) = (k + stage) / 8
horizon 4
start s(2)
state s(n in 0..3)
  terminal if n == 0 and stage == 2
  final reward n * stage / 4
  action sell(k in 0..min(n, stage + 1))
    metric sold = k
    draw x ~ bernoulli(chance(k))
    -> s(min(n - k + x, 3)) reward price * k
policy late
  in s(n) take sell(min(n, stage // 2))
"""


def solve_seasonal_model(get_sales):
    stages = [[Fraction(stock) for stock in range(4)]]
    for stage in reversed(range(4)):

        def compute_q(stock, sale_count, stage=stage):
            probability, values = Fraction(sale_count + stage, 8), stages[0]
            return (
                [3, 5, 2, 8][stage] * sale_count
                + probability * values[min(stock - sale_count + 1, 3)]
                + (1 - probability) * values[stock - sale_count]
            )

        values = [
            max(compute_q(stock, sale_count) for sale_count in get_sales(stock, stage))
            for stock in range(4)
        ]
        stages.insert(0, [0 if stage == 2 else values[0], *values[1:]])
    return stages


def test_stage_matches_backward_induction(run, tmp_path):
    model = mdpl.loads(SEASONAL_SOURCE)
    expected = solve_seasonal_model(lambda n, stage: range(min(n, stage + 1) + 1))
    for stage in range(5):
        assert mdpl.solve(model, stage=stage, exact=True).values.tolist() == expected[stage]
    result = mdpl.solve(model, stage="all")
    assert [x.values.tolist() for x in result.stages] == expected[:4]
    assert [len(x.action_values("s(3)")) for x in result.stages] == [2, 3, 4, 4]
    (path := tmp_path / "policy.json").write_text(
        run("solve", "-", "--stage", "all", "--format", "json", input=SEASONAL_SOURCE).stdout
    )
    for policy in ("optimal", result, path):
        evaluation = mdpl.evaluate(model, policy)
        assert (evaluation.is_optimal, evaluation.metrics) == (True, result.metrics)
    late_values = solve_seasonal_model(lambda n, stage: [min(n, stage // 2)])
    assert mdpl.evaluate(model, "late").values.tolist() == late_values[0]
    assert mdpl.evaluate(model, "late", epsilon=1).values == approx(mdpl.evaluate(model).values)


@pytest.mark.parametrize("attribute", ["", "minimize if (i + TIME) % 2 == 0"])
def test_stage_matches_unrolled_model(attribute):
    body = f"""
      {attribute}
      action a(k in 0..1)
        metric effort = k * TIME
        draw j ~ binomial(3, (1 + k + i) / 7)
        -> s(j NEXT) reward sin(i + TIME) + k * j / 3"""
    declarations = "" if attribute else "constraint effort <= 2\n"
    staged_source = f"{declarations}start s(0)\nstate s(i in 0..3){body}".replace("NEXT", "")
    unrolled_source = (
        f"{declarations}start s(0, 0)\nstate s(i in 0..3, t in 0..5)\n terminal if t == 5{body}"
    )
    actual = mdpl.solve(mdpl.loads(staged_source.replace("TIME", "stage")), horizon=5, gamma=0.9)
    unrolled_source = unrolled_source.replace("NEXT", ", t + 1").replace("TIME", "t")
    expected = mdpl.solve(mdpl.loads(unrolled_source), gamma=0.9)
    assert actual.start_value == approx(expected.start_value)
    assert actual.metrics == approx(expected.metrics)


def test_analyze_follows_a_cohort_through_stages():
    source_text = """horizon 3\nstart s\nterminal dead\nstate s\n final reward stage\n reward 1
        (stage + 1) / 10 -> dead\n 1 - (stage + 1) / 10 -> s"""
    analysis = mdpl.analyze(mdpl.loads(source_text))
    returns, probabilities = np.array([1, 2, 3, 6]), [0.1, 0.18, 0.216, 0.504]
    mean = returns @ probabilities
    assert analysis.transient[:, 1] == approx([1, 0.9, 0.72, 0.504])
    assert analysis.return_mean == approx(mean)
    assert analysis.return_std**2 == approx((returns - mean) ** 2 @ probabilities)
    assert (analysis.quantiles[0.25], analysis.stationary) == (2, None)
    with pytest.raises(mdpl.OptionError, match="`analyze` does not support `stage` in `terminal`"):
        mdpl.analyze(mdpl.loads(SEASONAL_SOURCE))


def test_error_names_its_stage():
    for function in (mdpl.solve, mdpl.check):
        with pytest.raises(mdpl.ModelError, match=r"at stage 4, .*index 4 is out of range"):
            function(mdpl.loads(SEASONAL_SOURCE), horizon=5)


def test_extension_keywords_remain_valid_identifiers():
    source_text = """const metric = 0.25\nconst constraint = 0.25\nconst minimize = 0.25\ngamma 0
        state s(stage in 0..1)
          metric -> s(0) reward stage
          constraint if true else 0 -> s(0)
          minimize -> s(0)
          minimize if true else 0 -> s(0)"""
    assert mdpl.solve(mdpl.loads(source_text)).values.tolist() == [0, 0.25]
    assert mdpl.loads("state s(x in {stage, b})\n -> s(stage)").extensions == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("start s\nconstraint x <= 1\nstate s\n minimize\n metric x = 1\n -> s", "in a game"),
        ("start s\nconstraint fuels <= 1\nstate s\n metric fuel = 1\n -> s", "unknown metric"),
        ("constraint x <= 1\nstate s\n metric x = 1\n -> s", "requires `start`"),
        ("constraint x < 1\nstate s\n -> s", "`<=` or `>=`"),
        ("state s\n metric reward = 1\n -> s", "reserved"),
        ("state s\n metric x 1\n -> s", "metric NAME = VALUE"),
        ("state s(i in 0..1)\n metric x = 1 / i\n -> s(i)", "division by zero"),
        ("state s\n -> s\n metric x = 1", "`metric` cannot follow"),
        ("grid\n | S . |\n metric x = 1", "`metric` must be inside"),
        ("minimize\nstate s\n -> s", "`minimize` must be inside"),
        ("state s(i in 0..stage)\n -> s(0)", "members of `s` cannot depend on `stage`"),
        ("gamma 1 / (1 + stage)\nstate s\n -> s", "`gamma` cannot depend"),
        ("keep reachable\nstart s(0)\nstate s(i in 0..9)\n -> s(stage)", "keep reachable"),
        ("gamma 0.5\nstate s\n -> s reward stage", "`stage` requires a finite horizon"),
    ],
)
def test_invalid_model_raises(text, message):
    with pytest.raises(mdpl.ModelError, match=message):
        mdpl.solve(mdpl.loads(text))


def test_game_that_can_cycle_raises_at_gamma_1():
    model = mdpl.loads("terminal t\nstate s\n minimize\n action a -> s\n action b -> t reward 1")
    with pytest.raises(
        mdpl.NoAnswerError, match=r"`minimize`.* gamma 1 .* `s` is in an end component"
    ):
        mdpl.solve(model, gamma=1)


def test_tic_tac_toe_is_a_draw():
    source_text = """
        const lines = [[0,1,2], [3,4,5], [6,7,8], [0,3,6], [1,4,7], [2,5,8], [0,4,8], [2,4,6]]
        def wins(b, p) = any(all(b[i] == p for i in line) for line in lines)
        keep reachable
        start board([0 for i in 0..8])
        state board(b[9] in -1..1)
          let p = 1 if sum(b) == 0 else -1
          terminal if wins(b, 1) or wins(b, -1) or all(x != 0 for x in b)
          minimize if p == -1
          action play(k in 0..8) if b[k] == 0
            let c = [p if i == k else b[i] for i in 0..8]
            -> board(c) reward p * wins(c, p)"""
    result = mdpl.solve(mdpl.loads(source_text), gamma=1)
    assert (len(result.values), result.start_value, result.notes) == (5478, 0, ())
    assert result.greedy_actions("board([1, 0, 0, 0, 0, 0, 0, 0, 0])") == ["play(4)"]


def test_sweep_reports_metrics_and_plots_one_against_another(run, example, tmp_path):
    arguments = ["--over", "budget=0.3,0.6", "--format", "json", "--x", "energy", "--y", "lost"]
    source_text, path = run("examples", "battery").stdout, tmp_path / "plot.svg"
    points = json.loads(run("sweep", "-", *arguments, "--plot", path, input=source_text).stdout)[
        "points"
    ]
    assert [point["metrics"]["energy"] for point in points] == approx([0.3, 0.6])
    assert points[0]["metrics"]["lost"] > points[1]["metrics"]["lost"]
    assert ">energy<" in path.read_text()


def test_sweep_of_game_is_not_certified():
    source_text = (
        "const x = 0\nterminal t\nstate s\n minimize\n action a -> t\n action b -> t reward x"
    )
    sweep = mdpl.sweep(mdpl.loads(source_text), "x=-1..2", gamma=1, points=2)
    assert [change.switches for change in sweep.changes] == [(("s", "b", "a"),)]
    assert float(sweep.changes[0].at) == approx(0, abs=1e-5)
    assert sweep.uncertified

"""Compares factored draws with the exact model, which is not factored, and with derivations."""

import random
from collections import Counter

import numpy as np
import pytest
from scipy import stats

import mdpl
from mdpl.compiler.factoring.row_table import MISSING_INDEX, HashTable, RowTable
from mdpl.graph.search import search_breadth_first
from tests.compiler.helpers import compile_model, get_error_messages, tabulate_choices

DRAWS = [
    "bernoulli(0.3)",
    "binomial(2, 0.25)",
    "binomial({0}, 1 / (2 + {1}))",
    "{{0: 0.5, 2: 0.5}}",
]
EXPRESSIONS = [
    *("{0}", "{0} + {1} - {2}", "{0} - ({1} - {2})", "{0} * {1}", "max({0} + {1} - {2}, 0)"),
    *("[{0}, {1}][1]", "cap({0} + {1}, {2})", "({0} // {1} if {1} > 0 and {2} else 1)"),
    *("sum(z + {0} for z in [{1}, {2}])", "sum({0} * z for z in 0..2 if z != 1)"),
    *("sum(z for z in 0..2 if z <= {0})", "any(z == 0 or 1 / {0} > 2 for z in [{0}, {1}])"),
    *("first([{0} + z for z in 0..1])", "{0} + {1} + {0} + {1}"),
]


def generate_model(rng):
    names, lines = ["x", "y", "k"], []

    def generate_expression():
        return rng.choice(EXPRESSIONS).format(*rng.choices(names, range(1, len(names) + 1), k=3))

    def generate_outcome():
        common_term = rng.choice(
            ["", "- 2 * k", "+ x / 3", f"- 3 * (x + {names[-1]} - {names[-2]})"]
        )
        arguments = f"({generate_expression()}) % 3, ({generate_expression()}) % 2"
        return f"-> s({arguments}) reward ({generate_expression()}) {common_term}"

    for index in range(rng.randrange(2, 6)):
        distribution = rng.choice(DRAWS).format(*rng.choices(["x", "y", "k"], k=2))
        steps = [f"draw v{index} ~ {distribution}"] * 3 + [
            f"let v{index} = {generate_expression()}",
            f"cost {generate_expression()}\nlet v{index} = {rng.choice(names)}",
        ]
        lines.append(rng.choice(steps))
        names.append(f"v{index}")
    if rng.random() < 0.3:
        lines.append(f"when ({generate_expression()}) > 1 {generate_outcome()}\notherwise")
    header = """def cap(a, b) = min(a, b + 1)\ndef first(items) = items[0]
    state s(x in 0..2, y in 0..1)\naction go(k in 0..1)"""
    return "\n".join([header, *lines, generate_outcome()])


def sum_by_outcome(outcomes):
    totals = Counter()
    for successor, probability, reward in outcomes:
        totals[successor, round(float(reward), 9)] += float(probability)
    return dict(totals)


@pytest.mark.parametrize("seed", range(40))
def test_factored_model_equals_exact_model(seed, tiny_chunks):
    model = compile_model(generate_model(random.Random(seed)))
    actual, expected = model.tensors, model.exact.tensors.convert_to_float()
    values = np.random.default_rng(0).random(6)
    assert actual.choice_rewards == pytest.approx(expected.choice_rewards)
    assert actual.compute_expectation(values) == pytest.approx(expected.compute_expectation(values))
    assert actual.transition_matrix.toarray() == pytest.approx(expected.transition_matrix.toarray())
    assert_graph_has_exact_outcomes(model)


def assert_graph_has_exact_outcomes(model):
    graph, outcomes = model.outcome_graph, model.exact.outcomes
    for choice in range(model.tensors.choice_count):
        expected_outcomes = outcomes.list_outcomes(choice)
        paths = zip(*graph.expand_choice(choice, len(model.states))[:3], strict=True)
        assert sum_by_outcome(paths) == pytest.approx(sum_by_outcome(expected_outcomes))


@pytest.mark.parametrize("seed", range(16))
def test_sampled_sum_has_exact_outcomes(seed, tiny_chunks):
    rng = random.Random(seed)
    signs = rng.choices("+-", k=2)
    terms = rng.sample(["a * a", "x * b", "7 * c", f"(a {signs[0]} b) ** 2"], 2)
    model = compile_model(f"""
        state s(x in 0..3)
          {rng.choice(["", "draw first ~ bernoulli(0.5)\ncost first"])}
          draw a ~ binomial(x, 0.25)
          draw b ~ binomial(3 - x, {rng.choice([0.5, 1])})
          draw c ~ binomial(2, 0.75)
          let total = x + a {signs[0]} b {signs[1]} c
          {rng.choice(["let last = 0", "draw last in 0..1"])}
          0.5 -> s((total * (1 + last)) % 4) reward {" + ".join(terms)} + total * total
          0.5 -> s(0) reward {" + ".join(terms)}""")
    assert_graph_has_exact_outcomes(model)


@pytest.mark.parametrize("horizon", [None, 3])
def test_reward_of_summed_draw_is_sampled_with_its_successor(horizon):
    model = compile_model("""
        gamma 0.5
        start s(30)
        state s(x in 0..60)
          draw arrivals ~ binomial(60 - x, 0.25)
          draw departures ~ binomial(x, 0.25)
          -> s(x + arrivals - departures) reward 100 * arrivals + departures""")
    assert model.outcome_graph.transitions.entry_count < 3 * model.tensors.entry_count
    simulation = mdpl.simulate(model, horizon=horizon, episodes=50)
    batches = list(simulation.sample_steps())
    rewards = np.concatenate([steps.rewards for steps in batches])
    changes = np.concatenate([steps.successors % 61 - steps.choices % 61 for steps in batches])
    arrivals, departures = np.divmod(rewards, 100)
    assert changes.tolist() == (arrivals - departures).tolist()
    # By symmetry the mean of x stays 30, so each draw has mean 7.5; its deviation is below 3.
    assert [arrivals.mean(), departures.mean()] == pytest.approx([7.5, 7.5], abs=1)


def generate_components(component_count):
    """Return the source of `component_count` independent bits with flip probability 0.1."""
    return "\n".join(
        [
            f"state s(on[{component_count}] in 0..1)\nreward sum(on)",
            *(f"draw d{i} ~ bernoulli(0.1)" for i in range(component_count)),
            f"let flips = [{', '.join(f'd{i}' for i in range(component_count))}]",
            f"-> s([(on[i] + flips[i]) % 2 for i in 0..{component_count - 1}])",
        ]
    )


def test_independent_draws_have_one_factor_each():
    mdp = compile_model(generate_components(15)).tensors
    assert mdp.is_factored
    assert mdp.entry_count == 15 * 2**15 * 2
    # Each of k active components stays active with 0.9, and each other one starts with 0.1.
    active_counts = mdp.choice_rewards
    assert mdp.compute_expectation(active_counts) == pytest.approx(
        0.9 * active_counts + 0.1 * (15 - active_counts)
    )


def test_post_decision_state_is_shared_without_let(tiny_chunks):
    model = compile_model("""
        state s(stock in 0..9)
          action order(k in 0..9 - stock)
            draw demand ~ poisson(3)
            -> s(max(stock - demand + k, 0)) reward 5 * min(stock + k, demand) - 2 * k""")
    assert (model.tensors.choice_count, model.tensors.distribution_count) == (55, 10)
    reward, _ = tabulate_choices(model)["s(0)", "order(1)"]
    assert reward == pytest.approx(5 * stats.poisson.sf(0, 3) - 2)


@pytest.mark.parametrize("trial_count", [3, 40_000], ids=["narrow", "wide"])
def test_sum_of_count_draws_is_convolved(trial_count):
    # n - Binomial(n, 0.75) is Binomial(n, 0.25), so the total is Binomial(3n + k, 0.25).
    model = compile_model(f"""
        state s(k in 0..5)
          draw a ~ binomial({trial_count} + k, 0.25)
          draw b ~ binomial({trial_count}, 0.75)
          let rest = {trial_count} - b
          cost 2 * b
          draw c ~ binomial({trial_count}, 0.25)
          -> total(a + rest + c)
        state total(n in 0..{3 * trial_count + 5})
          terminal""")
    counts = np.arange(3 * trial_count + 6)
    expected = stats.binom.pmf(counts, 3 * trial_count + np.arange(6)[:, None], 0.25)
    assert np.allclose(model.tensors.transition_matrix.toarray()[:, 6:], expected, 1e-8, 1e-200)
    assert model.tensors.choice_rewards == pytest.approx([-1.5 * trial_count] * 6)


def test_inexact_variable_is_keyed_by_its_inputs(tiny_chunks):
    model = compile_model("""
        state s(x in 0..19)
          let p = exp(-(x % 4))
          draw n ~ binomial(9, p)
          -> s(n) reward n""")
    assert model.tensors.choice_rewards == pytest.approx(9 * np.exp(-(np.arange(20) % 4)))


def test_error_after_draw_is_counted_in_every_choice(tiny_chunks):
    [message] = get_error_messages("""
        state s(x in 0..19)
          draw a in 0..4
          draw b in 0..4
          -> s(x % 2 + 5 * a + b)""")
    assert "state `s(0)` (and 19 more) has successor `s(20)`" in message


def test_row_table_agrees_with_dict():
    rng, table, expected = np.random.default_rng(0), RowTable(), {}
    for scale in 0, 1, 1, 3, 2**40, 1:  # the box grows twice, and then hashing takes over
        keys = np.unique(rng.integers(-20, 20, (500, 2)) * scale, axis=0)
        columns = list(np.ascontiguousarray(keys.T))
        values = table.find_values(columns, len(keys))
        assert values.tolist() == [expected.get(tuple(key), MISSING_INDEX) for key in keys]
        new_rows = np.flatnonzero(values == MISSING_INDEX)
        values = len(expected) + np.arange(len(new_rows))
        table.add_rows([column[new_rows] for column in columns], values)
        expected |= zip(map(tuple, keys[new_rows]), values, strict=True)


def test_hash_table_distinguishes_keys_with_equal_hashes():
    table, hashes = HashTable(1), np.zeros(1, dtype=np.int32)
    table.add_rows([np.array([5])], hashes, np.array([7]))
    assert table.find_values([np.array([5, 6])], hashes.repeat(2)).tolist() == [7, MISSING_INDEX]


@pytest.mark.parametrize(
    "reward",
    ["10 * (sold_a + sold_b)", "7 * sold_a + 2 * sold_b", "(sold_a + 2 * (sold_b - b)) / 3"],
)
def test_scaled_sum_of_rewards_keeps_no_earlier_draw_live(reward, tiny_chunks):
    model = compile_model(f"""
        state s(a in 0..5, b in 0..5)
          draw x ~ binomial(6, 0.5)
          draw y ~ binomial(6, 0.25)
          let sold_a = min(a, x)
          let sold_b = min(b, y)
          let revenue = {reward}
          -> s(a - sold_a, b - sold_b) reward revenue""")
    mdp = model.tensors
    assert [factor.row_count for factor in mdp.transitions.factors] == [36]
    assert mdp.choice_rewards == pytest.approx(model.exact.tensors.choice_rewards.astype(float))


@pytest.mark.parametrize("target", ["s([max(x[0] - d, 0), k], mode)", "s([k, min(d, x[1])], off)"])
def test_copied_variable_shifts_the_successors(target):
    model = compile_model(f"""
        state s(x[2] in 0..4, mode in {{on, off}})
          action order(k in 0..4)
            draw d ~ binomial(9, 0.25)
            0.5 -> {target} reward min(d, x[0])
            0.5 -> {target}""")
    expected = model.exact.tensors.transition_matrix.toarray()
    assert model.tensors.transition_matrix.toarray() == pytest.approx(expected)
    assert_graph_has_exact_outcomes(model)


def test_sampled_sum_with_copied_variable_has_exact_outcomes(tiny_chunks):
    model = compile_model("""
        state s(x in 0..3, y in 0..2)
          action go(k in 0..2)
            draw a ~ binomial(3 - x, 0.25)
            draw b ~ binomial(x, 0.5)
            -> s(x + a - b, k) reward 5 * a""")
    assert model.outcome_graph.operand_mask.any()
    assert_graph_has_exact_outcomes(model)


def test_copied_variable_outside_its_domain_is_reported_for_its_own_choices():
    [message] = get_error_messages("""
        state s(x in 0..19, y in 0..3)
          action order(k in 0..4)
            draw d ~ binomial(9, 0.25)
            -> s(max(x - d, 0), k)""")
    assert "`order(4)` in state `s(0, 0)` (and 79 more) has successor `s(0, 4)`" in message


def test_keep_reachable_searches_rewritten_draws():
    model = compile_model("""
        keep reachable
        start s(0)
        state s(n in 0..10**6)
          terminal if n > 0
          draw a ~ binomial(40000, 0.5)
          draw b ~ binomial(40000, 0.5)
          -> s((a + b) % 3)""")
    assert list(model.states) == ["s(0)", "s(1)", "s(2)"]


@pytest.mark.parametrize("seed", range(12))
def test_keep_reachable_follows_factored_draws(seed, tiny_chunks):
    source_text = generate_model(random.Random(seed)) + "\nstart s(0, 0)"
    source_text = source_text.replace("x in 0..2", "x in 0..8").replace("-> s(", "-> s(x // 2 + ")
    full_model = compile_model(source_text)
    reached_mask = search_breadth_first(
        full_model.exact.tensors, full_model.initial_distribution > 0
    ).reached_mask
    expected = full_model.states.take(np.flatnonzero(reached_mask))
    assert list(compile_model(source_text + "\nkeep reachable").states) == list(expected)


def test_graph_shares_transitions_if_no_reward_depends_on_the_outcome(tiny_chunks):
    model = compile_model(generate_components(4))
    assert np.shares_memory(
        model.outcome_graph.transitions.data, model.tensors.transitions.rows.data
    )
    assert_graph_has_exact_outcomes(model)


def test_noisy_rewards_keep_one_sampling_step_per_draw(tiny_chunks):
    source_text = generate_components(5) + " reward ~ normal(d4, 3 * d4)"
    model = compile_model(source_text.replace("reward sum(on)", "reward ~ normal(1, 4)"))
    assert model.outcome_graph.transitions.entry_count == 5 * 2**5 * 2
    successors, probabilities, rewards, deviations = model.outcome_graph.expand_choice(0, 32)
    assert sorted(successors) == list(range(32))
    is_flipped = successors % 2 == 1
    assert probabilities[is_flipped].sum() == pytest.approx(0.1)
    assert (rewards == 1 + is_flipped).all()
    assert (deviations == np.where(is_flipped, 5, 4)).all()


def test_recorded_episodes_are_matched_without_all_outcomes(tiny_chunks, tmp_path):
    model = compile_model("gamma 0.5\n" + generate_components(4) + " reward d0 + 2 * d3")
    path = tmp_path / "steps.csv"
    path.write_text('state,next_state\n"s([0, 0, 0, 0])","s([1, 0, 0, 1])"\n')
    learning_result = mdpl.learn(model, method="td", given=path, alpha=1)
    assert learning_result.values[0] == 3
    assert "outcomes" not in vars(model)


@pytest.mark.parametrize(
    "outcome",
    [
        "s(max(level - d, 0)) reward min(d, level)",
        "s(max(0, level - d)) reward min(x, d)",
        "s(min(level, d) % 7) reward max(d - level, 0)",
        "s(x) reward min(level / 2, d) + max(level / 2 - d, 0)",
    ],
)
@pytest.mark.parametrize("draw", ["binomial(9, 0.25)", "hypergeometric(12, 9, 7)"])
def test_censored_draw_has_exact_outcomes(draw, outcome):
    model = compile_model(f"""
        state s(x in 0..11)
          action order(k in -2..11 - x)
            let level = x + k
            draw d ~ {draw}
            -> {outcome}""")
    actual, expected = model.tensors, model.exact.tensors.convert_to_float()
    assert actual.choice_rewards == pytest.approx(expected.choice_rewards)
    assert actual.transition_matrix.toarray() == pytest.approx(expected.transition_matrix.toarray())
    assert_graph_has_exact_outcomes(model)


@pytest.mark.parametrize("reward", ["[a, b][sqrt(1)]", "sum(b for i in 0..0 if 2**70)"])
def test_unrolling_accepts_inexact_index_and_long_integer_condition(reward):
    model = compile_model(f"state s\n draw a in 0..2\n draw b in 0..4\n -> s reward {reward}")
    assert model.tensors.choice_rewards.tolist() == pytest.approx([2])

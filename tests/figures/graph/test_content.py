"""The text of the graph view. Expected values for `student` follow from its Bellman equations."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import mdpl
from mdpl.core.model import ModelSource
from mdpl.core.objective import Objective
from mdpl.core.results import Frame, LearnerInfo, Update
from mdpl.figures.options import FigureOptions
from mdpl.figures.themes import THEMES
from mdpl.figures.views import create_figures
from tests.figures.diagram_parser import ParsedDiagram, load_test_model

LIGHT_THEME = THEMES["light"]


@pytest.fixture
def student(example):
    return example("student")


def draw_graph(model, **options):
    model = mdpl.loads(model) if isinstance(model, str) else model
    return ParsedDiagram(mdpl.draw(model, **{"view": "graph", **options}))


def get_node_lines(diagram):
    return [box.lines for box in diagram.nodes.values()]


def get_accented_names(diagram):
    return [
        box.lines[0]
        for box in diagram.nodes.values()
        if box.style.get("stroke") == LIGHT_THEME.accent
    ]


def test_default_diagram_shows_optimal_solution(student):
    diagram = draw_graph(student)
    assert diagram.captions[:2] == ["A student's project", "Optimal policy, γ = 1"]
    assert ["Office", "hours", "10.0"] in get_node_lines(diagram)
    assert ["quiz", "r = +1", "q* = 9.4"] in get_node_lines(diagram)
    assert get_accented_names(diagram) == ["study", "leave", "study", "submit"]
    assert sorted(label.lines for label in diagram.labels) == [["0.2"], ["0.4"], ["0.4"]]


def test_uniform_policy_shows_values_and_greedy_actions(student):
    diagram = draw_graph(student, policy="uniform")
    assert ["home", "−1.31"] in get_node_lines(diagram)
    assert diagram.find_nodes("quiz")[0].lines == ["quiz", "r = +1", "qπ = 4.77"]
    assert "π = 0.5 for each action" in diagram.captions
    assert get_accented_names(diagram) == ["study", "leave", "study", "submit"]


def test_stochastic_policy_shows_probabilities_and_greedy_stars(student):
    diagram = draw_graph(student, policy="hasty")
    assert ["study", "π = 0.25", "r = −2", "qπ = 8.0 ★"] in get_node_lines(diagram)
    assert ["submit", "π = 0.75", "r = 0", "qπ = 0.0"] in get_node_lines(diagram)
    assert get_accented_names(diagram) == ["study", "leave", "study", "submit", "submit"]


def test_exact_values_are_fractions(student):
    assert ["home", "−17/13"] in get_node_lines(draw_graph(student, policy="uniform", exact=True))


def test_one_long_fraction_makes_all_values_decimal():
    source_text = "gamma 0\nstate s\naction a -> s reward 1/2\naction b -> s reward 100001/300000"
    assert [lines[-1] for lines in get_node_lines(draw_graph(source_text, exact=True))] == [
        "0.50",
        "q* = 0.50",
        "q* = 0.33",
    ]


def test_large_values_omit_trailing_zeros(example):
    diagram = draw_graph(example("game_show"))
    values = [diagram.find_nodes(f"Q{n}")[0].lines[1] for n in (1, 2, 3, 4)]
    assert values == ["3746.25", "4162.5", "5550", "11100"]


def test_probability_label_has_edge_color(example):
    diagram = draw_graph(example("game_show"))  # answering is optimal except at Q4
    accented_labels = [
        label.lines[0] for label in diagram.labels if label.text_color == LIGHT_THEME.accent
    ]
    assert sorted(accented_labels) == ["0.1", "0.25", "0.5", "0.5", "0.75", "0.9"]


def test_digits_sets_decimal_count(student):
    assert ["home", "−1.3077"] in get_node_lines(draw_graph(student, policy="uniform", digits=4))


def test_tied_action_is_dashed_and_proper_action_is_solid():
    diagram = draw_graph("gamma 1\nterminal t\nstate s\naction wait -> s\naction go -> t reward 1")
    assert get_accented_names(diagram) == ["wait", "go"]
    assert "stroke-dasharray" in diagram.find_nodes("wait")[0].style
    assert "stroke-dasharray" not in diagram.find_nodes("go")[0].style


def test_infinite_value_is_shown_as_infinity():
    assert ["s", "∞"] in get_node_lines(draw_graph("gamma 1\nstate s\naction bump -> s reward 1"))


def test_minimizing_model_shows_costs():
    diagram = draw_graph("gamma 0.5\nreport cost\nstate s\naction pay -> s cost 3")
    assert get_node_lines(diagram) == [["s", "6"], ["pay", "c = 3", "q* = 6"]]
    assert "c: cost" in diagram.captions


def test_average_reward_shows_gain_and_bias():
    diagram = draw_graph("average\nstate a\n-> b reward 4\nstate b\n-> a")
    assert get_node_lines(diagram) == [
        ["a", "r = +4", "2", "bias 1"],
        ["b", "r = 0", "2", "bias −1"],
    ]


def test_finite_horizon_shows_requested_stage():
    source_text = "horizon 3\nstate s\nfinal reward 10\naction go -> s reward 1"
    assert ["s", "11", "final r = +10"] in get_node_lines(draw_graph(source_text, stage=2))


def test_outcome_rewards_are_edge_labels():
    labels = [label.lines for label in draw_graph(load_test_model("repeated_targets")).labels]
    assert sorted(labels) == [["1/3", "r = −1"], ["1/3: r = −1", "1/3: r = −100"]]


def test_initial_distribution_has_start_arrow_per_state():
    diagram = draw_graph("gamma 0\nstart\n0.7 -> a\n0.3 -> b\nstate a\n-> b\nstate b\n-> a")
    assert [edge.head for edge in diagram.edges if "start" in edge.tail] == ["state0", "state1"]
    assert [label.lines for label in diagram.labels] == [["0.7"], ["0.3"]]


def test_show_selects_parts(student):
    diagram = draw_graph(student, show="v")
    assert ["quiz"] in get_node_lines(diagram) and ["home", "6.0"] in get_node_lines(diagram)
    assert not diagram.labels and not get_accented_names(diagram)


def test_diagram_without_values_needs_no_gamma():
    diagram = draw_graph("state s\naction go -> s reward 1", show="rewards")
    assert get_node_lines(diagram) == [["s"], ["go", "r = +1"]]
    assert not any("γ" in caption for caption in diagram.captions)


def test_blank_figure_has_same_layout_as_solution(student):
    blank_diagram = draw_graph(student, blank=True)
    assert blank_diagram.get_bounds() == draw_graph(student).get_bounds()
    assert ["quiz", "r = +1", "q* = ____"] in get_node_lines(blank_diagram)


def test_blank_figure_is_independent_of_solution(student):
    optimal_result = mdpl.solve(student)
    perturbed_result = replace(
        optimal_result,
        values=optimal_result.values[::-1],
        q=optimal_result.q[::-1],
        greedy=~optimal_result.greedy,
    )
    first_output, second_output = (
        mdpl.draw(student, item, blank=True).render("svg")
        for item in (optimal_result, perturbed_result)
    )
    assert first_output == second_output


def test_around_selects_neighborhood(student):
    diagram = draw_graph(student, around="pub", depth=1)
    assert [lines[0] for lines in get_node_lines(diagram) if lines] == [
        "home",
        "pub",
        "stay",
        "leave",
    ]
    assert "stroke-dasharray" in diagram.find_nodes("home")[0].style


def test_around_terminal_state_shows_predecessors(student):
    assert len(draw_graph(student, around="done", depth=1).find_nodes("submit")) == 2


def test_states_selects_expanded_states(student):
    diagram = draw_graph(student, states="home")
    assert [name for name in diagram.nodes if "action" in name] == ["action0", "action1"]


def test_large_model_omits_parts():
    ring = (
        "gamma 0.5\nstate s(i in 0..39)\naction on -> s((i + 1) % 40) reward 1\naction stay -> s(i)"
    )
    diagram = draw_graph(ring)
    assert diagram.find_nodes("s(7)")[0].lines[1] == "2"
    assert diagram.captions[1].endswith("without q, rewards")  # the model is deterministic


def test_size_limit_raises_before_solving_or_building_outcomes(example):
    large_model = replace(example("gambler"), source=ModelSource())
    with pytest.raises(mdpl.NoAnswerError, match=r"(?s)101 states.*around=.capital\(50\)"):
        mdpl.draw(large_model, view="graph", gamma=7)


def create_frames(student):
    """Return the frames before and after a Q-learning update: `quiz`, reward 1, to `home`."""
    zero_values = np.zeros(8)
    start = Frame(
        model=student,
        objective=Objective(Fraction(1)),
        subject="estimate",
        caption="Update 0",
        step=0,
        values=np.zeros(5),
        q=zero_values,
        policy=zero_values + 0.5,
        greedy=zero_values == 0,
    )
    office, home = map(student.states.get_index, ("office", "home"))
    update = Update(office, 7, 7, 1, home, 0, 1, 0.5, 0.5, 0, "max Q(S′, ·)")
    return [start, replace(start, q=0.5 * (np.arange(8) == 7), update=update, step=1)]


def test_frames_share_layout_and_highlight_update(student):
    initial_diagram, updated_diagram = map(
        ParsedDiagram, create_figures(create_frames(student), FigureOptions())
    )
    assert initial_diagram.get_bounds() == updated_diagram.get_bounds()
    assert [box.lines[0] for box in updated_diagram.nodes.values() if box.is_highlighted] == [
        "quiz"
    ]
    assert not any(box.is_highlighted for box in initial_diagram.nodes.values())
    office, home = (f"state{student.states.get_index(name)}" for name in ("office", "home"))
    agent_edges = {
        (edge.tail, edge.head) for edge in updated_diagram.edges if edge.color == LIGHT_THEME.change
    }
    assert agent_edges == {(office, "action7"), ("action7", home)}
    assert any(caption.endswith("= 0.5") for caption in updated_diagram.captions)


def test_blank_deck_shows_initial_values(student):
    first_diagram, second_diagram = map(
        ParsedDiagram, create_figures(create_frames(student), FigureOptions(blank=True))
    )
    assert [item.find_nodes("home")[0].lines[1] for item in (first_diagram, second_diagram)] == [
        "0.0",
        "____",
    ]


def test_prediction_learner_omits_action_values(student):
    prediction_frames = [
        replace(frame, learner=LearnerInfo(False, True, "1")) for frame in create_frames(student)
    ]
    diagram = ParsedDiagram(create_figures(prediction_frames, FigureOptions())[0])
    assert diagram.find_nodes("quiz")[0].lines == ["quiz", "r = +1"]
    assert not get_accented_names(diagram)


def test_blank_policy_iteration_shows_only_initial_policy(student):
    initial_policy = mdpl.evaluate(student, "hasty").policy
    first_frame = replace(
        create_frames(student)[0], subject="policy", policy=initial_policy, step=1
    )
    figures = create_figures([first_frame, replace(first_frame, step=2)], FigureOptions(blank=True))
    assert [len(get_accented_names(ParsedDiagram(figure))) for figure in figures] == [5, 0]

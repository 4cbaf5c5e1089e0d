from dataclasses import replace

import pytest

import mdpl
from mdpl.core.annotations import Annotations
from tests.figures.slide_parser import ParsedSlide


def extract_texts(figure):
    return ParsedSlide(figure).texts


@pytest.mark.parametrize("episodes", [1, 30, 3000])
def test_legend_lists_methods_confidence_bands_and_optimum(example, episodes):
    learning_result = mdpl.learn(example("student"), "sarsa,q-learning", episodes=episodes, runs=2)
    texts = extract_texts(mdpl.plot(learning_result, theme="dark"))
    assert {"SARSA", "Q-learning", "95% confidence", "optimum", "episode"} <= set(texts)


def test_prediction_plot_shows_only_rms_error(example):
    texts = extract_texts(mdpl.plot(mdpl.learn(example("random_walk"), "td,mc", episodes=5)))
    assert "RMS error of the state values" in texts
    assert "return of an episode" not in texts


def test_sweep_plot_labels_intervals_with_optimal_action():
    source_text = """
        gamma 0.9
        terminal end
        state "x<3 & $y$"
          action now -> end reward 1
          action later -> wait
        state wait
          action collect -> end reward 4"""
    slide = ParsedSlide(mdpl.plot(mdpl.sweep(mdpl.loads(source_text), "gamma", [0, 0.5, 1])))
    x_by_text = {element.text: element.center[0] for element in slide.text_elements}
    assert x_by_text["now"] < x_by_text["0.25"] < x_by_text["later"]  # 1 = 4γ
    assert "x<3 & $y$" in x_by_text
    assert not list(slide.find_layout_errors())


def test_plot_without_reference_solution_shows_only_returns(example):
    episodes = mdpl.simulate(example("student"), episodes=5)
    model = replace(example("student"), annotations=Annotations(title="$x<y$"))
    learning_result = mdpl.learn(model, "td", given=episodes)
    texts = extract_texts(mdpl.plot(learning_result))
    assert "$x<y$" in texts and "return of an episode" in texts
    assert not any("RMS" in text or "confidence" in text for text in texts)

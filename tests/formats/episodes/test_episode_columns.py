import pytest

import mdpl
from mdpl.formats.episodes.reader import read_episodes


@pytest.fixture
def read_steps(tmp_path, example):
    def read_steps(text):
        (tmp_path / "episodes").write_text(text, encoding="utf-8")
        return read_episodes(tmp_path / "episodes", example("student"))[0]

    return read_steps


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("state,action,rewrd\nhome,study,5", "unknown column `rewrd`"),
        ("state,action,count\nhome,study,9", "unknown column `count`"),
        ('[[{"state": "home", "action": "study", "rewards": 5}]]', "unknown key `rewards`"),
        ("episode,state,action,done\n1,home,study,1\n1,group,submit,1", "already ended episode 1"),
    ],
)
def test_reader_rejects_unknown_fields_and_steps_after_termination(read_steps, text, message):
    with pytest.raises(mdpl.ModelError, match=message):
        read_steps(text)


@pytest.mark.parametrize(
    ("text", "time_steps"),
    [
        ("state,action,truncated\nhome,study,true\ngroup,submit,false", [0, 0]),
        ("state,action,done\nhome,study,0\ngroup,submit,1\ndone,,1\nhome,study,0", [0, 1, 0]),
        ("state,action,return,note\nhome,study,-2,first\ngroup,submit,0,last", [0, 1]),
    ],
)
def test_flags_delimit_episodes(read_steps, text, time_steps):
    assert read_steps(text).time_steps.tolist() == time_steps


def test_cost_of_json_step_is_subtracted_from_its_reward(read_steps):
    steps = read_steps('[[{"state": "home", "action": "study", "reward": 1, "cost": 3}]]')
    assert steps.rewards.tolist() == [-2]

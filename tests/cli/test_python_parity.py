"""Each command prints what the function of the same name reports, given the same options."""

import pytest

import mdpl

SOURCE = """
const price in 2..9
gamma 0.9
start owner
terminal sold
state owner
  action sell -> sold reward price
  action rent reward 1
    0.9 -> owner
    0.1 -> sold
"""
# A command's arguments, the keywords of its function, and those of `report`.
CASES = {
    "solve --temperature 1/2 --states owner": ({"temperature": 0.5}, {"states": "owner"}),
    "solve --horizon 2 --stage all --exact": ({"horizon": 2, "stage": "all", "exact": True}, {}),
    "evaluate --reach sold --minimize": ({"reach": "sold", "minimize": True}, {}),
    "explain owner --policy uniform": ({"state": "owner", "policy": "uniform"}, {}),
    "explain owner --reach sold": ({"state": "owner", "reach": "sold"}, {}),
    "analyze --levels 0.5 --horizon 3": ({"levels": [0.5], "horizon": 3}, {}),
    "simulate --episodes 3 --epsilon 0.5": ({"episodes": 3, "epsilon": 0.5, "seed": 4}, {}),
    "learn --episodes 5 --curves": ({"episodes": 5, "seed": 4}, {"curves": True}),
    "steps --at 1 --explain --digits 1": ({"at": 1, "explain": True, "digits": 1}, {}),
    "steps --method td --at 1": ({"method": "td", "at": 1, "seed": 4}, {}),
    "sweep --over gamma=0.5,0.9 --digits 1": ({"over": "gamma=0.5,0.9"}, {"digits": 1}),
}


@pytest.mark.parametrize("format", ["table", "csv", "json"])
@pytest.mark.parametrize("arguments", CASES)
def test_command_output_equals_python_report(run, arguments, format):
    command, *options = arguments.split()
    keywords, report_keywords = CASES[arguments]
    result = getattr(mdpl, command)(mdpl.loads(SOURCE, seed=4), **keywords)
    output = run(command, "-", *options, "--seed", 4, "--format", format, input=SOURCE).stdout
    assert output == result.report(format, **report_keywords)

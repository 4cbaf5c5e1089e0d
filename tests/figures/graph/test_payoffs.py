from xml.etree import ElementTree

import mdpl

LOTTERY_SOURCE = """\
gamma 1
state site
  label "Oil field"
  action sell -> end reward 90
  action drill
    0.25 -> end reward 700
    0.75 -> end reward -100
terminal end
"""


def test_tree_has_branch_for_each_payoff_into_one_state():
    root = ElementTree.fromstring(mdpl.draw(mdpl.loads(LOTTERY_SOURCE)).render("svg"))
    heads = [group.get("data-head") for group in root if group.get("data-tail") == "action1"]
    assert len(set(heads)) == 2
    texts = {"".join("".join(group.itertext()).split()) for group in root}
    assert {"0.25r=+700", "0.75r=−100"} <= {text.replace(",", "") for text in texts}


def test_worked_value_names_state_by_its_label():
    svg = mdpl.draw(mdpl.loads(LOTTERY_SOURCE), hide="site", explain=True).figures[-1].render("svg")
    assert "(Oil field, drill)" in "".join(ElementTree.fromstring(svg).itertext())

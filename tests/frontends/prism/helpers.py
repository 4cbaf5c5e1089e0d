import mdpl

# Knuth and Yao's fair die from a fair coin: each face has probability 1/6, after 11/3 flips.
DIE_MODEL = """
dtmc
module die
  node : [0..7];
  face : [0..6];
  [] node<3 -> 0.5 : (node'=2*node+1) + 0.5 : (node'=2*node+2);
  [] node=3 -> 0.5 : (node'=1) + 0.5 : (node'=7) & (face'=1);
  [] node=4 | node=5 -> 0.5 : (node'=7) & (face'=2*node-6) + 0.5 : (node'=7) & (face'=2*node-5);
  [] node=6 -> 0.5 : (node'=2) + 0.5 : (node'=7) & (face'=6);
endmodule
label "done" = node=7;
rewards "flips" node<7 : 1; endrewards
"""

# From x=0: `wait` loops at no cost, `risk` costs 1 and wins or loses with probability 1/2, and
# `walk` costs 2 and wins with probability 1/4 per attempt. x=1 is the win and x=2 the loss.
GAMBLE_MODEL = """
mdp
module player
  x : [0..2];
  [wait] x=0 -> true;
  [risk] x=0 -> 0.5 : (x'=1) + 0.5 : (x'=2);
  [walk] x=0 -> 0.25 : (x'=1) + 0.75 : true;
endmodule
label "win" = x=1;
rewards "effort" [risk] true : 1; [walk] true : 2; endrewards
"""


def compute_result(text, property, **options):
    return mdpl.solve(mdpl.loads(text, name="model.prism"), property=property, **options).result


def create_module(*lines, header="mdp"):
    return "\n".join([header, "module m", *lines, "endmodule", ""])


def get_transitions(model):
    """Return the probability of each (state, action, successor)."""
    edges = model.graph.edges(data=True)
    return {
        (source, data.get("action"), target): data["probability"] for source, target, data in edges
    }

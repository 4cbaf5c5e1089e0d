"""Lowers and checks `metric`, `stage`, `minimize` and `constraint`, after name resolution."""

from dataclasses import replace

from mdpl.compiler import ir
from mdpl.compiler.constant_usage import find_structural_constants
from mdpl.compiler.traversal import find_constants
from mdpl.core.objective import DEFAULT_REWARD_NAME
from mdpl.frontends.mdp.diagnostics import DiagnosticCollector
from mdpl.support.source import Span


def separate_metrics(
    program: ir.Program, metrics: list[ir.Metric], diagnostics: DiagnosticCollector
) -> None:
    """Move the `metrics` steps of `program` to `program.metrics`, as rewards on state copies."""
    for metric in metrics:
        if metric.name == DEFAULT_REWARD_NAME:
            message = f"the metric name `{metric.name}` is reserved"
            diagnostics.add_diagnostic(message, metric.span, "use another name")
    states = program.states
    program.metrics = {
        name: {key: _select_rewards(state, name) for key, state in states.items()}
        for name in dict.fromkeys(metric.name for metric in metrics)
    }
    program.states = {key: _select_rewards(state, None) for key, state in states.items()}


def _select_rewards(state: ir.State, metric: str | None) -> ir.State:
    """Return `state` with the steps of `metric` as its rewards, or without metrics if None."""

    def select_steps(steps: list[ir.Step]) -> list[ir.Step]:
        return [
            ir.Reward(step.amount, step.span) if isinstance(step, ir.Metric) else step
            for step in steps
            if not isinstance(step, ir.Reward) or getattr(step, "name", None) == metric
        ]

    def select_body(body: ir.Body) -> ir.Body:
        outcomes = [replace(item, reward=None) if metric else item for item in body.outcomes]
        cases = [replace(case, body=select_body(case.body)) for case in body.cases]
        return ir.Body(select_steps(body.steps), outcomes, cases)

    return replace(
        state,
        steps=select_steps(state.steps),
        actions=[replace(action, body=select_body(action.body)) for action in state.actions],
        final_reward=None if metric else state.final_reward,
    )


def check_constraints(program: ir.Program, diagnostics: DiagnosticCollector) -> None:
    for constraint in program.constraints:
        name, span = constraint.metric, constraint.span
        if name not in program.metrics and not diagnostics.is_suppressed(name):
            hint = diagnostics.suggest_name(name, program.metrics)
            hint = hint or f"define it with a statement `metric {name} = VALUE`"
            diagnostics.add_diagnostic(f"unknown metric `{name}`", span, hint)
    span = program.constraints[0].span
    if not program.start:
        diagnostics.add_diagnostic("`constraint` requires `start`", span, "add `start STATE`")
    if any(state.minimize for state in program.states.values()):
        diagnostics.add_diagnostic("`constraint` is not supported in a game (`minimize`)", span)


def check_stage_uses(program: ir.Program, diagnostics: DiagnosticCollector) -> None:
    """Report the settings, constraints and state domains of `program` that read `stage`."""
    stage_independent_nodes: list[tuple[str, object, Span]] = [
        (f"`{keyword}`", node, node.span)
        for keyword, node in (("gamma", program.gamma), ("horizon", program.horizon))
        if node
    ]
    stage_independent_nodes += [("a `constraint`", node, node.span) for node in program.constraints]
    stage_independent_nodes += [
        (f"the members of `{name}`", (state.parameters, state.condition), state.span)
        for name, state in program.states.items()
    ]
    for description, node, span in stage_independent_nodes:
        if ir.STAGE in find_constants(program, node):
            diagnostics.add_diagnostic(f"{description} cannot depend on `stage`", span)
    if program.keeps_reachable and ir.STAGE in find_structural_constants(program):
        diagnostics.add_diagnostic(
            "with `keep reachable`, only rewards and metrics can depend on `stage`",
            program.constants[ir.STAGE].span,
            "remove `keep reachable`, or make the time a parameter of the state",
        )

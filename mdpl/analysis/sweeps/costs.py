"""The work budgets of a sweep, in stored transition entries, so that results are repeatable."""

SOLVE_OVERHEAD_COST = 25_000
STAGE_OVERHEAD_COST = 300
MAX_SEARCH_COST = 50_000_000  # of the solves between the requested points, and of certification
MIN_SEARCH_SOLVES = 40
# An interval without a certificate is sampled uniformly, at up to this many settings per range.
MAX_SAMPLES, MAX_SAMPLE_COST = 128, 5_000_000
PARALLEL_MIN_COST = 5_000_000


def estimate_solve_cost(entry_count: int, horizon: int | None) -> int:
    # An infinite-horizon solve makes many passes too, so a stage counts as a fraction of one.
    stage_cost = STAGE_OVERHEAD_COST + entry_count // 20
    return SOLVE_OVERHEAD_COST + entry_count + (horizon or 0) * stage_cost

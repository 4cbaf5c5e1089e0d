"""Input size limits. A test checks that docs/limits.md lists each value with its comment."""

import os

from mdpl.support.errors import ModelError, OptionError
from mdpl.support.messages import Option, compose_message

# Size limits, which MDPL_SIZE_FACTOR multiplies. Read them through `scale_limit`.
MAX_FILE_BYTES = 500_000_000  # bytes in a file or a directory, or in a workbook after decompression
MAX_LINES = 3_000_000  # lines in a `.mdp` file
MAX_STATES = 20_000_000  # states
MAX_CHOICES = 100_000_000  # state-action pairs
MAX_OUTCOMES = 300_000_000  # outcomes
MAX_ACTION_NAMES = 2_000_000  # distinct actions
MAX_COMBINATIONS = 1_000_000_000  # parameter or draw combinations, before filtering and merging
MAX_DRAW_VALUES = 10_000_000  # values of one draw
MAX_LIST_ITEMS = 2_000_000  # items in a list
MAX_EXPRESSION_STEPS = 1_200_000  # operations in the expressions of one batch of states
MAX_SEARCH_ITERATIONS = 40_000  # search iterations of `keep reachable`
MAX_BIGINT_STATES = 1_000_000  # reachable states, if parameters have over 2^62 combinations
MAX_GRAPH_EDGES = 15_000_000  # edges in a NetworkX graph
MAX_CASSANDRA_CELLS = 20_000_000  # entries in a Cassandra file, after wildcard expansion
MAX_NPZ_BYTES = 1_000_000_000  # bytes in an NPZ or MAT file, after decompression
MAX_TABLE_CELLS = 200_000_000  # rows × columns of a table
MAX_TABLE_COLUMNS = 20_000  # columns of a table
MAX_TABLE_LINE_LENGTH = 2_000_000  # characters in a line of a table
MAX_SHEETS = 2_000  # sheets in a workbook, or files in a directory
MAX_WORKBOOK_CELLS = 20_000_000  # cells in a workbook
MAX_PARSER_BYTES = 2_000_000_000  # bytes of memory for parsing a workbook or a MAT file
MAX_EXACT_OUTCOMES = 500_000  # outcomes under `--exact`
MAX_LINEAR_PROGRAM_STATES = 50_000  # states for `--method linear-program`
MAX_STAGED_CHOICES = 50_000_000  # horizon × state-action pairs, when every stage is stored
MAX_STAGED_OUTCOMES = 50_000_000  # horizon × outcomes, for `learn` and `simulate`
MAX_EPISODES = 20_000_000  # episodes in a run
MAX_EPISODE_STEPS = 100_000_000  # steps in an episode
MAX_RUNS = 1_000_000  # runs of a learner
MAX_SWEEPS = 100_000  # the highest sweep number that `steps` shows
MAX_FRAME_ENTRIES = 60_000_000  # frames of `steps` × states and state-action pairs per frame
MAX_TRANSIENT_ENTRIES = 200_000_000  # steps × states in the trace of `analyze`
MAX_PAGE_STATES = 2_500  # states in an interactive HTML page
MAX_FUNCTION_STATES = 5_000_000  # states that `from_function` explores
MAX_STUDENTS = 20_000  # students in a roster, or submitted files
MAX_CLASS_TABLE_CELLS = 3_000_000  # rows × columns of a roster or of a table of answers
MAX_SUBMISSION_BYTES = 1_000_000  # bytes in a file of a directory of submissions
MAX_WORKER_BYTES = 2_000_000_000  # bytes of memory for a submitted model or workbook

# Fixed limits.
MAX_NESTING_DEPTH = 100  # nesting depth of brackets, operators, calls and `otherwise`
MAX_NUMBER_LENGTH = 1_000  # characters in a number
MAX_INTEGER = 2**53  # an integer that is a parameter, an index or a count
MAX_REWARD = 1e250  # the absolute value of a reward or final reward
MAX_INLINED_TERMS = 200_000  # terms in a function, after inlining every call
MAX_CONSECUTIVE_DRAWS = 200  # consecutive draws
MAX_LIST_PARAMETER_LENGTH = 1_000  # the length n of a list parameter, `cells[n] in ...`
MAX_ERRORS = 1_000  # syntax and name errors, after which parsing stops
MAX_HORIZON = 1_000_000  # the horizon
MAX_EXACT_STATES = 2_000  # states under `--exact`
MAX_EXACT_HORIZON = 1_000  # the horizon under `--exact`
MAX_EXACT_BITS = 16_384  # bits in a numerator or denominator of an exact model, or in `comb`
MAX_PRECISION_BITS = 131_072  # bits of precision for deciding the value of an expression
MAX_DECISION_VALUATIONS = 4_000_000  # valuations for an inexact comparison in a PRISM model
MAX_EXACT_FALLBACK_ENTRIES = 300_000  # transitions, for deciding the sign of a gain in fractions
MAX_SWEEP_POINTS = 1_000  # points of `sweep`, per parameter
MAX_SWEEP_GRID_POINTS = 10_000  # points of `sweep`, over all parameters
MAX_CONFIGURATIONS = 1_000  # combinations of methods and hyperparameters in `learn`
MAX_PLANNING_STEPS = 100_000  # planning updates per step of a learner
MAX_FRAMES = 500  # frames of `steps`
MAX_IMAGE_SIDE = 8_000  # pixels on a side of `--size`
MAX_MATH_LABEL_LENGTH = 300  # characters in a math label
MAX_BOARD_CELLS = 400  # cells in a board label
MAX_DIAGRAM_STATES = 80  # states in the graph view
MAX_DIAGRAM_EDGES = 320  # pairs of states joined by a transition, in the graph view
MAX_DIAGRAM_CHOICES = 5_000  # state-action pairs in the graph view
MAX_ASKED_CHOICES = 2_000  # state-action pairs that `sheet` or `grade` asks about
MAX_REQUESTED_SWEEP = 1_000  # K in `--ask sweep:K`
MAX_SHEET_TRANSITIONS = 5_000  # transitions of the model of `sheet`

SIZE_FACTOR_HINT = (
    "if the machine has the memory, MDPL_SIZE_FACTOR=10 raises the size limits tenfold"
)
FLOAT_ARITHMETIC_HINT = compose_message(
    t"omit {Option('exact', True)}: floating-point results also have a proved error bound"
)


def scale_limit(limit: int) -> int:
    """Return `limit` multiplied by the environment variable MDPL_SIZE_FACTOR."""
    factor = os.environ.get("MDPL_SIZE_FACTOR", "1")
    try:
        return int(limit * float(factor))
    except ValueError, OverflowError:
        raise OptionError(f"MDPL_SIZE_FACTOR must be a number, got `{factor}`") from None


def check_size(count: int, limit: int, quantity: str) -> None:
    """Raise ModelError if `count` exceeds the scaled `limit`. `quantity` is a plural noun."""
    if count > scale_limit(limit):
        raise ModelError(
            f"the model has {count:,} {quantity}, and the limit is {scale_limit(limit):,}",
            hint=SIZE_FACTOR_HINT,
        )

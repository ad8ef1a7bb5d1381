"""From a graph to a tile program: one scan for each value that fusion left in DRAM."""

from collections.abc import Callable, Sequence

from refengine.graph import Graph, Outputs, Tensor
from refengine.tiles import argmax_scans, attention_scans, scans, softmax_scans, split_scans
from refengine.tiles.builder import Builder, Context
from refengine.tiles.fusion import plan
from refengine.tiles.patterns import is_join, unswapped
from refengine.tiles.program import Program, free_early
from refengine.tiles.row_scans import row_scan
from refengine.tiles.schedule import DEFAULTS, Defaults, Options, as_tile
from refengine.tiles.sharing import Group, Rows, groups
from refengine.tiles.statements import Scan
from refengine.tiles.tracing.finish import finish

Write = Callable[[Builder, Tensor], None]


def lower(
    outputs: Outputs | Graph,
    tile: Sequence[int] | None = None,
    fuse: bool | str = True,
    *,
    order: str = "ijk",
    softmax: str = "stable",
    defaults: Defaults = DEFAULTS,
) -> Program:
    """Turn a graph into scans that a :class:`Machine` can run.

    ``outputs`` is a tensor, a list or dict of them, or a ``Graph``.

    ``tile`` is ``(rows, columns)`` of the last two axes, or ``(queries, keys)`` for attention.
    A third entry tiles a matmul's inner axis, which is otherwise whole. Where a matrix is
    smaller than the tile, the tile spans leading axes too. With none, ``defaults`` decide,
    and scans are shared: a row that fits is read once for all that is done to it, and
    attention's gradients recompute its weights once between them. ``fuse=True`` then keeps
    weights that are not much larger than the queries, where ``"both"`` would recompute them.

    ``fuse=False`` gives every operation a scan of its own, and ``True`` fuses all it can. The
    strings keep elementwise fusion and choose what attention's softmax joins: ``"none"``, its
    ``"producer"`` ``q @ k.T``, its ``"consumer"`` ``@ v``, or ``"both"``.

    ``order`` nests a matmul's loops over rows ``i``, columns ``j`` and the inner axis ``k``,
    outermost first. With ``j`` before ``i``, fused attention loops over keys outermost.

    ``softmax`` is ``"naive"``, ``"stable"`` or ``"online"``. Fused with ``@ v`` it is online.

    >>> from refengine import graph
    >>> x, y = graph.tensor("x", (4, 6)), graph.tensor("y", (4, 6))
    >>> lower(x + y, tile=(2, 3))
    @tiles.kernel
    def program(x, y):
        # x: float32[4, 6]
        # y: float32[4, 6]
        out = tiles.empty((4, 6), "float32")
        # elementwise scan
        for i in tiles.over(4, by=2):
            for j in tiles.over(6, by=3):
                x_tile = x[i, j]
                y_tile = y[i, j]
                out_tile = x_tile + y_tile
                out[i, j] = out_tile
        return out
    """
    schedule = Options(as_tile(tile), fuse, order, softmax, defaults)
    graph = outputs if isinstance(outputs, Graph) else Graph(outputs)
    context = Context(
        graph, plan(graph, schedule), schedule, store, measure, taken={*graph.variables}
    )
    for name, x in graph.inputs.items():
        context.buffers[x] = context.declare(name, x.shape, x.dtype)
        context.buffers[x].name = name
    inputs = tuple(context.buffers.values())
    for group in groups(graph, context.plan, schedule):
        store_group(context, group)
    results = {name: context.access(x) for name, x in graph.outputs.items()}
    kept = {*inputs, *(access.buffer for access in results.values())}
    scans = free_early(context.scans, kept)
    return Program(inputs, scans, results, graph.variables, graph=graph, schedule=schedule)


def store_group(context: Context, group: Group) -> None:
    """Write the scan that some values share. One that gains nothing by it has a plain scan."""
    first, *others = group.values
    if isinstance(group.shares, Rows) and (others or first.kind == "softmax"):
        write(context, row_scan, first, group, group.shares.outer)
    elif others:
        write(context, attention_scans.attention_gradients_scan, first, group, group.shares)
    else:
        store(context, first)


def store(context: Context, x: Tensor) -> None:
    """Write the scan that puts ``x`` in DRAM."""
    anchor = context.plan.anchors.get(x, x)
    write(context, choose_scan(context, anchor), x, anchor)


def measure(context: Context, p: Tensor) -> None:
    """Write the scan that saves a softmax's row statistics."""
    write(context, attention_scans.statistics_scan, p, p)


def write(context: Context, scan: Callable[..., None], root: Tensor, *work: object) -> None:
    """Let ``scan`` write its statements, and add them to the program."""
    s = Builder(context, root)
    with s.tape.recording():
        scan(s, *work)
    kind = scan.__name__.removesuffix("_scan").replace("_", " ")
    context.scans.append(Scan(kind, finish(s.tape.scope.body, context.taken), tuple(s.allocates)))
    context.buffers.update(s.results)


def choose_scan(context: Context, x: Tensor) -> Write:
    """The scan that is built around ``x``."""
    order = context.schedule.order
    if x.kind == "softmax":
        return {
            "naive": softmax_scans.naive_softmax_scan,
            "stable": softmax_scans.stable_softmax_scan,
            "online": softmax_scans.online_softmax_scan,
        }[context.schedule.softmax]
    if x.kind == "argmax":
        parts = context.schedule.splits(x)
        return argmax_scans.split_argmax_scan if parts else argmax_scans.argmax_scan
    if x.kind == "rows":
        return scans.take_rows_scan if x.op == "take_rows" else scans.add_rows_scan
    if context.schedule.shares and is_join(x):
        return scans.join_scan
    if x.kind == "reduce" and context.schedule.splits(x):
        return split_scans.split_reduce_scan
    if x.kind != "matmul":
        return scans.reduce_scan if x.kind == "reduce" else scans.elementwise_scan
    left = x.inputs[0]
    if left.kind == "softmax" and context.recomputes(left):
        # Rows that share weights but not values would each update the same statistics.
        if order.index("j") < order.index("i") and left.shape[:-1] == x.shape[:-1]:
            return attention_scans.keys_outer_attention_scan
        return attention_scans.attention_scan
    if any(context.recomputes(unswapped(operand)) for operand in x.inputs):
        return attention_scans.recomputing_matmul_scan
    if context.schedule.splits(x):
        return split_scans.split_matmul_scan
    return scans.matmul_scan if order.endswith("k") else scans.spilling_matmul_scan

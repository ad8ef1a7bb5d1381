"""Let scans that would go over the same tiles become one, so that each tile is read once.

Two kinds of work share a scan: all that is done to the same rows, if a row fits in SRAM, and the
matmuls that would each recompute the same attention weights. Where a back end calls some rows
narrow, the first kind includes the matmuls that those rows go through.
"""

import heapq
import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from refengine.graph import Graph, Tensor
from refengine.graph.movements import is_transpose
from refengine.graph.shapes import Dim, Shape, largest, smallest
from refengine.tiles.fusion import Plan
from refengine.tiles.patterns import flattened_windows, is_join, joined, unswapped
from refengine.tiles.schedule import Options

#: The most values that share a scan. Each may hold a tile until the scan's last line.
MOST_SHARING = 32


class Rows(NamedTuple):
    """The rows that some work goes along. Narrow ones share whatever their width, so have None."""

    outer: Shape
    width: Dim | None


#: What a scan could share with others: its rows, or attention's weights.
Shares: TypeAlias = Rows | Tensor | None


class Roles:
    """The ``narrow`` rows of each matmul that has them, and the sums ``down`` all of the rows.

    Such a sum is finished only after the last row.
    """

    def __init__(self, graph: Graph, plan: Plan, schedule: Options) -> None:
        self.narrow = {c: rows for c in graph.nodes if (rows := matmul_rows(c, plan, schedule))}
        self.down = {c for c, rows in self.narrow.items() if c.shape[:-1] != rows}
        sums = (x for x in graph.nodes if x.kind == "reduce" and x.ndim > 1)
        self.down |= {x for x in sums if x.arg == tuple(range(x.ndim - 1))}


@dataclass(frozen=True)
class Group:
    """Values that one scan computes, in order. Only those that are ``stored`` reach DRAM."""

    values: tuple[Tensor, ...]
    stored: frozenset[Tensor]
    shares: Shares = None
    down: frozenset[Tensor] = frozenset()  # those that are sums down the rows


def groups(graph: Graph, plan: Plan, schedule: Options) -> Iterator[Group]:
    """The program's scans, in running order. With a tile of the caller's, nothing is shared."""
    values = [x for x in graph.nodes if x in plan.anchors]
    if not schedule.shares:
        yield from (Group((x,), frozenset({x})) for x in values)
        return
    roles = Roles(graph, plan, schedule)
    needs = {x: sources(graph, x, plan, roles) for x in values}
    shares = {x: shared(x, plan, schedule, roles) for x in values}
    users: dict[Tensor, list[Tensor]] = {x: [] for x in values}
    for x in values:
        for source in needs[x]:
            users[source].append(x)
    for members in batches(needs, users, shares):
        if kept := [x for x in members if x in plan.outputs or set(users[x]) - set(members)]:
            down = frozenset(x for x in members if plan.anchors[x] in roles.down)
            yield Group(tuple(members), frozenset(kept), shares[members[0]], down)


def batches(
    needs: dict[Tensor, dict[Tensor, bool]],
    users: dict[Tensor, list[Tensor]],
    shares: dict[Tensor, Shares],
) -> Iterator[list[Tensor]]:
    """Start from the smallest value that is ready, and add each ready one that can join it.

    Large work waits as long as it can, so that more of its partners are ready when it runs.
    """
    rank = {x: (size(shares[x]), n, x) for n, x in enumerate(needs)}
    missing = {x: len(needs[x]) for x in needs}
    ready: dict[Hashable, dict[Tensor, None]] = {}
    queue: list[tuple[float, int, Tensor]] = []

    def offer(x: Tensor) -> None:
        ready.setdefault(shares[x], {})[x] = None
        heapq.heappush(queue, rank[x])

    def joins(x: Tensor, members: list[Tensor]) -> bool:
        return all(needs[x].get(member, True) for member in members)

    for x in needs:
        if not missing[x]:
            offer(x)
    while queue:
        *_, first = heapq.heappop(queue)
        key, members = shares[first], list[Tensor]()
        keys = [key, Rows(key.outer, 1)] if isinstance(key, Rows) else [key] * (key is not None)
        joining = first if first in ready[key] else None
        while joining is not None and len(members) < MOST_SHARING:
            members.append(joining)
            del ready[shares[joining]][joining]
            for user in users[joining]:
                missing[user] -= 1
                if not missing[user]:
                    offer(user)
            waiting = (x for other in keys for x in ready.get(other, ()))
            joining = next((x for x in waiting if joins(x, members)), None)
        if members:
            yield members


def size(shares: Shares) -> float:
    """The order in which work is taken: what shares nothing, then rows, then attention."""
    if not isinstance(shares, Rows):
        return -1 if shares is None else math.inf
    if shares.width is None:  # of narrow rows, those in small matrices go first
        return largest(shares.outer[-1])
    return math.prod(map(largest, (*shares.outer, shares.width)))


def shared(x: Tensor, plan: Plan, schedule: Options, roles: Roles) -> Shares:
    """What the scan for ``x`` could share with others."""
    anchor = plan.anchors[x]
    if anchor in roles.narrow:
        return Rows(roles.narrow[anchor], None)
    if anchor.kind == "matmul":
        made = [y for y in map(unswapped, anchor.inputs) if y in plan.recomputed]
        if len(made) != 1 or (made[0].kind == "softmax" and made[0] is anchor.inputs[0]):
            return None  # weights @ values is the forward pass, which has a scan of its own
        weights = plan.scores[made[0]]
        alike = anchor.shape[:-2] == weights.shape[:-2] and made[0].shape == weights.shape
        return weights if alike and anchor not in plan.recomputed else None
    shape = anchor.inputs[0].shape if anchor.kind == "reduce" else anchor.shape
    # The gradient of a bias or a gain can be added up as its rows go by.
    adds_rows = anchor in roles.down and largest(anchor.shape[-1]) > 1 and schedule.splits(anchor)
    along_rows = {
        "elementwise": anchor.op != "allocate" and not is_join(anchor),
        "reduce": anchor.arg == (len(shape) - 1,) or adds_rows,
        "softmax": schedule.softmax == "stable",
    }
    if not (shape and along_rows.get(anchor.kind)) or x in plan.recomputed:
        return None
    fits = smallest(shape[-1]) > 0 and largest(shape[-1]) <= schedule.defaults.longest_row
    if is_narrow(shape[:-1], shape[-1:], schedule):
        return Rows(shape[:-1], None)
    return Rows(shape[:-1], shape[-1]) if fits else None


def is_narrow(rows: Shape, widths: Shape, schedule: Options) -> bool:
    """Whether there are many rows, so short that a whole matrix of weights fits beside them."""
    most = schedule.defaults.narrow
    short = all(type(n) is int and 1 < n <= most for n in widths)
    return short and math.prod(map(smallest, rows)) >= 4 * most


def matmul_rows(c: Tensor, plan: Plan, schedule: Options) -> Shape:
    """The narrow rows that a matmul takes through a matrix, or adds up into one. Else nothing."""
    if c.kind != "matmul" or c.dtype not in ("float32", "float64"):
        return ()
    a, b = c.inputs
    if any(unswapped(x) in plan.recomputed or flattened_windows(x) is not None for x in (a, b, c)):
        return ()
    own = c.shape[-2:-1] * (b.ndim > 2)  # the rows that meet one matrix of a batch
    if is_narrow(c.shape[:-1], (*own, *b.shape[-2:]), schedule) and a.shape[:-1] == c.shape[:-1]:
        return c.shape[:-1]
    sums = c.ndim == 2 and is_transpose(a) and schedule.splits(c)
    return b.shape[:1] if sums and is_narrow(b.shape[:1], c.shape, schedule) else ()


def sources(graph: Graph, root: Tensor, plan: Plan, roles: Roles) -> dict[Tensor, bool]:
    """The stored values that the scan for ``root`` reads, and whether it reads row for row."""
    found: dict[Tensor, bool] = {}
    stack, seen = [(root, True)], set[tuple[Tensor, bool]]()
    while stack:
        user, in_step = stack.pop()
        if user is root and is_join(root):
            operands = [(part, False) for part, _ in joined(graph, root)]
        else:
            operands = row_for_row(user, plan, roles)
        for x, alike in operands:
            if x in plan.anchors and (x.kind != "movement" or x not in plan.outputs):
                finished = plan.anchors[x] not in roles.down
                found[x] = found.get(x, True) and in_step and alike and finished
            elif (step := (x, in_step and alike)) not in seen:
                seen.add(step)
                stack.append(step)
    return found


def row_for_row(x: Tensor, plan: Plan, roles: Roles) -> list[tuple[Tensor, bool]]:
    """Each operand, and whether a row of the work on ``x`` needs only that row of it."""
    if x in roles.narrow:
        (a, b), down = x.inputs, x in roles.down
        return [(unswapped(a) if down else a, True), (b, down)]
    alike = x.kind in ("elementwise", "reduce", "softmax") and x not in plan.recomputed
    tiles_broadcast = x.kind == "elementwise"
    return [(y.inputs[0] if y.op == "expand" and tiles_broadcast else y, alike) for y in x.inputs]

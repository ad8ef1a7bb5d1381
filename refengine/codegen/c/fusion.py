"""Let steps share a loop nest, so that what passes between them never leaves the registers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from refengine.codegen.c.formulas import Cell, Room, parts
from refengine.codegen.c.options import Options
from refengine.codegen.c.steps import Multiply, Repeat, Step, counter, is_crossed
from refengine.graph.shapes import Shape, largest


@dataclass(frozen=True, eq=False)
class Nest:
    """Steps that take turns at each point of one space. ``even`` ones can go a vector at a time."""

    space: Shape
    even: bool
    steps: list[Step]
    turns: bool = False  # its one step copies a matrix into room that lies the other way


Item: TypeAlias = Nest | Multiply | Repeat


def is_even(step: Step, lanes: int) -> bool:
    """Whether all that a step touches lies evenly along its last loop."""
    if lanes == 1 or not step.space or step.target is None:
        return False
    last = counter(len(step.space) - 1, step.space[-1])
    inside = [*parts(step.formula), step.target]
    return (
        all(x.dtype.itemsize <= 8 for x in inside)
        and all(
            x.is_even(last, lanes) for x in inside if isinstance(x, Cell) and last in x.variables
        )
        and step.target.valid == 1
        and (step.folds > 0 or last in step.target.variables)
    )


def is_turn(step: Step, lanes: int) -> bool:
    """Whether a step only transposes, which is best done a square at a time."""
    source, target = step.formula, step.target
    if step.combine or not (isinstance(source, Cell) and target and isinstance(target.array, Room)):
        return False
    fills = is_crossed(source, step.space, lanes) and not is_partial(step)
    fills = fills and (step.space[-1] % lanes == 0 or target.padded)
    return fills and target.stride(counter(len(step.space) - 1, step.space[-1])) == 1


def touches(item: Nest | Multiply) -> tuple[list[Cell], list[Cell]]:
    """The cells that an item reads, and those that it writes."""
    if isinstance(item, Multiply):
        return [item.a, item.b, *[item.c] * item.onto], [item.c]
    reads = [cell for step in item.steps for cell in step.reads]
    return reads, [step.target for step in item.steps if step.target]


def meetings(step: Step, item: Nest | Multiply) -> Iterator[tuple[Cell, Cell]]:
    """Each pair of cells in one array, one from each, of which at least one is written."""
    reads, writes = touches(item)
    pairs = [(x, y) for x in step.reads for y in writes]
    pairs += [(step.target, y) for y in reads + writes] if step.target else []
    return (pair for pair in pairs if pair[0].array is pair[1].array)


def is_partial(step: Step) -> bool:
    """Whether a step comes back to a cell of its target, which is finished only at the end."""
    loops = {counter(n, size) for n, size in enumerate(step.space)}
    return step.target is None or bool(step.target.picks) or not loops <= step.target.variables


def may_join(step: Step, even: bool, nest: Nest) -> bool:
    """A step may join a nest if whatever they share, they share cell for cell."""
    unfinished = [s.target for s in (step, *nest.steps) if is_partial(s)]
    return (nest.space, nest.even) == (step.space, even) and all(
        x == y and x not in unfinished for x, y in meetings(step, nest)
    )


def is_barrier(item: Item) -> bool:
    """Nothing moves past a loop, or past the check of some indices."""
    return isinstance(item, Repeat) or (isinstance(item, Nest) and item.steps[0].target is None)


def fused(steps: Iterable[Step | Multiply | Repeat], options: Options) -> list[Item]:
    """Put each step in the latest nest that it can join, moving it up past unrelated work."""
    items: list[Item] = []
    for step in steps:
        if isinstance(step, Repeat):
            items.append(replace(step, body=fused(step.body, options)))
        elif isinstance(step, Multiply):
            items.append(step)
        elif is_turn(step, options.width):
            items.append(Nest(step.space, False, [step], turns=True))
        elif 0 not in map(largest, step.space):
            even = is_even(step, options.width)
            if options.fuse and step.target and (nest := company(step, even, items)):
                nest.steps.append(step)
            else:
                items.append(Nest(step.space, even, [step]))
    return items


def company(step: Step, even: bool, items: Sequence[Any]) -> Nest | None:
    """The nest that a step can join, if there is one."""
    for item in reversed(items):
        if is_barrier(item):
            break
        if isinstance(item, Nest) and not item.turns and may_join(step, even, item):
            return item
        if any(meetings(step, item)):
            break
    return None


def leaves(items: Sequence[Item]) -> Iterator[Nest | Multiply]:
    """Every nest and product, at any depth."""
    for item in items:
        yield from leaves(item.body) if isinstance(item, Repeat) else [item]


def in_memory(items: Sequence[Item]) -> set[Any]:
    """The tiles that must be written to their rooms, as something reads them from there."""
    owners = set()
    for item in leaves(items):
        if isinstance(item, Multiply) or item.turns:
            owners |= {cell.owner for cells in touches(item) for cell in cells}
            continue
        made: set[Cell | None] = set()
        for step in item.steps:
            owners |= {cell.owner for cell in step.reads if cell not in made}
            made.add(step.target)
    return owners

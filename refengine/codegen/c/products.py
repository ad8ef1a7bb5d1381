"""Matrix products in C: register tiles for most, and two streaming forms for a few rows.

All three take the same arguments: the sizes ``m``, ``k`` and ``n``; each matrix with the stride
between its rows and between its columns; and whether to ``add`` to what ``c`` holds. In these
templates ``$V`` is how ``b`` lies in memory, which may be narrower than the registers' ``$R``.
"""

import re
from collections.abc import Callable
from functools import partial

from refengine.codegen.c.dtypes import Type

#: Up to this many rows, ``b`` is read too seldom to be worth packing.
FEW_ROWS = 3
#: How much of ``b`` is packed at a time. It stays in the second cache while ``a`` goes by.
PACKED_BYTES = 221184
#: The most of the inner axis in that block. Six rows of ``a`` this long fit the first cache.
DEPTH = 576
#: A product with so few cells of ``b`` gets a function of its own, which knows its sizes.
SMALL = 4096
#: The heights of register tile, and when each is used. Two rows alone leave the core idle.
HEIGHTS = {6: "m > 8 || m == 6 || m == 5", 4: "m > 2", 2: "m > 0"}

ARGUMENTS = """i64 m, i64 k, i64 n, const $S *a, i64 a_row, i64 a_column,
        const $T *b, i64 b_row, i64 b_column, $S *c, i64 c_row, int add"""
PARAMETERS = re.findall(r"(\w+)(?:,|$)", ARGUMENTS)

TEMPLATES = {
    "dots": f"""
/* A few rows of a, against columns of b that lie along the inner axis: four at a time. */
static void dots_$V({ARGUMENTS}) {{
    for (i64 j = 0; j < n; j += 4) {{
        const $T *b0 = b + j * b_column, *b1 = b + min_i64(j + 1, n - 1) * b_column;
        const $T *b2 = b + min_i64(j + 2, n - 1) * b_column;
        const $T *b3 = b + min_i64(j + 3, n - 1) * b_column;
        for (i64 i = 0; i < m; i++) {{
            $R sums[4] = {{0}};
            i64 p = 0;
            for (; p + $L <= k; p += $L) {{
                $R x = load_$R(a + i * a_row + p);
                sums[0] = fma_$R(x, load_$V(b0 + p), sums[0]);
                sums[1] = fma_$R(x, load_$V(b1 + p), sums[1]);
                sums[2] = fma_$R(x, load_$V(b2 + p), sums[2]);
                sums[3] = fma_$R(x, load_$V(b3 + p), sums[3]);
                u64 ahead = (u64)b0 + (8 * b_column + 4 * p) * sizeof *b; /* in later columns */
                for (u64 line = 0; line < 4 * $L * sizeof *b; line += 64)
                    __builtin_prefetch((const void *)(ahead + line));
            }}
            if (p < k) {{
                $R x = load_part_$R(a + i * a_row + p, 1, k - p);
                sums[0] = fma_$R(x, load_part_$V(b0 + p, 1, k - p), sums[0]);
                sums[1] = fma_$R(x, load_part_$V(b1 + p, 1, k - p), sums[1]);
                sums[2] = fma_$R(x, load_part_$V(b2 + p, 1, k - p), sums[2]);
                sums[3] = fma_$R(x, load_part_$V(b3 + p, 1, k - p), sums[3]);
            }}
            $S dots[] = {{add_lanes_$R(sums[0]), add_lanes_$R(sums[1]),
                          add_lanes_$R(sums[2]), add_lanes_$R(sums[3])}};
            $S *out = c + i * c_row + j;
            for (i64 q = 0; q < 4; q++) if (j + q < n) out[q] = add ? out[q] + dots[q] : dots[q];
        }}
    }}
}}""",
    "rows": f"""
/* A few rows of a, against a b that lies row by row: add up four of its rows at a time. */
static void rows_$V({ARGUMENTS}) {{
    for (i64 i = 0; i < m && !add; i++) __builtin_memset(c + i * c_row, 0, n * sizeof *c);
    for (i64 p = 0; p < k; p += 4) {{
        for (i64 i = 0; i < m; i++) {{
            const $S *x = a + i * a_row + p * a_column;
            for (i64 j = 0; j < n; j += $L) {{
                i64 lanes = min_i64(n - j, $L);
                $R sum = {{0}};
                #pragma GCC unroll 4
                for (i64 q = 0; q < 4; q++) {{
                    if (p + q >= k) break;
                    $R y = load_part_$V(b + (p + q) * b_row + j, 1, lanes);
                    sum = fma_$R(splat_$R(x[q * a_column]), y, sum);
                }}
                $S *out = c + i * c_row + j;
                store_part_$R(out, 1, lanes, load_part_$R(out, 1, lanes) + sum);
            }}
        }}
    }}
}}""",
    "careful": f"""
/* The product in which a zero in a hides even a NaN or an infinity in b. */
static void careful_$V({ARGUMENTS.replace("c_row", "c_row, i64 c_column")}) {{
    for (i64 i = 0; i < m; i++) {{
        for (i64 j = 0; j < n; j += $L) {{
            $R sum = {{0}};
            for (i64 p = 0; p < k; p++) {{
                $S x = a[i * a_row + p * a_column];
                const $T *y = b + p * b_row + j * b_column;
                if (x != 0) sum += x * load_part_$V(y, b_column, min_i64(n - j, $L));
            }}
            $S *out = c + i * c_row + j * c_column;
            if (add) sum += load_part_$R(out, c_column, min_i64(n - j, $L));
            store_part_$R(out, c_column, min_i64(n - j, $L), sum);
        }}
    }}
}}""",
    "all_finite": """
/* Whether the cells of b add up to a finite number. If they do, each of them is finite. */
INLINE int all_finite_$V(i64 k, i64 n, const $T *b, i64 b_row, i64 b_column) {
    $R total = {0};
    for (i64 p = 0; p < k; p++, b += b_row) {
        $R sum = {0};
        #pragma GCC unroll 16
        for (i64 j = 0; j < n; j += $L)
            sum += load_part_$V(b + j * b_column, b_column, min_i64(n - j, $L));
        total += sum;
    }
    return !any_$I(total - total != 0);
}""",
    "edge": """
/* The last vector of a row of b. Without a cheap mask, the row must have been padded. */
INLINE $V edge_$V(const $T *b, i64 n) {
#if $AVX512
    return load_lanes_$V(b, 0, 0, n);
#endif
    return load_$V(b);
}""",
    "put": """
/* Store n sums, or add them to what is there. */
INLINE void put_$V($T *c, i64 n, $V x, int add) {
    if (__builtin_constant_p(n) && n == $L) { store_$V(c, add ? load_$V(c) + x : x); return; }
#if $AVX512
    store_lanes_$V(c, n, add ? load_lanes_$V(c, 0, 0, n) + x : x);
#else
    if (n == $L) store_$V(c, add ? load_$V(c) + x : x);
    else put_few_$V(c, n, x, add);
#endif
}""",
    "put_few": """
/* Kept out of line, so that each register tile does not hold many copies of it. */
__attribute__((noinline)) static void put_few_$V($T *c, i64 n, $V x, int add) {
    store_part_$V(c, 1, n, add ? load_part_$V(c, 1, n) + x : x);
}""",
    "pack": """
/* Deal one row of b out to the panels, widened, and with zeros after its last cell. */
INLINE void pack_$V(i64 n, const $T *b, i64 b_row, i64 b_column, $S *to, i64 width, i64 next) {
    i64 j = 0;
    for (; j + width <= n; j += width, to += next) {
        #pragma GCC unroll 4
        for (i64 v = 0; v < width; v += $L)
            store_$R(to + v, load_part_$V(b + (j + v) * b_column, b_column, $L));
        __builtin_prefetch((const void *)((u64)b + (4 * b_row + j) * sizeof *b));
    }
    for (; j < n; j += $L, to += $L)
        store_$R(to, load_part_$V(b + j * b_column, b_column, min_i64(n - j, $L)));
}""",
    "turn": """
/* Copy k by n cells that lie column by column into rows of whole vectors. */
static void turn_$V(i64 k, i64 n, const $T *b, i64 b_column, $S *to, i64 to_row) {
    for (i64 j = 0; j < n; j += $L)
        flip_$V(k, min_i64(n - j, $L), b + j * b_column, b_column, to + j, to_row);
}""",
}


def vectors(of: Type) -> tuple[int, ...]:
    """The widths of register tile, in vectors. Processors with the widest have 32 registers."""
    return (4, 2, 1) if of.held.dtype.itemsize * of.lanes == 64 else (2, 1)


def register_tile(height: int, width: int, of: Type) -> str:
    """Sums for ``height`` rows by ``width`` vectors stay in registers along the inner axis.

    Only ``n`` cells of each row's last vector are wanted.
    """
    rows, columns = range(height), range(width)
    lines = [
        f"INLINE void tile{height}by{width}_$V(i64 m, i64 k, i64 n, const $T *a, i64 a_row,",
        "        i64 a_column, const $T *b, i64 b_row, $T *c, i64 c_row, int add) {",
        *(f"    $V {', '.join(f'c{r}{v} = {{0}}' for v in columns)};" for r in rows),
        f"    i64 last = min_i64(m - 1, {height - 1}); /* the last row may be a repeat */",
        "    #pragma GCC unroll 2",
        "    for (i64 p = 0; p < k; p++, b += b_row) {",
        *(f"        $V b{v} = load_$V(b + {v * of.lanes});" for v in columns[:-1]),
        f"        $V b{width - 1} = edge_$V(b + {(width - 1) * of.lanes}, n);",
    ]
    for r in rows:
        row = r if r < height - 1 else "last"
        lines.append(f"        $V a{r} = splat_$V(a[{row} * a_row + p * a_column]);")
        lines += [f"        c{r}{v} = fma_$V(a{r}, b{v}, c{r}{v});" for v in columns]
    lines.append("    }")
    for r in rows:
        lines += [f"    if (m == {r}) return;"] * (r == height - 1)
        for v in columns:
            place = f"c + {r} * c_row + {v * of.lanes}"
            lines.append(f"    put_$V({place}, {'n' if v == width - 1 else '$L'}, c{r}{v}, add);")
    return "\n".join([*lines, "}"])


def sweep(name: str, of: Type) -> str:
    """A few rows of ``a`` at a time, each against every panel of ``b`` while they are at hand."""
    widest = vectors(of)[0]
    lines = [
        f"{'static' if name == 'sweep' else 'INLINE'} void {name}_$V(i64 m, i64 k, i64 n,",
        "        const $T *a, i64 a_row, i64 a_column,",
        "        const $T *b, i64 b_row, i64 b_next, $T *c, i64 c_row, int add) {",
        "    /* Told a small constant, GCC loads whole vectors of a, and shuffles them. */",
        '    __asm__("" : "+r"(a_row));',
    ]
    arguments = "a, a_row, a_column, from, b_row, c + j, c_row, add"
    for height, wanted in HEIGHTS.items():
        onwards = f"m -= {height}, a += {height} * a_row, c += {height} * c_row"
        lines += [
            f"    for (; {wanted}; {onwards}) {{",
            "        const $T *from = b;",
            "        i64 j = 0;",
        ]
        for width in vectors(of):
            step = "b_next" if width == widest else f"{width} * $L"
            last = f"j + {width - 1} * $L"
            lines += [
                f"        for (; {last} < n; j += {width} * $L, from += {step})",
                f"            tile{height}by{width}_$V(m, k, min_i64(n - ({last}), $L),",
                f"                {arguments});",
            ]
        lines.append("    }")
    return "\n".join([*lines, "}"])


def transposing_pack(of: Type) -> str:
    """As ``pack``, for columns that lie along the inner axis: a square at a time, in registers."""
    lanes, group = of.lanes, min(of.lanes, 16 // of.held.dtype.itemsize)
    lines = [
        "static void flip_$V(i64 k, i64 n, const $T *b, i64 b_column,",
        "        $S *panel, i64 width) {",
        *(f"    const $T *b{r} = b + min_i64({r}, n - 1) * b_column;" for r in range(lanes)),
        "    for (i64 p = 0; p < k; p += $L, panel += $L * width) {",
        "        i64 lanes = min_i64(k - p, $L);",
        *(f"        $R r0_{r} = load_part_$V(b{r} + p, 1, lanes);" for r in range(lanes)),
    ]

    def source(turn: int, r: int, lane: int) -> tuple[int, int]:
        """Processors shuffle best within 16 bytes. So interleave there, then swap whole groups."""
        if (gap := 2**turn) < group:
            row = r // group * group + r % group // 2 + lane % 2 * group // 2
            return row, lane // group * group + r % 2 * group // 2 + lane % group // 2
        return r & ~gap | lane & gap, lane & ~gap | r & gap

    turns = lanes.bit_length() - 1
    for turn, r in ((turn, r) for turn in range(turns) for r in range(lanes)):
        sources = [source(turn, r, lane) for lane in range(lanes)]
        (x, _), (y, _) = min(sources), max(sources)
        picks = ", ".join(str(lane + lanes * (row == y)) for row, lane in sources)
        lines.append(f"        $R r{turn + 1}_{r} = shuffle_$R(r{turn}_{x}, r{turn}_{y}, {picks});")
    for r in range(lanes):
        lines.append(f"        if (lanes > {r}) store_$R(panel + {r} * width, r{turns}_{r});")
    return "\n".join([*lines, "    }", "}"])


def panels(name: str, of: Type) -> str:
    """Pack a block of ``b`` into narrow panels, and use it for every row of ``a``.

    Rows that are close together need no packing, unless a power of two apart crowds the cache.
    """
    turned, small = "turned" in name, "small" in name
    sweep = "small_sweep_$R" if small else "sweep_$R"
    near = "" if small else " && k * b_row <= (b_row % 64 ? 65536 : 16384)"
    direct = f"""
    int whole = n % $L == 0;
#if $AVX512
    whole = 1;
#endif
    if (b_column == 1 && whole{near}) {{ /* no need to pack */
        {sweep}(m, k, n, a, a_row, a_column, b, b_row, width, c, c_row, add);
        return;
    }}"""
    pack = """
            for (i64 q = 0; q < depth; q++, from += b_row)
                pack_$V(count, from, b_row, b_column, packed + q * width, width, depth * width);"""
    turn = """
            for (i64 v = 0; v < count; v += width)
                turn_$V(depth, min_i64(count - v, width), from + v * b_column, b_column,
                        packed + v * depth, width);"""
    cells = PACKED_BYTES // of.held.dtype.itemsize
    return f"""
INLINE void {name}_$V({ARGUMENTS}) {{
    const i64 width = {vectors(of)[0]} * $L;{direct * (not turned and not of.is_half)}
    _Alignas(64) $S packed[{cells}];
    i64 parts = max_i64(k - 1, 0) / {DEPTH} + 1, most = (max_i64(k - 1, 0) / parts | 7) + 1;
    i64 columns = {cells} / most & -width;
    for (i64 p = 0; p == 0 || p < k; p += most) {{
        for (i64 j = 0; j < n; j += columns) {{
            i64 depth = min_i64(k - p, most), count = min_i64(n - j, columns);
            const $T *from = b + p * b_row + j * b_column;{turn if turned else pack}
            {sweep}(m, depth, count, a + p * a_column, a_row, a_column,
                     packed, width, depth * width, c + j, c_row, add || p);
        }}
    }}
}}"""


def writer(name: str) -> Callable[[Type], str] | None:
    """What writes the helper of this name, if it is one of these."""
    if found := re.fullmatch(r"tile(\d)by(\d)", name):
        return partial(register_tile, int(found[1]), int(found[2]))
    if name in TEMPLATES:
        return lambda _: TEMPLATES[name]
    if name.endswith(("sweep", "product")):
        return partial(sweep if name.endswith("sweep") else panels, name)
    return transposing_pack if name == "flip" else None

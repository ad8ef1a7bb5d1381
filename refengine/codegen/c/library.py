"""The types and small helpers that some C mentions, written out so that it stands alone.

Each is found by its name: ``load_f32x8`` is the template ``load``, for eight float32s.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from string import Template
from textwrap import dedent, indent

import numpy as np

from refengine.codegen.c import operations, products
from refengine.codegen.c.dtypes import SUFFIX, Type
from refengine.codegen.c.series import SERIES

#: ``$V`` is the type, ``$T`` one lane of it and ``$L`` its lanes; ``$R`` is how a register holds
#: it, and ``$I`` integers of its size. ``EACH(...)`` is repeated for each lane ``@``.
#: :func:`x86` explains the tests for a processor.
HELPERS = {
    "infinity": "#define infinity_$T __builtin_inf$f()",
    "nan": '#define nan_$T __builtin_nan$f("")',
    "min": "INLINE $T min_$T($T x, $T y) { return x < y ? x : y; }",
    "max": "INLINE $T max_$T($T x, $T y) { return x > y ? x : y; }",
    "splat": "INLINE $V splat_$V($T x) { return ($V){EACH(x)}; }",
    "lanes": "#define lanes_$V (($V){EACH(@)})",
    "shuffle": """
        /* The lanes of x and then y that have these numbers. */
        #ifdef __clang__
        #define shuffle_$V(x, y, ...) __builtin_shufflevector(x, y, __VA_ARGS__)
        #else
        #define shuffle_$V(x, y, ...) __builtin_shuffle(x, y, ($I){__VA_ARGS__})
        #endif""",
    "where": """
        INLINE $V where_$V($I test, $V x, $V y) {
            return ($V)((test & ($I)x) | (~test & ($I)y));
        }""",
    **{
        name: f"""
        /* As x {sign} y ? x : y, which gives y if either is NaN. */
        INLINE $V {name}_$V($V x, $V y) {{
        #if $X86
            __asm__("v{instruction}p$P %2, %1, %0" : "=v"(x) : "v"(x), "v"(y));
            return x;
        #endif
            return where_$V(x {sign} y, x, y);
        }}"""
        for name, sign, instruction in [("larger", ">", "max"), ("smaller", "<", "min")]
    },
    "any": """
        INLINE int any_$V($V test) {
        #if $AVX512
            return __builtin_ia32_cmpd512_mask((i32x16)test, (i32x16){0}, 4, -1) != 0;
        #elif $AVX
            return __builtin_ia32_movmskps256((f32x8)test);
        #endif
            return add_lanes_$V(test) != 0;
        }""",
    "keep": """
        /* The first n lanes of x, and the others of y. */
        INLINE $V keep_$V($V x, i64 n, $V y) {
            return n == $L ? x : where_$V(lanes_$I < splat_$I(n), x, y);
        }""",
    "gather": """
        static $R gather_$V(const $T *p, i64 stride, i64 n) {
            return widen_$V(($V){EACH(n > @ ? p[@ * stride] : 0)});
        }""",
    "scatter": """
        static void scatter_$V($T *p, i64 stride, i64 n, $V x) {
            for (i64 lane = 0; lane < $L; lane++) if (lane < n) p[lane * stride] = x[lane];
        }""",
    "load_lanes": """
        /* Neighbours, for the lanes from first up to last. The other cells need not exist. */
        INLINE $R load_lanes_$V(const $T *p, i64 start, i64 first, i64 last) {
            const void *cells = (const void *)((u64)p + start * sizeof *p);
            first = min_i64(first, $L), last = max_i64(min_i64(last, $L), first);
        #if $AVX512
            int wanted = (1 << last * $WORDS) - (1 << first * $WORDS);
            return ($R)__builtin_ia32_loadups512_mask(cells, (f32x16){0}, wanted);
        #elif $AVX
            i32x8 lane = lanes_i32x8 / $WORDS, wanted = (lane >= (i32)first) & (lane < (i32)last);
            return ($R)__builtin_ia32_maskloadps256(cells, wanted);
        #endif
            return widen_$V(($V){EACH(first <= @ && @ < last ? ((const $T *)cells)[@] : 0)});
        }""",
    "load_part": """
        /* Up to $L cells, which need not be neighbours. */
        INLINE $R load_part_$V(const $T *p, i64 stride, i64 n) {
            if (stride == 1 && n == $L) return load_$V(p);
        #if $AVX512 || $AVX
            if (stride == 1) return load_lanes_$V(p, 0, 0, n);
            if (__builtin_constant_p(stride) && stride == 2) {
                $R x = load_lanes_$V(p, 0, 0, 2 * n - 1);
                $R y = load_lanes_$V(p, $L, 0, 2 * n - 1 - $L);
                return shuffle_$R(x, y, $EVENS);
            }
        #endif
            return n == $L ? widen_$V(($V){EACH(p[@ * stride])}) : gather_$V(p, stride, n);
        }""",
    "load_run": """
        /* Cells for the lanes from first up to last. The others are padding, and hold 0. */
        INLINE $R load_run_$V(const $T *p, i64 start, i64 stride, i64 first, i64 last) {
            if (first == 0 && last == $L) return load_part_$V(p + start, stride, $L);
            if (stride == 1) return load_lanes_$V(p, start, first, last);
            return widen_$V(($V){EACH(first <= @ && @ < last ? p[start + @ * stride] : 0)});
        }""",
    "store_lanes": """
        /* The first n lanes, as neighbours. */
        INLINE void store_lanes_$V($T *p, i64 n, $R x) {
            $V cells = narrow_$V(x);
        #if $AVX512
            __builtin_ia32_storeups512_mask((f32 *)p, (f32x16)cells, (1 << n * $WORDS) - 1);
            return;
        #endif
            #pragma GCC unroll 5
            for (int piece = $L; piece; piece /= 2) { /* one for each bit of n */
                i64 done = n & -2 * piece;
                if (n & piece) __builtin_memcpy(p + done, ($T *)&cells + done, piece * sizeof *p);
            }
        }""",
    "store_part": """
        INLINE void store_part_$V($T *p, i64 stride, i64 n, $R x) {
            if (stride != 1) scatter_$V(p, stride, n, narrow_$V(x));
            else if (n == $L) store_$V(p, x);
            else store_lanes_$V(p, n, x);
        }""",
    "store": """
        INLINE void store_$V($T *p, $R x) {
            $V cells = narrow_$V(x);
            __builtin_memcpy(p, &cells, sizeof cells);
        }""",
    "round": "INLINE $R round_$V($R x) { return widen_$V(narrow_$V(x)); }",
    "fma": """
        /* x * y + z, rounded once where the processor can. The compiler never does so unasked. */
        INLINE $V fma_$V($V x, $V y, $V z) {
        #if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
            return ($V){EACH(__builtin_fma$f(x[@], y[@], z[@]))};
        #else
            return x * y + z;
        #endif
        }""",
}

#: From memory's form of a number to a register's, and back.
CONVERSIONS = {
    "widen_b8": "return x != 0;",
    "narrow_b8": "return x;",
    "widen_bf16": "return (union { u32 bits; f32 x; }){(u32)x << 16}.x;",
    "widen_f16": """
        union { u32 bits; f32 x; } wide = {(x & 0x7fffu) << 13};
        wide.x *= 0x1p112f;
        wide.bits |= ((x & 0x7c00) == 0x7c00 ? 0x7f800000 : 0) | (x & 0x8000u) << 16;
        return wide.x;""",
    "narrow_f16": """
        union { f32 x; u32 bits; } wide = {x}, small = {__builtin_fabsf(x) + 0.5f};
        u32 size = wide.bits & 0x7fffffff, sign = wide.bits >> 16 & 0x8000;
        if (size >= 0x47800000) return sign | (x != x ? 0x7e00 : 0x7c00);
        if (size < 0x38800000) return sign | (small.bits & 0x7ff); /* adding 0.5 rounded it */
        return sign | (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;""",
}
#: The same for a vector, given its lanes as ``x[0]``, ``x[1]``...
WIDEN = {
    "b8": "($R){EACH(x[@])} != 0",
    "bf16": "($R)(($U){EACH(x[@])} << 16)",
    "f16": "($R){EACH(widen_f16(x[@]))}",
}
NARROW = {"b8": "($V){EACH(x[@])} & 1", "f16": "($V){EACH(narrow_f16(x[@]))}"}
#: x86 converts eight float16s in one instruction. Each is a helper's parameter, and its body.
F16C = "#ifdef __F16C__\nreturn {};\n#else\nreturn {};\n#endif"
HALVES = {
    "load": ("const $T *x", "$V h;\n__builtin_memcpy(&h, x, sizeof h);\nreturn widen_$V(h);"),
    "widen": ("$V x", F16C.format("__builtin_ia32_vcvtph2ps256((i16x8)x)", WIDEN["f16"])),
    "narrow": ("$R x", F16C.format("($V)__builtin_ia32_vcvtps2ph256(x, 0)", NARROW["f16"])),
}

INLINE = "#define INLINE static inline __attribute__((always_inline))"


def function(result: str, name: str, parameters: str, body: str) -> str:
    """A helper, on one line if its body is one line."""
    head, body = f"INLINE {result} {name}_$V({parameters})", dedent(body).strip()
    return f"{head} {{\n{indent(body, '    ')}\n}}" if "\n" in body else f"{head} {{ {body} }}"


def memory(name: str, of: Type) -> str:
    """``widen``, ``narrow`` and ``load``, which depend on how a dtype lies in memory."""
    own = str(of.scalar)
    if str(of) == "f16x8":
        return function("$V" if name == "narrow" else "$R", name, *HALVES[name])
    if name == "load":
        plain = "$V cells;\n__builtin_memcpy(&cells, x, sizeof cells);\nreturn cells;"
        return function(
            "$R", name, "const $T *x", f"return {WIDEN[own]};" if own in WIDEN else plain
        )
    table, source, result = (WIDEN, "$V", "$R") if name == "widen" else (NARROW, "$R", "$V")
    body = f"return {table.get(own, 'x')};" if of.lanes > 1 else CONVERSIONS[f"{name}_{own}"]
    return function(result, name, f"{source} x", body)


def across(name: str, of: Type) -> str:
    """``add_lanes``, ``maximum_lanes``, ``minimum_lanes``: fold a vector in half until done."""
    ufunc, lines, gap = name.removesuffix("_lanes"), [], of.lanes
    if of.dtype.kind == "f" and ufunc != "add":  # look for a NaN once, and not at every fold
        lines.append("if (any_$I(x != x)) return nan_$T;")
        ufunc = "larger" if ufunc == "maximum" else "smaller"
    while gap := gap // 2:
        other = f"shuffle_$V(x, x, {', '.join(str(lane ^ gap) for lane in range(of.lanes))})"
        lines.append(f"x += {other};" if ufunc == "add" else f"x = {ufunc}_$V(x, {other});")
    return function("$T", name, "$V x", "\n".join([*lines, "return x[0];"]))


def across_each(name: str, of: Type) -> str:
    """:func:`across` for a square of vectors. Each fold packs the halves of two into one."""
    ufunc, gap, lanes = name.removesuffix("_each"), of.lanes, range(of.lanes)
    lines, vectors = ["/* Lane n of the result comes from x[n]. */"], [f"x[{n}]" for n in lanes]
    while gap := gap // 2:
        for n, (x, y) in enumerate(zip(vectors[:gap], vectors[gap : 2 * gap], strict=True)):
            picks = [[(i ^ flip) + of.lanes * bool(i & gap) for i in lanes] for flip in (0, gap)]
            a, b = (f"shuffle_$V({x}, {y}, {', '.join(map(str, each))})" for each in picks)
            vectors[n] = f"x{gap}_{n}"
            both = f"{a} + {b}" if ufunc == "add" else f"{ufunc}_$V({a}, {b})"
            lines.append(f"$V {vectors[n]} = {both};")
    return function("$V", name, "const $V *x", "\n".join([*lines, f"return {vectors[0]};"]))


def ufunc(name: str, of: Type) -> str:
    """A ufunc that is no operator."""
    floats = of.dtype.kind == "f"
    scalar = (operations.ANY | (operations.FLOATS if floats else operations.INTEGERS)).get(name)
    series = SERIES.get(of.dtype, {})
    operands = "xy"[: getattr(getattr(np, name, None), "nin", 1 + (name == "exp_rest"))]
    if floats and name in operations.LIBRARY:
        scalar = f"return __builtin_{operations.LIBRARY[name]}$f({', '.join(operands)});"
    if scalar is None and name not in series:
        raise ValueError(f"the C back end has no {name} for {of.dtype}")
    by_lane = f"return ($V){{EACH({name}_$T({', '.join(f'{x}[@]' for x in operands)}))}};"
    whole = operations.VECTORS | series
    body = whole.get(name, by_lane) if of.lanes > 1 else scalar or ""
    text = function("$V", name, ", ".join(f"$V {x}" for x in operands), body)
    return text.replace("INLINE", "static") if name == "gcd" else text  # it calls itself


def template(name: str, of: Type) -> str:
    """The text of a helper, with its types still to be filled in."""
    if name in HELPERS:
        return HELPERS[name]
    if (write := products.writer(name)) is not None:
        return write(of)
    if name.endswith("_each"):
        return across_each(name, of)
    others: Callable[[str, Type], str] = across if name.endswith("_lanes") else ufunc
    return (memory if name in ("widen", "narrow", "load") else others)(name, of)


def x86(of: Type) -> dict[str, str | int]:
    """For ``#if``: whether a type fills an AVX register in memory, or any x86 register as floats.

    ``$WORDS`` is a lane's size in 32 bits, and ``$P`` ends the name of an instruction on floats.
    """
    size, held = of.dtype.itemsize, of.held.dtype
    tests = {16: "defined(__AVX__)", 32: "defined(__AVX__)", 64: "defined(__AVX512F__)"}
    floats = held.kind == "f" and of.lanes > 1
    return {
        "AVX": tests[32] if size >= 4 and size * of.lanes == 32 else 0,
        "AVX512": tests[64] if size >= 4 and size * of.lanes == 64 else 0,
        "X86": tests.get(held.itemsize * of.lanes, 0) if floats else 0,
        "WORDS": size // 4,
        "P": "s" if held.itemsize == 4 else "d",
    }


@lru_cache(maxsize=1024)
def definition(identifier: str) -> str:
    """The C that defines a type or a helper."""
    name, *parts = SUFFIX.fullmatch(identifier).groups()  # type: ignore[union-attr]
    of = Type.named(*parts)
    if name is None:
        return of.definition
    held = of.held
    types = {"V": of, "T": of.scalar, "L": of.lanes, "R": held, "S": held.scalar, "f": of.ending}
    if held.dtype.itemsize <= 8:
        types |= {"I": held.bits, "U": f"u{str(held.bits)[1:]}"}
    types |= x86(of) | {"EVENS": ", ".join(str(2 * lane) for lane in range(of.lanes))}
    text = Template(dedent(template(name, of)).strip()).substitute(types)
    return re.sub(
        r"EACH\((.*?)\)\}",
        lambda found: ", ".join(found[1].replace("@", str(n)) for n in range(of.lanes)) + "}",
        text,
    )


def library(source: str) -> str:
    """C that defines everything that ``source`` mentions, each before it is used."""
    seen: set[str] = set()
    types: list[str] = []
    helpers = [INLINE]

    def visit(text: str) -> None:
        for word in dict.fromkeys(re.findall(r"\b[a-z]\w*", text)):
            found = SUFFIX.fullmatch(word)
            if found and word not in seen:
                seen.add(word)
                visit(definition(word))
                (helpers if found[1] else types).append(definition(word))

    visit(source)
    return "\n".join([*types, "", *helpers, ""])

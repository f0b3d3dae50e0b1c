"""Writes the coefficients and split constants of the math expansions. Needs mpmath.

python tools/fit_polynomials.py | clang-format --assume-filename=ir/x.hpp > ir/math/constants.hpp
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from mpmath import mp, mpf

mp.prec = 200
Function = Callable[[mpf], mpf]
PRECISIONS = (24, 53)


@dataclass
class Fit:
    """Minimises the largest weight(x) * |P(x) - target(x)|. Pairs are for float32 and float64."""

    name: str
    meaning: str
    target: Function
    weight: Function
    low: float
    high: tuple[float, float]
    terms: tuple[int, int]


def rounded(value: mpf, bits: int) -> mpf:
    with mp.workprec(bits):
        return +value


def remez(xs: list[mpf], ys: list[mpf], weights: list[mpf], terms: int) -> tuple[list[mpf], mpf]:
    """The minimax polynomial on a grid, lowest term first, and its error."""
    nodes = [(2 * i + 1) * len(xs) // (2 * terms + 2) for i in range(terms + 1)]
    while True:
        rows = [
            [xs[i] ** k for k in range(terms)] + [(-1) ** j / weights[i]]
            for j, i in enumerate(nodes)
        ]
        *coefficients, level = mp.lu_solve(rows, [ys[i] for i in nodes])
        errors = [
            w * (mp.polyval(coefficients[::-1], x) - y)
            for x, y, w in zip(xs, ys, weights, strict=True)
        ]
        worst = max(map(abs, errors))
        if worst < 1.01 * abs(level):
            return coefficients, worst
        floor = abs(level) * (1 - mpf(2) ** -60)
        large = [i for i, error in enumerate(errors) if abs(error) >= floor]
        is_positive = [error > 0 for error in errors]
        runs = groupby(large, is_positive.__getitem__)
        nodes = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
        while len(nodes) > terms + 1:
            nodes.pop(0 if abs(errors[nodes[0]]) < abs(errors[nodes[-1]]) else -1)


def solve(fit: Fit, which: int) -> tuple[list[mpf], mpf]:
    """Rounds the lowest coefficient and refits the others around it, until none is left."""
    count = 200
    width = fit.high[which] - fit.low
    xs = [fit.low + width * mp.sin(mp.pi / 2 * (i + 0.5) / count) ** 2 for i in range(count)]
    ys = [fit.target(x) for x in xs]
    weights = [abs(fit.weight(x)) for x in xs]
    result, error = [], mpf(0)
    for terms in range(fit.terms[which], 0, -1):
        coefficients, error = remez(xs, ys, weights, terms)
        result.append(rounded(coefficients[0], PRECISIONS[which]))
        ys = [(y - result[-1]) / x for x, y in zip(xs, ys, strict=True)]
        weights = [abs(w * x) for x, w in zip(xs, weights, strict=True)]
    return result, error


def odd(name: str, meaning: str, f: Function, lead: list[mpf], *rest: tuple[Any, Any]) -> Fit:
    """Fits f(x) = x * (lead(z) + z^len(lead) P(z)), with z = x^2, for relative error."""

    def ratio(z: mpf) -> mpf:
        return f(mp.sqrt(z)) / mp.sqrt(z)

    def target(z: mpf) -> mpf:
        return (ratio(z) - sum(c * z**k for k, c in enumerate(lead))) / z ** len(lead)

    return Fit(name, meaning, target, lambda z: z ** len(lead) / ratio(z), 0, *rest)


def erfc_excess(t: mpf) -> mpf:
    x = 4 * t / (1 - t)
    return ((1 + 2 * x) * mp.exp(x * x) * mp.erfc(x) - 1) / t


# fmt: off
FITS = [
    Fit("Exp", "exp(x) = 1 + x + x^2/2 + x^3 P(x)",
        lambda x: (mp.expm1(x) - x - x * x / 2) / x**3, lambda x: x**3 / mp.exp(x),
        -0.6932, (0.6932, 0.6932), (5, 11)),
    Fit("Expm1", "expm1(x) = x + x^2 P(x)",
        lambda x: (mp.expm1(x) - x) / x**2, lambda x: x**2 / mp.expm1(x),
        -0.3466, (0.3466, 0.3466), (5, 10)),
    odd("Tanh", "tanh(x) = x + x^3 P(x^2)", mp.tanh, [1], (0.03004, 0.03004), (2, 6)),
    Fit("Log1p", "log1p(x) = x + x^2 P(x)",
        lambda x: (mp.log1p(x) - x) / x**2, lambda x: x**2 / mp.log1p(x),
        -0.2929, (0.4143, 0.4143), (8, 0)),
    odd("Atanh", "2 atanh(x) = 2x + x^3 P(x^2)",
        lambda x: 2 * mp.atanh(x), [2], (0.02944, 0.02944), (0, 7)),
    odd("AtanhTail", "2 atanh(x) = 2x + 2x^3/3 + x^5 P(x^2)",
        lambda x: 2 * mp.atanh(x), [2, mpf(2) / 3], (0.02944, 0.02944), (0, 7)),
    odd("Sin", "sin(x) = x + x^3 P(x^2)", mp.sin, [1], (0.63, 0.617), (3, 6)),
    Fit("Cos", "cos(x) = 1 - x^2/2 + x^4 P(x^2)",
        lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2, lambda z: z**2 / mp.cos(mp.sqrt(z)),
        0, (0.63, 0.617), (3, 6)),
    odd("Atan", "atan(x) = x + x^3 P(x^2)", mp.atan, [1], (1, 1), (8, 19)),
    Fit("Erf", "erf(x) = -expm1(-x - x P(x))",
        lambda x: -mp.log(mp.erfc(x)) / x - 1, lambda x: x * mp.erfc(x) / mp.erf(x),
        0, (4, 6), (8, 24)),
    Fit("Erfc", "erfc(x) = exp(-x^2) (1 + t P(t - 1/2)) / (1 + 2x), with t = x / (x + 4)",
        lambda u: erfc_excess(u + 0.5), lambda u: u + 0.5, -0.5, (0.22, 0.373), (10, 22)),
]
# fmt: on


def split(value: mpf, widths: list[int]) -> list[mpf]:
    """Parts of the given numbers of bits, which add up to nearly `value`."""
    parts: list[mpf] = []
    for width in widths:
        parts.append(rounded(value - sum(parts), width))
    return parts


def write(name: str, comment: str, float32: list[mpf], float64: list[mpf]) -> None:
    lists = ", ".join(
        "{" + ", ".join(f"{float(v):.{digits}g}" for v in values) + "}"
        for values, digits in ((float32, 9), (float64, 17))
    )
    print(f"\n/// {comment}\ninline constexpr Series k{name}{{{lists}}};")


def main() -> None:
    print("// Written by tools/fit_polynomials.py: change that, not this.\n#pragma once\n")
    print('#include <array>\n#include <cstdint>\n\n#include "ir/math/precise.hpp"\n')
    print("namespace hotfuse::ir::math {")
    for fit in FITS:
        (single, error32), (double, error64) = solve(fit, 0), solve(fit, 1)
        errors = " and ".join(f"{float(e):.1e}" for e in (error32, error64) if e)
        write(fit.name, f"{fit.meaning}, to {errors}.", single, double)
    for name, comment, value, widths in (
        ("Ln2", "ln(2). Its first part times an exponent is exact.", mp.ln2, ([15, 24], [42, 53])),
        ("Log10Of2", "log10(2), split likewise.", mp.log10(2), ([15, 24], [41, 53])),
        ("HalfPi", "pi/2, in full-width parts.", mp.pi / 2, ([24] * 3, [53] * 3)),
        ("HalfPiShort", "pi/2, in parts with 20 bits spare.", mp.pi / 2, ([], [33, 33, 33, 53])),
    ):
        write(name, comment, *(split(+value, each) for each in widths))
    with mp.workprec(1400):
        words = [int(2 ** (64 * i) / (2 * mp.pi)) % 2**64 for i in range(20)]
    print("\n/// The bits of 1/(2 pi). The binary point follows the first word.")
    print("inline constexpr std::array<std::uint64_t, 20> kInverseTwoPi{")
    print(", ".join(f"{word:#018x}" for word in words) + "};\n\n}  // namespace hotfuse::ir::math")


if __name__ == "__main__":
    main()

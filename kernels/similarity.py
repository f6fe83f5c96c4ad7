"""The paper's tests of whether two classes are one population: proximity, and T1, T2 and T3.

A class is (count, mean, dispersion). A symmetric 3x3 matrix is the tuple (RR, GG, BB, RG, RB, GB),
and a dispersion is the scatter divided by the count.
"""

import math

import numpy as np

from farm.kernels.jit import helper


@helper
def boxes_overlap(gap: tuple, first: tuple, second: tuple, in_any: bool) -> bool:
    """Whether boxes of one standard deviation, `gap` apart, meet in every channel or `in_any`."""
    met = 0
    for channel in range(3):
        met += abs(gap[channel]) <= math.sqrt(first[channel]) + math.sqrt(second[channel])
    return met > 0 if in_any else met == 3


@helper
def same_population(first: tuple, second: tuple, chi2: tuple, f3: np.ndarray) -> bool:
    """T1 on the dispersions, then T3 on the means if it passes, or else T2.

    `chi2` holds the critical values at 6 and 3 degrees of freedom, and `f3[d]` that of F(3, d).
    """
    if dispersions_agree(first, second, chi2[0]):
        return means_agree_pooled(first, second, f3)
    return means_agree_unpooled(first, second, chi2[1])


@helper
def dispersions_agree(first: tuple, second: tuple, critical: float) -> bool:
    """T1, with Box's correction for small classes."""
    (n1, _, s1), (n2, _, s2) = first, second
    if min(n1, n2) < 2:
        return True  # One pixel says nothing about a dispersion.
    freedom = n1 + n2 - 2
    statistic = (
        freedom * math.log(_determinant(_mix(s1, n1 / freedom, s2, n2 / freedom)))
        - (n1 - 1) * math.log(_determinant(s1) * (n1 / (n1 - 1)) ** 3)
        - (n2 - 1) * math.log(_determinant(s2) * (n2 / (n2 - 1)) ** 3)
    )
    # (2q^2 + 3q - 1) / (6 (q + 1)) for q = 3 channels.
    correction = 26 / 24 * (1 / (n1 - 1) + 1 / (n2 - 1) - 1 / freedom)
    return max(1 - correction, 0.0) * statistic <= critical


@helper
def means_agree_unpooled(first: tuple, second: tuple, critical: float) -> bool:
    """T2, against James's threshold. Both classes have at least two pixels."""
    (n1, m1, s1), (n2, m2, s2) = first, second
    inverse = _inverse(_mix(s1, 1 / (n1 - 1), s2, 1 / (n2 - 1)))
    a = b = 0.0
    for freedom, dispersion in ((n1 - 1, s1), (n2 - 1, s2)):
        trace, trace_of_square = _product_traces(inverse, dispersion)
        a += trace**2 / freedom**3
        b += (trace_of_square + trace**2 / 2) / freedom**3
    return _distance(inverse, m1, m2) <= critical * (1 + a / 6 + b * critical / 15)


@helper
def means_agree_pooled(first: tuple, second: tuple, f3: np.ndarray) -> bool:
    """T3, Wilks's lambda. For two classes (1 - T3) / T3 is a quadratic form in their gap."""
    (n1, m1, s1), (n2, m2, s2) = first, second
    freedom = max(n1 + n2 - 4, 1.0)
    odds = n1 * n2 / (n1 + n2) * _distance(_inverse(_mix(s1, n1, s2, n2)), m1, m2)
    return freedom / 3 * odds <= f3[min(int(freedom), len(f3) - 1)]


@helper
def _mix(s: tuple, p: float, t: tuple, q: float) -> tuple:
    return (
        *(p * s[0] + q * t[0], p * s[1] + q * t[1], p * s[2] + q * t[2]),
        *(p * s[3] + q * t[3], p * s[4] + q * t[4], p * s[5] + q * t[5]),
    )


@helper
def _cofactors(matrix: tuple) -> tuple:
    rr, gg, bb, rg, rb, gb = matrix
    diagonal = gg * bb - gb * gb, rr * bb - rb * rb, rr * gg - rg * rg
    return (*diagonal, rb * gb - rg * bb, rg * gb - rb * gg, rg * rb - rr * gb)


@helper
def _determinant(matrix: tuple) -> float:
    cofactors = _cofactors(matrix)
    return matrix[0] * cofactors[0] + matrix[3] * cofactors[3] + matrix[4] * cofactors[4]


@helper
def _inverse(matrix: tuple) -> tuple:
    return _mix(_cofactors(matrix), 1 / _determinant(matrix), matrix, 0.0)


@helper
def _apply(matrix: tuple, r: float, g: float, b: float) -> tuple:
    rr, gg, bb, rg, rb, gb = matrix
    return rr * r + rg * g + rb * b, rg * r + gg * g + gb * b, rb * r + gb * g + bb * b


@helper
def _distance(inverse: tuple, first: tuple, second: tuple) -> float:
    """The squared Mahalanobis distance between two means."""
    r, g, b = first[0] - second[0], first[1] - second[1], first[2] - second[2]
    image = _apply(inverse, r, g, b)
    return r * image[0] + g * image[1] + b * image[2]


@helper
def _product_traces(left: tuple, right: tuple) -> tuple:
    """The traces of M and M^2, for M = left right."""
    rr, gg, bb, rg, rb, gb = right
    x, y, z = _apply(left, rr, rg, rb), _apply(left, rg, gg, gb), _apply(left, rb, gb, bb)
    off_diagonal = x[1] * y[0] + x[2] * z[0] + y[2] * z[1]
    return x[0] + y[1] + z[2], x[0] ** 2 + y[1] ** 2 + z[2] ** 2 + 2 * off_diagonal

"""A kernel through which tests call the similarity helpers."""

from farm.kernels.jit import kernel
from farm.kernels.similarity import (
    dispersions_agree,
    means_agree_pooled,
    means_agree_unpooled,
    same_population,
)


@kernel
def verdicts(first, second, chi2, f3):
    return (
        dispersions_agree(first, second, chi2[0]),
        means_agree_unpooled(first, second, chi2[1]),
        means_agree_pooled(first, second, f3),
        same_population(first, second, chi2, f3),
    )

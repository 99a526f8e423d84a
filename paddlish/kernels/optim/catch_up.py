"""What happens to an element of a table over any number of steps in which its gradient is zero.

Its statistics fade, and its weight w moves linearly with one companion q: the velocity or, under
Adam, m / (sqrt(u) + epsilon). One step is a `Passage`, and passages compose, so a few numbers carry
every element of a row across the gap, under any schedule, decay and averaging.

Adam's epsilon does not fade with sqrt(u), so its q is not quite linear. The steps that a row missed
add up to m * sum(c[j] / (sqrt(u) * beta2**(j/2) + epsilon)). With mass = sum(c[j]) and drift =
sum(c[j] / beta2**(j/2)), that is taken to be m * drift / (sqrt(u) + epsilon * drift / mass). It is
exact when either term of the denominator dominates, and in between is off by about a quarter of the
variance of beta2**(j/2), which is 6e-6 of those steps with the default betas.
"""

from typing import NamedTuple

from paddlish.jit.language import Real, inline, where
from paddlish.kernels import libm
from paddlish.kernels.optim.step import Rule, adam_ratio, adamax_ratio, root_scale


class Passage(NamedTuple):
    """w, q and the sum of w over the steps, each as a multiple of the first w and the first q."""

    ww: float
    wq: float
    qw: float
    qq: float
    sw: float
    sq: float


REST = Passage(1.0, 0.0, 0.0, 1.0, 0.0, 0.0)
"""No steps at all."""


class Gap(NamedTuple):
    """The steps that one row has missed."""

    steps: int
    passage: Passage
    unfaded: Passage
    """Under Adam, the passage if u did not fade: the mass to the other's drift."""
    rate: float


@inline
def then(first: Passage, second: Passage) -> Passage:
    return Passage(
        second.ww * first.ww + second.wq * first.qw,
        second.ww * first.wq + second.wq * first.qq,
        second.qw * first.ww + second.qq * first.qw,
        second.qw * first.wq + second.qq * first.qq,
        first.sw + second.sw * first.ww + second.sq * first.qw,
        first.sq + second.sw * first.wq + second.sq * first.qq,
    )


# Each formula takes (w, v, a, b, gap, rule) and gives w, v and the sum of w over the gap.


@inline
def coast(w: Real, v: Real, a: Real, b: Real, gap: Gap, rule: Rule) -> tuple[Real, Real, Real]:
    p = gap.passage
    return p.ww * w + p.wq * v, p.qw * w + p.qq * v, p.sw * w + p.sq * v


@inline
def coast_adamax(
    w: Real, v: Real, m: Real, u: Real, gap: Gap, rule: Rule
) -> tuple[Real, Real, Real]:
    return coast(w, adamax_ratio(m, u, 0.0), m, u, gap, rule)


@inline
def coast_adam(w: Real, v: Real, m: Real, u: Real, gap: Gap, rule: Rule) -> tuple[Real, Real, Real]:
    drift, mass = gap.passage, gap.unfaded
    moved = drift.wq * adam_ratio(m, u, rule.epsilon * drift.wq / mass.wq if mass.wq else 1.0)
    summed = drift.sq * adam_ratio(m, u, rule.epsilon * drift.sq / mass.sq if mass.sq else 1.0)
    return drift.ww * w + moved, v, drift.sw * w + summed


@inline
def decay_adagrad(
    w: Real, v: Real, a: Real, b: Real, gap: Gap, rule: Rule
) -> tuple[Real, Real, Real]:
    """At a constant rate, each element loses a share of its own at every step."""
    loss = libm.at_most(gap.rate * rule.l2 * root_scale(a, b, rule.epsilon), 1.0)
    exponent = gap.steps * libm.at_least(libm.log1p(-loss), libm.EXP_LOW)
    half = libm.tanh(-0.5 * exponent)
    lost = 2 * half / (1 + half)  # 1 - exp(exponent), with no cancellation.
    return w * libm.exp(exponent), v, w * where(loss > 0, (1 - loss) * lost / loss, gap.steps)

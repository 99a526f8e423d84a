"""Sums that are always made of two halves, so that two teams of threads can take one each."""

from paddlish.jit.language import Part, inline, share


@inline
def take_halves(part: Part, halves: int) -> tuple[range, Part]:
    """Which halves, or other pieces, this part works on, and its place among those that do."""
    teams = max(1, min(halves, part.total))
    team = part.number * teams // part.total
    first = (part.total * team + teams - 1) // teams
    stop = (part.total * (team + 1) + teams - 1) // teams
    return share(Part(team, teams), halves), Part(part.number - first, stop - first)


@inline
def share_evenly(part: Part, count: int) -> tuple[range, Part]:
    """This part's items, as many as any other's, and its place among the parts that have them."""
    teams = min(part.total, count)
    while count % teams or part.total % teams:
        teams -= 1
    own = share(Part(part.number % teams, teams), count)
    return own, Part(part.number // teams, part.total // teams)

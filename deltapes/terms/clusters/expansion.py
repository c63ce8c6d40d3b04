"""MOVED."""

from deltapes.core.term import Term
from deltapes.terms.expansion import Constant, Expansion  # noqa: F401


def of_order(term: Term, order: int) -> Term:
    return term.of_order(order)


def expansion_in(term: Term) -> Expansion | None:
    found = [term] if isinstance(term, Expansion) else map(expansion_in, term.children)
    return next(filter(None, found), None)

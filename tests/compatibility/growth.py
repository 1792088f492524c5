"""The one rule for every public surface: offers may only grow, and demands only shrink.

A surface maps each place, such as an argument, to its facts. A fact that starts with `!` is a
demand on users, such as `!needs agent`. The others are offers, such as a type that is accepted.
A demand like `!string: maxLength=9` binds only those who use the offer `string`.
"""

import re

ANYTHING = {"any", "Any"}
WIDER = {"integer": "number", "int": "float"}
_BOUND = re.compile(r"(.*(max|min)\w*)=([-+.e\d]+)", re.IGNORECASE)


def breaks(old, new):
    """What the surface `new` would break for users of `old`."""
    found = []
    for place, before in old.items():
        if (after := _facts(place, new)) is None:
            found.append(f"{place} is gone")
            continue
        for fact in before:
            if not fact.startswith("!") and not _is_offered(fact, after):
                found.append(f"{place} no longer offers: {fact}")
        for fact in after:
            if fact.startswith("!") and not _was_met(fact, before):
                found.append(f"{place} now demands: {fact[1:]}")
    return found


def _facts(place, surface):
    """A class's member may have moved to one of its bases, where it is described only once."""
    owner, _, member = place.partition(".")
    bases = [fact[5:] for fact in surface.get(owner, ()) if fact.startswith("is a ")]
    places = [place, *(f"{base}.{member}" for base in bases)]
    return next((surface[place] for place in places if place in surface), None)


def _is_offered(offer, facts):
    if offer in facts or WIDER.get(offer) in facts:
        return True
    if offer.startswith('"') and {"string", "str"} & set(facts):
        return True
    # Facts other than types are phrases.
    return " " not in offer and bool(ANYTHING & set(facts))


def _was_met(demand, facts):
    choice, conditional, _ = demand[1:].partition(": ")
    if demand in facts or (conditional and choice not in facts):
        return True
    if not (new := _BOUND.fullmatch(demand)):
        return False
    sign = 1 if new[2].lower() == "max" else -1
    bounds = filter(None, map(_BOUND.fullmatch, facts))
    return any(old[1] == new[1] and sign * float(new[3]) >= sign * float(old[3]) for old in bounds)

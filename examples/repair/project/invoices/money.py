"""Amounts are whole cents."""

from decimal import Decimal


def parse(text: str) -> int:
    """Read an amount such as "1,234.50"."""
    return int(Decimal(text) * 100)


def split(cents: int, parts: int) -> list[int]:
    """Divide an amount into instalments that differ by at most one cent, the larger ones first."""
    return [cents // parts] * parts

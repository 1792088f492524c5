import unittest

from invoices.money import parse, split


class MoneyTest(unittest.TestCase):
    """Two of these fail."""

    def test_an_amount_is_read_as_cents(self):
        assert parse("19.99") == 1999

    def test_thousands_can_be_separated(self):
        assert parse("1,234.50") == 123450

    def test_an_even_amount_is_split_evenly(self):
        assert split(900, 3) == [300, 300, 300]

    def test_no_cent_is_lost(self):
        assert split(1000, 3) == [334, 333, 333]

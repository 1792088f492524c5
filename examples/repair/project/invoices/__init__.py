"""Totals and instalments of invoices."""

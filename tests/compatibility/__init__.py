"""What earlier releases left behind, and the checks that this one still honours it."""

from pathlib import Path

SAVED = Path(__file__).parent / "saved"
SCHEMA = Path(__file__).parents[2] / "docs" / "wire-contract.schema.json"

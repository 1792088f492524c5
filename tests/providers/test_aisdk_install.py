"""aisdk() says what it needs, on any Python."""

import sys
from importlib import metadata

import pytest

from perdure.models import aisdk


@pytest.mark.parametrize(
    ("python", "version", "complaint"),
    [
        ((3, 11, 9), None, "needs Python 3.12 or later, not 3.11"),
        ((3, 12, 0), None, r"needs the package `ai`: pip install 'perdure\[aisdk\]'"),
        ((3, 12, 0), "0.7.3", "supports `ai` 0.8.x, not 0.7.3"),
        ((3, 13, 0), "0.80.0", "supports `ai` 0.8.x, not 0.80.0"),
    ],
)
def test_an_unfit_installation_is_named(monkeypatch, python, version, complaint):
    def installed(name):
        if version is None:
            raise metadata.PackageNotFoundError(name)
        return version

    with monkeypatch.context() as patch, pytest.raises(ImportError, match=complaint):
        patch.setattr(sys, "version_info", python)
        patch.setattr(metadata, "version", installed)
        aisdk(object())

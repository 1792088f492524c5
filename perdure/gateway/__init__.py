"""Runs over HTTP. It needs the `gateway` extra."""

from perdure.gateway.app import create_app

__all__ = ["create_app"]

"""Transcripts and the update log."""

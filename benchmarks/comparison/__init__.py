"""The parts of compare.py."""


class ComparisonError(Exception):
    """The comparison cannot go on. The message says why, and what to do."""

"""What a test does without a device, a browser or another real part."""

import os

import pytest


def give_up(reason):
    """In CI, a test that lacks a real part fails."""
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)

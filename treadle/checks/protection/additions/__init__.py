"""Telling a test file that only gained tests from one whose tests were changed, by reading both versions.

Code can do anything, so this keeps honest files honest and no more. The run at frozen versions is the proof.
"""

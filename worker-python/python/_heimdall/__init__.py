"""Runs one job of Python code as `python -c` would, in a process that was prepared beforehand."""

"""Runs that show the library safe to leave in a process: for leaks, and under load."""

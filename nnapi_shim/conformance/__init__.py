"""Tests any NNAPI library against recorded cases, through the public C API alone.

`cases` reads them, `modes` lists the ways to run one, `runner` runs it, `judge` checks its outputs,
`workers` keeps a crash or a hang from ending the run, and `report` presents the results.
"""

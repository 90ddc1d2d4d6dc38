"""Presents a finished run: in a terminal, as JUnit XML and as a web page."""

from nnapi_shim.conformance.report.junit import junit_xml
from nnapi_shim.conformance.report.page import html_page
from nnapi_shim.conformance.report.run import Run
from nnapi_shim.conformance.report.terminal import print_run

__all__ = ["Run", "html_page", "junit_xml", "print_run"]

"""What the op table does not say: shapes and values that make a valid call and a fair test."""

from nnapi_shim._families import import_all
from nnapi_shim.conformance.suite.recipes.book import follow_recipe

__all__ = ["follow_recipe"]

import_all(__name__)

"""The recipe of each operation."""

from collections.abc import Callable

from nnapi_shim._enums import OperationCode
from nnapi_shim.conformance.suite.draft import Draft, Step

# It gives the draft its operands. It may return a test that the finished step has to pass.
Recipe = Callable[[Draft], Callable[[Step], bool] | None]

_RECIPES: dict[OperationCode, Recipe] = {}


def recipe(names: str) -> Callable[[Recipe], Recipe]:
    def register(function: Recipe) -> Recipe:
        _RECIPES.update({OperationCode[name]: function for name in names.split()})
        return function

    return register


def follow_recipe(draft: Draft) -> Step:
    is_fair = _RECIPES[draft.code](draft)
    step = draft.finish()
    draft.require(is_fair is None or is_fair(step))
    return step

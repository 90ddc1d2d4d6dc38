from typing import Any

# Generated from the shared C headers by tools/generate_bindings.py.
ffi: Any

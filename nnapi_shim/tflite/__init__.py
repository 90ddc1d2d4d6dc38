"""The Python half of the TFLite delegate.

    plugin > claim > partition > translation > builtins > builder > graph

`plugin` serves the C half (delegate/) and `host` reads the interpreter into a `graph.Model`.
Nothing here knows a shape rule or checks an operand: the NNAPI library is asked.
"""

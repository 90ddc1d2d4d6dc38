"""The TFLite front end, which is the Python half of the delegate.

    callbacks > report > plugin > mapping > library > model

`callbacks` serves the C half (delegate/). Nothing here knows a shape rule or checks an operand: the
NNAPI library is asked.
"""

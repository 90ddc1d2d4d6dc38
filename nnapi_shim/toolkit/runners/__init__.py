"""The two ways in which a command runs a model: LiteRT with the delegate, and a Session."""

"""Small models with branches, loops, variables, or shapes that data decides."""

"""The entries of the table: a module for each family of operations."""

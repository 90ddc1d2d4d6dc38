"""The machinery of the table: slots, entries, binding and evaluation."""

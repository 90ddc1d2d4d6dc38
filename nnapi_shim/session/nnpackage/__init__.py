"""Samsung ONE's nnpackage: models, a manifest that wires them together, and golden files."""

"""Fine-tuning a model where it runs."""

"""A plan as data: its steps, where their buffers lie, and the image that C runs."""

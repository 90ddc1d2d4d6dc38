"""Dense layers whose weights stay on the GPU as the model stores them."""

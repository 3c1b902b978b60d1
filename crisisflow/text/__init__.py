"""Text preprocessing, shared by training and inference: from a raw post to model input."""

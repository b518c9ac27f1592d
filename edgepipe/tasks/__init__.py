"""What a model's outputs mean: decoding, scoring and drawing them."""

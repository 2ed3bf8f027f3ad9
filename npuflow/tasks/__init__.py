"""What a model's outputs mean: labelled data, decoders and metrics."""

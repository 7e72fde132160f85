"""From images to features, once, whatever the encoder."""

"""What the sources in MNIST's format share."""

"""Sources of images, and the shortcuts that can be laid on them."""

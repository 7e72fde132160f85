"""Tables, images and downloads, as people have them."""

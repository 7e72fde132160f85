"""Finding the images that a trained model fails on, and the attribute behind them, when nobody has labelled it."""

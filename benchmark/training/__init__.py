"""The one training loop, and the cache of the stages that it trains."""

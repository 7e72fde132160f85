"""Model selection: the metrics, the rules, and the choice of a checkpoint and a setting. No torch."""

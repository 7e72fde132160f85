"""The leaderboard: its suites, its published runs, and how a user's runs join them."""

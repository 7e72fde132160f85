"""The built-in suites, and the code that turns a suite file into a plan."""

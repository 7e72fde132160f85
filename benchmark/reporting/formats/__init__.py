"""Writing tables as LaTeX, Markdown, CSV, HTML and terminal text."""

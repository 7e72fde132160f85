"""One module a command. Each has `add_arguments(parser)` and `main(arguments) -> exit status`."""

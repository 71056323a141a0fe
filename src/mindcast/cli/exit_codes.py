"""The exit codes of the commands, other than 0 for success."""

EXIT_PARTIAL_FAILURE = 1  # results were written, but a model or an LLM reply failed
EXIT_INVALID_INPUT = 2  # also for alerts that could not be checked, a full disk or no memory
EXIT_SIGNAL_OFFSET = 128  # added to the number of the signal that ended the process

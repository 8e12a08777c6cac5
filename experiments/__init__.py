"""One config file for each experiment. Each opens with its command."""

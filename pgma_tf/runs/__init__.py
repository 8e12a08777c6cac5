"""One run's or one command's work: an experiment's tasks, or learning and predicting from files."""

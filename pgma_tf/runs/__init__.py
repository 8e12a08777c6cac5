"""One run of an experiment: its tasks, its workdir, its identity and its results."""

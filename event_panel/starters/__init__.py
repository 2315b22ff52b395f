"""Ways to start a study: from price files, or from DataFrames."""

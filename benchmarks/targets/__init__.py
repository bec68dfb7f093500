"""Several targets and censored times, judged by outside models on untouched rows."""

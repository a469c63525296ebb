"""What may be said: the models that files are read into and components take."""

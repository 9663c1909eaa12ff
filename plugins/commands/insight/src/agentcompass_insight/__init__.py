"""Commands that explain runs. Each is its own module, which is imported when it is used."""

"""Shell text and command lines: which commands they hold, and what each one runs."""

"""Types, rules and errors that every other part shares. Nothing here does I/O."""

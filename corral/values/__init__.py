"""Arguments, results and keys as they are stored, and as a handler gets them back."""

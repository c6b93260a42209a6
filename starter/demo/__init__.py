"""`corral demo`: a small shop, and a tour of each kind of run on it."""

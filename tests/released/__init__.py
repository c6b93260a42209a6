"""What each released version stored, which every later one must open and replay."""

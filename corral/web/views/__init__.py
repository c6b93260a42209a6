"""The dashboard's pages. Each function takes a `Visit` and gives a response."""

# Temporal's dynamic configuration. The server needs the file, and Corral needs nothing in it.
{}

"""What keeps work going: the worker, its relay and repairs, and the embedded Temporal server."""

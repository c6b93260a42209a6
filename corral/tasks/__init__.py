"""What an app has defined, and how a run of it is started. The API and the engine both use it."""

"""The job, the places where it runs, and the worker that runs inside."""

"""The application: command line, runs, tracking and figures."""

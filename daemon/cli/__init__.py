"""The command line. Modules import their work inside each command, so --help stays quick."""

"""Getting stored reports to their destinations."""

"""From stored images to results and reports."""

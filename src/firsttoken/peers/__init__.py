"""Other tools that trace the same calls: one file for each, and the adoption of their spans."""

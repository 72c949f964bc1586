"""One streaming call: its phases, its attempts and its ending."""

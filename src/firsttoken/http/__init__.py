"""What can be seen of a call in the HTTP library that sends it."""

"""One file for each SDK: where to hook it, and how to read its requests and chunks."""

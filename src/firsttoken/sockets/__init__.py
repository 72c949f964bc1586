"""The clients of WebSockets: one file for each library, which says where its messages pass."""

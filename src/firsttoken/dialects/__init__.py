"""The wire formats: how to read a request, and what a chunk holds. Shared among SDKs."""

"""What can be seen of a call in the HTTP library that sends it.

A body's bytes go one way: from a library's tap to a body, which has them decoded, split into events
and read. `sdk_` files serve a request that a hooked SDK sends, and `plain_` files any other.
"""

"""The ways in which an SDK begins a call. Each file gives providers a wrapper to hook in."""

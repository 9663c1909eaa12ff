"""From flags and files to a checked plan for every task. Nothing here opens a sandbox."""

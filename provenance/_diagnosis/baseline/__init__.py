"""What the last good run says about this one."""

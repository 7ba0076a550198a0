package notify

import "golang.org/x/sys/unix"

// HasNoFreeDescriptor reports whether the caller has reached its RLIMIT_NOFILE.
func (c *Call) HasNoFreeDescriptor() bool {
	var limit unix.Rlimit
	if unix.Prlimit(int(c.tid), unix.RLIMIT_NOFILE, nil, &limit) != nil {
		return false
	}
	// The highest number is nearly always free.
	for number := int32(limit.Cur) - 1; number >= 0; number-- {
		fd, err := c.Descriptor(number)
		if err != nil {
			return false
		}
		_ = unix.Close(fd)
	}
	return true
}

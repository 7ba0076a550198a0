//go:build e2e && !guest

package e2e

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// setUpCgroups puts the machine's cgroups out of the suite's reach, as root
// would make some for any profile with limits. They are read-only and not gone,
// which is how a container has them: an OCI runtime does not start without them.
func setUpCgroups() error {
	err := unix.MountSetattr(unix.AT_FDCWD, "/sys/fs/cgroup",
		unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	if err != nil && err != unix.EINVAL { // nothing is mounted there
		return fmt.Errorf("make the cgroups read-only: %w", err)
	}
	return nil
}

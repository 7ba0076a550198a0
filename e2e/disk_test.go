//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"

	"golang.org/x/sys/unix"
)

// suiteDiskSize is a bound: the image is sparse.
const suiteDiskSize = 32 << 30

// mountSuiteDisk puts a new ext4 file system over base, for the calling thread and what it starts. Its image has no
// name and is never flushed, so a sync waits for no device. The tests of power cuts log the syncs, and need none.
func mountSuiteDisk() error {
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	image := base + ".ext4"
	defer func() { _ = os.Remove(image) }()
	if err := errors.Join(os.WriteFile(image, nil, 0o600), os.Truncate(image, suiteDiskSize)); err != nil {
		return err
	}
	for _, args := range [][]string{
		{"mkfs.ext4", "-q", "-O", "^has_journal", image},
		{"mount", "-o", "loop,nobarrier,noinit_itable", image, base},
	} {
		if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", args[0], err, out)
		}
	}
	return nil
}

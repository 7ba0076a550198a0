//go:build e2e

package e2e

import (
	"strconv"
	"testing"
)

func TestImageLetsRootWriteAnotherUsersWorkspace(t *testing.T) {
	t.Parallel()
	w, owner := newWorld(t, 0), newWorld(t, otherID)
	w.importRoot("tiny")
	owner.write("~/notes", "notes\n")
	w.onImage("tiny", "echo made >made; echo more >>/mnt/notes; test ! -e ../notes",
		"-w", owner.ws, "--mount", owner.path("~/notes")+":/mnt/notes:rw").succeeds()
	owner.host("stat -c %u made; cat ~/notes").prints(strconv.Itoa(otherID) + "\nnotes\nmore\n")
}

func TestImageShowsRootNoMoreOfTheKernel(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	w.importRoot("tiny")
	w.host("ls /sys/firmware /sys/kernel; cat /proc/timer_list")
	w.inHome("ada", "ls /sys/kernel; ls /sys/firmware || cat /proc/timer_list", "--image", "tiny").
		fails().shows("mm").lacks("Timer List")
}

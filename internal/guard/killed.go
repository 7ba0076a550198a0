package guard

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// The clean-up after a kill must leave alone what appeared once the sandbox was dead.
// It goes by nothing that the command can set: the witness's record, and birth times.

// witnessTimeout bounds the wait for a killed sandbox that hangs in a file system.
const witnessTimeout = 5 * time.Second

// awaitWitness returns once no witness has the journal open.
func awaitWitness(journal fsat.Dir) {
	for deadline := time.Now().Add(witnessTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		lock := unix.Flock_t{Type: unix.F_RDLCK}
		if unix.FcntlFlock(uintptr(journal), unix.F_OFD_GETLK, &lock) != nil || lock.Type == unix.F_UNLCK {
			return
		}
	}
}

func (j *journal) isWitnessed() bool {
	return len(j.witnessRecord) > 0 && j.witnessRecord[0] == witnessed
}

// dropFree forgets the names that were free when the sandbox died.
func (j *journal) dropFree() {
	if !j.isWitnessed() {
		return
	}
	errnos := j.witnessRecord[1:]
	for i := range j.Roots {
		var taken []Entry
		for _, e := range j.Roots[i].Entries {
			if len(errnos) == 0 || !fsat.Absent(unix.Errno(errnos[0])) {
				taken = append(taken, e)
			}
			errnos = errnos[min(1, len(errnos)):]
		}
		j.Roots[i].Entries = taken
	}
	j.Roots = slices.DeleteFunc(j.Roots, func(r Root) bool { return len(r.Entries) == 0 })
}

// deadBy returns a time, in nanoseconds, by which the sandbox was certainly dead; or zero.
// file is the journal, which info describes.
func (j *journal) deadBy(file fsat.Dir, info fsat.Info) int64 {
	// A file system with no birth times may keep only whole seconds.
	if j.isWitnessed() && info.Born != 0 && hasLocalTimes(file) {
		return info.Modified
	}
	var uptime unix.Timespec
	if now := bootID(); j.boot == "" || now == "" || now == j.boot ||
		unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) != nil {
		return 0
	}
	// A clock that has gone back to before the run says nothing.
	if booted := time.Now().UnixNano() - uptime.Nano(); booted > info.Modified {
		return booted
	}
	return 0
}

// bornLater reports whether a file in dir was made after the sandbox died. The change
// time would not do: a chmod on the host would then pass a planted file off as the user's.
func (g *Guard) bornLater(dir fsat.Dir, info fsat.Info) bool {
	return g.deadBy != 0 && info.Born > g.deadBy && info.Born <= time.Now().UnixNano() && hasLocalTimes(dir)
}

const zfsMagic = 0x2fc12fc1

// hasLocalTimes reports whether birth times come from this machine's clock, and no program can set them.
// That is not so on NFS, SMB, FUSE, FAT or NTFS.
func hasLocalTimes(file fsat.Dir) bool {
	var system unix.Statfs_t
	return unix.Fstatfs(int(file), &system) == nil && slices.Contains([]int64{
		unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.BCACHEFS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfsMagic,
	}, system.Type)
}

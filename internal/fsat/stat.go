package fsat

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

// Info describes a file. The zero Info is a file that does not exist.
type Info struct {
	Identity
	Mode     uint32
	UID, GID int
	// Allocated is the disk space in bytes, which is less than Size for a sparse file.
	Size, Allocated int64
	Links           uint32
	// Modified and Changed are mtime and ctime in nanoseconds.
	Modified, Changed int64
	Device            uint64
	MountID           uint64
}

// Identity tells a file from the one that replaced it. Inode numbers are
// reused at once, so the birth time is part of it where there is one.
type Identity struct {
	Inode uint64
	Born  int64
}

// Stat describes path itself, or d if path is empty. It answers from the
// kernel's cache where it can, so a dead NFS or FUSE server does not block it.
func (d Dir) Stat(path string) (Info, error) {
	const flags = unix.AT_EMPTY_PATH | unix.AT_SYMLINK_NOFOLLOW | unix.AT_NO_AUTOMOUNT | unix.AT_STATX_DONT_SYNC
	var st unix.Statx_t
	err := error(unix.EINTR)
	for errors.Is(err, unix.EINTR) {
		err = unix.Statx(int(d), path, flags, unix.STATX_BASIC_STATS|unix.STATX_BTIME|unix.STATX_MNT_ID, &st)
	}
	if err != nil {
		return Info{}, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	return Info{
		Identity: Identity{st.Ino, nanoseconds(st.Btime)},
		Mode:     uint32(st.Mode), UID: int(st.Uid), GID: int(st.Gid), Links: st.Nlink,
		Size: int64(st.Size), Allocated: int64(st.Blocks) * 512,
		Modified: nanoseconds(st.Mtime), Changed: nanoseconds(st.Ctime),
		Device: unix.Mkdev(st.Rdev_major, st.Rdev_minor), MountID: st.Mnt_id,
	}, nil
}

func nanoseconds(t unix.StatxTimestamp) int64 { return t.Sec*1e9 + int64(t.Nsec) }

// Exists reports whether there is such a file.
func (i Info) Exists() bool { return i.Mode != 0 }

// Type returns the S_IF* bits.
func (i Info) Type() uint32 { return i.Mode & unix.S_IFMT }

// Perm returns the mode without the type.
func (i Info) Perm() uint32 { return i.Mode &^ unix.S_IFMT }

// IsDir reports whether it is a directory.
func (i Info) IsDir() bool { return i.Type() == unix.S_IFDIR }

// IsLink reports whether it is a symbolic link.
func (i Info) IsLink() bool { return i.Type() == unix.S_IFLNK }

// IsRegular reports whether it is a regular file.
func (i Info) IsRegular() bool { return i.Type() == unix.S_IFREG }
